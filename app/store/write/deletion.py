"""Deleting in small transactions, so that ingest never waits long for a lock."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

from app.store.db.database import Connection, Database
from app.store.db.planner import IN_WORKSPACE
from app.store.import_log import prune_reports
from app.store.read.filters import COLUMNS, DATED
from app.store.write.duplicates import unlink
from app.store.write.job_events import forget_jobs

_BATCH = 2000


class Deleted(NamedTuple):
    tasks: int
    runs: int


async def delete_where(database: Database, workspace: str, name: str, value: str) -> Deleted:
    """Delete a run, a recipe's tasks, or a user's tasks and runs."""
    condition = f"workspace = $1 AND {COLUMNS[name]} = $2"
    tasks = await _delete(database, "task", condition, workspace, value)
    if name == "recipe":
        return Deleted(tasks, 0)
    condition = "workspace = $1 AND id = $2" if name == "run" else condition
    return Deleted(tasks, await _delete(database, "run", condition, workspace, value))


async def prune(database: Database, before: datetime, workspace: str | None = None) -> Deleted:
    """Delete what is dated before a time. What has no date ages from its arrival."""
    tasks = runs = 0
    for name in [workspace] if workspace else await _workspaces(database):
        for age in (f"{DATED} AND dated_at < $2", "dated_at = '-infinity' AND received_at < $2"):
            tasks += await _delete(database, "task", f"workspace = $1 AND {age}", name, before)
        emptied = """
            workspace = $1 AND dated_at < $2 AND status IS DISTINCT FROM 'running'
            AND NOT EXISTS (SELECT FROM task t WHERE t.workspace = $1 AND t.run = run.id)
        """
        runs += await _delete(database, "run", emptied, name, before)
        async with database.bulk(deadline=120) as connection:
            await prune_reports(connection, name, before)
    return Deleted(tasks, runs)


async def delete_imported(connection: Connection, workspace: str, import_id: str) -> int:
    """Delete some of the tasks that an import created, and say how many."""
    # A scan of the table would cross the rows of every earlier round again.
    await connection.execute("SET LOCAL enable_seqscan = off")
    rows = await connection.fetch(
        f"""
        SELECT id, run, source, native_id FROM task
        WHERE {IN_WORKSPACE} AND import_id = $2 LIMIT $3
        """,
        workspace,
        import_id,
        _BATCH,
    )
    # Locks go in the writer's order: runs, then tasks by id.
    runs = [(workspace, run) for run in sorted({row["run"] for row in rows if row["run"]})]
    await connection.executemany(
        f"SELECT FROM run WHERE {IN_WORKSPACE} AND id = $2 FOR UPDATE", runs
    )
    await connection.executemany(
        f"DELETE FROM task WHERE {IN_WORKSPACE} AND id = $2",
        sorted((workspace, row["id"]) for row in rows),
    )
    await connection.executemany(
        f"""
        DELETE FROM run WHERE {IN_WORKSPACE} AND id = $2 AND reported_at IS NULL
            AND NOT EXISTS (SELECT FROM task WHERE {IN_WORKSPACE} AND run = $2)
        """,
        runs,
    )
    launchers = [row for row in rows if row["source"] == "nextflow" and row["native_id"]]
    await unlink(connection, workspace, {row["id"]: row["native_id"] for row in launchers})
    return len(rows)


async def _workspaces(database: Database) -> list[str]:
    async with database.bulk(deadline=120) as connection:
        rows = await connection.fetch("SELECT DISTINCT workspace FROM last_ingest")
    return [row[0] for row in rows]


async def _delete(
    database: Database, table: str, condition: str, workspace: str, value: Any
) -> int:
    total = 0
    while True:
        async with database.bulk(deadline=120) as connection:
            found = await connection.fetch(
                f"SELECT id FROM {table} WHERE {condition} LIMIT {_BATCH}", workspace, value
            )
            ids = [row[0] for row in found]
            # Locked in the writer's order, so that the two cannot deadlock.
            outcome = await connection.execute(
                f"""
                DELETE FROM {table} WHERE workspace = $1 AND id IN (
                    SELECT id FROM {table} WHERE workspace = $1 AND id = ANY($2)
                    ORDER BY id FOR UPDATE)
                """,
                workspace,
                ids,
            )
            if table == "task":
                await forget_jobs(connection, workspace, ids)
        total += int(outcome.split()[-1])
        if len(found) < _BATCH:
            return total
