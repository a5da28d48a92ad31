"""What share of the past tasks, and of their hours, would have fitted a machine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from app.model.queues import SPARE_CORE, Queue
from app.model.task import MIB
from app.store.advice_config import list_queues
from app.store.db.database import Connection
from app.store.read.expressions import (
    COMMON_MEMORIES,
    MEMORY_NEEDS,
    flushed,
    limits_reached,
    memory_limits,
)
from app.store.read.filters import COUNTED, Filters, Parameters, where
from app.store.summaries.definitions import RUN_TIMES
from app.store.summaries.rows import summary_for, summary_rows

_USUAL_GIB = (2, 4, 8, 16, 24, 32, 64, 128, 256, 512)
_NO_LIMIT = 2**62
# What a task needs of each limit. As in queue choice, a figure not measured rules nothing out.
_OTHER_NEEDS = {
    "runtime_seconds": "greatest(held_seconds, runtime_seconds, 0)",
    "cpus": f"coalesce(cpu_cores - {SPARE_CORE}, 0)",
    "gpu_memory_bytes": f"coalesce(gpu_peak_mem_used::bigint * {MIB}, 0)",
}


# Tasks are sorted into classes by how many limits they reach, and each machine tests each class.
_Limits = dict[str, list[int]]


async def query_capacity(
    connection: Connection, filters: Filters, sizes: Sequence[int]
) -> list[dict[str, Any]]:
    """A row for each memory size, or else for each queue, or else for each usual size."""
    queues = [] if sizes else await list_queues(connection, filters.workspace)
    machines = queues or [Queue("", size) for size in sizes or [n * 2**30 for n in _USUAL_GIB]]
    parameters = Parameters()
    memories = {machine.memory_bytes or _NO_LIMIT for machine in machines}
    is_common = not queues and memories <= set(COMMON_MEMORIES)
    if is_common and summary_for(filters, MEMORY_NEEDS, RUN_TIMES):
        limits = {name: memory_limits(name, COMMON_MEMORIES) for name in MEMORY_NEEDS}
        classes = await _summarised_classes(connection, filters, parameters)
    else:
        limits = {name: memory_limits(name, memories) for name in MEMORY_NEEDS}
        for name in _OTHER_NEEDS:
            if own := {-limit for machine in machines if (limit := getattr(machine, name))}:
                limits[name] = sorted(own)
        classes = _task_classes(filters, limits, parameters)
    figures = ", ".join(figure for machine in machines for figure in _figures(machine, limits))
    (found,) = await connection.fetch(
        f"SELECT sum(tasks), {figures} FROM ({classes}) classes", *parameters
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


async def _summarised_classes(
    connection: Connection, filters: Filters, parameters: Parameters
) -> str:
    keys, names = ("status", "stub", *MEMORY_NEEDS), ", ".join(MEMORY_NEEDS)
    totals = await summary_rows(connection, filters, parameters, keys, measures=RUN_TIMES)
    return f"""
        SELECT {names}, sum(tasks)::int AS tasks, {flushed("sum(run_seconds)")} / 3600 AS hours
        FROM {totals} WHERE status IN ('succeeded', 'out_of_memory') AND stub IS NOT TRUE
        GROUP BY {names}
    """


def _task_classes(filters: Filters, limits: _Limits, parameters: Parameters) -> str:
    needs = MEMORY_NEEDS | {name: f"-{need}" for name, need in _OTHER_NEEDS.items()}
    columns = {name: limits_reached(needs[name], own) for name, own in limits.items()}
    columns["no_gpu"] = "(coalesce(requested_gpus, gpu_peak_mem_used, 0) = 0)::int"
    base = max(map(len, limits.values())) + 2  # the values that a column can have, with null
    digits = {name: base**n for n, name in enumerate(columns)}
    packed = (f"(coalesce({columns[name]}, -1) + 1)::bigint * {n}" for name, n in digits.items())
    unpacked = (f"nullif(class / {n} % {base}, 0) - 1 AS {name}" for name, n in digits.items())
    # The planner would expect as many classes as there are peaks, and so not work in parallel.
    # Of one column behind a UNION it knows nothing, and expects few.
    return f"""
        SELECT {", ".join(unpacked)}, count(*)::int AS tasks,
            {flushed("sum(seconds)")} / 3600 AS hours
        FROM (
            SELECT {" + ".join(packed)} AS class, runtime_seconds AS seconds
            FROM task WHERE {where(filters, parameters)} AND {COUNTED}
            UNION ALL SELECT NULL, NULL FROM task WHERE false
        ) tasks GROUP BY class
    """


def _figures(machine: Queue, limits: _Limits) -> list[str]:
    def reaches(name: str, limit: int) -> str:
        return f"{name} > {limits[name].index(limit)}"

    memory = machine.memory_bytes or _NO_LIMIT
    # A kill at a lower limit than the machine's says nothing either way.
    decided = f"peak_class IS NOT NULL OR {reaches('kill_class', memory)}"
    fits = reaches("peak_class", -memory)
    for name in _OTHER_NEEDS:
        if limit := getattr(machine, name):
            fits += f" AND {reaches(name, -limit)}"
    # A task that held a GPU fits only a queue that has one. A bare size says nothing of GPUs.
    if machine.name and not machine.gpu_memory_bytes:
        fits += " AND no_gpu = 1"
    asked_more = f"{fits} AND NOT {reaches('request_class', -memory)}"
    sums = [(amount, test) for amount in ("tasks", "hours") for test in (decided, fits)]
    return [
        f"sum({amount}) FILTER (WHERE {test})" for amount, test in (*sums, ("tasks", asked_more))
    ]
