"""Finding tasks, and one task in full."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from app.http.query import TaskPaging
from app.http.request import service_of
from app.model.task import STATUSES
from app.model.wire import task_to_wire
from app.services.pages import (
    find_tasks,
    task_details,
)
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

_FIELDS = ("q", "native_id", "run", "status", "user", "account")
_STATUSES = {name: name.replace("_", " ").capitalize() for name in reversed(STATUSES)}


@router.get("/tasks")
async def tasks_page(
    request: Request, viewer: PageReader, query: Annotated[TaskPaging, Query()]
) -> Response:
    database, filters = service_of(request).database, query.filters(viewer)
    shown, others = _split(chosen_filters(query))
    found = await find_tasks(
        database, viewer, filters, query.metric, query.limit, query.cursor, shown["run"]
    )
    return await page(
        request, "tasks.html", shown=shown, others=others, statuses=_STATUSES, **found._asdict()
    )


@router.get("/task")
async def task_page(request: Request, viewer: PageReader, id: str) -> Response:
    task = await task_details(service_of(request).database, viewer, id)
    return await page(request, "task.html", task=task, fields=task_to_wire(task))


def _split(chosen: dict[str, Any]) -> tuple[dict[str, str], dict[str, Any]]:
    """The filters that the form's fields can hold, one value each, and the others."""
    shown = dict.fromkeys(_FIELDS, "")
    for name in _FIELDS:
        match chosen.get(name):
            case str(value) | [str(value)]:
                shown[name] = value
                del chosen[name]
    return shown, chosen
