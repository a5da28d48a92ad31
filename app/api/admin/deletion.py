"""Deleting tasks."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from app.http.auth import Admin
from app.http.context import service_of
from app.http.errors import invalid, problems
from app.http.query import parsed
from app.model.recipes import parse_recipe
from app.model.units import parse_moment
from app.store.write import deletion

router = APIRouter(prefix="/api/v1", tags=["Admin"], responses=problems())


class Selection(BaseModel):
    """Exactly one of these. Unlike in a filter, an empty value or `*` never means everything."""

    model_config = ConfigDict(extra="forbid")

    run: str | None = Field(None, description="A run and its tasks")
    recipe: str | None = Field(None, description="A recipe's tasks")
    user: str | None = Field(None, description="A user's tasks and runs")
    before: str | None = Field(None, description="All older than a time, or a span such as `365d`")


class Deleted(BaseModel):
    tasks: int
    runs: int


@router.delete("/tasks", response_model=Deleted)
async def delete_tasks(
    request: Request, grant: Admin, selection: Annotated[Selection, Query()]
) -> dict[str, int]:
    """Delete tasks for good, a few thousand at a time."""
    chosen = selection.model_dump(exclude_none=True)
    if len(chosen) != 1 or len(request.query_params.multi_items()) != 1:
        raise invalid([{"field": "", "cause": "Give exactly one of run, recipe, user and before"}])
    database = service_of(request).database
    if before := parsed("before", selection.before, parse_moment):
        return (await deletion.prune(database, before, grant.workspace))._asdict()
    name, value = chosen.popitem()
    value = parse_recipe(value).canonical if name == "recipe" else value
    return (await deletion.delete_where(database, grant.workspace, name, value))._asdict()
