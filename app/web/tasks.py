"""The tasks behind a figure, and one task in full."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.http.context import service_of
from app.http.errors import ApiError
from app.http.query import TaskPaging
from app.model.wire import task_to_wire
from app.store.read import lists
from app.store.read.filters import Filters
from app.web.rendering import PageRoute, page
from app.web.session import Workspace

router = APIRouter(route_class=PageRoute)


@router.get("/tasks")
async def tasks_page(
    request: Request, workspace: Workspace, query: Annotated[TaskPaging, Query()]
) -> Response:
    filters = query.filters(workspace)
    async with service_of(request).database.reading() as connection:
        tasks = await lists.list_tasks(connection, filters, query.limit, query.cursor, query.metric)
    chosen = query.model_dump(by_alias=True, exclude_defaults=True, exclude={"cursor", "limit"})
    return await page(request, "tasks.html", tasks=tasks, chosen=chosen)


@router.get("/task")
async def task_page(request: Request, workspace: Workspace, id: str) -> Response:
    async with service_of(request).database.reading() as connection:
        found = await lists.list_tasks(connection, Filters(workspace, ids=[id]), 1)
    if not found.rows:
        raise ApiError(404, f"The workspace {workspace} has no such task.")
    task = found.rows[0]
    return await page(request, "task.html", task=task, fields=task_to_wire(task))
