"""Slurm's `sacct --parsable2`. Each run of a job is a task; its steps supply the usage."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import unquote

from app.model.batch import Problem
from app.model.ids import digest
from app.model.task import OPEN_STATUSES, Rank, Status, Task
from app.sources.common.cells import MISSING, Cells
from app.sources.common.columns import Column, mapped_columns, read_columns, unread
from app.sources.common.ending import infer_ending
from app.sources.common.fields import build_task
from app.sources.common.options import ASSUMED_UTC, Options, assumed, at_line, skipped
from app.sources.common.table import Header, Layout, Row, read_rows
from app.sources.common.text import Text
from app.sources.slurm.resources import Resources
from app.sources.slurm.steps import Step, StepReader

# sacct prints steps right after their job. This many rows stay open for files sorted since.
_OPEN_ROWS = 15_000

_STATES: dict[Status, str] = {
    "succeeded": "COMPLETED",
    "failed": "FAILED NODE_FAIL BOOT_FAIL SPECIAL_EXIT LAUNCH_FAILED",
    "out_of_memory": "OUT_OF_MEMORY OUT_OF_ME",
    "timed_out": "TIMEOUT DEADLINE",
    "cancelled": "CANCELLED PREEMPTED REQUEUED REVOKED RESIZING",
    "running": "RUNNING SUSPENDED COMPLETING CONFIGURING STOPPED STAGE_OUT SIGNALING",
    "pending": "PENDING REQUEUE_HOLD REQUEUE_FED RESV_DEL_HOLD",
}
STATUSES = {state: status for status, states in _STATES.items() for state in states.split()}
JOB_ID = re.compile(r"(\d{1,12}(?:[_+](?:\d{1,12}|\[[\d,:%.-]*\]?))?)(?:\.([\w+.]{1,40}))?")
_RERUN_STATES = ("REQUEUED", "PREEMPTED", "NODE_FAIL", "RESIZING")
_NO_VALUE = MISSING | {"unlimited", "partition_limit", "invalid", "0?", "none assigned"}
_EXIT = re.compile(r"(\d{1,3}):(\d{1,3})")
_FIGURE = re.compile(r"\d[\w:.?-]*|Unknown|None|UNLIMITED|Partition_Limit|INVALID").fullmatch
_FIGURES = "submit eligible start end elapsed timelimit reqmem maxrss ncpus nnodes totalcpu"
_MEMORY_COLUMNS = {"maxrss", "averss", "tresusageintot", "tresusageinmax", "tresusageinave"}

_NEXTFLOW_TAG = re.compile(r"^(nf-\w+?)_\(.*")
_OUR_TAG = re.compile(r"tg:([^:\s]+)(?::(\d{0,16})(?::\S*)?)?")  # as `config sbatch` writes it
_SNAKEMAKE_RUN = re.compile(r"(?:[\w-]+_)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SNAKEMAKE_RULE = re.compile(r"(?:rule|group)_([\w-]+?)(_wildcards_.*)?")

_NO_RULE = Problem(
    "Comment",
    "is missing, and it alone names the rule of a Snakemake job; add it to sacct's format, "
    "and set AccountingStoreFlags=job_comment",
    "assumed",
)


def is_header(columns: list[str]) -> bool:
    known = {"state", "elapsed", "elapsedraw", "reqmem"} | _MEMORY_COLUMNS
    return ("jobid" in columns or "jobidraw" in columns) and not known.isdisjoint(columns)


LAYOUT = Layout(
    is_header,
    checks=dict.fromkeys(_FIGURES.split(), _FIGURE)
    | dict.fromkeys(("jobid", "jobidraw"), JOB_ID.fullmatch)
    | {"state": lambda text: _state(text) in STATUSES, "exitcode": _EXIT.fullmatch},
    loose=("jobname", "constraints", "comment", "submitline", "workdir", "reqtres", "alloctres"),
    multiline=("submitline",),
)


@dataclass
class _Job:
    line: int
    row: dict[str, str] | None = None  # None while only steps have been seen
    steps: list[Step] = field(default_factory=list)
    rerun: bool = False  # the file has a later run with the same job id and Submit


def read_sacct(text: Text, header: Header, options: Options) -> Iterator[Task | Problem]:
    cells = Cells(options, header.separator)
    return read_jobs(read_rows(text, header, LAYOUT), header.columns, cells, options)


def read_jobs(
    rows: Iterable[Row | Problem], columns: list[str], cells: Cells, options: Options
) -> Iterator[Task | Problem]:
    """Read rows in any of sacct's layouts. Their cells are keyed by folded column name."""
    reader = _JobReader(options, cells)
    jobs: dict[tuple[str, str], _Job] = {}
    has_steps = False
    for count, row in enumerate(rows, 1):
        if isinstance(row, Problem):
            yield row
            continue
        given = {name: cell for name, cell in row.cells.items() if cell.lower() not in _NO_VALUE}
        match = JOB_ID.fullmatch(given.get("jobid") or given.get("jobidraw", ""))
        if not match or "[" in match[1]:
            cause = "array tasks that have not started" if match else "the row has no job id"
            yield skipped(row.line, cause)
            continue
        key, step = (given.get("cluster", "").lower(), match[1]), match[2] or ""
        job = jobs.setdefault(key, _Job(row.line))
        if not step and job.row:  # requeued, listed again, or the id wrapped
            earlier, job = job, _Job(row.line, given)
            reader.mark_rerun(earlier, job)
            yield from reader.finish(earlier)
            jobs[key] = job
        elif not step:
            job.line, job.row = row.line, given
        problems: list[Problem] = []
        usage = reader.steps.read(step, given, problems)
        if step or usage.figures:
            job.steps.append(usage)
        yield from at_line(row.line, problems)
        has_steps = has_steps or bool(step)
        if count % _OPEN_ROWS == 0:
            for oldest in list(jobs)[: len(jobs) // 2]:
                yield from reader.finish(jobs.pop(oldest))
    for job in jobs.values():
        yield from reader.finish(job)
    if reader.ended and not reader.measured:
        if _MEMORY_COLUMNS.isdisjoint(columns):
            yield assumed(None, "no job has a peak; add MaxRSS and NTasks to sacct's format")
        elif not has_steps:
            yield assumed(None, "no job has a peak, since only steps have one; leave out -X")
    yield from unread(columns, (), options)
    if not options.timezone:
        yield ASSUMED_UTC
    if "cluster" not in columns and not options.cluster:
        yield assumed(None, "the cluster has no name; add the Cluster column or set cluster")


class _JobReader:
    def __init__(self, options: Options, cells: Cells) -> None:
        self._options, self._cells = options, cells
        self._resources = Resources(cells)
        self.steps = StepReader(cells, self._resources)
        self.ended = self.measured = False  # true once any job was
        self._mapped = mapped_columns(options, cells)
        self._columns = [
            Column("user", "user", str),
            Column("account", "account", str),
            Column("partition", "queue", str),
            Column("nodelist", "machine", str),
            Column("submit", "submitted_at", cells.time),
            Column("start", "started_at", cells.time),
            Column("end", "finished_at", cells.time),
            Column("elapsedraw", "runtime_seconds", cells.seconds),
            Column("elapsed", "runtime_seconds", cells.seconds),
            *(Column(name, name, cells.seconds) for name in ("totalcpu", "usercpu", "systemcpu")),
            Column("timelimitraw", "requested_runtime_seconds", partial(cells.seconds, unit=60)),
            Column("timelimit", "requested_runtime_seconds", cells.seconds),
            Column("exitcode", "exit_code", _exit_code),
        ]

    def mark_rerun(self, first: _Job, second: _Job) -> None:
        """Of two rows with one job id, flag the earlier run if its Submit cannot tell it apart."""
        assert first.row and second.row
        states = [_state(job.get("state")) for job in (first.row, second.row)]
        if first.row.get("submit") != second.row.get("submit"):
            return
        starts = [self._wall_clock(row.get("start")) for row in (first.row, second.row)]
        if not all(starts):
            first.rerun = first.rerun or states[0] in _RERUN_STATES
        elif starts[0] != starts[1] and "PENDING" not in states:
            (first if starts[0] < starts[1] else second).rerun = True

    def finish(self, job: _Job) -> Iterator[Task | Problem]:
        if (row := job.row) is None:
            yield skipped(job.line, "a step without its job")
            return
        if "state" in row and _state(row["state"]) not in STATUSES:
            yield skipped(job.line, "State is not one of Slurm's job states")
            return
        problems: list[Problem] = []
        values = read_columns(self._columns, row, problems) | self._resources.read(row, problems)
        values |= {"source": "slurm", "executor": "slurm"} | self._identity(job, row)
        values |= _outcome(job, row, values)
        names = _names(row, values["status"], problems)
        # Under Snakemake's executor, the batch step is a Snakemake that waits for the rule's step.
        values |= self.steps.usage(job.steps, values, problems, with_batch="run" in names)
        _settle_times(values)
        values["ranks"] |= self._ranks | names.pop("ranks", {})
        if self._options.basis == "read" and values.get("read_bytes"):
            values |= {"input_bytes": values["read_bytes"], "input_basis": "read"}
        values |= names | read_columns(self._mapped, row, problems)
        self._options.name_work(values, values["recipe"], row.get("jobname"), row.get("comment"))
        task = build_task(values, problems)
        infer_ending(task, from_scheduler="state" in row)
        self.ended = self.ended or task.status not in OPEN_STATUSES
        self.measured = self.measured or task.peak_memory_bytes is not None
        yield task
        yield from at_line(job.line, problems)

    @property
    def _ranks(self) -> dict[str, Rank]:
        rough = ["read_bytes", "written_bytes", "input_bytes", "runtime_seconds", "cpu_cores"]
        rough += [] if self._options.timezone else ["submitted_at", "started_at", "finished_at"]
        return dict.fromkeys(rough, Rank.ROUNDED)

    def _identity(self, job: _Job, row: dict[str, str]) -> dict[str, Any]:
        """Slurm resets Submit at a requeue, so job id and Submit name one run, as in the agent."""
        cluster = (self._options.cluster or row.get("cluster", "")).lower()[:100]
        shown = row.get("jobid") or row["jobidraw"]
        submitted = self._wall_clock(row.get("submit"))
        key = f"slurm:{cluster}:{row.get('jobidraw', shown)[:40]}:{submitted}"
        identity = {"id": key, "native_id": shown, "site": cluster or None}
        if submitted and not job.rerun:
            return identity
        # A pending job's Start is a forecast.
        pending = STATUSES.get(_state(row.get("state"))) == "pending"
        run = "" if pending else self._wall_clock(row.get("start") or row.get("end"))
        if job.rerun and not run:
            run = digest(*sorted(row.values()))
        return identity | {"id": f"{key}@{run}"} if run else identity

    def _wall_clock(self, text: str | None) -> str:
        """A time as sacct prints it by default, or nothing."""
        try:
            moment = self._cells.wall_clock(text or "")
            local = moment.astimezone(self._options.zone) if moment.tzinfo else moment
        except (ValueError, OverflowError):
            return ""
        return local.replace(tzinfo=None).isoformat(timespec="seconds")


def _names(row: dict[str, str], status: Status, problems: list[Problem]) -> dict[str, Any]:
    """The job's name and recipe, and what else our tag or Snakemake's comment says."""
    name, comment = row.get("jobname"), row.get("comment", "")
    if tag := _OUR_TAG.fullmatch(comment) or _OUR_TAG.fullmatch(name or ""):
        size = {"input_bytes": int(tag[2]), "input_basis": "declared"} if tag[2] else {}
        ranks = {"input_bytes": Rank.EXACT} if size else {}
        return {"name": name, "recipe": unquote(tag[1]), "ranks": ranks} | size
    rule = _SNAKEMAKE_RULE.fullmatch(comment)
    if name and _SNAKEMAKE_RUN.fullmatch(name):
        if not rule and status not in OPEN_STATUSES:
            problems.append(_NO_RULE)
        return {"name": rule and comment, "recipe": rule and rule[1], "run": name}
    if rule and (rule[2] or not name or name.startswith(("python", "snake"))):
        return {"name": comment, "recipe": rule[1]}
    # Some versions show Comment only after the end, and what it says must then hold.
    ranks = {"recipe": Rank.ROUNDED} if status in OPEN_STATUSES else {}
    return {"name": name, "recipe": name and _NEXTFLOW_TAG.sub(r"\1", name), "ranks": ranks}


def _outcome(job: _Job, row: dict[str, str], values: dict[str, Any]) -> dict[str, Any]:
    status = STATUSES.get(_state(row.get("state")))
    states = (_state(step.row.get("state")) for step in job.steps if step.name != "extern")
    if status in (None, "succeeded", "failed") and "out_of_memory" in map(STATUSES.get, states):
        return {"status": "out_of_memory"}
    if status:
        return {"status": status}
    if values.get("exit_code"):
        return {"status": "failed"}
    return {"status": "succeeded", "status_basis": "end"}


def _settle_times(values: dict[str, Any]) -> None:
    """sacct prints zeros for a job that has not run, and for usage that it did not gather."""
    total, user, system = (values.pop(name, 0) for name in ("totalcpu", "usercpu", "systemcpu"))
    values["cpu_seconds"] = total or round(user + system, 3) or None
    if values["status"] in OPEN_STATUSES:
        for name in ("runtime_seconds", "cpu_seconds", "exit_code", "finished_at"):
            values.pop(name, None)
    values["held_seconds"] = values.get("runtime_seconds")
    if values["status"] == "cancelled" and not values.get("runtime_seconds"):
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
