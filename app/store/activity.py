"""Is data arriving, and what was wrong with it?"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from app.model.batch import Batch
from app.model.ids import digest
from app.store.db.database import Connection

KEPT_PROBLEMS = 1000  # per workspace
_PROBLEMS_PER_BATCH = 100
_STORED = ("field", "cause", "action", "task", "run")


async def record_problems(connection: Connection, batches: Sequence[Batch]) -> None:
    rows = {}
    for batch in batches:
        for problem in batch.problems[:_PROBLEMS_PER_BATCH]:
            fields = {name: getattr(problem, name) for name in _STORED} | {"source": batch.source}
            # Keyed by content, so that a resent batch does not list its problems twice.
            key = {"workspace": batch.workspace, "id": digest(*map(str, fields.values()))}
            rows[tuple(key.values())] = fields | key | {"seen_at": batch.received_at}
    if rows:
        await connection.execute(
            """
            INSERT INTO problem AS t SELECT * FROM jsonb_populate_recordset(NULL::problem, $1)
            ON CONFLICT (workspace, id) DO UPDATE
            SET seen_at = greatest(t.seen_at, excluded.seen_at)
            """,
            [rows[key] for key in sorted(rows)],
        )


async def record_ingest(connection: Connection, batches: Sequence[Batch]) -> None:
    latest = {(b.workspace, b.source): b.received_at for b in batches if b.tasks or b.runs}
    if latest:
        # A conflict would lock the row until commit even with nothing to change, so look first.
        await connection.execute(
            """
            INSERT INTO last_ingest AS t
            SELECT * FROM unnest($1::text[], $2::text[], $3::timestamptz[])
                AS heard (workspace, source, seen_at)
            WHERE NOT EXISTS (
                SELECT FROM last_ingest WHERE (workspace, source) = (heard.workspace, heard.source)
                    AND seen_at >= heard.seen_at - interval '1 second' OFFSET 0)
            ON CONFLICT (workspace, source) DO UPDATE
            SET seen_at = greatest(t.seen_at, excluded.seen_at)
            """,
            *zip(*sorted((*key, moment) for key, moment in latest.items()), strict=True),
        )


async def list_problems(connection: Connection, workspace: str, limit: int) -> list[dict[str, Any]]:
    rows = await connection.fetch(
        """
        SELECT seen_at, source, action, field, cause, task, run FROM problem
        WHERE workspace = $1 ORDER BY seen_at DESC, id LIMIT $2
        """,
        workspace,
        limit,
    )
    return [dict(row) for row in rows]


async def last_ingest(connection: Connection, workspace: str) -> dict[str, datetime]:
    rows = await connection.fetch(
        "SELECT source, seen_at FROM last_ingest WHERE workspace = $1 ORDER BY source", workspace
    )
    return {row["source"]: row["seen_at"] for row in rows}


async def count_open_tasks(connection: Connection, workspace: str) -> dict[str, int]:
    rows = await connection.fetch(
        """
        SELECT status, count(*) FROM task
        WHERE workspace = $1 AND status IN ('pending', 'running') AND duplicate_of IS NULL
        GROUP BY status
        """,
        workspace,
    )
    return {"pending": 0, "running": 0} | {row["status"]: row["count"] for row in rows}


async def trim_problems(connection: Connection) -> None:
    await connection.execute(
        """
        DELETE FROM problem WHERE (workspace, id) IN (
            SELECT workspace, id FROM problem WHERE (workspace, id) IN (
                SELECT workspace, id FROM (
                    SELECT workspace, id,
                        row_number() OVER (PARTITION BY workspace ORDER BY seen_at DESC) AS age
                    FROM problem
                ) aged WHERE age > $1)
            FOR UPDATE SKIP LOCKED)
        """,
        KEPT_PROBLEMS,
    )
