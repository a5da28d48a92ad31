"""`taskgauge capacity`"""

from __future__ import annotations

import argparse

from app.cli.options import add_report_options, print_report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "memory", nargs="*", help="sizes such as 24GB (default: each queue, or else usual sizes)"
    )
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    return print_report(args, "capacity", {"memory": args.memory})
