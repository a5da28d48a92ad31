"""The pages of the usage and savings reports."""

from __future__ import annotations

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from app.http.errors import ApiError, as_api_error
from app.http.query import SavingsQuery, TaskQuery
from app.http.request import service_of
from app.services.errors import Invalid
from app.services.pages import run_choices
from app.services.reports import savings_report, usage_report
from app.sizing.baseline import FEWEST_TASKS
from app.store.read.filters import Filters
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

_GROUPS = {"account": "Account", "user": "User", "pipeline": "Pipeline", "month": "Month"}
_ROWS_SHOWN = 500
_RECIPES_DRAWN = 10


class UsagePageQuery(TaskQuery):
    by: Literal["account", "user", "pipeline", "month"] = "account"


@router.get("/usage")
async def usage_page(
    request: Request, viewer: PageReader, query: Annotated[UsagePageQuery, Query()]
) -> Response:
    async with service_of(request).database.reading(replica=True) as connection:
        usage = await usage_report(connection, query.filters(viewer), [query.by])
        months = await usage_report(connection, Filters.of(viewer), ["month"])
    if query.by != "month":
        usage.rows.sort(key=lambda row: (-(row["cost"] or 0), -(row["reserved_core_hours"] or 0)))
    return await page(
        request,
        "usage.html",
        usage=usage,
        rows=usage.rows[:_ROWS_SHOWN],
        by=query.by,
        groups=_GROUPS,
        months={row["month"]: row["month"] for row in reversed(months.rows) if row["month"]},
        chosen=chosen_filters(query, "by"),
        others=chosen_filters(query, "by", "month"),
    )


@router.get("/savings")
async def savings_page(
    request: Request, viewer: PageReader, query: Annotated[SavingsQuery, Query()]
) -> Response:
    database, report, fault = service_of(request).database, None, None
    async with database.reading() as connection:
        runs = await run_choices(connection, viewer, query.before_run, query.after_run)
    try:
        change = query.change()
        report = await savings_report(database, query.filters(viewer), change, query.limit)
        report = report if change or report.rows else None
    except (ApiError, Invalid) as error:
        fault = as_api_error(error).detail
    compared = [row for row in report.rows if row.saved_gib_hours is not None] if report else []
    # By size and not by saving, so that a recipe that now costs more is not hidden.
    compared.sort(key=lambda row: -max(row.expected_gib_hours or 0, row.reserved_gib_hours or 0))
    return await page(
        request,
        "savings.html",
        422 if fault else 200,
        query=query,
        others=chosen_filters(query, "since", "before_run", "after_run"),
        runs=runs,
        fault=fault,
        report=report,
        notes=report.notes() if report else [],
        drawn=compared[:_RECIPES_DRAWN],
        more_to_draw=len(compared) > _RECIPES_DRAWN,
        fewest=FEWEST_TASKS,
    )
