"""Events of Nextflow's `-with-weblog`, which spell a task as the trace file does."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from app.model.batch import Batch, Problem
from app.sources.nextflow import tower

SOURCE = "weblog"
_TIMES = ("submit", "start", "complete")


def read_event(body: dict[str, Any], workspace: str) -> Batch:
    """The run gets the id that `-with-tower` would give it, so both can be used at once."""
    batch = tower.read_create(
        {"sessionId": body.get("runId") or "", "runName": body.get("runName")}, workspace
    )
    batch.source = SOURCE
    run = batch.runs[0]
    if run.session_id is None:
        batch.runs, batch.problems = [], [Problem("runId", "is required in a weblog event")]
        return batch
    run.source = SOURCE

    metadata = body.get("metadata")
    workflow = metadata.get("workflow") if isinstance(metadata, dict) else None
    if isinstance(workflow, dict):
        # Old versions write these times as objects, which say no more than the event's own time.
        final = body.get("event") == "completed"
        times = {"start": None if final else body.get("utcTime"), "complete": body.get("utcTime")}
        times |= {key: workflow[key] for key in times if isinstance(workflow.get(key), str)}
        tower.describe_run(run, workflow | times, batch.problems, final=final)

    if isinstance(trace := body.get("trace"), dict):
        task = {tower_key(name): value for name, value in trace.items()}
        # A time that has not been reached is 0 here.
        task.update((name, None) for name in _TIMES if task.get(name) == 0)
        tower.add_task(batch, task, run.id)
    elif trace is not None:
        batch.problems.append(Problem("trace", "must be an object", run=run.id))
    return batch


@lru_cache(maxsize=128)
def _camel(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name.replace("%", "p"))


def tower_key(name: str) -> str:
    """`peak_rss` is `peakRss` in the Tower protocol, and `%cpu` is `pcpu`."""
    return _camel(name[:32])
