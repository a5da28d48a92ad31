"""How a positive value, such as a peak, goes with input size, and whether that has changed.

Errors are in natural logs, so 0.1 is about 10%. Each is a leave-one-out error: the row was
predicted from the other rows, as the next task will be.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.sizing.policy import POLICY

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_EXPECTILE_ROUNDS = 5
_SAME_SIZE = 1e-6
_FAR = 1e9


class View(NamedTuple):
    """One way to predict: its answer for the next task, and its error on each past one."""

    centre: float
    errors: Floats


def fit_trend(sizes: Floats, values: Floats, weights: Floats, size: float) -> View:
    """Blend a constant, a fixed cost plus a cost per unit of size, and a power law."""
    logs = np.log(values)
    views = [_constant(logs, weights)]
    if len(values) < 3 or sizes.min() == (largest := sizes.max()):
        return views[0]
    line = _rising_line(sizes / largest, values, weights, size / largest)
    lowest = values.min() / 2  # a line can go below zero, where there is no log
    fitted = np.maximum(values - line.errors, lowest)
    views.append(View(np.log(max(line.centre, lowest)), logs - np.log(fitted)))
    views.append(_rising_line(np.log1p(sizes), logs, weights, np.log1p(size)))
    errors = np.array([view.errors for view in views])
    shares = trust(np.abs(errors) @ weights, len(values), POLICY.trend_sharpness)
    centres = np.array([view.centre for view in views])
    centre = float(shares @ centres)
    if size > largest:
        # Curves that agree on the sizes seen part ways beyond them. Lean to the steepest.
        steepest = centres[shares >= POLICY.plausible_share].max()
        centre += max(steepest - centre, 0) * (1 - largest / size)
    return View(centre, shares @ errors)


def trust(losses: Floats, rows: int, sharpness: float) -> Floats:
    """Shares that favour the view with the least loss, the more so the more rows prove it."""
    losses = losses + 1e-4
    shares: Floats = (losses.min() / losses) ** min(sharpness, 0.7 * rows)
    return shares / float(shares.sum())


class Line(NamedTuple):
    """A fixed cost plus a cost for each unit of size, along the top of the values."""

    intercept: float
    slope: float
    deviation: float  # the standard deviation of the values about it
    lowest: float

    def at(self, size: float, deviations: float) -> float:
        return max(self.intercept + self.slope * size, self.lowest) + deviations * self.deviation


def upper_line(sizes: Floats, values: Floats, weights: Floats) -> Line:
    """Expectile regression: least squares in which a value below the line counts for little."""
    fitting = weights
    for _ in range(_EXPECTILE_ROUNDS):
        fitting = fitting / fitting.sum()
        mean_size, mean_value = fitting @ sizes, fitting @ values
        offsets, rises = sizes - mean_size, values - mean_value
        slope = max(0.0, float(fitting @ (offsets * rises) / (fitting @ offsets**2 + 1)))
        errors = rises - slope * offsets
        fitting = np.where(errors > 0, weights, POLICY.weight_below_line * weights)
    deviation = float(np.sqrt(weights @ (errors - weights @ errors) ** 2))
    return Line(float(mean_value - slope * mean_size), slope, deviation, float(values.min()))


class Neighbours:
    """The tasks grouped by size, for curves that no trend fits."""

    def __init__(self, log_sizes: Floats) -> None:
        self._points, self._group, counts = np.unique(
            log_sizes, return_inverse=True, return_counts=True
        )
        self._has_twin = counts[self._group] > 1
        gaps = np.concatenate(([_FAR], np.diff(self._points), [_FAR]))
        self._pull_right = gaps[:-1] / (gaps[:-1] + gaps[1:])

    def views(self, logs: Floats, weights: Floats, size: float) -> list[View]:
        """The values at the same size, or else at the sizes on either side. None at one size."""
        points, group, pull_right, at = self._points, self._group, self._pull_right, np.log1p(size)
        if len(points) < 2:
            return []
        mass, totals = np.bincount(group, weights), np.bincount(group, weights * logs)
        means = totals / mass
        padded = np.concatenate(([0], means, [0]))
        expected = ((1 - pull_right) * padded[:-2] + pull_right * padded[2:])[group]
        # Tasks of one size predict each other well, which says nothing about a size not yet seen.
        if np.abs(points - at).min() <= _SAME_SIZE:
            twins = (totals[group] - weights * logs) / np.maximum(mass[group] - weights, 1e-12)
            expected = np.where(self._has_twin, twins, expected)
        return [View(float(np.interp(at, points, means)), logs - expected)]


def after_latest(base: View) -> View:
    """Correct a view by its latest errors, each counting less than the one after it."""
    rows = len(base.errors)
    kernel = POLICY.latest_decay ** np.arange(12)
    level = np.convolve(base.errors, kernel)[:rows] / np.convolve(np.ones(rows), kernel)[:rows]
    expected = np.concatenate((base.errors[1:2], level[:-1]))
    return View(base.centre + level[-1], base.errors - expected)


def trend_errors(sizes: Floats, values: Floats) -> Floats:
    """How far each value lies from the trend of all of them."""
    return fit_trend(sizes, values, np.full(len(values), 1 / len(values)), 0).errors


def last_change(sizes: Floats, errors: Floats) -> int:
    """The row at which the values moved to a clearly different level at like sizes, or 0."""
    rows = len(errors)
    counts = np.arange(1, rows)
    drift = np.cumsum(errors - errors.mean())[:-1]
    split = int(np.argmax(drift**2 / (counts * (rows - counts)))) + 1
    before, after = errors[:split], errors[split:]
    step = after.mean() - before.mean()
    needed = POLICY.tasks_to_show_a_rise if step > 0 else POLICY.tasks_to_show_a_fall
    if split < POLICY.tasks_to_show_a_rise or len(after) < needed:
        return 0
    if abs(step) < max(POLICY.like, POLICY.change_deviations * max(before.std(), after.std())):
        return 0
    old, new = sizes[:split], sizes[split:]
    return split if new.min() <= old.max() and old.min() <= new.max() else 0


def size_explains(sizes: Floats, values: Floats, errors: Floats) -> bool | None:
    """Whether knowing the size cuts the error by a quarter. None if the rows cannot tell."""
    rows = len(values)
    if rows < 5 or sizes.min() == sizes.max():
        return None
    weights = np.full(rows, 1 / rows)
    blind = np.abs(_constant(np.log(values), weights).errors).mean()
    sized = np.abs(errors).mean()
    return bool(blind > 0.01 and sized < 0.75 * blind)


def _constant(values: Floats, weights: Floats) -> View:
    mean = float(weights @ values)
    return View(mean, (values - mean) / np.maximum(1 - weights, 1e-3))


def _rising_line(x: Floats, y: Floats, weights: Floats, at: float) -> View:
    """Weighted least squares, held level where it would say that more input needs less."""
    mean_x, mean_y = weights @ x, weights @ y
    offsets = x - mean_x
    variance = weights @ offsets**2 + 1e-12
    slope = weights @ (offsets * y) / variance
    if slope <= 0:
        return _constant(y, weights)
    leverage = weights * (1 + offsets**2 / variance)
    errors = (y - mean_y - slope * offsets) / np.maximum(1 - leverage, 1e-3)
    return View(float(mean_y + slope * (at - mean_x)), errors)
