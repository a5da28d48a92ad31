"""`taskgauge recipes`"""

from __future__ import annotations

import argparse

from app.cli.filters import add_filter_options, filter_parameters
from app.cli.lists.listing import add_listing_options, fetch_rows, format_time
from app.cli.options import suggest_recipes
from app.cli.output import print_rows
from app.model.units import format_bytes
from app.support.tabular import Formatter

_COLUMNS: dict[str, Formatter] = {
    **dict.fromkeys(("recipe", "tasks", "succeeded", "out_of_memory"), str),
    "max_peak_memory_bytes": format_bytes,
    "last_task_at": format_time,
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", help="parts of a recipe's name, in any case")
    add_listing_options(parser, 1000)
    add_filter_options(parser)


def run(args: argparse.Namespace) -> int:
    words = " ".join(args.words)
    rows = fetch_rows(args, "recipes", filter_parameters(args) | ({"q": words} if words else {}))
    print_rows(args.format, rows, _COLUMNS, "No recipes match.")
    if not rows:
        suggest_recipes(args, [words] if words else args.recipe)
    return 0
