"""The commands that find recipes, runs and tasks, and show one job."""

from __future__ import annotations

import shutil
import statistics
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import httpx

from app.cli.client import DEFAULT_SERVICE, Connection, given, suggest_recipes
from app.cli.options import NONE_GIVEN, Filters, Format, RunFilters, option, whole_option
from app.cli.output import print_rows, print_table, to_minute, warn
from app.model.task import MIB
from app.model.units import format_bytes, format_seconds
from app.support.errors import UserError
from app.support.tabular import Formatter, printable

Limit = Annotated[int, whole_option("the most rows, or 0 for all", show_default=True)]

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


def recipes(
    *words: Annotated[str, option("parts of a recipe's name, in any case")],
    group_by: Annotated[
        Literal["recipe", "name_pattern"], option("name_pattern joins names that differ in numbers")
    ] = "recipe",
    limit: Limit = 1000,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
    filters: Filters = NONE_GIVEN,
) -> None:
    phrase = " ".join(words)
    query = {**filters, "group_by": group_by} | ({"q": phrase} if phrase else {})
    rows = fetch_rows(service, "recipes", query, limit)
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
    print_rows(format, fetch_rows(service, "runs", filters, limit), _RUN_COLUMNS, "No runs match.")


def tasks(
    *,
    limit: Limit = 50,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
    filters: Filters = NONE_GIVEN,
) -> None:
    rows = fetch_rows(service, "tasks", filters, limit)
    print_rows(format, rows, _TASK_COLUMNS, "No tasks match.")
    if not rows:
        suggest_recipes(service, filters.get("recipe", ()))


def fetch_rows(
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


Task = dict[str, Any]

_MOST_TASKS = 20
_MOST_NAMED = 5
_FACTS = {"job": "native_id", "task": "id", "recipe": "recipe", "user": "user"}
_FACTS |= {"account": "account", "queue": "queue", "nodes": "node_count", "attempt": "attempt"}
_ENDINGS = {
    "pending": "waiting to start",
    "lost": "lost: nothing has been heard of its end",
    "out_of_memory": "out of memory: killed at its memory limit",
    "timed_out": "timed out: killed at its time limit",
}
# As a shell on Linux gives them: 128 and the signal's number.
_EXIT_CODES = {
    126: "a command could not be run",
    127: "a command was not found",
    129: "its terminal hung up, SIGHUP",
    130: "interrupted, SIGINT",
    132: "an instruction that this processor lacks, SIGILL",
    134: "the program aborted itself, SIGABRT",
    135: "a bus error, SIGBUS",
    136: "an arithmetic error, SIGFPE",
    137: "killed from outside, SIGKILL",
    139: "a segmentation fault, SIGSEGV",
    141: "a broken pipe, SIGPIPE",
    143: "told to stop, SIGTERM",
    152: "its limit on CPU time, SIGXCPU",
    153: "its limit on file size, SIGXFSZ",
}


def job(
    id: Annotated[str, option("the scheduler's id of a job or an array, or a task's id")],
    /,
    *,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
) -> None:
    found = _find(service, id)
    arrays = arrays_among(found)
    # An array's jobs share a request, which must fit the largest.
    advised = [max(own, key=_peak) for own in arrays] or found[-_MOST_TASKS:]
    with service.connect() as client:
        advice = {task["id"]: _advice(client, task) for task in advised}
    rows = [task | {"recommendation": advice.get(task["id"])} for task in found]
    if format != "table":
        print_rows(format, rows, {}, "")
    elif arrays:
        for place, (own, largest) in enumerate(zip(arrays, advised, strict=True)):
            _print(place, {"array": id} | array_facts(own), array_use(own), advice[largest["id"]])
    else:
        for place, task in enumerate(rows[-_MOST_TASKS:]):
            _print(place, facts(task, found), resources(task), task["recommendation"])
        if len(found) > _MOST_TASKS:
            print(f"\nThese are the latest {_MOST_TASKS}. For all, use: taskgauge tasks --job")


def _find(service: Connection, id: str) -> list[Task]:
    """Oldest first. A job can have several tasks: its attempts, and the commands it wrapped."""
    for name in ("job", "id") if id.strip(" *") else ():
        if rows := fetch_rows(service, "tasks", {name: id}, 0):
            return rows[::-1]
    raise UserError(
        f"No task has the job id or id {printable(id)}. "
        "A scheduler's job appears once its history has been imported."
    )


def _advice(client: httpx.Client, task: Task) -> dict[str, Any] | None:
    if task["recipe"] is None:
        return None
    names = ("recipe", "pipeline", "user", "input_bases", "input_format")
    question = {name: task[name] for name in names}
    question["input_bytes"] = task["input_bytes"] if task["input_basis"] == "declared" else None
    for name in ("memory_bytes", "cpus", "runtime_seconds"):
        question[f"requested_{name}"] = (
            task[f"original_{name}"] or task[f"requested_{name}"] or None
        )
    return dict(client.get("/api/v1/recommendation", params=given(question)).json())


def _print(
    place: int, facts: dict[str, Any], table: list[dict[str, Any]], advice: dict[str, Any] | None
) -> None:
    lines = [f"{title:<10} {printable(str(v))}" for title, v in facts.items() if v is not None]
    print(*([""] if place else []), *lines, sep="\n")
    if table:
        print()
        print_table(table, dict.fromkeys(table[0], str))
    if advice:
        summary = printable(advice["evidence"]["summary"])
        print(f"\n{textwrap.fill(summary, min(shutil.get_terminal_size().columns, 100))}")


def facts(task: Task, related: Sequence[Task]) -> dict[str, Any]:
    found = {title: task[name] for title, name in _FACTS.items()}
    found["status"] = ending(task, any(_runs_again(task, other) for other in related))
    found["waited"] = None if (wait := _wait(task)) is None else format_seconds(wait)
    found["finished"] = task["finished_at"] and f"{to_minute(task['finished_at'])} UTC"
    if task["input_bytes"] is not None:
        found["input"] = f"{format_bytes(task['input_bytes'])} ({task['input_basis']})"
    if gpus := task["requested_gpus"]:
        model = task["requested_gpu_type"] or (task["gpuMetrics"] or {}).get("name")
        found["GPUs"] = f"{gpus:g} ({model})" if model else f"{gpus:g}"
    return found


def ending(task: Task, runs_again: bool = False) -> str:
    """Why a task ended, in words."""
    status, code = task["status"] or "unknown", task["exit_code"]
    words = _ENDINGS.get(status, status)
    if runs_again and status in ("cancelled", "failed", "lost"):
        words = "requeued: stopped, and put back in the queue"
    elif status == "failed" and code in _EXIT_CODES:
        words += f": {_EXIT_CODES[code]}"
    elif task["status_inferred"] and status in ("out_of_memory", "timed_out"):
        words += ", going by its figures"
    return f"{words} (exit code {code})" if code else words


def _runs_again(task: Task, other: Task) -> bool:
    """Slurm gives a requeued job a new submission, at the end of the run before."""
    same = all(task[name] == other[name] for name in ("native_id", "site", "user", "source"))
    if other["id"] == task["id"] or not same or task["part_of"] or other["part_of"]:
        return False
    if (other["attempt"] or 1) > (task["attempt"] or 1):
        return True
    after_end = _between(task["finished_at"], other["started_at"] or other["submitted_at"])
    resubmitted = _between(task["finished_at"], other["submitted_at"])
    # A job with a reused id is submitted long after.
    return after_end is not None and after_end >= -1 and (resubmitted or 0) < 3600


def _between(start: str | None, end: str | None) -> float | None:
    if not (start and end):
        return None
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def _wait(task: Task) -> float | None:
    wait = _between(task["submitted_at"], task["started_at"])
    return None if wait is None or wait < 0 or task["clock_suspect"] else wait


def _peak(task: Task) -> int:
    return int(task["peak_memory_bytes"] or 0)


def _count(amount: float) -> str:
    return f"{round(amount, 2):g}"


def _held(task: Task, name: str) -> Any:
    return task[f"allocated_{name}"] or task[f"requested_{name}"]


def resources(task: Task) -> list[dict[str, Any]]:
    """Efficiency is of what was held, which on a whole node is more than was asked for."""
    advice, gpu = task["recommendation"] or {}, task["gpuMetrics"] or {}

    def row(
        name: str, spell: Callable[[float], str], *amounts: Any, killed_as: str = ""
    ) -> dict[str, Any]:
        requested, held, used, _ = amounts
        efficiency = None
        if task["status"] == killed_as:
            # What was measured before a kill says nothing about what was needed.
            efficiency = "killed"
        elif (held or requested) and used is not None:
            efficiency = f"{used / (held or requested):.0%}"
        *cells, then = (None if amount is None else spell(amount) for amount in amounts)
        titles = ("", "requested", "held", "used", "efficiency", "next time")
        return dict(zip(titles, (name, *cells, efficiency, then), strict=True))

    def amounts(name: str, used: str) -> tuple[Any, ...]:
        return task[f"requested_{name}"], _held(task, name), task[used], advice.get(name)

    time = task["requested_runtime_seconds"], None, task["runtime_seconds"]
    memory = amounts("memory_bytes", "peak_memory_bytes")
    rows = [
        row("memory", format_bytes, *memory, killed_as="out_of_memory"),
        row("time", format_seconds, *time, advice.get("runtime_seconds"), killed_as="timed_out"),
        row("cores", _count, *amounts("cpus", "cpu_cores")),
    ]
    if task["requested_gpus"] or "pct" in gpu:
        cards = task["requested_gpus"] or task["used_gpus"] or 1
        used = cards * gpu["pct"] / 100 if "pct" in gpu else None
        rows.append(
            row("GPUs", _count, task["requested_gpus"], cards, used, advice.get("gpus") or None)
        )
    if "peak_mem_used" in gpu:
        card, peak = gpu.get("mem") and gpu["mem"] * MIB, gpu["peak_mem_used"] * MIB
        then = advice.get("gpu_memory_bytes")
        rows.append(row("GPU memory", format_bytes, None, card, peak, then))
    if all(one["held"] in (None, one["requested"]) for one in rows):
        for one in rows:
            del one["held"]
    return rows


def arrays_among(tasks: Sequence[Task]) -> list[list[Task]]:
    """None if all are of one job. Two clusters, or two users in time, can have the same id."""
    if len({task["native_id"] for task in tasks}) == 1:
        return []
    arrays = defaultdict(list)
    for task in tasks:
        # PBS also has a record of the whole array.
        if not task["part_of"] and "[]" not in task["native_id"]:
            arrays[task["site"], task["user"]].append(task)
    return list(arrays.values())


def array_facts(tasks: Sequence[Task]) -> dict[str, Any]:
    """A job that ran several times counts as its last run did. What was held covers all runs."""
    waiting_last = sorted(tasks, key=lambda task: task["status"] in ("pending", "running"))
    jobs = {task["native_id"]: task for task in waiting_last}
    found: dict[str, Any] = {
        name: _some(dict.fromkeys(task[name] for task in tasks if task[name])) or None
        for name in ("recipe", "user", "account", "queue")
    }
    found["jobs"] = f"{len(jobs):,}"
    found["reruns"] = len(tasks) - len(jobs) or None
    hours = [(task["held_seconds"] or task["runtime_seconds"] or 0) / 3600 for task in tasks]
    held = dict.fromkeys(("core", "GiB", "GPU"), 0.0)
    for task, time in zip(tasks, hours, strict=True):
        held["core"] += (_held(task, "cpus") or 0) * time
        held["GiB"] += (_held(task, "memory_bytes") or 0) / 2**30 * time
        held["GPU"] += (task["requested_gpus"] or 0) * time
    found["held"] = ", ".join(f"{n:,.1f} {unit}-hours" for unit, n in held.items() if n) or None
    endings = defaultdict(list)
    for id, task in jobs.items():
        endings[ending(task)].append(id)
    most_first = sorted(endings.items(), key=lambda item: -len(item[1]))
    for place, (words, ids) in enumerate(most_first):
        named = "" if words in ("succeeded", _ENDINGS["pending"]) else f" [{_some(ids)}]"
        found[" " * place or "status"] = f"{len(ids):,} {words}{named}"
    return found


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:_MOST_NAMED]) + (", ..." if len(listed) > _MOST_NAMED else "")


def array_use(tasks: Sequence[Task]) -> list[dict[str, Any]]:
    """Use is of the jobs that succeeded, since the others stopped short of their need."""
    done = [task for task in tasks if task["status"] == "succeeded"]
    figures: dict[str, tuple[Callable[[float], str], list[tuple[Any, Any]]]] = {
        "memory": (
            format_bytes,
            [(_held(t, "memory_bytes"), t["peak_memory_bytes"]) for t in done],
        ),
        "time": (
            format_seconds,
            [(t["requested_runtime_seconds"], t["runtime_seconds"]) for t in done],
        ),
        "cores": (_count, [(_held(t, "cpus"), t["cpu_cores"]) for t in done]),
        "GPUs": (_count, [(t["requested_gpus"], _gpus_used(t)) for t in done]),
        "wait": (format_seconds, [(None, _wait(task)) for task in tasks]),
    }
    rows = []
    for name, (spell, pairs) in figures.items():
        if not (used := sorted(use for _, use in pairs if use is not None)):
            continue
        limits = [limit for limit, use in pairs if limit and use is not None]
        within = sum(use for limit, use in pairs if limit and use is not None)
        rows.append(
            {
                "": name,
                "limit": spell(max(limits)) if limits else None,
                "least": spell(used[0]),
                "median": spell(statistics.median_low(used)),
                "most": spell(used[-1]),
                "efficiency": f"{within / sum(limits):.0%}" if limits else None,
            }
        )
    return rows


def _gpus_used(task: Task) -> float | None:
    percent = (task["gpuMetrics"] or {}).get("pct")
    return None if percent is None else float((task["requested_gpus"] or 1) * percent / 100)
