"""The output of `qacct -j`: a name and its value on each line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from app.model.batch import Problem
from app.model.task import Task
from app.sources.common.listings import group_rows, read_lines
from app.sources.common.options import Options
from app.sources.common.text import Text
from app.sources.gridengine.jobs import read_jobs

MARKER = re.compile(r"qname[ \t]+\S+\s+hostname[ \t]+\S+\s+group[ \t]")

_ATTRIBUTE = re.compile(r"\s*([a-z_]+)\s+(\S.*)")
_FIGURES = ("exit_status", "ru_wallclock", "ru_maxrss", "cpu", "maxrss", "maxvmem")


def read_qacct(text: Text, options: Options) -> Iterator[Task | Problem]:
    return read_jobs(group_rows(read_lines(text), _parse, first="qname", figures=_FIGURES), options)


def _parse(line: str) -> dict[str, str] | None:
    attribute = _ATTRIBUTE.match(line)
    return {attribute[1]: attribute[2].strip()} if attribute else None
