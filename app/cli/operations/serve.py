"""`taskgauge serve`"""

from __future__ import annotations

import argparse
import logging
import shlex
import socket

from app.cli.client import add_data_dir
from app.server import serve
from app.settings import Settings, load_settings, misspelt_settings
from app.support.logs import configure_logging
from app.support.paths import ADMIN_TOKEN_FILE, URL_FILE

log = logging.getLogger(__name__)

_WELCOME = """
taskgauge is ready at {url}

  export TASKGAUGE_URL={url}
  export TASKGAUGE_TOKEN={token}

Send it a Nextflow run:

  export TOWER_ACCESS_TOKEN=$(taskgauge token create --scope write --name nextflow)
  nextflow run PIPELINE -with-tower $TASKGAUGE_URL

Or send it a task, and ask:

  curl -H "Authorization: Bearer $TASKGAUGE_TOKEN" $TASKGAUGE_URL/api/v1/tasks \\
    -d '{{"recipe": "-a velvet", "input_bytes": 8888944, "peak_memory_bytes": 152993792}}'
  curl -H "Authorization: Bearer $TASKGAUGE_TOKEN" \\
    "$TASKGAUGE_URL/api/v1/stats/peak-memory?format=table"
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    settings = load_settings(data_dir=args.data_dir)
    configure_logging(settings.log_format, settings.log_level)
    for warning in misspelt_settings():
        log.warning(warning)
    first_start = not (settings.data_dir / URL_FILE).exists()

    async def announce(url: str) -> bool:
        log.info("Listening on %s", url)
        if first_start and settings.log_format == "text":
            if args.host == "0.0.0.0":
                url = url.replace("127.0.0.1", socket.gethostname())
            print(_welcome(settings, settings.public_url or url), flush=True)
        return True

    serve(settings, args.host, args.port, announce)
    return 0


def _welcome(settings: Settings, url: str) -> str:
    """Says where the token is rather than what it is, since this output often ends in a log."""
    path = shlex.quote(str(settings.data_dir.absolute() / ADMIN_TOKEN_FILE))
    token = "$TASKGAUGE_ADMIN_TOKEN" if settings.admin_token else f"$(cat {path})"
    return _WELCOME.format(url=url, token=token)
