"""The waste report, and its findings on GPU cards and pipeline versions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, ConfigDict, Field, create_model

from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import invalid, problems
from app.http.query import Values, parse_groups
from app.http.render import TEXT_FORMATS, render
from app.http.reports import ReportQuery, formatters_for
from app.model.catalog import SIZES
from app.store.read import waste

router = APIRouter(prefix="/api/v1/waste", tags=["Reports"], responses=problems() | TEXT_FORMATS)

_TABLE_COLUMNS = {
    "memory": """tasks reserved_gib_hours unused_gib_hours unmeasured_tasks kills killed_gib_hours
        retries retry_gib_hours""",
    "cores": """tasks reserved_core_hours unused_core_hours kills killed_core_hours
        retries retry_core_hours""",
    "gpu": """tasks reserved_gpu_hours unused_gpu_hours idle_gpu_tasks idle_gpu_hours
        unmeasured_gpu_tasks unmeasured_gpu_hours""",
}


class RankingQuery(ReportQuery):
    limit: int = Field(100, ge=1, le=10_000)


class WasteQuery(RankingQuery):
    group_by: Values = Field(
        [],
        description="Default `recipe`. As in statistics, without sizes: `user`, `label.NAME`, "
        "`pipeline` and so on, or `none` for the total",
    )
    sort: waste.Sort = "memory"

    def groups(self) -> list[str]:
        groups = parse_groups(self.group_by, ["recipe"])
        if set(SIZES) & set(groups):
            raise invalid([{"field": "group_by", "cause": "cannot be a size in this report"}])
        return groups


class WasteRow(BaseModel):
    """The keys of the grouping come first. Hours are null where no task has the figures."""

    model_config = ConfigDict(extra="allow")

    tasks: int = Field(description="That have ended, in any way")
    reserved_gib_hours: float | None = Field(description="By succeeded tasks with a peak")
    unused_gib_hours: float | None
    unmeasured_tasks: int = Field(description="Succeeded, but lack a request, peak or run time")
    reserved_core_hours: float | None = Field(description="By succeeded tasks with CPU use")
    unused_core_hours: float | None
    reserved_gpu_hours: float | None
    unused_gpu_hours: float | None = Field(description="Of the GPUs that were measured")
    idle_gpu_tasks: int = Field(description=f"Measured at under {waste.IDLE_PERCENT}% use")
    idle_gpu_hours: float | None
    unmeasured_gpu_tasks: int
    unmeasured_gpu_hours: float | None
    kills: int = Field(description="For memory or for time")
    killed_gib_hours: float | None
    killed_core_hours: float | None
    failures: int = Field(description="Failed otherwise, cancelled or lost")
    failed_gib_hours: float | None
    failed_core_hours: float | None
    retries: int = Field(description="Attempts after the first, however they ended")
    retry_gib_hours: float | None
    retry_core_hours: float | None


class SmallerCard(BaseModel):
    recipe: str | None
    gpu_model: str | None
    card_bytes: int
    tasks: int
    gpu_hours: float | None
    peak_bytes: int = Field(description="The recipe's highest, on any card")
    smaller_card_bytes: int = Field(description="The smallest usual size with 10% to spare")


class VersionChange(BaseModel):
    pipeline: str | None
    recipe: str | None
    from_version: str
    to_version: str
    tasks: int = Field(description="Pairs of tasks of like size")
    from_peak_bytes: int
    to_peak_bytes: int
    ratio: float


def _ranked(name: str, row: Any) -> type[BaseModel]:
    return create_model(name, truncated=bool, rows=list[row])


@router.get("", response_model=_ranked("Waste", WasteRow))
async def get_waste(
    request: Request, grant: Reader, query: Annotated[WasteQuery, Query()]
) -> Response:
    """Reserved but unused memory, cores and GPUs, and what kills and retries cost."""
    filters, groups = query.filters(grant.workspace), query.groups()
    async with service_of(request).database.reading(replica=True) as connection:
        rows = await waste.query_waste(connection, filters, groups, query.sort, query.limit + 1)
    figures = _TABLE_COLUMNS[query.sort].split() if query.format == "table" else waste.FIGURES
    return _ranking(query, rows, [*groups, *figures], "have finished tasks that match")


@router.get("/cards", response_model=_ranked("SmallerCards", SmallerCard))
async def get_smaller_cards(
    request: Request, grant: Reader, query: Annotated[RankingQuery, Query()]
) -> Response:
    """Recipes that would fit a GPU with less memory."""
    filters = query.filters(grant.workspace)
    async with service_of(request).database.reading(replica=True) as connection:
        rows = await waste.smaller_cards(connection, filters, query.limit + 1)
    return _ranking(query, rows, list(SmallerCard.model_fields), "would fit a smaller card")


@router.get("/versions", response_model=_ranked("VersionChanges", VersionChange))
async def get_version_changes(
    request: Request, grant: Reader, query: Annotated[RankingQuery, Query()]
) -> Response:
    """Recipes whose memory changed from one pipeline version to the next, at like sizes."""
    filters = query.filters(grant.workspace)
    async with service_of(request).database.reading(replica=True) as connection:
        rows = await waste.version_changes(connection, filters, query.limit + 1)
    return _ranking(query, rows, list(VersionChange.model_fields), "changed between versions")


def _ranking(
    query: RankingQuery, rows: list[dict[str, Any]], columns: Sequence[str], finding: str
) -> Response:
    if not rows and query.format == "table":
        return PlainTextResponse(f"No recipes {finding}.\n")
    truncated = len(rows) > query.limit
    return render(
        query.format,
        {"truncated": truncated, "rows": rows[: query.limit]},
        columns,
        formatters=formatters_for(columns),
        notes=[f"These are the first {query.limit} rows."] if truncated else [],
    )
