"""A question, and the choice of the past tasks that bear on it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from app.model.history import WINDOW, History
from app.sizing import screening
from app.sizing.forecast import Forecast, Model
from app.sizing.kills import Kills, LowerBound, find_kills
from app.sizing.trend import TASKS_TO_SHOW_A_RISE, Floats, Mask, last_change, trend_errors

DEFAULT_CONFIDENCE = 0.99
FEWEST_TASKS = 3
ENOUGH_ALIKE = 5
_PART_REACH = 2  # times its largest input; further out, the trend of all tasks is the better guide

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
    def fewest_tasks(self) -> int:
        """A runner that retries can afford a guess from one task."""
        return 1 if self.strategy == "least_waste" else FEWEST_TASKS

    @property
    def sizes(self) -> dict[Axis, int]:
        """Bases come first, since they mean the same in every format."""
        given: dict[Axis, int | None] = {"bases": self.input_bases, "bytes": self.input_bytes}
        return {axis: size for axis, size in given.items() if size is not None}


class Samples(NamedTuple):
    """The successes to learn from. Without an axis, every size is 0."""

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
        return max(1.0, (self.size(question) + 1) / (float(self.sizes.max()) + 1))

    def forecasts(self, question: Question, *, retried: bool = False) -> list[Forecast]:
        """Advice must meet each of these, so that lighter work cannot drown out heavier."""
        size, (whole, *parts) = self.size(question), self.models
        sizes = [size, *(min(size, _PART_REACH * part.largest_size) for part in parts)]
        pairs = zip((whole, *parts), sizes, strict=True)
        return [model.forecast(size, retried=retried) for model, size in pairs]


@dataclass
class Past:
    """What is known before a task. The family's history is needed only if `own` is too short."""

    own: History
    family: History | None = None
    _chosen: dict[tuple[object, ...], Samples | None] = field(default_factory=dict)
    _kills: dict[tuple[str, bool], Kills | None] = field(default_factory=dict)

    def samples(self, column: str, question: Question, *, family: bool = False) -> Samples | None:
        """`select`, remembered, since it does not depend on the question's numbers."""
        key = column, family, question.input_format, question.fewest_tasks, *question.sizes
        if key not in self._chosen:
            history = self.family if family else self.own
            self._chosen[key] = None if history is None else select(history, column, question)
        return self._chosen[key]

    def lower_bound(
        self, column: Literal["peak", "runtime"], question: Question, *, family: bool = False
    ) -> LowerBound | None:
        """What the kills for memory or for time say about the question's size."""
        if (column, family) not in self._kills:
            history = self.family if family else self.own
            self._kills[column, family] = None if history is None else find_kills(history, column)
        kills = self._kills[column, family]
        return kills and kills.bound(question.sizes, question.input_format)


def count_known(history: History, column: str) -> int:
    return int((history["succeeded"] & (history[column] > 0)).sum())


def largest(history: History, column: str) -> float:
    """Among the successes, or 0 if none has the value."""
    return float(np.fmax.reduce(history[column][history["succeeded"]], initial=0))


def count_alike(history: History, question: Question) -> int:
    """Successes with a peak, a size in a unit of the question's, and its format."""
    alike = history["succeeded"] & (history["peak"] > 0) & ~history["older"]
    if question.sizes:
        alike &= np.any([history[axis] >= 0 for axis in question.sizes], axis=0)
    if question.input_format:
        alike &= history["input_format"] == question.input_format
    return int(alike.sum())


def select(history: History, column: str, question: Question) -> Samples | None:
    """The successes with a value in `column` that bear on the question, if there are any."""
    usable = history["succeeded"] & (history[column] > 0)
    if column != "peak":
        usable &= ~history["older"]
    if not usable.any():
        return None
    usable, axis, same_format = _most_alike(history, usable, question)
    recent = np.flatnonzero(usable & ~history["older"])[-WINDOW:]
    rows = history.take(np.concatenate((np.flatnonzero(usable & history["older"]), recent)))

    rough = False
    if column == "peak" and rows["undersampled"].any():
        rough = bool((~rows["undersampled"]).sum() < min(FEWEST_TASKS, len(rows)))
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
    if len(kept) < 3 * TASKS_TO_SHOW_A_RISE or not (start := last_change(sizes, errors)):
        return 0
    origins, runs = rows["origin"][kept], rows["run"][kept]
    fell = errors[start:].mean() < errors[:start].mean()
    if fell and not screening.spans_several_runs(runs[start:]):
        return 0
    return start if set(origins[:start].tolist()) <= set(origins[start:].tolist()) else 0


def best_known(rows: History) -> str | None:
    """The size column that most of these rows have, if any has one."""
    known = {name: np.count_nonzero(rows[name] >= 0) for name in ("bytes", "bases", "read_size")}
    column = max(known, key=known.__getitem__)
    return column if known[column] else None


def _enough(alike: Mask, usable: Mask, question: Question) -> bool:
    count = int(alike.sum())
    most = count >= min(question.fewest_tasks, usable.sum()) and 2 * count > usable.sum()
    return count >= ENOUGH_ALIKE or bool(most)


def _any_sizes(rows: History) -> Floats:
    column = best_known(rows)
    if column is None:
        return np.zeros(len(rows))
    sizes = rows[column]
    return np.where(np.isnan(sizes), np.nanmean(sizes), sizes)
