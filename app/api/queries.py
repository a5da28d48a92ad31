"""Statistics, and lists of tasks, runs, recipes and filter values. All take the same filters."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar

from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app.http.auth import Reader
from app.http.query import (
    GROUP_NAMES,
    DimensionName,
    MetricName,
    NamePaging,
    RunPaging,
    TaskPaging,
    TaskQuery,
    Values,
    parse_groups,
)
from app.http.render import TEXT_FORMATS, Format, Undated, json_response, render, undated_notes
from app.http.request import service_of
from app.http.routing import api_router
from app.model.batch import RunStatus
from app.model.catalog import METRICS
from app.model.task import task_to_wire
from app.store.read import lists
from app.store.read.stats import FIGURES, query_stats, row_keys
from app.support.tabular import FORMATTERS

router = api_router("Answers")


MAX_ROWS = 10_000


class StatsQuery(TaskQuery):
    group_by: Values = Field(
        [],
        description="Default `recipe,input_size`, or `queue` for `wait`. "
        f"`none`, or any of: {GROUP_NAMES}",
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


@router.get("/stats/{metric}", response_model=StatsAnswer, responses=TEXT_FORMATS)
async def get_stats(
    request: Request, grant: Reader, metric: MetricName, query: Annotated[StatsQuery, Query()]
) -> Response:
    """Nearest-rank percentiles over succeeded tasks, with kills counted beside them."""
    filters = query.filters(grant)
    groups = parse_groups(
        query.group_by, ["queue"] if metric == "wait" else ["recipe", "input_size"]
    )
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


T = TypeVar("T")


class ListPage(BaseModel, Generic[T]):
    rows: list[T]
    next: str | None = Field(description="The `cursor` for the next page; null on the last")


class ListedTask(BaseModel):
    """`app.api.tasks.task_schemas` supplies the fields."""


class ListedRun(BaseModel):
    id: str
    name: str | None
    source: str
    status: RunStatus | None = Field(description="Null where only its tasks were reported")
    pipeline: str | None
    pipeline_version: str | None
    user: str | None
    session_id: str | None
    workspace_label: str | None = Field(description="Nextflow's `workspaceId`")
    runner_version: str | None
    stub: bool
    resumed: bool
    started_at: datetime | None
    finished_at: datetime | None
    progress: dict[str, int] | None = Field(description="The runner's own latest counts")
    tasks: int = Field(description="Tasks stored for it; a cached task belongs to its original")


class RecipePaging(NamePaging):
    group_by: lists.RecipeGroup = Field("recipe", description="What the rows' `recipe` holds")


class ListedRecipe(BaseModel):
    recipe: str
    family: str | None
    tasks: int
    succeeded: int
    out_of_memory: int
    with_peak: int = Field(description="Of the succeeded tasks")
    with_size: int = Field(description="Of the succeeded tasks")
    max_peak_memory_bytes: int | None
    last_task_at: datetime | None


class ListedValue(BaseModel):
    value: str


@router.get("/tasks", response_model=ListPage[ListedTask])
async def list_tasks(
    request: Request, grant: Reader, query: Annotated[TaskPaging, Query()]
) -> Response:
    """Newest first. Undated tasks, and those from a wrong clock, come last."""
    filters = query.filters(grant)
    async with service_of(request).database.reading() as connection:
        page = await lists.list_tasks(connection, filters, query.limit, query.cursor, query.metric)
    return json_response({"rows": [task_to_wire(row) for row in page.rows], "next": page.next})


@router.get("/runs", response_model=ListPage[ListedRun])
async def list_runs(
    request: Request, grant: Reader, query: Annotated[RunPaging, Query()]
) -> Response:
    """Newest first."""
    filters = query.filters(grant)
    async with service_of(request).database.reading() as connection:
        page = await lists.list_runs(connection, filters, query.limit, query.cursor)
    names = ListedRun.model_fields
    rows = [{name: row[name] for name in names} for row in page.rows]
    return json_response({"rows": rows, "next": page.next})


@router.get("/recipes", response_model=ListPage[ListedRecipe])
async def list_recipes(
    request: Request, grant: Reader, query: Annotated[RecipePaging, Query()]
) -> Response:
    """In order of name."""
    filters = query.filters(grant)
    async with service_of(request).database.reading() as connection:
        page = await lists.list_recipes(
            connection, filters, query.limit, query.cursor, query.group_by
        )
    return json_response({"rows": list(map(dict, page.rows)), "next": page.next})


@router.get("/values/{name}", response_model=ListPage[ListedValue])
async def list_values(
    request: Request, grant: Reader, name: DimensionName, query: Annotated[NamePaging, Query()]
) -> Response:
    """The values that a filter can take, for drop-downs."""
    filters = query.filters(grant)
    async with service_of(request).database.reading(replica=True) as connection:
        page = await lists.list_values(connection, filters, name, query.limit, query.cursor)
    return json_response({"rows": list(map(dict, page.rows)), "next": page.next})
