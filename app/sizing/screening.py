"""Tests for past tasks that would mislead a forecast: wild values, rough peaks and unlike work."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from app.model.history import History
from app.sizing.forecast import Floats, Mask, deviation, grouped, trend_errors
from app.sizing.policy import POLICY


def corrected(history: History) -> History:
    """With each peak as the whole job's, and as no more than the card that held it."""
    # A scheduler's figure for a card leaves out the driver's share, which a peak can include.
    card = history["gpu_card"]
    over = (history["gpu_peak"] > card) & (history["gpu_peak"] < (1 + POLICY.like) * card)
    if not (over.any() or history["one_node"].any()):
        return history
    history = history.copy()
    history["gpu_peak"][over] = card[over]
    # Some schedulers do add the nodes up, and a job cannot have used more than it was given.
    whole = np.fmax(
        history["peak"], np.fmin(history["nodes"] * history["peak"], history["memory_limit"])
    )
    history["peak"] = np.where(history["one_node"] & (history["peak"] > 0), whole, history["peak"])
    return history


def outliers(sizes: Floats, values: Floats, origins: Floats) -> Mask:
    """Tasks with a wild value or size, among all tasks and among those of their own origin."""
    if not (wild := _wild(sizes, values)).any():
        return wild
    for origin in set(origins[wild].tolist()):
        if 1 < (mine := origins == origin).sum() < len(mine):
            wild[mine] &= _wild(sizes[mine], values[mine])
    return wild if len(values) - wild.sum() >= POLICY.fewest_tasks else np.zeros_like(wild)


def _wild(sizes: Floats, values: Floats) -> Mask:
    """Where several values are wild in the same way, they are a real tail instead."""
    wild = np.zeros(len(values), dtype=bool)
    if len(values) <= POLICY.fewest_tasks:
        return wild
    order = sizes.argsort(kind="stable")
    log_sizes, logs = np.log1p(sizes[order]), np.log(values[order])
    wide = logs.max() - logs.min() > math.log(POLICY.wild)
    # Each test looks for what is too high. Mirrored, it finds what is too low.
    for sign in (1, -1):
        mirrored = sign * log_sizes[::sign], sign * logs[::sign]
        if _largest_size_is_wild(*mirrored):
            wild[order[::sign][-1]] = True
        if wide:
            high = _wildly_high(*mirrored)
            if high.sum() <= 1 + len(values) // POLICY.tasks_for_each_outlier:
                wild[order[::sign][high]] = True
    return wild


def _wildly_high(log_sizes: Floats, logs: Floats) -> Mask:
    """Far above its neighbours in size, even if values grow in proportion from the next smaller."""
    edge = np.full(POLICY.neighbours, -np.inf)
    padded = np.concatenate((edge, logs, edge))
    highest = reduce(
        np.maximum,
        (padded[shift:][: len(logs) + POLICY.neighbours + 1] for shift in range(POLICY.neighbours)),
    )
    below, above = highest[: len(logs)], highest[POLICY.neighbours + 1 :]
    growth = np.concatenate(([0], log_sizes[1:] - log_sizes[:-1]))
    wild: Mask = logs > np.maximum(below + growth, above) + math.log(POLICY.wild)
    # A member of a second mode can have only neighbours from the first, so look further for those.
    for index in np.flatnonzero(wild):
        alike = logs[np.abs(log_sizes - log_sizes[index]) <= math.log(POLICY.unlike)]
        wild[index] = (alike > logs[index] - math.log(POLICY.wild)).sum() == 1
    return wild


def _largest_size_is_wild(log_sizes: Floats, logs: Floats) -> bool:
    """A far larger input that needed no more, where the others' needs follow their size."""
    sizes, others = log_sizes[:-1], logs[:-1]
    if log_sizes[-1] - sizes[-1] <= math.log(POLICY.wild):
        return False
    return bool(
        logs[-1] < others.max() + math.log(POLICY.unlike)
        and np.ptp(sizes) > 0
        and np.ptp(others) > POLICY.like
        and np.corrcoef(sizes, others)[0, 1] > math.sqrt(POLICY.explained)
    )


def undersampled(rows: History) -> Mask:
    """Peaks that may have been missed. One as high as a usual measured peak is still evidence."""
    measured = rows["peak"][~rows["undersampled"]]
    usual = np.median(measured) if len(measured) else np.inf
    return np.asarray(rows["undersampled"] & (rows["peak"] < usual))


def fills_its_limit(peaks: Floats, limits: Floats) -> bool:
    """Whether peaks take whatever is given, as a Java heap or the page cache does."""
    if (limited := limits > 0).sum() < POLICY.fewest_tasks:
        return False
    shares, limits = peaks[limited] / limits[limited], limits[limited]
    full = (shares >= POLICY.full[0]) & (shares <= POLICY.full[1])
    # Past one unchanging limit, a peak may simply be what the task needs.
    same = 1 + POLICY.same_limit
    follows = shares.max() <= same or limits.max() > same * limits.min()
    return bool(np.count_nonzero(full) >= POLICY.full_share * len(full) and follows)


def superseded(rows: History, sizes: Floats, values: Floats) -> Mask:
    """Older peaks that add nothing: recent tasks come near them, or have replaced them."""
    older = rows["older"]
    if not older.any() or older.all():
        return np.zeros_like(older)
    recent, stale = ~older, older.copy()
    reach = np.maximum(POLICY.unlike * sizes[older], sizes[recent].min())
    highest = np.where(sizes[recent] <= reach[:, None], values[recent], 0).max(axis=1)
    origins, runs = rows["origin"][recent], rows["run"][recent]
    stale[older] = values[older] < POLICY.unlike * highest
    for origin in set(rows["origin"][older & ~stale].tolist()):
        mine = origins == origin
        if mine.sum() >= POLICY.tasks_to_show_a_fall and spans_several_runs(runs[mine]):
            stale |= older & (rows["origin"] == origin)
    return stale


def spans_several_runs(runs: Floats) -> bool:
    return len(set(runs.tolist())) >= POLICY.runs_to_show_a_fall


def heaviest(groups: Floats, errors: Floats) -> Mask | None:
    """The tasks of the groups that need most at like sizes, if another group needs far less."""
    if groups.min() == groups.max():
        return None
    _, group, counts = grouped(groups)
    levels = np.where(counts >= POLICY.fewest_tasks, np.bincount(group, errors) / counts, np.nan)
    top = np.fmax.reduce(levels) - math.log(POLICY.unlike)
    return np.asarray(levels[group] >= top) if (levels < top).any() else None


def before_recent_fall(runs: Floats, errors: Floats) -> Mask | None:
    """The earlier tasks, if the latest run or two needed far less at like sizes."""
    earlier = np.ones(len(runs), dtype=bool)
    for _ in range(POLICY.runs_to_show_a_fall - 1):
        earlier &= runs != runs[earlier][-1]
        before = np.count_nonzero(earlier)
        if before < POLICY.fewest_tasks:
            break
        if (since := len(runs) - before) >= POLICY.fewest_tasks:
            fall = errors @ earlier / before - errors @ ~earlier / since
            if fall > math.log(POLICY.unlike):
                return earlier
    return None


def last_change(sizes: Floats, errors: Floats, origins: Floats, runs: Floats) -> int:
    """The row at which the values moved to a clearly different level at like sizes, or 0.

    Every origin must have followed the change, and for several runs if it is a fall.
    """
    if (rows := len(errors)) < 3 * POLICY.tasks_to_show_a_rise:
        return 0
    counts = np.arange(1, rows)
    drift = (errors - errors.sum() / rows).cumsum()[:-1]
    split = int((drift**2 / (counts * (rows - counts))).argmax()) + 1
    rise = -drift[split - 1] * rows / (split * (rows - split))  # of the mean
    needed = POLICY.tasks_to_show_a_rise if rise > 0 else POLICY.tasks_to_show_a_fall
    if split < POLICY.tasks_to_show_a_rise or rows - split < needed or abs(rise) < POLICY.like:
        return 0
    old, new = sizes[:split], sizes[split:]
    noise = max(deviation(errors[:split]), deviation(errors[split:]))
    believed = (
        abs(rise) >= POLICY.change_deviations * noise
        and (new.min() <= old.max() and old.min() <= new.max())
        and (rise > 0 or spans_several_runs(runs[split:]))
        and set(origins[:split].tolist()) <= set(origins[split:].tolist())
    )
    return split if believed else 0


def size_explains(sizes: Floats, values: Floats, errors: Floats) -> bool | None:
    """Whether knowing the size clearly cuts the error. None if the rows cannot tell."""
    if len(values) < POLICY.enough_alike or sizes.min() == sizes.max():
        return None
    blind = np.abs(trend_errors(0 * sizes, values)).sum()
    is_noisy = blind > POLICY.steady_error * len(values)
    return bool(is_noisy and np.abs(errors).sum() < (1 - POLICY.explained) * blind)
