"""Is data arriving, and what was wrong with it?"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from app.model.batch import Batch
from app.model.task import digest
from app.store.db.database import Connection
from app.store.import_log import REPORT

KEPT_PROBLEMS = 1000  # per workspace
_PROBLEMS_PER_BATCH = 100
_STORED = ("field", "cause", "action", "task", "run")
_IMPORTS_SEARCHED = 1000  # the latest

_SOURCES_KEPT = 20  # of one batch, and in a list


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
    latest = {}
    for batch in (b for b in batches if b.tasks or b.runs):
        sources = {task.source for task in batch.tasks if task.source}
        for source in sorted(sources or {run.source for run in batch.runs})[:_SOURCES_KEPT]:
            latest[batch.workspace, batch.source, source] = batch.received_at
    for workspace in sorted({key[0] for key in latest}):
        heard = sorted((*key[1:], moment) for key, moment in latest.items() if key[0] == workspace)
        # A conflict would lock the row until commit even with nothing to change, so look first.
        await connection.execute(
            """
            INSERT INTO last_ingest AS t (workspace, way_in, source, seen_at)
            SELECT $1::text, heard.* FROM unnest($2::text[], $3::text[], $4::timestamptz[])
                AS heard (way_in, source, seen_at)
            WHERE NOT EXISTS (
                SELECT FROM last_ingest
                WHERE workspace = $1 AND way_in = heard.way_in AND source = heard.source
                    AND seen_at >= heard.seen_at - interval '1 second' OFFSET 0)
            ON CONFLICT (workspace, way_in, source) DO UPDATE
            SET seen_at = greatest(t.seen_at, excluded.seen_at)
            """,
            workspace,
            *zip(*heard, strict=True),
        )


# One row for each problem of a live report, and one for each kind of problem in an import.
_PROBLEMS = f"""
    SELECT seen_at, source, action, field, cause, task, run, 1 AS count,
        NULL AS import_id, NULL AS filename
    FROM problem WHERE workspace = $1
    UNION ALL
    SELECT started_at, report ->> 'format', note.action, coalesce(note.field, ''), note.cause,
        NULL, NULL, note.count, id, report ->> 'filename'
    FROM (
        SELECT id, started_at, {REPORT} AS report FROM import_log WHERE workspace = $1
        ORDER BY id DESC LIMIT {_IMPORTS_SEARCHED}
    ) recent, LATERAL (
        SELECT * FROM jsonb_to_recordset(report -> 'notes')
            AS note (action text, field text, cause text, count int)
        UNION ALL SELECT 'refused', NULL, 'The import failed midway. ' || (report ->> 'message'), 1
        WHERE report ->> 'state' = 'failed'
    ) note
    WHERE report ->> 'state' <> 'undone'
"""


async def list_problems(connection: Connection, workspace: str, limit: int) -> list[dict[str, Any]]:
    rows = await connection.fetch(
        f"""
        SELECT * FROM ({_PROBLEMS}) p WHERE action <> 'assumed'
        ORDER BY seen_at DESC, count DESC, field, cause, task LIMIT $2
        """,
        workspace,
        limit,
    )
    return [dict(row) for row in rows]


async def problem_kinds(connection: Connection, workspace: str, limit: int) -> list[dict[str, Any]]:
    """By cause. Readers see these, so no task is named.

    Files overlap and are imported again, so the count is only that of the latest to have the cause.
    """
    rows = await connection.fetch(
        f"""
        SELECT source, action, field, cause, max(seen_at) AS seen_at,
            coalesce((array_agg(count ORDER BY import_id DESC)
                FILTER (WHERE import_id IS NOT NULL))[1], count(*)) AS count,
            max(import_id) AS import_id,
            (array_agg(filename ORDER BY import_id DESC NULLS LAST))[1] AS filename,
            array_remove(array_agg(DISTINCT filename), NULL) AS files
        FROM ({_PROBLEMS}) p
        GROUP BY source, action, field, cause
        ORDER BY action = 'assumed', max(seen_at) DESC, field, cause LIMIT $2
        """,
        workspace,
        limit,
    )
    return [dict(row) for row in rows]


async def last_by_way_in(connection: Connection, workspace: str) -> dict[str, datetime]:
    """When each route or file format last brought anything."""
    query = """
        SELECT way_in, max(seen_at) FROM last_ingest WHERE workspace = $1 AND way_in <> ''
        GROUP BY way_in ORDER BY way_in
    """
    return {row[0]: row[1] for row in await connection.fetch(query, workspace)}


async def last_ingest(connection: Connection, workspace: str) -> dict[str, datetime]:
    """When each source last sent anything. The names are values of the `source` filter."""
    query = """
        SELECT source, max(seen_at) FROM last_ingest WHERE workspace = $1
        GROUP BY source ORDER BY 2 DESC LIMIT $2
    """
    return dict(sorted(map(tuple, await connection.fetch(query, workspace, _SOURCES_KEPT))))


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
    crowded = "SELECT workspace FROM problem GROUP BY workspace HAVING count(*) > $1"
    for row in await connection.fetch(crowded, KEPT_PROBLEMS):
        await connection.execute(
            """
            DELETE FROM problem WHERE workspace = $1 AND id = ANY(ARRAY(
                SELECT id FROM problem WHERE workspace = $1 AND id = ANY(ARRAY(
                    SELECT id FROM problem WHERE workspace = $1 ORDER BY seen_at DESC OFFSET $2))
                FOR UPDATE SKIP LOCKED))
            """,
            row[0],
            KEPT_PROBLEMS,
        )
