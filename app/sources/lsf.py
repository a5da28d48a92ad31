"""IBM Spectrum LSF. Each of its formats gives rows with the same cells, one for each attempt."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice

from app.model import peaks
from app.model.batch import Problem
from app.model.task import Rank, Status, Task
from app.model.units import parse_bytes
from app.sources.common import jobs
from app.sources.common.columns import TIMES, Cells, Column, Values
from app.sources.common.fields import rough
from app.sources.common.options import CUT_OFF, Options, Skip, assumed, skipped
from app.sources.common.table import Row
from app.sources.common.text import MAX_LINE, MAX_RECORD, Line, Text

# A job's termination reason without its `TERM_`. Any other reason is a failure.
_REASONS_BY_STATUS: dict[Status, str] = {
    "out_of_memory": "MEMLIMIT SWAP",
    "timed_out": "RUNLIMIT DEADLINE",
    "cancelled": "OWNER ADMIN FORCE_OWNER FORCE_ADMIN REQUEUE_OWNER REQUEUE_ADMIN BUCKET_KILL "
    "PREEMPT WINDOW LOAD CHKPNT ORPHAN_SYSTEM",
}
_STATUSES = {
    reason: status for status, reasons in _REASONS_BY_STATUS.items() for reason in reasons.split()
}
_ARRAY_RANGE = re.compile(r"\[[\d,:-]+\](%\d+)?$")
_RESERVED = re.compile(
    r"rusage\[[^]]{0,500}?\bmem=(\d{1,20}(?:\.\d{0,20})?) ?([KMGT]B?)?(/job|/task|/host)?",
    re.IGNORECASE,
)
# In a resource requirement, or in the text of `-gpu`.
_GPUS = re.compile(r"\b(?:ngpus_physical|ngpus_excl_[pt]|num)=(\d{1,5})[\d.]*(/task|/host)?")
_GPU_MODEL = re.compile(r"\bgmodel=([\w.-]+)")
_ROUNDED = rough("peak_memory_bytes", "requested_runtime_seconds", "account", "finished_at")
_UNKNOWN_UNIT = Problem(
    "requested_memory_bytes",
    "rusage[mem=] is in the site's own unit, and for a job or for each slot; say which with a "
    "map such as requested_memory_mb=mem or requested_memory_gb=mem_times_slots",
)


def _read_jobs(
    rows: Iterable[Row | Problem], options: Options, *, rounded: bool
) -> Iterator[Task | Problem]:
    """`rounded` says that memory is in whole megabytes, and so yields to `lsb.acct`."""
    cells = Cells(options)
    columns = [
        *(Column(name, name, str) for name in ("user", "queue", "name")),
        Column("project", "account", lambda text: None if text == "default" else text),
        Column("cluster", "site", str),
        Column("host", "machine", str),
        Column("submitted", "submitted_at", cells.time),
        Column("started", "started_at", cells.time),
        Column("finished", "finished_at", cells.time),
        Column("run_time", "runtime_seconds", cells.seconds),
        Column("cpu_time", "cpu_seconds", cells.seconds),
        Column("max_memory", "peak_memory_bytes", cells.size),
        Column("requested_memory", "requested_memory_bytes", cells.size),
        Column("run_limit", "requested_runtime_seconds", cells.seconds),
        Column("slots", "requested_cpus", cells.number),
        Column("hosts", "node_count", cells.number),
        Column("exit", "exit_code", cells.number),
    ]
    mapped = any(column.field == "requested_memory_bytes" for column in cells.mapped)

    def finish(row: Row, values: Values, problems: list[Problem]) -> None:
        values["ranks"] |= _ROUNDED if rounded else {}
        _describe(row.cells, values)
        if not _read_requirement(row.cells, values) and not mapped:
            problems.append(_UNKNOWN_UNIT)

    return jobs.read_jobs(rows, "lsf", cells, columns, finish)


def _count_hosts(hosts: Iterable[str]) -> dict[str, str]:
    """The cells for a list of execution hosts, which names each slot's host or says `4*host`."""
    names: dict[str, None] = {}
    slots = 0
    for host in hosts:
        count, _, name = host.rpartition("*")
        names[name] = None
        slots += int(count) if count.isdecimal() and len(count) < 9 else 1
    if not names:
        return {}
    return {"host": next(iter(names)), "hosts": str(len(names)), "slots": str(slots)}


def _describe(cells: dict[str, str], values: Values) -> None:
    if cells.get("status") not in ("DONE", "EXIT"):
        raise Skip(f"the job has not ended, or {CUT_OFF}")
    if cells["status"] == "DONE":
        values |= {"status": "succeeded", "exit_code": 0}
    else:
        values["status"] = _STATUSES.get(cells.get("reason", ""), "failed")
    moment = values.get("started_at") or values.get("submitted_at")
    job = values["native_id"] = cells.get("job")
    values["id"] = jobs.job_key(job or "", moment, *map(cells.get, ("user", "host", "status")))
    # LSF names a job by its command unless it is given a name.
    command = cells.get("command", "")
    name = values.get("name") or command
    is_command = command.startswith(name) if command else re.search(r"[\s;]", name)
    values["name"] = jobs.program_of(name) if is_command else name or None
    values["recipe"] = _ARRAY_RANGE.sub("", values["name"] or "")
    values["peak_method"] = peaks.SCHEDULER
    if "year_assumed" in cells:
        values["ranks"] |= dict.fromkeys(TIMES, Rank.INFERRED)


def _read_requirement(cells: dict[str, str], values: Values) -> bool:
    """Add what the resource requirement asks for. False if its memory is ambiguous."""
    effective, asked = cells.get("requirement", ""), cells.get("asked", "")
    slots, hosts = values.get("requested_cpus", 1), values.get("node_count", 1)
    if gpus := _GPUS.search(both := f"{effective} {asked}"):
        model = _GPU_MODEL.search(both)
        values["requested_gpus"] = int(gpus[1]) * (slots if gpus[2] == "/task" else hosts)
        values["requested_gpu_type"] = model and model[1]
    reserved = [found for found in map(_RESERVED.search, (effective, asked)) if found]
    if not reserved or "requested_memory_bytes" in values:
        return True
    amount = float(reserved[0][1])
    cells["mem"], cells["mem_times_slots"] = f"{amount:f}", f"{amount * slots:f}"
    # The effective requirement leaves out a unit that the user named.
    for number, unit, scope in (found.groups() for found in reserved):
        times = {"/job": 1, "/task": slots, "/host": hosts}.get(scope or "", slots == 1)
        if unit and times:
            size = float(number) * parse_bytes(f"1{unit}") * times
            values["requested_memory_bytes"] = round(size)
            return True
    return False


# LSF's `lsb.acct`: a line for each event, with quoted fields and several counted lists.


ACCOUNTING_MARKER = re.compile(r'"JOB_FINISH" "\d[\d.]*" \d')

# The fields of JOB_FINISH in their order. `-` stands for one that is not read.
_BEFORE_HOSTS = [
    *("-", "-", "finished", "job", "-", "-", "slots", "submitted", "-", "-", "started"),
    *("user", "queue", "asked", *["-"] * 8),
]
_AFTER_HOSTS = [
    *("status", "-", "name", "command", "user_time", "system_time", *["-"] * 17),
    *("-", "project", "exit", "-", "-"),
]
# Fields between those that are read.
_BEFORE_REASON, _BEFORE_EXTENSIONS, _BEFORE_RUN_TIME = 7, 14, 9
_STATES_BY_NUMBER = {"64": "DONE", "192": "DONE", "32": "EXIT"}
# In the order of the numbers in `exitInfo`. `-` stands for a plain failure.
_NUMBERED_REASONS = """
    - PREEMPT WINDOW LOAD - RUNLIMIT DEADLINE - FORCE_OWNER FORCE_ADMIN REQUEUE_OWNER REQUEUE_ADMIN
    - CHKPNT OWNER ADMIN MEMLIMIT - - - SWAP - - BUCKET_KILL
"""
_REASONS_BY_NUMBER = dict(enumerate(_NUMBERED_REASONS.split()))


def read_accounting(text: Text, options: Options) -> Iterator[Task | Problem]:
    return _read_jobs(_accounting_rows(text), options, rounded=False)


def _records(text: Text) -> Iterator[tuple[int, str]]:
    """Each JOB_FINISH. One goes on over further lines while a quote is open."""
    start, parts, size, quotes = 0, list[str](), 0, 0
    for number, indented in enumerate(text.lines(), 1):
        line = indented.lstrip(" \t")
        if line.startswith('"JOB_FINISH" '):
            if parts:
                yield start, "".join(parts)
            start, parts, size, quotes = number, [], 0, 0
        elif quotes % 2 == 0 or size > MAX_RECORD:
            continue
        parts.append(line)
        size, quotes = size + len(line), quotes + line.count('"')
    if parts:
        yield start, "".join(parts)


def _accounting_rows(text: Text) -> Iterator[Row | Problem]:
    for number, line in _records(text):
        try:
            fields = next(csv.reader([line.strip()], delimiter=" ", skipinitialspace=True))
            ended = line[-1] in "\r\n"  # if not, its last field may be cut and is never used
            cells = _read_fields(iter(fields if ended else fields[:-1]))
            if not ended and cells["status"] == "EXIT" and "reason" not in cells:
                raise ValueError("the reason may be cut off")
        except (ValueError, csv.Error):
            yield skipped(number, f"the fields are not those of JOB_FINISH, or {CUT_OFF}")
        else:
            yield Row(number, {name: cell for name, cell in cells.items() if cell})


def _read_fields(fields: Iterator[str]) -> dict[str, str]:
    """Raises ValueError where a field is missing or is no number."""
    cells = dict(zip(_BEFORE_HOSTS, _take(fields, len(_BEFORE_HOSTS)), strict=True))
    _take_list(fields)  # the hosts that were asked for
    cells |= _count_hosts(_take_list(fields))
    cells |= zip(_AFTER_HOSTS, _take(fields, len(_AFTER_HOSTS)), strict=True)
    (index,) = _take(fields, 1)
    has_reason = not index.isdecimal()  # OpenLava has neither this field, a text, nor the reason
    index, memory = _take(fields, 2) if has_reason else (index, *_take(fields, 1))
    cells["status"] = _STATES_BY_NUMBER.get(cells["status"], "")
    cells["job"] = f"{int(cells['job'])}[{int(index)}]".removesuffix("[0]")
    cells["max_memory"] = f"{memory}K" if int(memory) > 0 else ""
    cpu = float(cells["user_time"]) + float(cells["system_time"])
    cells["cpu_time"] = f"{cpu:f}" if cpu > 0 else ""
    code, signal = divmod(int(cells["exit"]), 256)  # as `wait` gives it
    cells["exit"] = str(code or 128 + signal % 128) if code > 0 or (signal and not code) else ""
    cells["started"] = cells["started"] if int(cells["started"]) > 0 else ""
    if has_reason:
        with suppress(ValueError):  # older versions end sooner
            cells["reason"] = _REASONS_BY_NUMBER.get(int(_take(fields, _BEFORE_REASON + 1)[-1]), "")
            cells |= _read_limits(fields)
    del cells["-"]
    return cells


def _read_limits(fields: Iterator[str]) -> dict[str, str]:
    _take(fields, _BEFORE_EXTENSIONS)
    _take_list(fields, width=2)
    for _ in range(int(_take(fields, 1)[0])):  # the usage on each host
        _take(fields, 5)
        _take_list(fields, width=2)
    run_limit, _, _, requirement = _take(fields, 4)
    cells = {}
    if "select[" in requirement:  # else the job never started, or these are other fields
        cells = {"run_limit": run_limit if int(run_limit) > 0 else "", "requirement": requirement}
    # runTime leaves out the time spent suspended. It stands between two directories.
    later = list(islice(fields, _BEFORE_RUN_TIME - 1, _BEFORE_RUN_TIME + 2))
    if [field.isdecimal() for field in later] == [False, True, False] and int(later[1]):
        cells["run_time"] = later[1]
    return cells


def _take(fields: Iterator[str], count: int) -> list[str]:
    if len(taken := list(islice(fields, count))) < count:
        raise ValueError("too few fields")
    return taken


def _take_list(fields: Iterator[str], width: int = 1) -> list[str]:
    return _take(fields, int(_take(fields, 1)[0]) * width)


# The output of `bacct -l`, whose lines are wrapped inside words and whose dates have no year.


BACCT_MARKER = re.compile(
    r"Accounting information about this job:\s.{0,2000}?CPU_T +WAIT", re.DOTALL
)

_INDENT, _WIDTH = " " * 21, 79
_OPENING = re.compile(r"Job ?<(\d{1,12}(?:\[\d{1,12}\])?)>,")
# A space at the end of a wrapped line is easily lost, so every space is optional.
_LABELLED = re.compile(r", ?(Job ?Name|User|Project|Status|Queue) ?<(.*?)>(?=,|$)")
_COMMAND = re.compile(r", ?Command ?<")
_EVENT = re.compile(r"(\w{3} \w{3} +\d\d? \d\d:\d\d(?::\d\d)?(?: \d{4})?): (?:\[\d+\] )?(.*)")
_REQUIREMENT = re.compile(r"RES_REQ ?<.*")
_REQUESTED = re.compile(r"Requested ?(?:Resources|GPU) ?<(.*?)>(?=[,;])")
_BACCT_HOSTS = re.compile(r"(?:<[\w.*-]+> ?)+")
_REASON = re.compile(r"TERM_([A-Z_]+)")
# CPU_T, WAIT, TURNAROUND, STATUS, HOG_FACTOR, MEM and SWAP.
_BACCT_USAGE = re.compile(r"([\d.]+) +\d+ +\d+ +(?:done|exit) +\S+ +(?:([\d.]+[KMGT])|\S+) +\S")
# Only the summary has run times, which leave out suspension. This matches if it has but one.
_BACCT_RUN_TIME = re.compile(r"Maximum Run time of a job: +(\d+) +Minimum Run time of a job: +\1$")
_BACCT_TIMES = ("finished", "started", "submitted")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_NO_YEAR = "bacct prints no year, so the latest that fits each weekday was taken; set year if not"


def read_bacct(text: Text, options: Options) -> Iterator[Task | Problem]:
    lines = jobs.unfold(map(_without_padding, text.plain_lines()), _continued)
    rows = jobs.group_rows(lines, _parse_bacct, first="job", figures=())
    return _read_jobs(_dated(rows, options.year), options, rounded=True)


def _without_padding(line: Line) -> Line:
    """Copying may add spaces to a line, which would end up inside the word that it wraps."""
    return line._replace(text=line.text[:_WIDTH] + line.text[_WIDTH:].rstrip())


def _continued(line: str) -> str | None:
    return line.removeprefix(_INDENT) if line.startswith(_INDENT) else None


def _parse_bacct(indented: str) -> dict[str, str] | None:
    line = indented.strip()
    if opening := _OPENING.match(line):
        heading, *command = _COMMAND.split(line, maxsplit=1)
        cells = {key.split()[-1].lower(): cell for key, cell in _LABELLED.findall(heading)}
        cells["name"] = cells.pop("jobname", cells.get("name", ""))
        return cells | {"job": opening[1], "command": "".join(command).partition(">")[0]}
    if event := _EVENT.match(line):
        return _parse_event(*event.groups())
    if summary := _BACCT_RUN_TIME.match(line):
        return {"run_time": summary[1]}
    usage = _BACCT_USAGE.match(line)
    return usage and {"cpu_time": usage[1], "max_memory": usage[2] or ""}


def _parse_event(time: str, what: str) -> dict[str, str]:
    if what.startswith("Submitted"):
        return {"submitted": time, "asked": " ".join(_REQUESTED.findall(what))}
    if what.startswith("Completed"):
        reason = _REASON.search(what)
        return {"finished": time, "reason": reason[1] if reason else ""}
    if not what.lower().startswith("dispatched"):
        return {}
    hosts, requirement = _BACCT_HOSTS.search(what), _REQUIREMENT.search(what)
    cells = _count_hosts(re.findall(r"[\w.*-]+", hosts[0]) if hosts else ())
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
    for name in _BACCT_TIMES:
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


# The report that LSF mails, or writes before or after a job's output.


REPORT_MARKER = re.compile(r"> was submitted from host <[^>\n]*> by user <")

_MAX_HOSTS = 100_000
_SUBJECT = re.compile(r"Subject: Job (?P<job>\d{1,12}(?:\[\d{1,12}\])?):")
_SUBMITTED = re.compile(
    r"Job <(?P<name>.*)> was submitted from host <[^>]*> by user <(?P<user>[^>]*)>"
    r"(?: in cluster <(?P<cluster>[^>]*)>)?(?: at (?P<submitted>.*\d))?"
)
_REPORT_HOST = re.compile(
    r"(?:Job was executed on host\(s\) )?<([\w.*-]+)>(?:, in queue <([^>]*)>|$)"
)
_REPORT_TIME = re.compile(
    r"(?:Started (?:at|on) (?P<started>.*\d)"
    r"|(?:Terminated|Results reported) (?:at|on) (?P<finished>.*\d))"
)
_DIRECTIVE = re.compile(
    r"#BSUB +(?:-P +[\"']?(?P<project>[\w.@-]+)|-W +(?P<run_limit>(?:\d+:)?\d+)(?:\s|$))"
)
_REQUESTING = re.compile(r"#BSUB\b.*? -(?:gpu|R) +(.*)")
_ENDING = re.compile(
    r"TERM_(?P<reason>[A-Z_]+):|(?P<done>Successfully completed\.)"
    r"|(?P<exited>Exited)(?: with exit code (?P<exit>\d+)\.| with signal|\.?$)"
)
_REPORT_USAGE = re.compile(
    r"CPU time *: *(?P<cpu_time>[\d.]+) sec|Run time *: *(?P<run_time>[\d.]+) sec"
    r"|Max Memory *: *(?P<max_memory>[\d.]+ *[KMGTP]B)"
    r"|Total Requested Memory *: *(?P<requested_memory>[\d.]+ *[KMGTP]B)"
)
_PATTERNS = {"heading": (_SUBJECT, _SUBMITTED, _REPORT_TIME), "script": (_DIRECTIVE,)}


def read_reports(text: Text, options: Options) -> Iterator[Task | Problem]:
    return _read_jobs(_report_rows(text), options, rounded=True)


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
            self.cells = _found(_REPORT_USAGE, line) | self.cells
        elif line.startswith("-" * 40):  # what came before was the script's own text
            self._ending = {}
        else:
            self._ending |= _found(_ENDING, line)
            for pattern in _PATTERNS[self.part]:
                self.cells = _found(pattern, line) | self.cells
            if self.part == "script" and (asked := _REQUESTING.match(line)):
                self.cells["asked"] = f"{self.cells.get('asked', '')} {asked[1]}"[:MAX_LINE]
            if self.part == "heading" and (host := _REPORT_HOST.match(line)):
                self._hosts += [host[1]] if len(self._hosts) < _MAX_HOSTS else []
                self.cells |= {"queue": host[2]} if host[2] else {}

    def row(self) -> Row:
        cells = self.cells | self._ending | _count_hosts(self._hosts)
        if "done" in cells or "exited" in cells:
            cells["status"] = "DONE" if "done" in cells else "EXIT"
        if limit := cells.get("run_limit"):  # [hours:]minutes
            cells["run_limit"] = f"{limit.replace(':', 'h ')}m"
        return Row(self.line, cells)


def _report_rows(text: Text) -> Iterator[Row]:
    report = None
    for number, indented, _ in text.plain_lines():
        line = indented.strip()
        submitted = line.startswith("Job <") and REPORT_MARKER.search(line)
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
