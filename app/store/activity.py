"""Is data arriving, and what was wrong with it?"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from app.model.batch import Batch
from app.model.ids import digest
from app.store.db.database import Connection
from app.store.import_log import REPORT

KEPT_PROBLEMS = 1000  # per workspace
_PROBLEMS_PER_BATCH = 100
_STORED = ("field", "cause", "action", "task", "run")
_IMPORTS_SEARCHED = 1000  # the latest

# `last_ingest` has a row for each way in, such as `weblog`, which is a label of a released gauge.
# Rows with this prefix are for the `source` that tasks carry, which is what filters take.
_TASK_SOURCE = "source="
_SOURCES_KEPT = 20  # of one batch, and in a list
_SOURCE_OF_WAY_IN = {"table": "file", "tasks": "file"} | dict.fromkeys(
    ("weblog", "nextflow-trace", "nextflow-report", "seqera"), "nextflow"
)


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
        sources = sources or {_SOURCE_OF_WAY_IN.get(batch.source, batch.source)}
        for name in (batch.source, *(_TASK_SOURCE + s for s in sorted(sources)[:_SOURCES_KEPT])):
            latest[batch.workspace, name] = batch.received_at
    for workspace in sorted({workspace for workspace, _ in latest}):
        heard = sorted((key[1], moment) for key, moment in latest.items() if key[0] == workspace)
        # A conflict would lock the row until commit even with nothing to change, so look first.
        await connection.execute(
            """
            INSERT INTO last_ingest AS t
            SELECT $1::text, heard.* FROM unnest($2::text[], $3::timestamptz[])
                AS heard (source, seen_at)
            WHERE NOT EXISTS (
                SELECT FROM last_ingest WHERE workspace = $1 AND source = heard.source
                    AND seen_at >= heard.seen_at - interval '1 second' OFFSET 0)
            ON CONFLICT (workspace, source) DO UPDATE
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
        WHERE action <> 'assumed'
        UNION ALL SELECT 'refused', NULL, 'The import failed midway. ' || (report ->> 'message'), 1
        WHERE report ->> 'state' = 'failed'
    ) note
    WHERE report ->> 'state' <> 'undone'
"""


async def list_problems(connection: Connection, workspace: str, limit: int) -> list[dict[str, Any]]:
    rows = await connection.fetch(
        f"""
        SELECT * FROM ({_PROBLEMS}) p
        ORDER BY seen_at DESC, count DESC, field, cause, task LIMIT $2
        """,
        workspace,
        limit,
    )
    return [dict(row) for row in rows]


async def problem_kinds(connection: Connection, workspace: str, limit: int) -> list[dict[str, Any]]:
    """By cause, with the latest import that had it. Readers see these, so no task is named."""
    rows = await connection.fetch(
        f"""
        SELECT source, action, field, cause, sum(count)::bigint AS count, max(seen_at) AS seen_at,
            count(DISTINCT import_id) AS imports, max(import_id) AS import_id,
            (array_agg(filename ORDER BY import_id DESC NULLS LAST))[1] AS filename
        FROM ({_PROBLEMS}) p
        GROUP BY source, action, field, cause ORDER BY max(seen_at) DESC, field, cause LIMIT $2
        """,
        workspace,
        limit,
    )
    return [dict(row) for row in rows]


async def last_by_way_in(connection: Connection, workspace: str) -> dict[str, datetime]:
    """When each route or file format last brought anything."""
    rows = await connection.fetch(
        """
        SELECT source, seen_at FROM last_ingest
        WHERE workspace = $1 AND NOT starts_with(source, $2) ORDER BY source
        """,
        workspace,
        _TASK_SOURCE,
    )
    return {row["source"]: row["seen_at"] for row in rows}


async def last_ingest(connection: Connection, workspace: str) -> dict[str, datetime]:
    """When each source last sent anything. The names are values of the `source` filter."""
    rows = await connection.fetch(
        """
        SELECT source, seen_at FROM last_ingest
        WHERE workspace = $1 AND starts_with(source, $2) ORDER BY seen_at DESC LIMIT $3
        """,
        workspace,
        _TASK_SOURCE,
        _SOURCES_KEPT,
    )
    latest = {row["source"].removeprefix(_TASK_SOURCE): row["seen_at"] for row in rows}
    # Release 0.1.0 noted only the way in, so one that has been silent since stands for its source.
    since = min(latest.values()) - timedelta(seconds=2) if latest else None
    older = sorted((await last_by_way_in(connection, workspace)).items(), key=lambda pair: pair[1])
    inferred = {_SOURCE_OF_WAY_IN.get(n, n): at for n, at in older if since is None or at < since}
    return dict(sorted((inferred | latest).items()))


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
