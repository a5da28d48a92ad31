"""Finding runs and tasks, and one of each in full. Nextflow's `watchUrl` opens a run.

What a list is searched for stays with that list. Its other filters go on to every page.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from app.http.query import Paging, TaskPaging, Values
from app.http.request import service_of
from app.model.catalog import RUN_FILTERS
from app.model.task import STATUSES, task_to_wire
from app.services.finding import find_runs, find_tasks, read_search, run_details, task_details
from app.services.pages import filter_choices
from app.store.db.database import Database
from app.store.read.filters import Filters, Subset
from app.store.read.lists import list_tasks
from app.web.downloads import PageQuery, csv_file, whole_list
from app.web.rendering import TIME_FILTERS, PageRoute, chosen_filters, page, parameters
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

_FIELDS = ("q", "native_id", "run", "status", "user", "account")
_STATUSES = {name: name.replace("_", " ").capitalize() for name in reversed(STATUSES)}
_RUN_COLUMNS = (
    *("id", "name", "source", "status", "pipeline", "pipeline_version", "user", "tasks"),
    *("started_at", "finished_at"),
)
_RECIPE_COLUMNS = (
    *("recipe", "tasks", "succeeded", "kills", "out_of_memory"),
    *("peak_memory_bytes", "limit_bytes", "killed_at_bytes", "runtime_seconds"),
)
_TASK_COLUMNS = (
    *("id", "recipe", "name", "run", "pipeline", "user", "account", "native_id", "queue", "status"),
    *("attempt", "exit_code", "submitted_at", "started_at", "finished_at", "input_bytes"),
    *("input_basis", "input_bases", "peak_memory_bytes", "requested_memory_bytes", "cpu_cores"),
    *("requested_cpus", "runtime_seconds", "requested_runtime_seconds", "requested_gpus"),
)


class RunSearch(PageQuery, Paging):
    pass


class RunPageQuery(PageQuery, Paging):
    """A run is shown whole. Only its list of tasks is narrowed, by `status` and `of`."""

    owner: str = ""  # picks among users' runs that share an id
    of: str | None = None  # a recipe
    table: Literal["recipes", "tasks"] = "recipes"  # which of them the CSV is


class TaskSearch(PageQuery, TaskPaging):
    """With these, every count on another page can lead to exactly its tasks."""

    only: Subset | None = None
    not_user: Values = Field([])


@router.get("/runs")
async def runs_page(
    request: Request, viewer: PageReader, query: Annotated[RunSearch, Query()]
) -> Response:
    database, filters = service_of(request).database, query.filters(viewer)
    if query.format == "csv":
        return await whole_list(
            database,
            "runs",
            _RUN_COLUMNS,
            lambda c, *paging: find_runs(c, filters, *paging, counted=True),
        )
    async with database.reading() as connection:
        runs = await find_runs(connection, filters, query.limit, query.cursor, counted=True)
    chosen = chosen_filters(request, "q")
    return await page(
        request,
        "runs.html",
        runs=runs,
        words=" ".join(filters.words),
        offered=await filter_choices(database, viewer, of_runs=True),
        chosen=chosen,
        unused=[name for name in chosen if name not in (*RUN_FILTERS, *TIME_FILTERS)],
        kept=chosen_filters(request, "q", "status"),
    )


@router.get("/runs/{id:path}")
async def run_page(
    request: Request, viewer: PageReader, id: str, query: Annotated[RunPageQuery, Query()]
) -> Response:
    database, statuses = service_of(request).database, query.filters(viewer).values.get("status")
    listed = {"status": statuses, "recipe": query.of and [query.of]}
    narrowed = {name: values for name, values in listed.items() if values}
    found = await run_details(
        database, viewer, id, query.owner, narrowed, query.limit, query.cursor
    )
    if query.format == "html":
        kept = chosen_filters(request, "status")
        return await page(request, "run.html", query=query, kept=kept, **found._asdict())
    if query.table == "tasks":
        return await _tasks_csv(database, found.listed)
    return csv_file("run-recipes", found.recipes, _RECIPE_COLUMNS)


@router.get("/tasks")
async def tasks_page(
    request: Request, viewer: PageReader, query: Annotated[TaskSearch, Query()]
) -> Response:
    database = service_of(request).database
    typed = replace(query.filters(viewer), subset=query.only, not_users=query.not_user)
    filters, notes, choices = await read_search(database, viewer, typed)
    if query.format == "csv":
        return await _tasks_csv(database, filters, query.metric)
    found = await find_tasks(database, viewer, filters, query.metric, query.limit, query.cursor)
    others = {name: values for name, values in parameters(request).items() if name != "limit"}
    # A field holds one value. Several show as a chip.
    shown = {
        name: others.pop(name)[0] if len(others.get(name, ())) == 1 else "" for name in _FIELDS
    }
    kept = chosen_filters(request, "q", "id", "job", "native_id", "status")
    # The other pages take values as they are stored. Words that fit several runs are a search.
    kept |= {name: filters.values[name] for name in ("user", "account", "run") if name in kept}
    if shown["run"] and len(kept["run"]) > 1:
        del kept["run"]
    return await page(
        request,
        "tasks.html",
        notes=notes,
        shown=shown,
        others=others,
        kept=kept,
        offered=await filter_choices(database, viewer),
        statuses=_STATUSES,
        choices=choices,
        **found._asdict(),
    )


@router.get("/task")
async def task_page(request: Request, viewer: PageReader, id: str) -> Response:
    task = await task_details(service_of(request).database, viewer, id)
    kept = chosen_filters(request, "id")
    return await page(request, "task.html", task=task, fields=task_to_wire(task), kept=kept)


async def _tasks_csv(database: Database, filters: Filters, metric: str | None = None) -> Response:
    return await whole_list(
        database,
        "tasks",
        _TASK_COLUMNS,
        lambda connection, limit, cursor: list_tasks(connection, filters, limit, cursor, metric),
    )
