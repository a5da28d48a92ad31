"""What share of the past tasks, and of their hours, would have fitted a machine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from app.model.queues import SPARE_CORE, Queue
from app.model.task import MIB
from app.store.advice_config import list_queues
from app.store.db.database import Connection
from app.store.read.expressions import flushed
from app.store.read.filters import COUNTED, Filters, Parameters, where

_USUAL_GIB = (2, 4, 8, 16, 24, 32, 64, 128, 256, 512)
_NO_LIMIT = 2**62
_KILL_LIMIT = "greatest(requested_memory_bytes, allocated_memory_bytes, peak_memory_bytes)"
# What a task needs of each limit. As in queue choice, a figure not measured rules nothing out.
_OTHER_NEEDS = {
    "runtime_seconds": "greatest(held_seconds, runtime_seconds, 0)",
    "cpus": f"coalesce(cpu_cores - {SPARE_CORE}, 0)",
    "gpu_memory_bytes": f"coalesce(gpu_peak_mem_used::bigint * {MIB}, 0)",
}


class _Classes:
    """Sorts tasks by which limits they reach, so that each machine is tested once a class."""

    def __init__(self, parameters: Parameters) -> None:
        self.base = 3  # more than any column has values, counting null
        self.columns: dict[str, str] = {}
        self._parameters = parameters
        self._limits: dict[str, list[float]] = {}

    def add(self, name: str, value: str, limits: Iterable[float]) -> None:
        self._limits[name] = sorted(set(map(float, limits)))
        self.base = max(self.base, len(self._limits[name]) + 2)
        thresholds = f"{self._parameters.add(self._limits[name])}::float8[]"
        self.columns[name] = f"width_bucket(({value})::float8, {thresholds})"

    def at_least(self, name: str, limit: float) -> str:
        return f"{name} > {self._limits[name].index(limit)}"


async def query_capacity(
    connection: Connection, filters: Filters, sizes: Sequence[int]
) -> list[dict[str, Any]]:
    """A row for each memory size, or else for each queue, or else for each usual size."""
    queues = [] if sizes else await list_queues(connection, filters.workspace)
    machines = queues or [Queue("", size) for size in sizes or [n * 2**30 for n in _USUAL_GIB]]
    parameters = Parameters()
    classes = _classify(machines, parameters)
    figures = ", ".join(figure for machine in machines for figure in _figures(machine, classes))
    packed = " + ".join(
        f"(coalesce({sql}, -1) + 1)::bigint * {classes.base**n}"
        for n, sql in enumerate(classes.columns.values())
    )
    unpacked = ", ".join(
        f"nullif(class / {classes.base**n} % {classes.base}, 0) - 1 AS {name}"
        for n, name in enumerate(classes.columns)
    )
    # The planner would expect as many classes as there are peaks, and so not work in parallel.
    # Of one column behind a UNION it knows nothing, and expects few.
    (found,) = await connection.fetch(
        f"""
        SELECT sum(tasks), {figures} FROM (
            SELECT {unpacked}, count(*)::int AS tasks, {flushed("sum(seconds)")} / 3600 AS hours
            FROM (
                SELECT {packed} AS class, runtime_seconds AS seconds
                FROM task WHERE {where(filters, parameters)} AND {COUNTED}
                UNION ALL SELECT NULL, NULL FROM task WHERE false
            ) tasks GROUP BY class
        ) classes
        """,
        *parameters,
    )
    total, *sums = (value or 0 for value in found)
    rows = []
    for n, machine in enumerate(machines):
        tasks, fitting, hours, fitting_hours, asked_more = sums[5 * n : 5 * n + 5]
        rows.append(
            {
                "queue": machine.name or None,
                "memory_bytes": machine.memory_bytes,
                "tasks": tasks,
                "fitting_tasks": fitting,
                "task_share": fitting / tasks if tasks else None,
                "hours": float(hours),
                "fitting_hours": float(fitting_hours),
                "hour_share": fitting_hours / hours if hours else None,
                "asked_for_more": asked_more,
                "unknown_tasks": total - tasks,
            }
        )
    return rows


def _classify(machines: Sequence[Queue], parameters: Parameters) -> _Classes:
    """`width_bucket` tells "at least", so a need that must be at most a limit is negated."""
    classes = _Classes(parameters)
    memories = [machine.memory_bytes or _NO_LIMIT for machine in machines]
    negated = [-memory for memory in memories]
    classes.add("peak", "CASE WHEN status = 'succeeded' THEN -peak_memory_bytes END", negated)
    classes.add("request", "-requested_memory_bytes", negated)
    classes.add("kill", f"CASE WHEN status = 'out_of_memory' THEN {_KILL_LIMIT} END", memories)
    for name, need in _OTHER_NEEDS.items():
        if limits := [-limit for machine in machines if (limit := getattr(machine, name))]:
            classes.add(f"{name}_need", f"-{need}", limits)
    if machines[0].name:
        classes.columns["no_gpu"] = "(coalesce(requested_gpus, gpu_peak_mem_used, 0) = 0)::int"
    return classes


def _figures(machine: Queue, classes: _Classes) -> list[str]:
    memory = machine.memory_bytes or _NO_LIMIT
    # A kill at a lower limit than the machine's says nothing either way.
    decided = f"peak IS NOT NULL OR {classes.at_least('kill', memory)}"
    fits = classes.at_least("peak", -memory)
    for name in _OTHER_NEEDS:
        if limit := getattr(machine, name):
            fits += f" AND {classes.at_least(f'{name}_need', -limit)}"
    # A task that held a GPU fits only a queue that has one. A bare size says nothing of GPUs.
    if machine.name and not machine.gpu_memory_bytes:
        fits += " AND no_gpu = 1"
    asked_more = f"{fits} AND NOT {classes.at_least('request', -memory)}"
    sums = [(amount, test) for amount in ("tasks", "hours") for test in (decided, fits)]
    return [
        f"sum({amount}) FILTER (WHERE {test})" for amount, test in (*sums, ("tasks", asked_more))
    ]
