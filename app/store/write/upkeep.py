"""Marking silent work as lost. Any number of replicas may do this at once."""

from __future__ import annotations

from datetime import timedelta

from app.store.db.database import Connection


async def expire_silent(
    connection: Connection, run_timeout: timedelta, task_timeout: timedelta
) -> None:
    """Only Tower clients send heartbeats, so other runs get as long as a task without a run."""
    await connection.execute(
        """
        UPDATE run SET status = 'lost' WHERE (workspace, id) IN (
            SELECT workspace, id FROM run WHERE status = 'running' AND seen_at < now()
                - CASE WHEN source = 'nextflow' THEN $1::interval ELSE $2::interval END
            FOR UPDATE SKIP LOCKED)
        """,
        run_timeout,
        task_timeout,
    )
    await connection.execute(
        """
        UPDATE task SET status = 'lost' WHERE (workspace, id) IN (
            SELECT t.workspace, t.id FROM task t
            LEFT JOIN run r ON (r.workspace, r.id) = (t.workspace, t.run)
            WHERE t.status IN ('pending', 'running')
                AND coalesce(r.status <> 'running', t.changed_at < now() - $1::interval)
            LIMIT 10000 FOR UPDATE OF t SKIP LOCKED)
        """,
        task_timeout,
    )
