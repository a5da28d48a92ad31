"""The statements that write tasks: derived rows whole, and others by `app.model.task.merge`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from app.model.reports import Report
from app.model.resolve import KILL_CODES, Links, Row, checked_kill
from app.model.task import FIELDS, FLAGS, PAIR_FIELDS, PROVISIONAL, SLOTS, STATUS_ORDER
from app.store import ranks
from app.store.db.database import Connection
from app.store.db.orm import DIALECT
from app.store.summaries.periods import first_unmarked_day, mark_changed
from app.store.tables import task_table
from app.store.write.rows import array, fetch_rows, summarised_at, to_task, update_rows

_TYPES = {c.name: c.type.compile(DIALECT).partition(" COLLATE")[0] for c in task_table.columns}
# Other rows are derived, or have rules that only `app.model.resolve` knows.
MERGEABLE = "num_nonnulls(task.digest, task.import_id, task.interim_at) = 0"
# Later than the row's arrival, which is how a changed row is told from a new one. Citus allows
# only immutable functions here, and adding to a time with a zone is not one.
_CHANGED_AT = """timezone(interval '0',
    timezone(interval '0', greatest(excluded.changed_at, task.changed_at)) + interval '1 us')"""
_SEALED = (*FIELDS, *ranks.COLUMNS, "received_at", "import_id", "sent_by", *Links._fields, "digest")
_encode_sorted = msgspec.json.Encoder(order="sorted").encode

Columns = dict[str, Sequence[Any]]


class Sealed(NamedTuple):
    """A derived row as it is stored."""

    digest: int
    values: tuple[Any, ...]  # of the columns `_SEALED`


async def upsert_tasks(
    connection: Connection, workspace: str, reports: Sequence[Report]
) -> dict[str, bool]:
    """Merge tasks whose ids are unique and sorted; overlapping writers then cannot deadlock.

    Returns the id of each row that changed, and whether it is new. Only `MERGEABLE` rows do.
    """
    if not reports:
        return {}
    columns = _filled(FIELDS, (astuple(report.task) for report in reports))
    fields, rows = " ".join(columns), zip(*columns.values(), strict=True)
    others = (
        (*ranks.pack(report.task, fields, values), report.received_at, report.sender.token)
        for report, values in zip(reports, rows, strict=True)
    )
    columns |= _filled((*ranks.COLUMNS, "received_at", "sent_by"), others)
    statement = _statement(tuple(columns), first_unmarked_day())
    changed = await connection.fetch(statement, *_arguments(workspace, columns))
    await mark_changed(connection, [(workspace, day) for row in changed for day in row[2:4] if day])
    kills = await fetch_rows(connection, workspace, (row[0] for row in changed if row[4]))
    checked = (checked_kill(to_task(row)) for row in kills.values())
    wrong = [(task.id, task.status) for task in checked if task.status != kills[task.id]["status"]]
    await update_rows(connection, workspace, "status = $3", wrong)
    return {row[0]: row[1] for row in changed}


def seal(row: Row) -> Sealed:
    """The digest covers all that is stored of a row, except when it arrived."""
    values, origin = astuple(row.task)[: len(FIELDS)], row.origin()
    packed = ranks.pack(row.task, "all", values)
    content = _encode_sorted((values, packed, (*row.links, *origin[1:])))
    digest = int.from_bytes(blake2b(content, digest_size=8).digest(), signed=True)
    return Sealed(digest, (*values, *packed, *origin, *row.links, digest))


async def insert_rows(connection: Connection, workspace: str, rows: Sequence[Sealed]) -> None:
    """Store derived rows. One that a merge has just made is a conflict."""
    if not rows:
        return
    columns = _filled(_SEALED, (row.values for row in rows))
    columns["changed_at"] = [datetime.now(UTC)] * len(rows)
    names, arrays = _unnested(columns)
    statement = f"INSERT INTO task ({names}) SELECT {arrays} RETURNING {summarised_at('task')}"
    dates = await connection.fetch(statement, *_arguments(workspace, columns))
    await mark_changed(connection, [(workspace, row[0]) for row in dates])


def _filled(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> Columns:
    """A source fills about half of the fields. Leaving out the rest saves work on both ends."""
    return {
        name: column
        for name, column in zip(names, zip(*rows, strict=True), strict=False)
        if (True in column if name in FLAGS else column[0] or column.count(None) < len(column))
    }


def _arguments(workspace: str, columns: Columns) -> Iterator[str]:
    yield array([workspace] * len(columns["id"]))
    for name, column in columns.items():
        yield array(list(map(_as_text, column)) if name in PAIR_FIELDS else column)


def _as_text(pairs: dict[str, str] | None) -> str | None:
    return None if pairs is None else msgspec.json.encode(pairs).decode()


def _unnested(columns: Iterable[str]) -> tuple[str, str]:
    """In the select list, unnest streams. In FROM, each array would be copied to a store first."""
    columns = ("workspace", *columns)
    arrays = (f"unnest(${n}::text::{_TYPES[c]}[]) AS {c}" for n, c in enumerate(columns, 1))
    return ", ".join(f'"{name}"' for name in columns), ", ".join(arrays)


@lru_cache(maxsize=256)
def _statement(columns: tuple[str, ...], today: datetime) -> str:
    changes = {name: f"task.{name} | excluded.{name}" for name in ranks.COLUMNS}
    conditions = []
    # Most updates move the status, so that test comes first.
    slots = {slot for slot, names in SLOTS.items() if not set(names).isdisjoint(columns)}
    for slot in sorted(slots, key=lambda slot: (slot != "status", slot)):
        conditions.append(wins := _wins(slot))
        for name in SLOTS[slot]:
            changes[name] = f"CASE WHEN {wins} THEN excluded.{name} ELSE task.{name} END"
    for name in sorted(set(PAIR_FIELDS).intersection(columns)):
        changes[name] = f"merge_pairs(task.{name}, excluded.{name})"
        conditions.append(f"{changes[name]} IS DISTINCT FROM task.{name}")
    changes |= {"changed_at": _CHANGED_AT, "was_dated_at": summarised_at("task")}

    names, arrays = _unnested(columns)
    assignments = ", ".join(f'"{name}" = {value}' for name, value in changes.items())
    # Most reports are about today, and their dates are not worth sending back.
    # Citus takes neither a parameter nor now() in RETURNING, so the day is part of the text.
    past = ", ".join(
        f"CASE WHEN {date} < '{today.isoformat()}' THEN {date} END"
        for date in ("was_dated_at", summarised_at("task"))
    )
    return f"""
        INSERT INTO task ({names}, changed_at)
        SELECT *, received_at FROM (SELECT {arrays}) AS arrived
        ON CONFLICT (workspace, id) DO UPDATE
        SET {assignments}
        WHERE {MERGEABLE} AND ({" OR ".join(conditions) or "false"})
        RETURNING id, changed_at = received_at, {past},
            status_inferred AND exit_code IN {KILL_CODES}
    """


def _wins(slot: str) -> str:
    """Whether the arriving report's slot replaces the stored one."""
    bits = ranks.BITS[slot]

    def strength(row: str) -> str:
        values = (_comparable(row, name, slot) for name in SLOTS[slot])
        return f"({row}.{bits.column} & {bits.mask}, {', '.join(values)})"

    # The comparison is null only where the ranks tie and a value is missing.
    wins = f"coalesce({strength('excluded')} > {strength('task')}, excluded.{slot} IS NOT NULL)"
    if slot == "status":
        before, now = map(_status, ("task", "excluded"))
        is_news = f"{now} NOT IN {(*PROVISIONAL, 'default')}"
        return f"({wins} OR ({before} IN {PROVISIONAL} AND {is_news}))"
    return wins


def _status(row: str) -> str:
    return f"coalesce({row}.status_basis, {row}.status)"


def _comparable(row: str, name: str, slot: str) -> str:
    column = f"{row}.{name}"
    if name == "status":
        order = f"'{{{','.join(STATUS_ORDER)}}}'::text[]"
        return f"array_position({order}, {_status(row)})"
    if name == "stub":
        return f"NOT {column}"
    if len(SLOTS[slot]) > 1 and _TYPES[name] in ("BIGINT", "TEXT"):
        lowest = "-1" if _TYPES[name] == "BIGINT" else "''"
        return f"coalesce({column}, {lowest})"
    return column
