"""`taskgauge runs`"""

from __future__ import annotations

import argparse

from app.cli.filters import add_filter_options, filter_parameters
from app.cli.lists.listing import add_listing_options, fetch_rows, format_time
from app.cli.output import print_rows
from app.model.catalog import RUN_FILTERS
from app.support.tabular import Formatter

_COLUMNS: dict[str, Formatter] = {
    **dict.fromkeys(("id", "name", "status", "tasks"), str),
    "started_at": format_time,
    **dict.fromkeys(("pipeline", "user"), str),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_listing_options(parser, 50)
    add_filter_options(parser, RUN_FILTERS)


def run(args: argparse.Namespace) -> int:
    rows = fetch_rows(args, "runs", filter_parameters(args, RUN_FILTERS))
    print_rows(args.format, rows, _COLUMNS, "No runs match.")
    return 0
