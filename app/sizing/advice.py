"""What to request for one task, from its recipe's history."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from app.model.history import History
from app.model.queues import SPARE_CORE, Queue
from app.model.task import MIB
from app.sizing.forecast import Forecast, forecast
from app.sizing.history import FEWEST_TASKS, Question, Samples, count_known, largest, select
from app.sizing.kills import LowerBound, memory_bound, runtime_bound
from app.sizing.queues import Needs, Placement, place
from app.sizing.trend import Floats

# Small tasks vary by tens of megabytes, and short ones by a minute, whatever their usual level.
MEMORY_PAD = 24 * MIB
RUNTIME_PAD = 60.0
# Other recipes of a family have other parameters, which no residual of theirs can show.
FAMILY_MARGIN = 1.25
FAMILY_REACH = 2  # times the family's largest input
_LARGEST = 2**53


class Rounding(NamedTuple):
    floor: int = 64 * MIB
    step: int = 16 * MIB

    def up(self, amounts: Floats) -> Floats:
        return np.asarray(np.maximum(np.ceil(amounts / self.step) * self.step, self.floor))

    def whole(self, amount: float) -> int:
        return min(max(math.ceil(amount / self.step) * self.step, self.floor), _LARGEST)


MINUTES = Rounding(floor=60, step=60)


class Past(NamedTuple):
    """What is known before a task. The family's history is needed only if `own` is too short."""

    own: History
    family: History | None = None


class MemoryAdvice(NamedTuple):
    amount: int | None
    samples: Samples | None
    kill: LowerBound | None
    from_family: bool = False
    instead_of: int | None = None  # our own figure, where the caller's request is kept


class Advice(NamedTuple):
    memory: MemoryAdvice
    runtime_seconds: int | None
    cpus: int | None
    gpu_memory_bytes: int | None
    gpus: int
    seen: Needs = Needs()  # the most that the recipe has used, for where there is no advice


def too_short(history: History, question: Question) -> bool:
    return count_known(history, "peak") < question.fewest_tasks


def advise(past: Past, question: Question, rounding: Rounding) -> Advice:
    memory = advise_memory(past, question, rounding)
    fallback = past.family if memory.from_family and past.family is not None else past.own

    def history(column: str) -> History:
        return past.own if count_known(past.own, column) >= FEWEST_TASKS else fallback

    return Advice(
        memory,
        advise_runtime(history("runtime"), question),
        _advise_cpus(history("cores")),
        _advise_gpu_memory(history("gpu_peak"), question, rounding),
        _usual_gpus(past.own if len(past.own) else fallback),
        Needs(
            memory_bytes=largest(past.own, "peak"),
            runtime_seconds=largest(past.own, "runtime"),
            gpu_memory_bytes=largest(past.own, "gpu_peak"),
        ),
    )


def choose_queue(queues: list[Queue], advice: Advice, question: Question) -> Placement:
    memory, kill = advice.memory.amount, advice.memory.kill
    seen = advice.seen
    gpu_memory = advice.gpu_memory_bytes or seen.gpu_memory_bytes
    known = (question.requested_memory_bytes, seen.memory_bytes, kill.limit + 1 if kill else None)
    needs = Needs(
        memory_bytes=memory or max(filter(None, known), default=None),
        runtime_seconds=advice.runtime_seconds or seen.runtime_seconds,
        cpus=advice.cpus,
        gpu_memory_bytes=gpu_memory if advice.gpus else None,
        gpu=advice.gpus > 0,
    )
    return place(queues, needs, advised=memory is not None)


def advise_memory(past: Past, question: Question, rounding: Rounding) -> MemoryAdvice:
    samples, kill = select(past.own, "peak", question), memory_bound(past.own, question)
    from_family = False
    if past.family is not None and too_short(past.own, question):
        related = select(past.family, "peak", question)
        if related is not None and _can_stand_in(related, question):
            kills = filter(None, (kill, memory_bound(past.family, question)))
            kill = max(kills, key=lambda bound: bound.ask, default=None)
            samples, from_family = related, True
    if samples is None or len(samples.values) < question.fewest_tasks:
        return MemoryAdvice(None, samples, kill)

    if question.strategy == "least_waste":
        costs = np.nan_to_num(samples.rows["runtime"], nan=_usual(samples.rows["runtime"])) + 1
        outlook = forecast(samples.sizes, samples.values, samples.size, retry_costs=costs)
        needed = outlook.least_waste(rounding.up)
    else:
        outlook = forecast(samples.sizes, samples.values, samples.size)
        needed = outlook.bound(question.confidence, MEMORY_PAD)
        if from_family:
            needed = FAMILY_MARGIN * max(needed, largest(past.own, "peak"))
    too_little = max(kill.ask if kill else 0, largest(past.own, "peak") if from_family else 0)
    amount = rounding.whole(max(needed, too_little + 1))

    request = question.requested_memory_bytes or 0
    # A family is too weak a ground for lowering a request, unless a miss is retried.
    undercut = from_family and question.strategy == "confidence" and amount < request
    if undercut or (too_little < request < amount and has_sufficed(request, samples, outlook)):
        return MemoryAdvice(request, samples, kill, from_family, instead_of=amount)
    return MemoryAdvice(amount, samples, kill, from_family)


def has_sufficed(amount: float, samples: Samples, outlook: Forecast) -> bool:
    """Whether an amount was enough for every past task, and may well be for this one.

    It takes seven outcomes in eight to overrule it, because growth often levels off past the
    sizes seen, and whoever chose the amount may know that.
    """
    return bool(samples.values.max() <= amount and outlook.outcome(0.125) <= amount)


def _can_stand_in(family: Samples, question: Question) -> bool:
    """Another recipe and a far larger input would be one guess on top of another."""
    in_reach = family.size <= FAMILY_REACH * family.sizes.max()
    return bool(in_reach) and len(family.values) >= question.fewest_tasks


def advise_runtime(history: History, question: Question) -> int | None:
    """Always at a confidence: few runners retry a task that ran out of time."""
    samples = select(history, "runtime", question)
    if samples is None or len(samples.values) < FEWEST_TASKS:
        return None
    # Under a second, run time is the clock's noise.
    outlook = forecast(samples.sizes, np.maximum(samples.values, 1), samples.size)
    seconds = outlook.bound(question.confidence, RUNTIME_PAD)
    kill = runtime_bound(history, question)
    return MINUTES.whole(max(seconds, kill.ask + 1 if kill else 0))


def _advise_cpus(history: History) -> int | None:
    """Too few cores slow a task and do not kill it, so nine tasks in ten will do."""
    cores = np.sort(history["cores"][history["succeeded"] & (history["cores"] >= 0)])
    if len(cores) < FEWEST_TASKS:
        return None
    return max(1, math.ceil(cores[math.ceil(0.9 * len(cores)) - 1] - SPARE_CORE))


def _advise_gpu_memory(history: History, question: Question, rounding: Rounding) -> int | None:
    samples = select(history, "gpu_peak", question)
    if samples is None or len(samples.values) < FEWEST_TASKS:
        return None
    outlook = forecast(samples.sizes, samples.values, samples.size)
    amount = rounding.whole(outlook.bound(question.confidence, MEMORY_PAD))
    # Some frameworks fill whatever card they get; a margin on top would always call for a larger.
    cards = np.unique(samples.rows["gpu_card"])
    proven = (int(card) for card in cards[cards < amount] if has_sufficed(card, samples, outlook))
    return next(proven, amount)


def _usual_gpus(history: History) -> int:
    """As many as most of the latest tasks held."""
    latest = history[-20:]
    held = np.sort(np.where(np.isnan(latest["gpus"]), latest["gpu_peak"] > 0, latest["gpus"]))
    return math.ceil(held[len(held) // 2]) if len(held) else 0


def _usual(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else 0.0
