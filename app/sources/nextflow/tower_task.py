"""One Nextflow task, as the Tower protocol spells it. Weblog events and trace rows reuse this."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from app.model import peaks
from app.model.batch import Problem
from app.model.ids import digest, nextflow_task_id
from app.model.task import CACHED_RANKS, GPU_FIELDS, MIB, Rank, Status, Task
from app.model.units import parse_bytes
from app.sources.common.ending import infer_ending
from app.sources.common.fields import build_task, gpu_values, json_pairs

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
    taskId errorAction duration disk pmem vmem peakVmem readBytes writeBytes syscr syscw volCtxt
    invCtxt cpuModel container module scratch script env logStreamId dateCreated lastUpdated
    errorMessage
"""
TOWER_KEYS = frozenset(
    (
        *_COPIED,
        *_SCALED,
        *_PASSED_OVER.split(),
        *("status", "hash", "workdir", "process", "tag", "nativeId", "rss", "exitStatus"),
        *("resourceAllocation", "gpuMetrics"),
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
    for problem in found:
        problems.append(
            msgspec.structs.replace(problem, field=tower_name(problem.field), task=task.id, run=run)
        )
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

    name = get("name")
    process, _, suffix = name.partition(" (") if isinstance(name, str) else (None, "", "")
    values["source"], values["recipe"] = "nextflow", get("process") or process or None
    _add_status(values, get("status"), problems)
    _add_size(values, get("tag") or suffix, problems)
    if (block := get("gpuMetrics")) is not None:
        values |= gpu_values(block, problems)
    if (granted := get("resourceAllocation")) is not None:
        values["resource_allocation"] = json_pairs("resourceAllocation", granted, problems)
        if isinstance(granted, dict):
            values["allocated_memory_bytes"] = _scale(granted.get("memoryMiB"), 1 / MIB)
    return values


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
