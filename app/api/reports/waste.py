"""The waste report, and its findings on GPU cards and pipeline versions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, ConfigDict, Field

from app.api.reports.notes import Undated, undated_notes
from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import invalid, problems
from app.http.query import Values, parse_groups
from app.http.render import TEXT_FORMATS, render
from app.http.reports import ReportQuery, formatters_for
from app.model.catalog import IDLE_GPU_PERCENT, SIZES
from app.store.prices import read_prices
from app.store.read import waste
from app.store.read.totals import count_undated

router = APIRouter(prefix="/api/v1/waste", tags=["Reports"], responses=problems() | TEXT_FORMATS)

_TABLE_COLUMNS = {
    "memory": """tasks reserved_gib_hours unused_gib_hours unmeasured_tasks kills killed_gib_hours
        retries retry_gib_hours""",
    "cores": """tasks reserved_core_hours unused_core_hours kills killed_core_hours
        retries retry_core_hours""",
    "gpu": """tasks reserved_gpu_hours unused_gpu_hours unused_gpu_share idle_gpu_tasks
        idle_gpu_hours unmeasured_gpu_tasks unmeasured_gpu_hours""",
    "cost": "tasks unused_gib_hours unused_core_hours unused_gpu_hours",
    "kills": "tasks kills killed_gib_hours killed_core_hours failures failed_gib_hours",
    "retries": "tasks retries retry_gib_hours retry_core_hours",
}
# Shown where there are prices.
_MONEY_COLUMNS = {
    "cost": "cost unused_cost killed_cost retry_cost",
    "kills": "killed_cost failed_cost",
    "retries": "retry_cost",
}


class RankingQuery(ReportQuery):
    limit: int = Field(100, ge=1, le=10_000)


class WasteQuery(RankingQuery):
    group_by: Values = Field(
        [],
        description="Default `recipe`. As in statistics, without sizes: `user`, `label.NAME`, "
        "`pipeline` and so on, or `none` for the total",
    )
    sort: waste.Sort = Field(
        "memory",
        description="Unused `memory`, `cores` or `gpu` hours, the `cost` of all three, or what "
        "`kills` or `retries` cost. Without prices, hours decide",
    )

    def groups(self) -> list[str]:
        groups = parse_groups(self.group_by, ["recipe"])
        if set(SIZES) & set(groups):
            raise invalid([{"field": "group_by", "cause": "cannot be a size in this report"}])
        return groups


class WasteRow(BaseModel):
    """The keys of the grouping come first. Hours are null where no task has the figures."""

    model_config = ConfigDict(extra="allow")

    tasks: int = Field(description="That have ended, in any way. A job counts once")
    reserved_gib_hours: float | None = Field(description="By succeeded tasks with a peak")
    unused_gib_hours: float | None
    unmeasured_tasks: int = Field(description="Succeeded, but lack a request, peak or run time")
    reserved_core_hours: float | None = Field(description="By succeeded tasks with CPU use")
    unused_core_hours: float | None
    reserved_gpu_hours: float | None
    measured_gpu_hours: float | None = Field(description="The reserved hours whose use is known")
    unused_gpu_hours: float | None = Field(description="Of the GPUs that were measured")
    unused_gpu_share: float | None = Field(description="Of the measured hours, from 0 to 1")
    idle_gpu_tasks: int = Field(description=f"Measured at under {IDLE_GPU_PERCENT}% use")
    idle_gpu_hours: float | None
    unmeasured_gpu_tasks: int
    unmeasured_gpu_hours: float | None
    kills: int = Field(description="For memory or for time")
    killed_gib_hours: float | None
    killed_core_hours: float | None
    failures: int = Field(description="Failed otherwise, lost, or cancelled with a run time")
    failed_gib_hours: float | None
    failed_core_hours: float | None
    retries: int = Field(description="Attempts after the first, however they ended")
    retry_gib_hours: float | None
    retry_core_hours: float | None
    cost: float | None = Field(description="Of all that was reserved. Money is null without prices")
    unused_cost: float | None = Field(description="Of the unused memory, cores and GPUs")
    killed_cost: float | None
    failed_cost: float | None
    retry_cost: float | None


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
    tasks: int = Field(
        description=f"Pairs of tasks of like size, among the latest {waste.LATEST_TASKS} of each"
    )
    from_peak_bytes: int
    to_peak_bytes: int
    ratio: float


class _Ranking(BaseModel):
    truncated: bool
    undated: Undated


class Waste(_Ranking):
    currency: str | None
    rows: list[WasteRow]


class SmallerCards(_Ranking):
    rows: list[SmallerCard]


class VersionChanges(_Ranking):
    unordered_versions: int = Field(description="Left out for having neither a number nor a date")
    rows: list[VersionChange]


@router.get("", response_model=Waste)
async def get_waste(
    request: Request, grant: Reader, query: Annotated[WasteQuery, Query()]
) -> Response:
    """Reserved but unused memory, cores and GPUs, and what kills and retries cost."""
    filters, groups, sort = query.filters(grant), query.groups(), query.sort
    async with service_of(request).database.reading(replica=True) as connection:
        prices = await read_prices(connection, grant.workspace)
        rows = await waste.query_waste(connection, filters, groups, sort, query.limit + 1, prices)
        undated = await count_undated(connection, filters)
    answer = {"undated": undated, "currency": prices and prices.currency, "rows": rows}
    money = _MONEY_COLUMNS.get(sort, "unused_cost") if prices else ""
    shown = f"{_TABLE_COLUMNS[sort]} {money}".split() if query.format == "table" else waste.FIGURES
    notes = [f"Money is in {prices.currency}."] if prices else []
    if sort == "cost" and not prices:
        notes.append("There are no prices, so this is ranked by unused memory.")
    finding = "held a GPU" if sort == "gpu" else "have finished tasks that match"
    return _ranking(query, answer, [*groups, *shown], finding, notes)


@router.get("/cards", response_model=SmallerCards)
async def get_smaller_cards(
    request: Request, grant: Reader, query: Annotated[RankingQuery, Query()]
) -> Response:
    """Recipes that would fit a GPU with less memory."""
    filters = query.filters(grant)
    async with service_of(request).database.reading(replica=True) as connection:
        rows = await waste.smaller_cards(connection, filters, query.limit + 1)
        answer = {"undated": await count_undated(connection, filters), "rows": rows}
    return _ranking(query, answer, list(SmallerCard.model_fields), "would fit a smaller card")


@router.get("/versions", response_model=VersionChanges)
async def get_version_changes(
    request: Request, grant: Reader, query: Annotated[RankingQuery, Query()]
) -> Response:
    """Recipes whose memory changed from one pipeline version to the next, at like sizes."""
    filters = query.filters(grant)
    async with service_of(request).database.reading(replica=True) as connection:
        changes = await waste.version_changes(connection, filters, query.limit + 1)
        answer = {"undated": await count_undated(connection, filters)} | changes._asdict()
    count = changes.unordered_versions
    notes = [f"This leaves out {count} versions that have neither a number nor a date."]
    columns = list(VersionChange.model_fields)
    return _ranking(query, answer, columns, "changed between versions", notes if count else [])


def _ranking(
    query: RankingQuery,
    answer: dict[str, Any],
    columns: Sequence[str],
    finding: str,
    notes: Sequence[str] = (),
) -> Response:
    """`answer` may have one row more than the limit, which shows that it was cut."""
    rows, notes = answer["rows"], [*notes, *undated_notes(answer["undated"])]
    if not rows and query.format == "table":
        return PlainTextResponse("\n".join([f"No recipes {finding}.", *notes, ""]))
    if truncated := len(rows) > query.limit:
        notes.append(f"These are the first {query.limit} rows.")
    answer = {"truncated": truncated} | answer | {"rows": rows[: query.limit]}
    return render(query.format, answer, columns, formatters=formatters_for(columns), notes=notes)
