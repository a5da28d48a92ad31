"""How much memory to request, and on what grounds."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from app.model.history import History
from app.model.task import MIB
from app.sizing.forecast import FURTHEST_GROWTH, Forecast
from app.sizing.history import Past, Question, Samples, best_known, count_known, largest
from app.sizing.kills import LowerBound
from app.sizing.screening import UNLIKE, spans_several_runs
from app.sizing.trend import Floats

# Small tasks vary by tens of megabytes, whatever their usual level.
MEMORY_PAD = 24 * MIB
# Other recipes of a family have other parameters, which no residual of theirs can show.
FAMILY_MARGIN = 1.25
FAMILY_REACH = 2  # times the family's largest input
FAR = 8  # times the largest input, past which no confidence is claimed
ROUGH_MARGIN = 2
# A sampled peak below this was taken before the program had begun its work.
_STARTUP_PEAK = 32 * MIB
_UNMEASURED_MEMORY = 1024 * MIB
_TEST_INPUT, _TEST_SECONDS, _TEST_PEAK = 32 * MIB, 60, 512 * MIB
_TEST_REQUEST = 16  # times the largest peak
_TASKS_TO_OVERRULE = 10  # a request for a far larger input, or a wild peak
_LARGEST = 2**53

# Why an amount is an estimate, with no confidence claimed.
Doubt = Literal[
    "family", "few_tasks", "only_kills", "far", "test_sized", "rough", "unmeasured", "outlier"
]


class Rounding(NamedTuple):
    floor: int = 64 * MIB
    step: int = 16 * MIB

    def up(self, amounts: Floats) -> Floats:
        return np.asarray(np.maximum(np.ceil(amounts / self.step) * self.step, self.floor))

    def whole(self, amount: float) -> int:
        return min(max(math.ceil(amount / self.step) * self.step, self.floor), _LARGEST)


class MemoryAdvice(NamedTuple):
    amount: int | None
    samples: Samples | None = None
    kill: LowerBound | None = None
    doubt: Doubt | None = None
    instead_of: int | None = None  # our own figure, where the caller's request is kept
    fills_limit: bool = False  # held at a limit that the peaks fill


def too_short(history: History, question: Question) -> bool:
    return count_known(history, "peak") < question.fewest_tasks


def advise_memory(past: Past, question: Question, rounding: Rounding) -> MemoryAdvice:
    samples, kill = past.samples("peak", question), past.lower_bound("peak", question)
    request = question.requested_memory_bytes or 0
    if samples is not None and len(samples.values) >= question.fewest_tasks:
        return _from_own_tasks(samples, kill, question, rounding)
    if samples is not None and request:
        return _from_request(samples, kill, question, rounding)
    related = past.samples("peak", question, family=True)
    if related is not None and _can_stand_in(related, question):
        return _from_family(past, related, kill, question, rounding)
    if kill is None:
        return MemoryAdvice(None, samples)
    needed = max(kill.ask + 1, ROUGH_MARGIN * largest(past.own, "peak"), request)
    return MemoryAdvice(rounding.whole(needed), samples, kill, "only_kills")


def _from_own_tasks(
    samples: Samples, kill: LowerBound | None, question: Question, rounding: Rounding
) -> MemoryAdvice:
    needed, outlook = _forecast_need(samples, question, rounding)
    doubt = _doubt(samples, question)
    if doubt == "rough":
        needed *= ROUGH_MARGIN
    if doubt in ("far", "unmeasured") and not question.requested_memory_bytes:
        # What the recipe has been given before is the best stand-in for the caller's request.
        fallback = _UNMEASURED_MEMORY if doubt == "unmeasured" else 0
        needed = max(needed, largest(samples.rows, "memory_limit") or fallback)

    proven = _proven_limit(samples, question) if doubt is None else math.inf
    too_little = kill.ask if kill else 0
    if outlier := _outlier_to_cover(samples, question):
        too_little, doubt = max(too_little, outlier), doubt or "outlier"
    amount = rounding.whole(max(min(needed, proven), too_little + 1))
    advice = MemoryAdvice(amount, samples, kill, doubt, fills_limit=too_little < proven < math.inf)

    request = question.requested_memory_bytes or 0
    sufficed = too_little < request < amount and has_sufficed(request, samples, outlook)
    if doubt == "far" and len(samples.values) < _TASKS_TO_OVERRULE:
        sufficed = max(too_little + 1, samples.values.max()) <= request
    keep = sufficed or (doubt is not None and request > amount)
    return advice._replace(amount=request, instead_of=amount) if keep else advice


def _from_request(
    samples: Samples, kill: LowerBound | None, question: Question, rounding: Rounding
) -> MemoryAdvice:
    """With one or two tasks, go half of the way, in ratio, from the request to what they used."""
    request, too_little = question.requested_memory_bytes or 0, kill.ask if kill else 0
    peak = float(samples.values.max())
    expected = peak * min(samples.growth(question), FURTHEST_GROWTH)
    doubt = _doubt(samples, question)
    needed = max(math.sqrt(expected * request), FAMILY_MARGIN * expected + MEMORY_PAD)
    amount = rounding.whole(max(needed, too_little + 1))
    if max(peak, too_little + 1) <= request and (doubt or request < amount):
        return MemoryAdvice(request, samples, kill, doubt or "few_tasks", instead_of=amount)
    return MemoryAdvice(amount, samples, kill, doubt or "few_tasks")


def _from_family(
    past: Past, related: Samples, kill: LowerBound | None, question: Question, rounding: Rounding
) -> MemoryAdvice:
    kills = filter(None, (kill, past.lower_bound("peak", question, family=True)))
    kill = max(kills, key=lambda bound: bound.ask, default=None)
    needed = max(_forecast_need(related, question, rounding)[0], largest(past.own, "peak") + 1)
    cautious = question.strategy == "confidence"
    needed *= FAMILY_MARGIN if cautious else 1
    amount = rounding.whole(max(needed, kill.ask + 1 if kill else 0))
    # A family is too weak a ground for lowering a request, unless a miss is retried.
    if cautious and amount < (request := question.requested_memory_bytes or 0):
        return MemoryAdvice(request, related, kill, "family", instead_of=amount)
    return MemoryAdvice(amount, related, kill, "family")


def _can_stand_in(family: Samples, question: Question) -> bool:
    """Another recipe and a far larger input would be one guess on top of another."""
    in_reach = family.growth(question) <= FAMILY_REACH
    return in_reach and not family.rough and len(family.values) >= question.fewest_tasks


def _forecast_need(
    samples: Samples, question: Question, rounding: Rounding
) -> tuple[float, Forecast]:
    if question.strategy == "least_waste":
        outlooks = samples.forecasts(question, retried=True)
        needs = [outlook.least_waste(rounding.up) for outlook in outlooks]
    else:
        outlooks = samples.forecasts(question)
        needs = [outlook.bound(question.confidence, MEMORY_PAD) for outlook in outlooks]
    return max(needs), outlooks[needs.index(max(needs))]


def has_sufficed(amount: float, samples: Samples, outlook: Forecast) -> bool:
    """Whether an amount was enough for every past task, and may well be for this one.

    It takes seven outcomes in eight to overrule it, because growth often levels off past the
    sizes seen, and whoever chose the amount may know that.
    """
    return bool(samples.values.max() <= amount and outlook.outcome(0.125) <= amount)


def _doubt(samples: Samples, question: Question) -> Doubt | None:
    if samples.rough:
        return "unmeasured" if np.median(samples.values) < _STARTUP_PEAK else "rough"
    if samples.growth(question) > FAR:
        return "far"
    return "test_sized" if samples.axis is None and _test_sized(samples, question) else None


def _test_sized(samples: Samples, question: Question) -> bool:
    """With no sizes to compare, whether the history looks like a trial and the question not."""
    rows, peak = samples.rows, samples.values.max()
    column = best_known(rows)
    size = largest(rows, column) if column else math.nan
    if column == "read_size" and (question.input_bytes or 0) > FAR * size:
        return True
    small = size < _TEST_INPUT or 0 < largest(rows, "runtime") < _TEST_SECONDS
    lavish = (question.requested_memory_bytes or 0) > _TEST_REQUEST * peak
    return bool(small and lavish and peak < _TEST_PEAK and not spans_several_runs(rows["run"]))


def _proven_limit(samples: Samples, question: Question) -> float:
    """Where peaks fill any limit, the highest that an input of this size has succeeded under."""
    if not samples.fills_limit:
        return math.inf
    limits, sizes = samples.rows["memory_limit"], samples.sizes
    next_up = sizes[sizes >= min(samples.size(question), sizes.max())].min()
    enough = np.where(np.isnan(limits), samples.values, limits)[sizes <= next_up].max()
    return float(enough) * samples.growth(question)


def _outlier_to_cover(samples: Samples, question: Question) -> float:
    """A peak above all others that may be real, and that is not rare enough to risk. Or 0."""
    tasks, outliers = len(samples.values), samples.outliers
    if not len(outliers) or question.strategy == "least_waste":
        return 0
    if tasks * (1 - question.confidence) >= 1:
        return 0
    peaks, limits = outliers["peak"], outliers["memory_limit"]
    possible = (peaks <= limits) | (np.isnan(limits) & (tasks < _TASKS_TO_OVERRULE))
    return float(1.1 * peaks[possible & (peaks > UNLIKE * samples.values.max())].max(initial=0))
