"""Tasks in our own shape, as posted to `/api/v1/tasks` and as listed or exported."""

from __future__ import annotations

import difflib
import uuid
from typing import Any, NamedTuple

from app.model.batch import Problem
from app.model.task import DEFAULT_SOURCE, FIELDS, GPU_FIELDS, SLOTS, STATUSES, Rank, Task
from app.model.wire import STORE_FIELDS
from app.sources.common.decoding import BadInput, TooLarge, decode_json_values
from app.sources.common.ending import infer_ending
from app.sources.common.fields import build_task, gpu_values, json_pairs
from app.sources.nextflow import tower_task

MAX_TASKS = 10_000

PLAIN_FIELDS = frozenset(
    name for name in FIELDS if not name.startswith("gpu_") and name != "resource_allocation"
)
_KNOWN = PLAIN_FIELDS | {"gpuMetrics", "resource_allocation", "rank", "ranks"}
# These are ours to set. They pass in silence so that a listed task can be posted back.
_KNOWN |= {*STORE_FIELDS, "duplicate_of"}
_TOWER_ONLY = tower_task.TOWER_KEYS - _KNOWN
_TOWER_SIGNS = frozenset(("process", "peakRss", "taskId", "workdir", "realtime"))
_WIRE_NAMES = {field: f"gpuMetrics.{key}" for key, field in GPU_FIELDS.items()}
_RANKS = {rank.name.lower(): rank for rank in Rank}


class ItemProblem(NamedTuple):
    item: int
    field: str
    cause: str


class Posted(NamedTuple):
    tasks: list[Task]  # the items that have no error
    errors: list[ItemProblem]
    warnings: list[ItemProblem]


def read_posted(body: bytes) -> Posted:
    """Read an object, an array or NDJSON. Items count from 0."""
    values = decode_json_values(body, MAX_TASKS)
    if not values:
        raise BadInput('The body is empty. Send a task, such as {"recipe": "-a velvet"}.')
    if len(values) == 1 and isinstance(values[0], BadInput):
        raise values[0]
    items = [item for value in values for item in (value if type(value) is list else (value,))]
    if len(items) > MAX_TASKS:
        raise TooLarge(f"A request may hold at most {MAX_TASKS} tasks. Split it, or import it.")
    posted = Posted([], [], [])
    warned: set[str] = set()
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            cause = str(item) if isinstance(item, BadInput) else "must be a JSON object"
            posted.errors.append(ItemProblem(index, "", cause))
            continue
        problems: list[Problem] = []
        task = read_item(item, problems)
        posted.errors.extend(ItemProblem(index, p.field, p.cause) for p in problems)
        if not problems:
            posted.tasks.append(task)
        for key in sorted(unknown_keys(item) - warned)[: 100 - len(warned)]:
            warned.add(key)
            posted.warnings.append(_unknown(index, key))
    return posted


def read_item(
    item: dict[str, Any],
    problems: list[Problem],
    *,
    fallback_id: str | None = None,
    source: str = DEFAULT_SOURCE,
) -> Task:
    """One task. It may use Tower's keys beside ours; where both speak, ours hold."""
    found: list[Problem] = []
    ours = {key: value for key, value in item.items() if key in PLAIN_FIELDS and value is not None}
    tower = _is_tower_shaped(item)
    values: dict[str, Any]
    if tower:
        values = _tower_values(item, ours, found)
    else:
        values = ours | gpu_values(item.get("gpuMetrics"), found)
    if (granted := item.get("resource_allocation")) is not None:
        values["resource_allocation"] = json_pairs("resource_allocation", granted, found)
    values["id"] = _given_id(values.get("id"), found) or fallback_id or str(uuid.uuid4())
    _add_ranks(values, item, found)

    task = build_task(values, found)
    if task.recipe is None and not any(problem.field == "recipe" for problem in found):
        found.append(Problem("recipe", "is required"))
    _add_defaults(task, values, source)
    if "status_inferred" not in item:
        (tower_task.settle_status if tower else infer_ending)(task)
    for problem in found:
        theirs = tower and problem.field not in item
        field = tower_task.tower_name(problem.field) if theirs else problem.field
        problems.append(Problem(_WIRE_NAMES.get(field, field), problem.cause, task=task.id))
    return task


def _add_defaults(task: Task, given: dict[str, Any], source: str) -> None:
    """Fill in what the sender left out, at a rank that any stated value beats."""
    assumed = []
    if task.source is None:
        task.source = source
        assumed.append("source")
    if task.cpu_cores is not None and "cpu_cores" not in given and task.rank < Rank.AGENT:
        assumed.append("cpu_cores")
    if task.status is None and task.exit_code:
        task.status = "failed"
        assumed.append("status")
    elif task.status is None:
        ended = (task.exit_code, task.finished_at, task.runtime_seconds) != (None, None, None)
        task.status, task.status_basis = "succeeded", "end" if ended else "default"
    if assumed:
        task.ranks = (task.ranks or {}) | dict.fromkeys(assumed, Rank.INFERRED)


def unknown_keys(item: dict[str, Any]) -> set[str]:
    unknown = item.keys() - _KNOWN
    return unknown - _TOWER_ONLY if unknown and _is_tower_shaped(item) else unknown


def _is_tower_shaped(item: dict[str, Any]) -> bool:
    return not _TOWER_SIGNS.isdisjoint(item)


def _tower_values(
    item: dict[str, Any], ours: dict[str, Any], problems: list[Problem]
) -> dict[str, Any]:
    if str(ours.get("status")) in STATUSES:
        item = item | {"status": None}
    else:
        ours.pop("status", None)
    values = tower_task.tower_values(item, problems)
    if "input_bytes" in ours:
        values.pop("input_basis", None)
    run = ours.get("run")
    key = tower_task.task_id(item, run if isinstance(run, str) else None)
    # Platform's exports carry a row number as `id`, which says nothing outside that Platform.
    if key and not isinstance(ours.get("id"), str):
        ours["id"] = key
    return values | ours


def _given_id(value: Any, problems: list[Problem]) -> str | None:
    if isinstance(value, str):
        return value if value.strip() else None
    if type(value) is int and abs(value) < 10**30:
        return str(value)
    if value is not None:
        problems.append(Problem("id", "must be text or a whole number"))
    return None


def _add_ranks(values: dict[str, Any], item: dict[str, Any], problems: list[Problem]) -> None:
    words = ", ".join(_RANKS)
    if (rank := item.get("rank")) is not None:
        if str(rank) in _RANKS:
            values["rank"] = _RANKS[rank]
        else:
            problems.append(Problem("rank", f"must be one of {words}"))
    if (ranks := item.get("ranks")) is not None:
        if isinstance(ranks, dict) and all(
            k in SLOTS and str(v) in _RANKS for k, v in ranks.items()
        ):
            values["ranks"] = values.get("ranks", {}) | {k: _RANKS[v] for k, v in ranks.items()}
        else:
            problems.append(Problem("ranks", f"must map task fields to one of {words}"))


def _unknown(index: int, key: str) -> ItemProblem:
    name = key[:64].encode(errors="replace").decode().replace("\x00", "?")
    close = difflib.get_close_matches(name.lower(), sorted(_KNOWN), n=1, cutoff=0.7)
    hint = f"; did you mean {close[0]}?" if close else ""
    return ItemProblem(index, name, f"is not a known field and was ignored{hint}")
