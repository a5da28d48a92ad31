"""Writing runs, and passing on to tasks what their run says about them."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, get_args

import msgspec
from asyncpg import Record

from app.model.batch import Batch, Run, RunStatus
from app.model.task import CACHED_RANKS, OPEN_STATUSES, RUN_FACTS, Rank, Task
from app.store.db.database import Connection
from app.store.db.planner import IN_WORKSPACE
from app.store.write.upsert import Arrival, upsert_tasks

BACKFILL_STEP = 5000  # tasks in one transaction

_FINISHED = ("failed", "succeeded")
_ORDER = f"'{{{','.join(get_args(RunStatus))}}}'::text[]"
_LARGER = (
    *("source", "name", "session_id", "pipeline", "pipeline_version", '"user"', "workspace_label"),
    *("runner_version", "started_at", "finished_at", "reported_at", "seen_at"),
)
_FACTS = 'workspace, id, status, finished_at, pipeline, pipeline_version, "user", stub'
# A stub run is left out of every figure. So only the run's first sender can call it one, and
# anybody's word that it is real holds.
_UPSERT = f"""
    INSERT INTO run AS t (
        workspace, id, received_at, status, progress, {", ".join(_LARGER)}, resumed, stub, sent_by)
    SELECT workspace, id, min(seen_at), ({_ORDER})[max(array_position({_ORDER}, status))],
        (array_agg(progress ORDER BY reported_at DESC NULLS LAST, progress DESC)
            FILTER (WHERE progress IS NOT NULL))[1],
        {", ".join(f"max({name})" for name in _LARGER)},
        bool_or(resumed), bool_and(stub), (array_agg(sent_by ORDER BY seen_at))[1]
    FROM jsonb_populate_recordset(NULL::run, $1) GROUP BY workspace, id ORDER BY workspace, id
    ON CONFLICT (workspace, id) DO UPDATE SET
        status = CASE WHEN t.status = 'lost' THEN coalesce(excluded.status, t.status)
            ELSE ({_ORDER})[greatest(
                array_position({_ORDER}, t.status), array_position({_ORDER}, excluded.status))]
            END,
        progress = CASE WHEN (excluded.reported_at, excluded.progress) > (t.reported_at, t.progress)
            THEN coalesce(excluded.progress, t.progress)
            ELSE coalesce(t.progress, excluded.progress) END,
        {", ".join(f"{name} = greatest(t.{name}, excluded.{name})" for name in _LARGER)},
        resumed = greatest(t.resumed, excluded.resumed),
        stub = CASE WHEN excluded.stub AND excluded.sent_by <> t.sent_by THEN t.stub
            ELSE least(t.stub, excluded.stub) END
    RETURNING {_FACTS}
"""
_STALE_TASKS = f"""
    SELECT dated_at, received_at, id, cached, status, started_at, requested_runtime_seconds
    FROM task WHERE {IN_WORKSPACE} AND run = $2 AND (
        coalesce($3, pipeline) IS DISTINCT FROM pipeline
        OR coalesce($4, pipeline_version) IS DISTINCT FROM pipeline_version
        OR coalesce($5, "user") IS DISTINCT FROM "user"
        OR coalesce($6, stub) IS DISTINCT FROM stub
        OR ($7 AND status IN ('pending', 'running')))
        AND (dated_at, received_at) >= ($8, $9) AND (dated_at, received_at, id) > ($8, $9, $10)
    ORDER BY dated_at, received_at, id LIMIT {BACKFILL_STEP}
"""
_REQUEST_BACKFILL = """
    INSERT INTO run_backfill AS t (workspace, run, requests) VALUES ($1, $2, 1)
    ON CONFLICT (workspace, run) DO UPDATE SET requests = t.requests + 1
    RETURNING workspace, run, requests
"""

Cursor = tuple[datetime, datetime, str]  # the last task of the step before
_MINUS_INFINITY = datetime.min  # noqa: DTZ901 - asyncpg takes only the naive one so
START: Cursor = (_MINUS_INFINITY, _MINUS_INFINITY, "")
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
            reports.append(msgspec.to_builtins(run) | arrival | {"sent_by": batch.sent_by})
    rows = await connection.fetch(_UPSERT, reports) if reports else []
    return {(row["workspace"], row["id"]): row for row in rows}


async def backfill_run_fields(connection: Connection, batch: Batch, runs: Runs) -> list[Arrival]:
    """Reports for tasks that were stored before their run's facts or its end were known.

    Where there are more than one step's worth, `app.services.backfill` does the rest.
    """
    arrivals = []
    for report in batch.runs:
        if report.status not in _FINISHED and all(getattr(report, f) is None for f in RUN_FACTS):
            continue
        step, cursor = await _stale_tasks(connection, runs[batch.workspace, report.id], START)
        arrivals += step
        if cursor:
            await connection.execute(_REQUEST_BACKFILL, batch.workspace, report.id)
    return arrivals


async def clear_stub(connection: Connection, workspace: str, run: str) -> Record | None:
    """Returns the request that passes this on to the run's tasks, or None for no such run."""
    statement = f"UPDATE run SET stub = false WHERE {IN_WORKSPACE} AND id = $2 RETURNING id"
    found = await connection.fetchval(statement, workspace, run)
    return await connection.fetchrow(_REQUEST_BACKFILL, workspace, run) if found else None


async def waiting_backfills(connection: Connection) -> list[Record]:
    return await connection.fetch("SELECT workspace, run, requests FROM run_backfill LIMIT 100")


async def continue_backfill(
    connection: Connection, waiting: Record, cursor: Cursor
) -> Cursor | None:
    """Do one step, and return where the next begins. None once the run is done."""
    key = waiting["workspace"], waiting["run"]
    query = f"SELECT {_FACTS} FROM run WHERE {IN_WORKSPACE} AND id = $2 FOR UPDATE"
    if run := await connection.fetchrow(query, *key):
        arrivals, following = await _stale_tasks(connection, run, cursor)
        if arrivals:
            await upsert_tasks(connection, sorted(arrivals))
        if following:
            return following
    # A request that came meanwhile concerns the earlier steps too, so it stays.
    done = "DELETE FROM run_backfill WHERE workspace = $1 AND run = $2 AND requests = $3"
    await connection.execute(done, *key, waiting["requests"])
    return None


async def _stale_tasks(
    connection: Connection, run: Record, cursor: Cursor
) -> tuple[list[Arrival], Cursor | None]:
    facts = [run[name] for name in RUN_FACTS]
    rows = await connection.fetch(
        _STALE_TASKS, run["workspace"], run["id"], *facts, run["status"] in _FINISHED, *cursor
    )
    arrivals, now = [], datetime.now(UTC)
    for *_, id, cached, status, started_at, limit in rows:
        task = Task(id=id, run=run["id"], ranks=CACHED_RANKS if cached else None)
        if status in OPEN_STATUSES:
            task.status, task.started_at, task.requested_runtime_seconds = status, started_at, limit
            task.ranks = dict.fromkeys(("started_at", "requested_runtime_seconds"), Rank.INFERRED)
        copy_run_fields(task, run)
        arrivals.append(Arrival(run["workspace"], id, task, now))
    return arrivals, (rows[-1][0], rows[-1][1], rows[-1][2]) if rows[BACKFILL_STEP - 1 :] else None


def copy_run_fields(task: Task, run: Record) -> None:
    """Copy a run's facts to its task, so that no query needs a join, and close it with the run."""
    for name in RUN_FACTS:
        if (fact := run[name]) is not None:
            own = getattr(task, name)
            setattr(
                task, name, fact if own is None else (min if name == "stub" else max)(own, fact)
            )
    if run["status"] not in _FINISHED or task.status not in OPEN_STATUSES:
        return
    if task.status == "pending":
        task.status, task.status_basis = "cancelled", "run"
    elif run["status"] == "failed" and _reached_its_limit(task, run["finished_at"]):
        task.status, task.status_inferred = "timed_out", True
    else:
        task.status = "lost"


def _reached_its_limit(task: Task, end: datetime | None) -> bool:
    """Nextflow's local executor ends the whole run at a task's time limit, and reports no more."""
    if not (end and task.started_at and (limit := task.requested_runtime_seconds)):
        return False
    return -2 <= (end - task.started_at).total_seconds() - limit <= 30 + limit / 50
