"""`taskgauge prune`"""

from __future__ import annotations

import argparse

from app.cli.client import add_connection_options, call


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--before", "--older-than", help="a time, or an age such as 365d")
    what.add_argument("--run", help="a run's id")
    what.add_argument("--recipe")
    what.add_argument("--user")
    add_connection_options(parser)


def run(args: argparse.Namespace) -> int:
    selection = {name: getattr(args, name) for name in ("before", "run", "recipe", "user")}
    deleted = call(args, "DELETE", "/api/v1/tasks", params=selection).json()
    print(f"Deleted {deleted['tasks']} tasks and {deleted['runs']} runs.")
    return 0
