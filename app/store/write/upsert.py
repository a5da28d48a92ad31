"""The statements that write tasks: derived rows whole, and others by `app.model.task.merge`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from app.model.peaks import PARTIAL
from app.model.resolve import Links
from app.model.task import (
    FAR_BELOW_LIMIT,
    FIELD_TYPES,
    FIELDS,
    FLAGS,
    GPU_USE,
    PAIR_FIELDS,
    PROVISIONAL,
    SLOTS,
    STATUS_ORDER,
    Task,
)
from app.store import ranks
from app.store.db.database import Connection
from app.store.summaries.periods import first_unmarked_day, mark_changed
from app.store.write.rows import array, summarised_at, update_rows

_SQL_TYPES: dict[type[inspect.Type], str] = {
    inspect.IntType: "bigint",
    inspect.FloatType: "float8",
    inspect.BoolType: "boolean",
    inspect.DateTimeType: "timestamptz",
    inspect.DictType: "jsonb",
}
_TYPES = {name: _SQL_TYPES.get(type(FIELD_TYPES[name]), "text") for name in FIELDS}
_TYPES |= dict.fromkeys(("workspace", "import_id", "sent_by", *Links._fields), "text")
_TYPES |= dict.fromkeys(("received_at", "changed_at"), "timestamptz")
_TYPES |= dict.fromkeys(("digest", "job_peak_bytes", *ranks.COLUMNS), "bigint")
_TYPES["job_held_seconds"] = "float8"
# Without a finish time, a task that is ever reported live is dated by that report.
_FIRST_LIVE = """(t.import_id IS NOT NULL
    AND excluded.source IS NOT NULL AND coalesce(t.finished_at, excluded.finished_at) IS NULL)"""
# Later than the row's arrival, which is how a changed row is told from a new one. Citus allows
# only immutable functions here, and adding to a time with a zone is not one.
_CHANGED_AT = """timezone(interval '0',
    timezone(interval '0', greatest(excluded.changed_at, t.changed_at)) + interval '1 us')"""
# `app.model.resolve.checked_kill`. The second rank bit is set for exact values and the agent's.
_PEAK_BITS = ranks.BITS["peak_memory_bytes"]
_IS_SMALL = f"""t.peak_memory_bytes
    < coalesce(t.allocated_memory_bytes, t.requested_memory_bytes) * {FAR_BELOW_LIMIT}"""
_CORRECTED_STATUS = f"""CASE
    WHEN t.status_inferred AND t.status IN ('out_of_memory', 'failed') AND t.exit_code IN (130, 137)
        AND t.{_PEAK_BITS.column} & {2 << _PEAK_BITS.shift} > 0
        AND t.peak_method IS DISTINCT FROM '{PARTIAL}'
    THEN nullif(CASE {_IS_SMALL} WHEN true THEN 'failed' WHEN false THEN 'out_of_memory' END,
        t.status) END"""


class Arrival(NamedTuple):
    task: Task
    received_at: datetime
    import_id: str | None = None
    sent_by: str | None = None


class Sealed(NamedTuple):
    """A derived row as it is stored."""

    digest: int
    values: tuple[Any, ...]  # of the columns `_SEALED`
    ranks: tuple[int, ...]


Columns = dict[str, Sequence[Any]]
_SEALED = (*FIELDS, *Arrival._fields[1:], *Links._fields, "digest")
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


async def upsert_tasks(
    connection: Connection, workspace: str, arrivals: Sequence[Arrival]
) -> dict[str, bool]:
    """Merge tasks whose ids are unique and sorted; overlapping writers then cannot deadlock.

    Returns the id of each row that changed, and whether it is new. No derived row does.
    """
    if not arrivals:
        return {}
    columns = _columns(workspace, arrivals)
    statement = _statement(tuple(columns), first_unmarked_day())
    changed = await connection.fetch(statement, *map(array, columns.values()))
    await mark_changed(connection, [(workspace, day) for row in changed for day in row[2:4] if day])
    await update_rows(connection, workspace, "status = $3", [(r[0], r[4]) for r in changed if r[4]])
    return {row[0]: row[1] for row in changed}


def seal(rows: Sequence[tuple[Arrival, Links]]) -> Iterator[Sealed]:
    """The digest covers all that is stored of a row, except when it arrived."""
    tasks = [arrival.task for arrival, _ in rows]
    values = [msgspec.structs.astuple(task)[: len(FIELDS)] for task in tasks]
    for (arrival, links), own, packed in zip(
        rows, values, ranks.pack(tasks, FIELDS, values), strict=True
    ):
        content = _encode_sorted((own, packed, (*links, arrival.import_id, arrival.sent_by)))
        digest = int.from_bytes(blake2b(content, digest_size=8).digest(), signed=True)
        yield Sealed(digest, (*own, *arrival[1:], *links, digest), packed)


async def insert_rows(
    connection: Connection, workspace: str, rows: Sequence[Sealed], now: datetime
) -> None:
    """Store derived rows. One that a merge has just made is a conflict."""
    if not rows:
        return
    _, values, packed = zip(*rows, strict=True)
    columns = _filled(zip(_SEALED, zip(*values, strict=True), strict=True))
    columns = _for_postgres(workspace, columns, packed) | {"changed_at": [now] * len(rows)}
    names, arrays = _unnested(columns)
    dates = await connection.fetch(
        f"INSERT INTO task ({names}) SELECT {arrays} RETURNING {summarised_at('task')}",
        *map(array, columns.values()),
    )
    await mark_changed(connection, [(workspace, row[0]) for row in dates])


def _columns(workspace: str, arrivals: Sequence[Arrival]) -> Columns:
    tasks, *origin = zip(*arrivals, strict=True)
    values = zip(FIELDS, zip(*map(msgspec.structs.astuple, tasks), strict=True), strict=False)
    columns = _filled((*values, *zip(Arrival._fields[1:], origin, strict=True)))
    packed = ranks.pack(tasks, tuple(columns), zip(*columns.values(), strict=True))
    return _for_postgres(workspace, columns, list(packed))


def _filled(columns: Iterable[tuple[str, Sequence[Any]]]) -> Columns:
    """A source fills about half of the fields. Leaving out the rest saves work on both ends."""
    return {name: column for name, column in columns if _has_values(name, column)}


def _for_postgres(workspace: str, columns: Columns, packed: Sequence[tuple[int, ...]]) -> Columns:
    columns.update(zip(ranks.COLUMNS, zip(*packed, strict=True), strict=True))
    for name in columns.keys() & PAIR_FIELDS:
        columns[name] = [pairs and msgspec.json.encode(pairs).decode() for pairs in columns[name]]
    return columns | {"workspace": [workspace] * len(packed)}


def _unnested(columns: Iterable[str]) -> tuple[str, str]:
    """In the select list, unnest streams. In FROM, each array would be copied to a store first."""
    arrays = (f"unnest(${n}::text::{_TYPES[c]}[]) AS {c}" for n, c in enumerate(columns, 1))
    return ", ".join(f'"{name}"' for name in columns), ", ".join(arrays)


def _has_values(name: str, column: Sequence[Any]) -> bool:
    if name in FLAGS:
        return True in column
    return column[0] is not None or column.count(None) < len(column)


@lru_cache(maxsize=256)
def _statement(columns: tuple[str, ...], today: datetime) -> str:
    changes = {name: f"t.{name} | excluded.{name}" for name in ranks.COLUMNS}
    conditions = []
    # Most updates move the status, so that test comes first.
    slots = {slot for slot, names in SLOTS.items() if not set(names).isdisjoint(columns)}
    gpu_slots = slots.intersection(GPU_USE)
    slots -= gpu_slots
    for slot in sorted(slots, key=lambda slot: (slot != "status", slot)):
        conditions.append(wins := _wins(slot))
        for name in SLOTS[slot]:
            changes[name] = f"CASE WHEN {wins} THEN excluded.{name} ELSE t.{name} END"
    if gpu_slots:
        changes |= _gpu_changes(gpu_slots)
        ties = " OR ".join(map(_wins, sorted(gpu_slots)))
        conditions.append(_by_gpu_time(later="true", earlier="false", same=ties))
    for name in sorted(set(PAIR_FIELDS).intersection(columns)):
        changes[name] = f"merge_pairs(t.{name}, excluded.{name})"
        conditions.append(f"{changes[name]} IS DISTINCT FROM t.{name}")
    conditions.append(_FIRST_LIVE)
    for name in ("import_id", "received_at"):
        changes[name] = f"CASE WHEN {_FIRST_LIVE} THEN excluded.{name} ELSE t.{name} END"
    changes |= {"changed_at": _CHANGED_AT, "was_dated_at": summarised_at("t")}

    names, arrays = _unnested(columns)
    assignments = ", ".join(f'"{name}" = {value}' for name, value in changes.items())
    # Most reports are about today, and their dates are not worth sending back.
    # Citus takes neither a parameter nor now() in RETURNING, so the day is part of the text.
    past = ", ".join(
        f"CASE WHEN {date} < '{today.isoformat()}' THEN {date} END"
        for date in ("was_dated_at", summarised_at("t"))
    )
    return f"""
        INSERT INTO task AS t ({names}, changed_at)
        SELECT *, received_at FROM (SELECT {arrays}) AS arrived
        ON CONFLICT (workspace, id) DO UPDATE
        SET {assignments}
        WHERE t.digest IS NULL AND ({" OR ".join(conditions)})
        RETURNING id, changed_at = received_at, {past}, {_CORRECTED_STATUS}
    """


def _gpu_changes(arriving: set[str]) -> dict[str, str]:
    """Later GPU figures replace all earlier ones, with their ranks. Those of one time merge."""
    changes = {}
    masks: Counter[str] = Counter()
    for name in GPU_USE:
        new, old = f"excluded.{name}", f"t.{name}"
        merged = f"CASE WHEN {_wins(name)} THEN {new} ELSE {old} END" if name in arriving else old
        changes[name] = _by_gpu_time(later=new, earlier=old, same=merged)
        masks[ranks.BITS[name].column] |= ranks.BITS[name].mask
    for name, mask in masks.items():
        new, old = f"excluded.{name}", f"t.{name}"
        changes[name] = _by_gpu_time(
            later=f"({old} & ~{mask}) | {new}",
            earlier=f"{old} | ({new} & ~{mask})",
            same=f"{old} | {new}",
        )
    return changes


def _by_gpu_time(*, later: str, earlier: str, same: str) -> str:
    """Chooses by how the arriving `app.model.task.gpu_use_as_of` compares with the stored one."""
    new, old = (
        f"""CASE WHEN num_nonnulls({", ".join(f"{row}.{name}" for name in GPU_USE)}) = 0
            THEN '-infinity' ELSE coalesce({row}.interim_at, 'infinity') END"""
        for row in ("excluded", "t")
    )
    order = f"timestamptz_cmp({new}, {old})"
    return f"CASE {order} WHEN 1 THEN {later} WHEN -1 THEN {earlier} ELSE {same} END"


def _wins(slot: str) -> str:
    """Whether the arriving report's slot replaces the stored one."""
    bits = ranks.BITS[slot]

    def strength(row: str) -> str:
        values = (_comparable(row, name, slot) for name in SLOTS[slot])
        return f"({row}.{bits.column} & {bits.mask}, {', '.join(values)})"

    # The comparison is null only where the ranks tie and a value is missing.
    wins = f"coalesce({strength('excluded')} > {strength('t')}, excluded.{slot} IS NOT NULL)"
    if slot == "status":
        before, now = (f"coalesce({row}.status_basis, {row}.status)" for row in ("t", "excluded"))
        is_news = f"{now} NOT IN {(*PROVISIONAL, 'default')}"
        return f"({wins} OR ({before} IN {PROVISIONAL} AND {is_news}))"
    return wins


def _comparable(row: str, name: str, slot: str) -> str:
    column = f"{row}.{name}"
    if name == "status":
        order = f"'{{{','.join(STATUS_ORDER)}}}'::text[]"
        return f"array_position({order}, coalesce({row}.status_basis, {column}))"
    if name == "stub":
        return f"NOT {column}"
    if len(SLOTS[slot]) > 1 and _TYPES[name] in ("bigint", "text"):
        lowest = "-1" if _TYPES[name] == "bigint" else "''"
        return f"coalesce({column}, {lowest})"
    return column
