"""What share of our jobs, and of their hours, would fit a machine of some size?"""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from app.api.reports.notes import Undated, undated_notes
from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import problems
from app.http.query import parse_each
from app.http.render import TEXT_FORMATS, render
from app.http.reports import ReportQuery, formatters_for
from app.model.units import parse_bytes
from app.store.read.capacity import query_capacity
from app.store.read.totals import count_undated

router = APIRouter(prefix="/api/v1", tags=["Reports"], responses=problems() | TEXT_FORMATS)


class CapacityQuery(ReportQuery):
    memory: list[Annotated[str, Field(max_length=64)]] = Field(
        [],
        max_length=100,
        description="Bytes, or a size such as `24GB`. Default: each queue, or else usual sizes",
        examples=[["24GB"]],
    )


class CapacityRow(BaseModel):
    queue: str | None
    memory_bytes: int | None
    tasks: int = Field(description="Succeeded with a peak, or killed at this much memory or more")
    fitting_tasks: int
    task_share: float | None = Field(description="From 0 to 1")
    hours: float = Field(description="The run time of `tasks`")
    fitting_hours: float
    hour_share: float | None
    asked_for_more: int = Field(description="Fitting tasks whose request would not have fitted")
    unknown_tasks: int = Field(description="With no peak, or killed at less memory than this")


class Capacity(BaseModel):
    undated: Undated
    rows: list[CapacityRow]


@router.get("/capacity", response_model=Capacity)
async def get_capacity(
    request: Request, grant: Reader, query: Annotated[CapacityQuery, Query()]
) -> Response:
    """Goes by what tasks used, not by what they asked for."""
    filters = query.filters(grant)
    sizes = parse_each("memory", query.memory, _size)
    async with service_of(request).database.reading(replica=True) as connection:
        rows = await query_capacity(connection, filters, sizes)
        undated = await count_undated(connection, filters)
    columns = list(CapacityRow.model_fields)
    return render(
        query.format,
        {"undated": undated, "rows": rows},
        columns,
        formatters=formatters_for(columns),
        not_in_table=() if rows[0]["queue"] else ("queue",),
        notes=undated_notes(undated),
    )


def _size(text: str) -> int:
    if not 0 < (size := parse_bytes(text)) <= 2**53:
        raise ValueError("must be more than 0 and at most 8 PiB")
    return size
