"""Tests for past tasks that would mislead a forecast: wild values, rough peaks and unlike work."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from app.model.history import History
from app.sizing.policy import POLICY
from app.sizing.trend import Floats, Mask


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
    wild = _wild(sizes, values)
    for origin in set(origins[wild].tolist()):
        if 1 < (mine := origins == origin).sum() < len(mine):
            wild[mine] &= _wild(sizes[mine], values[mine])
    return wild if len(values) - wild.sum() >= POLICY.fewest_tasks else np.zeros_like(wild)


def _wild(sizes: Floats, values: Floats) -> Mask:
    """Where several values are wild in the same way, they are a real tail instead."""
    wild = np.zeros(len(values), dtype=bool)
    if len(values) <= POLICY.fewest_tasks:
        return wild
    order = np.argsort(sizes, kind="stable")
    log_sizes, logs = np.log1p(sizes[order]), np.log(values[order])
    wide = logs.max() - logs.min() > math.log(POLICY.wild)
    # Each test looks for what is too high. Mirrored, it finds what is too low.
    for sign in (1, -1):
        mirrored = sign * log_sizes[::sign], sign * logs[::sign]
        wild[order[::sign][-1]] |= _largest_size_is_wild(*mirrored)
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
        alike = logs[np.abs(log_sizes - log_sizes[index]) <= math.log(2)]
        wild[index] = (alike > logs[index] - math.log(POLICY.wild)).sum() == 1
    return wild


def _largest_size_is_wild(log_sizes: Floats, logs: Floats) -> bool:
    """A far larger input that needed no more, where the others' needs follow their size."""
    sizes, others = log_sizes[:-1], logs[:-1]
    if log_sizes[-1] - sizes[-1] <= math.log(POLICY.wild) or logs[-1] >= others.max() + math.log(
        POLICY.unlike
    ):
        return False
    return bool(
        np.ptp(sizes) > 0
        and np.ptp(others) > POLICY.like
        and np.corrcoef(sizes, others)[0, 1] > 0.5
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
    follows = shares.max() <= 1.02 or limits.max() > 1.03 * limits.min()
    return bool(full.mean() >= 0.8 and follows)


def superseded(rows: History, sizes: Floats, values: Floats) -> Mask:
    """Older peaks that add nothing: recent tasks come near them, or have replaced them."""
    older = rows["older"]
    if not older.any() or older.all():
        return np.zeros_like(older)
    recent, stale = ~older, older.copy()
    reach = np.maximum(2 * sizes[older], sizes[recent].min())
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
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    levels = np.where(counts >= POLICY.fewest_tasks, np.bincount(group, errors) / counts, np.nan)
    top = np.fmax.reduce(levels) - math.log(POLICY.unlike)
    return np.asarray(levels[group] >= top) if (levels < top).any() else None


def before_recent_fall(runs: Floats, errors: Floats) -> Mask | None:
    """The earlier tasks, if the latest run or two needed far less at like sizes."""
    latest = np.zeros(len(runs), dtype=bool)
    for _ in range(POLICY.runs_to_show_a_fall - 1):
        latest |= runs == runs[~latest][-1]
        if latest.all():
            break
        heavy = heaviest(latest.astype(float), errors)
        if heavy is not None and not heavy[-1]:
            return heavy
    return None
