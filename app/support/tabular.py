"""Rows as CSV that a spreadsheet will not run, and as a table that a terminal will not obey."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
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


def to_table(
    columns: Sequence[str],
    rows: Sequence[Mapping[str, Any]],
    formatters: Mapping[str, Formatter] | None = None,
) -> str:
    """Align text to the left and numbers to the right. Unknown shows as a dash."""
    rendered = []
    for name in columns:
        spell = (formatters or {}).get(name, _plain)
        cells = [name, *("-" if row[name] is None else spell(row[name]) for row in rows)]
        cells = [printable(cell) for cell in cells]
        width = max(map(len, cells))
        numeric = any(type(row[name]) in (int, float) for row in rows)
        rendered.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return "".join("  ".join(line).rstrip() + "\n" for line in zip(*rendered, strict=True))


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _plain(value: Any) -> str:
    return f"{value:%Y-%m-%d %H:%M:%S}" if isinstance(value, datetime) else str(value)
