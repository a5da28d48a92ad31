"""Grid Engine's accounting file: fields between colons, or JSON lines from version 9 on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from app.model.batch import Problem
from app.model.task import Task
from app.sources.common.json_records import Record
from app.sources.common.options import CUT_OFF, Options, skipped
from app.sources.common.table import Row
from app.sources.common.text import Text
from app.sources.gridengine.jobs import read_jobs

# A job's number, account and priority, its three times, and how it ended.
MARKER = re.compile(r":\d+:[^:\n]*:-?\d+:\d{1,16}:\d{1,16}:\d{1,16}:\d+:\d+:[\d.]+:[\d.]+:[\d.]+:")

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
    r"(?:\d+:\d+:[^:]*:(?P<deleted_by>[^:]*):(?P<maxrss>[\d.]+):)?"
)
_JSON_NAMES = {"job_number": "jobnumber", "task_number": "taskid", "job_name": "jobname"}
_JSON_NAMES |= {"submission_time": "qsub_time", "pe_task_id": "pe_taskid"}


def is_record(value: dict[str, Any]) -> bool:
    return {"job_number", "qname", "exit_status"} <= value.keys()


def read_accounting(text: Text, options: Options) -> Iterator[Task | Problem]:
    numbered = enumerate(text.lines(), 1)
    rows = (_row(n, line) for n, line in numbered if line.strip() and not line.startswith("#"))
    return read_jobs(rows, options)


def read_json(records: Iterator[Record | Problem], options: Options) -> Iterator[Task | Problem]:
    rows = (record if isinstance(record, Problem) else _json_row(record) for record in records)
    return read_jobs(rows, options)


def _row(number: int, line: str) -> Row | Problem:
    *fields, rest = line.strip().lstrip("\ufeff").split(":", len(_BEFORE_CATEGORY))
    later = _FROM_CATEGORY.match(rest) if len(fields) == len(_BEFORE_CATEGORY) else None
    if not later or (line[-1] not in "\r\n" and not later[0].endswith(":")):
        return skipped(number, f"the fields are not those of an accounting record, or {CUT_OFF}")
    return Row(number, dict(zip(_BEFORE_CATEGORY, fields, strict=True)) | later.groupdict(""))


def _json_row(record: Record) -> Row:
    usage = record.value.get("usage")
    groups = usage if isinstance(usage, dict) else {}
    cells: dict[str, str] = {}
    for group in (record.value, *map(groups.get, ("rusage", "usage", "eusage"))):
        for key, value in group.items() if isinstance(group, dict) else ():
            if isinstance(value, str | int | float):
                cells[_JSON_NAMES.get(key, key)] = str(value)
    return Row(record.line, cells)
