"""Seqera Platform's runs and tasks, exported or pulled, and saved bodies of the Tower protocol."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from app.model.batch import Batch, Problem, Run, RunStatus
from app.model.task import Rank, Task, nextflow_run_id
from app.sources.common.decoding import BadInput, TooLarge
from app.sources.common.fields import build_task, clean_text, rough
from app.sources.common.json_records import Record
from app.sources.common.options import Options, at_line, skipped
from app.sources.common.table import RowIds
from app.sources.nextflow import tower

SOURCE = "seqera"
MAX_PAGE = 1000  # tasks in one pulled page

_RUN_STATUSES: dict[str, RunStatus] = {
    "SUCCEEDED": "succeeded",
    "FAILED": "failed",
    "CANCELLED": "failed",
}
# What the run itself reported, if it came here live, holds over an export's account of it.
_RUN_RANKS = rough("run", "pipeline", "pipeline_version")
_RUN_RANKS["user"] = Rank.INFERRED  # Platform's name for a person need not be the cluster's
_STUB_OPTION = re.compile(r"\s-stub(?:-run)?(?:\s|$)")
_RUN_KEYS = (
    *("id", "runName", "sessionId", "projectName", "revision", "userName", "status", "success"),
    *("resume", "submit", "start", "complete", "lastUpdated"),
)
_TASK_KEYS = tower.TOWER_KEYS - {
    *("script", "env", "errorMessage", "container", "module", "scratch", "workdir", "logStreamId")
}


def is_record(value: dict[str, Any]) -> bool:
    """Only by keys that occur together nowhere else: other formats have a `workflow` too."""
    if "recipe" in value:
        return False
    task, workflow = _object(value, "task") or value, _object(value, "workflow")
    request = "method" in value and "/trace/" in str(value.get("path"))
    numbered = "taskId" in task and not task.keys().isdisjoint(("process", "hash", "workdir"))
    launched = "runName" in workflow and ("sessionId" in workflow or "projectName" in workflow)
    return request or numbered or "peakRss" in task or launched


def read_export(
    records: Iterator[Record | Problem], options: Options
) -> Iterator[Task | Run | Problem]:
    ids = RowIds()
    workflow: dict[str, Any] = {}
    run, labels = None, None
    for record in records:
        if isinstance(record, Problem):
            yield record
            continue
        body = _object(record.value, "body") or record.value
        holder = record.wrapper if _object(record.wrapper, "workflow") else body
        if (named := _object(holder, "workflow")) and named is not workflow:
            workflow, run, labels = named, read_run(named, options), _labels(holder, [])
            if run:
                yield run
        tasks = body.get("tasks") if body is not record.value else [_object(body, "task") or body]
        for raw in tasks if isinstance(tasks, list) else ():
            if _is_named(raw):
                problems: list[Problem] = []
                task = _task(raw, run, labels, ids, problems)
                yield tower.with_options(task, {}, options, problems)
                yield from at_line(record.line, problems)
            elif not _object(body, "workflow"):
                yield skipped(record.line, "the task has no process or name")


def read_page(page: dict[str, Any], workspace: str, run_id: str | None = None) -> Batch:
    """One run with some of its tasks, as `taskgauge pull seqera` sends them."""
    run = read_run(_object(page, "workflow"), Options(workspace=workspace))
    tasks = page.get("tasks")
    if run is None or not isinstance(tasks, list):
        raise BadInput("The body must have a workflow with a runName, and an array of tasks.")
    if len(tasks) > MAX_PAGE:
        raise TooLarge(f"A request may hold at most {MAX_PAGE} tasks.")
    run.id = run_id or run.id
    batch = Batch(workspace=workspace, source=SOURCE, runs=[run])
    labels, ids = _labels(page, batch.problems), RowIds()
    for raw in tasks:
        if _is_named(raw):
            batch.tasks.append(_task(raw, run, labels, ids, batch.problems))
        else:
            cause = "the task has no process or name"
            batch.problems.append(Problem("tasks", cause, run=run.id))
    return batch


def read_run(workflow: dict[str, Any], options: Options) -> Run | None:
    """The run has the id that it would have if Nextflow had reported it here."""
    run = Run(id="", source=tower.SOURCE)
    tower.describe_run(run, workflow, [], final=bool(workflow.get("complete")))
    if run.name is None:
        return None
    run.id = nextflow_run_id(options.workspace, run.session_id or str(run.started_at), run.name)
    run.status = _RUN_STATUSES.get(str(workflow.get("status")), run.status)
    run.stub = run.stub or _is_stub(workflow)
    if options.pipeline:
        run.pipeline = clean_text("pipeline", options.pipeline, [])
    return run


def with_run(task: Task, run: Run | None) -> Task:
    if run:
        task.pipeline = run.pipeline or task.pipeline
        task.pipeline_version, task.user, task.stub = run.pipeline_version, run.user, run.stub
        task.ranks = _RUN_RANKS | (task.ranks or {})
    return task


def run_without_secrets(listed: dict[str, Any]) -> dict[str, Any]:
    """Of an item in Platform's list of runs, only what is read. Its parameters stay behind."""
    workflow = _object(listed, "workflow")
    kept = {key: workflow.get(key) for key in _RUN_KEYS} | {"stubRun": _is_stub(workflow)}
    for name, keys in (("manifest", ("name", "version")), ("nextflow", ("version",))):
        kept[name] = {key: _object(workflow, name).get(key) for key in keys}
    labels = [{key: each.get(key) for key in ("name", "value")} for each in _listed_labels(listed)]
    return {"workflow": kept, "labels": labels}


def task_without_secrets(listed: Any) -> dict[str, Any]:
    task = _object(listed, "task") if isinstance(listed, dict) else {}
    return {key: value for key, value in task.items() if key in _TASK_KEYS and value is not None}


def _task(
    raw: dict[str, Any],
    run: Run | None,
    labels: dict[str, str] | None,
    ids: RowIds,
    problems: list[Problem],
) -> Task:
    run_id = run.id if run else None
    fallback = None if tower.task_id(raw, run_id) else ids.next(raw)
    task = tower.read_task(raw, problems, run=run_id, fallback_id=fallback)
    task.labels = labels or task.labels
    return with_run(task, run)


def _labels(holder: dict[str, Any], problems: list[Problem]) -> dict[str, str] | None:
    """A resource label has a value. A plain one has only its name, and gets `true`."""
    pairs = {str(label["name"]): label.get("value") or "true" for label in _listed_labels(holder)}
    return build_task({"id": "labels", "labels": pairs}, problems).labels if pairs else None


def _listed_labels(holder: dict[str, Any]) -> list[dict[str, Any]]:
    labels = holder.get("labels")
    listed = labels if isinstance(labels, list) else []
    return [label for label in listed if isinstance(label, dict) and label.get("name")]


def _is_stub(workflow: dict[str, Any]) -> bool | None:
    """Platform keeps no `stubRun`, but the option is in the command line."""
    return True if _STUB_OPTION.search(str(workflow.get("commandLine"))) else None


def _is_named(raw: Any) -> bool:
    return isinstance(raw, dict) and bool(raw.get("process") or raw.get("name"))


def _object(value: dict[str, Any], key: str) -> dict[str, Any]:
    found = value.get(key)
    return found if isinstance(found, dict) else {}
