"""Slurm's `sacct --parsable2`. A job is a task; its steps supply the usage."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from app.model.batch import Problem
from app.model.task import MIB, Rank, Status, Task
from app.sources.common.cells import MISSING, Cells
from app.sources.common.columns import Column, mapped_columns, read_columns
from app.sources.common.fields import build_task
from app.sources.common.options import ASSUMED_UTC, Options, assumed, at_line, skipped
from app.sources.common.table import Header, Layout, Row, read_rows
from app.sources.common.text import Text

# sacct prints steps right after their job. This many jobs stay open for files sorted since.
_OPEN_JOBS = 5000

_STATES: dict[Status, str] = {
    "succeeded": "COMPLETED",
    "failed": "FAILED NODE_FAIL BOOT_FAIL SPECIAL_EXIT LAUNCH_FAILED",
    "out_of_memory": "OUT_OF_MEMORY OUT_OF_ME",
    "timed_out": "TIMEOUT DEADLINE",
    "cancelled": "CANCELLED PREEMPTED REQUEUED REVOKED RESIZING",
    "running": "RUNNING SUSPENDED COMPLETING CONFIGURING STOPPED STAGE_OUT SIGNALING",
    "pending": "PENDING REQUEUE_HOLD REQUEUE_FED RESV_DEL_HOLD",
}
_STATUSES = {state: status for status, states in _STATES.items() for state in states.split()}
_JOB_ID = re.compile(r"(\d{1,12}(?:[_+](?:\d{1,12}|\[[\d,:%.-]*\]?))?)(?:\.([\w+.]{1,40}))?")
_NO_VALUE = MISSING | {"unlimited", "partition_limit", "invalid", "0?", "none assigned"}
_EXIT = re.compile(r"(\d{1,3}):(\d{1,3})")
_NEXTFLOW_TAG = re.compile(r"^(nf-\w+?)_\(.*")
_FIGURE = re.compile(r"\d[\w:.?-]*|Unknown|None|UNLIMITED|Partition_Limit|INVALID").fullmatch
_FIGURES = "submit eligible start end elapsed timelimit reqmem maxrss ncpus nnodes totalcpu"


def is_header(columns: list[str]) -> bool:
    known = {"state", "maxrss", "elapsed", "elapsedraw", "reqmem"}
    return ("jobid" in columns or "jobidraw" in columns) and not known.isdisjoint(columns)


_LAYOUT = Layout(
    is_header,
    checks=dict.fromkeys(_FIGURES.split(), _FIGURE)
    | dict.fromkeys(("jobid", "jobidraw"), _JOB_ID.fullmatch)
    | {"state": lambda text: _state(text) in _STATUSES, "exitcode": _EXIT.fullmatch},
    loose=("jobname", "constraints", "comment", "submitline", "workdir", "reqtres", "alloctres"),
    multiline=("submitline",),
)


@dataclass
class _Job:
    line: int
    cells: dict[str, str] | None = None  # None while only steps have been seen
    usage: dict[str, Any] = field(default_factory=dict)
    step_killed: bool = False
    rounded: bool = False


def read_sacct(text: Text, header: Header, options: Options) -> Iterator[Task | Problem]:
    reader = _Reader(options, Cells(options, header.separator))
    jobs: dict[tuple[str, str], _Job] = {}
    for row in read_rows(text, header, _LAYOUT):
        if isinstance(row, Problem):
            yield row
            continue
        cells = {name: cell for name, cell in row.cells.items() if cell.lower() not in _NO_VALUE}
        match = _JOB_ID.fullmatch(cells.get("jobid") or cells.get("jobidraw", ""))
        if not match or "[" in match[1]:
            cause = "array tasks that have not started" if match else "the row has no job id"
            yield skipped(row.line, cause)
            continue
        key = (cells.get("cluster", ""), match[1])
        if not match[2] and key in jobs and jobs[key].cells:  # requeued, or the id wrapped
            yield from reader.finish(jobs.pop(key))
        job = jobs.setdefault(key, _Job(row.line))
        if not match[2]:
            job.line, job.cells = row.line, cells
        yield from reader.add_usage(job, Row(row.line, cells), match[2])
        if len(jobs) > 2 * _OPEN_JOBS:
            for oldest in list(jobs)[:_OPEN_JOBS]:
                yield from reader.finish(jobs.pop(oldest))
    for job in jobs.values():
        yield from reader.finish(job)
    if not options.timezone:
        yield ASSUMED_UTC
    if "cluster" not in header.columns and not options.cluster:
        yield assumed(None, "the cluster has no name; add the Cluster column or set cluster")


class _Reader:
    def __init__(self, options: Options, cells: Cells) -> None:
        self._options, self._cells = options, cells
        self._mapped = mapped_columns(options, cells)
        self._job_columns = [
            Column("user", "user", str),
            Column("partition", "queue", str),
            Column("nodelist", "machine", str),
            Column("submit", "submitted_at", cells.time),
            Column("start", "started_at", cells.time),
            Column("end", "finished_at", cells.time),
            Column("elapsedraw", "runtime_seconds", cells.seconds),
            Column("elapsed", "runtime_seconds", cells.seconds),
            Column("totalcpu", "cpu_seconds", cells.seconds),
            Column("timelimitraw", "requested_runtime_seconds", partial(cells.seconds, unit=60)),
            Column("timelimit", "requested_runtime_seconds", cells.seconds),
            Column("exitcode", "exit_code", _exit_code),
            *(Column(name, "requested_cpus", self._count) for name in ("ncpus", "alloccpus")),
            Column("reqcpus", "requested_cpus", self._count),
        ]
        self._step_columns = [
            Column("maxrss", "MaxRSS", cells.size),
            Column("averss", "AveRSS", cells.size),
            Column("ntasks", "NTasks", self._count),
            Column("maxdiskread", "read_bytes", cells.size),
            Column("maxdiskwrite", "written_bytes", cells.size),
            Column("tresusageintot", "TRESUsageInTot", self._tres),
            Column("tresusageinmax", "TRESUsageInMax", self._tres),
        ]

    def add_usage(self, job: _Job, row: Row, step: str | None) -> Iterator[Problem]:
        problems: list[Problem] = []
        found, usage = read_columns(self._step_columns, row.cells, problems), job.usage
        peak = found.get("MaxRSS", 0)
        if found.get("NTasks", 1) > 1:  # MaxRSS is only the largest of the step's tasks
            total = found.get("TRESUsageInTot", {}).get("mem")
            peak = max(peak, total or found.get("AveRSS", 0) * found["NTasks"])
        if peak > usage.get("peak_memory_bytes", 0):
            usage["peak_memory_bytes"] = round(peak)
            job.rounded = peak != found.get("MaxRSS") or "." in row.cells["maxrss"]
        for name in ("read_bytes", "written_bytes"):
            if name in found:
                usage[name] = usage.get(name, 0) + round(found[name])
        if gpu_memory := found.get("TRESUsageInMax", {}).get("gres/gpumem"):
            usage["gpu_peak_mem_used"] = max(usage.get("gpu_peak_mem_used", 0), gpu_memory // MIB)
        if step and step != "extern":
            job.step_killed |= _STATUSES.get(_state(row.cells.get("state"))) == "out_of_memory"
        return at_line(row.line, problems)

    def finish(self, job: _Job) -> Iterator[Task | Problem]:
        if (cells := job.cells) is None:
            yield skipped(job.line, "a step without its job")
            return
        status = _STATUSES.get(_state(cells.get("state")))
        if status is None and "state" in cells:
            yield skipped(job.line, "State is not one of Slurm's job states")
            return
        problems: list[Problem] = []
        values = read_columns(self._job_columns, cells, problems) | job.usage
        status = status or ("failed" if values.get("exit_code") else "succeeded")
        if job.step_killed and status in ("succeeded", "failed"):
            status = "out_of_memory"
        values |= {"source": "slurm", "executor": "slurm", "status": status}
        values |= self._identity(cells) | self._requests(cells, values, problems)
        _drop_unmeasured(values)
        values["ranks"] = self._ranks(job)
        if self._options.basis == "read" and values.get("read_bytes"):
            values |= {"input_bytes": values["read_bytes"], "input_basis": "read"}
        values |= read_columns(self._mapped, cells, problems)
        name = values["name"] = cells.get("jobname")
        own = values.get("recipe") or (name and _NEXTFLOW_TAG.sub(r"\1", name))
        self._options.name_work(values, own, name, cells.get("comment"))
        yield build_task(values, problems)
        yield from at_line(job.line, problems)

    def _identity(self, cells: dict[str, str]) -> dict[str, Any]:
        cluster = (self._options.cluster or cells.get("cluster", "")).lower()[:100]
        shown = cells.get("jobid") or cells["jobidraw"]
        try:
            moment = self._cells.wall_clock(cells.get("submit", ""))
            local = moment.astimezone(self._options.zone) if moment.tzinfo else moment
            submitted = local.replace(tzinfo=None).isoformat(timespec="seconds")
        except (ValueError, OverflowError):
            submitted = ""
        key = f"slurm:{cluster}:{cells.get('jobidraw', shown)[:40]}:{submitted}"
        return {"id": key, "native_id": shown, "site": cluster or None}

    def _requests(
        self, cells: dict[str, str], values: dict[str, Any], problems: list[Problem]
    ) -> dict[str, Any]:
        def memory(text: str) -> float:
            per = {
                "c": ("alloccpus", "ncpus", "reqcpus"),
                "n": ("allocnodes", "nnodes", "reqnodes"),
            }
            counts = (self._count(cells.get(name, "0")) for name in per.get(text[-1], ()))
            each = self._cells.size(text.rstrip("cn"), MIB)
            return round(each * next(filter(None, counts), 1))

        columns = [Column(name, name, self._tres) for name in ("reqtres", "alloctres")]
        found = read_columns([*columns, Column("reqmem", "ReqMem", memory)], cells, problems)
        asked, granted = found.get("reqtres", {}), found.get("alloctres", {})
        models = [key.partition(":")[2] for key in asked | granted if key.startswith("gres/gpu:")]
        gpus = asked.get("gres/gpu", granted.get("gres/gpu"))
        return {
            "requested_memory_bytes": found.get("ReqMem") or asked.get("mem"),
            "allocated_memory_bytes": granted.get("mem"),
            "requested_cpus": values.get("requested_cpus") or asked.get("cpu"),
            "requested_gpus": gpus,
            "requested_gpu_type": models[0] if models else None,
        }

    def _ranks(self, job: _Job) -> dict[str, Rank]:
        rough = ["read_bytes", "written_bytes", "input_bytes", "runtime_seconds", "cpu_cores"]
        rough += ["peak_memory_bytes"] if job.rounded else []
        rough += [] if self._options.timezone else ["submitted_at", "started_at", "finished_at"]
        return dict.fromkeys(rough, Rank.ROUNDED)

    def _count(self, text: str) -> float:
        """Slurm writes 2048 cores as `2K`, and a range of nodes as `1-4`."""
        return self._cells.size(text.partition("-")[0])

    def _tres(self, text: str) -> dict[str, float]:
        pairs = (part.partition("=") for part in text.split(","))
        return {
            key: self._cells.size(value)
            for key, _, value in pairs
            if key in ("cpu", "mem") or key.startswith("gres/gpu")
            if ":" not in value
        }


def _drop_unmeasured(values: dict[str, Any]) -> None:
    """sacct prints zeros for a job that has not run, and for usage that it did not gather."""
    if not values.get("cpu_seconds"):
        values.pop("cpu_seconds", None)
    if values["status"] in ("pending", "running"):
        for name in ("runtime_seconds", "cpu_seconds", "exit_code", "finished_at"):
            values.pop(name, None)
    elif values["status"] == "cancelled" and not values.get("runtime_seconds"):
        values.pop("runtime_seconds", None)
    if values.get("exit_code") == 0 and values["status"] != "succeeded":
        del values["exit_code"]


def _state(text: str | None) -> str:
    return (text or "").partition(" ")[0].rstrip("+").upper()


def _exit_code(text: str) -> int:
    """`code:signal`, as a shell would give it. 125 is no signal but Slurm's mark for memory."""
    if not (match := _EXIT.fullmatch(text)):
        raise ValueError("must be a code and a signal, such as 1:0")
    return int(match[1]) or (128 + int(match[2]) if 0 < int(match[2]) < 125 else 0)
