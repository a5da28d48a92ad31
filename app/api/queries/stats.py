"""Statistics: peak memory by recipe and input size, and its relatives."""

from __future__ import annotations

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import invalid, problems
from app.http.query import MetricName, TaskQuery, Values
from app.http.render import TEXT_FORMATS, Format, render
from app.store.read import stats
from app.support.tabular import FORMATTERS

router = APIRouter(prefix="/api/v1", tags=["Answers"])

MAX_ROWS = 10_000
_MAX_GROUPS = 6
_GROUP_NAMES = ", ".join([*stats.GROUPS, "label.NAME"])


class StatsQuery(TaskQuery):
    group_by: Values = Field(
        [], description=f"Default `recipe,input_size`. `none`, or any of: {_GROUP_NAMES}"
    )
    limit: int = Field(MAX_ROWS, ge=1, le=MAX_ROWS)
    format: Format = "json"

    def groups(self) -> list[str]:
        names = [name.strip() for text in self.group_by for name in text.split(",") if name.strip()]
        names = [name.replace("label:", stats.LABEL_PREFIX, 1) for name in names]
        if names == ["none"]:
            return []
        labels = {name for name in names if name.removeprefix(stats.LABEL_PREFIX) not in ("", name)}
        if set(names) - labels - stats.GROUPS.keys() or len(names) > _MAX_GROUPS:
            cause = f"must be `none` or up to {_MAX_GROUPS} of: {_GROUP_NAMES}"
            raise invalid([{"field": "group_by", "cause": cause}])
        return list(dict.fromkeys(names)) or ["recipe", "input_size"]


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
_ROW |= dict.fromkeys(stats.FIGURES, 152993792)


class StatsAnswer(BaseModel):
    unit: Literal["bytes", "seconds", "cores", "percent"]
    truncated: bool = Field(description="Whether `limit` cut rows off")
    undated: int = Field(description="Tasks that the time window left out for lack of a date")
    rows: list[StatsRow] = Field(examples=[[_ROW]])


@router.get("/stats/{metric}", response_model=StatsAnswer, responses=problems() | TEXT_FORMATS)
async def get_stats(
    request: Request, grant: Reader, metric: MetricName, query: Annotated[StatsQuery, Query()]
) -> Response:
    """Exact, nearest-rank percentiles over succeeded tasks, with kills counted beside them."""
    filters, groups = query.filters(grant.workspace), query.groups()
    async with service_of(request).database.reading(replica=True) as connection:
        rows, truncated = await stats.query_stats(connection, metric, filters, groups, query.limit)
        undated = await stats.count_undated(connection, metric, filters)
    unit = stats.METRICS[metric].unit
    notes = [f"Cut at {query.limit} rows. Narrow it with filters."] if truncated else []
    notes += [f"The time window leaves out {undated} tasks with no date."] if undated else []
    return render(
        query.format,
        {"unit": unit, "truncated": truncated, "undated": undated, "rows": rows},
        stats.row_keys(groups),
        formatters=dict.fromkeys(stats.FIGURES, FORMATTERS[unit]),
        not_in_table=("input_min", "input_max", "bases_min", "bases_max", "min", "mean", "p90"),
        notes=notes,
    )
