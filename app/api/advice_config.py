"""Queues, aliases and excluded runs. Anyone who may read sees them, and admins set them."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Path, Query, Request
from pydantic import AfterValidator, BaseModel, Field

from app.api.advice import Size
from app.http.auth import Admin, AdviceReader, WorkspaceReader
from app.http.errors import problems
from app.http.request import Body, service_of
from app.http.routing import api_router
from app.model.queues import Queue
from app.model.task import MAX_TEXT
from app.services import advice_config
from app.store import advice_config as store

router = api_router("Advice")

_CHANGING = problems(400, 408, 409, 413)
_TEXT = r"^[^\x00]*$"
_QueueName = Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$", examples=["small"])]
_Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT, pattern=_TEXT)]
_Named = Annotated[str, Query(min_length=1, max_length=2 * MAX_TEXT, pattern=_TEXT)]


def _not_zero(size: int) -> int:
    if not size:
        raise ValueError("must be greater than 0")
    return size


_Memory = Annotated[Size, AfterValidator(_not_zero)]


class QueueLimits(Body):
    """A missing limit is no limit, except that a queue without GPU memory has no GPUs."""

    memory_bytes: _Memory | None = Field(None, examples=[24 * 2**30])
    runtime_seconds: int | None = Field(None, gt=0, le=10**10)
    cpus: int | None = Field(None, gt=0, le=10**7)
    gpu_memory_bytes: _Memory | None = None
    default: bool = Field(False, description="Takes the jobs that have too little history")
    scheduler_name: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._,@/+-]{0,127}$",
        description="What generated config calls it, such as a Slurm partition. Default: its name",
    )


class ListedQueue(QueueLimits):
    name: str


class Queues(BaseModel):
    rows: list[ListedQueue] = Field(description="Smallest first")


class Alias(Body):
    recipe: _Text = Field(examples=["ALIGN_OLD"])
    target: _Text = Field(examples=["ALIGN"])


class ListedAlias(BaseModel):
    recipe: str
    target: str


class Aliases(BaseModel):
    rows: list[ListedAlias]


class Exclusion(Body):
    run: _Text = Field(description="The run's id, or its name")
    reason: _Text | None = None


class ExcludedRun(BaseModel):
    run: str
    reason: str | None
    excluded_at: datetime


class ExcludedRuns(BaseModel):
    rows: list[ExcludedRun]


@router.get("/queues", response_model=Queues)
async def list_queues(request: Request, grant: AdviceReader) -> Any:
    """The queues that advice chooses from."""
    async with service_of(request).database.reading() as connection:
        queues = await store.list_queues(connection, grant.workspace)
    return {"rows": [queue._asdict() for queue in queues]}


@router.put("/queues/{name}", response_model=ListedQueue, responses=_CHANGING | problems(404))
async def put_queue(request: Request, grant: Admin, name: _QueueName, limits: QueueLimits) -> Any:
    """Define a queue, or replace all its limits."""
    queue = Queue(name, **limits.model_dump())
    await advice_config.put_queue(service_of(request).database, grant.workspace, queue)
    return queue._asdict()


@router.delete("/queues/{name}", response_model=ListedQueue, responses=problems(404))
async def delete_queue(request: Request, grant: Admin, name: _QueueName) -> Any:
    """Remove a queue."""
    queue = await advice_config.delete_queue(service_of(request).database, grant.workspace, name)
    return queue._asdict()


@router.get("/aliases", response_model=Aliases)
async def list_aliases(request: Request, grant: WorkspaceReader) -> Any:
    """Recipes that advice treats as another."""
    async with service_of(request).database.reading() as connection:
        aliases = await store.list_aliases(connection, grant.workspace)
    return {"rows": [{"recipe": recipe, "target": target} for recipe, target in aliases.items()]}


@router.put("/aliases", response_model=ListedAlias, responses=_CHANGING)
async def put_alias(request: Request, grant: Admin, alias: Alias) -> Any:
    """Pool two recipes' history in advice for either. Stored tasks and statistics do not change."""
    database = service_of(request).database
    return await advice_config.put_alias(database, grant.workspace, alias.recipe, alias.target)


@router.delete("/aliases", response_model=ListedAlias, responses=problems(404))
async def delete_alias(request: Request, grant: Admin, recipe: _Named) -> Any:
    """Give a recipe its own advice again."""
    return await advice_config.delete_alias(service_of(request).database, grant.workspace, recipe)


@router.get("/excluded-runs", response_model=ExcludedRuns)
async def list_excluded_runs(request: Request, grant: WorkspaceReader) -> Any:
    """Runs that advice leaves out."""
    async with service_of(request).database.reading() as connection:
        return {"rows": await store.list_excluded(connection, grant.workspace)}


@router.put("/excluded-runs", response_model=ExcludedRun, responses=_CHANGING | problems(404))
async def exclude_run(request: Request, grant: Admin, exclusion: Exclusion) -> Any:
    """Keep a run out of advice and backtests. Its tasks stay in statistics and reports."""
    database = service_of(request).database
    return await advice_config.exclude_run(database, grant.workspace, **dict(exclusion))


@router.delete("/excluded-runs", response_model=ExcludedRun, responses=problems(404, 409))
async def include_run(request: Request, grant: Admin, run: _Named) -> Any:
    """Let advice use a run again."""
    return await advice_config.include_run(service_of(request).database, grant.workspace, run)
