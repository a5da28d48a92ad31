"""Why a failed task ended, where its source gives only an exit code and some figures."""

from __future__ import annotations

from app.model import peaks
from app.model.task import FAR_BELOW_LIMIT, Task

_SIGINT, _SIGKILL, _SIGUSR2, _SIGTERM, _SIGXCPU = (128 + number for number in (2, 9, 12, 15, 24))
_PBS_SIGTERM = 256 + 15
_GOOGLE_BATCH_TIMEOUT = 50005
_KILLS = (_SIGKILL, _SIGUSR2, _SIGTERM, _SIGXCPU, _PBS_SIGTERM)
# Under these, a job gets SIGUSR2 as a warning that its time is up.
_WARNING_EXECUTORS = ("slurm", "sge", "uge", "lsf", "crg")
# Nextflow asks for the warning 30 s ahead, and Slurm may send it another 60 s early.
_WARNING_SECONDS = 120
# These retry interrupted spot attempts themselves, so the exit code is that of a later attempt.
_SPOT_EXECUTORS = ("awsbatch", "google-batch")

_NEAR_LIMIT = 0.9  # of the memory limit


def infer_ending(task: Task, *, from_scheduler: bool = False) -> None:
    """Turn `failed` into `timed_out` or `out_of_memory` where the evidence says so.

    A scheduler normally names its own kills. With `from_scheduler`, an exit code is therefore
    not enough: the time held or the peak must also be at its limit.
    """
    if task.status != "failed":
        return
    if _ran_out_of_time(task, from_scheduler):
        task.status, task.status_inferred = "timed_out", True
    elif _ran_out_of_memory(task, from_scheduler):
        task.status, task.status_inferred = "out_of_memory", True


def _ran_out_of_time(task: Task, from_scheduler: bool) -> bool:
    code, limit = task.exit_code, task.requested_runtime_seconds
    if code == _GOOGLE_BATCH_TIMEOUT:
        return True
    # A runner's wrapper may be killed before it can write an exit code.
    killed = code in _KILLS or (code is None and task.executor and not from_scheduler)
    # After a spot interruption the times span several attempts, each with its own limit.
    if not killed or task.spot_interruptions:
        return False
    held = _held_seconds(task)
    if not limit or held is None:
        return code == _SIGUSR2 and task.executor in _WARNING_EXECUTORS and not from_scheduler
    early = max(limit / 50, _WARNING_SECONDS if code == _SIGUSR2 else 0)
    # A task that ran far past its limit was not held to it.
    return limit - early <= held <= 2 * limit + 900


def _held_seconds(task: Task) -> float | None:
    times = [task.held_seconds, task.runtime_seconds]
    if task.held_seconds is None and task.started_at and task.finished_at:
        times.append((task.finished_at - task.started_at).total_seconds())
    return max((seconds for seconds in times if seconds is not None), default=None)


def _ran_out_of_memory(task: Task, from_scheduler: bool) -> bool:
    limit = task.allocated_memory_bytes or task.requested_memory_bytes
    killed = task.exit_code == _SIGKILL or (task.exit_code == _SIGINT and task.executor == "lsf")
    if not (limit and killed) or (task.spot_interruptions and task.executor not in _SPOT_EXECUTORS):
        return False
    if task.peak_memory_bytes is None or task.peak_method == peaks.PARTIAL:
        return not from_scheduler
    return task.peak_memory_bytes >= limit * (_NEAR_LIMIT if from_scheduler else FAR_BELOW_LIMIT)
