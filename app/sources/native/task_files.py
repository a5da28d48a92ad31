"""Tables and NDJSON with our own field names, exports among them."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from app.model.batch import Problem
from app.model.task import GPU_FIELDS, Task
from app.model.wire import STORE_FIELDS
from app.sources.common.cells import Cells
from app.sources.common.columns import Column, field_of, mapped_columns, own_column, read_columns
from app.sources.common.decoding import BadInput
from app.sources.common.json_records import Record
from app.sources.common.options import Options, assumed, at_line, skipped
from app.sources.common.row_ids import RowIds
from app.sources.common.table import Header, Layout, fold, read_rows
from app.sources.common.text import Text
from app.sources.native import posted
from app.support.tabular import FORMULA_STARTS

_MEASURES = ("peak_memory_bytes", "runtime_seconds", "input_bytes", "input_bases")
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


def read_table(text: Text, header: Header, options: Options) -> Iterator[Task | Problem]:
    cells, ids = Cells(options, header.separator), RowIds()
    mapped = mapped_columns(options, cells)
    taken = {column.name for column in mapped}
    own = [own_column(name, cells) for name in header.columns if name not in taken]
    if not any(c and c.field == "recipe" for c in (*own, *mapped)) and not options.recipe:
        raise BadInput("The table has no recipe column. Map one (recipe=COLUMN) or set recipe.")
    exported = "received_at" in header.columns and "ranks" in header.columns
    layout = Layout(lambda names: _is_later_header(names, taken), exact=exported)
    seen = set(taken)
    columns: list[Column] = list(mapped)
    for row in read_rows(text, header, layout):
        if isinstance(row, Problem):
            yield row
            continue
        for name in [name for name in row.cells if name not in seen]:
            seen.add(name)
            if column := own_column(name, cells):
                columns.insert(len(columns) - len(mapped), column)
            elif name not in (*STORE_FIELDS, "duplicate_of") and len(seen) < 50:
                yield assumed(None, "is not a task field and was left out; map it", name)
        given = {name: _unguard(cell) for name, cell in row.cells.items()}
        problems: list[Problem] = []
        item = _item(read_columns(columns, given, problems))
        if not exported and fold(item.get("recipe", "")) in _TOTALS:
            yield skipped(row.line, "a row of totals")
            continue
        key = None if "id" in item else ids.next(given)
        yield from _read(row.line, item, key, options, problems)


def _is_later_header(names: list[str], mapped: set[str]) -> bool:
    if mapped:
        return mapped.issubset(names)
    return is_header(names) and sum(field_of(name) is not None for name in names) > 1


def read_json(records: Iterator[Record | Problem], options: Options) -> Iterator[Task | Problem]:
    ids, mapped = RowIds(), mapped_columns(options, Cells(options))
    warned: set[str] = set()
    for record in records:
        if isinstance(record, Problem):
            yield record
            continue
        item, problems = record.value, list[Problem]()
        key = None if str(item.get("id") or "").strip() else ids.next(item)
        if mapped:
            texts = {fold(name): str(value) for name, value in item.items() if value is not None}
            item = item | _item(read_columns(mapped, texts, problems))
        elif len(warned) < 50:
            for name in sorted(posted.unknown_keys(item) - warned):
                warned.add(name)
                yield assumed(None, "is not a task field and was left out", fold(name))
        for name in ("submitted_at", "started_at", "finished_at") if options.timezone else ():
            if isinstance(text := item.get(name), str):
                column = Column(name, name, Cells(options).time)
                item = item | {name: None} | read_columns([column], {name: text}, problems)
        yield from _read(record.line, item, key, options, problems)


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


def _read(
    line: int, item: dict[str, Any], key: str | None, options: Options, problems: list[Problem]
) -> Iterator[Task | Problem]:
    exported = isinstance(item.get("received_at"), str | datetime) and key is None
    recipe = item.get("recipe")
    named = options.match_recipe(recipe if isinstance(recipe, str) else None)
    if named or (options.recipe and not recipe and "process" not in item):
        item = item | {"recipe": named or options.recipe, "recipe_as_sent": None, "family": None}
    defaults = {"pipeline": options.pipeline, "input_basis": options.basis}
    item = item | {name: value for name, value in defaults.items() if value and not item.get(name)}
    task = posted.read_item(item, problems, fallback_id=key, source="file")
    if exported:  # what was unknown stays unknown
        problems = [problem for problem in problems if problem.cause != "is required"]
        if not item.get("status"):
            task.status = task.status_basis = None
        task.cpu_cores = task.cpu_cores if item.get("cpu_cores") is not None else None
    # Without its status, a failed task would be counted among the good ones.
    for problem in problems:
        if problem.field == "status" or (problem.field == "recipe" and task.recipe is None):
            yield skipped(line, f"{problem.field} {problem.cause}")
            return
    yield task
    yield from at_line(line, problems)
