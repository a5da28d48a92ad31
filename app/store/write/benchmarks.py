"""Keeping Snakemake's benchmarks paired with their jobs. `app.model.benchmarks` has the rules."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from asyncpg import Record

from app.model.benchmarks import Timed, pair
from app.model.reports import Report, Sender, key_of
from app.model.task import Rank, Task
from app.store.db.database import IN_WORKSPACE, Connection
from app.store.write.reports import Entry, outline_task, revise
from app.store.write.rows import update_rows

_OF_RULE = f"""
    SELECT runtime_seconds, id, name, "user", duplicate_of, status,
        CASE WHEN input_basis = 'declared' THEN input_bytes END AS size
    FROM task WHERE {IN_WORKSPACE} AND recipe = $2
"""
_BENCHMARKS = f"""
    {_OF_RULE} AND source = 'snakemake' AND dated_at = '-infinity' AND native_id IS NULL
"""
_JOBS = f"{_OF_RULE} AND source = 'slurm' AND starts_with(name, 'rule_' || $2)"


async def pair_benchmarks(
    connection: Connection, workspace: str, entries: Mapping[str, Entry]
) -> None:
    """Pair again the rules that the entries have changed.

    The job counts: it is dated, and its peak includes what Snakemake itself takes.
    """
    changed: dict[str, bool] = {}  # for each rule, whether any of its benchmarks has
    for entry in entries.values():
        if entry.written or len(entry.rows) < len(entry.stored):
            before = map(outline_task, entry.stored.values())
            for task in (*before, *(row.task for row in entry.rows)):
                if task.recipe and (_is_benchmark(task) or _is_job(task)):
                    changed[task.recipe] = changed.get(task.recipe) or _is_benchmark(task)
    for rule in sorted(changed):
        benchmarks = await connection.fetch(_BENCHMARKS, workspace, rule)
        if benchmarks or changed[rule]:
            await _pair(connection, workspace, rule, benchmarks)


def _is_benchmark(task: Task) -> bool:
    is_live = task.native_id or task.started_at or task.finished_at
    return task.source == "snakemake" and not is_live


def _is_job(task: Task) -> bool:
    return task.source == "slurm" and (task.name or "").startswith(f"rule_{task.recipe}")


async def _pair(
    connection: Connection, workspace: str, rule: str, benchmarks: Sequence[Record]
) -> None:
    jobs = await connection.fetch(_JOBS, workspace, rule)
    pairs = await asyncio.to_thread(_pair_by_user, rule, benchmarks, jobs)
    moved = [(b["id"], job) for b in benchmarks if (job := pairs.get(b["id"])) != b["duplicate_of"]]
    await update_rows(connection, workspace, "duplicate_of = $3", moved)
    sizes = {pairs[row["id"]]: row["size"] for row in benchmarks if row["id"] in pairs}
    stale = {key_of(job["id"]): () for job in jobs if sizes.get(job["id"]) != job["size"]}

    def lend_size(key: str, reports: list[Report]) -> list[Report]:
        reports = [report for report in reports if report.kind != "benchmark"]
        if (size := sizes.get(key)) is None:
            return reports
        task = Task(id=key, input_bytes=size, input_basis="declared", rank=Rank.INFERRED)
        return [*reports, Report(task, Sender(), datetime.now(UTC), kind="benchmark")]

    await revise(connection, workspace, stale, lend_size)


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
