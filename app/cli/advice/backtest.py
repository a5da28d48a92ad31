"""`taskgauge backtest`"""

from __future__ import annotations

import argparse

from app.cli.options import (
    add_mode_options,
    add_report_options,
    mode_parameters,
    print_report,
    size,
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_mode_options(parser)
    parser.add_argument(
        "--as",
        dest="as_",
        choices=("advice", "config"),
        help="score advice asked for each task (the default), or config made before each run",
    )
    parser.add_argument(
        "--min-memory",
        type=size,
        metavar="SIZE",
        help="with --as config, the floor in place of each runner's own",
    )
    parser.add_argument(
        "--see",
        choices=("start", "submit"),
        help="a decision sees the tasks that had finished by this moment (default: start)",
    )
    parser.add_argument("--limit", type=int, help="how many of the latest tasks (default: 20000)")
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    options = {
        "as": args.as_,
        "min_memory_bytes": args.min_memory,
        "see": args.see,
        "limit": args.limit,
    }
    return print_report(args, "backtest", options | mode_parameters(args))
