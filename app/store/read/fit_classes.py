"""Sorting tasks into classes by which limits of some machines they stay within.

All tasks of a class fit the same machines, so capacity tests each class and not each task. A class
is one number, with a digit for each need: how many of the limits on that need the task reaches.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from app.model.queues import SPARE_CORE, Queue
from app.model.task import MIB
from app.store.read.expressions import MEMORY_LIMIT

Limits = dict[str, list[int]]

NO_LIMIT = 2**62
# Every set of classes tells these apart: the powers of two, and the sizes halfway between.
_COMMON_MEMORIES = {step * 2**power for step in (2, 3) for power in range(29, 41)}
# `width_bucket` counts the limits that a value reaches, so a need that must be at most a limit is
# negated, and so are its limits. As in queue choice, a figure not measured rules nothing out.
_NEEDS = {
    "peak": "CASE WHEN status = 'succeeded' THEN -peak_memory_bytes END",
    "request": "-requested_memory_bytes",
    "killed_at": f"""CASE WHEN status = 'out_of_memory'
        THEN greatest({MEMORY_LIMIT}, peak_memory_bytes) END""",
    "gpus": "(coalesce(requested_gpus, gpu_peak_mem_used, 0) > 0)::int",
    "runtime_seconds": "-greatest(held_seconds, runtime_seconds, 0)",
    "cpus": f"-coalesce(cpu_cores - {SPARE_CORE}, 0)",
    "gpu_memory_bytes": f"-coalesce(gpu_peak_mem_used::bigint * {MIB}, 0)",
}
OTHER_LIMITS = ("runtime_seconds", "cpus", "gpu_memory_bytes")


def limits_of(machines: Sequence[Queue]) -> Limits:
    memories = sorted(_COMMON_MEMORIES | {machine.memory_bytes or NO_LIMIT for machine in machines})
    negated = [-memory for memory in reversed(memories)]
    limits = {"peak": negated, "request": negated, "killed_at": memories, "gpus": [1]}
    for name in OTHER_LIMITS:
        if own := {-limit for machine in machines if (limit := getattr(machine, name))}:
            limits[name] = sorted(own)
    return limits


def class_of_task(limits: Limits) -> str:
    """SQL on a task. A digit is 0 where the need is unknown."""
    return " + ".join(
        f"coalesce(width_bucket(({_NEEDS[name]})::float8, ARRAY{limits[name]}::float8[]) + 1, 0)"
        f"::bigint * {place}"
        for name, place, _ in _digits(limits)
    )


def limits_reached(limits: Limits) -> str:
    """A select list on `fit_class`, with a column for each need. Null is unknown."""
    return ", ".join(
        f"nullif(fit_class / {place} % {base}, 0) - 1 AS {name}"
        for name, place, base in _digits(limits)
    )


def _digits(limits: Limits) -> Iterator[tuple[str, int, int]]:
    place = 1
    for name, own in limits.items():
        yield name, place, (base := len(own) + 2)
        place *= base
