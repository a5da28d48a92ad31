"""From the values that a source found to a task that Postgres is sure to take."""

from __future__ import annotations

import json
import math
import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import inspect

from app.model import peaks
from app.model.batch import Problem
from app.model.recipes import parse_recipe
from app.model.task import (
    ASSUMED_STATUSES,
    CLOCK_TOLERANCE,
    EARLIEST,
    FAR_BELOW_LIMIT,
    FIELD_TYPES,
    GPU_FIELDS,
    MAX_KEY,
    MAX_PAIRS,
    MAX_TEXT,
    MAX_TEXT_BYTES,
    PAIR_FIELDS,
    Rank,
    Task,
    gpu_use_as_of,
    one_spelling,
)
from app.model.units import parse_time

MAX_EXTRA_BYTES = 2048

_BILLED_BY = ("user", "account", "queue", "qos", "requested_gpu_type")
_TIMES = ("submitted_at", "started_at", "finished_at", "alive_at", "interim_at", "idle_since")
_times = attrgetter(*_TIMES)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_NUMERIC = re.compile(r"[+-]?\d{1,30}(\.\d{0,30})?([eE][+-]?\d{1,3})?")
# Sources write 0 for these when they mean "not measured" or "not set".
_ZERO_IS_UNKNOWN = (
    "peak_memory_bytes",
    "requested_memory_bytes",
    "allocated_memory_bytes",
    "requested_runtime_seconds",
    "requested_cpus",
    "allocated_cpus",
    *("original_memory_bytes", "original_cpus", "original_runtime_seconds"),
    "node_count",
    "ntasks",
)
_maybe_zero = attrgetter(*_ZERO_IS_UNKNOWN)
_texts = attrgetter(*(name for name, kind in FIELD_TYPES.items() if type(kind) is inspect.StrType))


def build_task(values: dict[str, Any], problems: list[Problem]) -> Task:
    """Make a task from values named as in `Task`; `id` must be text that is not blank.

    A value that cannot be used is dropped or repaired and noted in `problems`. The recipe gets
    its canonical form and family, a size its basis, and a finish from a wrong clock its flag.
    """
    try:
        task = msgspec.convert(values, Task)
        clean = _is_storable(task)
    except (msgspec.ValidationError, UnicodeError):
        clean = False
    if not clean:
        task = _build_field_by_field(values, problems)
    _derive(task)
    return task


def rough(*slots: str) -> dict[str, Rank]:
    return dict.fromkeys(slots, Rank.ROUNDED)


def _is_storable(task: Task) -> bool:
    """The fast check of what msgspec leaves out. If it fails, each field is validated alone."""
    texts = list(filter(None, _texts(task)))
    for pairs in (task.labels, task.resource_allocation, task.gpu_extra):
        if pairs:
            texts += (*pairs, *pairs.values())
    joined = "".join(texts)
    if "\x00" in joined:
        return False
    if not joined.isascii() and any(len(text.encode()) > MAX_TEXT_BYTES for text in texts):
        return False
    for moment in _times(task):
        if moment and not (1 < moment.year < 9999 and _is_real_zone(moment.tzinfo)):
            return False
    return True


@lru_cache(maxsize=64)
def _is_real_zone(zone: tzinfo) -> bool:
    """Postgres refuses the others, so validation by field converts them to UTC."""
    if (offset := zone.utcoffset(None)) is None:
        return False
    return abs(offset) <= timedelta(hours=14) and not offset % timedelta(minutes=1)


def _build_field_by_field(values: dict[str, Any], problems: list[Problem]) -> Task:
    kept: dict[str, Any] = {}
    found: list[Problem] = []
    for name, value in values.items():
        if value is None or name not in FIELD_TYPES:
            continue
        try:
            if name in ("rank", "ranks"):
                kept[name] = value
            elif (cleaned := _clean(name, value, found)) is not None:
                kept[name] = cleaned
        except ValueError as error:
            found.append(Problem(name, str(error)))
    task = Task(**kept)
    problems += (msgspec.structs.replace(p, task=task.id, run=task.run) for p in found)
    return task


def _clean(name: str, value: Any, problems: list[Problem]) -> Any:
    kind = FIELD_TYPES[name]
    if isinstance(value, str) and not value.strip():
        return None
    if name in PAIR_FIELDS:
        return _pairs(name, value, problems)
    if name in _TIMES:
        return clean_time(value)
    if isinstance(kind, inspect.StrType):
        return clean_text(name, value, problems)
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        return _number(value, kind)
    if isinstance(kind, inspect.LiteralType):
        word = re.sub("[ -]", "_", value.strip().lower()) if isinstance(value, str) else None
        if word not in kind.values:
            raise ValueError(f"must be one of {', '.join(map(str, kind.values))}")
        return word
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def clean_text(field: str, value: Any, problems: list[Problem], limit: int = MAX_TEXT) -> str:
    """Text that Postgres can store and index. Numbers are taken as their digits."""
    if not (isinstance(value, str) or (type(value) in (int, float) and abs(value) < 1e30)):
        raise ValueError("must be text")
    text, replaced = _UNSTORABLE.subn("\ufffd", str(value)[: limit + 1])
    if replaced:
        problems.append(Problem(field, "must not hold NUL or a lone surrogate", "repaired"))
    short = text[:limit].encode()[:MAX_TEXT_BYTES].decode(errors="ignore")
    if short != text:
        cause = f"must be at most {limit} characters and {MAX_TEXT_BYTES} bytes long"
        problems.append(Problem(field, cause, "repaired"))
    return short


def clean_time(value: Any) -> datetime:
    if isinstance(value, datetime):
        value = value.isoformat()
    usable = isinstance(value, str | int | float) and not isinstance(value, bool)
    moment = parse_time(value if usable else "")
    if not 1 < moment.year < 9999:
        raise ValueError("must be a time between the years 2 and 9998")
    return moment


def _number(value: Any, kind: inspect.IntType | inspect.FloatType) -> float:
    if isinstance(value, str) and _NUMERIC.fullmatch(value := value.strip()):
        value = int(value) if value.lstrip("+-").isdigit() else float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError("must be a number")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("must be a finite number")
    assert kind.ge is not None and kind.le is not None
    if not kind.ge <= value <= kind.le:
        raise ValueError(f"must be between {kind.ge:.0f} and {kind.le:.0f}")
    if isinstance(kind, inspect.FloatType):
        return float(value)
    if value != int(value):
        raise ValueError("must be a whole number")
    return int(value)


def _pairs(name: str, value: Any, problems: list[Problem]) -> dict[str, str] | None:
    if not isinstance(value, dict):
        raise ValueError("must be an object")
    pairs: dict[str, str] = {}
    for key, item in value.items():
        if len(pairs) == MAX_PAIRS:
            problems.append(Problem(name, f"must have at most {MAX_PAIRS} keys", "repaired"))
            break
        if item is None or item == "":
            continue
        if key == "" or isinstance(item, dict | list):
            problems.append(Problem(name, "must map names to text", "repaired"))
            continue
        text = json.dumps(item) if isinstance(item, bool) else item
        pairs[clean_text(name, key, problems, MAX_KEY)] = clean_text(name, text, problems)
    return pairs or None


def _derive(task: Task) -> None:
    for name in _BILLED_BY:
        if (text := getattr(task, name)) and not text.isascii():
            setattr(task, name, clean_text("", one_spelling(text), []) or None)
    if task.recipe and not task.recipe.isspace():
        task.recipe_as_sent = task.recipe_as_sent or task.recipe
        task.recipe, family = parse_recipe(task.recipe)
        task.family = task.family or family
        task.family_stated = task.family != family
    else:
        task.recipe = task.recipe_as_sent = task.family = None
        task.family_stated = False
    if task.status_basis and ASSUMED_STATUSES[task.status_basis] != task.status:
        task.status_basis = None
    if task.input_bases is None and task.input_reads is None:
        task.input_estimated = False
    for name in _ZERO_IS_UNKNOWN if 0 in _maybe_zero(task) else ():
        if getattr(task, name) == 0:
            setattr(task, name, None)
    if task.peak_memory_bytes is None:
        task.peak_method = None
    if task.input_bytes is not None or task.input_bases is not None:
        task.input_basis = task.input_basis or "declared"
    else:
        task.input_basis = None
    if task.input_format:
        # A few letters are longer in lower case.
        lowered = clean_text("input_format", task.input_format.lower(), [])
        task.input_format = lowered.strip().lstrip(".") or None
    if task.cpu_cores is None and task.cpu_seconds is not None and task.runtime_seconds:
        cores = task.cpu_seconds / task.runtime_seconds
        task.cpu_cores = cores if cores <= 1e7 else None
    if task.status == "running" and not task.interim_at and gpu_use_as_of(task):
        task.interim_at = task.alive_at or task.started_at or EARLIEST
    finished = task.finished_at
    task.clock_suspect = finished is not None and not (
        EARLIEST <= finished <= datetime.now(UTC) + CLOCK_TOLERANCE
    )


def gpu_values(block: Any, problems: list[Problem]) -> dict[str, Any]:
    """Spread a `gpuMetrics` block over the task's `gpu_` fields."""
    values: dict[str, Any] = {}
    unknown = {}
    for key, value in _block("gpuMetrics", block, problems).items():
        if (name := GPU_FIELDS.get(key)) is None:
            unknown[key] = value
        elif type(value) is float and isinstance(FIELD_TYPES[name], inspect.IntType):
            values[name] = round(value) if math.isfinite(value) else value
        else:
            values[name] = value
    if unknown:
        values["gpu_extra"] = json_pairs("gpuMetrics", unknown, problems)
    return values


def json_pairs(field: str, block: Any, problems: list[Problem]) -> dict[str, str] | None:
    """Keep an object of unknown shape, each value as JSON text, within `MAX_EXTRA_BYTES`."""
    pairs: dict[str, str] = {}
    room = MAX_EXTRA_BYTES
    causes = []
    for key, value in sorted(_block(field, block, problems).items()):
        if value is None:
            continue
        try:
            text = json.dumps(value, allow_nan=False, sort_keys=True, ensure_ascii=False)
        except (ValueError, RecursionError):
            causes.append("must hold only finite numbers")
            continue
        size = len(key) + len(text)
        if not key or _UNSTORABLE.search(key + text) or "\\u0000" in text:
            causes.append("must not hold NUL, a lone surrogate or an empty key")
        elif size > room or len(text) > MAX_TEXT or len(key) > MAX_KEY or len(pairs) == MAX_PAIRS:
            cause = f"unknown keys must fit {MAX_EXTRA_BYTES} characters, {MAX_TEXT} for each"
            causes.append(cause)
        else:
            pairs[key] = text
            room -= size
    problems += (Problem(field, cause, "repaired") for cause in dict.fromkeys(causes))
    return pairs or None


def _block(field: str, block: Any, problems: list[Problem]) -> dict[str, Any]:
    if not isinstance(block, dict | None):
        problems.append(Problem(field, "must be an object or null"))
    return block if isinstance(block, dict) else {}


# Why a failed task ended, where its source gives only an exit code and some figures.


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
