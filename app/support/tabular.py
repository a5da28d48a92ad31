"""Rows as CSV that a spreadsheet will not run, and as a table that a terminal will not obey."""

from __future__ import annotations

import csv
import io
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from app.model.units import format_bytes, format_seconds

Formatter = Callable[[Any], str]

FORMATTERS: dict[str, Formatter] = {
    "bytes": format_bytes,
    "seconds": format_seconds,
    "cores": "{:.2f}".format,
    "percent": "{:.0f}%".format,
}
_GAP = "  "
_NARROWEST_TEXT = 20  # a time is never cut
# The apostrophe is guarded too, so that taking one off restores any text exactly.
FORMULA_STARTS = tuple("=+-@\t\r\n\uff1d\uff0b\uff0d\uff20'")


def csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return "'" + value if value.startswith(FORMULA_STARTS) else value
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    return str(value).lower() if isinstance(value, bool) else value


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    output = io.StringIO()
    csv.writer(output).writerows([csv_cell(cell) for cell in row] for row in rows)
    return output.getvalue()


def to_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    return csv_lines([columns, *([row[name] for name in columns] for row in rows)])


@dataclass
class Column:
    name: str
    cells: list[str]
    numeric: bool
    width: int

    @property
    def heading(self) -> list[str]:
        fits = len(self.name) <= self.width
        return [self.name] if fits else textwrap.wrap(self.name.replace("_", " "), self.width)


def to_table(
    columns: Sequence[str],
    rows: Sequence[Mapping[str, Any]],
    formatters: Mapping[str, Formatter] | None = None,
    width: int | None = None,
) -> str:
    """Align text to the left and numbers to the right. Unknown shows as a dash."""
    table, note = lay_out(columns, rows, formatters or {}, width)
    height = max(len(column.heading) for column in table)
    rendered = []
    for column in table:
        align = str.rjust if column.numeric else str.ljust
        cells = [""] * (height - len(column.heading)) + column.heading + column.cells
        rendered.append([align(cell, column.width) for cell in cells])
    lines = [_GAP.join(line).rstrip() for line in zip(*rendered, strict=True)]
    lines += textwrap.wrap(note, width) if width else []
    return "".join(f"{line}\n" for line in lines)


def lay_out(
    columns: Sequence[str],
    rows: Sequence[Mapping[str, Any]],
    formatters: Mapping[str, Formatter],
    width: int | None,
) -> tuple[list[Column], str]:
    """The columns that fit, spelt and shortened, and a note that names any others."""
    table = []
    for name in columns:
        spell = formatters.get(name, _plain)
        cells = ["-" if row[name] is None else printable(spell(row[name])) for row in rows]
        numeric = any(type(row[name]) in (int, float) for row in rows)
        title = printable(name)
        table.append(Column(title, cells, numeric, max(map(len, [title, *cells]))))
    left_out = _fit(table, width) if width else []
    for column in table:
        column.cells = [_shorten(cell, column.width) for cell in column.cells]
    note = f"No room for {', '.join(left_out)}. Widen the terminal, or use --format csv."
    return table, note if left_out else ""


def _fit(table: list[Column], width: int) -> list[str]:
    """Wrap headings, then shorten text, then drop the last columns and return their names."""

    def excess(widths: Iterable[int]) -> int:
        return sum(one + len(_GAP) for one in widths) - len(_GAP) - width

    if excess(column.width for column in table) <= 0:
        return []
    for column in table:
        column.width = max(map(len, [*column.cells, *column.name.split("_")]))
    left_out: list[str] = []
    while len(table) > 1 and excess(map(_narrowest, table)) > 0:
        left_out.insert(0, table.pop().name)
    while excess(column.width for column in table) > 0:
        widest = max(table, key=lambda column: column.width - _narrowest(column))
        if widest.width == _narrowest(widest):
            break
        widest.width -= 1
    return left_out


def _narrowest(column: Column) -> int:
    return column.width if column.numeric else min(column.width, _NARROWEST_TEXT)


def _shorten(text: str, width: int) -> str:
    """Keep the end, which is where the names of one pipeline's processes differ."""
    return text if len(text) <= width else f"\N{HORIZONTAL ELLIPSIS}{text[1 - width :]}"


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _plain(value: Any) -> str:
    return f"{value:%Y-%m-%d %H:%M:%S}" if isinstance(value, datetime) else str(value)
