"""The API's filters as command-line options."""

from __future__ import annotations

import argparse
from typing import Any

from app.model.catalog import FILTERS, Filter


def add_filter_options(
    parser: argparse.ArgumentParser, filters: dict[str, Filter] = FILTERS
) -> None:
    group = parser.add_argument_group(
        "filters",
        "Repeat one to give alternatives. For example: --from 30d --status failed --status lost",
    )
    for name, (description, kind, _) in filters.items():
        group.add_argument(
            f"--{name.replace('_', '-')}",
            action="append" if kind is list else "store",
            metavar="X",
            help=description.replace("`", ""),
        )


def filter_parameters(
    args: argparse.Namespace, filters: dict[str, Filter] = FILTERS
) -> dict[str, Any]:
    return {name: getattr(args, name) for name in filters}
