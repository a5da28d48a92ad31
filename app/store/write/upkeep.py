"""Closing work that has gone silent. Any number of replicas may do this at once."""

from __future__ import annotations

from datetime import timedelta

from app.store.db.database import IN_WORKSPACE, Connection
from app.store.summaries.periods import mark_changed

_OPEN = "status IN ('pending', 'running')"
# Only Tower clients send heartbeats, so other runs get as long as a task without a run.
_SILENT = f"""{IN_WORKSPACE} AND status = 'running'
    AND seen_at < now() - CASE WHEN source = 'nextflow' THEN $2::interval ELSE $3::interval END"""
_EXPIRE_RUNS = f"""
    UPDATE run SET status = 'lost' WHERE {_SILENT} AND id = ANY(ARRAY(
        SELECT id FROM run WHERE {_SILENT} FOR UPDATE SKIP LOCKED))
"""
_RUN_STATUS = f"""(
    SELECT status FROM run WHERE {IN_WORKSPACE} AND id = task.run AND owner IN ('', task."user")
    ORDER BY status IS NULL, owner DESC LIMIT 1)"""
_NEVER_STARTED = f"status = 'pending' AND {_RUN_STATUS} IS NOT NULL"
_EXPIRE_TASKS = f"""
    UPDATE task SET status = CASE WHEN {_NEVER_STARTED} THEN 'cancelled' ELSE 'lost' END,
        status_basis = CASE WHEN {_NEVER_STARTED} THEN 'run' END
    WHERE {IN_WORKSPACE} AND {_OPEN} AND id = ANY(ARRAY(
        SELECT id FROM task WHERE {IN_WORKSPACE} AND {_OPEN}
            AND coalesce({_RUN_STATUS} <> 'running', changed_at < now() - $2::interval)
            AND NOT EXISTS (SELECT FROM run_backfill WHERE {IN_WORKSPACE} AND run = task.run)
        LIMIT 10000 FOR UPDATE SKIP LOCKED))
    RETURNING workspace, dated_at
"""


async def expire_silent(
    connection: Connection, run_timeout: timedelta, task_timeout: timedelta
) -> None:
    """A task that was waiting in a run is cancelled. Any other is lost."""
    for row in await connection.fetch(
        "SELECT DISTINCT workspace FROM run WHERE status = 'running'"
    ):
        await connection.execute(_EXPIRE_RUNS, row[0], run_timeout, task_timeout)
    for row in await connection.fetch(f"SELECT DISTINCT workspace FROM task WHERE {_OPEN}"):
        closed = await connection.fetch(_EXPIRE_TASKS, row[0], task_timeout)
        await mark_changed(connection, [(workspace, date) for workspace, date in closed])
