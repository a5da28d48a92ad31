"""A question, and the choice of the past tasks that bear on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from app.model.history import WINDOW, History
from app.sizing import screening
from app.sizing.forecast import Floats, Forecast, Mask, Model, trend_errors
from app.sizing.kills import Kill, LowerBound, find_kills, lower_bound
from app.sizing.policy import POLICY

DEFAULT_CONFIDENCE = 0.99

Strategy = Literal["confidence", "least_waste"]
Axis = Literal["bytes", "bases"]
_GIVEN = {"own_memory": "memory_limit", "own_runtime": "time_limit", "own_cores": "requested_cores"}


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
        sizes: dict[Axis, int] = {} if self.input_bases is None else {"bases": self.input_bases}
        if self.input_bytes is not None:
            sizes["bytes"] = self.input_bytes
        return sizes


def with_size(question: Question, axis: Axis, size: int | None) -> Question:
    if axis == "bases":
        return replace(question, input_bytes=None, input_bases=size)
    return replace(question, input_bytes=size, input_bases=None)


class Estimate(NamedTuple):
    amount: float
    low: float  # most outcomes lie above this


class OwnRequest(NamedTuple):
    """What a task would ask for with no advice. 0 is unknown."""

    memory_bytes: float
    runtime_seconds: float
    cpus: int


@dataclass
class _Screened:
    rows: History
    values: Floats
    sizes: Floats  # by the question's axis, or else by the column that most tasks have
    errors: Floats  # from the trend with size, in logs
    outliers: History  # left out
    rough: bool  # too few peaks were sampled often enough
    fills_limit: bool  # the peaks take whatever is given
    changed: bool  # older tasks were left out, because the level has moved since


@dataclass
class Samples(_Screened):
    """The tasks to learn from. Without an axis, every size is 0."""

    axis: Axis | None
    same_format: bool
    mixed: Mask | None  # the tasks of the heaviest origins, where origins differ
    before_fall: Mask | None  # the tasks before a fall that is too recent to believe
    models: list[Model]  # of all tasks, then of each of those two parts

    def size(self, question: Question) -> int:
        size = question.input_bases if self.axis == "bases" else question.input_bytes
        return (self.axis and size) or 0

    def growth(self, question: Question) -> float:
        """The question's input as a multiple of the largest seen, or 1 if it is not larger."""
        return max(1.0, (self.size(question) + 1) / (self.models[0].largest_size + 1))

    @cached_property
    def largest(self) -> float:
        return float(self.values.max())

    @cached_property
    def size_column(self) -> str | None:
        return self.axis or _best_known(self.rows)

    @cached_property
    def size_explains(self) -> bool | None:
        if self.size_column is None or self.size_column == "read_size":
            return None
        known = ~np.isnan(sizes := self.rows[self.size_column])
        return screening.size_explains(sizes[known], self.values[known], self.errors[known])

    @property
    def runs_agree(self) -> bool:
        return self.models[0].run_gap < POLICY.like

    def outgrow(self, request: float, estimate: Estimate, question: Question) -> bool:
        """Whether nearly every outcome exceeds the request.

        Past the sizes seen, that is evidence only if many tasks' needs have followed their size.
        """
        if estimate.low <= request or not self.is_larger(question):
            return estimate.low > request
        return len(self.values) >= POLICY.many_tasks and bool(self.size_explains)

    def is_larger(self, question: Question) -> bool:
        return self.growth(question) > 1 + POLICY.like

    def fitted(self, request: float, column: str) -> bool:
        """Whether the request would have done for every task that did not itself ask for more."""
        if self.largest <= request:
            return True
        return not np.any((self.values > request) & ~(self.rows[column] > request))

    def bounds(self, sizes: Sequence[int], confidence: float, pad: float) -> list[Estimate]:
        return self._estimates(sizes, lambda one: one.bound(confidence, pad), retried=False)

    def least_waste(
        self, sizes: Sequence[int], rounded: Callable[[Floats], Floats]
    ) -> list[Estimate]:
        return self._estimates(sizes, lambda one: one.least_waste(rounded), retried=True)

    def _estimates(
        self, sizes: Sequence[int], amount: Callable[[Forecast], float], *, retried: bool
    ) -> list[Estimate]:
        """The highest of all models, so that lighter work cannot drown out heavier."""
        whole, *parts = self.models
        forecasts = [whole.forecasts(sizes, retried=retried)]
        for part in parts:
            # Far past a part's own inputs, the trend of all tasks is the better guide.
            within = [min(size, POLICY.unlike * part.largest_size) for size in sizes]
            forecasts.append(part.forecasts(within, retried=retried))
        return [
            max(Estimate(amount(one), one.outcome(POLICY.outgrown_rank)) for one in of_one_size)
            for of_one_size in zip(*forecasts, strict=True)
        ]


class Past:
    """What is known before a task. The family's history is needed only if `own` is too short."""

    def __init__(self, own: History, family: History | None = None) -> None:
        self.own = screening.corrected(own)
        self.family = None if family is None else Past(family)
        # None of these depends on a question's numbers, so many questions share them.
        self._samples: dict[tuple[object, ...], Samples | None] = {}
        self._screened: dict[tuple[object, ...], _Screened] = {}
        self._kills: dict[str, list[Kill]] = {}

    def own_request(self, question: Question) -> OwnRequest:
        """What the question leaves out is taken from the latest tasks."""
        return OwnRequest(
            question.requested_memory_bytes or self.latest_request.memory_bytes,
            question.requested_runtime_seconds or self.latest_request.runtime_seconds,
            question.requested_cpus or self.latest_request.cpus,
        )

    @cached_property
    def latest_request(self) -> OwnRequest:
        return OwnRequest(
            memory_bytes=max(self.latest_requests("own_memory"), default=0),
            runtime_seconds=max(self.latest_requests("own_runtime"), default=0),
            cpus=usual(self.latest_requests("own_cores")),
        )

    def latest_requests(self, column: str) -> list[float]:
        """Those that are known. Where a task has no own request, what it was given counts."""
        own, given = (self._latest[name].tolist() for name in (column, _GIVEN[column]))
        return [
            one if one > 0 else other
            for one, other in zip(own, given, strict=True)
            if one > 0 or other > 0
        ]

    @cached_property
    def _latest(self) -> History:
        """A retry's request is the runner's doing, so first attempts count if there are any."""
        (first,) = (~(self.own["attempt"] > 1)).nonzero()
        return self.own.take(first[-POLICY.latest_tasks :]) if len(first) else self.own

    def samples(self, column: str, question: Question) -> Samples | None:
        """The tasks with a value in `column` that bear on the question, if there are any."""
        key = column, question.input_format, question.fewest_tasks, *question.sizes
        if key not in self._samples:
            self._samples[key] = self._select(column, question)
        return self._samples[key]

    def kills(self, column: Literal["peak", "runtime"]) -> list[Kill]:
        if column not in self._kills:
            none_killed = self.own["succeeded"].all()
            self._kills[column] = [] if none_killed else find_kills(self.own, column)
        return self._kills[column]

    def lower_bound(
        self, column: Literal["peak", "runtime"], question: Question
    ) -> LowerBound | None:
        """What the kills for memory or for time say about the question."""
        if not (kills := self.kills(column)):
            return None
        about = question.sizes, question.input_format, question.requested_runtime_seconds or 0
        return lower_bound([kill for kill in kills if kill.bears_on(*about)])

    def _select(self, column: str, question: Question) -> Samples | None:
        usable = measured(self.own, column)
        if column != "peak":
            usable &= ~self.own["older"]
        if not usable.any():
            return None
        usable, axis, same_format = _most_alike(self.own, usable, question)
        # With no axis, sizes still keep a stretch of small inputs from passing for unlike work.
        size_column = axis or _best_known(self.own, usable)
        if (key := (column, size_column, usable.tobytes())) not in self._screened:
            self._screened[key] = _screen(self.own, usable, column, size_column)
        screened = self._screened[key]
        rows, values = screened.rows, screened.values
        sizes, errors = (screened.sizes, screened.errors) if axis else (0 * screened.sizes, None)

        # Without a size to ask about, work that is heavier only by its size must be covered too.
        levels = np.log(values) if errors is None else errors
        mixed = screening.heaviest(rows["origin"], levels)
        before_fall = screening.before_recent_fall(rows["run"], levels)
        runs, seconds = rows["run"], rows["runtime"]
        parts = [part for part in (mixed, before_fall) if part is not None]
        return Samples(
            **vars(replace(screened, sizes=sizes)),
            axis=axis,
            same_format=same_format,
            mixed=mixed,
            before_fall=before_fall,
            models=[
                Model(sizes, values, runs, seconds, errors),
                *(Model(sizes[one], values[one], runs[one], seconds[one], None) for one in parts),
            ],
        )


def measured(history: History, column: str) -> Mask:
    """The tasks that show a need. One that ran out of time still shows its memory."""
    ran = history["succeeded"] | (history["timed_out"] & (column != "runtime"))
    return np.asarray(ran & (history[column] > 0))


def largest(history: History, column: str) -> float:
    """Among the tasks that show a need, or 0 if none has the value."""
    return float(history[column][measured(history, column)].max(initial=0))


def usual(counts: Sequence[float]) -> int:
    """The median of those that are known, or 0."""
    known = sorted(count for count in counts if count >= 0)
    return math.ceil(known[len(known) // 2]) if known else 0


def _screen(history: History, usable: Mask, column: str, size_column: str | None) -> _Screened:
    """Leave out rough and replaced peaks, wild values, and the tasks before a change."""
    usable = usable.copy()
    (recent,) = (usable & ~history["older"]).nonzero()
    usable[recent[:-WINDOW]] = False
    rows = _only(history, usable)

    rough = False
    if column == "peak" and rows["undersampled"].any():
        rough = bool((~rows["undersampled"]).sum() < min(POLICY.fewest_tasks, len(rows)))
        rows = rows if rough else _only(rows, ~screening.undersampled(rows))

    def columns() -> tuple[Floats, Floats]:
        # Under a second, run time is the clock's noise.
        return _sizes(rows, size_column), np.maximum(rows[column], float(column == "runtime"))

    if rows["older"].any():
        rows = _only(rows, ~screening.superseded(rows, *columns()))
    sizes, values = columns()
    wild = screening.outliers(sizes, values, rows["origin"])
    outliers, rows = rows.compress(wild), _only(rows, ~wild)
    sizes, values = sizes[~wild], values[~wild]
    fills_limit = column == "peak" and screening.fills_its_limit(values, rows["memory_limit"])

    errors = trend_errors(sizes, values)
    if start := screening.last_change(sizes, errors, rows["origin"], rows["run"]):
        rows, sizes, values = rows[start:], sizes[start:], values[start:]
        errors = trend_errors(sizes, values)
    return _Screened(rows, values, sizes, errors, outliers, rough, fills_limit, start > 0)


def _only(rows: History, chosen: Mask) -> History:
    return rows if chosen.all() else rows.compress(chosen)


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


def _enough(alike: Mask, usable: Mask, question: Question) -> bool:
    count, of = int(np.count_nonzero(alike)), int(np.count_nonzero(usable))
    is_most = count >= min(question.fewest_tasks, of) and 2 * count > of
    return count >= POLICY.enough_alike or is_most


def _best_known(rows: History, usable: Mask | bool = True) -> str | None:
    """The size column that most of these rows have, if any has one."""
    names = "bytes", "bases", "read_size"
    known = {name: np.count_nonzero(usable & (rows[name] >= 0)) for name in names}
    column = max(known, key=known.__getitem__)
    return column if known[column] else None


def _sizes(rows: History, column: str | None) -> Floats:
    """A task of unknown size counts as one of the mean size."""
    sizes = rows[column].copy() if column else np.zeros(len(rows))
    if (unknown := np.isnan(sizes)).any():
        sizes[unknown] = 0 if unknown.all() else sizes[~unknown].mean()
    return sizes
