"""The first page: is data arriving, what does it lack, and where is the waste? And all recipes."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from app.http.context import base_url, service_of
from app.http.query import NamePaging
from app.model.units import parse_span
from app.store import activity
from app.store.db.database import Connection, QueryTooSlow
from app.store.read import lists, totals, waste
from app.store.read.filters import Filters
from app.web.rendering import PageRoute, page
from app.web.session import Workspace

router = APIRouter(route_class=PageRoute)

Window = Literal["24h", "7d", "30d", "all"]
_WINDOWS: dict[Window, str] = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "all": "All"}
# The page opens on the longest window with fewer tasks than this, since it reads every one.
_QUICK_TASKS = 200_000
_RECIPES_SHOWN = 15
_RUNS_SHOWN = 5
_PROBLEMS_SHOWN = 10


@router.get("/")
async def overview_page(
    request: Request,
    workspace: Workspace,
    window: Window | None = None,
    sort: waste.Sort = "memory",
) -> Response:
    service, everything = service_of(request), Filters(workspace)
    async with service.database.reading() as connection:
        runs = await lists.list_runs(connection, everything, _RUNS_SHOWN)
        values: dict[str, Any] = {
            "base_url": base_url(request),
            "runs": runs.rows,
            "sources": await activity.last_ingest(connection, workspace),
            "open_tasks": await activity.count_open_tasks(connection, workspace),
            "problems": await totals.problem_kinds(connection, workspace, _PROBLEMS_SHOWN),
        }
        has_tasks = (await lists.list_tasks(connection, everything, 1)).rows
    if not has_tasks:
        return await page(request, "welcome.html", **values)

    report = None
    # Whether data arrives is worth showing even when the report takes too long.
    with suppress(QueryTooSlow):
        async with service.database.reading(replica=True) as connection:
            window = window or await _quick_window(connection, workspace)
            filters = _within(workspace, window)
            report = {
                "gaps": await totals.count_gaps(connection, filters),
                "waste": await waste.query_waste(
                    connection, filters, sort=sort, limit=_RECIPES_SHOWN
                ),
            }
    values |= {"report": report, "sort": sort, "window": window, "windows": _WINDOWS}
    return await page(request, "overview.html", **values)


@router.get("/recipes")
async def recipes_page(
    request: Request, workspace: Workspace, query: Annotated[NamePaging, Query()]
) -> Response:
    filters = query.filters(workspace)
    async with service_of(request).database.reading(replica=True) as connection:
        recipes = await lists.list_recipes(connection, filters, query.limit, query.cursor)
    return await page(request, "recipes.html", recipes=recipes)


def _within(workspace: str, window: Window) -> Filters:
    since = None if window == "all" else datetime.now(UTC) - parse_span(window)
    return Filters(workspace, since=since)


async def _quick_window(connection: Connection, workspace: str) -> Window:
    """Never an empty one, as the shorter windows are after an import of old history."""
    longer: Window = "all"
    for window in reversed(_WINDOWS):
        count = await totals.count_tasks(connection, _within(workspace, window), _QUICK_TASKS)
        if count < _QUICK_TASKS:
            return window if count else longer
        longer = window
    return longer
