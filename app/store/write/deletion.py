"""Deleting in small transactions, so that ingest never waits long for a lock."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from app.store.db.database import Connection, Database
from app.store.db.planner import IN_WORKSPACE
from app.store.db.retry import transact
from app.store.import_log import prune_reports
from app.store.read.filters import COLUMNS, DATED
from app.store.write.duplicates import lock_links, unlink
from app.store.write.job_events import forget_jobs
from app.store.write.rows import delete_rows

_BATCH = 2000
# What has no date ages from its arrival.
_OLD = (f"{DATED} AND dated_at < $2", "dated_at = '-infinity' AND received_at < $2")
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
    tasks = await delete("task", f"{COLUMNS.get(name, 'id')} = $2")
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
            while await transact(database, partial(_prune_imports, workspace=name, before=before)):
                pass
    return Deleted(tasks, runs)


async def count_imported(connection: Connection, workspace: str, import_id: str) -> int:
    query = f"SELECT count(*) FROM task WHERE {IN_WORKSPACE} AND import_id = $2"
    return int(await connection.fetchval(query, workspace, import_id))


async def delete_imported(connection: Connection, workspace: str, import_id: str) -> int:
    """Delete some of the tasks that an import created, and say how many."""
    await lock_links(connection, workspace)
    # A scan of the table would cross the rows of every earlier round again.
    await connection.execute("SET LOCAL enable_seqscan = off")
    query = f"SELECT id, run FROM task WHERE {IN_WORKSPACE} AND import_id = $2 LIMIT {_BATCH}"
    rows = await connection.fetch(query, workspace, import_id)
    # Locks go in the writer's order: runs, then tasks.
    runs = [(workspace, run) for run in sorted({row["run"] for row in rows if row["run"]})]
    await connection.executemany(
        f"SELECT FROM run WHERE {IN_WORKSPACE} AND id = $2 FOR UPDATE", runs
    )
    deleted = await delete_rows(connection, workspace, (row["id"] for row in rows))
    await connection.executemany(
        f"""
        DELETE FROM run WHERE {IN_WORKSPACE} AND id = $2 AND reported_at IS NULL
            AND NOT EXISTS (SELECT FROM task WHERE {IN_WORKSPACE} AND run = $2)
        """,
        runs,
    )
    await unlink(connection, workspace, deleted)
    return len(deleted)


async def later_imports(connection: Connection, workspace: str, import_id: str) -> dict[str, int]:
    """For each later import, how many of this one's tasks it also described."""
    rows = await connection.fetch(
        """
        SELECT later_id, tasks FROM import_overlap WHERE workspace = $1 AND import_id = $2
        ORDER BY later_id
        """,
        workspace,
        import_id,
    )
    return {row[0]: row[1] for row in rows}


async def forget_overlaps(connection: Connection, workspace: str, import_id: str) -> None:
    statement = "DELETE FROM import_overlap WHERE workspace = $1 AND $2 IN (import_id, later_id)"
    await connection.execute(statement, workspace, import_id)


async def _workspaces(connection: Connection) -> list[str]:
    """An import of events alone may not have stored a task yet."""
    found: set[str] = set()
    for table in ("last_ingest", "import_log"):
        found.update(
            row[0] for row in await connection.fetch(f"SELECT DISTINCT workspace FROM {table}")
        )
    return sorted(found)


async def _prune_imports(connection: Connection, workspace: str, before: datetime) -> bool:
    """One step. Returns whether more are needed."""
    if await prune_reports(connection, workspace, before):
        return True
    await connection.execute(
        """
        DELETE FROM import_overlap WHERE workspace = $1
            AND import_id NOT IN (SELECT id FROM import_log WHERE workspace = $1)
        """,
        workspace,
    )
    return False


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
        delete = _delete_tasks if table == "task" else _delete_runs
        return len(ids), await delete(connection, workspace, ids)

    total, found = 0, _BATCH
    while found == _BATCH:
        found, deleted = await transact(database, step)
        total += deleted
    return total


async def _delete_tasks(connection: Connection, workspace: str, ids: Sequence[str]) -> int:
    await lock_links(connection, workspace)
    deleted = await delete_rows(connection, workspace, ids)
    await forget_jobs(connection, workspace, ids)
    await unlink(connection, workspace, deleted)
    return len(deleted)


async def _delete_runs(connection: Connection, workspace: str, ids: Sequence[str]) -> int:
    statement = f"DELETE FROM run WHERE {IN_WORKSPACE} AND id = $2 RETURNING id"
    return len(await connection.fetchmany(statement, [(workspace, id) for id in ids]))
