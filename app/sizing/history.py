"""A question, and the choice of the past tasks that bear on it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from app.model.history import WINDOW, History
from app.sizing.trend import Floats, Mask, last_change

DEFAULT_CONFIDENCE = 0.99
FEWEST_TASKS = 3
ENOUGH_ALIKE = 5

Strategy = Literal["confidence", "least_waste"]
Axis = Literal["bytes", "bases"]


@dataclass(frozen=True, slots=True)
class Question:
    input_bytes: int | None = None
    input_bases: int | None = None
    input_format: str | None = None
    confidence: float = DEFAULT_CONFIDENCE
    strategy: Strategy = "confidence"
    requested_memory_bytes: int | None = None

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
    size: float
    axis: Axis | None
    same_format: bool
    changed: bool  # older tasks were left out, because the level has moved since


def count_known(history: History, column: str) -> int:
    return int((history["succeeded"] & (history[column] > 0)).sum())


def largest(history: History, column: str) -> float:
    """Among the successes, or 0 if none has the value."""
    return float(np.fmax.reduce(history[column][history["succeeded"]], initial=0))


def count_alike(history: History, question: Question) -> int:
    """Successes with a peak, a size in a unit of the question's, and its format."""
    alike = history["succeeded"] & (history["peak"] > 0)
    if question.sizes:
        alike &= np.any([history[axis] >= 0 for axis in question.sizes], axis=0)
    if question.input_format:
        alike &= history["input_format"] == question.input_format
    return int(alike.sum())


def select(history: History, column: str, question: Question) -> Samples | None:
    """The successes with a value in `column` that are most like the question, if there are any."""
    usable = history["succeeded"] & (history[column] > 0)
    if not usable.any():
        return None
    axis, size = None, 0
    for candidate, candidate_size in question.sizes.items():
        sized = usable & ~np.isnan(history[candidate])
        if _enough(sized, usable, question):
            axis, size, usable = candidate, candidate_size, sized
            break
    same_format = False
    if question.input_format:
        alike = usable & (history["input_format"] == question.input_format)
        if same_format := _enough(alike, usable, question):
            usable = alike

    rows = history.take(np.flatnonzero(usable)[-WINDOW:])
    values = rows[column].copy()
    sizes = rows[axis].copy() if axis else np.zeros(len(rows))
    start = last_change(sizes if axis else _any_sizes(rows), values)
    return Samples(rows[start:], values[start:], sizes[start:], size, axis, same_format, start > 0)


def best_known(rows: History) -> str | None:
    """The size column that most of these rows have, if any has one."""
    known = {name: np.count_nonzero(rows[name] >= 0) for name in ("bytes", "bases", "read_size")}
    column = max(known, key=known.__getitem__)
    return column if known[column] else None


def _enough(alike: Mask, usable: Mask, question: Question) -> bool:
    count = int(alike.sum())
    return count >= ENOUGH_ALIKE or (count >= question.fewest_tasks and 2 * count > usable.sum())


def _any_sizes(rows: History) -> Floats:
    """Keeps a stretch of small inputs from passing for a change in the recipe."""
    column = best_known(rows)
    if column is None:
        return np.zeros(len(rows))
    sizes = rows[column]
    return np.where(np.isnan(sizes), np.nanmean(sizes), sizes)
