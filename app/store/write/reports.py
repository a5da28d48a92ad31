"""Changing the reports under some keys, and deriving again every task that depends on them."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import msgspec
from asyncpg import Record
from msgspec.structs import replace

from app.model import links
from app.model.reports import JOB_PREFIXES, Report, Sender, key_of
from app.model.resolve import ZONES, Links, Row, checked_kill, parts, possible_ids, resolve
from app.model.runs import Runs
from app.model.task import PROVISIONAL, Rank, Task
from app.store.db.database import IN_WORKSPACE, Connection
from app.store.import_log import file_names
from app.store.tables import EARLIEST_TIME, LATEST_TIME
from app.store.write.rows import array, delete_rows, fetch_rows, to_task
from app.store.write.runs import fetch_runs
from app.store.write.upsert import Sealed, insert_rows, seal

T = TypeVar("T")
Change = Callable[[str, list[Report], Runs], list[Report]]

_INLINE_KEYS = 50
# Enough of a row to tell what it may relate to.
_OUTLINED = (
    *("id", "source", "recipe", "name", "executor", "native_id", "user", "status", "status_basis"),
    *("submitted_at", "started_at", "finished_at", "held_seconds", "requested_runtime_seconds"),
)
_OUTLINE = ", ".join(f'"{name}"' for name in (*_OUTLINED, "part_of", "duplicate_of", "digest"))
_REPORTS = f"""
    SELECT r.* FROM unnest($2::text::text[]) AS wanted (key), LATERAL (
        SELECT key, reports FROM report
        WHERE {IN_WORKSPACE} AND key BETWEEN wanted.key AND wanted.key ORDER BY key LIMIT 1) r
"""
_NEARBY = f"""
    SELECT t.* FROM unnest($2::text::text[], $3::text::float8[], $4::text::float8[])
        AS job (number, since, until),
        LATERAL (
            SELECT {_OUTLINE} FROM task WHERE {IN_WORKSPACE} AND {{}}
                AND {LATEST_TIME} >= to_timestamp(since) AND {EARLIEST_TIME} <= to_timestamp(until)
            ORDER BY native_id, {LATEST_TIME}) t
"""
_OF_NUMBER = {
    False: _NEARBY.format("native_id = number"),
    True: _NEARBY.format("native_id >= number AND native_id < number || '/'"),  # `number.server`
}
_encode = msgspec.json.Encoder().encode
stored_reports = msgspec.json.Decoder(list[Report]).decode


class Entry(msgspec.Struct, gc=False):
    """One key, before and after."""

    text: str | None = None  # of its stored reports
    stored: dict[str, Record] = {}  # the outlines of its rows
    plain: dict[str, int] = {}  # the digests of those that were not derived
    reports: list[Report] = []
    rows: list[Row] = []
    written: set[str] = set()  # the rows that are new or have changed
    is_crowded: bool = False  # refused, since too many tasks relate to it


class _Span(NamedTuple):
    number: str
    has_server: bool  # the number may be followed by a server's name
    since: float
    until: float
    look_back: float  # a command's job may have been last heard of long before

    def is_near(self, others: Iterable[_Span]) -> bool:
        return any(self.since - ZONES <= s.until and s.since <= self.until + ZONES for s in others)


async def lock_reports(connection: Connection, workspace: str, *, wait: bool = True) -> bool:
    """One writer at a time derives a workspace's tasks. Wait only while holding no row's lock."""
    function = "pg_advisory_xact_lock" if wait else "pg_try_advisory_xact_lock"
    return await connection.fetchval(f"SELECT {function}(3, hashtext($1))", workspace) is not False


async def revise(
    connection: Connection, workspace: str, arriving: Mapping[str, Sequence[Task]], change: Change
) -> dict[str, Entry]:
    """Change each key's reports; `arriving` has the tasks of those that will be added.

    The caller holds `lock_reports`.
    """
    entries = await _derive(connection, workspace, arriving, change)
    depths = await _find_related(connection, workspace, entries)
    related = await _derive(connection, workspace, dict.fromkeys(depths, ()), None)
    # Those further away were read only to get the nearer ones right.
    near = {key: entry for key, entry in related.items() if depths[key] <= links.DEPTH}
    changed = {key: entry for key, entry in entries.items() if not entry.is_crowded}
    await _compute(len(entries) + len(related), lambda: _link((changed | related).values()))
    reopened = {key for key, tasks in arriving.items() if tasks}
    await _write(connection, workspace, changed | near, reopened)
    return entries


async def _derive(
    connection: Connection,
    workspace: str,
    arriving: Mapping[str, Sequence[Task]],
    change: Change | None,
) -> dict[str, Entry]:
    """Each key's rows as its own reports give them, before they are linked."""
    if not (entries := {key: Entry() for key in arriving}):
        return entries
    for key, text in await connection.fetch(_REPORTS, workspace, array(list(entries))):
        entries[key].text, entries[key].reports = text, stored_reports(text)
    tasks = {key: [*arriving[key], *(r.task for r in entries[key].reports)] for key in entries}
    keys = {id: key for key, own in tasks.items() for id in possible_ids(key, own)}
    outlines = await fetch_rows(connection, workspace, keys, _OUTLINE)
    for id, outline in outlines.items():
        entries[keys[id]].stored[id] = outline
    not_derived = (id for id, outline in outlines.items() if outline["digest"] is None)
    plain = await fetch_rows(connection, workspace, not_derived, lock=True)
    files = await file_names(connection, workspace, {row["import_id"] for row in plain.values()})
    named = {task.run for own in tasks.values() for task in own}
    runs = await fetch_runs(connection, workspace, named | {row["run"] for row in plain.values()})

    def work() -> None:
        for id, stored in plain.items():
            row = _as_row(stored, files.get(stored["import_id"]))
            entries[keys[id]].plain[id] = seal(row).digest
            entries[keys[id]].reports += row.reports
        for key, entry in entries.items():
            if change:
                entry.reports = change(key, entry.reports, runs)
            entry.rows = resolve(key, entry.reports, runs)

    await _compute(len(entries), work)
    return entries


def outline_task(row: Record) -> Task:
    return Task(**dict(zip(_OUTLINED, row, strict=False)))


def _as_row(row: Record, file: str | None) -> Row:
    """A row that was not derived stands for its own report, whoever may have added to it."""
    task, imports = to_task(row), tuple(filter(None, [row["import_id"]]))
    whole = Report(task, Sender(row["sent_by"]), row["received_at"], imports, file, kind="row")
    reports = [replace(whole, task=part) for part in parts(task)]
    # A scheduler's file cannot have brought the agent's part, which an undo must then leave.
    if len(reports) > 1 and not (file or "").startswith(("tasks ", "table ")):
        reports[-1].imports = ()
    if task.source == "agent" and task.id.startswith(JOB_PREFIXES) and row["job_peak_bytes"]:
        peak = Task(id=task.id, peak_memory_bytes=row["job_peak_bytes"], rank=Rank.ROUNDED)
        reports.append(replace(whole, task=peak))
    return Row(task, reports, links=Links(*(row[name] for name in Links._fields)))


async def _compute(size: int, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if size > _INLINE_KEYS else work()


async def _find_related(
    connection: Connection, workspace: str, entries: dict[str, Entry]
) -> dict[str, int]:
    """Other keys with the same job numbers at the same times, and how many relations away.

    Where job numbers recur, one day's tasks may touch the next day's without end. So the search
    stops where it can no longer change a row that depends on the entries.
    """
    spans = [_span(row.task) for entry in entries.values() for row in entry.rows]
    spans += (_stored_span(row) for entry in entries.values() for row in entry.stored.values())
    depths: dict[str, int] = {}
    for depth in range(1, 2 * links.DEPTH + 1):
        found = await _nearby(connection, workspace, spans, entries.keys() | depths.keys())
        if depth == 1:
            _refuse_crowds(entries, [row for row, _ in found])
        if not found:
            return dict.fromkeys(depths, 1)  # nothing is out of sight, so all are right
        depths |= {key_of(row["id"]): depth for row, _ in found}
        spans = [span for _, span in found]
    return depths


def _span(task: Task, *, is_inside: bool = False) -> _Span | None:
    if not ((role := links.role_of(task)) and (reach := links.reach(task, is_inside=is_inside))):
        return None
    has_server = links.SCHEDULERS.get(task.executor or "", "pbs") == "pbs"
    look_back = links.LONGEST_JOB if role == "command" else 0
    return _Span(links.job_number(task.native_id or ""), has_server, *reach, look_back)


def _stored_span(row: Record) -> _Span | None:
    task = outline_task(row)
    is_command = links.role_of(task) == "command"
    return _span(task, is_inside=is_command and bool(row["part_of"] or row["duplicate_of"]))


async def _nearby(
    connection: Connection, workspace: str, spans: Iterable[_Span | None], seen: set[str]
) -> list[tuple[Record, _Span]]:
    """The rows of unseen keys that come near one of the spans, each with its own."""
    merged: list[_Span] = []
    for span in sorted(filter(None, spans)):
        if merged and (last := merged[-1])[:2] == span[:2] and span.since <= last.until + ZONES:
            until, look_back = max(last.until, span.until), max(last.look_back, span.look_back)
            merged[-1] = last._replace(until=until, look_back=look_back)
        else:
            merged.append(span)
    rows: list[Record] = []
    for has_server, query in _OF_NUMBER.items():
        if own := [span for span in merged if span.has_server == has_server]:
            bounds = ((s.number, s.since - s.look_back - ZONES, s.until + ZONES) for s in own)
            rows += await connection.fetch(query, workspace, *map(array, zip(*bounds, strict=True)))
    unseen = {row["id"]: row for row in rows if key_of(row["id"]) not in seen}
    by_number: defaultdict[str, list[_Span]] = defaultdict(list)
    for span in merged if unseen else ():
        by_number[span.number].append(span)

    def keep_near() -> list[tuple[Record, _Span]]:
        placed = ((row, _stored_span(row)) for row in unseen.values())
        return [(row, own) for row, own in placed if own and own.is_near(by_number[own.number])]

    return await _compute(len(unseen), keep_near)


def _refuse_crowds(entries: dict[str, Entry], nearby: list[Record]) -> None:
    """Relating tasks takes time by the square of their number. No bill is refused for that."""
    stored = (*nearby, *(row for entry in entries.values() for row in entry.stored.values()))
    counts = Counter((links.job_number(row["native_id"] or ""), row["user"]) for row in stored)
    for entry in entries.values():
        for row in () if entry.stored else entry.rows:
            if not (row.record and row.standing == 2) and (span := _span(row.task)):
                counts[span.number, row.task.user] += 1
                entry.is_crowded |= counts[span.number, row.task.user] > links.MAX_RELATED


def _link(entries: Iterable[Entry]) -> None:
    jobs: defaultdict[str, list[Row]] = defaultdict(list)
    for entry in entries:
        for row in entry.rows:
            task = row.task
            is_dated = task.submitted_at or task.started_at or task.finished_at
            if task.native_id and (is_dated or len(entry.rows) > 1):
                jobs[links.job_number(task.native_id)].append(row)
    for rows in jobs.values():
        if len(rows) > 1:
            links.link(rows)


async def _write(
    connection: Connection, workspace: str, entries: dict[str, Entry], reopened: set[str]
) -> None:
    rows: list[Sealed] = []
    stale: list[str] = []
    texts: dict[str, str | None] = {}

    def compare() -> None:
        for key, entry in entries.items():
            outdated = dict(entry.stored)
            for row in entry.rows:
                row.task = checked_kill(row.task)
                sealed, old = seal(row), entry.stored.get(id := row.task.id)
                # Upkeep closes silent tasks in their rows alone, and any news opens them again.
                revived = old and key in reopened and _was_closed(old, row.task)
                if old and old["digest"] == sealed.digest and not revived:
                    del outdated[id]
                    continue
                rows.append(sealed)
                if entry.plain.get(id) != sealed.digest:
                    entry.written.add(id)
            stale.extend(outdated)
            if (text := _encode(entry.reports).decode() if entry.rows else None) != entry.text:
                texts[key] = text

    await _compute(len(entries), compare)
    await delete_rows(connection, workspace, stale)
    await insert_rows(connection, workspace, rows)
    if gone := [(workspace, key) for key, text in texts.items() if text is None]:
        await connection.executemany(f"DELETE FROM report WHERE {IN_WORKSPACE} AND key = $2", gone)
    if changed := [(key, text) for key, text in texts.items() if text]:
        await connection.execute(
            """
            INSERT INTO report (workspace, key, reports)
            SELECT $1, unnest($2::text::text[]), unnest($3::text[])
            ON CONFLICT (workspace, key) DO UPDATE SET reports = excluded.reports
            """,
            workspace,
            array([key for key, _ in changed]),
            [text for _, text in changed],
        )


def _was_closed(old: Record, task: Task) -> bool:
    status = old["status_basis"] or old["status"]
    return status in PROVISIONAL and status != (task.status_basis or task.status)
