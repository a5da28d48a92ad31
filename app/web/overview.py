"""The first page: is data arriving, what does it lack, and where is the waste?"""

from __future__ import annotations

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from app.http.request import base_url, service_of
from app.services.digests import own_findings
from app.services.pages import filter_choices, read_arrivals, read_findings, read_waste
from app.store.read.filters import CURRENT_FOR
from app.store.read.waste import FIGURES
from app.web.downloads import PageQuery, report_csv
from app.web.rendering import PageRoute, here, page, redirect
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

_WINDOWS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "": "All"}


class OverviewQuery(PageQuery):
    window: Literal["24h", "7d", "30d", "all"] | None = None
    sort: Literal["memory", "cores", "gpu", "cost"] = "memory"
    problems: Literal["latest", "all"] = "latest"


@router.get("/")
async def overview_page(
    request: Request, viewer: PageReader, query: Annotated[OverviewQuery, Query()]
) -> Response:
    if query.window:  # the other pages know it as `from`
        since = None if query.window == "all" else query.window
        return redirect(here(request, window=None, **{"from": since}))
    database, filters = service_of(request).database, query.filters(viewer)
    if query.format == "csv":
        waste = await read_waste(database, filters, query.sort)
        return report_csv("waste", waste.rows, ["recipe", *FIGURES], waste.currency, filters)
    all_problems = query.problems == "all"
    arrivals = await read_arrivals(database, viewer, filters, all_problems=all_problems)
    values = arrivals._asdict() | {"all_problems": all_problems}
    if not arrivals.has_tasks:
        return await page(request, "welcome.html", base_url=base_url(request), **values)
    return await page(
        request,
        "overview.html",
        report=await read_findings(database, filters, query.sort),
        findings=await own_findings(service_of(request).advice, viewer),
        offered=await filter_choices(database, viewer),
        current_for=CURRENT_FOR,
        sort=query.sort,
        windows=_WINDOWS,
        **values,
    )


@router.get("/docs")
async def api_docs(request: Request) -> Response:
    return await page(request, "docs.html")
