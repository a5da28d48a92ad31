"""What GNU time prints, with `-v` or by default, amid any other output."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from app.model import peaks
from app.model.batch import Problem
from app.model.task import Task
from app.sources.common.columns import Cells, Column, read_columns
from app.sources.common.fields import build_task
from app.sources.common.jobs import program_of
from app.sources.common.options import CUT_OFF, Options, assumed, read_each, skipped
from app.sources.common.table import Row, RowIds
from app.sources.common.text import Text

MARKER = re.compile(r"Maximum resident set size \(kbytes\): *\d|maxresident\)k")

_LABELS = {
    "Command being timed:": "command",
    "User time (seconds):": "user",
    "System time (seconds):": "system",
    "Elapsed (wall clock) time (h:mm:ss or m:ss):": "elapsed",
    "Maximum resident set size (kbytes):": "maxresident",
    "Minor (reclaiming a frame) page faults:": "faults",
    "Exit status:": "exit",
    "Command exited with non-zero status": "exit",
    "Command terminated by signal": "signal",
}
_LABEL = re.compile("|".join(map(re.escape, _LABELS)))
_DEFAULT = re.compile(
    r"(?<![\d.])(?P<user>\d{1,12}[.,]\d+)user +(?P<system>[\d.,]+)system +"
    r"(?P<elapsed>[\d:.,]+)elapsed +\S+ +\(\S+ +(?P<maxresident>\d+)maxresident\)k"
)
_LARGEST = assumed(
    None, "GNU time gives the largest single process, not their sum", "peak_memory_bytes"
)


def read_reports(text: Text, options: Options) -> Iterator[Task | Problem]:
    cells, ids = Cells(options, ";"), RowIds()
    columns = [
        Column("user", "user_seconds", cells.seconds),
        Column("system", "system_seconds", cells.seconds),
        Column("elapsed", "runtime_seconds", cells.seconds),
        Column("maxresident", "peak_memory_bytes", partial(cells.size, unit=1024)),
        Column("exit", "exit_code", cells.number),
        # After a signal, -v still says "Exit status: 0".
        Column("signal", "exit_code", lambda text: 128 + cells.number(text)),
    ]

    def read(row: Row, problems: list[Problem]) -> Task:
        values = read_columns(columns, row.cells, problems)
        cpu = [values.pop(name, None) for name in ("user_seconds", "system_seconds")]
        values["cpu_seconds"] = None if None in cpu else round(sum(cpu), 3)
        values["status"] = "failed" if values.get("exit_code") else "succeeded"
        given = read_columns(cells.mapped, row.cells, problems)
        command = row.cells.pop("command", "").strip('"')
        values |= {"id": ids.next(row.cells), "source": "gnu-time", "peak_method": peaks.MAX_RSS}
        values |= given
        options.name_work(values, None if options.recipe else program_of(command), command)
        return build_task(values, problems)

    yield from read_each(_rows(text), read)
    yield _LARGEST


def _rows(text: Text) -> Iterator[Row | Problem]:
    row = Row(0, {})
    for line in text.plain_lines():
        if "maxresident)k" in line.text and (figures := _DEFAULT.search(line.text)):
            ending = {name: row.cells[name] for name in ("exit", "signal") if name in row.cells}
            if "maxresident" in row.cells:
                yield row
                ending = {}
            adjacent = row.line == line.number - 1
            yield Row(line.number, figures.groupdict() | (ending if adjacent else {}))
            row = Row(0, {})
        elif label := _LABEL.search(line.text):
            name, cell = _LABELS[label[0]], line.text[label.end() :].strip()
            if label[0] == "Exit status:":
                if "maxresident" in row.cells:
                    yield Row(row.line, {name: cell} | row.cells)
                row = Row(0, {})
            elif line.ended:
                if _opens_report(name, row, line.number):
                    yield from _unfinished(row)
                    row = Row(line.number, {})
                row.cells[name] = cell
    yield from _unfinished(row)


def _opens_report(name: str, row: Row, number: int) -> bool:
    if name == "command":  # a failure is told on the line above it
        return row.line != number - 1 or not row.cells.keys() <= {"exit", "signal"}
    return name in ("exit", "signal") or name in row.cells or not row.cells


def _unfinished(row: Row) -> Iterator[Row | Problem]:
    """A report with no last line. One that `grep` left, for instance, still has its peak."""
    if "maxresident" in row.cells:
        yield row
    elif "command" in row.cells:
        yield skipped(row.line, f"the report has no maximum resident set size, or {CUT_OFF}")
