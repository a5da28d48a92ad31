"""The output of `bacct -l`, whose lines are wrapped inside words and whose dates have no year."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from app.model.batch import Problem
from app.model.task import Task
from app.sources.common.listings import group_rows, read_lines, unfold
from app.sources.common.options import CUT_OFF, Options, assumed, skipped
from app.sources.common.table import Row
from app.sources.common.text import Text
from app.sources.lsf.jobs import count_hosts, read_jobs

MARKER = re.compile(r"Accounting information about this job:\s.{0,2000}?CPU_T +WAIT", re.DOTALL)

_INDENT = " " * 21
_OPENING = re.compile(r"Job ?<(\d{1,12}(?:\[\d{1,12}\])?)>,")
# A space at the end of a wrapped line is easily lost, so every space is optional.
_LABELLED = re.compile(r", ?(Job ?Name|User|Project|Status|Queue) ?<(.*?)>(?=,|$)")
_COMMAND = re.compile(r", ?Command ?<")
_EVENT = re.compile(r"(\w{3} \w{3} +\d\d? \d\d:\d\d(?::\d\d)?(?: \d{4})?): (?:\[\d+\] )?(.*)")
_REQUIREMENT = re.compile(r"RES_REQ ?<.*")
_HOSTS = re.compile(r"(?:<[\w.*-]+> ?)+")
_REASON = re.compile(r"TERM_([A-Z_]+)")
# CPU_T, WAIT, TURNAROUND, STATUS, HOG_FACTOR, MEM and SWAP.
_USAGE = re.compile(r"([\d.]+) +\d+ +\d+ +(?:done|exit) +\S+ +(?:([\d.]+[KMGT])|\S+) +\S")
_TIMES = ("finished", "started", "submitted")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_NO_YEAR = "bacct prints no year, so the latest that fits each weekday was taken; set year if not"


def read_bacct(text: Text, options: Options) -> Iterator[Task | Problem]:
    lines = unfold(read_lines(text), _continued)
    rows = group_rows(lines, _parse, first="job", figures=())
    return read_jobs(_dated(rows, options.year), options, rounded=True)


def _continued(line: str) -> str | None:
    return line.removeprefix(_INDENT) if line.startswith(_INDENT) else None


def _parse(indented: str) -> dict[str, str] | None:
    line = indented.strip()
    if opening := _OPENING.match(line):
        heading, *command = _COMMAND.split(line, maxsplit=1)
        cells = {key.split()[-1].lower(): cell for key, cell in _LABELLED.findall(heading)}
        cells["name"] = cells.pop("jobname", cells.get("name", ""))
        return cells | {"job": opening[1], "command": "".join(command).partition(">")[0]}
    if event := _EVENT.match(line):
        return _parse_event(*event.groups())
    usage = _USAGE.match(line)
    return usage and {"cpu_time": usage[1], "max_memory": usage[2] or ""}


def _parse_event(time: str, what: str) -> dict[str, str]:
    if what.startswith("Submitted"):
        return {"submitted": time}
    if what.startswith("Completed"):
        reason = _REASON.search(what)
        return {"finished": time, "reason": reason[1] if reason else ""}
    if not what.lower().startswith("dispatched"):
        return {}
    hosts, requirement = _HOSTS.search(what), _REQUIREMENT.search(what)
    cells = count_hosts(re.findall(r"[\w.*-]+", hosts[0]) if hosts else ())
    return cells | {"started": time, "requirement": requirement[0] if requirement else ""}


def _dated(rows: Iterable[Row | Problem], first_year: int | None) -> Iterator[Row | Problem]:
    year_assumed = False
    for row in rows:
        if isinstance(row, Row) and "cpu_time" not in row.cells:
            yield skipped(row.line, f"the job has no accounting information, or {CUT_OFF}")
            continue
        if isinstance(row, Row) and _add_years(row.cells, first_year) and not first_year:
            row.cells["year_assumed"], year_assumed = "true", True
        yield row
    if year_assumed:
        yield assumed(None, _NO_YEAR)


def _add_years(cells: dict[str, str], first_year: int | None) -> bool:
    """Give each time that lacks one a year in which its date falls on its weekday."""
    latest = (datetime.now(UTC) + timedelta(days=1)).replace(tzinfo=None)
    added = False
    for name in _TIMES:
        if name not in cells or len(cells[name].split()) > 4:
            continue
        years = range(latest.year, latest.year - 40, -1)
        if first_year and not added:
            years = range(first_year, first_year + 12)
        fitting = (moment for year in years if (moment := _in_year(cells[name], year)))
        moment = next((m for m in fitting if m <= latest), None)
        cells[name] = moment.isoformat() if moment else "no such date"
        latest, added = (moment + timedelta(hours=2) if moment else latest), True
    return added


def _in_year(time: str, year: int) -> datetime | None:
    weekday, month, day, clock = time.split()
    with suppress(ValueError):
        number = _MONTHS.index(month) + 1
        moment = datetime.fromisoformat(f"{year:04}-{number:02}-{int(day):02}T{clock}")
        return moment if _WEEKDAYS[moment.weekday()] == weekday else None
    return None
