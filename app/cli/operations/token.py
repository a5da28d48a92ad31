"""`taskgauge token create|list|revoke`, through the service or straight in the database."""

from __future__ import annotations

import argparse
import os
import re
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, get_args
from urllib.parse import quote

from app.cli.client import add_connection_options, call, connect
from app.cli.operations.token_users import read_users
from app.cli.output import add_format_option, print_rows
from app.model.grant import Scope
from app.model.units import parse_span, parse_time
from app.support.errors import UserError
from app.support.tabular import to_csv

if TYPE_CHECKING:
    from app.cli.operations.token_direct import InDatabase

_TIMES = ("created_at", "revoked_at", "expires_at", "last_used_at")
_COLUMNS = ("id", "workspace", "scope", "name", *_TIMES, "user", "account")
_MADE = ("user", "account", "id", "token")
_ID = re.compile(r"[0-9a-f]{12}")


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, help="what to do")
    create = actions.add_parser("create", help="print a new token, once")
    create.add_argument(
        "--scope",
        choices=get_args(Scope),
        required=True,
        help="write reports tasks; job also asks for advice; read reads; admin does everything",
    )
    create.add_argument("--name", default="", help="what it is for")
    create.add_argument("--workspace", help="default: the admin's own")
    users = create.add_mutually_exclusive_group()
    users.add_argument("--user", help="bind it to this user: it sends and reads only their work")
    users.add_argument(
        "--users",
        metavar="FILE",
        help="make a token for each line `USER` or `USER,ACCOUNT` (- reads standard input), "
        "and print them as CSV",
    )
    create.add_argument("--account", help="who pays for its tasks, where they do not say")
    create.add_argument(
        "--expires", type=_expiry, metavar="WHEN", help="a span such as 90d, or a date (UTC)"
    )
    revoke = actions.add_parser("revoke", help="end a token, or all with a name or a user")
    revoke.add_argument("id", nargs="?", help="an id or a name, as `list` shows them")
    revoke.add_argument("--name", help="every token with this name")
    revoke.add_argument("--user", help="every token bound to this user")
    revoke.add_argument("--workspace", help="for a name or a user; default: the admin's own")
    listing = actions.add_parser("list", help="show the tokens")
    add_format_option(listing)
    for action in (create, revoke, listing):
        add_connection_options(action)


def run(args: argparse.Namespace) -> int:
    tokens: _ThroughService | InDatabase = _ThroughService(args)
    if _only_database_is_set(args):
        # Imported here because it takes most of a second, which the usual way need not pay.
        from app.cli.operations import token_direct

        tokens = token_direct.InDatabase(args)
    if args.action == "list":
        columns = dict.fromkeys(_COLUMNS, str) | dict.fromkeys(_TIMES, _minute)
        print_rows(args.format, tokens.listed(), columns, "There are no tokens.")
    elif args.action == "revoke":
        for row in _revoke(args, tokens):
            print(f"Revoked {row['id']}.")
    else:
        _create(args, tokens)
    return 0


def _create(args: argparse.Namespace, tokens: _ThroughService | InDatabase) -> None:
    wanted = {"scope": args.scope, "name": args.name, "workspace": args.workspace}
    optional = {"user": args.user, "account": args.account, "expires_at": args.expires}
    wanted |= {name: value for name, value in optional.items() if value is not None}
    each = [wanted | user for user in read_users(args.users)] if args.users else [wanted]
    made: list[dict[str, Any]] = []
    try:
        tokens.create(each, made)
    finally:
        # Also after a failure, since a token cannot be shown later.
        if made and args.users:
            print(to_csv(_MADE, made).replace("\r\n", "\n"), end="")  # for a shell's `read`
        elif made:
            print(made[0]["token"])
    what = f"the {args.scope} token {made[0]['id']}"
    what = f"{len(made)} {args.scope} tokens" if len(made) > 1 else what
    print(f"Made {what} in workspace {made[0]['workspace']}.", file=sys.stderr)


def _revoke(args: argparse.Namespace, tokens: _ThroughService | InDatabase) -> Any:
    match = {"name": args.name, "user": args.user, "workspace": args.workspace}
    if (args.id is None) == (args.name is None and args.user is None):
        raise UserError("Give an id or a name, or else --name, --user or both.")
    if args.id is not None:
        if re.fullmatch("tg_[0-9a-f]{20,}", args.id.strip()):
            raise UserError("Give the token's id, not the token. See: taskgauge token list")
        if _ID.fullmatch(args.id):
            return [tokens.revoke(args.id)]
        if not any(row["name"] == args.id for row in tokens.listed()):
            raise UserError("There is no token with that id or name. See: taskgauge token list")
        match["name"] = args.id
    return tokens.revoke_matching(match)


def _expiry(text: str) -> str:
    try:
        if re.match(r"\d{4}-", text):
            return parse_time(text).isoformat()
        return (datetime.now(UTC) + parse_span(text)).isoformat()
    except ValueError:
        raise argparse.ArgumentTypeError("must be like 90d, 12h or 2030-06-30") from None


def _minute(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M}"


def _only_database_is_set(args: argparse.Namespace) -> bool:
    database = any(os.environ.get(f"TASKGAUGE_DATABASE_URL{end}") for end in ("", "_FILE"))
    return database and not (args.url or os.environ.get("TASKGAUGE_URL"))


class _ThroughService:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args

    def create(self, wanted: list[dict[str, Any]], made: list[dict[str, Any]]) -> None:
        with connect(self._args) as client:
            for each in wanted:
                made.append(client.post("/api/v1/tokens", json=each).json())

    def listed(self) -> Any:
        return self._call("GET")["rows"]

    def revoke(self, id: str) -> Any:
        return self._call("DELETE", f"/{quote(id, safe='')}")

    def revoke_matching(self, match: dict[str, str | None]) -> Any:
        return self._call("DELETE", params=match)["rows"]

    def _call(self, method: str, path: str = "", **options: Any) -> Any:
        return call(self._args, method, f"/api/v1/tokens{path}", **options).json()
