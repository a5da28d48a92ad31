"""sacct as it prints by default: columns of fixed width, with `+` at the end of a cut cell."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from app.model.batch import Problem
from app.model.task import Task
from app.sources.common.cells import Cells
from app.sources.common.decoding import BadInput
from app.sources.common.listings import Line, read_lines
from app.sources.common.options import CUT_OFF, Options, skipped
from app.sources.common.table import ALIGNED, MAX_COLUMNS, Header, Row, fold
from app.sources.common.text import Text
from app.sources.slurm import sacct

MARKER = re.compile(r"JobID[ \w]{0,1000}[\r\n]+ *-+ -")

Spans = list[tuple[int, int]]

_DASHES = re.compile(r" *-+(?: -+)+ *")
_WORD = re.compile(r"\S+")
_HAS_JOB_ID = re.compile(r"(?<!\S)\d+(?:[_+.]\S*)?(?!\S)").search
_NAMED_STEPS = ("batch", "extern", "interactive")
_ONLY_JOBS = ("partition", "user", "timelimit", "qos")  # sacct leaves these blank for a step
_TOO_NARROW = "sacct cut it; widen the column, as in JobName%60, or use --parsable2"


def read_fixed_width(text: Text, header: Header, options: Options) -> Iterator[Task | Problem]:
    rows = _join_steps(_rows(text, header), header.columns)
    return sacct.read_jobs(rows, header.columns, Cells(options), options)


def read_embedded(text: Text, options: Options) -> Iterator[Task | Problem]:
    """Many sites and scripts print a job's accounting at the end of its output."""
    for number, line, _ in read_lines(text):
        if "JobID" in line and sacct.is_header(names := [fold(word) for word in line.split()]):
            return read_fixed_width(text, Header(number, ALIGNED, names), options)
    raise BadInput("The table of jobs needs one of sacct's columns State, Elapsed or MaxRSS.")


def _rows(text: Text, header: Header) -> Iterator[tuple[Row, set[str]] | Problem]:
    """Each row, with the names of its cut cells."""
    columns = header.columns
    spans = _find_spans(text, header)
    for line in islice(read_lines(text), header.line, None):
        words = line.text.split()
        if _DASHES.fullmatch(line.text):  # files joined with `cat` may differ in their columns
            spans = [dashes.span() for dashes in _WORD.finditer(line.text)]
        elif 1 < len(words) <= MAX_COLUMNS and "jobid" in line.text.lower():
            if sacct.is_header(names := [fold(word) for word in words]):
                columns = names
            else:
                yield from _row(line, columns, spans)
        elif words:
            yield from _row(line, columns, spans)


def _row(line: Line, columns: list[str], spans: Spans) -> Iterator[tuple[Row, set[str]] | Problem]:
    # sacct pads by bytes, so a name with an accent shifts the rest of its line.
    padded = (line.text, line.text.encode(errors="replace").decode("latin-1"))
    lined_up = next((text for text in padded if _fits(text, spans)), None)
    if lined_up is None or len(spans) != len(columns) or not _HAS_JOB_ID(line.text):
        yield skipped(line.number, "the line does not fit the columns")
    elif not line.ended and len(lined_up) < spans[-1][0]:
        yield skipped(line.number, CUT_OFF)
    else:
        cells = {
            name: lined_up[start:end] for name, (start, end) in zip(columns, spans, strict=True)
        }
        cut = {name for name, cell in cells.items() if cell.endswith("+") and cell[0] != " "}
        if not line.ended and len(lined_up) < spans[-1][1] and not columns[-1].startswith("jobid"):
            cut.add(columns[-1])
        if lined_up is not line.text:
            cells = {k: v.encode("latin-1").decode(errors="replace") for k, v in cells.items()}
        yield Row(line.number, {k: v.strip() for k, v in cells.items() if v.strip()}), cut


def _fits(line: str, spans: Spans) -> bool:
    return all(line[end : end + 1] in ("", " ") for _, end in spans)


def _find_spans(text: Text, header: Header) -> Spans:
    """By the line of dashes or, without one, by the places where no row has any text."""
    below = next(
        (ln for ln in islice(read_lines(text), header.line, None) if ln.text.strip()), None
    )
    if below and _DASHES.fullmatch(below.text):
        return [dashes.span() for dashes in _WORD.finditer(below.text)]
    used = 0  # a bit for each place
    for number, line, _ in read_lines(text):
        if number == header.line or (line[:1] != " " and sacct.JOB_ID.match(line)):
            marks = _WORD.sub(lambda word: "1" * len(word[0]), line)
            used |= int(re.sub(r"\s", "0", marks)[::-1], 2)
    spans = [run.span() for run in re.finditer("1+", f"{used:b}"[::-1])]
    if len(spans) != len(header.columns):
        raise BadInput(
            f"There are {len(header.columns)} column names, but the rows fill {len(spans)} "
            "columns. Name only those that hold text, or run sacct with --parsable2."
        )
    return spans


def _join_steps(
    rows: Iterable[tuple[Row, set[str]] | Problem], columns: list[str]
) -> Iterator[Row | Problem]:
    """Drop cut cells, and give a step whose id is cut that of the job above it."""
    job, steps = None, 0
    for item in rows:
        if isinstance(item, Problem):
            yield item
            continue
        (line, cells), cut = item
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
            states = [state for state in sacct.STATUSES if state.startswith(cells["state"][:-1])]
            if len({sacct.STATUSES[state] for state in states}) == 1:
                cells["state"] = states[0]
        for name in sorted((cut & cells.keys()) - {id_column, "state"}):
            del cells[name]
            if name != "jobname" or "." not in cells.get(id_column, ""):  # no step names work
                yield Problem(name, _TOO_NARROW, line=line)
        yield Row(line, cells)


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
