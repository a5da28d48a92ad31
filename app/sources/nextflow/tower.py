"""The bodies of Nextflow's `-with-tower` calls. Whatever is usable is kept."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from datetime import datetime
from typing import Any

from app.model.batch import Batch, Problem, Run
from app.model.ids import nextflow_run_id
from app.sources.common.decoding import TooLarge
from app.sources.common.fields import clean_text, clean_time
from app.sources.native.posted import MAX_TASKS
from app.sources.nextflow import tower_task

SOURCE = "nextflow"
_COUNTS = (
    *("pending", "submitted", "running", "succeeded", "failed"),
    *("ignored", "cached", "retries", "aborted"),
)


def read_create(body: dict[str, Any], workspace: str, label: str | None = None) -> Batch:
    """A batch with the new run. Its id depends only on the body, so a resend gets the same."""
    batch = Batch(workspace=workspace, source=SOURCE)
    session_id = _text(body, "sessionId", batch.problems)
    name = _text(body, "runName", batch.problems)
    run = Run(
        id=nextflow_run_id(workspace, session_id or str(uuid.uuid4()), name or ""),
        source=SOURCE,
        status="running",
        name=name,
        session_id=session_id,
        workspace_label=_text({"workspaceId": label}, "workspaceId", batch.problems),
    )
    batch.runs.append(run)
    return batch


def read_report(body: dict[str, Any], workspace: str, run_id: str, *, final: bool = False) -> Batch:
    """Read `begin`, `progress`, `heartbeat` or, with `final`, `complete`."""
    batch = Batch(workspace=workspace, source=SOURCE)
    problems = batch.problems
    run = Run(id=clean_text("workflowId", run_id, problems), source=SOURCE, status="running")
    batch.runs.append(run)
    workflow = _object(body, "workflow", problems)
    if workflow or final:
        describe_run(run, workflow, problems, final=final)
    if progress := _object(body, "progress", problems):
        counts = ((name, progress.get(name)) for name in _COUNTS)
        run.progress = {name: n for name, n in counts if type(n) is int and 0 <= n < 2**31}
        run.reported_at = _time(body, "instant", problems) or batch.received_at

    tasks = body.get("tasks")
    if not isinstance(tasks, list):
        if tasks is not None:
            problems.append(Problem("tasks", "must be an array", run=run.id))
        return batch
    if len(tasks) > MAX_TASKS:
        raise TooLarge(f"A request may hold at most {MAX_TASKS} tasks.")
    for raw in tasks:
        add_task(batch, raw, run.id)
    return batch


def add_task(batch: Batch, raw: Any, run_id: str) -> None:
    if not isinstance(raw, dict) or not raw:
        batch.problems.append(Problem("tasks", "each task must be an object", run=run_id))
        return
    batch.tasks.append(tower_task.read_task(raw, batch.problems, run=run_id))


def describe_run(
    run: Run, workflow: dict[str, Any], problems: list[Problem], *, final: bool
) -> None:
    """Take the few harmless keys of a `workflow` object. The rest can hold secrets."""
    manifest = _object(workflow, "manifest", problems)
    run.name = _text(workflow, "runName", problems) or run.name
    run.session_id = _text(workflow, "sessionId", problems) or run.session_id
    # A local script's project name is only its file name, such as main.nf.
    run.pipeline = _text(manifest, "name", problems) or _text(workflow, "projectName", problems)
    run.pipeline_version = _text(manifest, "version", problems)
    run.pipeline_version = run.pipeline_version or _text(workflow, "revision", problems)
    run.user = _text(workflow, "userName", problems)
    version = _object(workflow, "nextflow", problems).get("version")
    run.runner_version = clean_text("version", version, []) if isinstance(version, str) else None
    run.stub, run.resumed = _flag(workflow, "stubRun"), _flag(workflow, "resume")
    run.started_at = _time(workflow, "start", problems)
    if final:
        run.finished_at = _time(workflow, "complete", problems)
        run.status = "succeeded" if _flag(workflow, "success") else "failed"


def _read(
    source: dict[str, Any], key: str, problems: list[Problem], clean: Callable[[Any], Any]
) -> Any:
    if source.get(key) in (None, ""):
        return None
    try:
        return clean(source[key])
    except ValueError as error:
        problems.append(Problem(key, str(error)))
        return None


def _text(source: dict[str, Any], key: str, problems: list[Problem]) -> str | None:
    text: str | None = _read(source, key, problems, lambda value: clean_text(key, value, problems))
    return text


def _time(source: dict[str, Any], key: str, problems: list[Problem]) -> datetime | None:
    moment: datetime | None = _read(source, key, problems, clean_time)
    return moment


def _object(source: dict[str, Any], key: str, problems: list[Problem]) -> dict[str, Any]:
    value = source.get(key)
    if value is not None and not isinstance(value, dict):
        problems.append(Problem(key, "must be an object"))
    return value if isinstance(value, dict) else {}


def _flag(source: dict[str, Any], key: str) -> bool | None:
    return {"true": True, "false": False}.get(str(source.get(key)).lower())
