"""`taskgauge usage`"""

from __future__ import annotations

import argparse

from app.cli.options import add_report_options, print_report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--group-by",
        help="account (the default), user, pipeline, month, label.NAME, none, or a list of them",
    )
    parser.add_argument("--limit", type=int, help="the most rows to show (default: 1000)")
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    return print_report(args, "usage", {"group_by": args.group_by, "limit": args.limit})
