"""What the next task may use, as a distribution, and the amounts to ask for that follow from it.

docs/reference/method.md explains the method. Errors and outcomes are in natural logs, so 0.1 is
about 10%. Each error is a leave-one-out error: the task was predicted from the others, as the next
will be. Several sizes are forecast at once, with a row of each array for each.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.sizing.policy import POLICY

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_LARGEST_LOG = math.log(2**52)
_EXPECTILE_ROUNDS = 5
_FAR = 1e9

# Outcomes are kept at these ranks, which crowd together in the upper tail, where advice lies.
_RANKS: Floats = np.concatenate((np.linspace(0.025, 0.875, 18), 1 - np.geomspace(0.09, 0.0001, 22)))
_MASSES = np.diff(np.concatenate(([0], (_RANKS[1:] + _RANKS[:-1]) / 2, [1])))
# Doubt follows Student's t with two degrees of freedom, whose tail and quantile have closed forms.
_HEAVY_QUANTILES = np.maximum((2 * _RANKS - 1) / np.sqrt(2 * _RANKS * (1 - _RANKS)), 0)
_DOUBLINGS = 2 ** np.arange(10)


class View(NamedTuple):
    """One way to predict: its answer for each size, and its error on each past task."""

    centres: Floats
    errors: Floats


class Line(NamedTuple):
    """A fixed cost plus a cost for each unit of size, along the top of the values."""

    intercept: float
    slope: float
    lowest: float
    margin: float

    def at(self, size: float) -> float:
        return max(self.intercept + self.slope * size, self.lowest) + self.margin


class Model:
    """At least one past task with a positive value, oldest first. Equal sizes ignore size."""

    def __init__(
        self, sizes: Floats, values: Floats, runs: Floats, seconds: Floats, errors: Floats | None
    ) -> None:
        """`seconds` is what a miss would cost. `errors` are the `trend_errors`, if at hand."""
        self.sizes, self.values, self.runs = sizes, values, runs
        self.logs, self.log_sizes = np.log(values), np.log1p(sizes)
        self.smallest_size, self.largest_size = float(sizes.min()), float(sizes.max())
        self.largest, self.size_spread = float(self.logs.max()), deviation(self.log_sizes)
        self.recency = 1 / (1 + (np.arange(len(values))[::-1] / POLICY.half_weight_age) ** 2)
        self._seconds, self._errors = seconds, errors
        self._forecasts: dict[tuple[float, bool], Forecast] = {}

    def forecasts(self, sizes: Sequence[float], *, retried: bool = False) -> list[Forecast]:
        """`retried` is for callers that can afford a miss.

        The forecast then leans toward the tasks that cost most to repeat, and follows the latest.
        """
        # Nothing shows that an input below the smallest seen would need less.
        sizes = [max(size, self.smallest_size) for size in sizes]
        if new := [size for size in sizes if (size, retried) not in self._forecasts]:
            for forecast in self._forecast(np.array(new, dtype=float), retried):
                self._forecasts[forecast.size, retried] = forecast
        return [self._forecasts[size, retried] for size in sizes]

    def _forecast(self, asked: Floats, retried: bool) -> list[Forecast]:
        weights = self._weights(asked)
        views = [fit_trend(self.sizes, self.values, weights, asked)]
        if len(self.logs) > POLICY.fewest_tasks:
            if self.smallest_size < self.largest_size:
                views.append(self._neighbours.view(self.logs, weights, asked))
            if retried:
                views.append(_after_latest(views[0]))
        # By size, view and task.
        errors = np.array([view.errors for view in views]).swapaxes(0, 1)
        centres = np.array([view.centres for view in views]).T
        losses = np.vecdot(np.abs(errors), weights[:, None])
        shares = _trust(losses, POLICY.view_sharpness)
        votes = shares[..., None] * (weights * self._retry_costs if retried else weights)[:, None]

        forecasts = []
        for size, outcomes, vote, concentration, mean_error in zip(
            asked.tolist(),
            centres[..., None] + errors,
            votes,
            np.vecdot(weights, weights).tolist(),
            np.vecdot(shares, losses).tolist(),
            strict=True,
        ):
            growth = min(max((size + 1) / (self.largest_size + 1), 1), POLICY.furthest_growth)
            # A curve through a few points can be absurdly steep, and errors add to it.
            most = self.largest + math.log(growth)
            ranked = np.minimum(_at_ranks(outcomes.ravel(), vote.ravel()), most)
            forecasts.append(
                Forecast(self, size, math.log(growth), ranked, 1 / concentration, mean_error)
            )
        return forecasts

    def _weights(self, asked: Floats) -> Floats:
        width = POLICY.half_weight_distance * self.size_spread + 1e-9
        near = 1 / (1 + ((self.log_sizes - np.log1p(asked)[:, None]) / width) ** 2)
        weights = (near / near.max(axis=1, keepdims=True) + POLICY.distant_weight) * self.recency
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def run_margin(self, pad_share: float) -> float:
        """Tasks of one run are alike, so a few runs that differ say little about the next."""
        if self.run_gap == math.inf:
            return 0
        runs, independent, diversity = self._run_counts
        each = POLICY.new_run_margin + min(POLICY.new_run_pads * pad_share, POLICY.most_for_pads)
        margin = diversity * (POLICY.few_runs_margin + runs * each) / independent
        return min(margin, POLICY.run_gaps * self.run_gap)

    @cached_property
    def _run_counts(self) -> tuple[int, float, float]:
        """The runs, how many independent tasks they are worth, and how evenly they share the tasks.

        Runs that agree are worth all of their tasks. One task in a new run adds little evenness.
        """
        _, run, counts = grouped(self.runs)
        tasks, runs = len(run), len(counts)
        between = 0.0  # the share of the variance that lies between runs, beyond chance
        if runs < tasks:
            errors = trend_errors(self.sizes, self.values) if self._errors is None else self._errors
            within = errors - (np.bincount(run, errors) / counts)[run]
            unexplained = deviation(within) ** 2 / (deviation(errors) ** 2 + 1e-12)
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
        """Expectile regression: least squares in which a value below the line counts for little."""
        fitting = weights = self.recency / self.recency.sum()
        below = POLICY.weight_below_line * weights
        # Taken from their mean, sizes can be squared without losing their differences.
        x, y = self.sizes - (middle := float(weights @ self.sizes)), self.values
        terms = np.array([np.ones(len(x)), x, y, x * x, x * y])
        for _ in range(_EXPECTILE_ROUNDS):
            total, *sums = (terms @ fitting).tolist()
            mean_x, mean_y, squares, products = (one / total for one in sums)
            slope = max(0.0, (products - mean_x * mean_y) / (max(squares - mean_x**2, 0) + 1))
            errors = y - (mean_y - slope * mean_x) - slope * x
            fitting = np.where(errors > 0, weights, below)
        margin = POLICY.line_deviations * math.sqrt(weights @ (errors - weights @ errors) ** 2)
        return Line(mean_y - slope * (mean_x + middle), slope, float(y.min()), margin)

    @cached_property
    def headroom(self) -> float:
        """How far a new record may lie above the largest value: little, if many came near it."""
        near = max(POLICY.fewest_tasks, int(POLICY.like * len(self.logs)))
        high = float(np.sort(self.logs)[-near:][0])
        return POLICY.record_gaps * (self.largest - high)

    @cached_property
    def _neighbours(self) -> _Neighbours:
        return _Neighbours(self.log_sizes)

    @cached_property
    def _retry_costs(self) -> Floats:
        unknown = np.isnan(self._seconds)
        usual = 0 if unknown.all() else self._seconds[~unknown].mean()
        return np.asarray(np.sqrt(np.where(unknown, usual, self._seconds) + 1))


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
        centre, tail, most = self._at(0.5), self._at(confidence), model.largest + self.beyond
        line = min(math.log(model.line.at(self.size)), most + model.headroom)
        smooth = centre + caution * max(line - centre, 0)
        share = self.mean_error / (self.mean_error + POLICY.noisy_error)
        bound = (1 - share) * tail + share * smooth
        if bound < tail:
            bound = max(bound, min(self._used(confidence), tail))

        unsteady = self.mean_error / (self.mean_error + POLICY.steady_error)
        margin = POLICY.margin + POLICY.few_tasks_margin / len(model.logs)
        margin += unsteady * model.run_margin(pad / _exp(bound)) + self._growth_doubt()
        ceiling = most + caution * POLICY.most_margin
        return _exp(min(bound + caution * margin, ceiling)) + caution * pad

    def least_waste(self, rounded: Callable[[Floats], Floats]) -> float:
        """The amount that holds least on average, when each miss is retried at double."""
        noise, few_tasks, growth = POLICY.least_waste_doubts
        width = math.hypot(
            noise * self.mean_error / math.sqrt(self.effective_tasks),
            few_tasks / len(self.model.logs),
            growth * self._growth_doubt(),
            0.001,
        )
        # Retries must be able to reach what nearly any task needs.
        least = self._at(0.99) - POLICY.retries * math.log(2)
        amounts = np.maximum(self.outcomes + width / 3 * _HEAVY_QUANTILES, least)
        options = np.unique(rounded(np.exp(np.minimum(amounts, _LARGEST_LOG))))
        limits = options[:, None] * _DOUBLINGS
        room = np.log(limits)[..., None] - self.outcomes
        misses = (room < 0) @ _MASSES
        # Doubt counts for the first attempts only: its tail falls more slowly than retries grow.
        first = room[:, : POLICY.retries] / width
        misses[:, : POLICY.retries] = (0.5 - first / (2 * np.sqrt(2 + first**2))) @ _MASSES
        return float(options[np.argmin(options + 2 * np.vecdot(limits, misses))])

    def _at(self, rank: float) -> float:
        return float(self.outcomes[min(int(_RANKS.searchsorted(rank)), len(_RANKS) - 1)])

    def _used(self, confidence: float) -> float:
        """What tasks no larger than this did use, so that a rare mode or a new rise is covered."""
        logs = self.model.logs[self.model.sizes <= self.size]
        latest = max(logs[-POLICY.tasks_to_show_a_rise :].tolist())
        logs.sort()
        return float(max(logs[math.ceil(confidence * len(logs)) - 1], latest))

    def _growth_doubt(self) -> float:
        """Past the sizes seen, a trend is only as good as they are many, varied and steady."""
        evidence = self.model.size_spread * math.sqrt(len(self.model.logs))
        steady = POLICY.steady_trend_error
        evidence *= 1 + steady / (self.mean_error + steady / 10)
        return POLICY.unknown_growth * self.beyond / (1 + evidence)


def fit_trend(sizes: Floats, values: Floats, weights: Floats, asked: Floats) -> View:
    """Blend a constant, a fixed cost plus a cost per unit of size, and a power law.

    Each is a line by weighted least squares, held level where more input would need less.
    """
    logs = np.log(values)
    if len(values) < POLICY.fewest_tasks or sizes.min() == (largest := sizes.max()):
        mean = weights @ logs
        return View(mean, (logs - mean[:, None]) / np.maximum(1 - weights, 1e-3))
    x, at = (np.array([0 * one, one / largest, np.log1p(one)]) for one in (sizes, asked))
    y = np.array([logs, values, logs])
    # By size, curve and task.
    mean_x, mean_y, weights = weights @ x.T, weights @ y.T, weights[:, None]
    offsets = x - mean_x[..., None]
    weighted = weights * offsets
    variances = np.vecdot(weighted, offsets) + 1e-12
    slopes = np.maximum(np.vecdot(weighted, y) / variances, 0)
    leverage = weights + weighted * offsets * ((slopes > 0) / variances)[..., None]
    errors = (y - mean_y[..., None] - slopes[..., None] * offsets) / np.maximum(1 - leverage, 1e-3)
    centres = mean_y + slopes * (at.T - mean_x)
    lowest = values.min() / 2  # the line through plain values can go below zero, which has no log
    errors[:, 1] = logs - np.log(np.maximum(values - errors[:, 1], lowest))
    centres[:, 1] = np.log(np.maximum(centres[:, 1], lowest))

    shares = _trust(np.vecdot(np.abs(errors), weights), POLICY.trend_sharpness)
    return View(np.vecdot(shares, centres), (shares[:, None] @ errors)[:, 0])


def trend_errors(sizes: Floats, values: Floats) -> Floats:
    """How far each value lies from the trend of all of them."""
    weights = np.full((1, len(values)), 1 / len(values))
    return np.asarray(fit_trend(sizes, values, weights, np.zeros(1)).errors[0])


class _Neighbours:
    """The tasks grouped by size, for curves that no trend fits."""

    def __init__(self, log_sizes: Floats) -> None:
        self._points, self._group, _ = grouped(log_sizes)
        gaps = np.concatenate(([_FAR], self._points[1:] - self._points[:-1], [_FAR]))
        self._pull_right = gaps[:-1] / (gaps[:-1] + gaps[1:])

    def view(self, logs: Floats, weights: Floats, asked: Floats) -> View:
        """The values at or around the size. A task is predicted from the sizes beside its own."""
        points, group, at = self._points, self._group, np.log1p(asked)
        cells = (group + len(points) * np.arange(len(at))[:, None]).ravel()
        mass, totals = (np.bincount(cells, one.ravel()) for one in (weights, weights * logs))
        padded = np.zeros((len(at), len(points) + 2))
        padded[:, 1:-1] = means = (totals / mass).reshape(len(at), -1)
        left, right = padded[:, :-2], padded[:, 2:]
        expected = (left + self._pull_right * (right - left)).take(group, axis=1)
        centres = [np.interp(one, points, row) for one, row in zip(at, means, strict=True)]
        return View(np.array(centres), logs - expected)


def _after_latest(base: View) -> View:
    """Correct a view by its latest errors, each counting less than the one after it."""
    tasks, kernel = base.errors.shape[1], POLICY.latest_decay ** np.arange(12)
    levels = np.array([np.convolve(errors, kernel)[:tasks] for errors in base.errors])
    levels /= np.convolve(np.ones(tasks), kernel)[:tasks]
    expected = np.concatenate((base.errors[:, 1:2], levels[:, :-1]), axis=1)
    return View(base.centres + levels[:, -1], base.errors - expected)


def _trust(losses: Floats, sharpness: float) -> Floats:
    """Shares that favour the view with the least loss."""
    shares = (losses + 1e-4) ** -sharpness
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _at_ranks(outcomes: Floats, weights: Floats) -> Floats:
    order = outcomes.argsort()
    reached = weights[order].cumsum()
    return np.asarray(outcomes[order[reached.searchsorted(_RANKS * reached[-1])]])


# On a few hundred numbers, numpy's `std` and `unique` spend most of their time on their options.
def deviation(values: Floats) -> float:
    offsets = values - values.sum() / len(values)
    return math.sqrt(offsets @ offsets / len(values))


def grouped(values: Floats) -> tuple[Floats, NDArray[np.intp], NDArray[np.intp]]:
    """The distinct values, the index of each value among them, and how often each occurs."""
    ordered = np.sort(values)
    distinct = ordered[np.concatenate(([True], ordered[1:] != ordered[:-1]))]
    group = distinct.searchsorted(values)
    return distinct, group, np.bincount(group)


def _exp(log: float) -> float:
    return math.exp(min(log, _LARGEST_LOG))
