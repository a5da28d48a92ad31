"""The rows of a table of tasks, as several pages show it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from app.model.task import STATUSES
from app.store.db.database import Connection
from app.store.read import lists, totals
from app.store.read.filters import Filters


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
