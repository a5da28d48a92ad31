"""`taskgauge savings`"""

from __future__ import annotations

import argparse

from app.cli.options import add_report_options, print_report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--since", metavar="DATE", help="when the requests changed, such as 2026-12-01 or 30d"
    )
    parser.add_argument("--before-run", metavar="RUN", help="a run's name or id, instead of a date")
    parser.add_argument("--after-run", metavar="RUN", help="the run to compare with --before-run")
    parser.add_argument("--limit", type=int, help="the most recipes to show (default: 100)")
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    names = ("since", "before_run", "after_run", "limit")
    return print_report(args, "savings", {name: getattr(args, name) for name in names})
