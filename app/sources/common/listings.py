"""Records that are printed over several lines, such as those of `qstat -f`, read into rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from app.model.batch import Problem
from app.sources.common.options import CUT_OFF
from app.sources.common.table import MAX_COLUMNS, Row
from app.sources.common.text import Text, plain

# No value that is read comes later in a line than this. It also bounds the time of each pattern.
MAX_LINE = 2**14


class Line(NamedTuple):
    number: int
    text: str  # without its ending
    ended: bool  # False only for a last line, which may then be cut off


def read_lines(text: Text) -> Iterator[Line]:
    for number, whole in enumerate(text.lines(), 1):
        line = whole.rstrip("\r\n")
        yield Line(number, plain(line[:MAX_LINE]).lstrip("\ufeff"), line != whole)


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
