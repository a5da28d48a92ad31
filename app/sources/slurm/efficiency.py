"""The efficiency report of Snakemake's Slurm executor, which has sacct's steps but no jobs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from app.model.batch import Problem
from app.model.task import Task
from app.sources.common.cells import Cells
from app.sources.common.options import Options, assumed
from app.sources.common.table import Header, Layout, Row, read_rows
from app.sources.common.text import Text
from app.sources.slurm import sacct

_MAX_STEPS = 10_000
_NO_STATE = (
    "the report does not say how or when jobs ended, so all count as succeeded, and beside any "
    "import of them from sacct; prefer sacct's own output"
)


def is_header(columns: list[str]) -> bool:
    return {"jobid", "mainjobid", "requestedmem_mb"} <= set(columns)


def read_report(text: Text, header: Header, options: Options) -> Iterator[Task | Problem]:
    cells = Cells(options, header.separator)
    rows = _with_jobs(read_rows(text, header, Layout(is_header)), cells)
    yield from sacct.read_jobs(rows, [*header.columns, "comment"], cells, options)
    yield assumed(None, _NO_STATE)


def _with_jobs(rows: Iterable[Row | Problem], cells: Cells) -> Iterator[Row | Problem]:
    for job, group in groupby(rows, _job_of):
        if job is None:
            yield from group
            continue
        steps = [row for row in islice(group, _MAX_STEPS) if isinstance(row, Row)]
        for step in steps:  # a spreadsheet takes the id 7150.0 for a number
            step.cells["jobid"] = f"{job}.{step.cells['jobid'].partition('.')[2] or 0}"
        yield Row(steps[0].line, _job_cells(job, steps, cells))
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
