"""The commands that find recipes, runs, tasks and jobs."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import httpx

from app.cli.client import DEFAULT_SERVICE, Connection, given, suggest_recipes
from app.cli.options import NONE_GIVEN, Filters, Format, RunFilters, option
from app.cli.output import print_rows, print_table, to_minute, warn
from app.model.task import MIB
from app.model.units import format_bytes, format_seconds
from app.support.errors import UserError
from app.support.tabular import Formatter, printable

Limit = Annotated[int, option("the most rows, or 0 for all", show_default=True)]

_PAGE = 1000
_RECIPE_COLUMNS: dict[str, Formatter] = {
    **dict.fromkeys(("recipe", "tasks", "succeeded", "out_of_memory"), str),
    "max_peak_memory_bytes": format_bytes,
    "last_task_at": to_minute,
}
_RUN_COLUMNS: dict[str, Formatter] = {
    **dict.fromkeys(("id", "name", "status", "tasks"), str),
    "started_at": to_minute,
    **dict.fromkeys(("pipeline", "user"), str),
}
_TASK_COLUMNS: dict[str, Formatter] = {
    **dict.fromkeys(("recipe", "status"), str),
    **dict.fromkeys(("input_bytes", "peak_memory_bytes", "requested_memory_bytes"), format_bytes),
    "runtime_seconds": format_seconds,
    "native_id": str,
    "finished_at": to_minute,
    **dict.fromkeys(("user", "id"), str),
}
_MOST_TASKS = 20
_FACTS = {
    "job": "native_id",
    "task": "id",
    "recipe": "recipe",
    "user": "user",
    "account": "account",
    "queue": "queue",
    "attempt": "attempt",
    "exit code": "exit_code",
}


def recipes(
    *words: Annotated[str, option("parts of a recipe's name, in any case")],
    limit: Limit = 1000,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
    filters: Filters = NONE_GIVEN,
) -> None:
    phrase = " ".join(words)
    rows = _fetch(service, "recipes", {**filters, "q": phrase} if phrase else filters, limit)
    print_rows(format, rows, _RECIPE_COLUMNS, "No recipes match.")
    if not rows:
        suggest_recipes(service, [phrase] if phrase else filters.get("recipe", ()))


def runs(
    *,
    limit: Limit = 50,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
    filters: RunFilters = NONE_GIVEN,
) -> None:
    print_rows(format, _fetch(service, "runs", filters, limit), _RUN_COLUMNS, "No runs match.")


def tasks(
    *,
    limit: Limit = 50,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
    filters: Filters = NONE_GIVEN,
) -> None:
    rows = _fetch(service, "tasks", filters, limit)
    print_rows(format, rows, _TASK_COLUMNS, "No tasks match.")
    if not rows:
        suggest_recipes(service, filters.get("recipe", ()))


def job(
    id: Annotated[str, option("the scheduler's job id, or a task's id")],
    /,
    *,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
) -> None:
    with service.connect() as client:
        found, more = _find(client, id)
        rows = [task | {"recommendation": _advice(client, task)} for task in reversed(found)]
    if format != "table":
        print_rows(format, rows, {}, "")
        return
    for place, task in enumerate(rows):
        if place:
            print()
        _print_task(task)
    if more:
        print(f"\nThese are the latest {_MOST_TASKS}. For all, use: taskgauge tasks --native-id")


def _fetch(
    service: Connection, path: str, filters: Mapping[str, Any], limit: int
) -> list[dict[str, Any]]:
    """Up to `limit` rows, over as many pages as that takes."""
    parameters = dict(filters)
    rows: list[dict[str, Any]] = []
    with service.connect() as client:
        while True:
            parameters["limit"] = min(limit - len(rows), _PAGE) if limit else _PAGE
            page = client.get(f"/api/v1/{path}", params=parameters).json()
            rows += page["rows"]
            if page["next"] is None:
                return rows
            if len(rows) == limit:
                warn(f"there are more than {limit}; see --limit.")
                return rows
            parameters["cursor"] = page["next"]


def _find(client: httpx.Client, id: str) -> tuple[list[dict[str, Any]], bool]:
    """A job can have several tasks: its attempts, and the commands that it wrapped."""
    for name in ("native_id", "id") if id.strip(" *") else ():
        page = client.get("/api/v1/tasks", params={name: id, "limit": _MOST_TASKS}).json()
        if page["rows"]:
            return page["rows"], page["next"] is not None
    raise UserError(
        f"No task has the job id or id {printable(id)}. "
        "A scheduler's job appears once its history has been imported."
    )


def _advice(client: httpx.Client, task: dict[str, Any]) -> dict[str, Any] | None:
    if task["recipe"] is None:
        return None
    question = {name: task[name] for name in ("recipe", "pipeline", "input_bases", "input_format")}
    question["input_bytes"] = task["input_bytes"] if task["input_basis"] == "declared" else None
    question["requested_memory_bytes"] = task["requested_memory_bytes"]
    return dict(client.get("/api/v1/recommendation", params=given(question)).json())


def _print_task(task: dict[str, Any]) -> None:
    facts = {title: task[name] for title, name in _FACTS.items()}
    facts["status"] = task["status"] and task["status"].replace("_", " ")
    facts["finished"] = task["finished_at"] and f"{to_minute(task['finished_at'])} UTC"
    if task["input_bytes"] is not None:
        facts["input"] = f"{format_bytes(task['input_bytes'])} ({task['input_basis']})"
    lines = [f"{title:<10} {printable(str(v))}" for title, v in facts.items() if v is not None]
    print(*lines, "", sep="\n")
    resources = _resources(task)
    print_table(resources, dict.fromkeys(resources[0], str))
    if task["recommendation"]:
        summary = printable(task["recommendation"]["evidence"]["summary"])
        print(f"\n{textwrap.fill(summary, min(shutil.get_terminal_size().columns, 100))}")


def _resources(task: dict[str, Any]) -> list[dict[str, str | None]]:
    advice, gpu = task["recommendation"] or {}, task["gpuMetrics"] or {}

    def row(
        name: str, spell: Callable[[float], str], amounts: tuple[Any, Any, Any], killed_as: str = ""
    ) -> dict[str, str | None]:
        requested, used, _ = amounts
        cells = [None if amount is None else spell(amount) for amount in amounts]
        efficiency = f"{used / requested:.0%}" if requested and used is not None else None
        if task["status"] == killed_as:
            # What was measured before a kill says nothing about what was needed.
            efficiency = "killed"
        shown = (name, cells[0], cells[1], efficiency, cells[2])
        return dict(zip(("", "requested", "used", "efficiency", "next time"), shown, strict=True))

    memory = task["allocated_memory_bytes"] or task["requested_memory_bytes"]
    time = task["requested_runtime_seconds"], task["runtime_seconds"], advice.get("runtime_seconds")
    cores = task["requested_cpus"], task["cpu_cores"], advice.get("cpus")
    peak = task["peak_memory_bytes"]
    rows = [
        row("memory", format_bytes, (memory, peak, advice.get("memory_bytes")), "out_of_memory"),
        row("time", format_seconds, time, "timed_out"),
        row("cores", lambda count: f"{round(count, 2):g}", cores),
    ]
    if "peak_mem_used" in gpu:
        card, used = gpu.get("mem") and gpu["mem"] * MIB, gpu["peak_mem_used"] * MIB
        rows.append(row("GPU memory", format_bytes, (card, used, advice.get("gpu_memory_bytes"))))
    if "pct" in gpu:
        cards = task["requested_gpus"] or 1
        gpus = cards, cards * gpu["pct"] / 100, advice.get("gpus")
        rows.append(row("GPUs", lambda count: f"{round(count, 2):g}", gpus))
    return rows
