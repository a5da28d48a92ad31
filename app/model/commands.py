"""Whether a wrapped command was the whole of its job.

The agent reports a job's first command under the job's own id, and so does the scheduler. Usually
they describe the same work and merge. Where the job did clearly more, each gets a record.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from app.model.catalog import KILLED
from app.model.task import (
    MIB,
    OPEN_STATUSES,
    PAIR_FIELDS,
    SLOTS,
    Rank,
    Task,
    has_slot,
    merge,
    rank_of,
)

# A job also holds its shell and the agent, and takes time to start and to end.
_MORE = 1.25
_MORE_BYTES = 128 * MIB
_MORE_SECONDS = 60
# Under cgroup v2 a scheduler's peak includes the page cache, which grows to fill the limit.
_FILLS_LIMIT = 0.9

# What is true of a job is true of the commands in it, and the reverse.
SHARED_SLOTS = (
    *("executor", "native_id", "user", "account", "run", "pipeline", "queue", "site", "attempt"),
    *("requested_memory_bytes", "allocated_memory_bytes", "requested_runtime_seconds"),
    *("requested_cpus", "requested_gpus", "requested_gpu_type", "node_count", "ntasks"),
    *("recipe", "machine", "glidein_site"),
)
_FOR_THE_JOB = ("input_bytes", "input_bases", "gpu_name", "gpu_mem", "gpu_peak_mem_used", "labels")


class Accounts(NamedTuple):
    """All that is known under one job id, by who said it."""

    job: Task | None
    command: Task | None


def command_id(job_id: str) -> str:
    """The id of a job's first command, once it has a record of its own."""
    return f"agent:{job_id}"


def select(task: Task, slots: Iterable[str], rank: Rank | None = None) -> Task:
    """A report with only some of the slots, at their own ranks or at the given one."""
    values, ranks = {}, {}
    for slot in slots:
        if slot in PAIR_FIELDS:
            values[slot] = getattr(task, slot)
        elif has_slot(task, slot):
            values.update((name, getattr(task, name)) for name in SLOTS[slot])
            ranks[slot] = rank_of(task, slot) if rank is None else rank
    return Task(id=task.id, ranks=ranks or None, **values)


def fill(task: Task, donor: Task, slots: Iterable[str]) -> Task:
    """The task, with the donor's values where it has none."""
    gaps = (slot for slot in slots if not has_slot(task, slot))
    return merge(task, select(donor, gaps, Rank.INFERRED))


def accounts_of(reports: Sequence[Task]) -> Accounts:
    """Sort reports by who made them. One that is already a merge of both is taken apart."""
    jobs, commands = [], []
    for task in reports:
        if task.source != "agent":
            jobs.append(task)
        elif stated := scheduler_slots(task):
            jobs.append(select(task, stated))
            commands.append(select(task, {*SLOTS, *PAIR_FIELDS}.difference(stated)))
        else:
            commands.append(task)
    return Accounts(*(reduce(merge, own) if own else None for own in (jobs, commands)))


def scheduler_slots(task: Task) -> list[str]:
    """In a record of the agent's, what others stated. The agent only measures or infers."""
    ranks = {slot: rank_of(task, slot) for slot in SLOTS if has_slot(task, slot)}
    if Rank.AGENT not in ranks.values():
        return []
    return [slot for slot, rank in ranks.items() if rank in (Rank.ROUNDED, Rank.EXACT)]


def has_ended(task: Task) -> bool:
    return task.status not in (None, "lost", *OPEN_STATUSES)


def job_did_more(job: Task, command: Task) -> bool:
    if not (has_ended(job) and has_ended(command)):
        return False
    stopped = command.status in KILLED or rank_of(command, "status") == Rank.INFERRED
    if job.status in (*KILLED, "cancelled") and stopped and not command.status_basis:
        return False  # what ended the job ended the command
    if not job.status_basis and (job.status == "succeeded") != (command.status == "succeeded"):
        return True
    return _exceeds(job.runtime_seconds, command.runtime_seconds, _MORE_SECONDS) or _exceeds(
        needed_peak(job), command.peak_memory_bytes, _MORE_BYTES
    )


def needed_peak(job: Task) -> int | None:
    """The scheduler's peak for a job, unless it may be only the page cache."""
    peak, limit = job.peak_memory_bytes, job.allocated_memory_bytes or job.requested_memory_bytes
    if peak and limit and peak >= _FILLS_LIMIT * limit and job.status != "out_of_memory":
        return None
    return peak


def overrules(job: Task, command: Task) -> bool:
    """Whether the job's status replaces the command's. Only the agent may know why it failed."""
    explained = (job.status, command.status) == ("failed", "out_of_memory")
    differs = has_ended(command) and job.status != command.status
    return has_ended(job) and not job.status_basis and differs and not explained


def separate(job: Task, command: Task) -> tuple[Task, Task]:
    """A report for the job and one for the command, each with only its own measurements."""
    lent = select(command, (*SHARED_SLOTS, *_FOR_THE_JOB), Rank.INFERRED)
    return merge(job, lent), fill(command, job, SHARED_SLOTS)


def _exceeds(whole: float | None, part: float | None, margin: float) -> bool:
    return whole is not None and part is not None and whole > _MORE * part + margin
