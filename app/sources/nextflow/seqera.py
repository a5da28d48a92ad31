"""Seqera Platform's task exports, and saved bodies of the Tower protocol."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from app.model.batch import Problem, Run, RunStatus
from app.model.ids import nextflow_run_id
from app.model.task import Rank, Task
from app.sources.common.fields import clean_text
from app.sources.common.json_records import Record
from app.sources.common.options import Options, at_line, skipped
from app.sources.common.row_ids import RowIds
from app.sources.nextflow import tower, tower_task
from app.sources.nextflow.trace import with_options

_RUN_STATUSES: dict[str, RunStatus] = {
    "SUCCEEDED": "succeeded",
    "FAILED": "failed",
    "CANCELLED": "failed",
}
# What the run itself reported, if it came here live, holds over an export's account of it.
_RUN_RANKS = dict.fromkeys(("run", "pipeline", "pipeline_version", "user"), Rank.ROUNDED)


def is_record(value: dict[str, Any]) -> bool:
    if "recipe" in value:
        return False
    task = _object(value, "task") or value
    request = "method" in value and "/trace/" in str(value.get("path"))
    return request or "taskId" in task or "peakRss" in task or bool(_object(value, "workflow"))


def read_export(
    records: Iterator[Record | Problem], options: Options
) -> Iterator[Task | Run | Problem]:
    ids = RowIds()
    workflow: dict[str, Any] = {}
    run = None
    for record in records:
        if isinstance(record, Problem):
            yield record
            continue
        body = _object(record.value, "body") or record.value
        named = _object(record.wrapper, "workflow") or _object(body, "workflow")
        if named and named is not workflow:
            workflow, run = named, _run(named, options)
            if run:
                yield run
        tasks = body.get("tasks") if body is not record.value else [_object(body, "task") or body]
        for raw in tasks if isinstance(tasks, list) else ():
            if isinstance(raw, dict) and (raw.get("process") or raw.get("name")):
                problems: list[Problem] = []
                yield with_options(_task(raw, run, ids, problems), {}, options, problems)
                yield from at_line(record.line, problems)
            elif not _object(body, "workflow"):
                yield skipped(record.line, "the task has no process or name")


def _task(raw: dict[str, Any], run: Run | None, ids: RowIds, problems: list[Problem]) -> Task:
    run_id = run.id if run else None
    fallback = None if tower_task.task_id(raw, run_id) else ids.next(raw)
    task = tower_task.read_task(raw, problems, run=run_id, fallback_id=fallback)
    if run:
        task.pipeline, task.pipeline_version = run.pipeline, run.pipeline_version
        task.user, task.stub = run.user, run.stub
        task.ranks = _RUN_RANKS | (task.ranks or {})
    return task


def _run(workflow: dict[str, Any], options: Options) -> Run | None:
    run = Run(id="", source=tower.SOURCE)
    tower.describe_run(run, workflow, [], final=bool(workflow.get("complete")))
    if run.name is None:
        return None
    run.id = nextflow_run_id(options.workspace, run.session_id or str(run.started_at), run.name)
    run.status = _RUN_STATUSES.get(str(workflow.get("status")), run.status)
    run.pipeline = (
        clean_text("pipeline", options.pipeline, []) if options.pipeline else run.pipeline
    )
    return run


def _object(value: dict[str, Any], key: str) -> dict[str, Any]:
    found = value.get(key)
    return found if isinstance(found, dict) else {}
