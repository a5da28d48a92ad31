"""Deleting in small transactions, so that ingest never waits long for a lock."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from app.model.catalog import DIMENSIONS
from app.model.reports import Report, key_of, without_import
from app.model.resolve import resolve
from app.model.runs import Runs
from app.model.task import Task
from app.store.db.database import IN_WORKSPACE, Connection, Database, transact
from app.store.import_log import prune_reports, take_part
from app.store.write.benchmarks import pair_benchmarks
from app.store.write.job_events import forget_jobs
from app.store.write.reports import Change, lock_reports, revise, stored_reports

_BATCH = 2000
# What has no date ages from its arrival.
_OLD = ("dated_at > '-infinity' AND dated_at < $2", "dated_at = '-infinity' AND received_at < $2")
_OLD_RUN = f"""
    dated_at < $2 AND status IS DISTINCT FROM 'running' AND NOT EXISTS (
        SELECT FROM task WHERE {IN_WORKSPACE} AND run = run.id
            AND NOT ({_OLD[0]} OR {_OLD[1]}) OFFSET 0)
"""


class Deleted(NamedTuple):
    tasks: int
    runs: int


async def delete_where(
    database: Database, workspace: str, name: str, value: str, *, dry_run: bool = False
) -> Deleted:
    """Delete a task by its id, a run, a recipe's tasks, or a user's tasks and runs."""
    delete = partial(_count if dry_run else _delete, database, workspace, value)
    tasks = await delete("task", f'"{DIMENSIONS.get(name, "id")}" = $2')
    of_runs = {"run": "id = $2", "user": '"user" = $2'}.get(name)
    return Deleted(tasks, await delete("run", of_runs) if of_runs else 0)


async def prune(
    database: Database, before: datetime, workspace: str | None = None, *, dry_run: bool = False
) -> Deleted:
    """Delete what is dated before a time, in one workspace or in all."""
    tasks = runs = 0
    for name in [workspace] if workspace else await transact(database, _workspaces):
        delete = partial(_count if dry_run else _delete, database, name, before)
        for age in _OLD:
            tasks += await delete("task", age)
        runs += await delete("run", _OLD_RUN)
        if not dry_run:
            while await transact(database, partial(prune_reports, workspace=name, before=before)):
                pass
    return Deleted(tasks, runs)


async def count_imported(
    connection: Connection, workspace: str, import_id: str
) -> tuple[int, dict[str, int]]:
    """How many tasks rest on an import alone, and how many more each later import also has."""
    query = f"""
        SELECT (SELECT reports FROM report WHERE {IN_WORKSPACE} AND key = task.id)
        FROM task WHERE {IN_WORKSPACE} AND import_id = $2
    """
    alone, later = 0, Counter[str]()
    async for (text,) in connection.cursor(query, workspace, import_id, prefetch=_BATCH):
        left = without_import(stored_reports(text or "[]"), import_id)
        alone += all(report.kind == "benchmark" for report in left)
        later.update({id for report in left for id in report.imports})
    return alone, dict(sorted(later.items()))


async def withdraw_import(connection: Connection, workspace: str, import_id: str) -> int | None:
    """Take back some of an import's reports, and count the tasks that went. None when done."""
    await lock_reports(connection, workspace)
    ids = await take_part(connection, workspace, import_id)
    if ids is None:  # rows from before reports were kept are in no part
        # A scan of the table would cross the rows of every earlier round again.
        await connection.execute("SET LOCAL enable_seqscan = off")
        query = f"SELECT id FROM task WHERE {IN_WORKSPACE} AND import_id = $2 LIMIT {_BATCH}"
        if not (ids := [row[0] for row in await connection.fetch(query, workspace, import_id)]):
            return None
    runs: set[str] = set()

    def change(key: str, reports: list[Report], _: Runs) -> list[Report]:
        runs.update(report.task.run for report in reports if report.task.run)
        return without_import(reports, import_id)

    deleted = await _revise(connection, workspace, ids, change)
    await connection.executemany(
        f"""
        DELETE FROM run WHERE {IN_WORKSPACE} AND id = $2 AND reported_at IS NULL AND NOT EXISTS (
            SELECT FROM task WHERE {IN_WORKSPACE} AND run = $2 AND run.owner IN ('', "user"))
        """,
        [(workspace, run) for run in sorted(runs)],
    )
    return deleted


async def _revise(
    connection: Connection, workspace: str, ids: Sequence[str], change: Change
) -> int:
    """Returns how many tasks went."""
    keys = defaultdict(list)
    for id in ids:
        keys[key_of(id)].append(Task(id=id))
    entries = await revise(connection, workspace, keys, change)
    await pair_benchmarks(connection, workspace, entries)
    return sum(max(0, len(entry.stored) - len(entry.rows)) for entry in entries.values())


async def _workspaces(connection: Connection) -> list[str]:
    """An import of events alone may not have stored a task yet."""
    found: set[str] = set()
    for table in ("last_ingest", "import_log"):
        found.update(
            row[0] for row in await connection.fetch(f"SELECT DISTINCT workspace FROM {table}")
        )
    return sorted(found)


async def _count(
    database: Database, workspace: str, value: object, table: str, condition: str
) -> int:
    query = f"SELECT count(*) FROM {table} WHERE workspace = $1 AND {condition}"
    return int(await transact(database, lambda c: c.fetchval(query, workspace, value)))


async def _delete(
    database: Database, workspace: str, value: object, table: str, condition: str
) -> int:
    async def step(connection: Connection) -> tuple[int, int]:
        query = f"SELECT id FROM {table} WHERE {IN_WORKSPACE} AND {condition} LIMIT {_BATCH}"
        if not (ids := sorted(row[0] for row in await connection.fetch(query, workspace, value))):
            return 0, 0
        if table == "task":
            return len(ids), await _delete_tasks(connection, workspace, ids)
        statement = f"DELETE FROM run WHERE {IN_WORKSPACE} AND {condition} AND id = $3 RETURNING id"
        gone = await connection.fetchmany(statement, [(workspace, value, id) for id in ids])
        return len(ids), len(gone)

    total, found = 0, _BATCH
    while found == _BATCH:
        found, deleted = await transact(database, step)
        total += deleted
    return total


async def _delete_tasks(connection: Connection, workspace: str, ids: Sequence[str]) -> int:
    """A task takes its reports with it. Other tasks of its key keep theirs, and their ids."""
    await lock_reports(connection, workspace)
    doomed = set(ids)

    def change(key: str, reports: list[Report], runs: Runs) -> list[Report]:
        rows = resolve(key, reports, runs) if len(reports) > 1 else []
        return [
            replace(report, task=replace(report.task, id=row.task.id))
            for row in rows
            if row.task.id not in doomed
            for report in row.reports
        ]

    deleted = await _revise(connection, workspace, ids, change)
    await forget_jobs(connection, workspace, ids)
    return deleted
