"""Delimited tables: finding the header, and the rows under it."""

from __future__ import annotations

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

from app.model.batch import Problem
from app.sources.common.decoding import BadInput
from app.sources.common.options import CUT_OFF, skipped
from app.sources.common.text import MAX_RECORD, Text, plain, too_long

MAX_COLUMNS = 1000
SEPARATORS = "\t|;,"
ALIGNED = " "  # as a header's separator: the columns are lined up with spaces

_TITLE_LINES = 30
_MAX_SURPLUS = 500
_MAX_TRIES = 20
_MAX_SEARCH = 100_000

_BETWEEN_NAMES = re.compile(r"\W+")
_AFTER_JOB_ID = re.compile(r"\d+(?:[_+.]\w+)*([^\w\s+.]+)")

csv.field_size_limit(MAX_RECORD)


@dataclass(slots=True)
class Row:
    line: int
    cells: dict[str, str]  # by folded column, without the empty ones


class Layout(NamedTuple):
    """What is known of a format that writes its cells unquoted."""

    is_header: Callable[[list[str]], bool]
    checks: Mapping[str, Callable[[str], object]] = {}  # tell where a stray separator belongs
    loose: Collection[str] = ()  # columns that may hold the separator
    multiline: Collection[str] = ()  # and those that may hold line breaks too
    exact: bool = False  # spaces around a cell's text belong to it


class Table(NamedTuple):
    text: Text
    line: int  # of the header; 0 where the names were given for a file that has none
    separator: str
    columns: list[str]  # folded

    def rows(self, layout: Layout) -> Iterator[Row | Problem]:
        """A later header, as in files joined with `cat`, takes over."""
        quoted = len(self.separator) == 1 and (not layout.loose or _is_quoted(self))
        shape = _Shape(self.columns, self.separator, layout)
        lines = islice(self.text.lines(), self.line, None)
        return (_quoted_rows if quoted else _bare_rows)(lines, self.line, shape)


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`Peak Memory (GB)` and `peak_memory_gb` are one column."""
    return re.sub(r"[^\w%.:]+", "_", name[:200].lower()).strip("_")


def headed_tables(text: Text) -> Iterator[Table]:
    """Each way to read one of the first lines as a header, the widest first."""
    lines = _first_lines(text)
    for index, (number, line) in enumerate(lines):
        # sacct's --delimiter may be any text, such as `^|^`.
        between = set(_BETWEEN_NAMES.findall(line.strip()))
        if len(between) == 1 and (other := between.pop()).strip() not in ("", '"', *SEPARATORS):
            yield Table(text, number, other, [*map(fold, line.split(other)[:MAX_COLUMNS])])
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            cells = _split_quoted(line.rstrip("\r\n"), separator)
            if 1 < len(cells) <= MAX_COLUMNS:
                below = [row.count(separator) + 1 for _, row in lines[index + 1 : index + 4]]
                # Prose that only mentions some column names has no rows under it.
                if index == 0 or max(below, default=len(cells)) >= len(cells) or separator != ",":
                    yield Table(text, number, separator, [fold(cell) for cell in cells])
        if 1 < len(words := line.split()) <= MAX_COLUMNS:
            yield Table(text, number, ALIGNED, [fold(word) for word in words])


def named_tables(text: Text, names: Iterable[str]) -> Iterator[Table]:
    """Each separator with which one of the first lines has a cell for every name."""
    columns = [fold(name.partition("%")[0] or name) for name in names]  # as in JobName%30
    for _, line in _first_lines(text):
        other = _AFTER_JOB_ID.match(line)
        # After an empty cell the separator comes twice, so each start of it is tried.
        starts = [other[1][:end] for end in range(min(len(other[1]), 8), 0, -1)] if other else []
        for separator in (*starts, *SEPARATORS):
            cells = _split_quoted(line.rstrip("\r\n"), separator)
            if len(cells) == len(columns):
                yield Table(text, 0, separator, columns)
            elif cells[len(columns) :] == [""]:
                yield Table(text, 0, separator, [*columns, ""])
    yield Table(text, 0, ALIGNED, columns)


def _first_lines(text: Text) -> list[tuple[int, str]]:
    numbered = enumerate(io.StringIO(plain(text.head), newline=""), 1)
    return list(islice(((n, line) for n, line in numbered if line.strip()), _TITLE_LINES))


class _Shape:
    def __init__(self, columns: list[str], separator: str, layout: Layout) -> None:
        self.separator, self.layout = separator, layout
        self._take(columns)

    def _take(self, columns: list[str]) -> None:
        self.columns = columns
        self.width = max((i + 1 for i, name in enumerate(columns) if name), default=0)
        spills = [i for i, name in enumerate(columns) if name in self.layout.multiline]
        self.spill = spills[0] if spills else None
        self.anchors = [
            (i, self.layout.checks[name])
            for i, name in enumerate(columns[: self.spill])
            if name in self.layout.checks
        ]

    def is_filler(self, cells: list[str]) -> bool:
        """Whether this is a blank row or a header, which then takes over."""
        joined = "".join(cells)
        if not joined.strip(" \t-="):
            return True
        if sum(map(joined.count, "0123")) > 8 or not 1 < len(cells) <= MAX_COLUMNS:
            return False
        if fold(cells[0]) not in self.columns and fold(cells[1]) not in self.columns:
            return False
        columns = [fold(cell) for cell in cells]
        if columns != self.columns and not self.layout.is_header(columns):
            return False
        self._take(columns)
        return True

    def opens_row(self, cells: list[str]) -> bool:
        if len(cells) <= (self.spill or 0):
            return False
        passed = sum(bool(check(cells[i].strip())) for i, check in self.anchors)
        return passed >= min(2, len(self.anchors))

    def fit(self, cells: list[str]) -> list[str] | None:
        """The cells, one for each column, or None if there are too few or too many."""
        if len(cells) < self.width:
            return None
        padded = not "".join(cells[self.width :]).strip()
        if len(cells) == self.width or (padded and len(cells) <= len(self.columns)):
            return cells
        if len(self.columns) > self.width and not cells[-1]:
            cells = cells[:-1]
        return self._share_out(cells) or (cells if padded else None)

    def _share_out(self, cells: list[str]) -> list[str] | None:
        """Give surplus cells to loose columns in such a way that every check passes."""
        layout, surplus = self.layout, len(cells) - self.width
        if surplus * self.width > _MAX_SEARCH:
            return None
        ways: dict[int, list[str]] = {0: []}  # by the surplus used so far
        for index, name in enumerate(self.columns[: self.width]):
            check, spills = layout.checks.get(name), name in layout.multiline
            loose = name in layout.loose and name not in self.columns[:index]
            spare = surplus if loose and (spills or surplus <= _MAX_SURPLUS) else 0
            after: dict[int, list[str]] = {}
            for used, way in islice(ways.items(), _MAX_TRIES if spare else None):
                for total in range(used, min(used + spare, surplus) + 1):
                    if total in after:
                        continue
                    parts = () if spills else cells[index + used : index + total + 1]
                    own = self.separator.join(parts)
                    if "\n" not in own and (check is None or not own or check(own.strip())):
                        after[total] = [*way, own]
            ways = after
        return ways.get(surplus)

    def row(self, line: int, cells: list[str], *, ended: bool) -> Row | Problem:
        fitted = self.fit(cells)
        if fitted is not None:
            texts = fitted if self.layout.exact else map(str.strip, fitted)
            pairs = zip(self.columns, texts, strict=False)
            return Row(line, {name: cell for name, cell in pairs if cell and name})
        if not ended and len(cells) < self.width:
            return skipped(line, CUT_OFF)
        more = "fewer" if len(cells) < self.width else "more"
        return skipped(line, f"the row has {more} cells than the header's {self.width}")


def _quoted_rows(lines: Iterator[str], offset: int, shape: _Shape) -> Iterator[Row | Problem]:
    last, exhausted = "", False

    def watched() -> Iterator[str]:
        nonlocal last, exhausted
        for line in lines:
            yield (last := line)
        exhausted = True

    reader = csv.reader(
        watched(), delimiter=shape.separator, skipinitialspace=not shape.layout.exact
    )
    number = offset + 1
    try:
        for cells in reader:
            if exhausted:  # the reader only runs off the end inside a quoted cell
                yield skipped(number, f"a quote is never closed, or {CUT_OFF}")
            elif not shape.is_filler(cells):
                yield shape.row(number, cells, ended=last.endswith(("\n", "\r")))
            number = offset + reader.line_num + 1
    except csv.Error:
        raise BadInput(
            f"The row at line {number} has a quote that is not closed within the limit of "
            f"{MAX_RECORD} characters."
        ) from None


def _bare_rows(lines: Iterator[str], offset: int, shape: _Shape) -> Iterator[Row | Problem]:
    pending: list[str] = []
    start = size = count = 0

    def finish(*, ended: bool = True) -> Iterator[Row | Problem]:
        if pending:
            cells = "\n".join(pending).rstrip("\n").split(shape.separator)
            pending.clear()
            yield shape.row(start, cells, ended=ended)

    for number, ending in enumerate(lines, offset + 1):
        line = ending.rstrip("\r\n")
        cells = line.split(shape.separator)
        if pending:
            # With nothing to know a row's start by, a row ends once it has all its cells.
            full = count >= shape.width and len(cells) > 1
            opens = shape.opens_row(cells) if shape.anchors else full
            if not opens and not (len(cells) > 2 and shape.layout.is_header([*map(fold, cells)])):
                pending.append(line)
                size, count = size + len(ending), count + len(cells) - 1
                if size > MAX_RECORD:
                    raise too_long(f"The row at line {start} is")
                continue
            yield from finish()
        if shape.is_filler(cells):
            continue
        if shape.spill is not None:
            pending.append(line)
            start, size, count = number, len(line), len(cells)
            continue
        if len(cells) > shape.width and '"' in line:
            cells = _split_quoted(line, shape.separator)
        yield shape.row(number, cells, ended=line != ending)
    yield from finish(ended=False)


def _split_quoted(line: str, separator: str) -> list[str]:
    if len(separator) > 1 or separator == '"':
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _is_quoted(table: Table) -> bool:
    """Whether a file of an unquoted format has been through a spreadsheet or a data frame."""
    lines = list(islice(io.StringIO(table.text.head, newline=""), max(table.line - 1, 0), None))
    if table.line and '"' in lines[0]:
        return True
    if not any(f'{table.separator}"' in line or line[0] == '"' for line in lines):
        return False
    rows = [row for row in csv.reader(lines, delimiter=table.separator) if row]
    return all(len(row) == len(table.columns) for row in rows[: max(2, len(rows) - 1)])


# Keys for rows that have no id: their content, and which occurrence of it they are.


_DECIMAL = re.compile(r"(?<=\d)[.,](\d{0,20}?)0{0,20}(?![\d.,])")
_COUNTER = 4


class RowIds:
    """Counts in packed buckets, since a dictionary would take 100 MB for a million rows."""

    def __init__(self) -> None:
        self._buckets: defaultdict[bytes, bytearray] = defaultdict(bytearray)

    def next(self, cells: Mapping[str, object]) -> str:
        """The order of columns, decimal commas and trailing zeros make no difference."""
        content = "\x00".join([f"{name}={cells[name]}" for name in sorted(cells)])
        content = _DECIMAL.sub(_tidy, content)
        digest = blake2b(content.encode(errors="surrogatepass"), digest_size=12).digest()
        bucket, key = self._buckets[digest[:2]], digest[2:]
        if (found := bucket.find(key)) < 0:
            found = len(bucket)
            bucket += key + bytes(_COUNTER)
        counter = slice(found + len(key), found + len(key) + _COUNTER)
        occurrence = int.from_bytes(bucket[counter]) + 1
        bucket[counter] = occurrence.to_bytes(_COUNTER)
        return f"row:{digest.hex()}:{occurrence}"


def _tidy(match: re.Match[str]) -> str:
    return f".{match[1]}" if match[1] else ""
