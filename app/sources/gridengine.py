"""Grid Engine and its descendants. Each format gives rows with the names that `qacct -j` prints."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from cachetools import FIFOCache

from app.model import peaks
from app.model.batch import Problem
from app.model.task import Status, Task, digest
from app.model.units import parse_bytes
from app.sources.common import jobs
from app.sources.common.columns import Cells, Column, Values, read_columns
from app.sources.common.json_records import Record
from app.sources.common.options import CUT_OFF, Options, Skip, skipped
from app.sources.common.table import Row
from app.sources.common.text import Text, plain

_UNSET = ("NONE", "undefined", "-/-", "")
# By the code in `failed`. 37 only says that one of the limits was enforced.
_FAILURES: dict[int, Status] = {24: "cancelled", 25: "cancelled", 44: "timed_out"}
_FAILURES |= {46: "out_of_memory", 47: "out_of_memory"}
_ANY_LIMIT = 37
_KILLED = (137, 138, 140, 152)  # by SIGKILL, or by the signals that warn of a limit
# Of several memory requests the later here is taken. Each holds for a slot.
_MEMORY = ("virtual_free", "mem_free", "h_data", "s_vmem", "h_vmem", "m_mem_free", "h_rss")
_GPUS = ("gpu_card", "cuda", "ngpus", "gpus", "gpu")  # as sites name the resource
_REQUEST = re.compile(r"(?:^|(?<=[ ,]))(\w{1,20})=([\w.:-]{1,30})(?=[ ,]|$)")
_COUNT = re.compile(r"\d{1,5}(\.\d+)?", re.ASCII).fullmatch
_SUSPENDED_SECONDS = 60  # the two wall clocks also differ by the time to start and end a job
_MAX_PARALLEL = 10_000
_VIRTUAL = Problem(
    "requested_memory_bytes",
    "h_vmem limits virtual memory, of which a job needs more than its resident peak",
    "assumed",
)
_GPUS_FOR_THE_JOB = Problem(
    "requested_gpus",
    "was taken to be for the whole job; if the site counts GPUs for each slot, map "
    "requested_gpus=gpus_times_slots",
    "assumed",
)
_UNCOUNTED = Problem(
    "peak_memory_bytes", "ru_maxrss leaves out processes that were killed or ran on other hosts"
)


def _read_jobs(rows: Iterable[Row | Problem], options: Options) -> Iterator[Task | Problem]:
    reader = _Reader(cells := Cells(options))
    return jobs.read_jobs(map(_without_unset, rows), "sge", cells, reader.columns, reader.finish)


def _without_unset(row: Row | Problem) -> Row | Problem:
    if isinstance(row, Problem):
        return row
    return Row(row.line, {name: cell for name, cell in row.cells.items() if cell not in _UNSET})


class _Reader:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        # Jobs whose tasks on other hosts have records of their own.
        self._parallel = FIFOCache[str, None](_MAX_PARALLEL)
        self._last = ("", "")  # the id and category of the record before
        self.columns = [
            Column("owner", "user", str),
            Column("jobname", "name", str),
            Column("qname", "queue", str),
            Column("hostname", "machine", str),
            Column("qsub_time", "submitted_at", self._time),
            Column("start_time", "started_at", self._time),
            Column("end_time", "finished_at", self._time),
            Column("slots", "requested_cpus", cells.number),
            Column("ru_wallclock", "runtime_seconds", cells.seconds),
            Column("cpu", "cpu_seconds", cells.seconds),
            Column("exit_status", "exit_code", self._code),
        ]
        self._figures = [
            Column("failed", "failed", self._code),
            *(Column(name, name, cells.seconds) for name in ("ru_utime", "ru_stime", "wallclock")),
            *(Column(name, name, cells.size) for name in ("maxrss", "maxvmem")),
            # KiB, even where Son of Grid Engine prints it as if it were bytes, such as 20.392MB.
            Column("ru_maxrss", "ru_maxrss", lambda text: cells.size(text) * 1024),
        ]
        self._requests = [
            *(Column(name, "memory", _parse_memory) for name in _MEMORY),
            *(Column(name, name, cells.seconds) for name in ("s_rt", "h_rt")),
        ]

    def finish(self, row: Row, values: Values, problems: list[Problem]) -> None:
        cells = row.cells
        if not cells.get("jobnumber", "").isdecimal() or "exit_code" not in values:
            raise Skip(f"the record has no job number or exit status, or {CUT_OFF}")
        job = f"{cells['jobnumber']}.{cells.get('taskid', '0')}".removesuffix(".0")
        if "pe_taskid" in cells:
            self._parallel[job] = None
            raise Skip("a task of a parallel job; the job has a record of its own")
        values |= {"native_id": job, "id": self._key(job, cells, values)}
        # Every job's account is `sge` unless it names one.
        values["account"] = cells.get("account")
        if values["account"] in (None, "sge"):
            values["account"] = cells.get("project")
        figures = read_columns(self._figures, cells, problems)
        # Univa's `wallclock` is the time in the running state. `ru_wallclock` is end less start.
        if 0 < figures.get("wallclock", 0) < values.get("runtime_seconds", 0) - _SUSPENDED_SECONDS:
            values["runtime_seconds"] = figures["wallclock"]
        self._add_requests(cells, values, problems)
        if job in self._parallel:
            values.pop("cpu_seconds", None)
            problems.append(_UNCOUNTED)
        else:
            _add_peak(figures, values, problems)
        values["status"] = _status(figures, cells.get("deleted_by"), values)
        if not values.get("started_at"):
            values.pop("runtime_seconds", None)
        if values["status"] != "succeeded" and not values["exit_code"]:
            del values["exit_code"]

    def _key(self, job: str, cells: dict[str, str], values: Values) -> str:
        moment = values.get("started_at") or values.get("submitted_at")
        key = jobs.job_key(job, moment, cells.get("owner"), cells.get("hostname"))
        category = cells.get("category", "")
        if key == self._last[0] and category != self._last[1]:  # one attempt has one request
            return f"{key}:{digest(category)}"
        self._last = key, category
        return key

    def _add_requests(self, cells: dict[str, str], values: Values, problems: list[Problem]) -> None:
        names = ("hard_resources", "category", "submit_cmd", "submit_cmd_line")
        text = next((cells[name] for name in names if name in cells), "")
        given = dict(reversed(_REQUEST.findall(text)))
        asked = read_columns(self._requests, given, problems)
        values["requested_runtime_seconds"] = asked.get("s_rt") or asked.get("h_rt")
        if "memory" in asked:
            values["requested_memory_bytes"] = asked["memory"] * values.get("requested_cpus", 1)
        if "h_vmem" in given:
            problems.append(_VIRTUAL)
        gpus = (float(given[name]) for name in _GPUS if _COUNT(given.get(name, "")))
        if count := max(gpus, default=0):
            slots = values.get("requested_cpus", 1)
            values |= {"requested_gpus": count, "requested_gpu_type": given.get("gpu_type")}
            cells["gpus_times_slots"] = f"{count * slots:f}"
            if slots > 1:
                problems.append(_GPUS_FOR_THE_JOB)

    def _code(self, text: str) -> float:
        """qacct explains a code, as in `137 (Killed)` or `37 : qmaster enforced ...`."""
        return self._cells.number(re.split(r"[\s:]", text)[0])

    def _time(self, text: str) -> datetime | None:
        """Epoch seconds, milliseconds or microseconds, or a date that has the month first."""
        if text.isdecimal():
            return self._cells.time(text[:13]) if text.strip("0") else None
        moment = self._cells.time(re.sub(r"^(\d\d)/(\d\d)/(\d{4})", r"\3-\1-\2", text))
        return moment if moment.year > 1970 else None  # a job that never started


def _parse_memory(text: str) -> int | None:
    """Grid Engine's small letters are powers of 1000, and its capitals powers of 1024."""
    if text.upper() == "INFINITY":
        return None
    power = "kmgt".find(text[-1]) + 1
    return round(parse_bytes(text) * float((1000 / 1024) ** power))


def _add_peak(figures: Values, values: Values, problems: list[Problem]) -> None:
    sampled, largest = figures.get("maxrss", 0), figures.get("ru_maxrss", 0)
    # The `ru_` figures cover only processes that were waited for. Their CPU time shows a gap.
    counted = figures.get("ru_utime", 0) + figures.get("ru_stime", 0)
    if not sampled and largest and values.get("cpu_seconds", 0) > 10 * counted + 10:
        problems.append(_UNCOUNTED)
        return
    values["peak_memory_bytes"] = round(max(sampled, largest))
    values["peak_method"] = peaks.SCHEDULER if sampled >= largest else peaks.MAX_RSS


def _status(figures: Values, deleted_by: str | None, values: Values) -> Status:
    failed, code = figures.get("failed", 0), values["exit_code"]
    if failed in _FAILURES:
        return _FAILURES[failed]
    if not failed and not code:
        return "succeeded"
    if failed == _ANY_LIMIT or code in _KILLED:
        time, memory = values["requested_runtime_seconds"], values.get("requested_memory_bytes")
        if time and values.get("runtime_seconds", 0) >= time - 1:
            return "timed_out"
        if memory and max(figures.get("maxvmem", 0), figures.get("maxrss", 0)) >= memory * 0.95:
            return "out_of_memory"
    by_user = deleted_by and not deleted_by.startswith(("execd@", "qmaster@"))
    return "cancelled" if by_user else "failed"


# Grid Engine's accounting file: fields between colons, or JSON lines from version 9 on.


# A job's number, account and priority, its three times, and how it ended.
ACCOUNTING_MARKER = re.compile(
    r":\d+:[^:\n]*:-?\d+:\d{1,16}:\d{1,16}:\d{1,16}:\d+:\d+:[\d.]+:[\d.]+:[\d.]+:"
)

_BEFORE_CATEGORY = [
    *("qname", "hostname", "group", "owner", "jobname", "jobnumber", "account", "priority"),
    *("qsub_time", "start_time", "end_time", "failed", "exit_status", "ru_wallclock"),
    *("ru_utime", "ru_stime", "ru_maxrss", *["-"] * 14),
    *("project", "department", "granted_pe", "slots", "taskid", "cpu", "mem", "io"),
]
# The category may hold colons, so it is known by what follows: iow, pe_taskid and maxvmem.
_FROM_CATEGORY = re.compile(
    r"(?P<category>.*?):\d+\.\d+:(?P<pe_taskid>NONE|\d+\.[^:]{1,255}):(?P<maxvmem>[\d.]+)(?::|$)"
    # Univa goes on with arid, its time, job_class, qdel_info and maxrss.
    r"(?:\d+:\d+:[^:]*:(?P<deleted_by>[^:]*):(?P<maxrss>[\d.]+):"
    # Then come maxpss, the submit host, directory and command, whose colons are escaped.
    r"(?:[\d.]+:[^:]*:[^:]*:[^:]*:(?P<wallclock>[\d.]+):)?)?"
)
_JSON_NAMES = {"job_number": "jobnumber", "task_number": "taskid", "job_name": "jobname"}
_JSON_NAMES |= {"submission_time": "qsub_time", "pe_task_id": "pe_taskid"}


def is_record(value: dict[str, Any]) -> bool:
    return {"job_number", "qname", "exit_status"} <= value.keys()


def read_accounting(text: Text, options: Options) -> Iterator[Task | Problem]:
    return _read_jobs(_accounting_rows(text), options)


def read_json(records: Iterator[Record | Problem], options: Options) -> Iterator[Task | Problem]:
    rows = (record if isinstance(record, Problem) else _json_row(record) for record in records)
    return _read_jobs(rows, options)


def _accounting_rows(text: Text) -> Iterator[Row | Problem]:
    for number, line in enumerate(map(plain, text.lines()), 1):
        if not line.strip() or line.startswith("#"):
            continue
        *fields, rest = line.strip().split(":", len(_BEFORE_CATEGORY))
        later = _FROM_CATEGORY.match(rest) if len(fields) == len(_BEFORE_CATEGORY) else None
        if later and (line[-1] in "\r\n" or later[0].endswith(":")):
            cells = dict(zip(_BEFORE_CATEGORY, fields, strict=True))
            yield Row(number, cells | later.groupdict(""))
        else:
            yield skipped(number, f"the fields are not those of an accounting record, or {CUT_OFF}")


def _json_row(record: Record) -> Row:
    usage = record.value.get("usage")
    groups = usage if isinstance(usage, dict) else {}
    cells: dict[str, str] = {}
    for group in (record.value, *map(groups.get, ("rusage", "usage", "eusage"))):
        for key, value in group.items() if isinstance(group, dict) else ():
            if isinstance(value, str | int | float):
                cells[_JSON_NAMES.get(key, key)] = str(value)
    return Row(record.line, cells)


# The output of `qacct -j`: a name and its value on each line.


QACCT_MARKER = re.compile(r"qname[ \t]+\S+\s+hostname[ \t]+\S+\s+group[ \t]")

_ATTRIBUTE = re.compile(r"\s*([a-z_]+)\s+(\S.*)")
_QACCT_FIGURES = ("exit_status", "ru_wallclock", "ru_maxrss", "cpu", "maxrss", "maxvmem")


def read_qacct(text: Text, options: Options) -> Iterator[Task | Problem]:
    rows = jobs.group_rows(text.plain_lines(), _parse_qacct, first="qname", figures=_QACCT_FIGURES)
    return _read_jobs(rows, options)


def _parse_qacct(line: str) -> dict[str, str] | None:
    attribute = _ATTRIBUTE.match(line)
    return {attribute[1]: attribute[2].strip()} if attribute else None
