"""What the pages show, read from the store."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from app.model.grant import Grant
from app.model.task import STATUSES
from app.store.db.database import Connection
from app.store.read import lists, totals
from app.store.read.filters import Filters

_RUNS_OFFERED = 50
_VALUES_OFFERED = 1000


async def run_choices(connection: Connection, viewer: Grant, *chosen: str | None) -> dict[str, str]:
    """The names of the latest runs and of the chosen ones, by id."""
    runs = (await lists.list_runs(connection, Filters.of(viewer), _RUNS_OFFERED)).rows
    if ids := list(filter(None, chosen)):
        runs += (await lists.list_runs(connection, Filters.of(viewer, {"run": ids}), len(ids))).rows
    names = {run["id"]: run["name"] or run["id"] for run in runs}
    return names | {id: id for id in ids if id not in names}


async def value_choices(connection: Connection, filters: Filters, name: str) -> list[str]:
    found = await lists.list_values(connection, filters, name, _VALUES_OFFERED)
    return [row["value"] for row in found.rows]


async def describe_tasks(connection: Connection, scope: Filters, tasks: lists.Page) -> lists.Page:
    """Add to each task its `title`, its `run_name`, and whether a retry `recovered` it."""
    recovered = await totals.recovered_attempts(connection, scope, tasks.rows)
    run_names = {}
    if ids := sorted({task["run"] for task in tasks.rows if task["run"]}):
        runs = await lists.list_runs(connection, replace(scope, values={"run": ids}), len(ids))
        run_names = {run["id"]: run["name"] for run in runs.rows}
    for task in tasks.rows:
        task["title"] = task_title(task)
        task["run_name"] = run_names.get(task["run"]) or task["run"]
        task["recovered"] = task["id"] in recovered
    return tasks


def task_title(task: dict[str, Any]) -> str:
    """Only some sources put the recipe in a task's name. Others give a row's number, or nothing."""
    recipe, name = task["recipe"], task["name"]
    if recipe and name and not name.startswith(recipe):
        return f"{recipe} ({name})"
    return str(name or recipe or task["id"])


def in_status_order(counts: dict[str, int]) -> dict[str, int]:
    return {name: counts[name] for name in (*reversed(STATUSES), "unknown") if name in counts}
