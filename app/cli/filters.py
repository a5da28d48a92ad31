"""The API's filters as command-line options."""

from __future__ import annotations

import argparse
from typing import Any

from app.model.catalog import FILTERS

_FIRST_IN_HELP = """
    recipe family input_size input_bases input_format pipeline pipeline_version run source queue
    site machine_type gpu_model gpu user label from to day week month
"""


def add_filter_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "filters", "As in the API. For example: --recipe='-a velvet' --from 30d --label lab:soil"
    )
    for name in dict.fromkeys([*_FIRST_IN_HELP.split(), *FILTERS]):
        action = "append" if FILTERS[name].kind is list else "store"
        group.add_argument(f"--{name.replace('_', '-')}", action=action, metavar="X")


def filter_parameters(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in FILTERS}
