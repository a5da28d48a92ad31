"""A queue: a named class of machine with limits."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple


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


def smallest_first(queues: Iterable[Queue]) -> list[Queue]:
    """Queues with GPUs come last, so that a job without one takes them only if it must."""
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


# One busy thread and its helpers measure a little over one core.
SPARE_CORE = 0.2
