"""`taskgauge stats`"""

from __future__ import annotations

import argparse

from app.cli.options import add_report_options, print_report
from app.model.catalog import GROUPS, METRICS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "metric",
        nargs="?",
        choices=METRICS,
        default="peak-memory",
        help="what to describe (default: peak-memory)",
    )
    parser.add_argument(
        "--group-by",
        metavar="NAMES",
        help=f"none, or any of {', '.join(GROUPS)}, label.NAME (default: recipe,input_size)",
    )
    parser.add_argument("--limit", type=int, help="the most rows to show")
    parser.add_argument(
        "--exact",
        action=argparse.BooleanOptionalAction,
        help="--no-exact allows percentiles that are up to 1%% off, which is much quicker",
    )
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    options = {"group_by": args.group_by, "limit": args.limit, "exact": args.exact}
    return print_report(args, f"stats/{args.metric}", options)
