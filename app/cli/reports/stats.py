"""`taskgauge stats`"""

from __future__ import annotations

import argparse

from app.cli.client import add_connection_options
from app.cli.filters import add_filter_options
from app.cli.options import print_report
from app.model.catalog import METRICS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("metric", nargs="?", choices=METRICS, default="peak-memory")
    parser.add_argument("--group-by", help="default: recipe,input_size")
    parser.add_argument("--format", choices=("table", "json", "csv"), default="table")
    parser.add_argument("--limit", type=int, help="the most rows to show")
    add_connection_options(parser)
    add_filter_options(parser)


def run(args: argparse.Namespace) -> int:
    options = {"group_by": args.group_by, "limit": args.limit}
    return print_report(args, f"stats/{args.metric}", options)
