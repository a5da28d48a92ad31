"""What the readers of schedulers share: from a row about a job to its task."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TypeVar

from app.model.batch import Problem
from app.model.task import OPEN_STATUSES, Rank, Task, digest
from app.sources.common.columns import TIMES, Cells, Column, Values, read_columns
from app.sources.common.fields import build_task, infer_ending, rough
from app.sources.common.options import ASSUMED_UTC, CUT_OFF, read_each
from app.sources.common.table import MAX_COLUMNS, Row
from app.sources.common.text import MAX_LINE, Line

_LONGEST_RUN = 1e9  # seconds
_BRIEF_SECONDS = 60  # a job that truly ran for no time has ended within this
_NEXTFLOW_TAG = re.compile(r"(nf-\w+?)_\(")
# `gpu`, `gpu:2`, `gres:gpu:a100:2(IDX:0-1)`. Some versions print the plugin's number for `gpu`.
_GRES = re.compile(
    r"(?:^|,|PER_NODE:)(?:gres[:/])?(?:gpu|7696487)"
    r"(?::(?!\d+(?:[,(]|$))([\w.+-]+))?(?:[:=](\d{1,9}))?(?=[,(]|$)"
)

R = TypeVar("R", bound=Row)


def read_jobs(
    rows: Iterable[R | Problem],
    source: str,
    cells: Cells,
    columns: Sequence[Column],
    finish: Callable[[R, Values, list[Problem]], None],
    *,
    searched: Sequence[str] = (),
    state_column: str | None = None,
) -> Iterator[Task | Problem]:
    """`finish` completes the values that a row's columns gave, and adds any problems.

    `recipe_pattern` is looked for in the columns `searched`, or else in the job's name. A row that
    lacks `state_column` does not have the scheduler's word on why its job ended.
    """
    options = cells.options
    time_columns = [column.name for column in columns if column.field in TIMES]

    def read(row: R, problems: list[Problem]) -> Task:
        values = read_columns(columns, row.cells, problems)
        values["site"] = options.cluster or values.get("site")
        # A scheduler counts whole seconds, so a runner's own run time is the better one.
        values["ranks"] = rough("runtime_seconds", "cpu_cores")
        times = (row.cells.get(name, "") for name in time_columns)
        if cells.settle_times(values, times, values.get("runtime_seconds")):
            values["ranks"] |= rough(*TIMES)
        finish(row, values, problems)
        values |= {"source": source, "executor": source, "id": f"{source}:{values['id']}"}
        _settle_times(values)
        name = values.get("name")
        given = read_columns(cells.mapped, row.cells, problems) if cells.mapped else {}
        own = given.get("recipe") or values.get("recipe") or name
        values |= given
        texts = map(row.cells.get, searched) if searched else [name]
        tagged = own and _NEXTFLOW_TAG.match(own)
        options.name_work(values, tagged[1] if tagged else own, *texts)
        values["ranks"] = values["ranks"] or None
        task = build_task(values, problems)
        infer_ending(task, from_scheduler=state_column is None or state_column in row.cells)
        return task

    yield from read_each(rows, read)
    if cells.zone_assumed:
        yield ASSUMED_UTC


def job_key(job: str, moment: datetime | None, *names: str | None) -> str:
    """Tell apart jobs with one number, in the same way for each of a scheduler's formats.

    Some of those print local times, or no year. Time zones differ by whole quarters of an hour,
    so only the seconds since the last one are used, beside facts such as the user and the host.
    """
    seconds = str(int(moment.timestamp()) % 900) if moment else ""
    return f"{job[:40]}:{digest(seconds, *((name or '').partition('.')[0] for name in names))}"


def gres_gpus(text: str) -> Counter[str]:
    """The GPUs in a list of Slurm's generic resources, by model. An unnamed model is empty."""
    counts = Counter[str]()
    for model, count in _GRES.findall(text):
        counts[model] += int(count or 1)
    return counts


def gpu_type(counts: Mapping[str, float]) -> str | None:
    """A job's one GPU model, or each of several with its count, as in `a100=2,v100=1`."""
    models = sorted(model for model, count in counts.items() if model and count)
    if len(models) > 1:
        return ",".join(f"{model}={counts[model]:.0f}" for model in models)
    return models[0] if models else None


def lost_its_run_time(values: Values) -> bool:
    """A scheduler that has lost touch with a job's node ends the job with a run time of zero."""
    start, end = values.get("started_at"), values.get("finished_at")
    held = (end - start).total_seconds() if start and end else 0
    return values.get("runtime_seconds") == 0 and held > _BRIEF_SECONDS


def after(start: datetime | None, seconds: float) -> datetime | None:
    """The moment that long after the start, unless either is absurd."""
    if start and start.year < 9000 and 0 <= seconds < _LONGEST_RUN:
        return start + timedelta(seconds=seconds)
    return None


def _settle_times(values: Values) -> None:
    start, end = values.get("started_at"), values.get("finished_at")
    if values.get("status") in OPEN_STATUSES:
        if values["status"] == "running":
            values["alive_at"] = after(start, values.get("runtime_seconds") or 0)
        for name in ("runtime_seconds", "cpu_seconds", "exit_code", "finished_at", "held_seconds"):
            values.pop(name, None)
        return
    if "held_seconds" not in values and lost_its_run_time(values):
        del values["runtime_seconds"]
    if start and end and start <= end and "runtime_seconds" not in values:
        values["runtime_seconds"] = (end - start).total_seconds()
        # This includes any suspension, so a format that states the run time knows better.
        values["ranks"] |= dict.fromkeys(("runtime_seconds", "held_seconds"), Rank.INFERRED)
    values.setdefault("held_seconds", values.get("runtime_seconds"))
    if not values.get("cpu_seconds"):  # 0 is what a scheduler prints when it gathered none
        values.pop("cpu_seconds", None)


# Jobs that are printed over several lines, such as those of `qstat -f`.


def unfold(lines: Iterable[Line], continued: Callable[[str], str | None]) -> Iterator[Line]:
    """Join wrapped lines. `continued` gives what a line adds to the one above, if anything."""
    above = None
    for line in lines:
        if above and (rest := continued(line.text)) is not None:
            above = Line(above.number, (above.text + rest)[:MAX_LINE], line.ended)
            continue
        if above:
            yield above
        above = line
    if above:
        yield above


def group_rows(
    lines: Iterable[Line],
    parse: Callable[[str], dict[str, str] | None],
    *,
    first: str,
    figures: Collection[str],
) -> Iterator[Row | Problem]:
    """A row starts at each line that gives the cell `first`. A cell keeps its first value.

    One of `figures` on a last line with no ending is dropped, since it may have lost digits.
    """
    row = None
    for line in lines:
        cells = parse(line.text) or {}
        if first in cells:
            if row:
                yield row
            row = Row(line.number, {})
        if row is None or len(row.cells) > MAX_COLUMNS:
            continue
        for name, cell in cells.items():
            if not line.ended and name in figures:
                yield Problem(name, CUT_OFF, line=line.number)
            elif cell:
                row.cells.setdefault(name, cell)
    if row:
        yield row


# Naming work by its command line, of which nothing else is kept, since it may hold secrets.


_PROGRAM = re.compile(r"(?:[^\s=:@#]*/)?(\w[\w.+-]{0,99})")
_SCRIPT = re.compile(r"(?:[^\s=:@#]*/)?(\w[\w.+-]{0,99}\.(?:py|[Rr]|sh|pl|rb|jl|js|jar))")
_INTERPRETER = re.compile(r"python[\d.]*|Rscript|(?:ba|z|da)?sh|perl|ruby|julia|node|java")
# A value in quotes or with an escape may go on past the next space, so the search stops there.
_SETTING = re.compile(r"\w+=[^\s\"'\\`(]*")
_WRAPPERS = ("env", "nice", "nohup", "time", "exec")


def program_of(command: str) -> str | None:
    """The file name of the program, or of the script that an interpreter runs."""
    words = iter(command.partition(";")[0].split()[:50])
    for word in words:
        program = _PROGRAM.fullmatch(word)
        if _SETTING.fullmatch(word) or (program and program[1] in _WRAPPERS):
            continue
        if program and _INTERPRETER.fullmatch(program[1]):
            script = _SCRIPT.fullmatch(next((w for w in words if not w.startswith("-")), ""))
            return (script or program)[1]
        return program[1] if program else None
    return None
