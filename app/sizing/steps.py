"""A recipe's advice for a ladder of input sizes, from which config is written."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from app.model.queues import Queue
from app.sizing import decision
from app.sizing.decision import Advice, Doubt, MemoryAdvice, Rounding
from app.sizing.history import Estimate, OwnRequest, Question, Samples, with_size
from app.sizing.kills import Kill
from app.sizing.policy import POLICY
from app.sizing.recommendation import Advisor, Amounts, Recommendation

# With these, history says less about the need than a pipeline's own request does.
_TOO_WEAK: tuple[Doubt, ...] = ("family", "only_kills", "test_run", "unmeasured")


T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class BySize(Generic[T_co]):
    """Without steps, `unknown` and `beyond` are the same, and hold for any input."""

    steps: dict[int, T_co]  # by the most declared bytes that each holds for, smallest first
    unknown: T_co  # for an input whose size cannot be told
    beyond: T_co  # for an input past the last step

    def at(self, size: int | None) -> T_co:
        if size is None:
            return self.unknown
        return next((step for limit, step in self.steps.items() if size <= limit), self.beyond)

    @property
    def values(self) -> list[T_co]:
        return [*self.steps.values(), self.unknown, self.beyond]


@dataclass(frozen=True)
class StepTable(BySize[Amounts]):
    """No amount falls from one step to the next. Without a history of sizes there are no steps."""

    unknown: Recommendation  # its evidence describes the whole history
    keep_request: bool  # config that overrides a pipeline's own request should leave this alone
    own: OwnRequest
    can_retry: bool
    queues: Sequence[Queue]


def step_table(advisor: Advisor, question: Question, *, memory_only: bool = False) -> StepTable:
    """A question that has a size gets one request, for that size, whatever the real input is.

    Otherwise the advisor must have been read for a question in bytes.
    """
    past, rounding, blind = advisor.past, advisor.rounding, with_size(question, "bytes", None)
    memory_only = memory_only and not advisor.queues  # a queue is chosen by time and cores too
    advice = decision.advise(past, question, rounding, memory_only=memory_only)
    unsized = decision.advise_memory(past, blind, rounding) if question.sizes else advice.memory
    keep_request, own = _too_weak(unsized, question), past.own_request(question)
    rest = keep_request, own, question.can_retry, advisor.queues
    is_flat = keep_request or question.sizes
    samples = None if is_flat else past.samples("peak", with_size(question, "bytes", 0))
    if samples is None or samples.axis is None or not samples.sizes.max():
        only = advisor.describe(advice, question)
        return StepTable({}, only, only, *rest)

    curve = _Curve(samples, question, rounding)
    sizes = [*curve.step_ends(past.kills("peak"), own.memory_bytes), curve.knots[-1]]
    rungs = _climb(advisor, question, advice, curve, sizes, memory_only)
    queues = [decision.choose_queue(advisor.queues, one, blind).queue for one in rungs]
    steps = {
        sizes[index]: advisor.amounts(rungs[index], queues[index])
        for index in _distinct(rungs[:-1], queues)
    }
    # An input of unknown size may be larger than any so far, so allow it twice the largest.
    twice = rungs[int(np.searchsorted(sizes[:-1], POLICY.unlike * curve.largest))]
    safe = advisor.describe(_at_least(advice, _within(twice, own)), blind)
    return StepTable(steps, safe, advisor.amounts(rungs[-1], queues[-1]), *rest)


class _Curve:
    """Memory by input size: forecast at a few knots and interpolated, so fine steps cost little.

    It never falls. The last knot stands for every size past the table.
    """

    def __init__(self, samples: Samples, question: Question, rounding: Rounding) -> None:
        smallest, self.largest = max(int(samples.sizes.min()), 1), int(samples.sizes.max())
        sizes = (max(math.ceil(share * self.largest), smallest) for share in POLICY.knots)
        self.knots = sorted({smallest, *sizes})
        # Time limits are generous anyway, so below the largest input every other knot will do.
        self.timed = sorted({*self.knots[-4::-2], *self.knots[-4:]})
        estimates = decision.estimate_memory(samples, self.knots, question, rounding)
        amounts, lows = np.array(estimates).T

        knots = np.log(self.knots)
        between = np.exp(np.arange(knots[0], knots[-1], math.log(2) / POLICY.sizes_to_double))
        self._sizes = np.union1d(between.round(), self.knots)
        smooth, self._lows = (
            np.exp(np.interp(np.log(self._sizes), knots, np.log(one))) for one in (amounts, lows)
        )
        # A sudden rise between two knots would be smoothed away, so also cover what tasks did use.
        order = samples.sizes.argsort()
        no_larger = samples.sizes[order].searchsorted(self._sizes, side="right")
        used = np.maximum.accumulate(samples.values[order])[no_larger - 1]
        next_knot = np.minimum(np.searchsorted(self.knots, self._sizes), len(knots) - 1)
        self._amounts = np.maximum.accumulate(
            np.maximum(smooth, np.minimum(used, amounts[next_knot]))
        )

    def estimates(self, sizes: list[int]) -> list[Estimate]:
        at = self._sizes.searchsorted(sizes)
        return list(map(Estimate, self._amounts[at].tolist(), self._lows[at].tolist()))

    def step_ends(self, kills: list[Kill], request: float) -> list[int]:
        """Where time is forecast, and memory has risen enough, passes the request or a kill."""
        seen = self._sizes <= self.largest
        sizes, logs = self._sizes[seen], np.log(self._amounts[seen] / self._amounts[0])
        levels = logs // max(POLICY.finest_step, logs[-1] / POLICY.memory_levels)
        ends = {*self.timed, *sizes[:-1][levels[1:] > levels[:-1]].tolist()}
        ends.update(math.ceil(share * self.largest) for share in POLICY.further_steps)
        fits = self._lows <= request
        ends.update(self._sizes[:-1][fits[:-1] & ~fits[1:]].tolist())
        reach = [(1 - POLICY.like) * kill.bytes for kill in kills if kill.bytes > 0]
        ends.update(self._sizes[np.maximum(self._sizes.searchsorted(reach) - 1, 0)].tolist())
        return sorted(int(size) for size in ends if size <= self.knots[-2])


def _climb(
    advisor: Advisor,
    question: Question,
    base: Advice,
    curve: _Curve,
    sizes: list[int],
    memory_only: bool,
) -> list[Advice]:
    """The advice for each size, raised to that for every smaller one."""
    past, rounding = advisor.past, advisor.rounding
    timed = iter(curve.timed)
    rungs: list[Advice] = []
    reach = math.inf if memory_only else -1
    for size, estimate in zip(sizes, curve.estimates(sizes), strict=True):
        sized = with_size(question, "bytes", size)
        memory = decision.advise_memory(past, sized, rounding, estimate)
        if size > reach:
            top = with_size(question, "bytes", reach := next(timed))
            base = base._replace(
                runtime_seconds=decision.advise_runtime(past, top, base.cores, memory.doubt),
                gpu_memory_bytes=decision.advise_gpu_memory(past, top, rounding),
            )
        advice = Advice(memory, *base[1:])
        rungs.append(_at_least(advice, rungs[-1]) if rungs else advice)
    return rungs


def _too_weak(advice: MemoryAdvice, question: Question) -> bool:
    if advice.doubt == "few_tasks" and advice.samples is not None:
        return not (question.requested_memory_bytes or advice.samples.runs_agree)
    return advice.amount is None or advice.doubt in _TOO_WEAK


def _at_least(advice: Advice, other: Advice) -> Advice:
    if (other.memory.amount or 0) > (advice.memory.amount or 0):
        raised = advice.memory._replace(
            amount=other.memory.amount, decided_by=other.memory.decided_by
        )
        advice = advice._replace(memory=raised)
    if (other.runtime_seconds or 0) > (advice.runtime_seconds or 0):
        advice = advice._replace(runtime_seconds=other.runtime_seconds)
    if (other.gpu_memory_bytes or 0) > (advice.gpu_memory_bytes or 0):
        advice = advice._replace(gpu_memory_bytes=other.gpu_memory_bytes)
    return advice


def _within(advice: Advice, own: OwnRequest) -> Advice:
    """That an input may be large is no evidence that it needs more than its own request."""
    if 0 < own.memory_bytes < (advice.memory.amount or 0):
        kept = advice.memory._replace(amount=math.ceil(own.memory_bytes), decided_by="own_request")
        advice = advice._replace(memory=kept)
    if 0 < own.runtime_seconds < (advice.runtime_seconds or 0):
        advice = advice._replace(runtime_seconds=math.ceil(own.runtime_seconds))
    return advice


def _distinct(rungs: list[Advice], queues: list[str | None]) -> list[int]:
    """Drop each step whose successor has the same memory and queue and not twice the time."""
    kept = [len(rungs) - 1]
    for index in reversed(range(len(rungs) - 1)):
        mine, above = rungs[index], rungs[kept[-1]]
        same = (mine.memory.amount, queues[index]) == (above.memory.amount, queues[kept[-1]])
        if not same or POLICY.unlike * (mine.runtime_seconds or 0) < (above.runtime_seconds or 0):
            kept.append(index)
    return kept[::-1]
