"""`taskgauge alias set|list|delete`"""

from __future__ import annotations

import argparse

from app.cli.client import add_connection_options, call
from app.cli.output import add_format_option, print_rows

_PATH = "/api/v1/aliases"


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    define = actions.add_parser("set", help="pool two recipes' history in advice for either")
    delete = actions.add_parser("delete", help="give a recipe its own advice again")
    for action in (define, delete):
        action.add_argument("recipe", help="put -- before a recipe that starts with a dash")
    define.add_argument("target", help="the recipe to treat it as")
    for action in (define, delete, actions.add_parser("list", help="show the aliases")):
        add_format_option(action)
        add_connection_options(action)


def run(args: argparse.Namespace) -> int:
    if args.action == "set":
        call(args, "PUT", _PATH, json={"recipe": args.recipe, "target": args.target})
    elif args.action == "delete":
        call(args, "DELETE", _PATH, params={"recipe": args.recipe})
    rows = call(args, "GET", _PATH).json()["rows"]
    print_rows(args.format, rows, {"recipe": str, "target": str}, "There are no aliases.")
    return 0
