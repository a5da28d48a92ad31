"""The reports of the plugin nf-taskgauge: the Tower protocol's, with our own fields added.

Each is whole in itself, so that one sent days later by another run needs no earlier call.
"""

from __future__ import annotations

from typing import Any

import msgspec

from app.model.batch import Batch, Problem
from app.model.task import nextflow_run_id
from app.sources.common.decoding import MAX_TASKS, BadInput, TooLarge
from app.sources.native import read_item
from app.sources.nextflow import tower


def read_report(body: dict[str, Any], workspace: str) -> Batch:
    """The run and its tasks get the ids that `-with-tower` gives them, so they count once."""
    workflow, tasks = body.get("workflow"), body.get("tasks", [])
    names = [workflow.get(k) for k in ("sessionId", "runName")] if type(workflow) is dict else []
    if not (names and all(isinstance(name, str) and name for name in names)):
        raise BadInput("The report needs a `workflow` with its `sessionId` and `runName`.")
    if not (isinstance(tasks, list) and all(isinstance(task, dict) for task in tasks)):
        raise BadInput("`tasks` must be an array of objects.")
    if len(tasks) > MAX_TASKS:
        raise TooLarge(f"A request may hold at most {MAX_TASKS} tasks.")
    run = nextflow_run_id(workspace, *map(str, names))
    batch = tower.read_report(body | {"tasks": []}, workspace, run, final=body.get("ended") is True)
    for task in tasks:
        problems: list[Problem] = []
        if tower.task_id(task, run):
            batch.tasks.append(read_item(task | {"run": run}, problems, source=tower.SOURCE))
        else:
            problems.append(Problem("hash", "is required", "refused"))
        batch.problems += (msgspec.structs.replace(problem, run=run) for problem in problems)
    return batch
