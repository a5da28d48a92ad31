"""The output of `qstat -f`, or of `qstat -fx` with finished jobs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from app.model.batch import Problem
from app.model.task import Task
from app.sources.common.listings import group_rows, read_lines, unfold
from app.sources.common.options import Options
from app.sources.common.text import Text
from app.sources.pbs.jobs import read_jobs

MARKER = re.compile(r"Job Id: *\d\S{0,300}\s+\w[\w.]* = ", re.IGNORECASE)

_OPENING = re.compile(r"\s*Job Id: *(\S+)", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"\s*(\w[\w.]*) = (.*)")
# The accounting log's name for each attribute that is spelt differently here.
_RENAMED = {"job_name": "jobname", "account_name": "account", "job_owner": "user"}
_RENAMED |= {"stime": "start", "start_time": "start", "obittime": "end", "comp_time": "end"}
_FIGURES = ("exit_status", "start", "end", "resources_used.mem", "resources_used.walltime")
_FIGURES_ASKED = ("resource_list.mem", "resource_list.walltime", "resource_list.ncpus")
_EPOCH_AND_DATE = re.compile(r"^(\d{9,10}) \(.*")


def read_qstat(text: Text, options: Options) -> Iterator[Task | Problem]:
    trimmed = (line._replace(text=line.text.rstrip()) for line in read_lines(text))
    lines = unfold(trimmed, _continued)
    rows = group_rows(lines, _parse, first="job", figures=(*_FIGURES, *_FIGURES_ASKED))
    return read_jobs(rows, options)


def _continued(line: str) -> str | None:
    """A folded line starts with a tab, which copying may have turned into spaces."""
    if not line[:1].isspace() or _ATTRIBUTE.match(line) or _OPENING.match(line):
        return None
    return line.strip()


def _parse(line: str) -> dict[str, str] | None:
    if opening := _OPENING.match(line):
        return {"job": opening[1]}
    if not (attribute := _ATTRIBUTE.match(line)):
        return None
    name, cell = attribute[1].lower(), _EPOCH_AND_DATE.sub(r"\1", attribute[2].strip())
    return {_RENAMED.get(name, name): cell.partition("@")[0] if name == "job_owner" else cell}
