"""A kill says that a task needed more than its limit, but not how much more."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from app.model.history import WINDOW, History
from app.sizing.forecast import Floats, Mask
from app.sizing.policy import POLICY


class LowerBound(NamedTuple):
    limit: float  # the highest limit that killed, among the kills that still count
    ask: float  # advice must exceed this
    is_measured: bool  # a later success has shown what each killed task needed


class _Pairs(NamedTuple):
    """How each task of the history (a column) relates to each kill (a row)."""

    later: Mask
    retry: Mask
    at_least: Mask  # about as large an input, or larger
    at_most: Mask
    usage: Floats  # a success's value as a share of the kill's limit


class Kill(NamedTuple):
    """One that still counts. NaN is unknown."""

    limit: float
    need: float  # infinite until measured
    bytes: float
    bases: float
    input_format: str
    timed_out: bool
    own_runtime: float

    def bears_on(self, sizes: Mapping[Any, int], input_format: str | None, seconds: float) -> bool:
        """Unless the input is known to be smaller, by the first axis that can tell."""
        # Of jobs that share a name, one that asked for more time was longer work than this.
        if self.timed_out and self.own_runtime > seconds > 0:
            return False
        for axis, size in sizes.items():
            killed = getattr(self, axis)
            comparable = (
                axis == "bases" or not input_format or self.input_format in ("", input_format)
            )
            if comparable and not math.isnan(killed):
                return bool(size >= (1 - POLICY.like) * killed)
        return True


def lower_bound(kills: Sequence[Kill]) -> LowerBound | None:
    if not kills:
        return None
    asks = [POLICY.kill_factor * one.limit if one.need == math.inf else one.need for one in kills]
    is_measured = all(one.need < math.inf for one in kills)
    return LowerBound(max(one.limit for one in kills), max(asks), is_measured)


def find_kills(history: History, value: Literal["peak", "runtime"]) -> list[Kill]:
    if value == "runtime":
        limit, killed = "time_limit", history["timed_out"]
    else:
        limit, killed = "memory_limit", ~history["succeeded"] & ~history["timed_out"]
        # Exit code 137 has other causes, and a peak far below the limit points to one of those.
        killed &= ~(history["inferred"] & (POLICY.wild * history["peak"] < history[limit]))
    limits = np.fmax(history[limit], history[value])
    kills = np.flatnonzero(killed & (limits > 0))
    if not len(kills):
        return []
    values, limits = np.where(history["succeeded"], history[value], np.nan), limits[kills]
    pairs = _pair(history, kills, values / limits[:, None])
    needs = _measured_needs(pairs, values)
    # Until the need is measured, a success just under the same limit may only have been lucky.
    near_miss = pairs.at_most & (pairs.usage >= POLICY.near_limit) & np.isinf(needs)[:, None]
    near_miss &= history[limit].copy() <= limits[:, None]
    # A job that hangs times out on any limit, so fewer successes undo a timeout.
    enough = POLICY.fewest_tasks if value == "runtime" else POLICY.many_tasks
    counts = ~_misread(history, kills, pairs) & (_fitted_since(kills, pairs, near_miss) < enough)
    rows = history.take(kills[counts])
    columns = limits[counts], needs[counts], *(rows[name] for name in Kill._fields[2:])
    return [Kill(*kill) for kill in zip(*(one.tolist() for one in columns), strict=True)]


def _pair(history: History, kills: np.ndarray, usage: Floats) -> _Pairs:
    """A kill of unknown size compares with every task; a task of unknown size with no other."""
    # Copies, because numpy compares contiguous columns several times as fast.
    work, attempts, *axes = (history[n].copy() for n in ("work", "attempt", "bytes", "bases"))
    later = np.arange(len(history)) > kills[:, None]
    next_attempt = (attempts > attempts[kills, None]) | (later & np.isnan(attempts))
    at_least = at_most = (np.isnan(axes[0]) & np.isnan(axes[1]))[kills, None]
    for sizes in axes:
        at_least = at_least | (sizes >= (1 - POLICY.like) * sizes[kills, None])
        at_most = at_most | (sizes <= (1 + POLICY.like) * sizes[kills, None])
    return _Pairs(later, (work == work[kills, None]) & next_attempt, at_least, at_most, usage)


def _confirmations(pairs: _Pairs) -> Mask:
    """Successes that needed more than the kill's limit: its retry, or a later task no larger."""
    return (pairs.retry | (pairs.later & pairs.at_most)) & (pairs.usage >= 1)


def _measured_needs(pairs: _Pairs, values: Floats) -> Floats:
    """What each killed task needed, by its retry or a task of its size. Infinite if unknown."""
    shows = _confirmations(pairs) & (pairs.retry | pairs.at_least)
    return np.asarray(np.where(shows, values, np.inf).min(axis=1))


def _misread(history: History, kills: np.ndarray, pairs: _Pairs) -> Mask:
    """Inferred kills whose retry used far less, or is too old to be among the rows read."""
    too_old = np.cumsum((history["succeeded"] & ~history["older"])[::-1])[::-1][kills] >= WINDOW
    small_retry = (pairs.retry & (pairs.usage < POLICY.near_limit)).any(axis=1)
    return np.asarray(history["inferred"][kills] & (too_old | small_retry))


def _fitted_since(kills: np.ndarray, pairs: _Pairs, near_miss: Mask) -> np.ndarray:
    """For how many tasks as large each kill's limit was enough, since it was last confirmed."""
    columns = np.arange(len(pairs.usage.T))
    confirmed_at = np.where(_confirmations(pairs) | near_miss, columns, kills[:, None]).max(axis=1)
    since = columns > np.maximum(kills, confirmed_at)[:, None]
    fitted = since & pairs.at_least & (pairs.usage < 1)
    return np.asarray(fitted.sum(axis=1))
