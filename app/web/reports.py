"""The overview, and the pages of usage, pipelines and savings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Query, Request, Response

from app.http.errors import ApiError, as_api_error
from app.http.query import SavingsQuery, parsed
from app.http.request import base_url, service_of
from app.model import calendar
from app.model.prices import PriceHistory, Rates
from app.model.units import unambiguous
from app.services.digests import own_findings
from app.services.errors import Invalid
from app.services.pages import filter_choices, read_arrivals, read_findings, run_choices
from app.services.pipelines import PipelineRunner, ProcessRow, by_cost, pipeline_report
from app.services.reports import (
    USAGE_FIGURES,
    UsageReport,
    savings_report,
    usage_report,
    waste_report,
)
from app.sizing.savings import FEWEST_TASKS, Saving
from app.store.prices import read_price_history
from app.store.read.filters import CURRENT_FOR, Filters
from app.store.read.processes import LATEST
from app.store.read.waste import FIGURES
from app.web.downloads import PageQuery, command, config_command, report_csv
from app.web.recipes import RUNNER_NAMES, Words
from app.web.rendering import PageRoute, chosen_filters, here, page, parameters, redirect
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

_WINDOWS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "": "All"}
_ROWS_SHOWN = 500
_GROUPS = {"account": "Account", "user": "User", "pipeline": "Pipeline", "month": "Month"}
_RECIPES_DRAWN = 10
_ALL_RECIPES = 10_000
_ALL_WASTE = 1_000_000
_FIELD_NAMES = {"since": "the date", "before_run": "the earlier run", "after_run": "the later run"}


class OverviewQuery(PageQuery):
    window: Literal["24h", "7d", "30d", "all"] | None = None
    sort: Literal["memory", "cores", "gpu", "cost"] = "memory"
    problems: Literal["latest", "all"] = "latest"


@router.get("/")
async def overview_page(
    request: Request, viewer: PageReader, query: Annotated[OverviewQuery, Query()]
) -> Response:
    """Is data arriving, what does it lack, and where is the waste?"""
    if query.window:  # the other pages know it as `from`
        since = None if query.window == "all" else query.window
        return redirect(here(request, window=None, **{"from": since}))
    database, filters = service_of(request).database, query.filters(viewer)
    if query.format == "csv":
        async with database.reading(replica=True) as connection:
            waste = await waste_report(connection, filters, ["recipe"], query.sort, _ALL_WASTE)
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


class UsagePageQuery(PageQuery):
    by: Literal["account", "user", "pipeline", "month"] = "account"


class SavingsPageQuery(PageQuery, SavingsQuery):
    pass


class PriceRow(NamedTuple):
    valid_from: datetime | None  # None for the first prices, which also hold before their date
    applies_to: str
    rates: Rates


@router.get("/usage")
async def usage_page(
    request: Request, viewer: PageReader, query: Annotated[UsagePageQuery, Query()]
) -> Response:
    database, filters = service_of(request).database, query.filters(viewer)
    async with database.reading(replica=True) as connection:
        usage = await usage_report(connection, filters, [query.by])
        if query.by != "month":
            usage.rows.sort(key=by_cost)
        if query.format == "csv":
            return _usage_csv(usage, query.by, filters)
        prices = await read_price_history(connection, viewer.workspace)
    return await page(
        request,
        "usage.html",
        usage=usage,
        rows=usage.rows[:_ROWS_SHOWN],
        by=query.by,
        groups=_GROUPS,
        offered=await filter_choices(database, viewer),
        prices=list(_price_rows(prices, filters)) if prices else [],
        command=command("usage", group_by=query.by, **chosen_filters(request)),
    )


def _usage_csv(usage: UsageReport, by: str, filters: Filters) -> Response:
    return report_csv(f"usage-by-{by}", usage.rows, [by, *USAGE_FIGURES], usage.currency, filters)


def _price_rows(history: PriceHistory, filters: Filters) -> Iterator[PriceRow]:
    """Those that held at any time in the period."""
    first = history.index_at(filters.since) if filters.since else 0
    for index, prices in enumerate(history.lists[first:], first):
        start = history.dates[index].astimezone(calendar.zone()) if index else None
        if start and filters.until and start >= filters.until:
            return
        yield PriceRow(start, "Everything", prices)
        for kind, overrides in (("Queue", prices.queues), ("QOS", prices.qos)):
            yield from (PriceRow(start, f"{kind} {name}", own) for name, own in overrides.items())
        for model, price in prices.gpu_models.items():
            yield PriceRow(start, f"GPU {model}", Rates(gpu_hour=price))


@router.get("/savings")
async def savings_page(
    request: Request, viewer: PageReader, query: Annotated[SavingsPageQuery, Query()]
) -> Response:
    database, filters = service_of(request).database, query.filters(viewer)
    report, change, fault = None, None, None
    try:
        parsed("since", query.since, _clear_date)
        change = query.change()
        limit = _ALL_RECIPES if query.format == "csv" else query.limit
        report = await savings_report(database, filters, change, limit)
    except (ApiError, Invalid) as error:
        fault = _in_form_words(as_api_error(error).detail)
    if report and query.format == "csv":
        rows = [row.model_dump() for row in report.rows]
        return report_csv("savings", rows, list(Saving.model_fields), report.currency, filters)
    report = report if report and (change or report.rows) else None
    async with database.reading() as connection:
        runs = await run_choices(connection, viewer, filters)
    compared = [row for row in report.rows if row.saved_gib_hours is not None] if report else []
    # By size and not by saving, so that a recipe that now costs more is not hidden.
    compared.sort(key=lambda row: -max(row.expected_gib_hours or 0, row.reserved_gib_hours or 0))
    return await page(
        request,
        "savings.html",
        422 if fault else 200,
        query=query,
        changed_at=change.astimezone(calendar.zone()) if isinstance(change, datetime) else None,
        command=command("savings", **parameters(request)),
        offered=await filter_choices(database, viewer),
        runs=runs,
        fault=fault,
        report=report,
        notes=report.notes() if report else [],
        drawn=compared[:_RECIPES_DRAWN],
        more_to_draw=len(compared) > _RECIPES_DRAWN,
        fewest=FEWEST_TASKS,
    )


def _clear_date(text: str) -> str:
    """The API would read `30` as a time in 1970, and `1m` as a minute ago."""
    if re.fullmatch(r"[\d.]+", text.strip()):
        raise ValueError("must be a day such as 2026-12-01, or a span with its unit such as 30d")
    return unambiguous(text)


def _in_form_words(detail: str) -> str:
    names = rf"`?\b({'|'.join(_FIELD_NAMES)})\b`?(?! m could)"
    worded = re.sub(names, lambda match: _FIELD_NAMES[match[1]], detail)
    return worded[0].upper() + worded[1:]


class PipelinePageQuery(PageQuery):
    name: Words
    runner: PipelineRunner | None = None


@router.get("/pipelines")
async def pipelines_page(
    request: Request, viewer: PageReader, query: Annotated[PageQuery, Query()]
) -> Response:
    database, filters = service_of(request).database, query.filters(viewer)
    # One who comes from a pipeline's page wants to choose another.
    filters = replace(filters, values={k: v for k, v in filters.values.items() if k != "pipeline"})
    async with database.reading(replica=True) as connection:
        usage = await usage_report(connection, filters, ["pipeline"])
    usage.rows.sort(key=by_cost)
    if query.format == "csv":
        return _usage_csv(usage, "pipeline", filters)
    rows = [row for row in usage.rows if row["pipeline"]]
    return await page(
        request,
        "pipelines.html",
        usage=usage,
        rows=rows[:_ROWS_SHOWN],
        count=len(rows),
        outside=sum(row["tasks"] for row in usage.rows if not row["pipeline"]),
        offered=await filter_choices(database, viewer, ["month"]),
    )


@router.get("/pipeline")
async def pipeline_page(
    request: Request, viewer: PageReader, query: Annotated[PipelinePageQuery, Query()]
) -> Response:
    service, name, filters = service_of(request), query.name, query.filters(viewer)
    filters = replace(filters, values=filters.values | {"pipeline": [name]})
    report = await pipeline_report(
        service.database, service.advice, viewer, name, filters, query.runner
    )
    if query.format == "csv":
        rows = [row._asdict() for row in report.rows]
        return report_csv("processes", rows, ProcessRow._fields, report.usage.currency, filters)
    workflow = name if report.runner == "snakemake" else None
    return await page(
        request,
        "pipeline.html",
        name=name,
        kept=chosen_filters(request) | {"pipeline": [name]},
        offered=await filter_choices(service.database, viewer, ["month"]),
        most_rows=_ROWS_SHOWN,
        latest=LATEST,
        runners={one: RUNNER_NAMES[one] for one in ("nextflow", "snakemake")},
        setup=command("setup", report.runner, pipeline=workflow, size=True),
        command=report.config and config_command(report.runner, report.config.request),
        **report._asdict(),
    )


@router.get("/docs")
async def api_docs(request: Request) -> Response:
    return await page(request, "docs.html")
