"""Nextflow's trace records: the trace file, with any columns, and the execution report."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import chain
from typing import Any

from app.model.batch import Problem, Run
from app.model.task import Rank, Task
from app.sources.common.columns import MISSING, Cells, Column, read_columns
from app.sources.common.decoding import BadInput
from app.sources.common.json_records import Record, read_list
from app.sources.common.options import ASSUMED_UTC, Options, Skip, assumed, read_each
from app.sources.common.table import Layout, Row, RowIds, Table
from app.sources.common.text import Text
from app.sources.nextflow import seqera, tower

_TEXTS = (
    *("hash", "name", "process", "tag", "status", "workdir", "queue", "hostname"),
    *("native_id", "accelerator_type", "error_action"),
)
_NUMBERS = ("exit", "attempt", "cpus", "accelerator", "%cpu")
_SIZES = ("rss", "rchar", "wchar", "memory", "peak_rss")
_DURATIONS = ("duration", "realtime", "time")
_SIGNS = {"task_id", "hash", "native_id", "realtime", "%cpu", "peak_rss", "peak_vmem", "rchar"}
_SIGNS |= {"workdir", "process"}
_EXTRAS = ("input_bytes", "input_bases", "input_reads", "input_format")

_FIGURE = re.compile(r"-|\d[\d.,: TZ+-]*(?:[A-Za-z%]{1,2}(?: \d[\d.]*[a-z]{1,2})*)?").fullmatch
_WORD = re.compile(r"\S*").fullmatch
_FIGURES = (*_NUMBERS, *_SIZES, *_DURATIONS, *tower.TIMES, "%mem", "disk", "vmem", "peak_vmem")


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


def read_trace(table: Table, options: Options) -> Iterator[Task | Problem]:
    cells = Cells(options, table.separator)
    yield from _read_tasks(table.rows(_LAYOUT), cells)
    yield from cells.unread(table.columns, (*_TEXTS, *_NUMBERS, *_EXTRAS))
    if "rss" in table.columns and "peak_rss" not in table.columns:
        cause = "the file has no peak_rss, so rss was taken, as Nextflow wrote it before 19.04"
        yield assumed(None, cause, "peak_memory_bytes")


def _read_tasks(
    rows: Iterable[Row | Problem], cells: Cells, run: Run | None = None
) -> Iterator[Task | Problem]:
    """Rows have the cells of a trace file."""
    options, ids, columns = cells.options, RowIds(), _columns(cells)
    extras = [*filter(None, map(cells.own_column, _EXTRAS)), *cells.mapped]
    run_id = run.id if run else None

    def read(row: Row, problems: list[Problem]) -> Task:
        given = {name: cell for name, cell in row.cells.items() if cell != "-"}
        raw = read_columns(columns, given, problems)
        if not (raw.get("name") or raw.get("process") or options.recipe):
            raise Skip("the row has no name or process; give a recipe")
        if raw.get("status", "-").lower() in MISSING:
            raw["status"] = "FAILED" if raw.get("exit") else "COMPLETED"
        if raw["status"].upper() not in tower.STATUSES:
            raise Skip(f"status must be one of {', '.join(tower.STATUSES)}")
        times = (given.get(name, "") for name in tower.TIMES)
        cells.settle_times(raw, times, raw.get("realtime", 0) / 1000, tower.TIMES)
        _complete(raw)
        fallback = None if tower.task_id(raw, run_id) else ids.next(given)
        rank = Rank.ROUNDED if _is_rounded(given) else Rank.EXACT
        task = tower.read_task(raw, problems, run=run_id, rank=rank, fallback_id=fallback)
        task = tower.with_options(task, read_columns(extras, given, problems), options, problems)
        return seqera.with_run(task, run)

    yield from read_each(rows, read)
    if cells.zone_assumed:
        yield ASSUMED_UTC


def _columns(cells: Cells) -> list[Column]:
    def milliseconds(text: str) -> float:
        return round(cells.seconds(text, 0.001) * 1000, 3)

    kinds: list[tuple[tuple[str, ...], Callable[[str], Any]]] = [
        (_TEXTS, str),
        (_NUMBERS, cells.number),
        (_SIZES, cells.size),
        (_DURATIONS, milliseconds),
        (tower.TIMES, cells.time),
    ]
    return [Column(name, tower.tower_key(name), read) for names, read in kinds for name in names]


def _complete(raw: dict[str, Any]) -> None:
    """Work out what the chosen columns leave out."""
    if "name" not in raw and "process" in raw and "tag" in raw:
        raw["name"] = f"{raw['process']} ({raw['tag']})"
    for start, span in (("submit", "duration"), ("start", "realtime")):
        known = start in raw and raw[start].year < 9000 and 0 <= raw.get(span, -1) < 1e11
        if known and "complete" not in raw:
            raw["complete"] = raw[start] + timedelta(milliseconds=raw[span])


def _is_rounded(cells: dict[str, str]) -> bool:
    """Whether any figure is formatted. Raw ones are digits, with `.0` after a data frame."""
    names = (*_SIZES, *_DURATIONS, *tower.TIMES)
    return not all(cells.get(name, "0").removesuffix(".0").isdigit() for name in names)


# Nextflow's `execution_report.html`, which holds every task's trace record with raw values.


REPORT_MARKER = re.compile(r"<title>[^<]{0,300}Nextflow (?:Workflow )?Report", re.IGNORECASE)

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
    yield from _read_tasks(rows, Cells(options), run)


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
