"""Nextflow's trace records: the trace file, with any columns, and the execution report."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import chain
from typing import Any

from app.model.batch import Problem, Run
from app.model.task import Rank, Task
from app.sources.common.clocks import is_local_time, settle_clock_change
from app.sources.common.columns import (
    MISSING,
    Cells,
    Column,
    mapped_columns,
    own_column,
    read_columns,
    unread_columns,
)
from app.sources.common.decoding import BadInput
from app.sources.common.json_records import Record, read_list
from app.sources.common.options import ASSUMED_UTC, Options, assumed, at_line, skipped
from app.sources.common.table import Header, Layout, Row, RowIds, read_rows
from app.sources.common.text import Text
from app.sources.nextflow import seqera, tower

_TEXTS = {
    name: name
    for name in ("hash", "name", "process", "tag", "status", "workdir", "queue", "hostname")
} | {"native_id": "nativeId", "accelerator_type": "acceleratorType", "error_action": "errorAction"}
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
        "status": tower.STATUSES.__contains__,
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
    yield from _read_tasks(rows, Cells(options, header.separator), options)
    yield from unread_columns(header.columns, (*_TEXTS, *_NUMBERS, *_EXTRAS), options)
    if "rss" in header.columns and "peak_rss" not in header.columns:
        cause = "the file has no peak_rss, so rss was taken, as Nextflow wrote it before 19.04"
        yield assumed(None, cause, "peak_memory_bytes")


def _read_tasks(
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
        raw = read_columns(columns, given, problems)
        if options.timezone and _has_local_times(given):
            _settle_clock_change(raw, options)
        raw = _tower_task(raw)
        if not (raw.get("name") or raw.get("process") or options.recipe):
            yield skipped(row.line, "the row has no name or process; give a recipe")
            continue
        if raw["status"].upper() not in tower.STATUSES:
            yield skipped(row.line, f"status must be one of {', '.join(tower.STATUSES)}")
            continue
        fallback = None if tower.task_id(raw, run) else ids.next(given)
        rank = Rank.ROUNDED if _is_rounded(given) else Rank.EXACT
        task = tower.read_task(raw, problems, run=run, rank=rank, fallback_id=fallback)
        yield tower.with_options(task, read_columns(extras, given, problems), options, problems)
        yield from at_line(row.line, problems)
        local_times = local_times or _has_local_times(given)
    if local_times and not options.timezone:
        yield ASSUMED_UTC


def _has_local_times(cells: dict[str, str]) -> bool:
    return any(is_local_time(cells.get(name, "")) for name in _TIMES)


def _settle_clock_change(raw: dict[str, Any], options: Options) -> None:
    names = dict(zip(("submitted_at", "started_at", "finished_at"), _TIMES, strict=True))
    times = {field: raw[name] for field, name in names.items() if name in raw}
    settle_clock_change(times, options.zone, raw.get("realtime", 0) / 1000)
    raw.update((names[field], moment) for field, moment in times.items())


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


# Nextflow's `execution_report.html`, which holds every task's trace record with raw values.


_TITLE = re.compile(r"<title>[^<]{0,300}Nextflow (?:Workflow )?Report", re.IGNORECASE)
_DATA = re.compile(r'window\.data\s*=\s*\{\s*"trace"\s*:\s*(?=\[|null)')
_OVERLAP = 2**14
# The run, under the names of the Tower protocol.
_FACTS = {
    "runName": re.compile(r"<title>\[([^]<]{1,200})\]"),
    "sessionId": re.compile(r"Workflow session</dt>\s*<dd[^>]*><code>([\w-]{1,64})<"),
    "status": re.compile(r"Workflow execution completed (successfully|unsuccessfully)"),
    "stubRun": re.compile(r'class="nfcommand"><code>[^<]*? (-stub)(?:-run)?[ <]'),
}
_WORDS = {"successfully": "SUCCEEDED", "unsuccessfully": "FAILED", "-stub": "true"}


def is_report(head: str) -> bool:
    return bool(_TITLE.search(head))


def read_report(text: Text, options: Options) -> Iterator[Task | Run | Problem]:
    chunks = text.chunks()
    workflow, line, start = _find_data(chunks)
    if start.startswith("null"):
        raise BadInput(
            "This Nextflow report lists no tasks, as happens above 10,000 of them. "
            "Import the run's trace file instead."
        )
    run = seqera.read_run(workflow, options) if "sessionId" in workflow else None
    if run:
        yield run
    records = read_list(_as_json(chain([start], chunks)), line)
    rows = (record if isinstance(record, Problem) else _row(record) for record in records)
    for item in _read_tasks(rows, Cells(options), options, run.id if run else None):
        yield seqera.with_run(item, run) if isinstance(item, Task) else item


def _find_data(chunks: Iterator[str]) -> tuple[dict[str, Any], int, str]:
    """What the page says of its run, and the line and text at which its tasks start."""
    workflow: dict[str, Any] = {}
    line, window = 1, ""
    for chunk in chunks:
        line += window.count("\n", 0, max(len(window) - _OVERLAP, 0))
        window = window[-_OVERLAP:] + chunk
        for name, pattern in _FACTS.items():
            if name not in workflow and (fact := pattern.search(window)):
                workflow[name] = _WORDS.get(fact[1], fact[1])
        if data := _DATA.search(window):
            return workflow, line + window.count("\n", 0, data.end()), window[data.end() :]
    raise BadInput("This Nextflow report has no data, so it may be cut off.")


def _as_json(chunks: Iterator[str]) -> Iterator[str]:
    """The data is JavaScript, which differs from JSON in writing an apostrophe as `\\'`."""
    unfinished = ""
    for chunk in chunks:
        text = (unfinished + chunk).replace("\\\\", "\\u005c").replace("\\'", "'")
        unfinished = "\\" if text.endswith("\\") else ""
        yield text.removesuffix("\\")


def _row(record: Record) -> Row:
    cells = {k: v for k, v in record.value.items() if k not in ("script", "env")}
    return Row(record.line, {k: str(v) for k, v in cells.items() if v and isinstance(v, str | int)})
