"""`taskgauge queue set|list|delete`"""

from __future__ import annotations

import argparse
from urllib.parse import quote

from app.cli.client import add_connection_options, call
from app.cli.options import size
from app.cli.output import add_format_option, print_rows
from app.model.task import MIB
from app.model.units import format_bytes, format_seconds, parse_span
from app.support.tabular import Formatter

_COLUMNS: dict[str, Formatter] = {
    "name": str,
    "memory_bytes": format_bytes,
    "runtime_seconds": format_seconds,
    "cpus": str,
    "gpu_memory_bytes": format_bytes,
    "default": lambda default: "yes" if default else "",
    "scheduler_name": str,
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    define = actions.add_parser("set", help="define a queue, or replace all its limits")
    delete = actions.add_parser("delete", help="remove a queue")
    for action in (define, delete):
        action.add_argument("name", help="such as small")
    define.add_argument("--memory", type=memory_size, metavar="SIZE", help="such as 24GB")
    define.add_argument("--time", type=_seconds, metavar="SPAN", help="such as 12h or 7d")
    define.add_argument("--cpus", type=int, help="the most cores that a job can have")
    define.add_argument("--gpu-memory", type=memory_size, metavar="SIZE", help="default: no GPUs")
    define.add_argument(
        "--default", action="store_true", help="takes the jobs that have too little history"
    )
    define.add_argument(
        "--scheduler-name",
        metavar="NAME",
        help="what generated config calls it, such as a Slurm partition (default: its name)",
    )
    for action in (define, delete, actions.add_parser("list", help="show them, smallest first")):
        add_format_option(action)
        add_connection_options(action)


def run(args: argparse.Namespace) -> int:
    if args.action != "list":
        path = f"/api/v1/queues/{quote(args.name, safe='')}"
        if args.action == "delete":
            call(args, "DELETE", path)
        else:
            limits = {"memory_bytes": args.memory, "runtime_seconds": args.time, "cpus": args.cpus}
            limits |= {"gpu_memory_bytes": args.gpu_memory, "default": args.default}
            limits |= {"scheduler_name": args.scheduler_name} if args.scheduler_name else {}
            call(args, "PUT", path, json=limits)
    rows = call(args, "GET", "/api/v1/queues").json()["rows"]
    print_rows(args.format, rows, _COLUMNS, "No queues are defined.")
    return 0


def memory_size(text: str) -> int:
    # Schedulers read a bare 24000 as megabytes; as bytes it would be a limit that nothing fits.
    if (amount := size(text)) < MIB:
        raise argparse.ArgumentTypeError("must be 1MiB or more; give a unit, as in 24GB")
    return amount


def _seconds(text: str) -> int:
    try:
        return round(parse_span(text).total_seconds())
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
