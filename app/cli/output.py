"""What commands print: tables, JSON and CSV, warnings and progress."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from app.model.units import format_bytes, format_seconds
from app.support.tabular import Formatter, lay_out, printable, to_csv, to_table

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

Rows = Sequence[Mapping[str, Any]]


def terminal_width() -> int | None:
    """None where the output goes to a pipe or a file, which must get whole values."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def warn(message: str) -> None:
    print(f"taskgauge: {printable(message)}", file=sys.stderr)


def print_rows(format: str, rows: Rows, columns: str, empty: str, **spell: Formatter) -> None:
    """A table shows `columns`, or the sentence `empty`. JSON and CSV hold every field.

    A cell is spelt by the unit that its column's name ends in, unless `spell` names the column.
    """
    names = columns.split()
    if format == "json":
        print(json.dumps({"rows": rows}))
    elif format == "csv":
        flat = [{name: _flat(value) for name, value in row.items()} for row in rows]
        print(to_csv(list(rows[0] if rows else names), flat), end="")
    elif rows:
        by_unit = {name: _UNITS.get(name.rpartition("_")[2], str) for name in names}
        print_table(rows, by_unit | spell)
    else:
        print(empty)


def print_table(rows: Rows, columns: Mapping[str, Formatter]) -> None:
    """Rich draws for a terminal. It is slow to import and to draw, so a pipe gets plain text."""
    if not (width := terminal_width()):
        print(to_table(list(columns), rows, columns), end="")
        return
    from rich.console import Console
    from rich.table import Table

    shown, note = lay_out(list(columns), rows, columns, width)
    table = Table(box=None, pad_edge=False)
    for column in shown:
        table.add_column("\n".join(column.heading), justify="right" if column.numeric else "left")
    for cells in zip(*(column.cells for column in shown), strict=True):
        table.add_row(*cells)
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    console.print(table, *([note] if note else []))


def progress(*columns: str | ProgressColumn) -> Progress:
    """Bars on standard error, shown only on a terminal and removed when the work ends."""
    from rich.console import Console
    from rich.progress import Progress

    return Progress(
        *Progress.get_default_columns(),
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )


def to_minute(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M}"


def to_second(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M:%S}"


_UNITS: dict[str, Formatter] = {"bytes": format_bytes, "seconds": format_seconds, "at": to_minute}


def _flat(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict | list) else value
