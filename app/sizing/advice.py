"""What to request for one task, from its recipe's history."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from app.model.history import History
from app.model.queues import SPARE_CORE, Queue
from app.sizing.history import FEWEST_TASKS, Past, Question, Samples, count_known, largest
from app.sizing.memory import (
    MEMORY_PAD,
    MemoryAdvice,
    Rounding,
    advise_memory,
    has_sufficed,
)
from app.sizing.queues import Needs, Placement, place
from app.sizing.trend import Floats

RUNTIME_PAD = 60.0  # short tasks vary by a minute, whatever their usual length
MINUTES = Rounding(floor=60, step=60)
_LATEST = 20  # the tasks that show a recipe's present shape


class Advice(NamedTuple):
    """Memory and cores are the whole job's, over all of its nodes."""

    memory: MemoryAdvice
    runtime_seconds: int | None = None
    cpus: int | None = None
    gpu_memory_bytes: int | None = None
    gpus: int = 0
    node_count: int = 1
    ntasks: int = 1
    smallest_gpu_bytes: int | None = None
    seen: Needs = Needs()  # the most that the recipe has used, for where there is no advice


def advise(past: Past, question: Question, rounding: Rounding) -> Advice:
    memory = advise_memory(past, question, rounding)
    fallback = past.family if memory.doubt == "family" and past.family is not None else past.own

    def borrows(column: str) -> bool:
        return fallback is not past.own and count_known(past.own, column) < FEWEST_TASKS

    latest = (past.own if len(past.own) else fallback)[-_LATEST:]
    gpu_samples = past.samples("gpu_peak", question, family=borrows("gpu_peak"))
    cards = past.own["gpu_card"][past.own["succeeded"] & (past.own["gpu_card"] > 0)]
    return Advice(
        memory=memory,
        runtime_seconds=advise_runtime(past, question, family=borrows("runtime")),
        cpus=_advise_cpus(fallback if borrows("cores") else past.own),
        gpu_memory_bytes=advise_gpu_memory(gpu_samples, question, rounding),
        gpus=_usual(np.where(np.isnan(latest["gpus"]), latest["gpu_peak"] > 0, latest["gpus"])),
        node_count=max(1, _usual(latest["nodes"])),
        ntasks=max(1, _usual(latest["ntasks"])),
        smallest_gpu_bytes=int(cards.min()) if len(cards) else None,
        seen=Needs(
            memory_bytes=largest(past.own, "peak"),
            runtime_seconds=largest(past.own, "runtime"),
            gpu_memory_bytes=largest(past.own, "gpu_peak"),
        ),
    )


def choose_queue(queues: list[Queue], advice: Advice, question: Question) -> Placement:
    """A queue's limits are one machine's, so a job is placed by its share on each node."""
    memory, seen, nodes = advice.memory.amount, advice.seen, advice.node_count
    total = memory or max(question.requested_memory_bytes or 0, seen.memory_bytes or 0)
    gpu_memory = advice.gpu_memory_bytes or seen.gpu_memory_bytes
    needs = Needs(
        memory_bytes=total / nodes,
        runtime_seconds=advice.runtime_seconds or seen.runtime_seconds,
        cpus=advice.cpus and advice.cpus / nodes,
        gpu_memory_bytes=gpu_memory if advice.gpus else None,
        gpu=advice.gpus > 0,
    )
    measured = memory is not None and advice.memory.doubt != "only_kills"
    return place(queues, needs, advised=measured)


def advise_runtime(past: Past, question: Question, *, family: bool = False) -> int | None:
    """Always at a confidence: few runners retry a task that ran out of time."""
    samples = past.samples("runtime", question, family=family)
    if samples is None or len(samples.values) < FEWEST_TASKS:
        return None
    outlooks = samples.forecasts(question)
    seconds = max(outlook.bound(question.confidence, RUNTIME_PAD) for outlook in outlooks)
    kill = past.lower_bound("runtime", question, family=family)
    return MINUTES.whole(max(seconds, kill.ask + 1 if kill else 0))


def _advise_cpus(history: History) -> int | None:
    """Too few cores slow a task and do not kill it, so nine tasks in ten will do.

    Mean use falls with the cores given, so following it would shrink them round after round. A
    task that kept more than half of its cores busy therefore keeps them.
    """
    measured = history["succeeded"] & ~history["older"] & (history["cores"] >= 0)
    if measured.sum() < FEWEST_TASKS:
        return None
    used, given = history["cores"][measured], history["requested_cores"][measured]
    keeps = (used > 1 + SPARE_CORE) & (2 * used > given)
    wanted = np.sort(np.where(keeps, np.maximum(given, used - SPARE_CORE), used - SPARE_CORE))
    return max(1, math.ceil(wanted[math.ceil(0.9 * len(wanted)) - 1]))


def advise_gpu_memory(
    samples: Samples | None, question: Question, rounding: Rounding
) -> int | None:
    if samples is None or len(samples.values) < FEWEST_TASKS:
        return None
    outlooks = samples.forecasts(question)
    amount = rounding.whole(max(one.bound(question.confidence, MEMORY_PAD) for one in outlooks))
    # Some frameworks fill whatever card they get; a margin on top would always call for a larger.
    cards = np.unique(samples.rows["gpu_card"])
    smaller = map(int, cards[cards < amount])
    return next((card for card in smaller if has_sufficed(card, samples, outlooks[0])), amount)


def _usual(counts: Floats) -> int:
    """The median of those that are known, or 0."""
    known = np.sort(counts[~np.isnan(counts)])
    return math.ceil(known[len(known) // 2]) if len(known) else 0
