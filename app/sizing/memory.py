"""How much memory to request, and on what grounds."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from app.model.history import History
from app.sizing.decision import AtLeast, AtMost, Limit, Rounding, Rule, decide
from app.sizing.history import Estimate, Past, Question, Samples, largest, measured
from app.sizing.kills import LowerBound
from app.sizing.policy import POLICY

# Why an amount is an estimate, with no confidence claimed.
Doubt = Literal[
    "family", "few_tasks", "only_kills", "far", "test_run", "rough", "unmeasured", "outlier"
]
Estimator = Callable[[Samples, Question, Rounding], Estimate]


class MemoryAdvice(NamedTuple):
    amount: int | None
    decided_by: Rule | None = None
    samples: Samples | None = None
    kill: LowerBound | None = None
    doubt: Doubt | None = None
    without_request: int | None = None  # set where the own request is kept


def too_short(history: History, question: Question) -> bool:
    return int(measured(history, "peak").sum()) < question.fewest_tasks


def estimate_memory(samples: Samples, question: Question, rounding: Rounding) -> Estimate:
    if question.risks_misses:
        return samples.least_waste(question, rounding.up)
    return samples.bound(question, POLICY.memory_pad)


def advise_memory(
    past: Past, question: Question, rounding: Rounding, estimator: Estimator = estimate_memory
) -> MemoryAdvice:
    request = question.requested_memory_bytes or past.own_request.memory_bytes
    own, kill = past.samples("peak", question), past.lower_bound("peak", question)
    samples, doubt = _grounds(past, own, question, request)
    if doubt == "only_kills" and kill is None:
        return MemoryAdvice(None, samples=own)

    limits: list[Limit]
    if samples is None:
        estimate, outlier = Estimate(0, 0), 0.0
        limits = [AtLeast("few_tasks", POLICY.rough_factor * largest(past.own, "peak"))]
    else:
        estimate = estimator(samples, question, rounding)
        outlier = _outlier_to_cover(samples, question)
        limits = _from_samples(past, samples, estimate.amount, question, doubt, request)
    # The history's request was not made with a larger input in mind.
    is_like = own is None or own.growth(question) <= 1 + POLICY.like
    fits = (question.requested_memory_bytes or is_like) and _suffices(request, own, estimate, doubt)
    earlier = past.own_request.memory_bytes
    fitted = earlier > request and is_like and _suffices(earlier, own, estimate, doubt)
    limits += [
        AtLeast("no_retry", 0 if question.can_retry else POLICY.no_retry_memory * request),
        AtLeast("own_request", request if doubt not in (None, "few_tasks") else 0),
        AtMost("filled_limit", None if doubt or own is None else _filled_limit(own, question)),
        AtMost("past_request", earlier if fitted else None),
        AtMost("own_request", request if fits else None),
        AtLeast("outlier", outlier),
        *kill_limits(kill, request, question),
    ]
    amount, rule = decide(limits, rounding)
    without = None
    if rule == "own_request":
        without = decide((one for one in limits if one.rule != rule), rounding).amount
    doubt = doubt or ("outlier" if outlier else None)
    return MemoryAdvice(amount, rule, samples or own, kill, doubt, without)


def kill_limits(kill: LowerBound | None, request: float, question: Question) -> list[Limit]:
    """Work that was killed below its own request goes back to it before it goes above it."""
    if kill is None:
        return []
    is_untried = not kill.is_measured and request > kill.limit
    if is_untried and (kill.ask >= request or not question.can_retry):
        return [AtLeast("own_request", request)]
    return [AtLeast("kill", kill.ask + 1)]


def _grounds(
    past: Past, own: Samples | None, question: Question, request: float
) -> tuple[Samples | None, Doubt | None]:
    """The tasks to forecast from, and why they may mislead."""
    if own is not None and (len(own.values) >= question.fewest_tasks or request):
        return own, _doubt(own, question, request)
    family = past.samples("peak", question, family=True)
    if family is None or family.rough or len(family.values) < question.fewest_tasks:
        return None, "only_kills"
    # Another recipe and a far larger input would be one guess on top of another.
    return (family, "family") if family.growth(question) <= POLICY.unlike else (None, "only_kills")


def _doubt(samples: Samples, question: Question, request: float) -> Doubt | None:
    if samples.rough:
        return "unmeasured" if np.median(samples.values) < POLICY.startup_peak else "rough"
    if samples.growth(question) > POLICY.far:
        return "far"
    if samples.axis is None and _is_test_run(samples, question, request):
        return "test_run"
    return "few_tasks" if len(samples.values) < question.fewest_tasks else None


def _is_test_run(samples: Samples, question: Question, request: float) -> bool:
    """With no sizes to compare, whether the history looks like a trial and the question not."""
    rows, peak = samples.rows, samples.largest
    size = largest(rows, samples.size_column) if samples.size_column else math.nan
    if samples.size_column == "read_size" and (question.input_bytes or 0) > POLICY.far * size:
        return True
    seconds = largest(rows, "runtime") or math.nan
    if size >= POLICY.real_input or seconds >= POLICY.real_seconds:
        return False
    small = size < POLICY.test_input or seconds < POLICY.test_seconds
    # A test profile caps requests, so a real run asks for more than any of its tasks did.
    capped = seconds > 0 and request > POLICY.unlike * largest(rows, "own_memory") > 0
    generous = request >= max(POLICY.test_request, POLICY.wild * peak)
    return bool(generous and (capped or (small and peak < POLICY.test_peak)))


def _from_samples(
    past: Past,
    samples: Samples,
    forecast: float,
    question: Question,
    doubt: Doubt | None,
    request: float,
) -> list[Limit]:
    limits: list[Limit] = [AtLeast("forecast", forecast)]
    if not question.can_retry:
        limits.append(AtLeast("no_retry", POLICY.no_retry_factor * forecast))
    if doubt == "family":
        factor = 1 if question.risks_misses else POLICY.family_factor
        limits = [AtLeast("family", factor * max(forecast, largest(past.own, "peak") + 1))]
    elif doubt == "rough":
        limits.append(AtLeast("rough_peaks", POLICY.rough_factor * forecast))
    elif doubt == "unmeasured" and not request:
        limits.append(AtLeast("rough_peaks", POLICY.unmeasured_memory))
    elif doubt == "few_tasks" and not (question.can_retry and samples.runs_agree):
        # Half of the way, in ratio, from the request to what the tasks used.
        expected = samples.largest * samples.growth(question)
        limits.append(AtLeast("few_tasks", math.sqrt(expected * request)))
    return limits


def _suffices(request: float, own: Samples | None, estimate: Estimate, doubt: Doubt | None) -> bool:
    """Whether nothing about this very work shows that it needs more than this request."""
    if own is None:
        return True
    # Growth often levels off past the sizes seen, and whoever chose the request may know that.
    if doubt and len(own.values) < POLICY.many_tasks:
        return own.largest <= request
    return own.fitted(request, "own_memory") and estimate.low <= request


def _filled_limit(samples: Samples, question: Question) -> float | None:
    """Where peaks fill any limit, the highest that an input of this size has succeeded under."""
    if not samples.fills_limit:
        return None
    limits, sizes = samples.rows["memory_limit"], samples.sizes
    next_up = sizes[sizes >= min(samples.size(question), sizes.max())].min()
    enough = np.where(np.isnan(limits), samples.values, limits)[sizes <= next_up].max()
    return float(enough) * samples.growth(question)


def _outlier_to_cover(samples: Samples, question: Question) -> float:
    """A peak above all others that may be real, and that is not rare enough to risk. Or 0."""
    tasks, outliers = len(samples.values), samples.outliers
    if not len(outliers) or question.risks_misses or tasks * (1 - question.confidence) >= 1:
        return 0
    peaks, limits = outliers["peak"], outliers["memory_limit"]
    possible = (peaks <= limits) | (np.isnan(limits) & (tasks < POLICY.many_tasks))
    high = peaks[possible & (peaks > POLICY.unlike * samples.largest)]
    return float((1 + POLICY.like) * high.max(initial=0))
