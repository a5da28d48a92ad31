"""Queues, which are named classes of machine with limits, and which of them a job fits."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from app.model.units import format_bytes, format_seconds

# One busy thread and its helpers measure a little over one core.
SPARE_CORE = 0.2


class Needs(NamedTuple):
    """What is unknown rules no queue out."""

    memory_bytes: float | None = None
    runtime_seconds: float | None = None
    cpus: float | None = None
    gpu_memory_bytes: float | None = None
    gpu: bool = False


class Queue(NamedTuple):
    """A missing limit is no limit, except that a queue without GPU memory has no GPUs."""

    name: str
    memory_bytes: int | None = None
    runtime_seconds: int | None = None
    cpus: int | None = None
    gpu_memory_bytes: int | None = None
    default: bool = False
    scheduler_name: str | None = None

    @property
    def target(self) -> str:
        """What config calls it: a Slurm partition, for example."""
        return self.scheduler_name or self.name

    def lacks(self, needs: Needs) -> list[str]:
        """What a job needs that the queue cannot give. Empty if it fits."""
        lacking = [
            spelling.format(spell(need))
            for need, limit, spell, spelling in (
                (needs.memory_bytes, self.memory_bytes, format_bytes, "{} of memory"),
                (needs.runtime_seconds, self.runtime_seconds, format_seconds, "{} of run time"),
                (needs.cpus, self.cpus, math.ceil, "{} cores"),
                (needs.gpu_memory_bytes, self.gpu_memory_bytes, format_bytes, "{} of GPU memory"),
            )
            if need and limit and need > limit
        ]
        if needs.gpu and not self.gpu_memory_bytes:
            lacking.append("a GPU")
        return lacking


class Placement(NamedTuple):
    queue: str | None
    queues: list[str]
    reason: str


def smallest_first(queues: Iterable[Queue]) -> list[Queue]:
    """The order in which the store gives them, and which advice relies on.

    Queues with GPUs come last, so that a job without one takes them only if it must.
    """
    return sorted(
        queues,
        key=lambda queue: (
            queue.gpu_memory_bytes or 0,
            queue.memory_bytes or math.inf,
            queue.runtime_seconds or math.inf,
            queue.cpus or math.inf,
            queue.name,
        ),
    )


def fitting(queues: Iterable[Queue], needs: Needs) -> list[Queue]:
    return [queue for queue in queues if not queue.lacks(needs)]


def most_memory(queues: Iterable[Queue]) -> Queue:
    return max(queues, key=lambda queue: queue.memory_bytes or math.inf)


def place(queues: Sequence[Queue], needs: Needs, *, advised: bool) -> Placement:
    """Without advice on memory, `needs` holds what little is known, such as the request."""
    if not queues:
        return Placement(None, [], "No queues are defined.")
    if not (fits := fitting(queues, needs)):
        alike = [queue for queue in queues if bool(queue.gpu_memory_bytes) == needs.gpu]
        nearest = min(reversed(alike or queues), key=lambda queue: len(queue.lacks(needs)))
        lacking = " and ".join(nearest.lacks(needs))
        return Placement(None, [], f"No queue fits: {nearest.name} cannot give {lacking}.")
    if advised:
        names = [queue.name for queue in fits]
        return Placement(names[0], names, f"{names[0]} is the smallest queue that fits.")

    # With none marked as the default, the largest without GPUs is the safest.
    default = max(reversed(queues), key=lambda queue: (queue.default, not queue.gpu_memory_bytes))
    memory = default.memory_bytes or math.inf
    safe = [queue for queue in fits if (queue.memory_bytes or math.inf) >= memory]
    names = [queue.name for queue in safe or fits]
    if default.name in names:
        reason = f"With too little history, the job goes to the default queue, {default.name}."
        return Placement(default.name, names, reason)
    lacking = " and ".join(default.lacks(needs))
    return Placement(names[0], names, f"The default queue, {default.name}, cannot give {lacking}.")
