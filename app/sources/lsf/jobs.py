"""One attempt of an LSF job, from a row that any of LSF's formats can give."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial

from app.model import peaks
from app.model.batch import Problem
from app.model.task import Rank, Status, Task
from app.model.units import parse_bytes
from app.sources.common import jobs
from app.sources.common.cells import Cells
from app.sources.common.columns import Column
from app.sources.common.commands import program_of
from app.sources.common.options import CUT_OFF, Options
from app.sources.common.table import Row

# A job's termination reason without its `TERM_`. Any other reason is a failure.
_REASONS: dict[Status, str] = {
    "out_of_memory": "MEMLIMIT SWAP",
    "timed_out": "RUNLIMIT DEADLINE",
    "cancelled": "OWNER ADMIN FORCE_OWNER FORCE_ADMIN REQUEUE_OWNER REQUEUE_ADMIN BUCKET_KILL "
    "PREEMPT WINDOW LOAD CHKPNT ORPHAN_SYSTEM",
}
_STATUSES = {reason: status for status, reasons in _REASONS.items() for reason in reasons.split()}
_ARRAY_RANGE = re.compile(r"\[[\d,:-]+\](%\d+)?$")
_RESERVED = re.compile(r"rusage\[[^]]{0,500}?\bmem=([\d.]{1,20})([KMGT]B?)?(/job)?", re.IGNORECASE)
_GPUS = re.compile(r"\bngpus_physical=(\d{1,5})[\d.]*(/task|/host)?")
_UNKNOWN_UNIT = Problem(
    "requested_memory_bytes",
    "rusage[mem=] is in the site's own unit, and for a job or for each slot; say which with a "
    "map such as requested_memory_mb=mem or requested_memory_gb=mem_times_slots",
)


def read_jobs(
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
    mapped = any(field.lower().startswith("requested_memory") for field in options.columns)
    finish = partial(_finish, rounded=rounded, memory_is_mapped=mapped)
    return jobs.read_jobs(rows, "lsf", columns, finish, options)


def count_hosts(hosts: Iterable[str]) -> dict[str, str]:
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


def _finish(
    cells: dict[str, str],
    values: jobs.Values,
    problems: list[Problem],
    *,
    rounded: bool,
    memory_is_mapped: bool,
) -> None:
    if cells.get("status") not in ("DONE", "EXIT"):
        raise jobs.NoTask(f"the job has not ended, or {CUT_OFF}")
    if cells["status"] == "DONE":
        values |= {"status": "succeeded", "exit_code": 0}
    else:
        values["status"] = _STATUSES.get(cells.get("reason", ""), "failed")
    moment = values.get("started_at") or values.get("submitted_at")
    job = values["native_id"] = cells.get("job")
    values["id"] = jobs.job_key(job or "", moment, *map(cells.get, ("user", "host", "status")))
    # LSF names a job by its command unless it is given a name.
    name = values.get("name") or cells.get("command", "")
    is_command = (
        cells["command"].startswith(name) if "command" in cells else re.search(r"[\s;]", name)
    )
    values["name"] = program_of(name) if is_command else name or None
    values["recipe"] = _ARRAY_RANGE.sub("", values["name"] or "")
    values["peak_method"] = peaks.SCHEDULER
    if rounded:
        rough = ("peak_memory_bytes", "requested_runtime_seconds", "account", "finished_at")
        values["ranks"] |= dict.fromkeys(rough, Rank.ROUNDED)
    if "year_assumed" in cells:
        values["ranks"] |= dict.fromkeys(jobs.TIMES, Rank.INFERRED)
    if not _read_requirement(cells, values) and not memory_is_mapped:
        problems.append(_UNKNOWN_UNIT)


def _read_requirement(cells: dict[str, str], values: jobs.Values) -> bool:
    """Add what the resource requirement asks for. False if its memory is ambiguous."""
    requirement, slots = cells.get("requirement", ""), values.get("requested_cpus", 1)
    if gpus := _GPUS.search(requirement):
        each = slots if gpus[2] == "/task" else values.get("node_count", 1)
        values["requested_gpus"] = int(gpus[1]) * each
    if not (reserved := _RESERVED.search(requirement)):
        return True
    try:
        amount = float(reserved[1])
    except ValueError:
        return False
    cells["mem"], cells["mem_times_slots"] = f"{amount:f}", f"{amount * slots:f}"
    if not (reserved[2] and (slots == 1 or reserved[3])):
        return False
    values["requested_memory_bytes"] = round(amount * parse_bytes(f"1{reserved[2]}"))
    return True
