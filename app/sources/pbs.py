"""OpenPBS, PBS Professional and Torque. Each format gives a row of attributes for an attempt."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from app.model import peaks
from app.model.batch import Problem
from app.model.task import OPEN_STATUSES, Rank, Status, Task
from app.sources.common import jobs
from app.sources.common.columns import Cells, Column, Values
from app.sources.common.options import CUT_OFF, Options, Skip, skipped
from app.sources.common.table import Row
from app.sources.common.text import Text

_JOB_ID = re.compile(r"(\d{1,12}(?:\[\d{0,12}\]|-\d{1,12})?)(?:\.(\S+))?")
_OPEN: dict[str, Status] = dict.fromkeys("QHWTM", "pending")
_OPEN |= dict.fromkeys("RESUB", "running")
# OpenPBS and PBS Professional. Torque stops at -14.
_KILLS: dict[int, Status] = dict.fromkeys((-26, -27, -31), "out_of_memory")
_KILLS[-29] = "timed_out"
# Torque's codes for memory and time mean other things in PBS, so the figures must agree.
_TORQUE_KILLS = (-10, -11)
_NEVER_STARTED = (-1, -2, -3)
_SIGNALLED = 256
_CHUNK_COUNT = re.compile(r"\d{1,7}(?=:|$)")
# In `exec_host`: PBS's `n1/0*8` is eight cores, and Torque lists them, as in `n1/0-3,7`.
_CORES = re.compile(r"[/,](\d{1,7})(?:([-*])(\d{1,7}))?")
_GPU_MODEL = re.compile(r":gpu_?(?:type|model)=([\w.-]+)")


def _read_jobs(rows: Iterable[Row | Problem], options: Options) -> Iterator[Task | Problem]:
    """Cells have the names of the accounting log, in lower case, and `job` and `job_state`."""
    cells = Cells(options)
    columns = [
        Column("user", "user", str),
        Column("jobname", "name", str),
        Column("queue", "queue", str),
        Column("project", "account", lambda text: None if text.startswith("_pbs_") else text),
        Column("account", "account", str),
        Column("exec_host", "machine", lambda text: re.split(r"[/+:]", text)[0] or None),
        Column("ctime", "submitted_at", cells.time),
        Column("start", "started_at", cells.time),
        Column("end", "finished_at", cells.time),
        Column("exit_status", "exit_code", cells.number),
        Column("resources_used.mem", "peak_memory_bytes", cells.size),
        Column("resources_used.walltime", "runtime_seconds", cells.seconds),
        Column("resources_used.cput", "cpu_seconds", cells.seconds),
        Column("resource_list.vmem", "vmem", cells.size),
        Column("resource_list.pmem", "pmem", cells.size),
        Column("resource_list.mem", "requested_memory_bytes", cells.size),
        Column("resource_list.walltime", "requested_runtime_seconds", cells.seconds),
        Column("resource_list.nodect", "node_count", cells.number),
        Column("resource_list.ngpus", "requested_gpus", cells.number),
        Column("resource_list.mpiprocs", "ntasks", cells.number),
        Column("resource_list.ncpus", "requested_cpus", cells.number),
        Column("resource_list.procs", "requested_cpus", cells.number),
    ]
    return jobs.read_jobs(rows, "pbs", cells, columns, _finish)


def _finish(row: Row, values: Values, problems: list[Problem]) -> None:
    cells = row.cells
    if not (job := _JOB_ID.fullmatch(cells.get("job", ""))):
        raise Skip("the record has no job id")
    if "[]" in job[1]:
        raise Skip("an array as a whole is no task; each of its jobs is one")
    if "job_state" not in cells:
        raise Skip(f"the job has no state, or {CUT_OFF}")
    values["native_id"], values["peak_method"] = job[0], peaks.SCHEDULER
    # The time of creation holds from the queue to the end, so a listing merges with the log.
    values["id"] = jobs.job_key(job[1], values.get("submitted_at"), job[2], values.get("user"))
    if cells["job_state"] == "rerun":
        was_lost = jobs.lost_its_run_time(values) and values.get("exit_code") not in _NEVER_STARTED
        if not (values.get("runtime_seconds") or was_lost):
            raise Skip("an attempt that was put back in the queue before it ran")
        values["id"] += f":{cells.get('start', '')[:20]}"
    _add_cores(cells, values)
    _add_gpus(cells, values)
    per_process = values.pop("pmem", 0) * values.get("requested_cpus", 1)
    virtual = values.pop("vmem", None)
    values.setdefault("requested_memory_bytes", per_process or virtual)
    values["status"] = _status(cells["job_state"], values)
    if values["status"] is None:
        problems.append(Problem("status", f"the job has no exit status, or {CUT_OFF}"))
    elif values["status"] in OPEN_STATUSES:
        # Another attempt may follow, and the record of the last one must win.
        values["rank"], values["ranks"] = Rank.INFERRED, {}
    code = values.get("exit_code", 0)
    if code > _SIGNALLED:
        values["exit_code"] = code - 128  # as a shell would give it
    if "finished_at" not in values:
        start, runtime = values.get("started_at"), values.get("runtime_seconds", -1)
        values["finished_at"] = jobs.after(start, runtime)


def _add_cores(cells: dict[str, str], values: Values) -> None:
    """Torque's `nodes` stands beside an `ncpus` that is only a default."""
    nodes = cells.get("resource_list.nodes", "")
    if ":ppn=" in nodes:
        values["requested_cpus"] = _total(nodes, "ppn", default=1)
    held = sum(
        int(last) if sign == "*" else int(last or first) - int(first) + 1
        for first, sign, last in _CORES.findall(cells.get("exec_host", ""))
    )
    select = cells.get("resource_list.select", "")
    asked = _total(select, "ncpus") or _total(nodes, "ppn", default=1)
    if cores := values.get("requested_cpus") or asked or held:
        values["requested_cpus"] = cores
        values["allocated_cpus"] = held if held > cores else None


def _add_gpus(cells: dict[str, str], values: Values) -> None:
    """`Resource_List.ngpus` is there only if the site has made it a resource of the whole job."""
    select, listed = cells.get("resource_list.select", ""), cells.get("exec_gpus")
    values["requested_gpus"] = (
        _total(cells.get("resource_list.nodes", ""), "gpus")
        or values.get("requested_gpus")
        or _total(cells.get("exec_vnode", ""), "ngpus")
        or _total(select, "ngpus")
        or (listed.count("+") + 1 if listed else values.get("requested_gpus"))
    )
    models: Counter[str] = Counter()
    for chunk in select.split("+"):
        if model := _GPU_MODEL.search(f":{chunk}"):
            models[model[1]] += _total(chunk, "ngpus")
    values["requested_gpu_type"] = jobs.gpu_type(models)


def _total(chunks: str, key: str, default: int = 0) -> int:
    """The sum of one resource over a list such as `2:ppn=8:gpus=1+node7:ppn=4`."""
    total = 0
    for chunk in filter(None, chunks.split("+")):
        count, each = _CHUNK_COUNT.match(chunk), re.search(rf"(?:^|:){key}=(\d{{1,7}})", chunk)
        total += (int(count[0]) if count else 1) * (int(each[1]) if each else default)
    return total


def _status(state: str, values: Values) -> Status | None:
    code = values.get("exit_code")
    if state in _OPEN:
        return _OPEN[state]
    if code is None:  # a job that was deleted while it waited has none
        return None if "started_at" in values or "runtime_seconds" in values else "cancelled"
    if code in _KILLS:
        return _KILLS[code]
    if code in _TORQUE_KILLS or code > _SIGNALLED:
        if _reached(values, "runtime_seconds", "requested_runtime_seconds"):
            return "timed_out"
        if _reached(values, "peak_memory_bytes", "requested_memory_bytes"):
            return "out_of_memory"
        if code == -10 and values.get("peak_memory_bytes"):  # in PBS it would never have run
            return "out_of_memory"
    if state == "rerun" or code == _SIGNALLED + 15:  # qdel sends SIGTERM
        return "cancelled"
    return "failed" if code else "succeeded"


def _reached(values: Values, used: str, limit: str) -> bool:
    return bool(values.get(limit) and values.get(used, 0) >= values[limit])


# The accounting logs of PBS and Torque: `time;type;job;key=value ...` on each line.


ACCOUNTING_MARKER = re.compile(
    r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(?:\.\d{1,9})?;([A-Za-z]);(\d[^;\s]*);"
)

# E ends a job, and R an attempt that is run again. The other records hold no usage.
_STATES = {"E": "F", "R": "rerun"}
_LOG_ATTRIBUTE = re.compile(r"""(?<!\S)([\w.]{1,100})=("[^"]*"|'[^']*'|\S*)""")
_LAST_NEEDED = re.compile(r"resources_used\.walltime=\d+:\d\d:\d\d")


def read_accounting(text: Text, options: Options) -> Iterator[Task | Problem]:
    return _read_jobs(_accounting_rows(text), options)


def _accounting_rows(text: Text) -> Iterator[Row | Problem]:
    for number, line in enumerate(text.lines(), 1):
        record = ACCOUNTING_MARKER.search(line, 0, 1000)  # `grep` puts a file's name before it
        if not record or record[1] not in _STATES:
            continue
        if line[-1] not in "\r\n" and not _LAST_NEEDED.search(line):
            yield skipped(number, CUT_OFF)
            continue
        pairs = _LOG_ATTRIBUTE.findall(line[record.end() :])
        cells = {key.lower(): bare for key, cell in pairs if (bare := cell.strip("\"'"))}
        if cells.get("start") == "0":
            del cells["start"]
        yield Row(number, cells | {"job": record[2], "job_state": _STATES[record[1]]})


# The output of `qstat -f`, or of `qstat -fx` with finished jobs.


QSTAT_MARKER = re.compile(r"Job Id: *\d\S{0,300}\s+\w[\w.]* = ", re.IGNORECASE)

_OPENING = re.compile(r"\s*Job Id: *(\S+)", re.IGNORECASE)
_QSTAT_ATTRIBUTE = re.compile(r"\s*(\w[\w.]*) = (.*)")
# The accounting log's name for each attribute that is spelt differently here.
_RENAMED = {"job_name": "jobname", "account_name": "account", "job_owner": "user"}
_RENAMED |= {"stime": "start", "start_time": "start", "obittime": "end", "comp_time": "end"}
_FIGURES = ("exit_status", "start", "end", "resources_used.mem", "resources_used.walltime")
_FIGURES_ASKED = ("resource_list.mem", "resource_list.walltime", "resource_list.ncpus")
_EPOCH_AND_DATE = re.compile(r"^(\d{9,10}) \(.*")


def read_qstat(text: Text, options: Options) -> Iterator[Task | Problem]:
    trimmed = (line._replace(text=line.text.rstrip()) for line in text.plain_lines())
    lines = jobs.unfold(trimmed, _continued)
    rows = jobs.group_rows(lines, _parse_qstat, first="job", figures=(*_FIGURES, *_FIGURES_ASKED))
    return _read_jobs(rows, options)


def _continued(line: str) -> str | None:
    """A folded line starts with a tab, which copying may have turned into spaces."""
    if not line[:1].isspace() or _QSTAT_ATTRIBUTE.match(line) or _OPENING.match(line):
        return None
    return line.strip()


def _parse_qstat(line: str) -> dict[str, str] | None:
    if opening := _OPENING.match(line):
        return {"job": opening[1]}
    if not (attribute := _QSTAT_ATTRIBUTE.match(line)):
        return None
    name, cell = attribute[1].lower(), _EPOCH_AND_DATE.sub(r"\1", attribute[2].strip())
    return {_RENAMED.get(name, name): cell.partition("@")[0] if name == "job_owner" else cell}
