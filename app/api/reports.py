"""The usage, waste, savings and capacity reports."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, ConfigDict, Field

from app.http.auth import Reader
from app.http.errors import invalid
from app.http.query import GROUP_NAMES, ReportQuery, SavingsQuery, Values, parse_each, parse_groups
from app.http.render import TEXT_FORMATS, Format, Undated, formatters_for, render, undated_notes
from app.http.request import service_of
from app.http.routing import api_router
from app.model.catalog import IDLE_GPU_PERCENT, SIZES
from app.model.units import parse_bytes
from app.services.cards import ModelComparison, SmallerCard, compare_models, smaller_cards
from app.services.reports import (
    USAGE_FIGURES,
    Savings,
    Uncharged,
    UsageRow,
    add_periods,
    assumed_gpu_notes,
    savings_report,
    usage_report,
    waste_report,
)
from app.sizing.savings import Saving
from app.store.db.database import Connection
from app.store.read import gpus, versions, waste
from app.store.read.capacity import query_capacity
from app.store.read.filters import Filters, group_keys
from app.store.read.totals import count_undated

router = api_router("Reports")


_WASTE_COLUMNS = {
    "memory": """tasks reserved_gib_hours unused_gib_hours unmeasured_tasks kills killed_gib_hours
        retries retry_gib_hours""",
    "cores": """tasks reserved_core_hours unused_core_hours kills killed_core_hours
        retries retry_core_hours""",
    "gpu": """tasks reserved_gpu_hours unused_gpu_hours unused_gpu_share idle_gpu_tasks
        idle_gpu_hours spare_gpu_hours unmeasured_gpu_tasks unmeasured_gpu_hours""",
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

    tasks: int = Field(description="That ended in the period, in any way. A job counts once")
    reserved_gib_hours: float | None = Field(description="Held in the period, as in usage")
    measured_gib_hours: float | None = Field(description="The reserved hours of tasks with a peak")
    unused_gib_hours: float | None = Field(description="Of the measured hours")
    unmeasured_tasks: int = Field(description="Lack a request, a peak or a time")
    reserved_core_hours: float | None
    measured_core_hours: float | None
    unused_core_hours: float | None
    reserved_gpu_hours: float | None
    measured_gpu_hours: float | None = Field(description="The reserved hours whose use is known")
    unused_gpu_hours: float | None = Field(description="Of the GPUs that were measured")
    unused_gpu_share: float | None = Field(description="Of the measured hours, from 0 to 1")
    assumed_gpu_hours: float | None = Field(description="Of tasks with no count, taken to hold one")
    spare_gpu_hours: float | None = Field(description="Of cards that their task never used")
    idle_gpu_tasks: int = Field(description=f"With a mean or highest use under {IDLE_GPU_PERCENT}%")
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
    unpriced_core_hours: float | None = Field(description="Reserved, where no price applies")
    unpriced_gib_hours: float | None
    unpriced_gpu_hours: float | None


class IdleTask(BaseModel):
    id: str
    recipe: str | None
    user: str | None
    account: str | None
    job_id: str | None = Field(description="The scheduler's")
    machine: str | None
    gpu_model: str | None
    idle_gpus: float
    idle_since: datetime
    idle_hours: float = Field(description="Until its latest report")


class VersionChange(BaseModel):
    pipeline: str | None
    recipe: str | None
    from_version: str
    to_version: str
    tasks: int = Field(
        description=f"Pairs of tasks of like size, among the latest {versions.LATEST_TASKS} of each"
    )
    from_peak_bytes: int
    to_peak_bytes: int
    ratio: float


class _Ranking(BaseModel):
    truncated: bool
    undated: Undated


class WasteAnswer(_Ranking):
    currency: str | None
    uncharged: list[Uncharged] = Field(description="The hours that have no price, as in usage")
    rows: list[WasteRow]
    idle_now: list[IdleTask] = Field([], description="With `sort=gpu`: as in `/waste/idle`")


class IdleTasks(_Ranking):
    rows: list[IdleTask]


class ModelComparisons(_Ranking):
    rows: list[ModelComparison]


class SmallerCards(_Ranking):
    rows: list[SmallerCard]


class VersionChanges(_Ranking):
    unordered_versions: int = Field(description="Left out for having neither a number nor a date")
    rows: list[VersionChange]


@router.get("/waste", response_model=WasteAnswer, responses=TEXT_FORMATS)
async def get_waste(
    request: Request, grant: Reader, query: Annotated[WasteQuery, Query()]
) -> Response:
    """Reserved but unused memory, cores and GPUs, and what kills and retries cost."""
    filters, groups, sort = query.filters(grant), query.groups(), query.sort
    async with service_of(request).database.reading(replica=True) as connection:
        report = await waste_report(connection, filters, groups, sort, query.limit)
        idle = (await gpus.idle_now(connection, filters))[: query.limit] if sort == "gpu" else []
    currency = report.currency
    money = _MONEY_COLUMNS.get(sort, "unused_cost") if currency else ""
    shown = f"{_WASTE_COLUMNS[sort]} {money}".split() if query.format == "table" else waste.FIGURES
    notes = [f"Money is in {currency}.", *report.notes()] if currency else []
    if sort == "cost" and not currency:
        notes.append("There are no prices, so this is ranked by unused memory.")
    if sort == "gpu":
        notes += assumed_gpu_notes(report.rows)
    notes += map(_idle_note, idle)
    finding = "held a GPU" if sort == "gpu" else "have finished tasks that match"
    columns = [*groups, *shown]
    if query.format == "csv":
        columns += add_periods(report.rows, filters)
    answer = report._asdict() | ({"idle_now": idle} if sort == "gpu" else {})
    return _ranking(query, answer, columns, finding, notes)


def _idle_note(task: dict[str, Any]) -> str:
    name = f"Job {task['job_id']}" if task["job_id"] else f"Task {task['id']}"
    whose = f" of {task['user']}" if task["user"] else ""
    cards = f"{task['idle_gpus']:g} GPU{'' if task['idle_gpus'] == 1 else 's'}"
    hours = task["idle_hours"]
    note = f"{name}{whose} ({task['recipe']}) has left {cards} idle for {hours:.1f} hours."
    return "".join(filter(str.isprintable, note))


@router.get("/waste/idle", response_model=IdleTasks, responses=TEXT_FORMATS)
async def get_idle_tasks(
    request: Request, grant: Reader, query: Annotated[RankingQuery, Query()]
) -> Response:
    """Running tasks that hold idle GPUs now."""
    async with service_of(request).database.reading(replica=True) as connection:
        answer = {"undated": 0, "rows": await gpus.idle_now(connection, query.filters(grant))}
    return _ranking(query, answer, list(IdleTask.model_fields), "hold an idle GPU now")


@router.get("/waste/models", response_model=ModelComparisons, responses=TEXT_FORMATS)
async def get_model_comparisons(
    request: Request, grant: Reader, query: Annotated[RankingQuery, Query()]
) -> Response:
    """Run time and cost of recipes that ran on several GPU models, at like input sizes."""
    answer = await _read(request, query.filters(grant), compare_models)
    columns = list(ModelComparison.model_fields)
    return _ranking(query, answer, columns, "ran on several GPU models at like sizes")


@router.get("/waste/cards", response_model=SmallerCards, responses=TEXT_FORMATS)
async def get_smaller_cards(
    request: Request, grant: Reader, query: Annotated[RankingQuery, Query()]
) -> Response:
    """Recipes that would fit a GPU with less memory."""
    answer = await _read(request, query.filters(grant), smaller_cards)
    return _ranking(query, answer, list(SmallerCard.model_fields), "would fit a smaller card")


@router.get("/waste/versions", response_model=VersionChanges, responses=TEXT_FORMATS)
async def get_version_changes(
    request: Request, grant: Reader, query: Annotated[RankingQuery, Query()]
) -> Response:
    """Recipes whose memory changed from one pipeline version to the next, at like sizes."""
    filters = query.filters(grant)
    async with service_of(request).database.reading(replica=True) as connection:
        changes = await versions.version_changes(connection, filters, query.limit + 1)
        answer = {"undated": await count_undated(connection, filters)} | changes._asdict()
    count = changes.unordered_versions
    notes = [f"This leaves out {count} versions that have neither a number nor a date."]
    columns = list(VersionChange.model_fields)
    return _ranking(query, answer, columns, "changed between versions", notes if count else [])


async def _read(
    request: Request, filters: Filters, read: Callable[[Connection, Filters], Awaitable[Any]]
) -> dict[str, Any]:
    async with service_of(request).database.reading(replica=True) as connection:
        rows = await read(connection, filters)
        return {"undated": await count_undated(connection, filters), "rows": rows}


def _ranking(
    query: RankingQuery,
    answer: dict[str, Any],
    columns: Sequence[str],
    finding: str,
    notes: Sequence[str] = (),
) -> Response:
    """`answer` is cut if it says so, or if it has more rows than the limit."""
    rows, notes = answer["rows"], [*notes, *undated_notes(answer["undated"])]
    if not rows and query.format == "table":
        return PlainTextResponse("\n".join([f"No recipes {finding}.", *notes, ""]))
    if truncated := answer.get("truncated", len(rows) > query.limit):
        notes.append(f"These are the first {query.limit} rows.")
    answer = {"truncated": truncated} | answer | {"rows": rows[: query.limit]}
    return render(query.format, answer, columns, formatters=formatters_for(columns), notes=notes)


_USAGE_COLUMNS = """
    tasks cost unused_cost reserved_core_hours used_core_hours reserved_gib_hours used_gib_hours
    reserved_gpu_hours used_gpu_hours runner_cost
"""


class UsageQuery(ReportQuery):
    group_by: Values = Field([], description=f"Default `account`. `none`, or any of: {GROUP_NAMES}")
    limit: int = Field(1000, ge=1, le=10_000)


class UsageAnswer(BaseModel):
    truncated: bool
    undated: Undated
    currency: str | None
    uncharged: list[Uncharged] = Field(description="What the total leaves out, and why")
    total: UsageRow = Field(description="Of all rows, also those past `limit`")
    rows: list[UsageRow] = Field(description="In the order of their keys")


@router.get("/usage", response_model=UsageAnswer, responses=TEXT_FORMATS)
async def get_usage(
    request: Request, grant: Reader, query: Annotated[UsageQuery, Query()]
) -> Response:
    """The hours that were held in a period and their cost, however the work ended."""
    filters, groups = query.filters(grant), parse_groups(query.group_by, ["account"])
    async with service_of(request).database.reading(replica=True) as connection:
        usage = await usage_report(connection, filters, groups)
    keys, figures = group_keys(groups), list(USAGE_FIGURES)
    rows, notes = usage.rows[: query.limit], usage.notes()
    if truncated := len(usage.rows) > query.limit:
        notes.append(f"These are the first {query.limit} rows. The total covers all.")
    if query.format == "csv":
        figures += add_periods(rows, filters)
    elif query.format == "table":
        figures = [name for name in _USAGE_COLUMNS.split() if usage.total[name] is not None]
        if keys and len(usage.rows) > 1:
            rows.append(dict.fromkeys(keys, "") | {keys[0]: "(total)"} | usage.total)
    answer = {"truncated": truncated} | usage._asdict() | {"rows": rows}
    return render(
        query.format, answer, [*keys, *figures], formatters=formatters_for(figures), notes=notes
    )


_SAVINGS_COLUMNS = """
    recipe compared_tasks saved_gib_hours saved_share saved_core_hours saved_gpu_hours saved_cost
    before_kill_share after_kill_share before_retries after_retries note
"""


class SavingsReportQuery(SavingsQuery):
    format: Format = "json"


@router.get("/savings", response_model=Savings, responses=TEXT_FORMATS)
async def get_savings(
    request: Request, grant: Reader, query: Annotated[SavingsReportQuery, Query()]
) -> Response:
    """What changed requests saved in hours and money, less what failed attempts held."""
    database, filters = service_of(request).database, query.filters(grant)
    report = await savings_report(database, filters, query.change(), query.limit)
    answer, columns = report.model_dump(), list(Saving.model_fields)
    money = f"Money is in {report.currency}." if report.currency else "No prices are set."
    if query.format == "table" and report.rows:
        answer["rows"].append(answer["total"] | {"recipe": "(total)"})
        columns = [
            c for c in _SAVINGS_COLUMNS.split() if any(r[c] is not None for r in answer["rows"])
        ]
    notes = [*report.notes(), money]
    return render(query.format, answer, columns, formatters=formatters_for(columns), notes=notes)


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
    hours: float = Field(description="The core-hours that `tasks` held")
    fitting_hours: float
    hour_share: float | None
    asked_for_more: int = Field(description="Fitting tasks whose request would not have fitted")
    unknown_tasks: int = Field(description="With no peak, or killed at less memory than this")


class Capacity(BaseModel):
    undated: Undated
    rows: list[CapacityRow]


@router.get("/capacity", response_model=Capacity, responses=TEXT_FORMATS)
async def get_capacity(
    request: Request, grant: Reader, query: Annotated[CapacityQuery, Query()]
) -> Response:
    """Goes by what tasks used of each node, not by what they asked for."""
    filters = query.filters(grant)
    sizes = parse_each("memory", query.memory, _machine_size)
    answer = await _read(request, filters, partial(query_capacity, sizes=sizes))
    columns = list(CapacityRow.model_fields)
    return render(
        query.format,
        answer,
        columns,
        formatters=formatters_for(columns),
        not_in_table=() if answer["rows"][0]["queue"] else ("queue",),
        notes=undated_notes(answer["undated"]),
    )


def _machine_size(text: str) -> int:
    if not 0 < (size := parse_bytes(text)) <= 2**53:
        raise ValueError("must be more than 0 and at most 8 PiB")
    return size
