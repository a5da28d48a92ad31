"""Finding tasks, and one task in full."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from app.http.errors import ApiError
from app.http.query import TaskPaging
from app.http.request import service_of
from app.model.task import STATUSES
from app.model.wire import task_to_wire
from app.services.pages import describe_tasks, in_status_order, run_choices, value_choices
from app.store.db.database import QueryTooSlow
from app.store.read import lists, totals
from app.store.read.filters import Filters
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.session import Viewer

router = APIRouter(route_class=PageRoute)

_FIELDS = ("q", "native_id", "run", "status", "user", "account")


@router.get("/tasks")
async def tasks_page(
    request: Request, viewer: Viewer, query: Annotated[TaskPaging, Query()]
) -> Response:
    database, filters, scope = (
        service_of(request).database,
        query.filters(viewer),
        Filters.of(viewer),
    )
    shown, others = _split(chosen_filters(query))
    async with database.reading() as connection:
        tasks = await lists.list_tasks(connection, filters, query.limit, query.cursor, query.metric)
        await describe_tasks(connection, scope, tasks)
        runs = await run_choices(connection, viewer, shown["run"])
    counts, undated, choices = None, 0, {name: list[str]() for name in ("user", "account")}
    # The tasks are worth showing even where adding them all up takes too long.
    with suppress(QueryTooSlow):
        async with database.reading() as connection:
            choices = {name: await value_choices(connection, scope, name) for name in choices}
            counts = in_status_order(await totals.count_statuses(connection, filters, query.metric))
            undated = await totals.count_undated(connection, filters)
    return await page(
        request,
        "tasks.html",
        tasks=tasks,
        counts=counts,
        undated=undated,
        shown=shown,
        others=others,
        runs=runs,
        choices=choices,
        statuses={name: name.replace("_", " ").capitalize() for name in reversed(STATUSES)},
    )


@router.get("/task")
async def task_page(request: Request, viewer: Viewer, id: str) -> Response:
    async with service_of(request).database.reading() as connection:
        found = await lists.list_tasks(connection, Filters.of(viewer, ids=[id]), 1)
        await describe_tasks(connection, Filters.of(viewer), found)
    if not found.rows:
        raise ApiError(404, f"The workspace {viewer.workspace} has no such task.")
    task = found.rows[0]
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
