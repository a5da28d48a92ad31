"""Writing runs, and finding the tasks that lack what their run says about them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, get_args

import msgspec
from asyncpg import Record

from app.model.batch import Batch, Run, RunStatus
from app.model.runs import FINISHED, Runs
from app.model.task import RUN_FACTS
from app.store.db.database import IN_WORKSPACE, Connection

BACKFILL_STEP = 2000  # tasks in one transaction

_ORDER = f"'{{{','.join(get_args(RunStatus))}}}'::text[]"
_LARGER = (
    *("source", "name", "session_id", "pipeline", "pipeline_version", '"user"', "workspace_label"),
    *("runner_version", "started_at", "finished_at", "reported_at", "seen_at"),
)
_KNOWN = ("id", "source", "status", "finished_at", *RUN_FACTS)
_FACTS = ", ".join(f'"{name}"' for name in (*_KNOWN, "owner", "workspace"))
# A stub run is left out of every figure. So only the run's first sender can call it one, and
# anybody's word that it is real holds.
_UPSERT = f"""
    INSERT INTO run AS t (
        workspace, id, owner, received_at, status, progress, {", ".join(_LARGER)},
        resumed, stub, sent_by)
    SELECT workspace, id, owner, min(seen_at), ({_ORDER})[max(array_position({_ORDER}, status))],
        (array_agg(progress ORDER BY reported_at DESC NULLS LAST, progress DESC)
            FILTER (WHERE progress IS NOT NULL))[1],
        {", ".join(f"max({name})" for name in _LARGER)},
        bool_or(resumed), bool_and(stub), (array_agg(sent_by ORDER BY seen_at))[1]
    FROM jsonb_populate_recordset(NULL::run, $1)
    GROUP BY workspace, id, owner ORDER BY workspace, id, owner
    ON CONFLICT (workspace, id, owner) DO UPDATE SET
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
    SELECT dated_at, received_at, id FROM task WHERE {IN_WORKSPACE} AND run = $2
        AND ($11 = '' OR "user" = $11 AND digest IS NOT NULL) AND (
        greatest($3, pipeline) IS DISTINCT FROM pipeline
        OR greatest($4, pipeline_version) IS DISTINCT FROM pipeline_version
        OR coalesce($5, "user") IS DISTINCT FROM "user"
        OR least($6, stub) IS DISTINCT FROM stub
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


async def upsert_runs(connection: Connection, batches: Sequence[Batch]) -> defaultdict[str, Runs]:
    """Write every run that the batches mention, and return what is now known, by workspace.

    This locks the runs until commit, so a `begin` cannot slip past a `progress` unseen.
    """
    reports: list[dict[str, Any]] = []
    for batch in batches:
        arrival = {"workspace": batch.workspace, "owner": batch.user or ""}
        arrival |= {"user": batch.user} if batch.user else {}
        sent = {"seen_at": batch.received_at, "sent_by": batch.sent_by}
        implied = {task.run for task in batch.tasks} - {run.id for run in batch.runs}
        for run in (*batch.runs, *(Run(id=id, source=batch.source) for id in implied if id)):
            reports.append(msgspec.to_builtins(run) | arrival | sent)
    known: defaultdict[str, Runs] = defaultdict(dict)
    for row in await connection.fetch(_UPSERT, reports) if reports else ():
        known[row["workspace"]][row["id"], row["owner"]] = _to_run(row)
    return known


async def fetch_runs(connection: Connection, workspace: str, ids: Iterable[str | None]) -> Runs:
    query = f"SELECT {_FACTS} FROM run WHERE {IN_WORKSPACE} AND id = $2"
    arguments = [(workspace, id) for id in ids if id]
    rows = await connection.fetchmany(query, arguments) if arguments else []
    return {(row["id"], row["owner"]): _to_run(row) for row in rows}


async def stale_tasks(connection: Connection, batches: Sequence[Batch], runs: Runs) -> list[str]:
    """The ids of tasks that were stored before their run's facts or its end were known.

    Where there are more than one step's worth, `app.services.upkeep` does the rest.
    """
    stale = []
    for batch in batches:
        for report in batch.runs:
            if report.status in FINISHED or any(getattr(report, f) is not None for f in RUN_FACTS):
                owner = batch.user or ""
                run = runs[report.id, owner]
                step = await _stale(connection, batch.workspace, run, owner, START)
                stale += [row["id"] for row in step]
                if len(step) == BACKFILL_STEP:
                    await connection.execute(_REQUEST_BACKFILL, batch.workspace, report.id)
    return stale


async def clear_stub(connection: Connection, workspace: str, run: str) -> Record | None:
    """Returns the request that passes this on to the run's tasks, or None for no such run."""
    statement = f"UPDATE run SET stub = false WHERE {IN_WORKSPACE} AND id = $2 RETURNING id"
    found = await connection.fetchval(statement, workspace, run)
    return await connection.fetchrow(_REQUEST_BACKFILL, workspace, run) if found else None


async def waiting_backfills(connection: Connection) -> list[Record]:
    return await connection.fetch("SELECT workspace, run, requests FROM run_backfill LIMIT 100")


async def next_stale_tasks(
    connection: Connection, waiting: Record, cursor: Cursor
) -> tuple[list[str], Cursor | None]:
    """One step of a backfill, and where the next begins. None once the run is done."""
    key = waiting["workspace"], waiting["run"]
    query = f"SELECT {_FACTS} FROM run WHERE {IN_WORKSPACE} AND id = $2 ORDER BY owner FOR UPDATE"
    stale = []
    for row in await connection.fetch(query, *key):
        stale += await _stale(connection, key[0], _to_run(row), row["owner"], cursor)
    stale = sorted(stale, key=_place)[:BACKFILL_STEP]
    ids = [row["id"] for row in stale]
    if len(stale) == BACKFILL_STEP:
        return ids, stale[-1][:3]
    # A request that came meanwhile concerns the earlier steps too, so it stays.
    done = "DELETE FROM run_backfill WHERE workspace = $1 AND run = $2 AND requests = $3"
    await connection.execute(done, *key, waiting["requests"])
    return ids, None


def _place(row: Record) -> tuple[Any, ...]:
    return row["dated_at"].tzinfo is not None, *row[:3]  # minus infinity has no zone


def _to_run(row: Record) -> Run:
    return Run(**dict(zip(_KNOWN, row, strict=False)))


async def _stale(
    connection: Connection, workspace: str, run: Run, owner: str, cursor: Cursor
) -> list[Record]:
    facts = [getattr(run, name) for name in RUN_FACTS]
    return await connection.fetch(
        _STALE_TASKS, workspace, run.id, *facts, run.status in FINISHED, *cursor, owner
    )
