"""Which queues a job fits."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from app.model.queues import Queue, smallest_first
from app.model.units import format_bytes, format_seconds


class Needs(NamedTuple):
    """What is unknown rules no queue out."""

    memory_bytes: float | None = None
    runtime_seconds: float | None = None
    cpus: float | None = None
    gpu_memory_bytes: float | None = None
    gpu: bool = False


class Placement(NamedTuple):
    queue: str | None
    queues: list[str]
    reason: str


def shortfalls(queue: Queue, needs: Needs) -> list[str]:
    """What the job needs that the queue lacks. Empty if it fits."""
    lacking = [
        spelling.format(spell(need))
        for need, limit, spell, spelling in (
            (needs.memory_bytes, queue.memory_bytes, format_bytes, "{} of memory"),
            (needs.runtime_seconds, queue.runtime_seconds, format_seconds, "{} of run time"),
            (needs.cpus, queue.cpus, math.ceil, "{} cores"),
            (needs.gpu_memory_bytes, queue.gpu_memory_bytes, format_bytes, "{} of GPU memory"),
        )
        if need and limit and need > limit
    ]
    if needs.gpu and not queue.gpu_memory_bytes:
        lacking.append("a GPU")
    return lacking


def default_queue(queues: Iterable[Queue]) -> Queue:
    """The one marked as default. Failing that the largest without GPUs, as the safest."""
    ordered = smallest_first(queues)
    return max(reversed(ordered), key=lambda queue: (queue.default, not queue.gpu_memory_bytes))


def place(queues: Iterable[Queue], needs: Needs, *, advised: bool = True) -> Placement:
    """Without advice on memory, `needs` holds what little is known, such as the request."""
    ordered = smallest_first(queues)
    if not ordered:
        return Placement(None, [], "No queues are defined.")
    fitting = [queue for queue in ordered if not shortfalls(queue, needs)]
    if not fitting:
        alike = [queue for queue in ordered if bool(queue.gpu_memory_bytes) == needs.gpu]
        nearest = min(reversed(alike or ordered), key=lambda queue: len(shortfalls(queue, needs)))
        lacking = " and ".join(shortfalls(nearest, needs))
        return Placement(None, [], f"No queue fits: {nearest.name} cannot give {lacking}.")
    if advised:
        names = [queue.name for queue in fitting]
        return Placement(names[0], names, f"{names[0]} is the smallest queue that fits.")

    default = default_queue(ordered)
    memory = default.memory_bytes or math.inf
    safe = [queue for queue in fitting if (queue.memory_bytes or math.inf) >= memory]
    names = [queue.name for queue in safe or fitting]
    if default.name in names:
        reason = f"With too little history, the job goes to the default queue, {default.name}."
        return Placement(default.name, names, reason)
    lacking = " and ".join(shortfalls(default, needs))
    return Placement(names[0], names, f"The default queue, {default.name}, cannot give {lacking}.")
