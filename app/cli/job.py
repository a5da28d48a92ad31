"""`taskgauge job`: what one job or array used, and what it should ask for next time."""

from __future__ import annotations

import shutil
import statistics
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any, NamedTuple

import httpx

from app.cli.client import DEFAULT_SERVICE, Connection, given
from app.cli.options import Format, option
from app.cli.output import print_rows, print_table, to_minute
from app.model.task import MIB
from app.model.units import format_bytes, format_seconds
from app.support.errors import UserError
from app.support.tabular import printable

Task = dict[str, Any]

_MOST_TASKS = 20
_MOST_NAMED = 5
_FACTS = {"job": "native_id", "task": "id", "recipe": "recipe", "user": "user"}
_FACTS |= {"account": "account", "queue": "queue", "nodes": "node_count", "attempt": "attempt"}
_TITLES = {"memory_bytes": "memory", "runtime_seconds": "time", "cpus": "cores", "gpus": "GPUs"}
_TITLES |= {"gpu_memory_bytes": "GPU memory", "wait_seconds": "wait"}
_KILLED_FOR = {"out_of_memory": "memory_bytes", "timed_out": "runtime_seconds"}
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
        print_rows(format, rows, "", "")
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
        if rows := service.paged_rows("tasks", {name: id}, 0):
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


class _Use(NamedTuple):
    requested: Any
    held: Any
    used: Any

    @property
    def limit(self) -> Any:
        """Efficiency is of what was held, which on a whole node is more than was asked for."""
        return self.held or self.requested


def _uses(task: Task) -> dict[str, _Use]:
    """By the field that advises on each resource."""

    def use(name: str, used: str) -> _Use:
        requested = task[f"requested_{name}"]
        return _Use(requested, task[f"allocated_{name}"] or requested, task[used])

    gpu = task["gpuMetrics"] or {}
    uses = {
        "memory_bytes": use("memory_bytes", "peak_memory_bytes"),
        "runtime_seconds": _Use(task["requested_runtime_seconds"], None, task["runtime_seconds"]),
        "cpus": use("cpus", "cpu_cores"),
    }
    if task["requested_gpus"] or "pct" in gpu:
        cards = task["requested_gpus"] or task["used_gpus"] or 1
        used = cards * gpu["pct"] / 100 if "pct" in gpu else None
        uses["gpus"] = _Use(task["requested_gpus"], cards, used)
    if "peak_mem_used" in gpu:
        card = gpu.get("mem") and gpu["mem"] * MIB
        uses["gpu_memory_bytes"] = _Use(None, card, gpu["peak_mem_used"] * MIB)
    return uses


def _spell(name: str, amount: float | None) -> str | None:
    if amount is None:
        return None
    if name.endswith("_bytes"):
        return format_bytes(amount)
    return format_seconds(amount) if name.endswith("_seconds") else f"{round(amount, 2):g}"


def resources(task: Task) -> list[dict[str, Any]]:
    advice, rows = task["recommendation"] or {}, []
    for name, use in _uses(task).items():
        row = {"": _TITLES[name]} | {key: _spell(name, n) for key, n in use._asdict().items()}
        if _KILLED_FOR.get(task["status"]) == name:
            # What was measured before a kill says nothing about what was needed.
            row["efficiency"] = "killed"
        else:
            is_known = use.limit and use.used is not None
            row["efficiency"] = f"{use.used / use.limit:.0%}" if is_known else None
        rows.append(row | {"next time": _spell(name, advice.get(name) or None)})
    if all(row["held"] in (None, row["requested"]) for row in rows):
        for row in rows:
            del row["held"]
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
    held = dict.fromkeys(("core", "GiB", "GPU"), 0.0)
    for task in tasks:
        uses, hours = _uses(task), (task["held_seconds"] or task["runtime_seconds"] or 0) / 3600
        held["core"] += (uses["cpus"].held or 0) * hours
        held["GiB"] += (uses["memory_bytes"].held or 0) / 2**30 * hours
        held["GPU"] += (task["requested_gpus"] or 0) * hours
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
    done = [_uses(task) for task in tasks if task["status"] == "succeeded"]
    figures = {
        name: [uses[name] for uses in done if name in uses]
        for name in ("memory_bytes", "runtime_seconds", "cpus", "gpus")
    }
    figures["wait_seconds"] = [_Use(None, None, _wait(task)) for task in tasks]
    rows = []
    for name, uses in figures.items():
        if not (used := sorted(use.used for use in uses if use.used is not None)):
            continue
        limited = [use for use in uses if use.limit and use.used is not None]
        limits, within = [use.limit for use in limited], sum(use.used for use in limited)
        amounts = {"limit": max(limits, default=None), "least": used[0]}
        amounts |= {"median": statistics.median_low(used), "most": used[-1]}
        row = {"": _TITLES[name]} | {key: _spell(name, n) for key, n in amounts.items()}
        rows.append(row | {"efficiency": f"{within / sum(limits):.0%}" if limits else None})
    return rows
