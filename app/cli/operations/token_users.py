"""The list of users for `taskgauge token create --users`."""

from __future__ import annotations

import csv
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from app.support.errors import UserError

_MAX_USERS = 5000
_USER_HEADINGS = ("user", "users", "username", "login")


def read_users(source: str) -> list[dict[str, str]]:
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
