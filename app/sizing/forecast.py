"""What the next task may use, as a distribution, and the amounts to ask for that follow from it.

docs/reference/method.md explains the method. Everything inside is in natural logs.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.sizing.trend import Floats, View, after_latest, between_neighbours, fit_trend, trust

_HALF_WEIGHT_AGE = 60  # in tasks
_HALF_WEIGHT_DISTANCE = 0.3  # in standard deviations of log size
_DISTANT_WEIGHT = 0.03
_VIEW_SHARPNESS = 16
FURTHEST_GROWTH = 32  # times the largest value seen, however large the input
_FURTHEST_DOUBT = math.log(FURTHEST_GROWTH)
_LARGEST_LOG = math.log(2**52)

# Outcomes are kept at these ranks, which crowd together in the upper tail, where advice lies.
_RANKS: Floats = np.concatenate((np.linspace(0.025, 0.875, 18), 1 - np.geomspace(0.09, 0.0001, 22)))
_MASSES = np.diff(np.concatenate(([0], (_RANKS[1:] + _RANKS[:-1]) / 2, [1])))


class Doubt(NamedTuple):
    """How far the truth may lie from the outcomes that history shows. Terms add in squares."""

    noise: float  # times the standard error of the centre
    inexperience: float  # over the number of tasks
    extrapolation: float  # per e-fold past the largest input, less where the sizes seen vary
    growth: float  # times the rise that is predicted past the largest value
    always: float


class Headroom(NamedTuple):
    """The most that 0.99 advice may lie above the largest value seen. Terms add."""

    noise: float  # times the mean error
    inexperience: float  # over the number of tasks
    extrapolation: float  # per e-fold past the largest input: 1 is growth in proportion
    always: float


BOUND_DOUBT = Doubt(noise=1.0, inexperience=0.1, extrapolation=0.12, growth=0.04, always=0.002)
RETRY_DOUBT = Doubt(noise=0.3, inexperience=0.03, extrapolation=0.1, growth=0.04, always=0.001)
HEADROOM = Headroom(noise=0.25, inexperience=0.45, extrapolation=1.0, always=0.02)


@dataclass(frozen=True, slots=True)
class Forecast:
    outcomes: Floats  # at _RANKS
    largest: float
    tasks: int
    effective_tasks: float
    mean_error: float
    beyond: float  # e-folds past the largest input seen
    size_spread: float

    def outcome(self, rank: float) -> float:
        """What history alone suggests at a rank, with no margin."""
        return _exp(self._at(rank))

    def bound(
        self,
        confidence: float,
        pad: float,
        doubt: Doubt = BOUND_DOUBT,
        headroom: Headroom = HEADROOM,
    ) -> float:
        """An amount that suffices with this confidence. `pad` is added at 0.99, in its unit."""
        caution = math.log(1 - confidence) / math.log(0.01)
        bound = self._at(confidence) + float(_heavy_quantile(confidence)) * self._width(doubt)
        # A heavy tail alone would ask for many times the largest peak after one odd task.
        ceiling = max(self.largest, self._at(0.875)) + caution * (
            headroom.noise * self.mean_error
            + headroom.inexperience / self.tasks
            + headroom.extrapolation * min(self.beyond, _FURTHEST_DOUBT)
            + headroom.always
        )
        return _exp(min(bound, ceiling)) + caution * pad

    def least_waste(self, rounded: Callable[[Floats], Floats]) -> float:
        """The amount that holds least on average, when each miss is retried at double."""
        width = self._width(RETRY_DOUBT)
        margins = width * np.maximum(_heavy_quantile(_RANKS), 0) / 3
        options = np.unique(rounded(np.exp(np.minimum(self.outcomes + margins, _LARGEST_LOG))))
        limits = options[:, None] * 2 ** np.arange(10)
        room = np.log(limits)[..., None] - self.outcomes
        # Doubt counts for the first attempts only: its tail falls more slowly than retries grow.
        misses = np.where(np.arange(10)[:, None] < 3, _heavy_tail(room / width), room < 0) @ _MASSES
        held = options + (2 * limits * misses).sum(axis=1)
        return float(options[np.argmin(held)])

    def _at(self, rank: float) -> float:
        return float(self.outcomes[min(int(_RANKS.searchsorted(rank)), len(_RANKS) - 1)])

    def _width(self, doubt: Doubt) -> float:
        slope_unknown = 1 / (1 + self.size_spread * math.sqrt(self.effective_tasks))
        return math.hypot(
            doubt.noise * self.mean_error / math.sqrt(self.effective_tasks),
            doubt.inexperience / self.tasks,
            doubt.extrapolation * min(self.beyond, _FURTHEST_DOUBT) * slope_unknown,
            doubt.growth * max(self._at(0.5) - self.largest, 0),
            doubt.always,
        )


def forecast(
    sizes: Floats, values: Floats, size: float, *, retry_costs: Floats | None = None
) -> Forecast:
    """Forecast a positive value at `size` from at least one past task, oldest first.

    Give equal sizes to ignore size. `retry_costs` is for callers that can afford a miss: the
    forecast then leans toward the tasks that cost most to repeat, and follows the latest ones.
    """
    tasks = len(values)
    size = max(size, sizes.min())  # nothing shows that a smaller input would need less
    logs, log_sizes = np.log(values), np.log1p(sizes)
    beyond = max(0.0, math.log1p(size) - log_sizes.max())
    size_spread = float(log_sizes.std())
    weights = _relevance(log_sizes - math.log1p(size), size_spread)

    trend = fit_trend(sizes, values, weights, size)
    views = [trend]
    if tasks >= 4:
        views += between_neighbours(sizes, weights, size, [trend, View(0.0, logs)])
        if retry_costs is not None:
            views += [after_latest(trend, 0.0), after_latest(trend, 0.7)]
    errors = np.array([view.errors for view in views])
    # A curve through a few close points can be absurdly steep; allow up to the square of size.
    steepest = logs.max() + 0.1 + beyond * min(2, max(1, tasks / 8))
    centres = np.minimum([view.centre for view in views], steepest)
    losses = np.abs(errors) @ weights
    shares = trust(losses, tasks, _VIEW_SHARPNESS)

    votes = weights if retry_costs is None else weights * np.sqrt(retry_costs)
    outcomes = _at_ranks((centres[:, None] + errors).ravel(), np.outer(shares, votes).ravel())
    return Forecast(
        outcomes=np.minimum(outcomes, logs.max() + min(beyond, _FURTHEST_DOUBT)),
        largest=float(logs.max()),
        tasks=tasks,
        effective_tasks=float(1 / (weights @ weights)),
        mean_error=float(shares @ losses),
        beyond=beyond,
        size_spread=size_spread,
    )


def _relevance(distances: Floats, size_spread: float) -> Floats:
    ages = np.arange(len(distances))[::-1]
    near = 1 / (1 + (distances / (_HALF_WEIGHT_DISTANCE * size_spread + 1e-9)) ** 2)
    weights: Floats = (near / near.max() + _DISTANT_WEIGHT) / (1 + (ages / _HALF_WEIGHT_AGE) ** 2)
    return weights / float(weights.sum())


def _at_ranks(outcomes: Floats, weights: Floats) -> Floats:
    order = np.argsort(outcomes)
    reached = np.cumsum(weights[order])
    return np.asarray(outcomes[order[reached.searchsorted(_RANKS * reached[-1])]])


# Doubt follows Student's t with two degrees of freedom, whose tail and quantile have closed forms.
def _heavy_tail(distance: Floats) -> Floats:
    return np.asarray(0.5 - distance / (2 * np.sqrt(2 + distance**2)))


def _heavy_quantile(rank: float | Floats) -> Floats:
    return np.asarray((2 * rank - 1) / np.sqrt(2 * rank * (1 - rank)))


def _exp(log: float) -> float:
    return math.exp(min(log, _LARGEST_LOG))
