"""Finding tasks, and one task in full."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from app.http.query import TaskPaging, Values
from app.http.request import service_of
from app.model.task import STATUSES, task_to_wire
from app.services.finding import find_tasks, read_search, task_details
from app.store.read.filters import Subset
from app.store.read.lists import list_tasks
from app.web.csv_lists import whole_list
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

_FIELDS = ("q", "native_id", "run", "status", "user", "account")
_STATUSES = {name: name.replace("_", " ").capitalize() for name in reversed(STATUSES)}
_COLUMNS = (
    *("id", "recipe", "name", "run", "pipeline", "user", "account", "native_id", "queue", "status"),
    *("attempt", "exit_code", "submitted_at", "started_at", "finished_at", "input_bytes"),
    *("input_basis", "input_bases", "peak_memory_bytes", "requested_memory_bytes", "cpu_cores"),
    *("requested_cpus", "runtime_seconds", "requested_runtime_seconds", "requested_gpus"),
)


class TaskSearch(TaskPaging):
    """With these, every count on another page can lead to exactly its tasks."""

    only: Subset | None = None
    not_user: Values = Field([])
    format: Literal["html", "csv"] = "html"


@router.get("/tasks")
async def tasks_page(
    request: Request, viewer: PageReader, query: Annotated[TaskSearch, Query()]
) -> Response:
    database = service_of(request).database
    typed = replace(query.filters(viewer), subset=query.only, not_users=query.not_user)
    filters, notes, choices = await read_search(database, viewer, typed)
    if query.format == "csv":
        return await whole_list(
            database,
            "tasks",
            _COLUMNS,
            lambda c, limit, cursor: list_tasks(c, filters, limit, cursor, query.metric),
        )
    found = await find_tasks(database, viewer, filters, query.metric, query.limit, query.cursor)
    shown, others = _split(chosen_filters(query))
    form = {"shown": shown, "others": others, "statuses": _STATUSES, "choices": choices}
    return await page(request, "tasks.html", notes=notes, **form, **found._asdict())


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
