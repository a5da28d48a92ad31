"""What a run says about its tasks."""

from __future__ import annotations

from datetime import datetime

from msgspec.structs import replace

from app.model.batch import Run
from app.model.task import OPEN_STATUSES, RUN_FACTS, Rank, Task

FINISHED = ("failed", "succeeded")
Runs = dict[tuple[str, str], Run]  # by id, and the user whose token reported it or else nothing


def with_run(task: Task, run: Run) -> Task:
    """Copy a run's facts to its task, so that no query needs a join, and close it with the run."""
    task = replace(task)
    for name in RUN_FACTS:
        if (fact := getattr(run, name)) is None:
            continue
        if (own := getattr(task, name)) is None:
            setattr(task, name, fact)
            if name == "user":  # a run may hold the work of others, whose own word holds
                task.ranks = {"user": Rank.ROUNDED} | (task.ranks or {})
        elif name != "user":
            setattr(task, name, (min if name == "stub" else max)(own, fact))
    if run.status not in FINISHED or task.status not in OPEN_STATUSES:
        return task
    if task.status == "pending":
        task.status, task.status_basis = "cancelled", "run"
    elif run.status == "failed" and _reached_its_limit(task, run.finished_at):
        task.status, task.status_inferred = "timed_out", True
    else:
        task.status = "lost"
    return task


def _reached_its_limit(task: Task, end: datetime | None) -> bool:
    """Nextflow's local executor ends the whole run at a task's time limit, and reports no more."""
    if not (end and task.started_at and (limit := task.requested_runtime_seconds)):
        return False
    return -2 <= (end - task.started_at).total_seconds() - limit <= 30 + limit / 50
