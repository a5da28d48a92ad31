"""The report that LSF mails, or writes before or after a job's output."""

from __future__ import annotations

import re
from collections.abc import Iterator

from app.model.batch import Problem
from app.model.task import Task
from app.sources.common.listings import read_lines
from app.sources.common.options import Options
from app.sources.common.table import Row
from app.sources.common.text import Text
from app.sources.lsf.jobs import count_hosts, read_jobs

MARKER = re.compile(r"> was submitted from host <[^>\n]*> by user <")

_MAX_HOSTS = 100_000
_SUBJECT = re.compile(r"Subject: Job (?P<job>\d{1,12}(?:\[\d{1,12}\])?):")
_SUBMITTED = re.compile(
    r"Job <(?P<name>.*)> was submitted from host <[^>]*> by user <(?P<user>[^>]*)>"
    r"(?: in cluster <(?P<cluster>[^>]*)>)?(?: at (?P<submitted>.*\d))?"
)
_HOST = re.compile(r"(?:Job was executed on host\(s\) )?<([\w.*-]+)>(?:, in queue <([^>]*)>|$)")
_TIME = re.compile(
    r"(?:Started (?:at|on) (?P<started>.*\d)"
    r"|(?:Terminated|Results reported) (?:at|on) (?P<finished>.*\d))"
)
_DIRECTIVE = re.compile(
    r"#BSUB +(?:-P +[\"']?(?P<project>[\w.@-]+)|-W +(?P<run_limit>(?:\d+:)?\d+)(?:\s|$))"
)
_ENDING = re.compile(
    r"TERM_(?P<reason>[A-Z_]+):|(?P<done>Successfully completed\.)"
    r"|(?P<exited>Exited)(?: with exit code (?P<exit>\d+)\.| with signal|\.?$)"
)
_USAGE = re.compile(
    r"CPU time *: *(?P<cpu_time>[\d.]+) sec|Run time *: *(?P<run_time>[\d.]+) sec"
    r"|Max Memory *: *(?P<max_memory>[\d.]+ *[KMGTP]B)"
    r"|Total Requested Memory *: *(?P<requested_memory>[\d.]+ *[KMGTP]B)"
)


def read_reports(text: Text, options: Options) -> Iterator[Task | Problem]:
    return read_jobs(_rows(text), options, rounded=True)


class _Report:
    """A report has a heading, the job's script, how the job ended, and its usage."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.part = "heading"
        self.cells: dict[str, str] = {}
        self._hosts: list[str] = []
        self._ending: dict[str, str] = {}

    def add(self, line: str) -> None:
        if line.startswith("Your job looked like"):
            self.part = "script"
        elif line.startswith("Resource usage summary"):
            self.part = "usage"
        elif self.part == "usage":
            self.cells = _found(_USAGE, line) | self.cells
        elif line.startswith("-" * 40):  # what came before was the script's own text
            self._ending = {}
        else:
            self._ending |= _found(_ENDING, line)
            patterns = (_DIRECTIVE,) if self.part == "script" else (_SUBJECT, _SUBMITTED, _TIME)
            for pattern in patterns:
                self.cells = _found(pattern, line) | self.cells
            if self.part == "heading" and (host := _HOST.match(line)):
                self._hosts += [host[1]] if len(self._hosts) < _MAX_HOSTS else []
                self.cells |= {"queue": host[2]} if host[2] else {}

    def row(self) -> Row:
        cells = self.cells | self._ending | count_hosts(self._hosts)
        if "done" in cells or "exited" in cells:
            cells["status"] = "DONE" if "done" in cells else "EXIT"
        if limit := cells.get("run_limit"):  # [hours:]minutes
            cells["run_limit"] = f"{limit.replace(':', 'h ')}m"
        return Row(self.line, cells)


def _rows(text: Text) -> Iterator[Row]:
    report = None
    for number, indented, _ in read_lines(text):
        line = indented.strip()
        submitted = line.startswith("Job <") and MARKER.search(line)
        if _SUBJECT.match(line) or (submitted and (not report or "user" in report.cells)):
            if report:
                yield report.row()
            report = _Report(number)
        if report and line.startswith("The output (if any)"):
            yield report.row()
            report = None
        elif report:
            report.add(line)
    if report:
        yield report.row()


def _found(pattern: re.Pattern[str], line: str) -> dict[str, str]:
    match = pattern.match(line)
    return {name: cell for name, cell in match.groupdict().items() if cell} if match else {}
