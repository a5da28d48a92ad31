"""Schedulers' records that share an id but not a time: pieces of one run, or different jobs."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from app.model.reports import Report
from app.model.task import Rank, Task, has_ended, rank_of

# Their ids hold only a part of a time, so a job number that has wrapped can repeat one.
_TIME_IN_ID = {"lsf": "started_at", "pbs": "submitted_at", "sge": "started_at"}
# No two time zones put two records of one job this far apart.
_ANOTHER_JOB = timedelta(hours=30)


def join_pieces(views: Sequence[Task]) -> list[Task]:
    """Extend each view of a Slurm job back to the start of a view that it adjoins or overlaps.

    `sacct --truncate` cuts Start, End and Elapsed to its window, but not Submit or the usage.
    """
    pieces = [(start, n) for n, view in enumerate(views) if (start := _piece_start(view))]
    result, joined = list(views), False
    longest: dict[datetime | None, tuple[Task, datetime]] = {}  # with its end, by Submit
    for start, number in sorted(pieces):
        piece = views[number]
        earlier, reached = longest.get(piece.submitted_at, (piece, start))
        if earlier.started_at != start and start <= reached:
            before = max(_held(earlier) - (reached - start).total_seconds(), 0)
            held = min(before + _held(piece), 1e10) if has_ended(piece) else None
            piece = replace(
                piece, started_at=earlier.started_at, held_seconds=held, runtime_seconds=held
            )
            result[number], joined = piece, True
        if (end := piece.finished_at or piece.alive_at or start) >= reached:
            longest[piece.submitted_at] = piece, end
    if not joined:
        return result
    whole = max(view.runtime_seconds or 0 for view in result)
    return [
        replace(view, cpu_cores=min(view.cpu_seconds / whole, 1e7))
        if whole and view.cpu_seconds
        else view
        for view in result
    ]


def _piece_start(view: Task) -> datetime | None:
    is_piece = view.source == "slurm" and view.submitted_at and view.status != "pending"
    return view.started_at if is_piece else None


def _held(view: Task) -> float:
    if view.held_seconds is None and view.started_at and view.alive_at:
        return (view.alive_at - view.started_at).total_seconds()
    return view.held_seconds or 0


def by_job(key: str, reports: list[Report]) -> dict[str, list[Report]]:
    """One key's reports, by their job's id. The earliest job's is the key."""
    dated = sorted((moment, n) for n, r in enumerate(reports) if (moment := _job_time(r.task)))
    ids: dict[int, str] = {}
    id, first = key, dated[0][0] if dated else None
    for moment, number in dated:
        if first and moment - first > _ANOTHER_JOB:
            id, first = key + job_suffix(reports[number].task), moment
        ids[number] = id
    jobs: dict[str, list[Report]] = {}
    for number, report in enumerate(reports):
        id = ids.get(number, key)
        if report.task.id.startswith(f"{key}#job-"):  # from an export
            id = report.task.id
        jobs.setdefault(id, []).append(report)
    return jobs


def job_suffix(task: Task) -> str:
    """What a job's id ends in if an earlier job has the same key."""
    moment = _job_time(task)
    return f"#job-{moment.date().isoformat()}" if moment else ""


def _job_time(task: Task) -> datetime | None:
    name = _TIME_IN_ID.get(task.source or "")
    return getattr(task, name) if name and rank_of(task, name) > Rank.INFERRED else None
