"""What share of the past tasks, and of their hours, would have fitted a machine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from app.model.queues import SPARE_CORE, Queue
from app.model.task import MIB
from app.store.advice_config import list_queues
from app.store.db.database import Connection
from app.store.read.filters import COUNTED, Filters, Parameters, where

_USUAL_GIB = (2, 4, 8, 16, 24, 32, 64, 128, 256, 512)
_KILL_LIMIT = "greatest(requested_memory_bytes, allocated_memory_bytes, peak_memory_bytes)"
_MEASURED = "status = 'succeeded' AND peak_memory_bytes IS NOT NULL"


async def query_capacity(
    connection: Connection, filters: Filters, sizes: Sequence[int]
) -> list[dict[str, Any]]:
    """A row for each memory size, or else for each queue, or else for each usual size."""
    queues = [] if sizes else await list_queues(connection, filters.workspace)
    machines = queues or [Queue("", size) for size in sizes or [n * 2**30 for n in _USUAL_GIB]]
    parameters = Parameters()
    figures = ["count(*)"]
    for machine in machines:
        memory = f"{parameters.add(machine.memory_bytes or 2**62)}::bigint"
        # A kill at a lower limit than the machine's says nothing either way.
        decided = f"({_MEASURED}) OR (status = 'out_of_memory' AND {_KILL_LIMIT} >= {memory})"
        fits = " AND ".join(
            (_MEASURED, f"peak_memory_bytes <= {memory}", *_other_limits(machine, parameters))
        )
        figures += [
            f"count(*) FILTER (WHERE {decided})",
            f"count(*) FILTER (WHERE {fits})",
            f"coalesce(sum(runtime_seconds) FILTER (WHERE {decided}), 0) / 3600",
            f"coalesce(sum(runtime_seconds) FILTER (WHERE {fits}), 0) / 3600",
            f"count(*) FILTER (WHERE {fits} AND requested_memory_bytes > {memory})",
        ]
    (found,) = await connection.fetch(
        f"SELECT {', '.join(figures)} FROM task WHERE {where(filters, parameters)} AND {COUNTED}",
        *parameters,
    )
    rows = []
    for n, machine in enumerate(machines):
        tasks, fitting, hours, fitting_hours, asked_more = found[1 + 5 * n : 6 + 5 * n]
        rows.append(
            {
                "queue": machine.name or None,
                "memory_bytes": machine.memory_bytes,
                "tasks": tasks,
                "fitting_tasks": fitting,
                "task_share": fitting / tasks if tasks else None,
                "hours": hours,
                "fitting_hours": fitting_hours,
                "hour_share": fitting_hours / hours if hours else None,
                "asked_for_more": asked_more,
                "unknown_tasks": found[0] - tasks,
            }
        )
    return rows


def _other_limits(machine: Queue, parameters: Parameters) -> list[str]:
    """As in queue choice, a figure that was not measured rules nothing out."""
    terms = [
        f"coalesce({used}, 0) <= {parameters.add(limit)}::float8"
        for used, limit in (
            ("runtime_seconds", machine.runtime_seconds),
            (f"cpu_cores - {SPARE_CORE}", machine.cpus),
            (f"gpu_peak_mem_used::bigint * {MIB}", machine.gpu_memory_bytes),
        )
        if limit
    ]
    # A task that held a GPU fits only a queue that has one. A bare size says nothing of GPUs.
    if machine.name and not machine.gpu_memory_bytes:
        terms.append("coalesce(requested_gpus, gpu_peak_mem_used, 0) = 0")
    return terms
