"""Who reserved and used what, and what it cost."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from app.api.reports.notes import Undated
from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import problems
from app.http.query import GROUP_NAMES, Values, parse_groups
from app.http.render import TEXT_FORMATS, render
from app.http.reports import ReportQuery, formatters_for
from app.services.usage import FIGURES, UsageRow, usage_report
from app.store.read.filters import group_keys

router = APIRouter(prefix="/api/v1", tags=["Reports"], responses=problems() | TEXT_FORMATS)

_TABLE_FIGURES = """
    tasks cost unused_cost reserved_core_hours used_core_hours reserved_gib_hours used_gib_hours
    reserved_gpu_hours used_gpu_hours runner_cost
"""


class UsageQuery(ReportQuery):
    group_by: Values = Field([], description=f"Default `account`. `none`, or any of: {GROUP_NAMES}")
    limit: int = Field(1000, ge=1, le=10_000)


class Usage(BaseModel):
    truncated: bool
    undated: Undated
    currency: str | None
    total: UsageRow = Field(description="Of all rows, also those past `limit`")
    rows: list[UsageRow] = Field(description="In the order of their keys")


@router.get("/usage", response_model=Usage)
async def get_usage(
    request: Request, grant: Reader, query: Annotated[UsageQuery, Query()]
) -> Response:
    """Reserved and used hours and their cost. What was reserved is charged, however it ended."""
    filters, groups = query.filters(grant), parse_groups(query.group_by, ["account"])
    async with service_of(request).database.reading(replica=True) as connection:
        usage = await usage_report(connection, filters, groups)
    keys, figures = group_keys(groups), list(FIGURES)
    rows, notes = usage.rows[: query.limit], usage.notes()
    if truncated := len(usage.rows) > query.limit:
        notes.append(f"These are the first {query.limit} rows. The total covers all.")
    if query.format == "table":
        figures = [name for name in _TABLE_FIGURES.split() if usage.total[name] is not None]
        if keys and len(usage.rows) > 1:
            rows.append(dict.fromkeys(keys, "") | {keys[0]: "(total)"} | usage.total)
    answer = {"truncated": truncated} | usage._asdict() | {"rows": rows}
    return render(
        query.format, answer, [*keys, *figures], formatters=formatters_for(figures), notes=notes
    )
