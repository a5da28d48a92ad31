"""`taskgauge queue set|list|delete`"""

from __future__ import annotations

import argparse
from urllib.parse import quote

from app.cli.client import add_connection_options, call
from app.cli.options import size
from app.model.task import MIB
from app.model.units import format_bytes, format_seconds, parse_span
from app.support.tabular import Formatter, to_table

_COLUMNS: dict[str, Formatter] = {
    "name": str,
    "memory_bytes": format_bytes,
    "runtime_seconds": format_seconds,
    "cpus": str,
    "gpu_memory_bytes": format_bytes,
    "default": lambda default: "yes" if default else "",
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    define = actions.add_parser("set", help="define a queue, or replace all its limits")
    delete = actions.add_parser("delete", help="remove a queue")
    for action in (define, delete):
        action.add_argument("name")
    define.add_argument("--memory", type=_memory, metavar="SIZE", help="such as 24GB")
    define.add_argument("--time", type=_seconds, metavar="SPAN", help="such as 12h or 7d")
    define.add_argument("--cpus", type=int)
    define.add_argument("--gpu-memory", type=_memory, metavar="SIZE", help="default: no GPUs")
    define.add_argument(
        "--default", action="store_true", help="takes the jobs that have too little history"
    )
    for action in (define, delete, actions.add_parser("list", help="show them, smallest first")):
        add_connection_options(action)


def run(args: argparse.Namespace) -> int:
    if args.action != "list":
        path = f"/api/v1/queues/{quote(args.name, safe='')}"
        if args.action == "delete":
            call(args, "DELETE", path)
        else:
            limits = {"memory_bytes": args.memory, "runtime_seconds": args.time, "cpus": args.cpus}
            limits |= {"gpu_memory_bytes": args.gpu_memory, "default": args.default}
            call(args, "PUT", path, json=limits)
    rows = call(args, "GET", "/api/v1/queues").json()["rows"]
    print(to_table(list(_COLUMNS), rows, _COLUMNS) if rows else "No queues are defined.\n", end="")
    return 0


def _memory(text: str) -> int:
    # Schedulers read a bare 24000 as megabytes; as bytes it would be a queue that nothing fits.
    if (amount := size(text)) < MIB:
        raise argparse.ArgumentTypeError("must be 1MiB or more; give a unit, as in 24GB")
    return amount


def _seconds(text: str) -> int:
    try:
        return round(parse_span(text).total_seconds())
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
