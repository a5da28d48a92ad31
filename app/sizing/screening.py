"""Tests for past tasks that would mislead a forecast: wild values, rough peaks and unlike work."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from app.model.history import History
from app.sizing.trend import Floats, Mask

WILD = 16  # times any task of like size
UNLIKE = 2  # times the memory of other work at like sizes
RUNS_TO_SHOW_A_FALL = 3
_NEIGHBOURS = 6  # on each side, in order of size
_TASKS_FOR_EACH_OUTLIER = 250
_FEWEST_IN_A_GROUP = 3
_WELL_KNOWN = 20  # tasks of an origin
_FULL = (0.9, 1.25)  # a peak's share of its limit; some schedulers let a task go a little past


def outliers(sizes: Floats, values: Floats, origins: Floats) -> Mask:
    """Tasks with a wild value or size, among all tasks and among those of their own origin."""
    wild = _wild(sizes, values)
    for origin in set(origins[wild].tolist()):
        if 1 < (mine := origins == origin).sum() < len(mine):
            wild[mine] &= _wild(sizes[mine], values[mine])
    return wild if len(values) - wild.sum() >= _FEWEST_IN_A_GROUP else np.zeros_like(wild)


def _wild(sizes: Floats, values: Floats) -> Mask:
    """Where several values are wild in the same way, they are a real tail instead."""
    wild = np.zeros(len(values), dtype=bool)
    if len(values) <= _FEWEST_IN_A_GROUP:
        return wild
    order = np.argsort(sizes, kind="stable")
    log_sizes, logs = np.log1p(sizes[order]), np.log(values[order])
    wide = logs.max() - logs.min() > math.log(WILD)
    # Each test looks for what is too high. Mirrored, it finds what is too low.
    for sign in (1, -1):
        mirrored = sign * log_sizes[::sign], sign * logs[::sign]
        wild[order[::sign][-1]] |= _largest_size_is_wild(*mirrored)
        if wide:
            high = _wildly_high(*mirrored)
            if high.sum() <= 1 + len(values) // _TASKS_FOR_EACH_OUTLIER:
                wild[order[::sign][high]] = True
    return wild


def _wildly_high(log_sizes: Floats, logs: Floats) -> Mask:
    """Far above its neighbours in size, even if values grow in proportion from the next smaller."""
    edge = np.full(_NEIGHBOURS, -np.inf)
    padded = np.concatenate((edge, logs, edge))
    highest = reduce(
        np.maximum, (padded[shift:][: len(logs) + _NEIGHBOURS + 1] for shift in range(_NEIGHBOURS))
    )
    below, above = highest[: len(logs)], highest[_NEIGHBOURS + 1 :]
    growth = np.concatenate(([0], log_sizes[1:] - log_sizes[:-1]))
    wild: Mask = logs > np.maximum(below + growth, above) + math.log(WILD)
    # A member of a second mode can have only neighbours from the first, so look further for those.
    for index in np.flatnonzero(wild):
        alike = logs[np.abs(log_sizes - log_sizes[index]) <= math.log(2)]
        wild[index] = (alike > logs[index] - math.log(WILD)).sum() == 1
    return wild


def _largest_size_is_wild(log_sizes: Floats, logs: Floats) -> bool:
    """A far larger input that needed no more, where the others' needs follow their size."""
    sizes, others = log_sizes[:-1], logs[:-1]
    if log_sizes[-1] - sizes[-1] <= math.log(WILD) or logs[-1] >= others.max() + math.log(UNLIKE):
        return False
    return bool(
        np.ptp(sizes) > 0 and np.ptp(others) > 0.1 and np.corrcoef(sizes, others)[0, 1] > 0.5
    )


def undersampled(rows: History) -> Mask:
    """Peaks that may have been missed. One as high as a usual measured peak is still evidence."""
    measured = rows["peak"][~rows["undersampled"]]
    usual = np.median(measured) if len(measured) else np.inf
    return np.asarray(rows["undersampled"] & (rows["peak"] < usual))


def fills_its_limit(peaks: Floats, limits: Floats) -> bool:
    """Whether peaks take whatever is given, as a Java heap or the page cache does."""
    if (limited := limits > 0).sum() < _FEWEST_IN_A_GROUP:
        return False
    shares, limits = peaks[limited] / limits[limited], limits[limited]
    full = (shares >= _FULL[0]) & (shares <= _FULL[1])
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
    stale[older] = values[older] < UNLIKE * highest
    for origin in set(rows["origin"][older & ~stale].tolist()):
        mine = origins == origin
        if mine.sum() >= _WELL_KNOWN and spans_several_runs(runs[mine]):
            stale |= older & (rows["origin"] == origin)
    return stale


def spans_several_runs(runs: Floats) -> bool:
    return len(set(runs.tolist())) >= RUNS_TO_SHOW_A_FALL


def heaviest(groups: Floats, errors: Floats) -> Mask | None:
    """The tasks of the groups that need most at like sizes, if another group needs far less."""
    if groups.min() == groups.max():
        return None
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    levels = np.where(counts >= _FEWEST_IN_A_GROUP, np.bincount(group, errors) / counts, np.nan)
    top = np.fmax.reduce(levels) - math.log(UNLIKE)
    return np.asarray(levels[group] >= top) if (levels < top).any() else None


def before_recent_fall(runs: Floats, errors: Floats) -> Mask | None:
    """The earlier tasks, if the latest run or two needed far less at like sizes."""
    latest = np.zeros(len(runs), dtype=bool)
    for _ in range(RUNS_TO_SHOW_A_FALL - 1):
        latest |= runs == runs[~latest][-1]
        if latest.all():
            break
        heavy = heaviest(latest.astype(float), errors)
        if heavy is not None and not heavy[-1]:
            return heavy
    return None
