"""Slurm's sacct, in each layout. Each run of a job is a task; its steps supply the usage."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from urllib.parse import unquote

from msgspec.structs import replace

from app.model.batch import Problem
from app.model.task import OPEN_STATUSES, Rank, Status, Task, digest
from app.sources.common import jobs
from app.sources.common.columns import MISSING, Cells, Column, Values
from app.sources.common.decoding import BadInput
from app.sources.common.fields import infer_ending, rough
from app.sources.common.options import CUT_OFF, Options, Skip, assumed, at_line, skipped
from app.sources.common.table import ALIGNED, MAX_COLUMNS, Layout, Row, Table, fold
from app.sources.common.text import Line, Text
from app.sources.slurm.usage import JobStep, Resources, StepReader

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
_STATUSES = {state: status for status, states in _STATES.items() for state in states.split()}
_JOB_ID = re.compile(r"(\d{1,12}(?:[_+](?:\d{1,12}|\[[\d,:%.-]*\]?))?)(?:\.([\w+.]{1,40}))?")
_RERUN_STATES = ("REQUEUED", "PREEMPTED", "NODE_FAIL", "RESIZING")
_NO_VALUE = MISSING | {"unlimited", "partition_limit", "invalid", "0?", "none assigned"}
_EXIT = re.compile(r"(\d{1,3}):(\d{1,3})")
_KILL_SIGNALS = (9, 12, 15, 24)  # SIGKILL, SIGUSR2, SIGTERM and SIGXCPU
_FIGURE = re.compile(r"\d[\w:.?-]*|Unknown|None|UNLIMITED|Partition_Limit|INVALID").fullmatch
_FIGURES = "submit eligible start end elapsed timelimit reqmem maxrss ncpus nnodes totalcpu"
_MEMORY_COLUMNS = {"maxrss", "averss", "tresusageintot", "tresusageinmax", "tresusageinave"}

_OUR_TAG = re.compile(r"tg:([^:\s]+)(?::(\d{0,16})(?::\S*)?)?")  # as `config sbatch` writes it
_OWN_MEMORY = re.compile(r"tg-own:(?<![^\s,;]tg-own:)(\d{1,16})(?![^\s,;])")
_SNAKEMAKE_RUN = re.compile(r"(?:[\w-]+_)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SNAKEMAKE_RULE = re.compile(r"(?:rule|group)_([\w-]+?)(_wildcards_.*)?")

_ROUNDED = rough("read_bytes", "written_bytes", "input_bytes")

_NO_RULE = Problem(
    "Comment",
    "is missing, and it alone names the rule of a Snakemake job; add it to sacct's format, "
    "and set AccountingStoreFlags=job_comment",
    "assumed",
)


def is_header(columns: list[str]) -> bool:
    known = {"state", "elapsed", "elapsedraw", "reqmem"} | _MEMORY_COLUMNS
    return ("jobid" in columns or "jobidraw" in columns) and not known.isdisjoint(columns)


_LAYOUT = Layout(
    is_header,
    checks=dict.fromkeys(_FIGURES.split(), _FIGURE)
    | dict.fromkeys(("jobid", "jobidraw"), _JOB_ID.fullmatch)
    | {"state": lambda text: _state(text) in _STATUSES, "exitcode": _EXIT.fullmatch},
    loose=(
        *("jobname", "constraints", "comment", "admincomment", "submitline", "workdir"),
        *("reqtres", "alloctres"),
    ),
    multiline=("submitline",),
)


@dataclass(slots=True)
class _JobRecord(Row):
    """It has no cells while only its steps have been seen."""

    steps: list[JobStep] = field(default_factory=list)
    rerun: bool = False  # the file has a later run with the same job id and Submit


def read_sacct(table: Table, options: Options) -> Iterator[Task | Problem]:
    return _read_jobs(table.rows(_LAYOUT), table.columns, Cells(options, table.separator))


def _read_jobs(
    rows: Iterable[Row | Problem], columns: list[str], cells: Cells
) -> Iterator[Task | Problem]:
    """Read rows in any of sacct's layouts. Their cells are keyed by folded column name."""
    reader = _JobReader(cells)
    items = jobs.read_jobs(
        reader.gather(_with_waiting_tasks(rows)),
        "slurm",
        cells,
        reader.columns,
        reader.finish,
        searched=("jobname", "comment"),
        state_column="state",
    )
    yield from (_with_whole_exit_code(item) if isinstance(item, Task) else item for item in items)
    if reader.ended and not reader.measured:
        if _MEMORY_COLUMNS.isdisjoint(columns):
            yield assumed(None, "no job has a peak; add MaxRSS and NTasks to sacct's format")
        elif not reader.has_steps:
            yield assumed(None, "no job has a peak, since only steps have one; leave out -X")
    yield from cells.unread(columns)
    if "cluster" not in columns and not cells.options.cluster:
        yield assumed(None, "the cluster has no name; add the Cluster column or set cluster")


class _JobReader:
    def __init__(self, cells: Cells) -> None:
        self._options, self._cells = cells.options, cells
        self._resources = Resources(cells)
        self._steps = StepReader(cells, self._resources)
        # Each is true once it holds for any job.
        self.ended = self.has_steps = False
        self.measured = any(column.field == "peak_memory_bytes" for column in cells.mapped)
        self.columns = [
            Column("user", "user", str),
            Column("account", "account", str),
            Column("partition", "queue", str),
            Column("qos", "qos", str),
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

    def gather(self, rows: Iterable[Row | Problem]) -> Iterator[_JobRecord | Problem]:
        """Each run of a job, with its steps."""
        held: dict[tuple[str, str], _JobRecord] = {}
        for count, row in enumerate(rows, 1):
            if isinstance(row, Problem):
                yield row
                continue
            given = {k: cell for k, cell in row.cells.items() if cell.lower() not in _NO_VALUE}
            match = _JOB_ID.fullmatch(given.get("jobid") or given.get("jobidraw", ""))
            if not match or "[" in match[1]:
                yield skipped(row.line, "the row has no job id")
                continue
            key, step = (given.get("cluster", "").lower(), match[1]), match[2] or ""
            job = held.get(key) or held.setdefault(key, _JobRecord(row.line, {}))
            if not step and job.cells:  # requeued, listed again, or the id wrapped
                earlier, job = job, _JobRecord(row.line, given)
                self._mark_rerun(earlier, job)
                yield earlier
                held[key] = job
            elif not step:
                job.line, job.cells = row.line, given
            problems: list[Problem] = []
            if usage := self._steps.read(step, given, problems):
                job.steps.append(usage)
            if problems:
                yield from at_line(row.line, problems)
            self.has_steps |= bool(step)
            if count % _OPEN_ROWS == 0:
                yield from map(held.pop, list(held)[: len(held) // 2])
        yield from held.values()

    def _mark_rerun(self, first: _JobRecord, second: _JobRecord) -> None:
        """Of two rows with one job id, flag the earlier run if its Submit cannot tell it apart."""
        states = [_state(job.cells.get("state")) for job in (first, second)]
        if first.cells.get("submit") != second.cells.get("submit"):
            return
        starts = [self._wall_clock(job.cells.get("start")) for job in (first, second)]
        if not all(starts):
            first.rerun = first.rerun or states[0] in _RERUN_STATES
        elif starts[0] != starts[1] and "PENDING" not in states:
            earlier = first if starts[0] < starts[1] else second
            earlier.rerun = earlier.rerun or not self._is_truncated(earlier.cells, max(starts))

    def _is_truncated(self, row: dict[str, str], next_start: str) -> bool:
        """Pieces from `sacct --truncate` keep one id, and are added up when they are stored."""
        state, end = _state(row.get("state")), self._wall_clock(row.get("end"))
        if not end or "submit" not in row or state in _RERUN_STATES:
            return False
        return end == next_start or _status(row) == "running"

    def finish(self, job: _JobRecord, values: Values, problems: list[Problem]) -> None:
        if not (row := job.cells):
            raise Skip("a step without its job")
        if "state" in row and not _status(row):
            raise Skip("State is not one of Slurm's job states")
        values |= self._resources.read(row, problems)
        cluster = (self._options.cluster or row.get("cluster", "")).lower()[:100]
        values["id"] = f"{cluster}:{self._run_key(job)}"
        values |= {"native_id": row.get("jobid") or row["jobidraw"], "site": cluster or None}
        values |= _outcome(job, values.get("exit_code"))
        if own := _OWN_MEMORY.search(f"{row.get('admincomment', '')} {row.get('comment', '')}"):
            values["original_memory_bytes"] = int(own[1])
        values["ranks"] |= _ROUNDED
        _add_names(row, values, problems)
        self._steps.add_usage(job.steps, values, problems)
        _drop_zeros(values)
        is_sized = "input_bytes" in values
        if self._options.basis == "read" and values.get("read_bytes") and not is_sized:
            values |= {"input_bytes": values["read_bytes"], "input_basis": "read"}
        self.ended |= values["status"] not in OPEN_STATUSES
        self.measured |= "peak_memory_bytes" in values

    def _run_key(self, job: _JobRecord) -> str:
        """Slurm resets Submit at a requeue, so job id and Submit name one run, as in the agent."""
        row = job.cells
        submitted = self._wall_clock(row.get("submit"))
        key = f"{(row.get('jobidraw') or row['jobid'])[:40]}:{submitted}"
        if submitted and not job.rerun:
            return key
        pending = _status(row) == "pending"  # its Start is a forecast
        run = "" if pending else self._wall_clock(row.get("start") or row.get("end"))
        if job.rerun and not run:
            run = digest(*sorted(row.values()))
        return f"{key}@{run}" if run else key

    def _wall_clock(self, text: str | None) -> str:
        """A time as sacct prints it by default, or nothing."""
        try:
            moment = self._cells.wall_clock(text or "")
            local = moment.astimezone(self._options.zone) if moment.tzinfo else moment
        except (ValueError, OverflowError):
            return ""
        return local.isoformat()[:19]


def _add_names(row: dict[str, str], values: Values, problems: list[Problem]) -> None:
    """The job's name and recipe, and what else our tag or Snakemake's comment says."""
    name = values["name"] = row.get("jobname")
    comment = _OWN_MEMORY.sub("", row.get("comment", "")).strip(" ,;")
    rule, is_open = _SNAKEMAKE_RULE.fullmatch(comment), values["status"] in OPEN_STATUSES
    if tag := _OUR_TAG.fullmatch(comment) or _OUR_TAG.fullmatch(name or ""):
        values["recipe"] = unquote(tag[1])
        if tag[2]:
            values |= {"input_bytes": int(tag[2]), "input_basis": "declared"}
            values["ranks"]["input_bytes"] = Rank.EXACT
    elif name and _SNAKEMAKE_RUN.fullmatch(name):
        values |= {"name": rule and comment, "recipe": rule and rule[1], "run": name}
        if not rule and not is_open:
            problems.append(_NO_RULE)
    elif rule and (rule[2] or not name or name.startswith(("python", "snake"))):
        values |= {"name": comment, "recipe": rule[1]}
    elif is_open:  # some versions show Comment only after the end, and what it says must then hold
        values["ranks"]["recipe"] = Rank.ROUNDED


def _outcome(job: _JobRecord, exit_code: int | None) -> Values:
    status = _status(job.cells)
    of_steps = (_status(step.row) for step in job.steps if step.name != "extern")
    if status in (None, "succeeded", "failed") and "out_of_memory" in of_steps:
        return {"status": "out_of_memory"}
    if status or exit_code:
        return {"status": status or "failed"}
    return {"status": "succeeded", "status_basis": "end"}


def _drop_zeros(values: Values) -> None:
    """sacct prints zeros for a job that has not run, and for usage that it did not gather."""
    total, user, system = (values.pop(name, 0) for name in ("totalcpu", "usercpu", "systemcpu"))
    of_steps = values.pop("stepcpu", 0)
    values["cpu_seconds"] = round(max(total or user + system, of_steps), 3) or None
    # End less Start is no stand-in for Elapsed, which leaves out the time spent suspended.
    elapsed = values["held_seconds"] = values.get("runtime_seconds")
    values["runtime_seconds"] = None if values["status"] == "cancelled" and not elapsed else elapsed
    if values.get("exit_code") == 0 and values["status"] != "succeeded":
        del values["exit_code"]


def _state(text: str | None) -> str:
    return (text or "").partition(" ")[0].rstrip("+").upper()


def _status(row: Mapping[str, str]) -> Status | None:
    return _STATUSES.get(_state(row.get("state")))


def _exit_code(text: str) -> int:
    """`code:signal`, as a shell would give it. 125 is no signal but Slurm's mark for memory."""
    if not (match := _EXIT.fullmatch(text)):
        raise ValueError("must be a code and a signal, such as 1:0")
    return int(match[1]) or (128 + int(match[2]) if 0 < int(match[2]) < 125 else 0)


def _with_whole_exit_code(task: Task) -> Task:
    """Before 25.11, sacct takes 128 off an exit code, so `9:0` is 137 or a program's own 9.

    The file does not tell its version. It is 137 where the state or the figures show a kill.
    """
    if task.exit_code is None or task.exit_code not in _KILL_SIGNALS:
        return task
    whole = replace(task, exit_code=task.exit_code + 128)
    infer_ending(whole, from_scheduler=True)
    return task if whole.status == "failed" else whole


# An array's tasks that have not started, for which sacct prints one row.


MAX_WAITING = 100_000  # in one file, since a short row can name millions

_ARRAY = re.compile(r"(\d{1,12})_\[(.*)")
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?")
_THROTTLE_AND_END = re.compile(r"(?:%\d{1,9})?\]$")
_WAITING = "array tasks that have not started"


def _with_waiting_tasks(rows: Iterable[Row | Problem]) -> Iterator[Row | Problem]:
    """The rows, with one for each waiting task in place of its array's."""
    room = MAX_WAITING
    for row in rows:
        if isinstance(row, Problem) or "_" not in row.cells.get("jobid", ""):
            yield row
        elif not (array := _ARRAY.match(row.cells["jobid"])):
            yield Row(row.line, _while_waiting(row.cells)) if _shares_raw_id(row.cells) else row
        elif not (ranges := _ranges(array[2])):
            yield skipped(row.line, f"{_WAITING}, in a list that is cut; set SLURM_BITSTR_LEN=0")
        elif not {"submit", "state"} <= row.cells.keys():  # nothing would tie them to their runs
            yield skipped(row.line, f"{_WAITING}; add Submit and State to sacct's format")
        elif (count := sum(map(len, ranges))) > room:
            yield skipped(row.line, f"{_WAITING}, past the limit of {MAX_WAITING} in one file")
        else:
            room -= count
            cells = _while_waiting(row.cells)
            for indexes in ranges:
                yield from (Row(row.line, cells | {"jobid": f"{array[1]}_{i}"}) for i in indexes)


def _while_waiting(cells: dict[str, str]) -> dict[str, str]:
    """A task gets its raw id when it starts, and until then Start is only a forecast."""
    return {name: cell for name, cell in cells.items() if name not in ("jobidraw", "start")}


def _shares_raw_id(cells: dict[str, str]) -> bool:
    """`sacct --array` prints each task that has not started with the raw id of its array."""
    if cells.get("jobidraw") != cells["jobid"].partition("_")[0] or "submit" not in cells:
        return False
    return _status(cells) == "pending" or cells.get("start", "").lower() in _NO_VALUE


def _ranges(text: str) -> list[range]:
    """None at all if the list is not whole."""
    listed, closed = _THROTTLE_AND_END.subn("", text)
    parts = [_RANGE.fullmatch(part) for part in listed.split(",")]
    if not (closed and all(parts)):
        return []
    return [range(int(m[1]), int(m[2] or m[1]) + 1, int(m[3] or 1)) for m in parts if m]


# sacct as it prints by default: columns of fixed width, with `+` at the end of a cut cell.


MARKER = re.compile(r"JobID[ \w]{0,1000}[\r\n]+ *-+ -")

Spans = list[tuple[int, int]]

_DASHES = re.compile(r" *-+(?: -+)+ *")
_WORD = re.compile(r"\S+")
_HAS_JOB_ID = re.compile(r"(?<!\S)\d+(?:[_+.]\S*)?(?!\S)").search
_NAMED_STEPS = ("batch", "extern", "interactive")
_ONLY_JOBS = ("partition", "user", "timelimit", "qos")  # sacct leaves these blank for a step
_TOO_NARROW = "sacct cut it; widen the column, as in JobName%60, or use --parsable2"


@dataclass(slots=True)
class _CutRow(Row):
    cut: set[str]  # the names of the cells that lack their end


def read_fixed_width(table: Table, options: Options) -> Iterator[Task | Problem]:
    rows = _join_steps(_fixed_width_rows(table), table.columns)
    return _read_jobs(rows, table.columns, Cells(options))


def read_embedded(text: Text, options: Options) -> Iterator[Task | Problem]:
    """Many sites and scripts print a job's accounting at the end of its output."""
    for number, line, _ in text.plain_lines():
        if "JobID" in line and is_header(names := [fold(word) for word in line.split()]):
            return read_fixed_width(Table(text, number, ALIGNED, names), options)
    raise BadInput("The table of jobs needs one of sacct's columns State, Elapsed or MaxRSS.")


def _fixed_width_rows(table: Table) -> Iterator[_CutRow | Problem]:
    columns, spans = table.columns, _find_spans(table)
    for line in table.text.plain_lines(skip=table.line):
        words = line.text.split()
        may_be_header = 1 < len(words) <= MAX_COLUMNS and "jobid" in line.text.lower()
        if _DASHES.fullmatch(line.text):  # files joined with `cat` may differ in their columns
            spans = [dashes.span() for dashes in _WORD.finditer(line.text)]
        elif may_be_header and is_header(names := [fold(word) for word in words]):
            columns = names
        elif words:
            yield _fixed_width_row(line, columns, spans)


def _fixed_width_row(line: Line, columns: list[str], spans: Spans) -> _CutRow | Problem:
    # sacct pads by bytes, so a name with an accent shifts the rest of its line.
    padded = (line.text, line.text.encode(errors="replace").decode("latin-1"))
    lined_up = next((text for text in padded if _fits(text, spans)), None)
    if lined_up is None or len(spans) != len(columns) or not _HAS_JOB_ID(line.text):
        return skipped(line.number, "the line does not fit the columns")
    if not line.ended and len(lined_up) < spans[-1][0]:
        return skipped(line.number, CUT_OFF)
    cells = {name: lined_up[start:end] for name, (start, end) in zip(columns, spans, strict=True)}
    cut = {name for name, cell in cells.items() if cell.endswith("+") and cell[0] != " "}
    if not line.ended and len(lined_up) < spans[-1][1] and not columns[-1].startswith("jobid"):
        cut.add(columns[-1])
    if lined_up is not line.text:
        cells = {k: v.encode("latin-1").decode(errors="replace") for k, v in cells.items()}
    return _CutRow(line.number, {k: v.strip() for k, v in cells.items() if v.strip()}, cut)


def _fits(line: str, spans: Spans) -> bool:
    return all(line[end : end + 1] in ("", " ") for _, end in spans)


def _find_spans(table: Table) -> Spans:
    """By the line of dashes or, without one, by the places where no row has any text."""
    lines = (line.text for line in table.text.plain_lines(skip=table.line))
    if _DASHES.fullmatch(below := next(filter(str.strip, lines), "")):
        return [dashes.span() for dashes in _WORD.finditer(below)]
    used = 0  # a bit for each place
    for number, line, _ in table.text.plain_lines():
        if number == table.line or (line[:1] != " " and _JOB_ID.match(line)):
            marks = _WORD.sub(lambda word: "1" * len(word[0]), line)
            used |= int(re.sub(r"\s", "0", marks)[::-1], 2)
    spans = [run.span() for run in re.finditer("1+", f"{used:b}"[::-1])]
    if len(spans) != len(table.columns):
        raise BadInput(
            f"There are {len(table.columns)} column names, but the rows fill {len(spans)} "
            "columns. Name only those that hold text, or run sacct with --parsable2."
        )
    return spans


def _join_steps(rows: Iterable[_CutRow | Problem], columns: list[str]) -> Iterator[Row | Problem]:
    """Drop cut cells, and give a step whose id is cut that of the job above it."""
    job, steps = None, 0
    for item in rows:
        if isinstance(item, Problem):
            yield item
            continue
        line, cells, cut = item.line, item.cells, item.cut
        id_column = "jobid" if "jobid" in cells else "jobidraw"
        shown = cells.get(id_column, "")
        if id_column in cut and "[" not in shown:
            if _is_step(shown[:-1], cells, columns, job):
                name = cells.get("jobname", "")
                step = name if name in _NAMED_STEPS else _step_name(shown[:-1], steps)
                cells[id_column], steps = f"{job}.{step}", steps + step.isdigit()
            elif "jobidraw" in cells.keys() - cut:
                del cells["jobid"]
                job, steps = None, 0
            else:
                job = None
                yield Problem("JobID", _TOO_NARROW, "skipped", line=line)
                continue
        elif "." not in shown:
            job, steps = shown, 0
        if "[" in shown:
            cells[id_column] = shown.removesuffix("+")
        if "state" in cut and "state" in cells:
            states = [state for state in _STATUSES if state.startswith(cells["state"][:-1])]
            if len({_STATUSES[state] for state in states}) == 1:
                cells["state"] = states[0]
        for name in sorted((cut & cells.keys()) - {id_column, "state"}):
            del cells[name]
            if name != "jobname" or "." not in cells.get(id_column, ""):  # no step names work
                yield Problem(name, _TOO_NARROW, line=line)
        yield item


def _is_step(start: str, cells: dict[str, str], columns: list[str], job: str | None) -> bool:
    """An array's steps may lose even their dot, and then look like a job with a longer id."""
    if job is None or not (start.startswith(f"{job}.") or job.startswith(start)):
        return False
    if "." in start:
        return True
    if not set(columns).isdisjoint(_ONLY_JOBS):
        return cells.keys().isdisjoint(_ONLY_JOBS)
    return cells.get("jobname") in _NAMED_STEPS or "maxrss" in cells


def _step_name(start: str, count: int) -> str:
    shown = start.partition(".")[2]
    return next((name for name in _NAMED_STEPS if shown and name.startswith(shown)), str(count))


# The efficiency report of Snakemake's Slurm executor, which has sacct's steps. Only its first
# layout also has a row for the job.


_MAX_STEPS = 10_000
_NO_STATE = "the report does not say how or when jobs ended, so all count as succeeded"


def is_efficiency_header(columns: list[str]) -> bool:
    return {"jobid", "requestedmem_mb"} <= set(columns)


def read_efficiency_report(table: Table, options: Options) -> Iterator[Task | Problem]:
    cells = Cells(options, table.separator)
    rows = _with_jobs(table.rows(Layout(is_efficiency_header)), cells)
    yield from _read_jobs(rows, table.columns, cells)
    yield assumed(None, _NO_STATE)


def _with_jobs(rows: Iterable[Row | Problem], cells: Cells) -> Iterator[Row | Problem]:
    for job, group in groupby(rows, _job_of):
        if job is None:
            yield from group
            continue
        steps = [row for row in islice(group, _MAX_STEPS) if isinstance(row, Row)]
        own = steps[0]
        # In the first layout a job's row has the request and no peak. Its id may have gained `.0`.
        if "reqmem" in own.cells and own.cells.keys().isdisjoint(("mainjobid", "maxrss")):
            del steps[0]
            own.cells["jobid"] = job
            own.cells["comment"] = own.cells.get("rulename") or own.cells.get("comment", "")
        else:
            own = Row(own.line, _job_cells(job, steps, cells))
        for step in steps:  # a spreadsheet takes the id 7150.0 for a number
            step.cells["jobid"] = f"{job}.{step.cells['jobid'].partition('.')[2] or 0}"
        yield own
        yield from steps


def _job_of(row: Row | Problem) -> str | None:
    if isinstance(row, Problem) or "jobid" not in row.cells:
        return None
    return row.cells["jobid"].replace(",", ".").partition(".")[0]


def _job_cells(job: str, steps: list[Row], cells: Cells) -> dict[str, str]:
    """The steps of a job run one after another, and each repeats the job's rule and request."""
    first = steps[0].cells
    found: dict[str, str] = {name: first[name] for name in ("nnodes", "ncpus") if name in first}
    for name in ("elapsed", "totalcpu"):
        try:
            found[name] = f"{sum(cells.seconds(step.cells[name]) for step in steps):f}"
        except (KeyError, ValueError):
            found[name] = first.get(name, "")  # the reader of jobs will say what is wrong
    # RequestedMem_MB takes a request for each core as the job's, so ReqMem is better if present.
    megabytes = first.get("requestedmem_mb")
    found["reqmem"] = first.get("reqmem") or (f"{megabytes}M" if megabytes else "")
    found["comment"] = first.get("rulename") or first.get("comment", "")
    return {"jobid": job} | {name: cell for name, cell in found.items() if cell}
