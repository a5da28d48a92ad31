"""`taskgauge serve` and `taskgauge demo`"""

from __future__ import annotations

import asyncio
import logging
import shlex
import socket
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from app import server
from app.cli.client import Connection
from app.cli.options import DataDir, option, whole_option
from app.demo.samples import CHANGED_DAYS_AGO, LABS, PRICES, load_samples
from app.settings import Settings, load_settings, misspelt_settings
from app.support.logs import configure_logging
from app.support.paths import ADMIN_TOKEN_FILE, URL_FILE, write_private

log = logging.getLogger(__name__)

Host = Annotated[str, option("0.0.0.0 lets other machines in", show_default=True)]
Port = Annotated[int, whole_option("the port to listen on", show_default=True)]

_WELCOME = """
taskgauge is ready at {url}

  export TASKGAUGE_URL={url}
  export TASKGAUGE_TOKEN={token}

Send it a Nextflow run:

  taskgauge setup nextflow
  nextflow run PIPELINE -c taskgauge-nextflow/taskgauge.config

Or send it a task, and ask:

  curl -H "Authorization: Bearer $TASKGAUGE_TOKEN" $TASKGAUGE_URL/api/v1/tasks \\
    -d '{{"recipe": "-a velvet", "input_bytes": 8888944, "peak_memory_bytes": 152993792}}'
  curl -H "Authorization: Bearer $TASKGAUGE_TOKEN" \\
    "$TASKGAUGE_URL/api/v1/stats/peak-memory?format=table"
"""

_GUIDE = """
Peak memory by recipe and input size. The assemblers' rows are real measurements;
the others are synthetic.

{table}
What each synthetic lab reserved and used, at made-up prices:

{usage}
What the labs saved by asking for memory by input size in the last {days} days:

{savings}
See it in a browser:  {url}/login#token={reader}

Or ask from another terminal:

  export TASKGAUGE_URL={url} TASKGAUGE_TOKEN=$(cat {token_file})
  curl -H "Authorization: Bearer $TASKGAUGE_TOKEN" \\
    "$TASKGAUGE_URL/api/v1/recommendation?recipe=MAP:ALIGN&input_bytes=3000000000"
"""


def serve(*, host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = None) -> None:
    settings = load_settings(data_dir=data_dir)
    configure_logging(settings.log_format, settings.log_level)
    for warning in misspelt_settings():
        log.warning(warning)
    first_start = not (settings.data_dir / URL_FILE).exists()

    async def announce(url: str) -> bool:
        log.info("Listening on %s", url)
        if first_start and settings.log_format == "text":
            if host == "0.0.0.0":
                url = url.replace("127.0.0.1", socket.gethostname())
            print(_welcome(settings, settings.public_url or url), flush=True)
        return True

    server.serve(settings, host, port, announce)


def demo(
    *,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    data_dir: DataDir = None,
    exit: Annotated[bool, option("stop after printing the table")] = False,
) -> None:
    # The table is asked for at once, so the samples must not take the way through the spool.
    settings = load_settings(data_dir=data_dir, spool_after=timedelta(seconds=30))
    configure_logging(settings.log_format, "warning")

    async def show(url: str) -> bool:
        print(await asyncio.to_thread(_load_and_describe, url, settings), flush=True)
        if not exit:
            print("Ctrl-C stops the service.", flush=True)
        return not exit

    server.serve(settings, host, port, show)


def _welcome(settings: Settings, url: str) -> str:
    """Says where the token is rather than what it is, since this output often ends in a log."""
    path = shlex.quote(str(settings.data_dir.absolute() / ADMIN_TOKEN_FILE))
    token = "$TASKGAUGE_ADMIN_TOKEN" if settings.admin_token else f"$(cat {path})"
    return _WELCOME.format(url=url, token=token)


def _load_and_describe(url: str, settings: Settings) -> str:
    admin_file = _token_file(url, settings, "admin")
    reader = _token_file(url, settings, "read").read_text()
    with Connection(url=url, token=admin_file.read_text()).connect() as client:
        load_samples(client)
        if client.get("/api/v1/usage").json()["currency"] is None:
            client.put("/api/v1/prices", json=PRICES)
        labs: dict[str, Any] = {"account": LABS}
        tables = {
            name: client.get(f"/api/v1/{path}", params={"format": "table"} | parameters).text
            for name, path, parameters in (
                ("table", "stats/peak-memory", {}),
                ("usage", "usage", labs),
                ("savings", "savings", labs | {"since": f"{CHANGED_DAYS_AGO}d"}),
            )
        }
    token_file = shlex.quote(str(admin_file.absolute()))
    return _GUIDE.format(
        **tables, days=CHANGED_DAYS_AGO, url=url, reader=reader, token_file=token_file
    )


def _token_file(url: str, settings: Settings, scope: str) -> Path:
    path = settings.data_dir / f"demo-{scope}-token"
    if not path.exists():
        root = settings.admin_token and settings.admin_token.get_secret_value()
        root = root or (settings.data_dir / ADMIN_TOKEN_FILE).read_text().strip()
        wanted = {"scope": scope, "name": "demo", "workspace": "demo"}
        made = Connection(url=url, token=root).call("POST", "tokens", json=wanted)
        write_private(path, made.json()["token"].encode())
    return path
