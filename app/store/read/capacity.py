"""What share of the past tasks, and of their hours, would have fitted a machine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from app.model.queues import Queue
from app.store.advice_config import list_queues
from app.store.db.database import Connection
from app.store.read.expressions import flushed
from app.store.read.filters import Filters, Parameters
from app.store.summaries.definitions import (
    NO_LIMIT,
    OTHER_LIMITS,
    RUN_TIMES,
    Limits,
    fits_summary,
    limits_of,
    limits_reached,
)
from app.store.summaries.rows import summary_rows

_USUAL_GIB = (2, 4, 8, 16, 24, 32, 64, 128, 256, 512)


async def query_capacity(
    connection: Connection, filters: Filters, sizes: Sequence[int]
) -> list[dict[str, Any]]:
    """A row for each memory size, or else for each queue, or else for each usual size."""
    queues = await list_queues(connection, filters.workspace)
    machines = [Queue("", size) for size in sizes] or queues
    machines = machines or [Queue("", gib * 2**30) for gib in _USUAL_GIB]
    parameters, limits = Parameters(), limits_of([*queues, *machines])
    classes = await _classes(connection, filters, parameters, limits)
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


async def _classes(
    connection: Connection, filters: Filters, parameters: Parameters, limits: Limits
) -> str:
    keys, summary = ("status", "stub", "fit_class"), fits_summary(limits)
    totals = await summary_rows(connection, filters, parameters, keys, (), RUN_TIMES, only=summary)
    # The planner would expect as many classes as there are peaks, and so not work in parallel.
    # Of one column behind a UNION it knows nothing, and expects few.
    return f"""
        SELECT {limits_reached(limits)}, sum(tasks)::int AS tasks,
            {flushed("sum(run_seconds)")} / 3600 AS hours
        FROM (
            SELECT fit_class, tasks, run_seconds FROM {totals}
            WHERE status IN ('succeeded', 'out_of_memory') AND stub IS NOT TRUE
            UNION ALL SELECT NULL, NULL, NULL FROM task WHERE false
        ) counted GROUP BY fit_class
    """


def _figures(machine: Queue, limits: Limits) -> list[str]:
    def reaches(name: str, limit: int) -> str:
        return f"{name} > {limits[name].index(limit)}"

    memory = machine.memory_bytes or NO_LIMIT
    # A kill at a lower limit than the machine's says nothing either way.
    decided = f"peak IS NOT NULL OR {reaches('killed_at', memory)}"
    fits = reaches("peak", -memory)
    for name in OTHER_LIMITS:
        if limit := getattr(machine, name):
            fits += f" AND {reaches(name, -limit)}"
    # A task that held a GPU fits only a queue that has one. A bare size says nothing of GPUs.
    if machine.name and not machine.gpu_memory_bytes:
        fits += " AND gpus = 0"
    asked_more = f"{fits} AND NOT {reaches('request', -memory)}"
    sums = [(amount, test) for amount in ("tasks", "hours") for test in (decided, fits)]
    return [
        f"sum({amount}) FILTER (WHERE {test})" for amount, test in (*sums, ("tasks", asked_more))
    ]
