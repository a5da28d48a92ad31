"""The accounting logs of PBS and Torque: `time;type;job;key=value ...` on each line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from app.model.batch import Problem
from app.model.task import Task
from app.sources.common.options import CUT_OFF, Options, skipped
from app.sources.common.table import Row
from app.sources.common.text import Text
from app.sources.pbs.jobs import read_jobs

MARKER = re.compile(r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(?:\.\d{1,9})?;([A-Za-z]);(\d[^;\s]*);")

# E ends a job, and R an attempt that is run again. The other records hold no usage.
_STATES = {"E": "F", "R": "rerun"}
_ATTRIBUTE = re.compile(r"""(?<!\S)([\w.]{1,100})=("[^"]*"|'[^']*'|\S*)""")
_LAST_NEEDED = re.compile(r"resources_used\.walltime=\d+:\d\d:\d\d")


def read_accounting(text: Text, options: Options) -> Iterator[Task | Problem]:
    return read_jobs(_rows(text), options)


def _rows(text: Text) -> Iterator[Row | Problem]:
    for number, line in enumerate(text.lines(), 1):
        record = MARKER.search(line, 0, 1000)  # `grep` puts a file's name before it
        if not record or record[1] not in _STATES:
            continue
        if line[-1] not in "\r\n" and not _LAST_NEEDED.search(line):
            yield skipped(number, CUT_OFF)
            continue
        pairs = _ATTRIBUTE.findall(line[record.end() :])
        cells = {key.lower(): bare for key, cell in pairs if (bare := cell.strip("\"'"))}
        if cells.get("start") == "0":
            del cells["start"]
        yield Row(number, cells | {"job": record[2], "job_state": _STATES[record[1]]})
