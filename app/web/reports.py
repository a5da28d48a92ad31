"""The pages of the usage and savings reports."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Query, Request, Response

from app.http.errors import ApiError, as_api_error
from app.http.query import SavingsQuery, TaskQuery, parsed
from app.http.render import render
from app.http.request import service_of
from app.model import calendar
from app.model.prices import PriceHistory, Rates
from app.model.units import unambiguous
from app.services.errors import Invalid
from app.services.pages import month_choices, run_choices, value_choices
from app.services.pipelines import by_cost
from app.services.reports import (
    USAGE_FIGURES,
    UsageReport,
    add_periods,
    savings_report,
    usage_report,
)
from app.sizing.savings import FEWEST_TASKS, Saving
from app.store.prices import read_price_history
from app.store.read.filters import Filters
from app.web.commands import command
from app.web.csv_lists import attachment
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

ROWS_SHOWN = 500
_GROUPS = {"account": "Account", "user": "User", "pipeline": "Pipeline", "month": "Month"}
_RECIPES_DRAWN = 10
_ALL_RECIPES = 10_000
_FIELD_NAMES = {"since": "the date", "before_run": "the earlier run", "after_run": "the later run"}


class ReportPageQuery(TaskQuery):
    format: Literal["html", "csv"] = "html"


class UsagePageQuery(ReportPageQuery):
    by: Literal["account", "user", "pipeline", "month"] = "account"


class SavingsPageQuery(SavingsQuery):
    format: Literal["html", "csv"] = "html"


class PriceRow(NamedTuple):
    valid_from: datetime | None  # None for the first prices, which also hold before their date
    applies_to: str
    rates: Rates


@router.get("/usage")
async def usage_page(
    request: Request, viewer: PageReader, query: Annotated[UsagePageQuery, Query()]
) -> Response:
    filters, chosen = query.filters(viewer), chosen_filters(query, "by")
    async with service_of(request).database.reading(replica=True) as connection:
        usage = await usage_report(connection, filters, [query.by])
        if query.by != "month":
            usage.rows.sort(key=by_cost)
        if query.format == "csv":
            return usage_csv(usage, query.by, filters)
        months = await month_choices(connection, viewer)
        pipelines = await value_choices(connection, viewer, "pipeline")
        prices = await read_price_history(connection, viewer.workspace)
    return await page(
        request,
        "usage.html",
        usage=usage,
        rows=usage.rows[:ROWS_SHOWN],
        by=query.by,
        groups=_GROUPS,
        offered={"pipeline": pipelines, "month": months},
        chosen=chosen,
        prices=list(_price_rows(prices, filters)) if prices else [],
        command=command("usage", group_by=query.by, **chosen),
    )


def usage_csv(usage: UsageReport, by: str, filters: Filters) -> Response:
    return report_csv(f"usage-by-{by}", usage.rows, [by, *USAGE_FIGURES], usage.currency, filters)


def report_csv(
    name: str,
    rows: list[dict[str, Any]],
    columns: Sequence[str],
    currency: str | None,
    filters: Filters,
) -> Response:
    """As the API writes it: rounded, and with the period and the currency in each row."""
    columns = [*columns, *add_periods(rows, filters)]
    answer = render("csv", {"rows": rows, "currency": currency}, columns)
    answer.headers.update(attachment(name))
    return answer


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
        runs = await run_choices(connection, viewer, filters, query.before_run, query.after_run)
        pipelines = await value_choices(connection, viewer, "pipeline")
    compared = [row for row in report.rows if row.saved_gib_hours is not None] if report else []
    # By size and not by saving, so that a recipe that now costs more is not hidden.
    compared.sort(key=lambda row: -max(row.expected_gib_hours or 0, row.reserved_gib_hours or 0))
    return await page(
        request,
        "savings.html",
        422 if fault else 200,
        query=query,
        others=chosen_filters(query, "format", *_FIELD_NAMES),
        sides={name: getattr(query, name) for name in _FIELD_NAMES},
        changed_at=change.astimezone(calendar.zone()) if isinstance(change, datetime) else None,
        command=command("savings", **chosen_filters(query, "format")),
        pipelines=pipelines,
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
