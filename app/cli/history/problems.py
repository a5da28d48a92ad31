"""`taskgauge problems`"""

from __future__ import annotations

import argparse

from app.cli.client import add_connection_options, call
from app.cli.output import add_format_option, print_rows

_COLUMNS = {"seen_at": lambda text: text[:19].replace("T", " ")} | dict.fromkeys(
    ("source", "action", "count", "field", "cause", "task", "filename"), str
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", type=int, default=50, help="how many to show (default: 50)")
    add_format_option(parser)
    add_connection_options(parser)


def run(args: argparse.Namespace) -> int:
    rows = call(args, "GET", "/api/v1/problems", params={"limit": args.limit}).json()["rows"]
    print_rows(args.format, rows, _COLUMNS, "Nothing was dropped, repaired or refused.")
    return 0
