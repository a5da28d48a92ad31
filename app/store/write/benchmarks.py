"""Pairing Snakemake's undated records with the dated tasks that they repeat.

Those are benchmarks, and the jobs of an efficiency report. `app.model.benchmarks` has the rules.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from asyncpg import Record

from app.model.benchmarks import Timed, pair
from app.model.reports import Report, Sender, key_of
from app.model.runs import Runs
from app.model.task import Rank, Task
from app.store.db.database import IN_WORKSPACE, Connection
from app.store.tables import LATEST_TIME
from app.store.write.reports import Entry, outline_task, revise
from app.store.write.rows import update_rows

_OF_RULE = f"""
    SELECT runtime_seconds, id, name, "user", duplicate_of, status, source, native_id,
        CASE WHEN input_basis = 'declared' THEN input_bytes END AS size
    FROM task WHERE {IN_WORKSPACE} AND recipe = $2
        AND (source = 'snakemake' OR source = 'slurm' AND starts_with(name, 'rule_' || $2))
"""
_UNDATED = f"{_OF_RULE} AND dated_at = '-infinity' AND {LATEST_TIME} IS NULL"
_DATED = f"{_OF_RULE} AND {LATEST_TIME} IS NOT NULL"


async def pair_benchmarks(
    connection: Connection, workspace: str, entries: Mapping[str, Entry]
) -> None:
    """Pair again the rules that the entries have changed.

    The job counts: it is dated, and its peak includes what Snakemake itself takes.
    """
    changed: dict[str, bool] = {}  # for each rule, whether any of its undated records has
    for entry in entries.values():
        has_shrunk = len(entry.rows) < len(entry.stored)
        if entry.written or has_shrunk:
            before = map(outline_task, entry.stored.values())
            for task in (*before, *(row.task for row in entry.rows)):
                is_undated = not (task.submitted_at or task.started_at or task.finished_at)
                # The plugin reports a job before its benchmark can be imported, and far more often.
                counts = _is_job(task) or (
                    task.source == "snakemake" and (is_undated or has_shrunk)
                )
                if task.recipe and counts:
                    changed[task.recipe] = changed.get(task.recipe) or is_undated
    for rule in sorted(changed):
        undated = await connection.fetch(_UNDATED, workspace, rule)
        if undated or changed[rule]:
            await _pair(connection, workspace, rule, undated)


def _is_job(task: Task) -> bool:
    return task.source == "slurm" and (task.name or "").startswith(f"rule_{task.recipe}")


async def _pair(
    connection: Connection, workspace: str, rule: str, undated: Sequence[Record]
) -> None:
    dated = await connection.fetch(_DATED, workspace, rule)
    pairs = _exact_pairs(undated, dated)
    left = [row for row in undated if row["id"] not in pairs]
    benchmarks = [row for row in left if row["source"] == "snakemake" and not row["native_id"]]
    jobs = [row for row in (*left, *dated) if row["source"] == "slurm"]
    pairs |= await asyncio.to_thread(_pair_by_user, rule, benchmarks, jobs)
    moved = [(u["id"], job) for u in undated if (job := pairs.get(u["id"])) != u["duplicate_of"]]
    await update_rows(connection, workspace, "duplicate_of = $3", moved)
    sizes = {pairs[row["id"]]: row["size"] for row in benchmarks if row["id"] in pairs}
    stale = {key_of(job["id"]): () for job in jobs if sizes.get(job["id"]) != job["size"]}

    def lend_size(key: str, reports: list[Report], _: Runs) -> list[Report]:
        reports = [report for report in reports if report.kind != "benchmark"]
        if (size := sizes.get(key)) is None:
            return reports
        task = Task(id=key, input_bytes=size, input_basis="declared", rank=Rank.INFERRED)
        return [*reports, Report(task, Sender(), datetime.now(UTC), kind="benchmark")]

    await revise(connection, workspace, stale, lend_size)


def _exact_pairs(undated: Iterable[Record], dated: Iterable[Record]) -> dict[str, str]:
    """An efficiency report has the job's number, and the plugin copies a benchmark's run time."""
    known: dict[str | float, Record] = {}
    for row in sorted(dated, key=lambda row: row["id"]):
        known[row["native_id"]] = row
        if row["source"] == "snakemake":
            known[row["runtime_seconds"]] = row
    marked = ((row, row["native_id"] or row["runtime_seconds"]) for row in undated)
    return {
        row["id"]: twin["id"]
        for row, mark in marked
        if mark and (twin := known.get(mark)) and row["user"] in (None, twin["user"])
    }


def _pair_by_user(
    rule: str, benchmarks: Sequence[Record], jobs: Sequence[Record]
) -> dict[str, str]:
    """A benchmark that names its user takes only that user's job, and chooses first."""
    pairs: dict[str, str] = {}
    for user in sorted({row["user"] for row in benchmarks}, key=lambda name: (not name, name)):
        taken = set(pairs.values())
        free = (job for job in jobs if job["status"] == "succeeded" and job["id"] not in taken)
        free = (job for job in free if not user or job["user"] in (None, user))
        pairs |= pair(rule, _timed(row for row in benchmarks if row["user"] == user), _timed(free))
    return pairs


def _timed(rows: Iterable[Record]) -> list[Timed]:
    return [Timed(*row[:3]) for row in rows if row["runtime_seconds"] is not None]
