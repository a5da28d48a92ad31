"""The commands that find recipes, runs and tasks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from app.cli.client import DEFAULT_SERVICE, Connection, suggest_recipes
from app.cli.options import NONE_GIVEN, Filters, Format, RunFilters, option
from app.cli.output import print_rows, to_minute, warn
from app.model.units import format_bytes, format_seconds
from app.support.tabular import Formatter

Limit = Annotated[int, option("the most rows, or 0 for all", show_default=True)]

_PAGE = 1000
_RECIPE_COLUMNS: dict[str, Formatter] = {
    **dict.fromkeys(("recipe", "tasks", "succeeded", "out_of_memory"), str),
    "max_peak_memory_bytes": format_bytes,
    "last_task_at": to_minute,
}
_RUN_COLUMNS: dict[str, Formatter] = {
    **dict.fromkeys(("id", "name", "status", "tasks"), str),
    "started_at": to_minute,
    **dict.fromkeys(("pipeline", "user"), str),
}
_TASK_COLUMNS: dict[str, Formatter] = {
    **dict.fromkeys(("recipe", "status"), str),
    **dict.fromkeys(("input_bytes", "peak_memory_bytes", "requested_memory_bytes"), format_bytes),
    "runtime_seconds": format_seconds,
    "native_id": str,
    "finished_at": to_minute,
    **dict.fromkeys(("user", "id"), str),
}


def recipes(
    *words: Annotated[str, option("parts of a recipe's name, in any case")],
    limit: Limit = 1000,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
    filters: Filters = NONE_GIVEN,
) -> None:
    phrase = " ".join(words)
    rows = fetch_rows(service, "recipes", {**filters, "q": phrase} if phrase else filters, limit)
    print_rows(format, rows, _RECIPE_COLUMNS, "No recipes match.")
    if not rows:
        suggest_recipes(service, [phrase] if phrase else filters.get("recipe", ()))


def runs(
    *,
    limit: Limit = 50,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
    filters: RunFilters = NONE_GIVEN,
) -> None:
    print_rows(format, fetch_rows(service, "runs", filters, limit), _RUN_COLUMNS, "No runs match.")


def tasks(
    *,
    limit: Limit = 50,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
    filters: Filters = NONE_GIVEN,
) -> None:
    rows = fetch_rows(service, "tasks", filters, limit)
    print_rows(format, rows, _TASK_COLUMNS, "No tasks match.")
    if not rows:
        suggest_recipes(service, filters.get("recipe", ()))


def fetch_rows(
    service: Connection, path: str, filters: Mapping[str, Any], limit: int
) -> list[dict[str, Any]]:
    """Up to `limit` rows, over as many pages as that takes."""
    parameters = dict(filters)
    rows: list[dict[str, Any]] = []
    with service.connect() as client:
        while True:
            parameters["limit"] = min(limit - len(rows), _PAGE) if limit else _PAGE
            page = client.get(f"/api/v1/{path}", params=parameters).json()
            rows += page["rows"]
            if page["next"] is None:
                return rows
            if len(rows) == limit:
                warn(f"there are more than {limit}; see --limit.")
                return rows
            parameters["cursor"] = page["next"]
