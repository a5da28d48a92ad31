"""`taskgauge token`, through the service or straight in the database."""

from __future__ import annotations

import csv
import os
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, validators

from app.cli.client import DEFAULT_SERVICE, Connection, given
from app.cli.options import Format, option
from app.cli.output import print_rows
from app.model.units import parse_span, parse_time
from app.support.errors import UserError
from app.support.tabular import to_csv

if TYPE_CHECKING:
    from app.cli.database import TokensInDatabase

_MADE = ("user", "account", "id", "token")
_ID = re.compile(r"[0-9a-f]{12}")
_WHOSE = Group("Whose", validator=validators.mutually_exclusive)
_MAX_USERS = 5000
_USER_HEADINGS = ("user", "users", "username", "login")


def _expiry(text: str) -> str:
    try:
        if re.match(r"\d{4}-", text):
            return parse_time(text).isoformat()
        return (datetime.now(UTC) + parse_span(text)).isoformat()
    except ValueError:
        raise ValueError("must be like 90d, 12h or 2030-06-30") from None


def create_token(
    *,
    scope: Annotated[
        # As in `model.grant`, which is slow to import. A test holds the two equal.
        Literal["write", "read", "admin", "job", "user"],
        option(
            "write reports tasks; job also asks for advice; user also reads that user's work; "
            "read reads; admin does everything"
        ),
    ],
    name: Annotated[str, option("what it is for")] = "",
    workspace: Annotated[str | None, option("default: the admin's own")] = None,
    user: Annotated[
        str | None, option("bind it to this user: it sends and reads only their work", group=_WHOSE)
    ] = None,
    users: Annotated[
        str | None,
        option(
            "make a token for each line `USER` or `USER,ACCOUNT` (- reads standard input), "
            "and print them as CSV",
            metavar="FILE",
            group=_WHOSE,
        ),
    ] = None,
    account: Annotated[
        str | None, option("who pays for its tasks; a read token sees only this account's work")
    ] = None,
    holder: Annotated[
        str | None, option("the user who sees what this read token sees, on signing in")
    ] = None,
    expires: Annotated[str | None, option("a span such as 90d, or a date (UTC)", _expiry)] = None,
    service: Connection = DEFAULT_SERVICE,
) -> None:
    """Print a new token, once."""
    wanted = {"scope": scope, "name": name, "workspace": workspace}
    wanted |= given({"user": user, "account": account, "holder": holder, "expires_at": expires})
    each = [wanted | entry for entry in _read_users(users)] if users else [wanted]
    made: list[dict[str, Any]] = []
    try:
        _tokens(service).create(each, made)
    finally:
        # Also after a failure, since a token cannot be shown later.
        if made and users:
            print(to_csv(_MADE, made).replace("\r\n", "\n"), end="")  # for a shell's `read`
        elif made:
            print(made[0]["token"])
    what = f"the {scope} token {made[0]['id']}"
    what = f"{len(made)} {scope} tokens" if len(made) > 1 else what
    print(f"Made {what} in workspace {made[0]['workspace']}.", file=sys.stderr)


def revoke_token(
    id: Annotated[str | None, option("an id or a name, as `list` shows them")] = None,
    /,
    *,
    name: Annotated[str | None, option("every token with this name")] = None,
    user: Annotated[str | None, option("every token bound to this user")] = None,
    workspace: Annotated[
        str | None, option("for a name or a user; default: the admin's own")
    ] = None,
    service: Connection = DEFAULT_SERVICE,
) -> None:
    """End a token, or all with a name or a user."""
    if (id is None) == (name is None and user is None):
        raise UserError("Give an id or a name, or else --name, --user or both.")
    if id and re.fullmatch("tg_[0-9a-f]{20,}", id.strip()):
        raise UserError("Give the token's id, not the token. See: taskgauge token list")
    tokens = _tokens(service)
    if id and _ID.fullmatch(id):
        revoked = [tokens.revoke(id)]
    elif id is not None and not any(row["name"] == id for row in tokens.listed()):
        raise UserError("There is no token with that id or name. See: taskgauge token list")
    else:
        match = {"name": name if id is None else id, "user": user, "workspace": workspace}
        revoked = tokens.revoke_matching(match)
    for row in revoked:
        print(f"Revoked {row['id']}.")


def list_tokens(*, format: Format = "table", service: Connection = DEFAULT_SERVICE) -> None:
    """Show the tokens."""
    columns = (
        "id workspace scope name created_at revoked_at expires_at last_used_at user account holder"
    )
    print_rows(format, _tokens(service).listed(), columns, "There are no tokens.")


TOKEN = {"create": create_token, "revoke": revoke_token, "list": list_tokens}


def _tokens(service: Connection) -> _TokensInService | TokensInDatabase:
    database = any(os.environ.get(f"TASKGAUGE_DATABASE_URL{end}") for end in ("", "_FILE"))
    if not database or service.url or os.environ.get("TASKGAUGE_URL"):
        return _TokensInService(service)
    # Imported here because it takes most of a second, which the usual way need not pay.
    from app.cli.database import TokensInDatabase

    return TokensInDatabase(service.data_dir)


class _TokensInService:
    def __init__(self, service: Connection) -> None:
        self._service = service

    def create(self, wanted: list[dict[str, Any]], made: list[dict[str, Any]]) -> None:
        with self._service.connect() as client:
            for each in wanted:
                made.append(client.post("/api/v1/tokens", json=each).json())

    def listed(self) -> Any:
        return self._service.rows("tokens")

    def revoke(self, id: str) -> Any:
        return self._service.call("DELETE", f"tokens/{id}").json()

    def revoke_matching(self, match: dict[str, str | None]) -> Any:
        return self._service.call("DELETE", "tokens", params=match).json()["rows"]


def _read_users(source: str) -> list[dict[str, str]]:
    """The `user` of each token to make, and its `account` if the list gives one."""
    try:
        content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
        lines = content.decode("utf-8-sig").splitlines()
    except OSError as error:
        raise UserError(f"Cannot read {source}: {error.strerror}.") from None
    except UnicodeError:
        raise UserError(f"{source} is not UTF-8 text. Save it as that.") from None
    users: dict[str, dict[str, str]] = {}
    for number, user, account in _entries(lines):
        entry = {"user": user} | ({"account": account} if account else {})
        if users.setdefault(user, entry) != entry:
            raise UserError(f"Line {number}: {user} is listed before, with another account.")
    if not 0 < len(users) <= _MAX_USERS:
        raise UserError(f"{source} must list 1 to {_MAX_USERS} users, and has {len(users)}.")
    return list(users.values())


def _entries(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    rows = [(number, _cells(line)) for number, line in enumerate(lines, 1)]
    rows = [(n, cells) for n, cells in rows if any(cells) and not cells[0].startswith(("#", "`"))]
    user_column, account_column, header = 0, 1, False
    for index, (_, cells) in enumerate(rows):
        names = [cell.casefold() for cell in cells]
        headings = [names.index(name) for name in _USER_HEADINGS if name in names]
        # Below the first line, a lone `user` may be somebody's name.
        if headings and ("account" in names or (index == 0 and headings[0] == 0)):
            user_column, header, rows = headings[0], True, rows[index + 1 :]
            if "account" not in names and sum(map(bool, names)) > 1:
                raise UserError("Name the column with the accounts `account`, or leave it out.")
            account_column = names.index("account") if "account" in names else -1
            break
    for number, cells in rows:
        columns = dict(enumerate(cells))
        user, account = columns.get(user_column, ""), columns.get(account_column, "")
        surplus = not header and any(cells[2:])
        if surplus or not re.fullmatch(r"\S{1,512}", user) or not (user + account).isprintable():
            raise UserError(f"Line {number} must be USER or USER,ACCOUNT, with no space in USER.")
        yield number, user, account


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([re.sub("[;\t|]", ",", line[:2000])]), [])]
