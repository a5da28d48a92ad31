"""Reading and changing task rows by id. Every change is reported to the summaries."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from asyncpg import Record

from app.model.task import FIELDS, OPEN_STATUSES, Task
from app.store import ranks
from app.store.db.database import IN_WORKSPACE, Connection
from app.store.summaries.periods import mark_changed

ONE_TASK = f"{IN_WORKSPACE} AND id = $2"
_ESCAPE = re.compile(r"\\(u....|.)")


def summarised_at(row: str) -> str:
    """SQL for the date under which the summaries hold a row. They hold no open tasks."""
    return f"CASE WHEN {row}.status IN {OPEN_STATUSES} THEN NULL ELSE {row}.dated_at END"


def array(column: Sequence[Any]) -> str:
    """A Postgres array literal. This is several times quicker than asyncpg's own encoding.

    It is JSON in other brackets, except that Postgres takes control characters as they are.
    """
    text = msgspec.json.encode(column).decode()[1:-1]
    if "\\" in text:
        text = _ESCAPE.sub(_unescape_control, text)
    return f"{{{text}}}"


def _unescape_control(escape: re.Match[str]) -> str:
    return escape[0] if escape[1] in '"\\' else msgspec.json.decode(f'"{escape[0]}"', type=str)


def to_task(row: Record) -> Task:
    values = dict(row)
    return Task(ranks=ranks.unpack(values), **{name: values[name] for name in FIELDS})


async def fetch_rows(
    connection: Connection,
    workspace: str,
    ids: Iterable[str],
    columns: str = "*",
    *,
    lock: bool = False,
) -> dict[str, Record]:
    """The rows that exist, by id."""
    if not (wanted := sorted(set(ids))):
        return {}
    # One index probe for each id. While the table is small, every index looks as good as the
    # primary key to the planner, unless it is asked for a range in that key's order.
    rows = await connection.fetch(
        f"""
        SELECT t.* FROM unnest($2::text::text[]) AS wanted (id), LATERAL (
            SELECT {columns} FROM task WHERE {IN_WORKSPACE} AND id BETWEEN wanted.id AND wanted.id
            ORDER BY id LIMIT 1 {"FOR UPDATE" if lock else ""}) t
        """,
        workspace,
        array(wanted),
    )
    return {row["id"]: row for row in rows}


async def update_rows(
    connection: Connection, workspace: str, assignments: str, rows: Iterable[Sequence[Any]]
) -> None:
    """Each row is an id, and then the values for $3 and on. Marks the date after the change."""
    if arguments := sorted(((workspace, *row) for row in rows), key=lambda row: row[1]):
        statement = f"UPDATE task SET {assignments} WHERE {ONE_TASK}"
        changed = await connection.fetchmany(
            f"{statement} RETURNING {summarised_at('task')}", arguments
        )
        await mark_changed(connection, [(workspace, row[0]) for row in changed])


async def delete_rows(connection: Connection, workspace: str, ids: Iterable[str]) -> None:
    """Locks go in the writer's order, so that the two cannot deadlock."""
    if arguments := [(workspace, id) for id in sorted(ids)]:
        statement = f"DELETE FROM task WHERE {ONE_TASK} RETURNING {summarised_at('task')}"
        deleted = await connection.fetchmany(statement, arguments)
        await mark_changed(connection, [(workspace, row[0]) for row in deleted])
