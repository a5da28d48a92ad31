"""The tasks of an array that have not started, which sacct prints as one row: `41_[5-90%4]`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from app.model.batch import Problem
from app.sources.common.options import skipped
from app.sources.common.table import Row

MAX_WAITING = 100_000  # in one file, since a short row can name millions

_ARRAY = re.compile(r"(\d{1,12})_\[(.*)")
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?")
_THROTTLE_AND_END = re.compile(r"(?:%\d{1,9})?\]$")
_WAITING = "array tasks that have not started"


def with_waiting_tasks(rows: Iterable[Row | Problem]) -> Iterator[Row | Problem]:
    """The rows, with one for each waiting task in place of its array's."""
    room = MAX_WAITING
    for row in rows:
        if isinstance(row, Problem) or not (array := _ARRAY.match(row.cells.get("jobid", ""))):
            yield row
        elif not (ranges := _ranges(array[2])):
            yield skipped(row.line, f"{_WAITING}, in a list that is cut; set SLURM_BITSTR_LEN=0")
        elif not {"submit", "state"} <= row.cells.keys():  # nothing would tie them to their runs
            yield skipped(row.line, f"{_WAITING}; add Submit and State to sacct's format")
        elif (count := sum(map(len, ranges))) > room:
            yield skipped(row.line, f"{_WAITING}, past the limit of {MAX_WAITING} in one file")
        else:
            room -= count
            # A task gets its raw id when it starts, and until then Start is only a forecast.
            cells = {k: cell for k, cell in row.cells.items() if k not in ("jobidraw", "start")}
            for indexes in ranges:
                yield from (Row(row.line, cells | {"jobid": f"{array[1]}_{i}"}) for i in indexes)


def _ranges(text: str) -> list[range]:
    """None at all if the list is not whole."""
    listed, closed = _THROTTLE_AND_END.subn("", text)
    parts = [_RANGE.fullmatch(part) for part in listed.split(",")]
    if not (closed and all(parts)):
        return []
    return [range(int(m[1]), int(m[2] or m[1]) + 1, int(m[3] or 1)) for m in parts if m]
