"""A recipe's advice for a ladder of input sizes, from which config is written."""

from __future__ import annotations

from typing import NamedTuple

from app.sizing.advice import Advice, advise, advise_gpu_memory, advise_runtime, choose_queue
from app.sizing.curve import Curve
from app.sizing.history import Axis, Question, with_size
from app.sizing.memory import Doubt, MemoryAdvice, advise_memory
from app.sizing.recommendation import Advisor, Recommendation

# With these, history says less about the need than a pipeline's own request does.
_TOO_WEAK: tuple[Doubt, ...] = ("family", "only_kills", "test_run", "unmeasured")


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
    keep_request = _too_weak(unknown.memory, question)
    samples = past.samples("peak", with_size(question, axis, 0))
    if keep_request or samples is None or samples.axis is None or not samples.sizes.max():
        only = advisor.describe(unknown, blind)
        return StepTable(advisor.recipe, None, [], only, only, keep_request)

    curve = Curve(samples, question, rounding)
    sizes = [*curve.step_ends(past.kills("peak")), curve.knots[-1]]
    questions = [with_size(question, axis, size) for size in sizes]
    rungs = _climb(advisor, unknown, curve, questions)
    queues = [choose_queue(advisor.queues, advice, blind).queue for advice in rungs]
    steps = [
        Step(sizes[index], advisor.describe(rungs[index], questions[index]))
        for index in _distinct(rungs[:-1], queues)
    ]
    # An input of unknown size may be larger than any so far, so allow it twice the largest.
    twice = rungs[sum(size < 2 * samples.sizes.max() for size in sizes[:-1])]
    safe = advisor.describe(_at_least(unknown, twice), blind)
    beyond = advisor.describe(rungs[-1], questions[-1])
    return StepTable(advisor.recipe, axis, steps, safe, beyond, keep_request)


def one_size_table(advisor: Advisor, question: Question) -> StepTable:
    """The advice for the size in `question`, whatever the real input is."""
    blind = advise_memory(advisor.past, with_size(question, "bytes", None), advisor.rounding)
    advice = advisor.recommend(question)
    return StepTable(advisor.recipe, None, [], advice, advice, _too_weak(blind, question))


def _climb(advisor: Advisor, base: Advice, curve: Curve, questions: list[Question]) -> list[Advice]:
    """The advice for each size, raised to that for every smaller one."""
    past, rounding = advisor.past, advisor.rounding
    # Time limits are generous anyway, so below the largest input every other knot will do.
    timed = iter(sorted({*curve.knots[-4::-2], *curve.knots[-4:]}))
    rungs: list[Advice] = []
    reach = -1
    for question in questions:
        memory = advise_memory(past, question, rounding, curve.estimate)
        if question.sizes[curve.axis] > reach:
            top = with_size(question, curve.axis, reach := next(timed))
            base = base._replace(
                runtime_seconds=advise_runtime(past, top, base.cores, memory.doubt),
                gpu_memory_bytes=advise_gpu_memory(past, top, rounding),
            )
        advice = base._replace(memory=memory)
        rungs.append(_at_least(advice, rungs[-1]) if rungs else advice)
    return rungs


def _too_weak(advice: MemoryAdvice, question: Question) -> bool:
    if advice.doubt == "few_tasks" and advice.samples is not None:
        return not (question.requested_memory_bytes or advice.samples.runs_agree)
    return advice.amount is None or advice.doubt in _TOO_WEAK


def _at_least(advice: Advice, other: Advice) -> Advice:
    def larger(mine: int | None, theirs: int | None) -> int | None:
        return max(mine or 0, theirs or 0) or None

    winner = max(advice.memory, other.memory, key=lambda memory: memory.amount or 0)
    return advice._replace(
        memory=advice.memory._replace(amount=winner.amount, decided_by=winner.decided_by),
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
