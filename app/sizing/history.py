"""A question, and the choice of the past tasks that bear on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from app.model.history import WINDOW, History
from app.model.recipes import name_pattern
from app.sizing import screening
from app.sizing.forecast import Forecast, Model
from app.sizing.kills import Kills, LowerBound, find_kills
from app.sizing.policy import POLICY
from app.sizing.trend import Floats, Mask, last_change, size_explains, trend_errors

DEFAULT_CONFIDENCE = 0.99

Strategy = Literal["confidence", "least_waste"]
Axis = Literal["bytes", "bases"]


@dataclass(frozen=True, slots=True)
class Question:
    input_bytes: int | None = None
    input_bases: int | None = None
    input_format: str | None = None
    confidence: float = DEFAULT_CONFIDENCE
    strategy: Strategy = "confidence"
    # The own request, for the whole job.
    requested_memory_bytes: int | None = None
    requested_cpus: int | None = None
    requested_runtime_seconds: float | None = None
    can_retry: bool = True  # false: a kill ends the job

    @property
    def risks_misses(self) -> bool:
        """`least_waste` counts on retries, so without them it gives way to the confidence."""
        return self.strategy == "least_waste" and self.can_retry

    @property
    def fewest_tasks(self) -> int:
        """A runner that retries can afford a guess from one task."""
        return 1 if self.risks_misses else POLICY.fewest_tasks

    @property
    def sizes(self) -> dict[Axis, int]:
        """Bases come first, since they mean the same in every format."""
        given: dict[Axis, int | None] = {"bases": self.input_bases, "bytes": self.input_bytes}
        return {axis: size for axis, size in given.items() if size is not None}


def with_size(question: Question, axis: Axis, size: int | None) -> Question:
    if axis == "bases":
        return replace(question, input_bytes=None, input_bases=size)
    return replace(question, input_bytes=size, input_bases=None)


class Estimate(NamedTuple):
    amount: float
    low: float  # most outcomes lie above this


class OwnRequest(NamedTuple):
    """What the latest tasks would have asked for with no advice. 0 is unknown."""

    memory_bytes: float
    runtime_seconds: float
    cpus: int


@dataclass
class Samples:
    """The tasks to learn from. Without an axis, every size is 0."""

    rows: History
    values: Floats
    sizes: Floats
    errors: Floats  # from the trend with size, in logs
    axis: Axis | None
    same_format: bool
    outliers: History  # left out
    rough: bool  # too few peaks were sampled often enough
    fills_limit: bool  # the peaks take whatever is given
    changed: bool  # older tasks were left out, because the level has moved since
    mixed: Mask | None  # the tasks of the heaviest origins, where origins differ
    before_fall: Mask | None  # the tasks before a fall that is too recent to believe
    models: list[Model]  # of all tasks, then of each of those two parts

    def size(self, question: Question) -> int:
        return question.sizes[self.axis] if self.axis else 0

    def growth(self, question: Question) -> float:
        """The question's input as a multiple of the largest seen, or 1 if it is not larger."""
        return max(1.0, (self.size(question) + 1) / (self.models[0].largest_size + 1))

    @cached_property
    def largest(self) -> float:
        return float(self.values.max())

    @cached_property
    def has_page_cache(self) -> bool:
        return bool(self.rows["page_cache"].any())

    @cached_property
    def has_one_node(self) -> bool:
        return bool(self.rows["one_node"].any())

    @cached_property
    def size_column(self) -> str | None:
        return self.axis or _best_known(self.rows)

    @cached_property
    def size_range(self) -> tuple[int, int] | None:
        if self.size_column is None:
            return None
        sizes = self.rows[self.size_column]
        return round(np.nanmin(sizes)), round(np.nanmax(sizes))

    @cached_property
    def size_explains(self) -> bool | None:
        if self.size_column is None or self.size_column == "read_size":
            return None
        known = ~np.isnan(sizes := self.rows[self.size_column])
        return size_explains(sizes[known], self.values[known], self.errors[known])

    @property
    def runs_agree(self) -> bool:
        return self.models[0].run_gap < POLICY.like

    def fitted(self, request: float, column: str) -> bool:
        """Whether the request would have done for every task that did not itself ask for more."""
        if self.largest <= request:
            return True
        return not np.any((self.values > request) & ~(self.rows[column] > request))

    def bound(self, question: Question, pad: float) -> Estimate:
        return self._estimate(question, lambda one: one.bound(question.confidence, pad))

    def least_waste(self, question: Question, rounded: Callable[[Floats], Floats]) -> Estimate:
        return self._estimate(question, lambda one: one.least_waste(rounded), retried=True)

    def _estimate(
        self, question: Question, amount: Callable[[Forecast], float], *, retried: bool = False
    ) -> Estimate:
        """The highest of all models, so that lighter work cannot drown out heavier."""
        size, (whole, *parts) = self.size(question), self.models
        forecasts = [whole.forecast(size, retried=retried)]
        # Far past a part's own inputs, the trend of all tasks is the better guide.
        forecasts += (
            part.forecast(min(size, POLICY.unlike * part.largest_size), retried=retried)
            for part in parts
        )
        return max(Estimate(amount(one), one.outcome(POLICY.outgrown_rank)) for one in forecasts)


class Past:
    """What is known before a task. The family's history is needed only if `own` is too short."""

    def __init__(self, own: History, family: History | None = None) -> None:
        self.own = screening.corrected(own)
        self.family = None if family is None else screening.corrected(family)
        self._chosen: dict[tuple[object, ...], Samples | None] = {}
        self._kills: dict[str, Kills | None] = {}

    @cached_property
    def own_request(self) -> OwnRequest:
        """A retry's request is the runner's doing, so first attempts count if there are any."""
        first = np.flatnonzero(~(self.own["attempt"] > 1))
        latest = self.own.take(first[-POLICY.latest_tasks :]) if len(first) else self.own

        def asked(own: str, given: str) -> Floats:
            return np.where(np.isnan(latest[own]), latest[given], latest[own])

        return OwnRequest(
            memory_bytes=float(np.fmax.reduce(asked("own_memory", "memory_limit"), initial=0)),
            runtime_seconds=float(np.fmax.reduce(asked("own_runtime", "time_limit"), initial=0)),
            cpus=usual(asked("own_cores", "requested_cores")),
        )

    def samples(self, column: str, question: Question, *, family: bool = False) -> Samples | None:
        """`select`, remembered, since it does not depend on the question's numbers."""
        key = column, family, question.input_format, question.fewest_tasks, *question.sizes
        if key not in self._chosen:
            history = self.family if family else self.own
            self._chosen[key] = None if history is None else select(history, column, question)
        return self._chosen[key]

    def kills(self, column: Literal["peak", "runtime"]) -> Kills | None:
        if column not in self._kills:
            self._kills[column] = find_kills(self.own, column)
        return self._kills[column]

    def lower_bound(
        self, column: Literal["peak", "runtime"], question: Question
    ) -> LowerBound | None:
        """What the kills for memory or for time say about the question."""
        kills, seconds = self.kills(column), question.requested_runtime_seconds or 0
        return kills and kills.bound(question.sizes, question.input_format, seconds)


def measured(history: History, column: str) -> Mask:
    """The tasks that show a need. One that ran out of time still shows its memory."""
    ran = history["succeeded"] | (history["timed_out"] & (column != "runtime"))
    return np.asarray(ran & (history[column] > 0))


def largest(history: History, column: str) -> float:
    """Among the tasks that show a need, or 0 if none has the value."""
    return float(history[column][measured(history, column)].max(initial=0))


def usual(counts: Floats) -> int:
    """The median of those that are known, or 0."""
    known = np.sort(counts[~np.isnan(counts)])
    return math.ceil(known[len(known) // 2]) if len(known) else 0


def pattern_to_try(recipe: str, family: str) -> str | None:
    """A job's name pattern, if it has one. The numbers in a recipe's parameters are not ids."""
    pattern = name_pattern(recipe)
    return pattern if family == recipe and "#" in pattern else None


def prefers_pattern(own: History, pattern: History) -> bool:
    """Not if this very name has used far more than its pattern does, which that would hide."""
    peaks = pattern["peak"][pattern["peak"] > 0]
    middle = np.median(peaks) if len(peaks) else np.inf
    return len(pattern) > len(own) and not (own["peak"] > POLICY.unlike_pattern * middle).any()


def count_alike(history: History, question: Question) -> int:
    """Successes with a peak, a size in a unit of the question's, and its format."""
    alike = history["succeeded"] & (history["peak"] > 0) & ~history["older"]
    if question.sizes:
        alike &= np.any([history[axis] >= 0 for axis in question.sizes], axis=0)
    if question.input_format:
        alike &= history["input_format"] == question.input_format
    return int(alike.sum())


def select(history: History, column: str, question: Question) -> Samples | None:
    """The tasks with a value in `column` that bear on the question, if there are any."""
    usable = measured(history, column)
    if column != "peak":
        usable &= ~history["older"]
    if not usable.any():
        return None
    usable, axis, same_format = _most_alike(history, usable, question)
    recent = np.flatnonzero(usable & ~history["older"])[-WINDOW:]
    rows = history.take(np.concatenate((np.flatnonzero(usable & history["older"]), recent)))

    rough = False
    if column == "peak" and rows["undersampled"].any():
        rough = bool((~rows["undersampled"]).sum() < min(POLICY.fewest_tasks, len(rows)))
        rows = rows if rough else rows.compress(~screening.undersampled(rows))

    # With no axis, sizes still keep a stretch of small inputs from passing for unlike work.
    sizes, values = rows[axis].copy() if axis else _any_sizes(rows), rows[column].copy()
    if column == "runtime":
        values = np.maximum(values, 1)  # under a second, run time is the clock's noise
    kept = np.flatnonzero(~screening.superseded(rows, sizes, values))
    wild = screening.outliers(sizes[kept], values[kept], rows["origin"][kept])
    outliers, kept = rows.take(kept[wild]), kept[~wild]

    fills_limit = column == "peak" and screening.fills_its_limit(
        values[kept], rows["memory_limit"][kept]
    )

    errors = trend_errors(sizes[kept], values[kept])
    if start := _believed_change(rows, kept, sizes[kept], errors):
        kept = kept[start:]
        errors = trend_errors(sizes[kept], values[kept])
    rows = rows.take(kept) if len(kept) < len(rows) else rows
    # Without a size to ask about, work that is heavier only by its size must be covered too.
    levels = errors if axis else np.log(values[kept])
    mixed = screening.heaviest(rows["origin"], levels)
    before_fall = screening.before_recent_fall(rows["run"], levels)
    columns = (
        sizes[kept] if axis else np.zeros(len(kept)),
        values[kept],
        rows["run"],
        rows["runtime"],
    )
    parts = [part for part in (mixed, before_fall) if part is not None]
    return Samples(
        rows=rows,
        values=columns[1],
        sizes=columns[0],
        errors=errors,
        axis=axis,
        same_format=same_format,
        outliers=outliers,
        rough=rough,
        fills_limit=fills_limit,
        changed=start > 0,
        mixed=mixed,
        before_fall=before_fall,
        models=[Model(*columns), *(Model(*(one[part] for one in columns)) for part in parts)],
    )


def _most_alike(
    history: History, usable: Mask, question: Question
) -> tuple[Mask, Axis | None, bool]:
    """Narrow to the tasks with a size in the question's unit, then its format, if enough have."""
    axis = None
    for candidate in question.sizes:
        sized = usable & ~np.isnan(history[candidate])
        if _enough(sized, usable, question):
            axis, usable = candidate, sized
            break
    if question.input_format:
        alike = usable & (history["input_format"] == question.input_format)
        if _enough(alike, usable, question):
            return alike, axis, True
    return usable, axis, False


def _believed_change(rows: History, kept: np.ndarray, sizes: Floats, errors: Floats) -> int:
    """Where a change began that every origin has followed, for several runs if it is a fall."""
    if len(kept) < 3 * POLICY.tasks_to_show_a_rise or not (start := last_change(sizes, errors)):
        return 0
    origins, runs = rows["origin"][kept], rows["run"][kept]
    fell = errors[start:].mean() < errors[:start].mean()
    if fell and not screening.spans_several_runs(runs[start:]):
        return 0
    return start if set(origins[:start].tolist()) <= set(origins[start:].tolist()) else 0


def _best_known(rows: History) -> str | None:
    """The size column that most of these rows have, if any has one."""
    known = {name: np.count_nonzero(rows[name] >= 0) for name in ("bytes", "bases", "read_size")}
    column = max(known, key=known.__getitem__)
    return column if known[column] else None


def _enough(alike: Mask, usable: Mask, question: Question) -> bool:
    count = int(alike.sum())
    most = count >= min(question.fewest_tasks, usable.sum()) and 2 * count > usable.sum()
    return count >= POLICY.enough_alike or bool(most)


def _any_sizes(rows: History) -> Floats:
    column = _best_known(rows)
    if column is None:
        return np.zeros(len(rows))
    sizes = rows[column]
    return np.where(np.isnan(sizes), np.nanmean(sizes), sizes)
