"""How tasks with one scheduler job id relate, so that work counts once and is charged once.

There are three roles. A *job* is the scheduler's record. A *command* was wrapped by the agent
inside a job. A *launcher* is the task of a workflow runner that submitted the job: it is the one
that counts, since it knows the recipe and the run.

The result depends only on the tasks, never on the order in which they came.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from app.model.catalog import KILLED
from app.model.reports import COMMAND_PREFIX, JOB_PREFIXES, key_of
from app.model.resolve import ALLOCATION, ZONES, Links, Row, needed_peak, settle
from app.model.task import (
    GPU_FIELDS,
    Rank,
    Task,
    has_ended,
    merge,
    rank_of,
    select,
    slot_ranks,
    with_values,
)

Role = Literal["job", "command", "launcher"]

MAX_RELATED = 1000
TOO_MANY_RELATED = (
    f"names a job that already has the limit of {MAX_RELATED} tasks of this user at this time"
)
LONGEST_JOB = 30 * 86400  # of one that states no time limit
# A task's row depends on others at most this many relations away: from a command to its job, on
# to the job's launcher, and on to the other jobs that the launcher might have submitted.
DEPTH = 3

# The scheduler behind each of the runners' names for an executor.
SCHEDULERS = {
    **{name: name for name in ("slurm", "condor", "lsf", "pbs", "sge")},
    **dict.fromkeys(("pbspro", "torque", "moab"), "pbs"),
    **dict.fromkeys(("uge", "oge", "crg"), "sge"),
}
# PBS names its server after the number, with or without the domain.
_PBS_ID = re.compile(r"(\d+(?:\[\d*\])?)\.[A-Za-z].*")
_SLURM_SUBMIT = re.compile(r"slurm:[^:]*:[^:]*:([^@]*)")
_MEASURED = ("peak_memory_bytes", "input_bytes", "input_bases", "used_gpus", *GPU_FIELDS.values())
_OUTCOME = ("status", "exit_code", "started_at", "finished_at", "runtime_seconds")


def role_of(task: Task) -> Role | None:
    if not task.native_id:
        return None
    if task.executor in SCHEDULERS:
        if task.id.startswith(JOB_PREFIXES):
            return "job"
        if task.id.startswith(COMMAND_PREFIX) or task.source == "agent":
            return "command"
    elif task.executor is not None:
        return None
    return "launcher" if task.source in ("nextflow", "snakemake") else None


def job_number(native_id: str) -> str:
    match = "." in native_id and _PBS_ID.fullmatch(native_id)
    return match[1] if match else native_id


def reach(task: Task, *, is_inside: bool = False) -> tuple[float, float] | None:
    """Tasks can relate only if these spans are less than `ZONES` apart.

    A job may have gone on after all that is known of it, until somebody says how long it was held.
    So may the job around a command, unless the command `is_inside` a job that is stored.
    """
    times = [t.timestamp() for t in (task.submitted_at, task.started_at, task.finished_at) if t]
    if not times:
        return None
    if task.held_seconds is None and not is_inside and role_of(task) != "launcher":
        limit = min(task.requested_runtime_seconds or LONGEST_JOB, LONGEST_JOB)
        times.append(_start(task) + limit)
    return min(times), max(times)


def link(rows: Iterable[Row]) -> None:
    """Relate rows with one job number, and let each learn from the others."""
    roles: defaultdict[Role | None, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (_start(row.task), row.task.id)):
        roles[role_of(row.task)].append(row)
    jobs = _distinct(roles["job"])

    commands: defaultdict[str, list[Row]] = defaultdict(list)
    for command in [row for row in jobs if not row.record]:
        if job := _job_of(command, (row for row in jobs if _has_shorter_id(row, command))):
            commands[job.task.id].append(command)
            jobs.remove(command)

    # Without a record of the job, its earliest command takes its place.
    unrecorded: list[Row] = []
    for command in roles["command"]:
        same_attempt = (row for row in unrecorded if row.task.attempt == command.task.attempt)
        if job := _job_of(command, jobs) or _job_of(command, same_attempt):
            commands[job.task.id].append(command)
        else:
            unrecorded.append(command)

    claims: defaultdict[str, list[tuple[float, Row]]] = defaultdict(list)
    for job in (*jobs, *unrecorded):
        gaps = ((_gap(job, row), row.task.id) for row in roles["launcher"])
        gap, id = min(gaps, default=(ZONES, ""))
        if gap < ZONES:
            claims[id].append((gap, job))
        _link_commands(job, commands[job.task.id])
    for launcher in roles["launcher"]:
        if claimed := claims[launcher.task.id]:
            _link_launcher(launcher, _runs_of_nearest(claimed), commands)


def _distinct(jobs: Sequence[Row]) -> list[Row]:
    """Slurm's id for a job depends on sacct's columns, but no two runs start in the same second."""
    by_start: defaultdict[object, list[Row]] = defaultdict(list)
    for job in sorted(jobs, key=lambda row: (-row.standing, -len(row.task.id), row.task.id)):
        start = job.record.started_at if job.record and job.task.executor == "slurm" else None
        others = by_start[start or job.task.id]
        if twin := next((other for other in others if _may_be_one(job, other)), None):
            job.links = Links(twin.task.id)
        else:
            others.append(job)
    # An array's task is known by its index while it waits, and by its raw id once it has started.
    by_raw_id = {job.task.submitted_at: job for job in jobs if not _is_known_by_index(job.task)}
    for job in jobs:
        twin = by_raw_id.get(job.task.submitted_at)
        waits = _is_known_by_index(job.task) and not job.task.started_at
        if waits and twin and twin.standing >= job.standing and _may_be_one(job, twin):
            job.links = Links(twin.links.duplicate_of or twin.task.id)
    return [job for job in jobs if not job.links.duplicate_of]


def _is_known_by_index(job: Task) -> bool:
    return "_" in (job.native_id or "") and f":{job.native_id}:" in job.id


def _has_shorter_id(job: Row, command: Row) -> bool:
    """The agent's id for a Slurm job has a cluster, raw id and Submit, which a file may lack."""
    recorded, own = (_SLURM_SUBMIT.match(row.task.id) for row in (job, command))
    return bool(job.record and recorded and own and recorded[1] in ("", own[1]))


def _may_be_one(a: Row, b: Row) -> bool:
    """Work of different users or clusters never is. A user's token must also name the user."""
    schedulers = {SCHEDULERS.get(row.task.executor or "") for row in (a, b)} - {None}
    # HTCondor's site is where a job ran, and not where it was submitted.
    if len(schedulers) > 1 or ("condor" not in schedulers and _differ(a.task.site, b.task.site)):
        return False
    if not (a.standing and b.standing):
        return a.task.user == b.task.user
    guessed = (role_of(r.task) == "launcher" and not rank_of(r.task, "user") for r in (a, b))
    return not _differ(a.task.user, b.task.user) or any(guessed)


def _job_of(command: Row, jobs: Iterable[Row]) -> Row | None:
    """Job numbers are reused, and a requeued job has a record for each run."""
    found, moment, key = [], _start(command.task), key_of(command.task.id)
    for row in jobs:
        if (job := row.task).id == key:
            return row
        if moment and (span := reach(job)) and _may_be_one(row, command):
            outside = max(0, _start(job) - moment, moment - span[1])
            if outside < ZONES:
                other_attempt = _differ(job.attempt, command.task.attempt)
                found.append((other_attempt, outside, -_start(job), row))
    return min(found, key=lambda match: match[:3])[3] if found else None


def _gap(job: Row, launcher: Row) -> float:
    """How far apart in time the two are, if the launcher can have submitted the job."""
    moments = zip(_moments(job.task), _moments(launcher.task), strict=True)
    gaps = [abs(ours - theirs) for ours, theirs in moments if ours and theirs]
    if not launcher.task.executor:
        # A trace file names no executor and its number may be a process id, so there the times
        # must agree to a minute, give or take a time zone.
        gaps = [gap for gap in gaps if (gap + 60) % 900 <= 120]
    return min(gaps) if gaps and min(gaps) < ZONES and _may_be_one(job, launcher) else ZONES


def _runs_of_nearest(claims: list[tuple[float, Row]]) -> list[Row]:
    """The runs of the nearest job that one row can be charged for, with the last one last."""
    nearest = min(claims, key=lambda claim: (claim[0], claim[1].task.id))[1]
    same = [
        row
        for _, row in claims
        if _may_be_one(row, nearest)
        and (row.task.user, row.standing) == (nearest.task.user, nearest.standing)
    ]
    same.sort(key=lambda row: (_start(row.task), row.task.attempt or 0, row.task.id))
    # A job that has succeeded is not requeued, so the same number after that is another job.
    first = last = same.index(nearest)
    while first > 0 and same[first - 1].task.status != "succeeded":
        first -= 1
    while last < len(same) - 1 and same[last].task.status != "succeeded":
        last += 1
    final = same[last].task
    return [
        row
        for row in same[first : last + 1]
        if all(getattr(row.task, name) == getattr(final, name) for name in ("account", *ALLOCATION))
    ]


def _link_commands(row: Row, commands: list[Row]) -> None:
    if not commands:
        return
    job = row.task
    for command in commands:
        command.links = Links(part_of=job.id)
        if row.record:
            command.task = settle(command.task, row.record, ("user", "account"))
    if not _is_reported(row):
        row.links = Links(job_held_seconds=_span([job, *(c.task for c in commands)]) or None)
        return
    peak = _largest(row.links.job_peak_bytes, *(r.task.peak_memory_bytes for r in (row, *commands)))
    if (peak or 0) > (job.peak_memory_bytes or 0):
        row.links = Links(job_peak_bytes=peak)
    killed = job.status if job.status in KILLED else None
    # A kill that the job survived is still evidence about the command's recipe.
    covered = [command for command in commands if killed or command.task.status not in KILLED]
    recipes = {r.task.recipe for r in (row, *commands) if r is not row or job.source == "agent"}
    advising = row
    if covered and len(recipes) == 1 and job.recipe not in recipes:
        # Every command has one recipe, by which the job will be submitted again.
        advising = max(
            covered, key=lambda c: (c.task.status == "succeeded", c.task.input_bytes or 0)
        )
        held = job.held_seconds or job.runtime_seconds
        advising.links = Links(None, job.id, None, killed, peak, held)
    if advising.task.status in ("succeeded", *KILLED):
        for command in covered:
            if command is not advising and command.task.recipe == advising.task.recipe:
                command.links = Links(part_of=job.id, advised_by=advising.task.id)


def _link_launcher(launcher: Row, runs: list[Row], commands: dict[str, list[Row]]) -> None:
    """The launcher takes figures that fill gaps or that the agent measured, and the job's bill."""
    last, task = runs[-1], launcher.task
    if task.stub and last.record:
        return  # a stub counts nowhere, and yet its job was held
    job = last.task
    wrapped = [last] * (job.source == "agent") + commands[job.id]
    if role_of(job) == "job" and has_ended(job):
        task = merge(task, select(job, (*_MEASURED, *ALLOCATION, "machine"), Rank.INFERRED))
        for command in wrapped:
            task = _with_measurements(task, command, last)
        if job.status in KILLED and task.status != "succeeded":
            task = merge(task, select(job, ["status"], Rank.EXACT))
        # Snakemake and the agent measure only a part of what the job holds.
        if task.source == "snakemake" or wrapped:
            peak = _largest(last.links.job_peak_bytes, needed_peak(job))
            launcher.links = Links(job_peak_bytes=peak)
    if last.record:
        task = settle(task, last.record)
    if _is_reported(last):
        if not has_ended(task) or task.status_basis == "run":
            task = merge(task, select(job, _OUTCOME, Rank.INFERRED))
        # A requeued job held an allocation for each of its runs.
        if held := sum(run.record.held_seconds or 0 for run in runs if run.record):
            task = with_values(task, Rank.EXACT, held_seconds=min(held, 1e10))
    launcher.task = task
    for run in runs:
        for row in (run, *commands[run.task.id]):
            row.links = Links(
                task.id, job_peak_bytes=run.links.job_peak_bytes if row is run else None
            )


def _with_measurements(task: Task, command: Row, job: Row) -> Task:
    ranks = slot_ranks(command.task)
    measured = {slot for slot in _MEASURED if ranks.get(slot) == Rank.AGENT}
    if not (command is job and _is_reported(job)):
        # The command may be only a part of the task, so its peak can only raise the runner's.
        task = merge(task, select(command.task, ["peak_memory_bytes"], Rank.EXACT))
        measured.discard("peak_memory_bytes")
    is_first = key_of(command.task.id) == job.task.id
    return merge(task, select(command.task, measured)) if is_first else task


def _is_reported(job: Row) -> bool:
    """Whether the scheduler has said how the job ended, and not only the agent."""
    return job.record is not None and (has_ended(job.record) or job.record.held_seconds is not None)


def _span(tasks: Sequence[Task]) -> float:
    starts = [task.started_at for task in tasks if task.started_at]
    ends = [task.finished_at for task in tasks if task.finished_at and not task.clock_suspect]
    return (max(ends) - min(starts)).total_seconds() if starts and ends else 0


def _moments(task: Task) -> list[float | None]:
    first = task.submitted_at or task.started_at or task.finished_at
    return [
        time.timestamp() if time else None for time in (first, task.started_at, task.finished_at)
    ]


def _start(task: Task) -> float:
    moment = task.started_at or task.submitted_at or task.finished_at
    return moment.timestamp() if moment else 0


def _differ(a: object, b: object) -> bool:
    return a is not None and b is not None and a != b


def _largest(*values: int | None) -> int | None:
    return max(filter(None, values), default=None)
