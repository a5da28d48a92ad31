"""Statistics: peak memory by recipe and input size, and its relatives."""

from __future__ import annotations

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app.api.reports.notes import Undated, undated_notes
from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import problems
from app.http.query import GROUP_NAMES, MetricName, TaskQuery, Values, parse_groups
from app.http.render import TEXT_FORMATS, Format, render
from app.model.catalog import METRICS
from app.store.read.stats import FIGURES, query_stats, row_keys
from app.support.tabular import FORMATTERS

router = APIRouter(prefix="/api/v1", tags=["Answers"])

MAX_ROWS = 10_000


class StatsQuery(TaskQuery):
    group_by: Values = Field(
        [], description=f"Default `recipe,input_size`. `none`, or any of: {GROUP_NAMES}"
    )
    limit: int = Field(MAX_ROWS, ge=1, le=MAX_ROWS)
    exact: bool = Field(
        True, description="With `false`, percentiles may be up to 1% off, which is much quicker"
    )
    format: Format = "json"


class StatsRow(BaseModel):
    """The keys of the grouping come first."""

    model_config = ConfigDict(extra="allow")

    count: int = Field(description="Succeeded tasks that have the value")
    min: float | None
    mean: float | None
    p50: float | None
    p90: float | None
    p95: float | None
    p99: float | None
    max: float | None
    out_of_memory: int = Field(description="Kills, which are in none of the other figures")


_ROW = {"recipe": "-a velvet", "input_size": "8-16 MiB", "input_min": 2**23, "input_max": 2**24}
_ROW |= {"input_basis": "declared", "count": 1, "out_of_memory": 0}
_ROW |= dict.fromkeys(FIGURES, 152993792)


class StatsAnswer(BaseModel):
    unit: Literal["bytes", "seconds", "cores", "percent"]
    exact: bool = Field(
        description="If not, percentiles are within 1%; the other figures are exact"
    )
    truncated: bool = Field(description="Whether `limit` cut rows off")
    undated: Undated
    rows: list[StatsRow] = Field(examples=[[_ROW]])


@router.get("/stats/{metric}", response_model=StatsAnswer, responses=problems() | TEXT_FORMATS)
async def get_stats(
    request: Request, grant: Reader, metric: MetricName, query: Annotated[StatsQuery, Query()]
) -> Response:
    """Nearest-rank percentiles over succeeded tasks, with kills counted beside them."""
    filters = query.filters(grant)
    groups = parse_groups(query.group_by, ["recipe", "input_size"])
    async with service_of(request).database.reading(replica=True) as connection:
        found = await query_stats(connection, metric, filters, groups, query.limit, query.exact)
    unit = METRICS[metric].unit
    notes = [f"Cut at {query.limit} rows. Narrow it with filters."] if found.truncated else []
    notes += undated_notes(found.undated)
    if not found.exact:
        notes.append("Percentiles are within 1%.")
    return render(
        query.format,
        {"unit": unit} | found._asdict(),
        row_keys(groups),
        formatters=dict.fromkeys(FIGURES, FORMATTERS[unit]),
        not_in_table=("input_min", "input_max", "bases_min", "bases_max", "min", "mean", "p90"),
        notes=notes,
    )
