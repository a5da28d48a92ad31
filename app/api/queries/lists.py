"""Lists of tasks, runs, recipes and filter values. They take the filters that statistics take."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Generic, TypeVar

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import problems
from app.http.query import DimensionName, NamePaging, RunPaging, TaskPaging
from app.http.render import json_response
from app.model.batch import RunStatus
from app.model.wire import task_to_wire
from app.store.read import lists

router = APIRouter(prefix="/api/v1", tags=["Answers"], responses=problems())

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    rows: list[T]
    next: str | None = Field(description="The `cursor` for the next page; null on the last")


class ListedTask(BaseModel):
    """`app.api.ingest.task_schema` supplies the fields."""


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


@router.get("/tasks", response_model=Page[ListedTask])
async def list_tasks(
    request: Request, grant: Reader, query: Annotated[TaskPaging, Query()]
) -> Response:
    """Newest first. Undated tasks, and those from a wrong clock, come last."""
    filters = query.filters(grant)
    async with service_of(request).database.reading() as connection:
        page = await lists.list_tasks(connection, filters, query.limit, query.cursor, query.metric)
    return json_response({"rows": [task_to_wire(row) for row in page.rows], "next": page.next})


@router.get("/runs", response_model=Page[ListedRun])
async def list_runs(
    request: Request, grant: Reader, query: Annotated[RunPaging, Query()]
) -> Response:
    """Newest first."""
    filters = query.filters(grant)
    async with service_of(request).database.reading() as connection:
        page = await lists.list_runs(connection, filters, query.limit, query.cursor)
    return json_response(page._asdict())


@router.get("/recipes", response_model=Page[ListedRecipe])
async def list_recipes(
    request: Request, grant: Reader, query: Annotated[NamePaging, Query()]
) -> Response:
    """In order of name."""
    filters = query.filters(grant)
    async with service_of(request).database.reading() as connection:
        page = await lists.list_recipes(connection, filters, query.limit, query.cursor)
    return json_response(page._asdict())


@router.get("/values/{name}", response_model=Page[ListedValue])
async def list_values(
    request: Request, grant: Reader, name: DimensionName, query: Annotated[NamePaging, Query()]
) -> Response:
    """The values that a filter can take, for drop-downs."""
    filters = query.filters(grant)
    async with service_of(request).database.reading(replica=True) as connection:
        page = await lists.list_values(connection, filters, name, query.limit, query.cursor)
    return json_response(page._asdict())
