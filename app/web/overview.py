"""The first page: is data arriving, what does it lack, and where is the waste? And all recipes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from app.http.query import NamePaging
from app.http.request import base_url, service_of
from app.model.suggestions import similar_recipes
from app.model.task import OPEN_STATUSES
from app.model.units import parse_span
from app.services.pages import value_choices
from app.store import activity
from app.store.db.database import QueryTooSlow
from app.store.prices import read_prices
from app.store.read import lists, totals, waste
from app.store.read.filters import Filters
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.session import Viewer

router = APIRouter(route_class=PageRoute)

Window = Literal["24h", "7d", "30d", "all"]
_WINDOWS: dict[Window, str] = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "all": "All"}
_RECIPES_SHOWN = 15
_RUNS_SHOWN = 5
_PROBLEMS_SHOWN = 10


@router.get("/")
async def overview_page(
    request: Request,
    viewer: Viewer,
    window: Window = "all",
    sort: Literal["memory", "cores", "gpu", "cost"] = "memory",
) -> Response:
    service, everything = service_of(request), Filters.of(viewer)
    values: dict[str, Any] = {"base_url": base_url(request), "sources": None, "problems": None}
    async with service.database.reading() as connection:
        values["runs"] = (await lists.list_runs(connection, everything, _RUNS_SHOWN)).rows
        has_tasks = (await lists.list_tasks(connection, everything, 1)).rows
        open_tasks = replace(everything, values={"status": list(OPEN_STATUSES)})
        values["open_tasks"] = await totals.count_statuses(connection, open_tasks)
        # Sources and problems are the whole workspace's.
        if viewer.user is None:
            values["sources"] = await activity.last_ingest(connection, viewer.workspace)
            kinds = await activity.problem_kinds(connection, viewer.workspace, _PROBLEMS_SHOWN + 1)
            values["problems"] = kinds[:_PROBLEMS_SHOWN]
            values["more_problems"] = len(kinds) > _PROBLEMS_SHOWN
    if not has_tasks:
        return await page(request, "welcome.html", **values)

    report = None
    # Whether data arrives is worth showing even when the report takes too long.
    with suppress(QueryTooSlow):
        async with service.database.reading(replica=True) as connection:
            filters = replace(everything, since=_start_of(window))
            prices = await read_prices(connection, viewer.workspace)
            ranked = await waste.query_waste(
                connection, filters, sort=sort, limit=_RECIPES_SHOWN + 1, prices=prices
            )
            report = {
                "gaps": await totals.count_gaps(connection, filters),
                "undated": await totals.count_undated(connection, filters),
                "currency": prices and prices.currency,
                "waste": ranked[:_RECIPES_SHOWN],
                "more_waste": len(ranked) > _RECIPES_SHOWN,
            }
    values |= {"report": report, "sort": sort, "window": window, "windows": _WINDOWS}
    return await page(request, "overview.html", **values)


@router.get("/recipes")
async def recipes_page(
    request: Request, viewer: Viewer, query: Annotated[NamePaging, Query()]
) -> Response:
    filters, similar = query.filters(viewer), []
    words = " ".join(filters.words)
    async with service_of(request).database.reading(replica=True) as connection:
        recipes = await lists.list_recipes(connection, filters, query.limit, query.cursor)
        if words and not recipes.rows:
            known = await value_choices(connection, Filters.of(viewer), "recipe")
            similar = similar_recipes(words, known)
    others = chosen_filters(query, "q")
    return await page(
        request, "recipes.html", recipes=recipes, words=words, others=others, similar=similar
    )


@router.get("/docs")
async def api_docs(request: Request) -> Response:
    return await page(request, "docs.html")


def _start_of(window: Window) -> datetime | None:
    return None if window == "all" else datetime.now(UTC) - parse_span(window)
