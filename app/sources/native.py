"""Tasks under our own field names, as posted to `/api/v1/tasks`, listed or exported."""

from __future__ import annotations

import difflib
import uuid
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from app.model.batch import Batch, Problem
from app.model.task import (
    DEFAULT_SOURCE,
    FIELDS,
    GPU_FIELDS,
    SLOTS,
    STATUSES,
    STORE_FIELDS,
    Rank,
    Task,
    nextflow_run_id,
)
from app.sources.common.columns import TIMES, Cells, Column, field_of, read_columns
from app.sources.common.decoding import MAX_TASKS, BadInput, TooLarge, decode_json_values
from app.sources.common.fields import build_task, gpu_values, infer_ending, json_pairs
from app.sources.common.json_records import Record
from app.sources.common.options import Options, Skip, assumed, read_each
from app.sources.common.table import Layout, Row, RowIds, Table, fold
from app.sources.nextflow import tower
from app.support.tabular import FORMULA_STARTS

PLAIN_FIELDS = frozenset(
    name for name in FIELDS if not name.startswith("gpu_") and name != "resource_allocation"
)
_REQUIRED = "is required"
_KNOWN = PLAIN_FIELDS | {"gpuMetrics", "resource_allocation", "rank", "ranks"}
# These are ours to set. They pass in silence so that a listed task can be posted back.
_KNOWN |= {*STORE_FIELDS, "duplicate_of"}
_TOWER_ONLY = tower.TOWER_KEYS - _KNOWN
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
        for key in sorted(_unknown_keys(item) - warned)[: 100 - len(warned)]:
            warned.add(key)
            posted.warnings.append(_unknown(index, key))
    return posted


def read_plugin_report(body: dict[str, Any], workspace: str) -> Batch:
    """A report of nf-taskgauge: the Tower protocol's, with our own fields added.

    Each is whole in itself, so that one sent days later by another run needs no earlier call. The
    run and its tasks get the ids that `-with-tower` gives them, so they count once.
    """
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
        batch.problems += (replace(problem, run=run) for problem in problems)
    return batch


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
    is_tower = _is_tower_shaped(item)
    values: dict[str, Any]
    if is_tower:
        values = _tower_values(item, ours, found)
    else:
        values = ours | gpu_values(item.get("gpuMetrics"), found)
    if (granted := item.get("resource_allocation")) is not None:
        values["resource_allocation"] = json_pairs("resource_allocation", granted, found)
    values["id"] = _given_id(values.get("id"), found) or fallback_id or str(uuid.uuid4())
    _add_ranks(values, item, found)

    task = build_task(values, found)
    if task.recipe is None and not any(problem.field == "recipe" for problem in found):
        found.append(Problem("recipe", _REQUIRED))
    _add_defaults(task, values, source)
    if "status_inferred" not in item:
        (tower.settle_status if is_tower else infer_ending)(task)
    for problem in found:
        theirs = is_tower and problem.field not in item
        field = tower.tower_name(problem.field) if theirs else problem.field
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


def _unknown_keys(item: dict[str, Any]) -> set[str]:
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
    values = tower.tower_values(item, problems)
    if "input_bytes" in ours:
        values.pop("input_basis", None)
    run = ours.get("run")
    key = tower.task_id(item, run if isinstance(run, str) else None)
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


# Tables and NDJSON with our own field names, exports among them.


_MEASURES = ("peak_memory_bytes", "runtime_seconds", "input_bytes", "input_bases")
_SPAN = ("started_at", "finished_at")
_TOTALS = ("total", "totals", "grand_total", "subtotal")
_GPU_KEYS = {field: key for key, field in GPU_FIELDS.items()}
_OTHER_WORDS = {
    "completed": "succeeded",
    "success": "succeeded",
    "ok": "succeeded",
    "done": "succeeded",
    "error": "failed",
    "oom": "out_of_memory",
    "timeout": "timed_out",
    "canceled": "cancelled",
    "aborted": "cancelled",
}


def is_header(columns: list[str]) -> bool:
    fields = set(map(field_of, columns)) - {None}
    return not fields.isdisjoint(_MEASURES) or ("recipe" in fields and len(fields) > 1)


def is_record(value: dict[str, Any]) -> bool:
    return "recipe" in value or not value.keys().isdisjoint(_MEASURES)


def read_table(table: Table, options: Options) -> Iterator[Task | Problem]:
    cells, ids = Cells(options, table.separator), RowIds()
    taken = {column.name for column in cells.mapped}
    own = [cells.own_column(name) for name in table.columns if name not in taken]
    if not any(c and c.field == "recipe" for c in (*own, *cells.mapped)) and not options.recipe:
        raise BadInput("The table has no recipe column. Map one (recipe=COLUMN) or set recipe.")
    exported = "received_at" in table.columns and "ranks" in table.columns
    layout = Layout(lambda names: _is_later_header(names, taken), exact=exported)
    columns = list(cells.mapped)

    def with_new_columns(rows: Iterator[Row | Problem]) -> Iterator[Row | Problem]:
        """A later header may bring more, and one that is always empty needs no note."""
        seen = set(taken)
        for row in rows:
            names = row.cells if isinstance(row, Row) else {}
            for name in [name for name in names if name not in seen]:
                seen.add(name)
                if column := cells.own_column(name):
                    columns.insert(len(columns) - len(cells.mapped), column)
                elif name not in (*STORE_FIELDS, "duplicate_of") and len(seen) < 50:
                    yield assumed(None, "is not a task field and was left out; map it", name)
            yield row

    def read(row: Row, problems: list[Problem]) -> Task:
        given = {name: _unguard(cell) for name, cell in row.cells.items()}
        item = _item(read_columns(columns, given, problems))
        if options.timezone:
            times = (given.get(c.name, "") for c in columns if c.field in _SPAN)
            cells.settle_times(item, times, item.get("runtime_seconds"))
        if not exported and fold(item.get("recipe", "")) in _TOTALS:
            raise Skip("a row of totals")
        return _read_imported(item, None if "id" in item else ids.next(given), options, problems)

    return read_each(with_new_columns(table.rows(layout)), read)


def _is_later_header(names: list[str], mapped: set[str]) -> bool:
    if mapped:
        return mapped.issubset(names)
    return is_header(names) and sum(field_of(name) is not None for name in names) > 1


def read_json(records: Iterator[Record | Problem], options: Options) -> Iterator[Task | Problem]:
    cells, ids = Cells(options), RowIds()
    time_columns = [Column(name, name, cells.time) for name in TIMES]

    def read(record: Record, problems: list[Problem]) -> Task:
        item = record.value
        key = None if str(item.get("id") or "").strip() else ids.next(item)
        if cells.mapped:
            item = item | _item(read_columns(cells.mapped, record.cells, problems))
        if options.timezone:
            texts = {name: item[name] for name in TIMES if isinstance(item.get(name), str)}
            times = read_columns(time_columns, texts, problems)
            seconds = item.get("runtime_seconds", 0)
            is_usable = isinstance(seconds, int | float) and abs(seconds) < 1e12
            cells.settle_times(times, texts.values(), seconds if is_usable else None)
            item = item | dict.fromkeys(texts) | times
        return _read_imported(item, key, options, problems)

    return read_each(records if cells.mapped else _noting_unknown_keys(records), read)


def _noting_unknown_keys(records: Iterator[Record | Problem]) -> Iterator[Record | Problem]:
    warned: set[str] = set()
    for record in records:
        if isinstance(record, Record) and len(warned) < 50:
            for name in sorted(_unknown_keys(record.value) - warned):
                warned.add(name)
                yield assumed(None, "is not a task field and was left out", fold(name))
        yield record


def _unguard(cell: str) -> str:
    """Take off the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return cell[1:] if cell[0] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell


def _item(values: dict[str, Any]) -> dict[str, Any]:
    """Flat values in the shape of a posted task."""
    for field in _GPU_KEYS.keys() & values.keys():
        values["gpuMetrics"] = values.get("gpuMetrics", {}) | {_GPU_KEYS[field]: values.pop(field)}
    if "status" in values:
        values["status"] = _OTHER_WORDS.get(values["status"], values["status"])
    return values


def _read_imported(
    item: dict[str, Any], key: str | None, options: Options, problems: list[Problem]
) -> Task:
    exported = isinstance(item.get("received_at"), str | datetime) and key is None
    recipe = item.get("recipe")
    named = options.match_recipe(recipe if isinstance(recipe, str) else None)
    if named or (options.recipe and not recipe and "process" not in item):
        item = item | {"recipe": named or options.recipe, "recipe_as_sent": None, "family": None}
    defaults = {"pipeline": options.pipeline, "input_basis": options.basis}
    item = item | {name: value for name, value in defaults.items() if value and not item.get(name)}
    task = read_item(item, problems, fallback_id=key, source="file")
    if exported:  # what was unknown stays unknown
        problems[:] = [problem for problem in problems if problem.cause != _REQUIRED]
        if not item.get("status"):
            task.status = task.status_basis = None
        task.cpu_cores = task.cpu_cores if item.get("cpu_cores") is not None else None
    # Without its status, a failed task would be counted among the good ones.
    for problem in problems:
        if problem.field == "status" or (problem.field == "recipe" and task.recipe is None):
            raise Skip(f"{problem.field} {problem.cause}")
    return task
