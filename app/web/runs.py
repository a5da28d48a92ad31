"""The list of runs, and the page that Nextflow's `watchUrl` opens."""

from __future__ import annotations

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from app.http.query import Paging, RunPaging
from app.http.request import service_of
from app.model.task import Status
from app.services.finding import find_runs, run_details
from app.support.tabular import to_csv
from app.web.csv_lists import attachment, whole_list
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

_RUN_COLUMNS = (
    *("id", "name", "source", "status", "pipeline", "pipeline_version", "user", "tasks"),
    *("started_at", "finished_at"),
)
_RECIPE_COLUMNS = (
    *("recipe", "tasks", "succeeded", "kills", "out_of_memory"),
    *("peak_memory_bytes", "limit_bytes", "killed_at_bytes", "runtime_seconds"),
)
_ALL_RECIPES = 1_000_000


class RunSearch(RunPaging):
    q: str | None = None
    format: Literal["html", "csv"] = "html"


class RunPageQuery(Paging):
    status: Status | None = None
    owner: str = ""  # picks among users' runs that share an id
    format: Literal["html", "csv"] = "html"


@router.get("/runs")
async def runs_page(
    request: Request, viewer: PageReader, query: Annotated[RunSearch, Query()]
) -> Response:
    database, filters = service_of(request).database, query.filters(viewer)
    if query.format == "csv":
        return await whole_list(
            database, "runs", _RUN_COLUMNS, lambda c, *paging: find_runs(c, filters, *paging)
        )
    async with database.reading() as connection:
        runs = await find_runs(connection, filters, query.limit, query.cursor)
    chosen, words = chosen_filters(query, "q"), " ".join(filters.words)
    return await page(request, "runs.html", runs=runs, chosen=chosen, words=words)


@router.get("/runs/{id:path}")
async def run_page(
    request: Request, viewer: PageReader, id: str, query: Annotated[RunPageQuery, Query()]
) -> Response:
    database = service_of(request).database
    if query.format == "csv":
        found = await run_details(database, viewer, id, query.owner, None, 1, None, _ALL_RECIPES)
        content = to_csv(_RECIPE_COLUMNS, found.recipes)
        return Response(content, media_type="text/csv", headers=attachment("run-recipes"))
    found = await run_details(
        database, viewer, id, query.owner, query.status, query.limit, query.cursor
    )
    return await page(request, "run.html", status=query.status, **found._asdict())
