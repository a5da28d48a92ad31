"""The first page: is data arriving, what does it lack, and where is the waste?"""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from fastapi import APIRouter, Request, Response

from app.http.render import render
from app.http.request import base_url, service_of
from app.model.units import parse_span
from app.services.digests import own_findings
from app.services.overview import read_arrivals, read_findings, read_waste
from app.store.read.filters import CURRENT_FOR, Filters
from app.store.read.waste import FIGURES
from app.web.csv_lists import attachment
from app.web.rendering import PageRoute, page
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

Window = Literal["24h", "7d", "30d", "all"]
_WINDOWS: dict[Window, str] = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "all": "All"}


@router.get("/")
async def overview_page(
    request: Request,
    viewer: PageReader,
    window: Window = "all",
    sort: Literal["memory", "cores", "gpu", "cost"] = "memory",
    problems: Literal["latest", "all"] = "latest",
    format: Literal["html", "csv"] = "html",
) -> Response:
    database = service_of(request).database
    filters = replace(Filters.of(viewer), since=_start_of(window))
    if format == "csv":
        waste = await read_waste(database, filters, sort)
        answer = render("csv", waste._asdict(), ["recipe", *FIGURES])
        answer.headers.update(attachment(f"waste-{window}"))
        return answer
    arrivals = await read_arrivals(database, viewer, all_problems=problems == "all")
    values = arrivals._asdict() | {"base_url": base_url(request), "current_for": CURRENT_FOR}
    values["all_problems"] = problems == "all"
    if not arrivals.has_tasks:
        return await page(request, "welcome.html", **values)
    report = await read_findings(database, filters, sort)
    return await page(
        request,
        "overview.html",
        report=report,
        findings=await own_findings(service_of(request).advice, viewer),
        sort=sort,
        window=window,
        windows=_WINDOWS,
        **values,
    )


@router.get("/docs")
async def api_docs(request: Request) -> Response:
    return await page(request, "docs.html")


def _start_of(window: Window) -> datetime | None:
    return None if window == "all" else datetime.now(UTC) - parse_span(window)
