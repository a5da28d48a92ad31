"""A recipe's advice for a ladder of input sizes, from which config is written."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from app.sizing.advice import Advice, advise, advise_gpu_memory, advise_runtime, choose_queue
from app.sizing.history import Axis, Past, Question
from app.sizing.memory import FAR, Doubt, Rounding, advise_memory
from app.sizing.recommendation import Advisor, Recommendation

_STEPS_TO_DOUBLE = 2
_STEPS_THAT_SHARE_A_TIME = 2  # time limits are generous anyway
_MOST_STEPS = 28
# With these, history says less about the need than a pipeline's own request does.
_TOO_WEAK: tuple[Doubt, ...] = ("family", "only_kills", "test_sized", "unmeasured")


class Step(NamedTuple):
    input_max: int
    advice: Recommendation  # holds for every input up to and including `input_max`


class StepTable(NamedTuple):
    """Without a history of sizes there are no steps, and `unknown` is the recipe's one number."""

    recipe: str
    axis: Axis | None  # bytes are always declared ones
    steps: list[Step]  # no amount falls from one to the next
    unknown: Recommendation  # its evidence describes the whole history
    beyond: Recommendation  # for any size past the last step
    keep_request: bool  # config that overrides a pipeline's own request should leave this alone

    def at(self, size: int | None) -> Recommendation:
        if size is None:
            return self.unknown
        return next((step.advice for step in self.steps if size <= step.input_max), self.beyond)


def step_table(advisor: Advisor, question: Question, axis: Axis = "bytes") -> StepTable:
    """The sizes in `question` are ignored. The advisor must have been read for `axis`."""
    past, rounding, blind = advisor.past, advisor.rounding, with_size(question, axis, None)
    unknown = advise(past, blind, rounding)
    keep_request = _too_weak(unknown.memory.amount, unknown.memory.doubt)
    sizes = [] if keep_request else ladder(past, question, axis)
    if not sizes:
        only = advisor.describe(unknown, blind)
        return StepTable(advisor.recipe, None, [], only, only, keep_request)

    def sized(size: int) -> Question:
        return with_size(question, axis, size)

    rungs = _climb(advisor, unknown, [sized(size) for size in (*sizes, 2 * sizes[-1])])
    queues = [choose_queue(advisor.queues, advice, blind).queue for advice in rungs]
    steps = [
        Step(sizes[index], advisor.describe(rungs[index], sized(sizes[index])))
        for index in _distinct(rungs[:-1], queues)
    ]
    # An input of unknown size may be larger than any so far, so allow it twice the largest.
    roomy = rungs[sum(size < 2 * sizes[-1] / FAR for size in sizes)]
    safe = advisor.describe(_at_least(unknown, roomy), blind)
    beyond = advisor.describe(rungs[-1], sized(2 * sizes[-1]))
    return StepTable(advisor.recipe, axis, steps, safe, beyond, keep_request)


def one_size_table(advisor: Advisor, question: Question) -> StepTable:
    """The advice for the size in `question`, whatever the real input is."""
    blind = advise_memory(advisor.past, with_size(question, "bytes", None), advisor.rounding)
    advice = advisor.recommend(question)
    return StepTable(advisor.recipe, None, [], advice, advice, _too_weak(blind.amount, blind.doubt))


def _climb(advisor: Advisor, base: Advice, questions: list[Question]) -> list[Advice]:
    """The advice for each size, raised to that for every smaller one."""
    past, rounding = advisor.past, advisor.rounding
    rungs: list[Advice] = []
    seconds = None
    for index, question in enumerate(questions):
        if index % _STEPS_THAT_SHARE_A_TIME == 0:
            last = min(index + _STEPS_THAT_SHARE_A_TIME, len(questions)) - 1
            seconds = advise_runtime(past, questions[last])
        advice = base._replace(
            memory=advise_memory(past, question, rounding),
            runtime_seconds=seconds,
            gpu_memory_bytes=advise_gpu_memory(
                past.samples("gpu_peak", question), question, rounding
            ),
        )
        rungs.append(_at_least(advice, rungs[-1]) if rungs else advice)
    return rungs


class MemorySteps:
    """The memory of `step_table`, worked out only as far up the ladder as it is asked for."""

    def __init__(self, past: Past, question: Question, rounding: Rounding) -> None:
        self._past, self._question, self._rounding = past, question, rounding
        self._blind = advise_memory(past, with_size(question, "bytes", None), rounding)
        self._sizes = ladder(past, question, "bytes")
        self._amounts: list[int] = []

    def at(self, size: float | None) -> int | None:
        """None where config would leave the recipe alone."""
        blind, sizes = self._blind.amount, self._sizes
        if blind is None or _too_weak(blind, self._blind.doubt):
            return None
        if not sizes:
            return blind
        if size is None:
            return max(blind, self.at(2 * sizes[-1] / FAR) or 0)
        wanted = [*sizes, 2 * sizes[-1]][: 1 + sum(top < size for top in sizes)]
        for top in wanted[len(self._amounts) :]:
            question = with_size(self._question, "bytes", top)
            self._amounts.append(advise_memory(self._past, question, self._rounding).amount or 0)
        return max(self._amounts[: len(wanted)])


def ladder(past: Past, question: Question, axis: Axis) -> list[int]:
    """Sizes from the smallest seen up to where no confidence is claimed. Empty without sizes."""
    samples = past.samples("peak", with_size(question, axis, 0))
    if samples is None or samples.axis is None or not samples.sizes.max():
        return []
    top = math.floor(_STEPS_TO_DOUBLE * math.log2(FAR * samples.sizes.max()))
    bottom = math.ceil(_STEPS_TO_DOUBLE * math.log2(max(samples.sizes.min(), 1)))
    # Where sizes span too many steps, the smallest inputs get wider ones.
    fine = max(bottom, top - _MOST_STEPS)
    powers = [*range(bottom, fine, 4 * _STEPS_TO_DOUBLE), *range(fine, top + 1)]
    return sorted({math.floor(2 ** (power / _STEPS_TO_DOUBLE)) for power in powers})


def with_size(question: Question, axis: Axis, size: int | None) -> Question:
    if axis == "bases":
        return replace(question, input_bytes=None, input_bases=size)
    return replace(question, input_bytes=size, input_bases=None)


def _too_weak(amount: int | None, doubt: Doubt | None) -> bool:
    return amount is None or doubt in _TOO_WEAK


def _at_least(advice: Advice, other: Advice) -> Advice:
    def larger(mine: int | None, theirs: int | None) -> int | None:
        return max(mine or 0, theirs or 0) or None

    return advice._replace(
        memory=advice.memory._replace(amount=larger(advice.memory.amount, other.memory.amount)),
        runtime_seconds=larger(advice.runtime_seconds, other.runtime_seconds),
        gpu_memory_bytes=larger(advice.gpu_memory_bytes, other.gpu_memory_bytes),
    )


def _distinct(rungs: list[Advice], queues: list[str | None]) -> list[int]:
    """Drop each step whose successor has the same memory and queue and not twice the time."""
    kept = [len(rungs) - 1]
    for index in reversed(range(len(rungs) - 1)):
        mine, above = rungs[index], rungs[kept[-1]]
        same = (mine.memory.amount, queues[index]) == (above.memory.amount, queues[kept[-1]])
        if not same or 2 * (mine.runtime_seconds or 0) < (above.runtime_seconds or 0):
            kept.append(index)
    return kept[::-1]
