"""`taskgauge job ID`: what one job asked for and used, and what to ask for next time."""

from __future__ import annotations

import argparse
import shutil
import textwrap
from collections.abc import Callable
from typing import Any

import httpx

from app.cli.client import add_connection_options, connect
from app.cli.lists.listing import format_time
from app.cli.output import add_format_option, print_rows, terminal_width
from app.model.task import MIB
from app.model.units import format_bytes, format_seconds
from app.support.errors import UserError
from app.support.tabular import printable, to_table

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


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", help="the scheduler's job id, or a task's id")
    add_format_option(parser)
    add_connection_options(parser)


def run(args: argparse.Namespace) -> int:
    with connect(args) as client:
        tasks, more = _find(client, args.id)
        rows = [task | {"recommendation": _advice(client, task)} for task in reversed(tasks)]
    if args.format != "table":
        print_rows(args.format, rows, {}, "")
        return 0
    print("\n".join(map(_describe, rows)), end="")
    if more:
        print(f"\nThese are the latest {_MOST_TASKS}. For all, use: taskgauge tasks --native-id")
    return 0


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
    given = {name: value for name, value in question.items() if value is not None}
    return dict(client.get("/api/v1/recommendation", params=given).json())


def _describe(task: dict[str, Any]) -> str:
    facts = {title: task[name] for title, name in _FACTS.items()}
    facts["status"] = task["status"] and task["status"].replace("_", " ")
    facts["finished"] = task["finished_at"] and f"{format_time(task['finished_at'])} UTC"
    if task["input_bytes"] is not None:
        facts["input"] = f"{format_bytes(task['input_bytes'])} ({task['input_basis']})"
    lines = [f"{title:<10} {printable(str(v))}" for title, v in facts.items() if v is not None]
    resources = _resources(task)
    lines += ["", to_table(list(resources[0]), resources, width=terminal_width())]
    if task["recommendation"]:
        summary = printable(task["recommendation"]["evidence"]["summary"])
        lines += [textwrap.fill(summary, min(shutil.get_terminal_size().columns, 100)), ""]
    return "\n".join(lines)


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
