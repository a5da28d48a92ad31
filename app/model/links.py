"""How records with one scheduler job id relate, so that work counts once and is charged once.

There are three kinds. A *job* is the scheduler's record. A *command* was wrapped by the agent
inside a job. A *launcher* is the task of a workflow runner that submitted the job: it is the one
that counts, since it knows the recipe and the run.

The result depends only on the records, never on the order in which they came.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from app.model.catalog import KILLED
from app.model.commands import command_id, has_ended, needed_peak, scheduler_slots, select
from app.model.task import GPU_FIELDS, Rank, Task, has_slot, merge, rank_of

Role = Literal["job", "command", "launcher"]

# The scheduler behind each of the runners' names for an executor.
_SCHEDULERS = {
    **{name: name for name in ("slurm", "condor", "lsf", "pbs", "sge")},
    **dict.fromkeys(("pbspro", "torque", "moab"), "pbs"),
    **dict.fromkeys(("uge", "oge", "crg"), "sge"),
}
JOB_PREFIXES = ("slurm:", "htcondor:", "lsf:", "pbs:", "sge:")
# PBS names its server after the number, with or without the domain.
_PBS_ID = re.compile(r"(\d+(?:\[\d*\])?)\.[A-Za-z].*")

# Either clock may be local time taken as UTC, so two can be this far apart.
_ZONES = 15 * 3600
_LONGEST_JOB = 30 * 86400
_FOR_THE_LAUNCHER = (
    *("peak_memory_bytes", "input_bytes", "input_bases", "machine", "queue", "requested_cpus"),
    *("requested_memory_bytes", "allocated_memory_bytes", "requested_runtime_seconds"),
    *("requested_gpus", "allocated_cpus", "account", "node_count", "ntasks", *GPU_FIELDS.values()),
)


class Links(NamedTuple):
    """The columns of a task's row that tie it to others."""

    duplicate_of: str | None = None  # the task that counts for this work instead
    part_of: str | None = None  # the task that is charged for the allocation
    advised_by: str | None = None  # the task that stands for this one's job in advice
    # The whole job's figures, which advice uses in place of the row's own.
    job_status: str | None = None  # only a kill
    job_peak_bytes: int | None = None
    job_held_seconds: float | None = None


class Linked(NamedTuple):
    links: dict[str, Links]  # for every record
    reports: list[Task]  # what records learn from each other, to be merged into them


def role_of(task: Task) -> Role | None:
    if not task.native_id:
        return None
    if task.executor in _SCHEDULERS:
        if task.id.startswith(JOB_PREFIXES):
            return "job"
        if task.id.startswith("agent:") or task.source == "agent":
            return "command"
    elif task.executor is not None:
        return None
    return "launcher" if task.source in ("nextflow", "snakemake") else None


def job_number(native_id: str) -> str:
    match = _PBS_ID.fullmatch(native_id)
    return match[1] if match else native_id


def link(tasks: Iterable[Task], stored: Mapping[str, Links]) -> Linked:
    """Relate records with one job number.

    The stored links keep two figures that the given records may not show: the scheduler's peak
    of a job whose record has the agent's, and the span of commands that are not among them.
    """
    roles: defaultdict[Role | None, list[Task]] = defaultdict(list)
    result = Linked({}, [])
    for task in sorted(tasks, key=lambda task: (_start(task) or 0, task.id)):
        roles[role_of(task)].append(task)
        result.links[task.id] = Links()

    # Without a record of the job, its earliest command stands for it.
    stand_ins: list[Task] = []
    commands: defaultdict[str, list[Task]] = defaultdict(list)
    for command in roles["command"]:
        same_attempt = (other for other in stand_ins if other.attempt == command.attempt)
        if job := _job_of(command, roles["job"]) or _job_of(command, same_attempt):
            commands[job.id].append(command)
        else:
            stand_ins.append(command)

    launched: defaultdict[str, list[Task]] = defaultdict(list)
    for job in (*roles["job"], *stand_ins):
        inside = commands[job.id]
        measured = (task.peak_memory_bytes for task in (job, *inside))
        peak = _largest(stored[job.id].job_peak_bytes, *measured) if _is_reported(job) else None
        if launcher := _launcher_of(job, roles["launcher"]):
            result.links.update((task.id, Links(launcher.id)) for task in (job, *inside))
            if role_of(job) == "job" and has_ended(job):
                launched[launcher.id].append(job)
        elif inside and _is_reported(job):
            _link_commands(job, inside, peak, result)
        elif inside:
            result.links.update((command.id, Links(part_of=job.id)) for command in inside)
            span = max(_span([job, *inside]), stored[job.id].job_held_seconds or 0)
            result.links[job.id] = Links(job_held_seconds=span or None)
        if (peak or 0) > (job.peak_memory_bytes or 0):
            result.links[job.id] = result.links[job.id]._replace(job_peak_bytes=peak)

    for launcher in roles["launcher"]:
        if runs := launched[launcher.id]:
            last = max(runs, key=lambda job: (job.attempt or 0, _start(job) or 0, job.id))
            wrapped = [last] * (last.source == "agent") + commands[last.id]
            result.reports.append(_report_for_launcher(launcher, last, runs, wrapped))
            # Snakemake and the agent measure only a part of what the job holds.
            if launcher.source == "snakemake" or wrapped:
                peak = _largest(result.links[last.id].job_peak_bytes, needed_peak(last))
                result.links[launcher.id] = Links(job_peak_bytes=peak)
    return result


def _span(tasks: Sequence[Task]) -> float:
    starts = [task.started_at for task in tasks if task.started_at]
    ends = [task.finished_at for task in tasks if task.finished_at and not task.clock_suspect]
    return (max(ends) - min(starts)).total_seconds() if starts and ends else 0


def _is_reported(job: Task) -> bool:
    """Whether the scheduler has said how the job ended, and not only the agent."""
    from_scheduler = job.source != "agent" or bool(scheduler_slots(job))
    return role_of(job) == "job" and has_ended(job) and from_scheduler


def _link_commands(job: Task, commands: list[Task], peak: int | None, result: Linked) -> None:
    result.links.update((command.id, Links(part_of=job.id)) for command in commands)
    killed = job.status if job.status in KILLED else None
    # A kill that the job survived is still evidence about the command's recipe.
    covered = [command for command in commands if killed or command.status not in KILLED]
    recipes = {task.recipe for task in (job, *commands) if task is not job or job.source == "agent"}
    speaker = job
    if covered and len(recipes) == 1 and job.recipe not in recipes:
        # Every command has one recipe, by which the job will be submitted again.
        speaker = max(covered, key=lambda c: (c.status == "succeeded", c.input_bytes or 0))
        held = job.held_seconds or job.runtime_seconds
        result.links[speaker.id] = Links(None, job.id, None, killed, peak, held)
    if speaker.status in ("succeeded", *KILLED):
        for command in covered:
            if command is not speaker and command.recipe == speaker.recipe:
                result.links[command.id] = Links(part_of=job.id, advised_by=speaker.id)
    if job.account:
        lacking = (command for command in commands if not command.account)
        result.reports.extend(
            Task(id=command.id, account=job.account, rank=Rank.INFERRED) for command in lacking
        )


def _report_for_launcher(
    launcher: Task, job: Task, runs: Sequence[Task], wrapped: Sequence[Task]
) -> Task:
    """Figures that only fill gaps, unless the agent measured them; the verdict; the time held."""
    report = select(job, _FOR_THE_LAUNCHER, Rank.INFERRED)
    for command in wrapped:
        own = [s for s in _FOR_THE_LAUNCHER if has_slot(command, s)]
        measured = {slot for slot in own if rank_of(command, slot) == Rank.AGENT}
        if not (command is job and _is_reported(job)):
            # The command may be only a part of the task, so its peak can only raise the runner's.
            report = merge(report, select(command, ["peak_memory_bytes"], Rank.EXACT))
            measured.discard("peak_memory_bytes")
        if command.id in (job.id, command_id(job.id)):
            report = merge(report, select(command, measured))
    if job.status in KILLED and launcher.status != "succeeded":
        report = merge(report, select(job, ["status"], Rank.EXACT))
    # A requeued job held an allocation for each of its runs.
    if held := sum(run.held_seconds or 0 for run in runs if _is_reported(run)):
        report.held_seconds = min(held, 1e10)
    report.id = launcher.id
    return report


def _job_of(command: Task, jobs: Iterable[Task]) -> Task | None:
    """Job numbers are reused, and a requeued job has a record for each run."""
    found = []
    for job in jobs:
        names = ("executor", "user", *(("site",) if job.executor == "slurm" else ()))
        if any(_differ(getattr(job, name), getattr(command, name)) for name in names):
            continue
        outside = 0.0
        if (moment := _start(command)) and (start := _start(job)):
            finished = job.finished_at if _is_reported(job) else None
            end = finished.timestamp() if finished else start + _LONGEST_JOB
            outside = max(0, start - moment, moment - end)
        if outside < _ZONES:
            found.append((_differ(job.attempt, command.attempt), outside, -(_start(job) or 0), job))
    return min(found, key=lambda match: match[:3])[3] if found else None


def _launcher_of(job: Task, launchers: Iterable[Task]) -> Task | None:
    found = []
    for launcher in launchers:
        if _differ(_SCHEDULERS.get(launcher.executor or ""), _SCHEDULERS[job.executor or ""]):
            continue
        moments = zip(_moments(job), _moments(launcher), strict=True)
        for gap in (abs(ours - theirs) for ours, theirs in moments if ours and theirs):
            # A trace file names no executor and its number may be a process id, so there the
            # times must agree to a minute, give or take a time zone.
            if gap < _ZONES and (launcher.executor or (gap + 60) % 900 <= 120):
                found.append((gap, launcher.id, launcher))
    return min(found, key=lambda match: match[:2])[2] if found else None


def _moments(task: Task) -> list[float | None]:
    first = task.submitted_at or task.started_at or task.finished_at
    return [
        time.timestamp() if time else None for time in (first, task.started_at, task.finished_at)
    ]


def _start(task: Task) -> float | None:
    moment = task.started_at or task.submitted_at or task.finished_at
    return moment.timestamp() if moment else None


def _differ(a: object, b: object) -> bool:
    return a is not None and b is not None and a != b


def _largest(*values: int | None) -> int | None:
    return max(filter(None, values), default=None)
