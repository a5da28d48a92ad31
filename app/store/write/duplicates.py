"""Counting once a scheduler job that Nextflow launched.

Nextflow's task is the one that counts, since it knows the process and the run. It takes from the
scheduler's record what it lacks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from app.model.catalog import KILLED
from app.model.task import GPU_FIELDS, OPEN_STATUSES, SLOTS, Rank, Task
from app.store.db.database import Connection
from app.store.db.planner import IN_WORKSPACE
from app.store.tables import ranks
from app.store.write.upsert import Arrival, upsert_tasks

_PREFIXES = ("slurm:", "htcondor:", "agent:")
_TAKEN = (
    *("peak_memory_bytes", "input_bytes", "input_bases", "machine", "queue", "requested_cpus"),
    *("requested_memory_bytes", "allocated_memory_bytes", "requested_runtime_seconds"),
    *("requested_gpus", *GPU_FIELDS.values()),
)
# Spelled as in the partial index. OFFSET 0 keeps this one index probe for each job id.
_LINKABLE = f"""
    SELECT id, native_id, executor, attempt, started_at, finished_at,
        coalesce(submitted_at, started_at, finished_at) AS moment
    FROM task WHERE {IN_WORKSPACE} AND (executor IS NULL OR executor IN ('slurm', 'condor'))
"""
# A job's own record, or a further command that our agent measured inside it.
_SCHEDULED = "(id ~ '^(slurm|htcondor|agent):' AND executor IS NOT NULL)"
# Either clock may be local time taken as UTC, so the two can be a zone apart. A trace file names
# no executor and its number may be a process id, so there the rest must agree to a minute.
_PAIRS = f"""
    SELECT DISTINCT ON (s.id) s.id AS scheduled, n.id AS launcher, s.attempt
    FROM unnest($2::text[]) AS job (id),
        LATERAL ({_LINKABLE} AND native_id = job.id AND {_SCHEDULED} OFFSET 0) s,
        LATERAL ({_LINKABLE} AND native_id = s.native_id
            AND source = 'nextflow' AND NOT {_SCHEDULED} OFFSET 0) n,
        LATERAL (
            SELECT abs(extract(epoch FROM difference)) AS gap FROM (VALUES
                (s.moment - n.moment), (s.started_at - n.started_at),
                (s.finished_at - n.finished_at)
            ) AS times (difference)) apart
    WHERE gap < 15 * 3600 AND coalesce(n.executor = s.executor, (gap + 60) % 900 <= 120)
    ORDER BY s.id, gap, n.id
"""


async def link_duplicates(connection: Connection, changed: Sequence[Arrival]) -> None:
    """Set `duplicate_of` where one of the tasks just written is the same work as another."""
    job_ids: defaultdict[str, set[str]] = defaultdict(set)
    for workspace, id, task, *_ in changed:
        if not task.native_id or task.executor not in (None, "slurm", "condor"):
            continue
        if task.source == "nextflow" or id.startswith(_PREFIXES):
            job_ids[workspace].add(task.native_id)
    for workspace in sorted(job_ids):
        if pairs := await connection.fetch(_PAIRS, workspace, list(job_ids[workspace])):
            await _link(connection, workspace, pairs)


async def _link(connection: Connection, workspace: str, pairs: Sequence[Any]) -> None:
    # These locks come out of order, so waiting could deadlock. Whoever holds one is writing that
    # task and will link it, as will the next import of the file.
    locked = await connection.fetch(
        f"""
        SELECT t.* FROM unnest($2::text[]) AS wanted (id), LATERAL (
            SELECT * FROM task WHERE {IN_WORKSPACE} AND id = wanted.id FOR UPDATE SKIP LOCKED) t
        """,
        workspace,
        list({pair[name] for pair in pairs for name in ("scheduled", "launcher")}),
    )
    rows = {row["id"]: dict(row) for row in locked}
    await connection.executemany(
        f"UPDATE task SET duplicate_of = $3 WHERE {IN_WORKSPACE} AND id = $2",
        [
            (workspace, scheduled, launcher)
            for scheduled, launcher, *_ in pairs
            if scheduled in rows and rows[scheduled]["duplicate_of"] != launcher
        ],
    )
    jobs = (pair for pair in pairs if not pair["scheduled"].startswith("agent:"))
    in_order = sorted(jobs, key=lambda pair: (pair["attempt"] or 0, pair["scheduled"]))
    last = {pair["launcher"]: pair["scheduled"] for pair in in_order}
    now = datetime.now(UTC)
    arrivals = [
        Arrival(
            workspace, launcher, _report_for_launcher(rows[scheduled], rows[launcher]), now, None
        )
        for launcher, scheduled in sorted(last.items())
        if {launcher, scheduled} <= rows.keys() and rows[scheduled]["status"] not in OPEN_STATUSES
    ]
    if arrivals:
        await upsert_tasks(connection, arrivals)


def _report_for_launcher(scheduled: Mapping[str, Any], launcher: Mapping[str, Any]) -> Task:
    """Figures that only fill gaps, unless our agent measured them, and the cause of a failure."""
    held = ranks.unpack(scheduled)
    slots = [slot for slot in _TAKEN if slot in held]
    values = {name: scheduled[name] for slot in slots for name in SLOTS[slot]}
    given = {slot: Rank.AGENT if held[slot] == Rank.AGENT else Rank.INFERRED for slot in slots}
    if scheduled["status"] in KILLED and launcher["status"] != "succeeded":
        values |= {name: scheduled[name] for name in SLOTS["status"]}
    return Task(id=launcher["id"], ranks=given, **values)


async def unlink(connection: Connection, workspace: str, launchers: Mapping[str, str]) -> None:
    """Let scheduler jobs count again, given the id and native id of each deleted launcher."""
    await connection.executemany(
        f"""
        UPDATE task SET duplicate_of = NULL WHERE {IN_WORKSPACE} AND native_id = $3
            AND (executor IS NULL OR executor IN ('slurm', 'condor')) AND duplicate_of = $2
        """,
        [(workspace, *launcher) for launcher in launchers.items()],
    )
