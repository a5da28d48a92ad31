"""Columns under our own field names, or mapped to them, with the units that their names carry."""

from __future__ import annotations

import difflib
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from msgspec import inspect

from app.model.batch import Problem
from app.model.task import FIELD_TYPES, FIELDS, GPU_FIELDS
from app.sources.common.cells import MISSING, Cells
from app.sources.common.decoding import BadInput
from app.sources.common.options import Options, assumed
from app.sources.common.table import fold

_SIZE_UNITS = {"bytes": 1, "b": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("b", "ib")
}
_TIME_UNITS = {"seconds": 1, "s": 1, "sec": 1, "ms": 0.001, "minutes": 60, "min": 60}
_TIME_UNITS |= {"hours": 3600, "h": 3600}
_OBJECTS = ("labels", "resource_allocation", "gpu_extra", "gpuMetrics", "ranks")
_NOT_MAPPED = (*_OBJECTS, "rank", "received_at")
_WORTH_MAPPING = (
    *("recipe", "pipeline", "peak_memory_bytes", "requested_memory_bytes", "runtime_seconds"),
    *("input_bytes", "input_bases", "input_reads", "input_format"),
)
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Column(NamedTuple):
    name: str  # as folded in the file
    field: str  # a label's is `labels.KEY`
    read: Callable[[str], Any]


def _spellings() -> dict[str, str]:
    names = {fold(name): name for name in (*FIELDS, *_OBJECTS, "rank", "received_at")}
    names |= {f"gpumetrics.{key}": field for key, field in GPU_FIELDS.items()}
    for field in FIELDS:
        stem, _, unit = field.rpartition("_")
        units = {"bytes": _SIZE_UNITS, "seconds": _TIME_UNITS}.get(unit, ())
        for each in ("input", "input_size") if stem == "input" else (stem,):
            names |= {f"{each}_{other}": field for other in units}
    return names | {
        "workflow": "pipeline",
        "input_size": "input_bytes",
        "peak_memory": "peak_memory_bytes",
        "requested_memory": "requested_memory_bytes",
        "runtime": "runtime_seconds",
        "submit_ms": "submitted_at",
        "start_ms": "started_at",
        "complete_ms": "finished_at",
    }


SPELLINGS = _spellings()


def field_of(name: str) -> str | None:
    return name if name.startswith("labels.") and name != "labels." else SPELLINGS.get(name)


def mapped_columns(options: Options, cells: Cells) -> list[Column]:
    columns = []
    for ours, theirs in options.columns.items():
        field = ours if ours.startswith("labels.") else field_of(fold(ours))
        if field is None or field in _NOT_MAPPED:
            close = difflib.get_close_matches(fold(ours), FIELDS, n=1)
            hint = f" Did you mean {close[0]}?" if close and field is None else ""
            raise BadInput(
                f"map names {ours[:64]}, which is not a task field that can be mapped.{hint}"
            )
        # In `peak_memory_bytes=mem_gb` the file's own name gives the unit.
        unit = fold(ours).rpartition("_")[2]
        if unit in ("bytes", "seconds") or unit not in _SIZE_UNITS | _TIME_UNITS:
            unit = fold(theirs).rpartition("_")[2]
        columns.append(Column(fold(theirs), field, _reader(field, unit, cells)))
    return columns


def require_mapped(options: Options, names: Collection[str]) -> None:
    for theirs in options.columns.values():
        if fold(theirs) not in names:
            raise BadInput(f"map names the column {theirs[:64]}, which the file does not have.")


def unread(names: Collection[str], read: Collection[str], options: Options) -> Iterator[Problem]:
    """Name the columns that `map` could use, but that a format's reader passes over."""
    mapped = {fold(name) for name in options.columns.values()}
    for name in names:
        if (field := field_of(name)) in _WORTH_MAPPING and name not in read and name not in mapped:
            yield assumed(None, f"was left out; to use it, map {field}={name}", name)


def own_column(name: str, cells: Cells) -> Column | None:
    field = field_of(name)
    return Column(name, field, _reader(field, name.rpartition("_")[2], cells)) if field else None


def read_columns(
    columns: Collection[Column], row: Mapping[str, str], problems: list[Problem]
) -> dict[str, Any]:
    """Values by field. Of two columns for one field the later holds."""
    values: dict[str, Any] = {}
    for name, field, read in columns:
        if (text := row.get(name)) is None or (read is not str and text.lower() in MISSING):
            continue
        try:
            if field.startswith("labels."):
                values["labels"] = values.get("labels", {}) | {field[len("labels.") :]: text}
            else:
                values[field] = read(text)
        except ValueError as error:
            problems.append(Problem(field, str(error)))
    return values


def _reader(field: str, unit: str, cells: Cells) -> Callable[[str], Any]:
    kind = FIELD_TYPES.get(field)
    if field in _OBJECTS:
        return _object
    if field.startswith("labels."):
        return str
    if field.endswith("_bytes"):
        return partial(cells.size, unit=_SIZE_UNITS.get(unit, 1))
    if field.endswith("_seconds"):
        return partial(cells.seconds, unit=_TIME_UNITS.get(unit, 1))
    if field.endswith("_at"):
        return cells.time
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        return cells.number
    if isinstance(kind, inspect.LiteralType):
        return str.lower
    return _truth if isinstance(kind, inspect.BoolType) else str


def _truth(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise ValueError("must be true or false")
    return _TRUTH[text.lower()]


def _object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    return value
