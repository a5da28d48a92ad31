"""What the pages' forms offer, and what they show as chosen."""

from __future__ import annotations

from typing import Any

from app.http.query import BaseQuery
from app.model.grant import Grant
from app.store.db.database import Connection
from app.store.read import lists
from app.store.read.filters import Filters

_RUNS_OFFERED = 50
_VALUES_OFFERED = 1000


def chosen_filters(query: BaseQuery, *but: str) -> dict[str, Any]:
    return query.model_dump(exclude_defaults=True, exclude={"cursor", "limit", *but})


async def run_choices(connection: Connection, viewer: Grant, *chosen: str | None) -> dict[str, str]:
    """The names of the latest runs and of the chosen ones, by id."""
    runs = (await lists.list_runs(connection, Filters.of(viewer), _RUNS_OFFERED)).rows
    if ids := list(filter(None, chosen)):
        runs += (await lists.list_runs(connection, Filters.of(viewer, {"run": ids}), len(ids))).rows
    names = {run["id"]: run["name"] or run["id"] for run in runs}
    return names | {id: id for id in ids if id not in names}


async def value_choices(connection: Connection, filters: Filters, name: str) -> list[str]:
    found = await lists.list_values(connection, filters, name, _VALUES_OFFERED)
    return [row["value"] for row in found.rows]
