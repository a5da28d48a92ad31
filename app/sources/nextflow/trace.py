"""Nextflow's trace file (`-with-trace`), with default or raw values and any columns."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import Any

import msgspec

from app.model.batch import Problem
from app.model.task import Rank, Task
from app.sources.common.cells import MISSING, Cells
from app.sources.common.columns import Column, mapped_columns, own_column, read_columns, unread
from app.sources.common.fields import build_task
from app.sources.common.options import ASSUMED_UTC, Options, assumed, at_line, skipped
from app.sources.common.row_ids import RowIds
from app.sources.common.table import Header, Layout, Row, read_rows
from app.sources.common.text import Text
from app.sources.nextflow import tower_task

_TEXTS = {
    name: name
    for name in ("hash", "name", "process", "tag", "status", "workdir", "queue", "hostname")
} | {"native_id": "nativeId", "accelerator_type": "acceleratorType"}
_NUMBERS = {name: name for name in ("exit", "attempt", "cpus", "accelerator")} | {"%cpu": "pcpu"}
_SIZES = {name: name for name in ("rss", "rchar", "wchar", "memory")} | {"peak_rss": "peakRss"}
_DURATIONS = ("duration", "realtime", "time")
_TIMES = ("submit", "start", "complete")
_SIGNS = {"task_id", "hash", "native_id", "realtime", "%cpu", "peak_rss", "peak_vmem", "rchar"}
_SIGNS |= {"workdir", "process"}
_EXTRAS = ("input_bytes", "input_bases", "input_reads", "input_format")

_FIGURE = re.compile(r"-|\d[\d.,: TZ+-]*(?:[A-Za-z%]{1,2}(?: \d[\d.]*[a-z]{1,2})*)?").fullmatch
_WORD = re.compile(r"\S*").fullmatch
_FIGURES = (*_NUMBERS, *_SIZES, *_DURATIONS, *_TIMES, "%mem", "disk", "vmem", "peak_vmem")


def is_header(columns: list[str]) -> bool:
    signs = _SIGNS.intersection(columns)
    named = "name" in columns or "process" in columns
    return "recipe" not in columns and len(signs) >= (1 if named and signs != {"process"} else 2)


_LAYOUT = Layout(
    is_header,
    checks=dict.fromkeys(_FIGURES, _FIGURE)
    | dict.fromkeys(("queue", "hostname", "scratch", "accelerator_type"), _WORD)
    | {
        "task_id": str.isdigit,
        "hash": re.compile(r"-|[0-9a-f]{2}/[0-9a-f]{6}").fullmatch,
        "status": tower_task.STATUSES.__contains__,
        "native_id": re.compile(r"[\w.\[\]:/-]+").fullmatch,
        "process": re.compile(r"[\w:]+").fullmatch,
        "name": re.compile(r"[\w:]+(?: \(.*\))?").fullmatch,
        "error_action": re.compile(r"-|[A-Z]+").fullmatch,
    },
    loose=("name", "tag", "module", "cpu_model", "script", "env"),
    multiline=("script", "env"),
)


def read_trace(text: Text, header: Header, options: Options) -> Iterator[Task | Problem]:
    rows = read_rows(text, header, _LAYOUT)
    yield from read_tasks(rows, Cells(options, header.separator), options)
    yield from unread(header.columns, (*_TEXTS, *_NUMBERS, *_EXTRAS), options)
    if "rss" in header.columns and "peak_rss" not in header.columns:
        cause = "the file has no peak_rss, so rss was taken, as Nextflow wrote it before 19.04"
        yield assumed(None, cause, "peak_memory_bytes")


def read_tasks(
    rows: Iterable[Row | Problem], cells: Cells, options: Options, run: str | None = None
) -> Iterator[Task | Problem]:
    """Rows have the cells of a trace file."""
    ids, columns = RowIds(), _columns(cells)
    extras = [column for name in _EXTRAS if (column := own_column(name, cells))]
    extras += mapped_columns(options, cells)
    local_times = False
    for row in rows:
        if isinstance(row, Problem):
            yield row
            continue
        given = {name: cell for name, cell in row.cells.items() if cell != "-"}
        problems: list[Problem] = []
        raw = _tower_task(read_columns(columns, given, problems))
        if not (raw.get("name") or raw.get("process") or options.recipe):
            yield skipped(row.line, "the row has no name or process; give a recipe")
            continue
        if raw["status"].upper() not in tower_task.STATUSES:
            yield skipped(row.line, f"status must be one of {', '.join(tower_task.STATUSES)}")
            continue
        fallback = None if tower_task.task_id(raw, run) else ids.next(given)
        rank = Rank.ROUNDED if _is_rounded(given) else Rank.EXACT
        task = tower_task.read_task(raw, problems, run=run, rank=rank, fallback_id=fallback)
        yield with_options(task, read_columns(extras, given, problems), options, problems)
        yield from at_line(row.line, problems)
        local_times = local_times or any(":" in given.get(name, "") for name in _TIMES)
    if local_times and not options.timezone:
        yield ASSUMED_UTC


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
    return build_task(msgspec.structs.asdict(task) | extra, problems)


def _columns(cells: Cells) -> list[Column]:
    def milliseconds(text: str) -> float:
        return round(cells.seconds(text, 0.001) * 1000, 3)

    kinds: list[tuple[dict[str, str], Callable[[str], Any]]] = [
        (_TEXTS, str),
        (_NUMBERS, cells.number),
        (_SIZES, cells.size),
        ({name: name for name in _DURATIONS}, milliseconds),
        ({name: name for name in _TIMES}, cells.time),
    ]
    return [Column(name, key, read) for keys, read in kinds for name, key in keys.items()]


def _tower_task(raw: dict[str, Any]) -> dict[str, Any]:
    """Work out what the chosen columns leave out."""
    if "name" not in raw and "process" in raw and "tag" in raw:
        raw["name"] = f"{raw['process']} ({raw['tag']})"
    if raw.get("status", "-").lower() in MISSING:
        raw["status"] = "FAILED" if raw.get("exit") else "COMPLETED"
    for start, span in (("submit", "duration"), ("start", "realtime")):
        known = start in raw and raw[start].year < 9000 and 0 <= raw.get(span, -1) < 1e11
        if known and "complete" not in raw:
            raw["complete"] = raw[start] + timedelta(milliseconds=raw[span])
    return raw


def _is_rounded(cells: dict[str, str]) -> bool:
    """Whether any figure is formatted. Raw ones are digits, with `.0` after a data frame."""
    names = (*_SIZES, *_DURATIONS, *_TIMES)
    return not all(cells.get(name, "0").removesuffix(".0").isdigit() for name in names)
