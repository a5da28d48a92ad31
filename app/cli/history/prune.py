"""`taskgauge prune`"""

from __future__ import annotations

import argparse
import sys
from datetime import datetime
from typing import Any

from app.cli.client import add_connection_options, call


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "--before", "--older-than", help="a time, or an age such as 365d (6m is six minutes)"
    )
    what.add_argument("--id", help="one task's id")
    what.add_argument("--run", help="a run's id")
    what.add_argument("--recipe", help="all tasks of this recipe")
    what.add_argument("--user", help="all tasks and runs of this user")
    parser.add_argument("--dry-run", action="store_true", help="count, and delete nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask, even at a terminal")
    add_connection_options(parser)


def run(args: argparse.Namespace) -> int:
    selection = {name: getattr(args, name) for name in ("before", "id", "run", "recipe", "user")}
    if args.dry_run or (not args.yes and sys.stdin and sys.stdin.isatty()):
        found = call(args, "DELETE", "/api/v1/tasks", params=selection | {"dry_run": True}).json()
        if args.dry_run:
            print(f"Would delete {_describe(found)}.")
            return 0
        if (found["tasks"] or found["runs"]) and not _confirmed(found):
            print("Nothing was deleted.", file=sys.stderr)
            return 1
        # An age would have moved on while the user read the question.
        selection["before"] = found.get("before")
    print(f"Deleted {_describe(call(args, 'DELETE', '/api/v1/tasks', params=selection).json())}.")
    return 0


def _describe(found: dict[str, Any]) -> str:
    counts = f"{found['tasks']} tasks and {found['runs']} runs"
    if "before" not in found:
        return counts
    return f"{counts} from before {datetime.fromisoformat(found['before']):%Y-%m-%d %H:%M:%S %Z}"


def _confirmed(found: dict[str, Any]) -> bool:
    print(f"Delete {_describe(found)} for good? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
