"""`taskgauge demo`"""

from __future__ import annotations

import argparse
import asyncio
import shlex
from datetime import timedelta
from pathlib import Path
from typing import Any

from app.cli.client import call, connect
from app.cli.operations import serve as serve_command
from app.demo.samples import CHANGED_DAYS_AGO, LABS, PRICES, load_samples
from app.server import serve
from app.settings import load_settings
from app.support.logs import configure_logging
from app.support.paths import ADMIN_TOKEN_FILE, write_private

WORKSPACE = "demo"

_GUIDE = """
Peak memory by recipe and input size. The assemblers' rows are real measurements;
the others are synthetic.

{table}
What each synthetic lab reserved and used, at made-up prices:

{usage}
What the labs saved by asking for memory by input size in the last {days} days:

{savings}
See it in a browser:  {url}/login?token={reader}

Or ask from another terminal:

  export TASKGAUGE_URL={url} TASKGAUGE_TOKEN=$(cat {token_file})
  curl -H "Authorization: Bearer $TASKGAUGE_TOKEN" \\
    "$TASKGAUGE_URL/api/v1/recommendation?recipe=MAP:ALIGN&input_bytes=3000000000"
"""


def configure(parser: argparse.ArgumentParser) -> None:
    serve_command.configure(parser)
    parser.add_argument("--exit", action="store_true", help="stop after printing the table")


def run(args: argparse.Namespace) -> int:
    # The table is asked for at once, so the samples must not take the way through the spool.
    settings = load_settings(data_dir=args.data_dir, spool_after=timedelta(seconds=30))
    configure_logging(settings.log_format, "warning")

    async def show(url: str) -> bool:
        print(await asyncio.to_thread(_load_and_describe, url, settings.data_dir), flush=True)
        if not args.exit:
            print("Ctrl-C stops the service.", flush=True)
        return not args.exit

    serve(settings, args.host, args.port, show)
    return 0


def _load_and_describe(url: str, data_dir: Path) -> str:
    admin_file = _token_file(url, data_dir, "admin")
    reader = _token_file(url, data_dir, "read").read_text()
    with connect(
        argparse.Namespace(url=url, token=admin_file.read_text(), data_dir=None)
    ) as client:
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


def _token_file(url: str, data_dir: Path, scope: str) -> Path:
    path = data_dir / f"demo-{scope}-token"
    if not path.exists():
        settings = load_settings(data_dir=data_dir)
        root = settings.admin_token and settings.admin_token.get_secret_value()
        root = root or (data_dir / ADMIN_TOKEN_FILE).read_text().strip()
        wanted = {"scope": scope, "name": "demo", "workspace": WORKSPACE}
        target = argparse.Namespace(url=url, token=root, data_dir=data_dir)
        made = call(target, "POST", "/api/v1/tokens", json=wanted)
        write_private(path, made.json()["token"].encode())
    return path
