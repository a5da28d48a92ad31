"""How a positive value, such as a peak, goes with input size, and whether that has changed.

Errors are in natural logs, so 0.1 is about 10%. Each is a leave-one-out error: the row was
predicted from the other rows, as the next task will be.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# A rise is believed sooner than a fall, because following a false fall kills jobs.
TASKS_TO_SHOW_A_RISE = 5
TASKS_TO_SHOW_A_FALL = 20
_SMALLEST_CHANGE = 0.1
_SEPARATION = 4  # in standard deviations of the noisier side
_TREND_SHARPNESS = 6
_PLAUSIBLE_SHARE = 0.02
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
    shares = trust(np.abs(errors) @ weights, len(values), _TREND_SHARPNESS)
    centres = np.array([view.centre for view in views])
    centre = float(shares @ centres)
    if size > largest:
        # Curves that agree on the sizes seen part ways beyond them. Lean to the steepest.
        steepest = centres[shares >= _PLAUSIBLE_SHARE].max()
        centre += max(steepest - centre, 0) * (1 - largest / size)
    return View(centre, shares @ errors)


def trust(losses: Floats, rows: int, sharpness: float) -> Floats:
    """Shares that favour the view with the least loss, the more so the more rows prove it."""
    losses = losses + 1e-4
    shares: Floats = (losses.min() / losses) ** min(sharpness, 0.7 * rows)
    return shares / float(shares.sum())


def between_neighbours(
    sizes: Floats, weights: Floats, size: float, bases: list[View]
) -> list[View]:
    """Correct each view by its errors at the same size, or else at the sizes on either side.

    Tasks of one size predict each other well, which says nothing about a size not seen before.
    """
    seen = bool((np.abs(sizes - size) <= _SAME_SIZE * size).any())
    points, group, counts = np.unique(np.log1p(sizes), return_inverse=True, return_counts=True)
    if len(points) < 2:
        return []
    gaps = np.concatenate(([_FAR], np.diff(points), [_FAR]))
    pull_right = gaps[:-1] / (gaps[:-1] + gaps[1:])
    mass = np.bincount(group, weights)
    views = []
    for centre, errors in bases:
        totals = np.bincount(group, weights * errors)
        means = totals / mass
        padded = np.concatenate(([0], means, [0]))
        between = (1 - pull_right) * padded[:-2] + pull_right * padded[2:]
        twins = (totals[group] - weights * errors) / np.maximum(mass[group] - weights, 1e-12)
        expected = np.where(seen & (counts[group] > 1), twins, between[group])
        views.append(View(centre + np.interp(np.log1p(size), points, means), errors - expected))
    return views


def after_latest(base: View, decay: float) -> View:
    """Correct a view by its latest errors, each counting `decay` times the one after it."""
    rows = len(base.errors)
    kernel = decay ** np.arange(12)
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
    needed = TASKS_TO_SHOW_A_RISE if step > 0 else TASKS_TO_SHOW_A_FALL
    if split < TASKS_TO_SHOW_A_RISE or len(after) < needed:
        return 0
    if abs(step) < max(_SMALLEST_CHANGE, _SEPARATION * max(before.std(), after.std())):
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
