"""`taskgauge imports list|undo`"""

from __future__ import annotations

import argparse
from urllib.parse import quote

from app.cli.client import add_connection_options, call
from app.cli.output import add_format_option, print_rows

_COLUMNS = {"id": str, "started_at": lambda text: text[:19].replace("T", " ")} | dict.fromkeys(
    ("state", "format", "new", "merged", "skipped", "filename"), str
)


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    listing = actions.add_parser("list", help="show the latest imports")
    listing.add_argument("--limit", type=int, default=50, help="how many to show (default: 50)")
    add_format_option(listing)
    undo = actions.add_parser("undo", help="take back what an import said")
    undo.add_argument("id", help="as `list` shows it")
    undo.add_argument("--dry-run", action="store_true", help="count, and delete nothing")
    for action in (listing, undo):
        add_connection_options(action)


def run(args: argparse.Namespace) -> int:
    if args.action == "undo":
        path = f"/api/v1/imports/{quote(args.id, safe='')}"
        undone = call(args, "DELETE", path, params={"dry_run": args.dry_run}, timeout=None).json()
        noun = "task" if undone["deleted"] == 1 else "tasks"
        done = "Undoing import {} would delete" if args.dry_run else "Undid import {}: deleted"
        print(f"{done.format(undone['id'])} {undone['deleted']:,} {noun}.")
        for id, count in undone["later_imports"].items():
            print(f"Import {id} also has {count:,} of its tasks, which stay.")
        return 0
    rows = call(args, "GET", "/api/v1/imports", params={"limit": args.limit}).json()["rows"]
    print_rows(args.format, rows, _COLUMNS, "Nothing was imported.")
    return 0
