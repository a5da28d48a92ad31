"""Writing runs, and passing on to tasks what their run says about them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, get_args

import msgspec
from asyncpg import Record

from app.model.batch import Batch, Run, RunStatus
from app.model.task import CACHED_RANKS, OPEN_STATUSES, RUN_FACTS, Task
from app.store.db.database import Connection

_FINISHED = ("failed", "succeeded")
_ORDER = f"'{{{','.join(get_args(RunStatus))}}}'::text[]"
_LARGER = (
    *("source", "name", "session_id", "pipeline", "pipeline_version", '"user"', "workspace_label"),
    *("runner_version", "started_at", "finished_at", "reported_at", "seen_at"),
)
_FLAGS = ("stub", "resumed")
_UPSERT = f"""
    INSERT INTO run AS t (
        workspace, id, received_at, status, progress, {", ".join(_LARGER + _FLAGS)})
    SELECT workspace, id, min(seen_at), ({_ORDER})[max(array_position({_ORDER}, status))],
        (array_agg(progress ORDER BY reported_at DESC NULLS LAST, progress DESC)
            FILTER (WHERE progress IS NOT NULL))[1],
        {", ".join(f"max({name})" for name in _LARGER)},
        {", ".join(f"bool_or({name})" for name in _FLAGS)}
    FROM jsonb_populate_recordset(NULL::run, $1) GROUP BY workspace, id ORDER BY workspace, id
    ON CONFLICT (workspace, id) DO UPDATE SET
        status = CASE WHEN t.status = 'lost' THEN coalesce(excluded.status, t.status)
            ELSE ({_ORDER})[greatest(
                array_position({_ORDER}, t.status), array_position({_ORDER}, excluded.status))]
            END,
        progress = CASE WHEN (excluded.reported_at, excluded.progress) > (t.reported_at, t.progress)
            THEN coalesce(excluded.progress, t.progress)
            ELSE coalesce(t.progress, excluded.progress) END,
        {", ".join(f"{name} = greatest(t.{name}, excluded.{name})" for name in _LARGER + _FLAGS)}
    RETURNING workspace, id, status, pipeline, pipeline_version, "user", stub
"""
_STALE_TASKS = """
    SELECT t.id, t.cached, t.status FROM task t
    WHERE t.workspace = $1 AND t.run = $2 AND (
        coalesce($3, t.pipeline) IS DISTINCT FROM t.pipeline
        OR coalesce($4, t.pipeline_version) IS DISTINCT FROM t.pipeline_version
        OR coalesce($5, t.user) IS DISTINCT FROM t.user
        OR coalesce($6, t.stub) IS DISTINCT FROM t.stub
        OR ($7 AND t.status IN ('pending', 'running')))
"""

Runs = dict[tuple[str, str], Record]


async def upsert_runs(connection: Connection, batches: Sequence[Batch]) -> Runs:
    """Write every run that the batches mention, and return what is now known of each.

    This locks the runs until commit, so a `begin` cannot slip past a `progress` unseen.
    """
    reports: list[dict[str, Any]] = []
    for batch in batches:
        implied = {task.run for task in batch.tasks} - {run.id for run in batch.runs}
        for run in (*batch.runs, *(Run(id=id, source=batch.source) for id in implied if id)):
            arrival = {"workspace": batch.workspace, "seen_at": batch.received_at}
            reports.append(msgspec.to_builtins(run) | arrival)
    rows = await connection.fetch(_UPSERT, reports) if reports else []
    return {(row["workspace"], row["id"]): row for row in rows}


async def backfill_run_fields(connection: Connection, batch: Batch, runs: Runs) -> list[Task]:
    """Reports for tasks that were stored before their run's facts or its end were known."""
    reports = []
    for report in batch.runs:
        if report.status not in _FINISHED and all(getattr(report, f) is None for f in RUN_FACTS):
            continue
        run = runs[batch.workspace, report.id]
        facts = [run[name] for name in RUN_FACTS]
        for id, cached, status in await connection.fetch(
            _STALE_TASKS, batch.workspace, report.id, *facts, run["status"] in _FINISHED
        ):
            ranks = CACHED_RANKS if cached else None
            open_status = status if status in OPEN_STATUSES else None
            reports.append(Task(id=id, run=report.id, status=open_status, ranks=ranks))
    return reports


def copy_run_fields(task: Task, run: Record) -> None:
    """Copy a run's facts to its task, so that no query needs a join."""
    for name in RUN_FACTS:
        if (fact := run[name]) is not None:
            own = getattr(task, name)
            setattr(task, name, fact if own is None else max(own, fact))
    if run["status"] in _FINISHED and task.status in OPEN_STATUSES:
        task.status = "lost"
