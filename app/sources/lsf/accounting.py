"""LSF's `lsb.acct`: a line for each event, with quoted fields and several counted lists."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from app.model.batch import Problem
from app.model.task import Task
from app.sources.common.options import CUT_OFF, Options, skipped
from app.sources.common.table import Row
from app.sources.common.text import MAX_RECORD, Text
from app.sources.lsf.jobs import count_hosts, read_jobs

MARKER = re.compile(r'"JOB_FINISH" "\d[\d.]*" \d')

# The fields of JOB_FINISH in their order. `-` stands for one that is not read.
_BEFORE_HOSTS = [
    *("-", "-", "finished", "job", "-", "-", "slots", "submitted", "-", "-", "started"),
    *("user", "queue", "requirement", *["-"] * 8),
]
_AFTER_HOSTS = [
    *("status", "-", "name", "command", "user_time", "system_time", *["-"] * 17),
    *("-", "project", "exit", "-", "-"),
]
_BEFORE_REASON, _BEFORE_EXTENSIONS = 7, 14  # fields between those that are read
_STATUSES = {"64": "DONE", "192": "DONE", "32": "EXIT"}
# By the number in `exitInfo`. The reasons that are left out are plain failures.
_REASONS = {1: "PREEMPT", 2: "WINDOW", 3: "LOAD", 5: "RUNLIMIT", 6: "DEADLINE", 8: "FORCE_OWNER"}
_REASONS |= {9: "FORCE_ADMIN", 10: "REQUEUE_OWNER", 11: "REQUEUE_ADMIN", 13: "CHKPNT", 14: "OWNER"}
_REASONS |= {15: "ADMIN", 16: "MEMLIMIT", 20: "SWAP", 23: "BUCKET_KILL"}


def read_accounting(text: Text, options: Options) -> Iterator[Task | Problem]:
    return read_jobs(_rows(text), options, rounded=False)


def _records(text: Text) -> Iterator[tuple[int, str]]:
    """Each JOB_FINISH. One goes on over further lines while a quote is open."""
    start, parts, size, quotes = 0, list[str](), 0, 0
    for number, indented in enumerate(text.lines(), 1):
        line = indented.lstrip(" \t\ufeff")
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


def _rows(text: Text) -> Iterator[Row | Problem]:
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
    cells |= count_hosts(_take_list(fields))
    cells |= zip(_AFTER_HOSTS, _take(fields, len(_AFTER_HOSTS)), strict=True)
    (index,) = _take(fields, 1)
    has_reason = not index.isdecimal()  # OpenLava has neither this field, a text, nor the reason
    index, memory = _take(fields, 2) if has_reason else (index, *_take(fields, 1))
    cells["status"] = _STATUSES.get(cells["status"], "")
    cells["job"] = f"{int(cells['job'])}[{int(index)}]".removesuffix("[0]")
    cells["max_memory"] = f"{memory}K" if int(memory) > 0 else ""
    cpu = float(cells["user_time"]) + float(cells["system_time"])
    cells["cpu_time"] = f"{cpu:f}" if cpu > 0 else ""
    code, signal = divmod(int(cells["exit"]), 256)  # as `wait` gives it
    cells["exit"] = str(code or 128 + signal % 128) if code > 0 or (signal and not code) else ""
    cells["started"] = cells["started"] if int(cells["started"]) > 0 else ""
    if has_reason:
        with suppress(ValueError):  # older versions end sooner
            cells["reason"] = _REASONS.get(int(_take(fields, _BEFORE_REASON + 1)[-1]), "")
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
    if "select[" not in requirement:  # the job never started, or these are other fields
        return {}
    return {"run_limit": run_limit if int(run_limit) > 0 else "", "requirement": requirement}


def _take(fields: Iterator[str], count: int) -> list[str]:
    if len(taken := list(islice(fields, count))) < count:
        raise ValueError("too few fields")
    return taken


def _take_list(fields: Iterator[str], width: int = 1) -> list[str]:
    return _take(fields, int(_take(fields, 1)[0]) * width)
