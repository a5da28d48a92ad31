"""`taskgauge problems`"""

from __future__ import annotations

import argparse

from app.cli.client import add_connection_options, call
from app.support.tabular import to_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", type=int, default=50, help="default: 50")
    add_connection_options(parser)


def run(args: argparse.Namespace) -> int:
    rows = call(args, "GET", "/api/v1/problems", params={"limit": args.limit}).json()["rows"]
    columns = ("seen_at", "source", "action", "field", "cause", "task")
    print(
        to_table(columns, rows) if rows else "Nothing was dropped, repaired or refused.\n", end=""
    )
    return 0
