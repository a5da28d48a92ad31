"""What the next task may use, as a distribution, and the amounts to ask for that follow from it.

docs/reference/method.md explains the method. Everything inside is in natural logs.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.sizing.policy import POLICY
from app.sizing.trend import (
    Floats,
    Line,
    Neighbours,
    after_latest,
    fit_trend,
    trend_errors,
    trust,
    upper_line,
)

_LARGEST_LOG = math.log(2**52)

# Outcomes are kept at these ranks, which crowd together in the upper tail, where advice lies.
_RANKS: Floats = np.concatenate((np.linspace(0.025, 0.875, 18), 1 - np.geomspace(0.09, 0.0001, 22)))
_MASSES = np.diff(np.concatenate(([0], (_RANKS[1:] + _RANKS[:-1]) / 2, [1])))


@dataclass
class Model:
    """At least one past task with a positive value, oldest first. Equal sizes ignore size."""

    sizes: Floats
    values: Floats
    runs: Floats
    seconds: Floats  # what a miss would cost; NaN is unknown

    def __post_init__(self) -> None:
        self.logs, self.log_sizes = np.log(self.values), np.log1p(self.sizes)
        self.smallest_size, self.largest_size = float(self.sizes.min()), float(self.sizes.max())
        self.largest, self.size_spread = float(self.logs.max()), float(self.log_sizes.std())
        self.recency = 1 / (1 + (np.arange(len(self.logs))[::-1] / POLICY.half_weight_age) ** 2)

    def run_margin(self, pad_share: float) -> float:
        """Tasks of one run are alike, so a few runs that differ say little about the next."""
        runs, independent, diversity = self._run_counts
        each = POLICY.new_run_margin + min(POLICY.new_run_pads * pad_share, POLICY.most_for_pads)
        margin = diversity * (POLICY.few_runs_margin + runs * each) / independent
        return min(margin, POLICY.run_gaps * self.run_gap)

    @cached_property
    def _run_counts(self) -> tuple[int, float, float]:
        """The runs, how many independent tasks they are worth, and how evenly they share the tasks.

        Runs that agree are worth all of their tasks. One task in a new run adds little evenness.
        """
        _, run, counts = np.unique(self.runs, return_inverse=True, return_counts=True)
        tasks, runs = len(run), len(counts)
        between = 0.0  # the share of the variance that lies between runs, beyond chance
        if 1 < runs < tasks:
            errors = trend_errors(self.sizes, self.values)
            within = errors - (np.bincount(run, errors) / counts)[run]
            unexplained = float(within.var() / (errors.var() + 1e-12))
            between = max(0.0, 1 - unexplained * (tasks - 1) / (tasks - runs))
        independent = 1 / (between / runs + (1 - between) / tasks)
        return runs, independent, 1 - float(counts @ counts) / tasks**2

    @cached_property
    def run_gap(self) -> float:
        """How far the largest value lies above the largest of any other run."""
        others = self.logs[self.runs != self.runs[self.logs.argmax()]]
        return self.largest - float(others.max(initial=-np.inf))

    @cached_property
    def line(self) -> Line:
        return upper_line(self.sizes, self.values, self.recency / self.recency.sum())

    @cached_property
    def headroom(self) -> float:
        """How far a new record may lie above the largest value: little, if many came near it."""
        high = len(self.logs) - max(3, len(self.logs) // 10)
        return POLICY.record_gaps * (
            self.largest - float(np.partition(self.logs, max(high, 0))[max(high, 0)])
        )

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.log_sizes)

    @cached_property
    def _retry_costs(self) -> Floats:
        known = self.seconds[~np.isnan(self.seconds)]
        return np.sqrt(np.nan_to_num(self.seconds, nan=known.mean() if len(known) else 0) + 1)

    def forecast(self, size: float, *, retried: bool = False) -> Forecast:
        """`retried` is for callers that can afford a miss.

        The forecast then leans toward the tasks that cost most to repeat, and follows the latest.
        """
        tasks = len(self.logs)
        size = max(size, self.smallest_size)  # nothing shows that a smaller input would need less
        beyond = math.log(min(max((size + 1) / (self.largest_size + 1), 1), POLICY.furthest_growth))
        weights = self._weights(size)

        trend = fit_trend(self.sizes, self.values, weights, size)
        views = [trend]
        if tasks >= 4:
            views += self._neighbours.views(self.logs, weights, size)
            if retried:
                views.append(after_latest(trend))
        errors = np.array([view.errors for view in views])
        centres = np.array([view.centre for view in views])
        losses = np.abs(errors) @ weights
        shares = trust(losses, tasks, POLICY.view_sharpness)

        votes = weights * self._retry_costs if retried else weights
        outcomes = _at_ranks((centres[:, None] + errors).ravel(), np.outer(shares, votes).ravel())
        return Forecast(
            model=self,
            size=size,
            beyond=beyond,
            # A curve through a few points can be absurdly steep, and errors add to it.
            outcomes=np.minimum(outcomes, self.largest + beyond),
            effective_tasks=float(1 / (weights @ weights)),
            mean_error=float(shares @ losses),
        )

    def _weights(self, size: float) -> Floats:
        width = POLICY.half_weight_distance * self.size_spread + 1e-9
        near = 1 / (1 + ((self.log_sizes - math.log1p(size)) / width) ** 2)
        weights: Floats = (near / near.max() + POLICY.distant_weight) * self.recency
        return weights / float(weights.sum())


@dataclass(frozen=True, slots=True)
class Forecast:
    model: Model
    size: float
    beyond: float  # the log of the input's growth past the largest seen
    outcomes: Floats  # at _RANKS
    effective_tasks: float
    mean_error: float

    def outcome(self, rank: float) -> float:
        """What history alone suggests at a rank, with no margin."""
        return _exp(self._at(rank))

    def bound(self, confidence: float, pad: float) -> float:
        """An amount that suffices with this confidence. `pad` is added at 0.99, in its unit."""
        model, caution = self.model, math.log(1 - confidence) / math.log(0.01)
        # The far tail of noisy outcomes rests on a task or two, so a line through all is steadier.
        centre, line = self._at(0.5), math.log(model.line.at(self.size, POLICY.line_deviations))
        line = min(line, model.largest + self.beyond + model.headroom)
        smooth = centre + caution * max(line - centre, 0)
        share = self.mean_error / (self.mean_error + POLICY.noisy_error)
        bound = max((1 - share) * self._at(confidence) + share * smooth, self._used(confidence))

        unsteady = self.mean_error / (self.mean_error + POLICY.steady_error)
        margin = POLICY.margin + POLICY.few_tasks_margin / len(model.logs)
        margin += unsteady * model.run_margin(pad / _exp(bound)) + self._growth_doubt()
        ceiling = model.largest + self.beyond + caution * POLICY.most_margin
        return _exp(min(bound + caution * margin, ceiling)) + caution * pad

    def least_waste(self, rounded: Callable[[Floats], Floats]) -> float:
        """The amount that holds least on average, when each miss is retried at double."""
        width = math.hypot(
            0.3 * self.mean_error / math.sqrt(self.effective_tasks),
            0.03 / len(self.model.logs),
            0.15 * self._growth_doubt(),
            0.001,
        )
        margins = width * np.maximum(_heavy_quantile(_RANKS), 0) / 3
        # Retries must be able to reach what nearly any task needs.
        amounts = np.maximum(self.outcomes + margins, self._at(0.99) - POLICY.retries * math.log(2))
        options = np.unique(rounded(np.exp(np.minimum(amounts, _LARGEST_LOG))))
        limits = options[:, None] * 2 ** np.arange(10)
        room = np.log(limits)[..., None] - self.outcomes
        # Doubt counts for the first attempts only: its tail falls more slowly than retries grow.
        misses = np.where(np.arange(10)[:, None] < 3, _heavy_tail(room / width), room < 0) @ _MASSES
        held = options + (2 * limits * misses).sum(axis=1)
        return float(options[np.argmin(held)])

    def _at(self, rank: float) -> float:
        return float(self.outcomes[min(int(_RANKS.searchsorted(rank)), len(_RANKS) - 1)])

    def _used(self, confidence: float) -> float:
        """What tasks no larger than this did use, so that a rare mode or a new rise is covered."""
        logs = self.model.logs[self.model.sizes <= self.size]
        rank = math.ceil(confidence * len(logs)) - 1
        used = max(np.partition(logs, rank)[rank], logs[-POLICY.tasks_to_show_a_rise :].max())
        return min(float(used), self._at(confidence))

    def _growth_doubt(self) -> float:
        """Past the sizes seen, a trend is only as good as they are many, varied and steady."""
        evidence = self.model.size_spread * math.sqrt(len(self.model.logs))
        steady = POLICY.steady_trend_error
        evidence *= 1 + steady / (self.mean_error + steady / 10)
        return POLICY.unknown_growth * self.beyond / (1 + evidence)


def _at_ranks(outcomes: Floats, weights: Floats) -> Floats:
    order = np.argsort(outcomes)
    reached = np.cumsum(weights[order])
    return np.asarray(outcomes[order[reached.searchsorted(_RANKS * reached[-1])]])


# Doubt follows Student's t with two degrees of freedom, whose tail and quantile have closed forms.
def _heavy_tail(distance: Floats) -> Floats:
    return np.asarray(0.5 - distance / (2 * np.sqrt(2 + distance**2)))


def _heavy_quantile(rank: Floats) -> Floats:
    return np.asarray((2 * rank - 1) / np.sqrt(2 * rank * (1 - rank)))


def _exp(log: float) -> float:
    return math.exp(min(log, _LARGEST_LOG))
