"""All recipes, the best match or the busiest first."""

from __future__ import annotations

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from app.http.query import Paging, TaskQuery
from app.http.request import service_of
from app.model.recipes import similar_recipes
from app.services.pages import value_choices
from app.store.read.lists import RecipeOrder, rank_recipes
from app.web.csv_lists import whole_list
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

_ORDERS: dict[RecipeOrder, str] = {
    "best": "Most tasks",
    "kills": "Kills",
    "peak": "Peak",
    "latest": "Latest",
    "name": "Name",
}
_COLUMNS = (
    *("recipe", "tasks", "succeeded", "out_of_memory", "with_peak", "with_size"),
    *("max_peak_memory_bytes", "last_task_at"),
)


class RecipeSearch(TaskQuery, Paging):
    sort: RecipeOrder = "best"
    format: Literal["html", "csv"] = "html"


@router.get("/recipes")
async def recipes_page(
    request: Request, viewer: PageReader, query: Annotated[RecipeSearch, Query()]
) -> Response:
    database, filters, similar = service_of(request).database, query.filters(viewer), []
    if query.format == "csv":
        return await whole_list(
            database,
            "recipes",
            _COLUMNS,
            lambda c, limit, cursor: rank_recipes(c, filters, query.sort, limit, cursor),
        )
    words = " ".join(filters.words)
    async with database.reading(replica=True) as connection:
        recipes = await rank_recipes(connection, filters, query.sort, query.limit, query.cursor)
        pipelines = await value_choices(connection, viewer, "pipeline")
        if words and not recipes.rows:
            similar = similar_recipes(words, await value_choices(connection, viewer, "recipe"))
    return await page(
        request,
        "recipes.html",
        recipes=recipes,
        words=words,
        others=chosen_filters(query, "q", "sort"),
        similar=similar,
        pipelines=pipelines,
        sort=query.sort,
        orders=_ORDERS | ({"best": "Best match"} if words else {}),
    )
