"""How commands print listings: as a table that fits the terminal, as JSON or as CSV."""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from app.support.tabular import Formatter, to_csv, to_table


def add_format_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=("table", "json", "csv"),
        default="table",
        help="a table to read (the default), or JSON or CSV with every field in base units",
    )


def terminal_width() -> int | None:
    """None where the output goes to a pipe or a file, which must get whole values."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_rows(
    format: str, rows: Sequence[Mapping[str, Any]], columns: Mapping[str, Formatter], empty: str
) -> None:
    """A table shows `columns`, or the sentence `empty`. JSON and CSV hold every field."""
    if format == "json":
        print(json.dumps({"rows": rows}))
    elif format == "csv":
        flat = [{name: _flat(value) for name, value in row.items()} for row in rows]
        print(to_csv(list(rows[0] if rows else columns), flat), end="")
    elif rows:
        print(to_table(list(columns), rows, columns, terminal_width()), end="")
    else:
        print(empty)


def _flat(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict | list) else value
