"""`taskgauge exclude add|list|delete`"""

from __future__ import annotations

import argparse

from app.cli.client import add_connection_options, call
from app.cli.output import add_format_option, print_rows

_PATH = "/api/v1/excluded-runs"


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add = actions.add_parser("add", help="keep a run out of advice; no task is deleted")
    delete = actions.add_parser("delete", help="let advice use a run again")
    for action in (add, delete):
        action.add_argument("run", help="its id or its name")
    add.add_argument("--reason", help="a note for other admins")
    for action in (add, delete, actions.add_parser("list", help="show the excluded runs")):
        add_format_option(action)
        add_connection_options(action)


def run(args: argparse.Namespace) -> int:
    if args.action == "add":
        call(args, "PUT", _PATH, json={"run": args.run, "reason": args.reason or None})
    elif args.action == "delete":
        call(args, "DELETE", _PATH, params={"run": args.run})
    rows = call(args, "GET", _PATH).json()["rows"]
    print_rows(args.format, rows, {"run": str, "reason": str}, "No run is excluded.")
    return 0
