"""`taskgauge token create|list|revoke`, through the service or straight in the database."""

from __future__ import annotations

import argparse
import os
import re
import sys
from typing import Any
from urllib.parse import quote

from app.cli.client import add_connection_options, call
from app.support.errors import UserError
from app.support.tabular import to_table

_COLUMNS = ("id", "workspace", "scope", "name", "created_at", "revoked_at")


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    create = actions.add_parser("create", help="print a new token, once")
    create.add_argument("--scope", choices=("write", "read", "admin"), required=True)
    create.add_argument("--name", default="", help="what it is for")
    create.add_argument("--workspace", help="default: the admin's own")
    revoke = actions.add_parser("revoke", help="end a token")
    revoke.add_argument("id", help="as `list` shows it")
    for action in (create, revoke, actions.add_parser("list", help="show the tokens")):
        add_connection_options(action)


def run(args: argparse.Namespace) -> int:
    if args.action == "revoke" and args.id.startswith("tg_"):
        raise UserError("Give the token's id, not the token. See: taskgauge token list")
    answer = _directly(args) if _only_database_is_set(args) else _through_service(args)
    if args.action == "create":
        print(answer["token"])
        about = (
            f"Made the {answer['scope']} token {answer['id']} in workspace {answer['workspace']}."
        )
        print(about, file=sys.stderr)
    elif args.action == "list":
        print(to_table(_COLUMNS, answer["rows"]), end="")
    else:
        print(f"Revoked {answer['id']}.")
    return 0


def _only_database_is_set(args: argparse.Namespace) -> bool:
    database = os.environ.get("TASKGAUGE_DATABASE_URL") or os.environ.get(
        "TASKGAUGE_DATABASE_URL_FILE"
    )
    return bool(database) and not (args.url or os.environ.get("TASKGAUGE_URL"))


def _through_service(args: argparse.Namespace) -> Any:
    if args.action == "create":
        wanted = {"scope": args.scope, "name": args.name, "workspace": args.workspace}
        return call(args, "POST", "/api/v1/tokens", json=wanted).json()
    if args.action == "list":
        return call(args, "GET", "/api/v1/tokens").json()
    return call(args, "DELETE", f"/api/v1/tokens/{quote(args.id, safe='')}").json()


def _directly(args: argparse.Namespace) -> Any:
    # Imported here because they take most of a second, which the usual way need not pay.
    from app.cli.operations.direct import with_database
    from app.services import tokens
    from app.services.errors import NotFound
    from app.settings import WORKSPACE_PATTERN
    from app.store.db.database import Database

    async def act(database: Database) -> Any:
        if args.action == "list":
            return await tokens.list_tokens(database, tokens.ROOT)
        if args.action == "revoke":
            return await tokens.revoke_token(database, tokens.ROOT, args.id)
        if args.workspace and not re.fullmatch(WORKSPACE_PATTERN, args.workspace):
            raise UserError("A workspace's name takes lower-case letters, digits, - and _.")
        return await tokens.create_token(
            database, tokens.ROOT, args.scope, args.name, args.workspace
        )

    try:
        return with_database(args, act)
    except NotFound as error:
        raise UserError(str(error)) from None
