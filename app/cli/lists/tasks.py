"""`taskgauge tasks`"""

from __future__ import annotations

import argparse

from app.cli.filters import add_filter_options, filter_parameters
from app.cli.lists.listing import add_listing_options, fetch_rows, format_time
from app.cli.options import suggest_recipes
from app.cli.output import print_rows
from app.model.units import format_bytes, format_seconds
from app.support.tabular import Formatter

_COLUMNS: dict[str, Formatter] = {
    **dict.fromkeys(("recipe", "status"), str),
    **dict.fromkeys(("input_bytes", "peak_memory_bytes", "requested_memory_bytes"), format_bytes),
    "runtime_seconds": format_seconds,
    "native_id": str,
    "finished_at": format_time,
    **dict.fromkeys(("user", "id"), str),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_listing_options(parser, 50)
    add_filter_options(parser)


def run(args: argparse.Namespace) -> int:
    rows = fetch_rows(args, "tasks", filter_parameters(args))
    print_rows(args.format, rows, _COLUMNS, "No tasks match.")
    if not rows:
        suggest_recipes(args, args.recipe)
    return 0
