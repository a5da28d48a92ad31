"""All pipelines by cost, and one pipeline's processes and how to size them."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.http.request import service_of
from app.services.pages import month_choices
from app.services.pipelines import PipelineRunner, ProcessRow, by_cost, pipeline_report
from app.services.reports import usage_report
from app.store.read.processes import LATEST
from app.web.commands import command, config_command
from app.web.recipe import RUNNER_NAMES, Words
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.reports import ROWS_SHOWN, ReportPageQuery, report_csv, usage_csv
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)


class PipelinePageQuery(ReportPageQuery):
    name: Words
    runner: PipelineRunner | None = None


@router.get("/pipelines")
async def pipelines_page(
    request: Request, viewer: PageReader, query: Annotated[ReportPageQuery, Query()]
) -> Response:
    filters, chosen = query.filters(viewer), chosen_filters(query)
    async with service_of(request).database.reading(replica=True) as connection:
        usage = await usage_report(connection, filters, ["pipeline"])
        months = await month_choices(connection, viewer)
    usage.rows.sort(key=by_cost)
    if query.format == "csv":
        return usage_csv(usage, "pipeline", filters)
    rows = [row for row in usage.rows if row["pipeline"]]
    return await page(
        request,
        "pipelines.html",
        usage=usage,
        rows=rows[:ROWS_SHOWN],
        count=len(rows),
        outside=sum(row["tasks"] for row in usage.rows if not row["pipeline"]),
        months=months,
        chosen=chosen,
    )


@router.get("/pipeline")
async def pipeline_page(
    request: Request, viewer: PageReader, query: Annotated[PipelinePageQuery, Query()]
) -> Response:
    service, name, filters = service_of(request), query.name, query.filters(viewer)
    filters = replace(filters, values=filters.values | {"pipeline": [name]})
    report = await pipeline_report(service, viewer, name, filters, query.runner)
    if query.format == "csv":
        rows = [row._asdict() for row in report.rows]
        return report_csv("processes", rows, ProcessRow._fields, report.usage.currency, filters)
    async with service.database.reading(replica=True) as connection:
        months = await month_choices(connection, viewer)
    chosen = chosen_filters(query, "name", "runner", "pipeline")
    workflow = name if report.runner == "snakemake" else None
    return await page(
        request,
        "pipeline.html",
        name=name,
        chosen=chosen,
        scope=chosen | {"pipeline": name},
        months=months,
        most_rows=ROWS_SHOWN,
        latest=LATEST,
        runners={one: RUNNER_NAMES[one] for one in ("nextflow", "snakemake")},
        setup=command("setup", report.runner, pipeline=workflow, size=True),
        command=report.config and config_command(report.runner, report.config.request),
        **report._asdict(),
    )
