"""The list of runs, and the page that Nextflow's `watchUrl` opens."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from app.http.query import Paging, RunPaging
from app.http.request import service_of
from app.model.task import OPEN_STATUSES, Status
from app.services.pages import run_details
from app.store.read import lists
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

# The runner's counts that make up the whole, under our words. `failed` includes the retried.
_PROGRESS = {
    "succeeded": "succeeded",
    "cached": "cached",
    "retries": "retried",
    "failed": "failed",
    "aborted": "cancelled",
    "running": "running",
    "submitted": "pending",
    "pending": "pending",
}


class RunPageQuery(Paging):
    status: Status | None = None


@router.get("/runs")
async def runs_page(
    request: Request, viewer: PageReader, query: Annotated[RunPaging, Query()]
) -> Response:
    filters = query.filters(viewer)
    async with service_of(request).database.reading() as connection:
        runs = await lists.list_runs(connection, filters, query.limit, query.cursor)
    return await page(request, "runs.html", runs=runs, chosen=chosen_filters(query))


@router.get("/runs/{id:path}")
async def run_page(
    request: Request, viewer: PageReader, id: str, query: Annotated[RunPageQuery, Query()]
) -> Response:
    database = service_of(request).database
    found = await run_details(database, viewer, id, query.status, query.limit, query.cursor)
    progress = _progress(found.run, found.statuses)
    return await page(
        request, "run.html", progress=progress, status=query.status, **found._asdict()
    )


def _progress(run: dict[str, Any], statuses: dict[str, int]) -> dict[str, int]:
    """The runner's own counts where it sends them, since only it knows of cached tasks."""
    counts: dict[str, int] = {}
    reported = dict(run["progress"] or {})
    reported["retries"] = min(reported.get("retries", 0), reported.get("failed", 0))
    reported["failed"] = reported.get("failed", 0) - reported["retries"]
    for theirs, ours in _PROGRESS.items():
        if count := reported.get(theirs):
            # Its last counts outlive a runner that has died.
            status = "lost" if run["status"] != "running" and ours in OPEN_STATUSES else ours
            counts[status] = counts.get(status, 0) + count
    return counts or statuses
