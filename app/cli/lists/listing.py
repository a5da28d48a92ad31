"""What the commands that page through a list share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from app.cli.client import add_connection_options, connect
from app.cli.output import add_format_option

_PAGE = 1000


def add_listing_options(parser: argparse.ArgumentParser, limit: int) -> None:
    parser.add_argument(
        "--limit", type=int, default=limit, help=f"the most rows, or 0 for all (default: {limit})"
    )
    add_format_option(parser)
    add_connection_options(parser)


def fetch_rows(
    args: argparse.Namespace, path: str, parameters: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Up to `--limit` rows, over as many pages as that takes."""
    given = {name: value for name, value in parameters.items() if value is not None}
    rows: list[dict[str, Any]] = []
    with connect(args) as client:
        while True:
            given["limit"] = min(args.limit - len(rows), _PAGE) if args.limit else _PAGE
            page = client.get(f"/api/v1/{path}", params=given).json()
            rows += page["rows"]
            if page["next"] is None:
                return rows
            if len(rows) == args.limit:
                print(f"taskgauge: there are more than {args.limit}; see --limit.", file=sys.stderr)
                return rows
            given["cursor"] = page["next"]


def format_time(text: str) -> str:
    return f"{datetime.fromisoformat(text):%Y-%m-%d %H:%M}"
