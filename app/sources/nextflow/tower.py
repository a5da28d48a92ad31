"""What a running Nextflow sends: the Tower protocol and weblog events.

Every other Nextflow source spells its tasks as the Tower protocol does, and has them read here.
"""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from app.model import peaks
from app.model.batch import Batch, Problem, Run
from app.model.links import SCHEDULERS
from app.model.task import (
    CACHED_RANKS,
    GPU_FIELDS,
    MIB,
    Rank,
    Status,
    Task,
    digest,
    nextflow_run_id,
    nextflow_task_id,
)
from app.model.units import parse_bytes
from app.sources.common.decoding import MAX_TASKS, TooLarge
from app.sources.common.fields import (
    build_task,
    clean_text,
    clean_time,
    gpu_values,
    infer_ending,
    json_pairs,
)
from app.sources.common.options import Options

SOURCE = "nextflow"
NO_EXIT_CODE = 2**31 - 1
_NO_EXIT_CODES = (NO_EXIT_CODE, str(NO_EXIT_CODE), "-")
_LONGEST_HELD = 366 * 86400  # seconds; beyond it, one of the two clocks was wrong

STATUSES: dict[str, Status] = {
    "NEW": "pending",
    "SUBMITTED": "pending",
    "RUNNING": "running",
    "COMPLETED": "succeeded",
    "CACHED": "succeeded",
    "FAILED": "failed",
    "ABORTED": "cancelled",
}
# Our field for each Tower key that needs no conversion.
_COPIED = {
    "name": "name",
    "attempt": "attempt",
    "exit": "exit_code",
    "submit": "submitted_at",
    "start": "started_at",
    "complete": "finished_at",
    "peakRss": "peak_memory_bytes",
    "rchar": "read_bytes",
    "wchar": "written_bytes",
    "memory": "requested_memory_bytes",
    "cpus": "requested_cpus",
    "accelerator": "requested_gpus",
    "acceleratorType": "requested_gpu_type",
    "executor": "executor",
    "queue": "queue",
    "cloudZone": "site",
    "hostname": "machine",
    "machineType": "machine_type",
    "priceModel": "price_model",
    "cost": "cost",
    "numSpotInterruptions": "spot_interruptions",
}
_SCALED = {
    "realtime": ("runtime_seconds", 1000),
    "time": ("requested_runtime_seconds", 1000),
    "pcpu": ("cpu_cores", 100),
}
# A problem is reported under the name that the sender used.
_TOWER_NAMES = (
    {field: key for key, field in _COPIED.items()}
    | {field: key for key, (field, _) in _SCALED.items()}
    | {field: f"gpuMetrics.{key}" for key, field in GPU_FIELDS.items()}
    | {"recipe": "process", "native_id": "nativeId", "input_bytes": "tag", "input_bases": "tag"}
    | {"allocated_memory_bytes": "resourceAllocation.memoryMiB"}
)
# Keys of the protocol and of Platform's exports that we know of and do not keep.
_PASSED_OVER = """
    taskId duration disk pmem vmem peakVmem readBytes writeBytes syscr syscw volCtxt
    invCtxt cpuModel container module scratch script env logStreamId dateCreated lastUpdated
    errorMessage
"""
TOWER_KEYS = frozenset(
    (
        *_COPIED,
        *_SCALED,
        *_PASSED_OVER.split(),
        *("status", "hash", "workdir", "process", "tag", "nativeId", "rss", "exitStatus"),
        *("resourceAllocation", "gpuMetrics", "errorAction"),
    )
)
_HASH = re.compile(r"[0-9a-f]{2}/[0-9a-f]{6}")
_WORKDIR = re.compile(r"/([0-9a-f]{2}/[0-9a-f]{6})[0-9a-f]*/?$")
_TAG_VALUE = re.compile(r"(?<![\w-])(bytes|bases|format)=([^\s,;()]+)( [KMGTP]?i?B\b)?")


def read_task(
    raw: dict[str, Any],
    problems: list[Problem],
    *,
    run: str | None = None,
    rank: Rank = Rank.EXACT,
    fallback_id: str | None = None,
) -> Task:
    """Keep what is usable of a Tower-shaped task, and note the rest in `problems`."""
    found: list[Problem] = []
    values = tower_values(raw, found)
    values["id"] = task_id(raw, run) or fallback_id or _content_id(values, run)
    values["run"], values["rank"] = run, rank
    task = build_task(values, found)
    settle_status(task)
    problems += (replace(p, field=tower_name(p.field), task=task.id, run=run) for p in found)
    return task


def tower_name(field: str) -> str:
    return _TOWER_NAMES.get(field, field)


def task_id(raw: dict[str, Any], run: str | None) -> str | None:
    """The key that holds across resumes and sources, or else one within the run."""
    name, short = raw.get("name"), raw.get("hash")
    if not (isinstance(short, str) and _HASH.fullmatch(short)):
        workdir = raw.get("workdir")
        match = _WORKDIR.search(workdir[-80:]) if isinstance(workdir, str) else None
        short = match[1] if match else None
    if short and isinstance(name, str):
        return nextflow_task_id(short, name)
    number = str(raw.get("taskId")) if isinstance(raw.get("taskId"), int | str) else ""
    if run and number.isascii() and number.isdigit() and len(number) < 20:
        return f"nextflow:{run}:{number}"
    return nextflow_task_id(short, str(raw.get("process"))) if short else None


def _content_id(values: dict[str, Any], run: str | None) -> str:
    """For a task with no key at all, so that a resend is still harmless."""
    scalars = (repr(item) for item in values.items() if not isinstance(item[1], dict | list))
    return f"nextflow:{digest(run or '', *scalars)}"


def tower_values(raw: dict[str, Any], problems: list[Problem]) -> dict[str, Any]:
    """The task's values under our names and in our units, not yet checked."""
    get = raw.get
    values = {field: value for key, field in _COPIED.items() if (value := get(key)) is not None}
    for key, (field, divisor) in _SCALED.items():
        if (value := get(key)) is not None:
            values[field] = _scale(value, divisor)
    if "peak_memory_bytes" in values:
        values["peak_method"] = peaks.SAMPLED_HWM
    elif (highest_sample := get("rss")) is not None:  # all that default traces had before 19.04
        values["peak_memory_bytes"], values["peak_method"] = highest_sample, peaks.SAMPLED_RSS
    if "exit_code" not in values and (code := get("exitStatus")) is not None:
        values["exit_code"] = code
    if values.get("exit_code") in _NO_EXIT_CODES:
        del values["exit_code"]
    if (native_id := get("nativeId")) is not None:
        values["native_id"] = str(native_id) if type(native_id) is int else native_id
    if str(get("executor")) in SCHEDULERS:
        values.pop("site", None)  # there a site is a cluster, which no cloud zone names

    name = get("name")
    process, _, suffix = name.partition(" (") if isinstance(name, str) else (None, "", "")
    values["source"], values["recipe"] = SOURCE, get("process") or process or None
    _add_status(values, get("status"), problems)
    if values.get("status") == "failed" and isinstance(action := get("errorAction"), str):
        values["error_action"] = action.lower()
    _add_size(values, get("tag") or suffix, problems)
    if (block := get("gpuMetrics")) is not None:
        values |= gpu_values(block, problems)
    if (granted := get("resourceAllocation")) is not None:
        values["resource_allocation"] = json_pairs("resourceAllocation", granted, problems)
        if isinstance(granted, dict):
            values["allocated_memory_bytes"] = _scale(granted.get("memoryMiB"), 1 / MIB)
            values |= _granted_gpus(granted)
    return values


def _granted_gpus(granted: dict[str, Any]) -> dict[str, Any]:
    """`acceleratorName` is the model. `acceleratorType` may say no more than `GPU`."""
    names = (granted.get(key) for key in ("acceleratorName", "acceleratorType"))
    model = next((name for name in names if name and str(name).lower() != "gpu"), None)
    values = {"requested_gpus": granted.get("acceleratorCount"), "requested_gpu_type": model}
    return {field: value for field, value in values.items() if value is not None}


def settle_status(task: Task) -> None:
    """Work out how long the task was held and why it ended. A scheduler's record knows better."""
    ranks = {}
    if task.held_seconds is None and task.started_at and task.finished_at:
        held = (task.finished_at - task.started_at).total_seconds()
        if 0 <= held <= _LONGEST_HELD:
            task.held_seconds = max(held, task.runtime_seconds or 0)
            ranks["held_seconds"] = Rank.INFERRED
    if task.status == "failed":
        infer_ending(task)
        if (task.exit_code or 0) > 128 and not task.spot_interruptions:
            ranks["status"] = Rank.INFERRED
    if ranks:
        task.ranks = ranks | (task.ranks or {})


def with_options(
    task: Task, extra: dict[str, Any], options: Options, problems: list[Problem]
) -> Task:
    """A Nextflow task with the values that further columns and the import's options add."""
    recipe = options.match_recipe(task.name) or (None if task.recipe else options.recipe)
    extra = extra | ({"recipe": recipe} if recipe else {})
    extra |= {"pipeline": options.pipeline} if options.pipeline else {}
    if not extra:
        return task
    if "recipe" in extra:
        extra |= {"recipe_as_sent": None, "family": None}
    if "input_bytes" in extra or "input_bases" in extra:
        read = task.input_basis == "read"
        extra = {"input_bytes": None if read else task.input_bytes} | extra
        extra["input_basis"] = options.basis or "declared"
    return build_task(asdict(task) | extra, problems)


def _scale(value: Any, divisor: float) -> Any:
    try:
        return value if isinstance(value, bool) else float(value) / divisor
    except (TypeError, ValueError, OverflowError):
        return value  # `build_task` will say what is wrong with it


def _add_status(values: dict[str, Any], status: Any, problems: list[Problem]) -> None:
    word = status.strip().upper() if isinstance(status, str) else ""
    if word in STATUSES:
        values["status"], values["cached"] = STATUSES[word], word == "CACHED"
        if word == "CACHED":
            values["ranks"] = CACHED_RANKS
    elif status is not None:
        problems.append(Problem("status", f"must be one of {', '.join(STATUSES)}"))


def _add_size(values: dict[str, Any], tag: Any, problems: list[Problem]) -> None:
    if isinstance(tag, str) and "=" in tag:
        for key, text, unit in _TAG_VALUE.findall(tag[:4096]):
            try:
                if key == "bytes":
                    values["input_bytes"] = parse_bytes(text + unit)
                else:
                    values[f"input_{key}"] = text
            except ValueError as error:
                problems.append(Problem("tag", f"bytes= {error}"))
    if "input_bytes" in values or "input_bases" in values:
        return
    read = _scale(values.get("read_bytes", 0), 1)
    if type(read) is float and 0 < read <= 2**53:
        values["input_bytes"], values["input_basis"] = int(read), "read"


# The bodies of Nextflow's `-with-tower` calls. Whatever is usable is kept.


_COUNTS = (
    *("pending", "submitted", "running", "succeeded", "failed"),
    *("ignored", "cached", "retries", "aborted"),
)

T = TypeVar("T")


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
        run.reported_at = _read(body, "instant", problems, clean_time) or batch.received_at

    tasks = body.get("tasks")
    if not isinstance(tasks, list):
        if tasks is not None:
            problems.append(Problem("tasks", "must be an array", run=run.id))
        return batch
    if len(tasks) > MAX_TASKS:
        raise TooLarge(f"A request may hold at most {MAX_TASKS} tasks.")
    for raw in tasks:
        _add_task(batch, raw, run.id)
    return batch


def _add_task(batch: Batch, raw: Any, run_id: str) -> None:
    if not isinstance(raw, dict) or not raw:
        batch.problems.append(Problem("tasks", "each task must be an object", run=run_id))
        return
    batch.tasks.append(read_task(raw, batch.problems, run=run_id))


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
    run.started_at = _read(workflow, "start", problems, clean_time)
    if final:
        run.finished_at = _read(workflow, "complete", problems, clean_time)
        run.status = "succeeded" if _flag(workflow, "success") else "failed"


def _read(
    source: dict[str, Any], key: str, problems: list[Problem], clean: Callable[[Any], T]
) -> T | None:
    if source.get(key) in (None, ""):
        return None
    try:
        return clean(source[key])
    except ValueError as error:
        problems.append(Problem(key, str(error)))
        return None


def _text(source: dict[str, Any], key: str, problems: list[Problem]) -> str | None:
    return _read(source, key, problems, lambda value: clean_text(key, value, problems))


def _object(source: dict[str, Any], key: str, problems: list[Problem]) -> dict[str, Any]:
    value = source.get(key)
    if value is not None and not isinstance(value, dict):
        problems.append(Problem(key, "must be an object"))
    return value if isinstance(value, dict) else {}


def _flag(source: dict[str, Any], key: str) -> bool | None:
    return {"true": True, "false": False}.get(str(source.get(key)).lower())


# Events of Nextflow's `-with-weblog`, which spell a task as the trace file does.


WEBLOG_SOURCE = "weblog"
TIMES = ("submit", "start", "complete")


def read_weblog_event(body: dict[str, Any], workspace: str) -> Batch:
    """The run gets the id that `-with-tower` would give it, so both can be used at once."""
    names = {"sessionId": body.get("runId") or "", "runName": body.get("runName")}
    batch = read_create(names, workspace)
    batch.source = WEBLOG_SOURCE
    run = batch.runs[0]
    if run.session_id is None:
        batch.runs, batch.problems = [], [Problem("runId", "is required in a weblog event")]
        return batch
    run.source = WEBLOG_SOURCE

    metadata = body.get("metadata")
    workflow = metadata.get("workflow") if isinstance(metadata, dict) else None
    if isinstance(workflow, dict):
        # Old versions write these times as objects, which say no more than the event's own time.
        final = body.get("event") == "completed"
        times = {"start": None if final else body.get("utcTime"), "complete": body.get("utcTime")}
        times |= {key: workflow[key] for key in times if isinstance(workflow.get(key), str)}
        describe_run(run, workflow | times, batch.problems, final=final)

    if isinstance(trace := body.get("trace"), dict):
        task = {tower_key(name[:32]): value for name, value in trace.items()}
        # A time that has not been reached is 0 here.
        task.update((name, None) for name in TIMES if task.get(name) == 0)
        _add_task(batch, task, run.id)
    elif trace is not None:
        batch.problems.append(Problem("trace", "must be an object", run=run.id))
    return batch


@lru_cache(maxsize=128)
def tower_key(name: str) -> str:
    """A trace's `peak_rss` is `peakRss` in the Tower protocol, and `%cpu` is `pcpu`."""
    return re.sub("_(.)", lambda match: match[1].upper(), name.replace("%", "p"))
