"""How many cores to request, and how much longer the task will take on them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from app.model.history import History
from app.model.queues import SPARE_CORE
from app.sizing.history import Past, Question, Samples
from app.sizing.policy import POLICY


class CoreAdvice(NamedTuple):
    cpus: int | None = None
    own: int | None = None
    slowdown: float | None = None  # the run time on `cpus`, over that on `own`
    is_measured: bool = False  # tasks have run on that few, so the history's times include it


def advise_cores(past: Past, question: Question, *, keep: bool, fewest: int) -> CoreAdvice:
    """The fewest cores that cover the work's use and do not slow it too much."""
    own = question.requested_cpus or past.own_request.cpus or None
    rows = past.own
    tasks = rows.compress(rows["succeeded"] & ~rows["older"] & (rows["cores"] >= 0))
    if len(tasks) < POLICY.fewest_tasks:
        return CoreAdvice(own=own)
    wanted = max(_in_use(tasks), fewest)
    if own is None:
        return CoreAdvice(wanted)
    times = past.samples("runtime", question)
    # Counts that were tried, and doublings between them, keep the search short on any machine.
    tried = tasks["requested_cores"][tasks["requested_cores"] > wanted].astype(int).tolist()
    for count in [] if keep else sorted({*tried, *(wanted << n for n in range(own.bit_length()))}):
        if count >= own:
            break
        seen = _measured_slowdown(times, count, own) if times else None
        slowdown = seen or _modelled_slowdown(tasks, count, own)
        if slowdown <= POLICY.most_slowdown:
            return CoreAdvice(count, own, round(slowdown, 2), seen is not None)
    return CoreAdvice(own, own, 1.0)


def _in_use(tasks: History) -> int:
    """Mean use falls with the cores given, so following it would shrink them round after round.

    A task that kept more than half of its cores busy therefore keeps them.
    """
    used, given = tasks["cores"], tasks["requested_cores"]
    keeps = (used > 1 + SPARE_CORE) & (2 * used > given)
    wanted = np.sort(np.where(keeps, given, used - SPARE_CORE))
    return max(1, math.ceil(wanted[math.ceil(POLICY.cores_rank * len(wanted)) - 1]))


def _measured_slowdown(times: Samples, count: int, own: int) -> float | None:
    """From run times at like sizes, on about as few cores and on about as many."""
    given = times.rows["requested_cores"]
    few = (given <= count) & (given >= count / POLICY.unlike)
    many = given >= max(count + 1, own / POLICY.unlike)
    if min(few.sum(), many.sum()) < POLICY.fewest_tasks:
        return None
    levels = []
    for side, target in ((few, count), (many, own)):
        away = np.where(side, np.abs(given - target), np.inf)
        nearest = away <= np.sort(away)[POLICY.fewest_tasks - 1]
        levels.append(np.median(times.errors[nearest]))
    return max(1.0, math.exp(levels[0] - levels[1]))


def _modelled_slowdown(tasks: History, count: int, own: int) -> float:
    """Mean use hides bursts, so lie between even use and Amdahl's law, where bursts are widest."""
    given = np.where(tasks["requested_cores"] > 0, tasks["requested_cores"], own)
    used = np.clip(tasks["cores"], 1, given)
    serial = np.where(given > 1, (given / used - 1) / np.maximum(given - 1, 1), 1)
    amdahl = (serial + (1 - serial) / count) / (serial + (1 - serial) / own)
    return float(np.median(amdahl) ** POLICY.burst_share)
