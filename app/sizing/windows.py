"""The history that the service would have read at any point of a replayed history."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from app.model.history import KILL_WINDOW, OLDER_PEAKS, WINDOW, History
from app.model.recipes import name_pattern
from app.sizing.history import Past, Question, pattern_to_try, prefers_pattern
from app.sizing.memory import too_short


class Entry(NamedTuple):
    """What precedes the history columns in a row to replay. Times are epoch seconds."""

    recipe: str
    family: str
    source: str | None
    pipeline: str | None
    user: str | None
    queue: str | None
    request: int | None
    finished: float
    decided: float | None  # None: undated, so that only its position in the order is known

    def key(self, owner: str | None, name: str) -> tuple[str | None, str]:
        """The owner is the pipeline, the user or None; the name the recipe, pattern or family."""
        whose = getattr(self, owner) if owner else None
        if name == "pattern":
            return None if self.pipeline else whose, name_pattern(self.recipe)
        return whose, getattr(self, name)


class Pasts:
    """Takes tasks oldest first. A pipeline's pool across users, and other jobs are their user's."""

    def __init__(self, entries: Sequence[Entry], tasks: History) -> None:
        self.entries, self.tasks = entries, tasks
        finished = np.array([entry.finished for entry in entries])
        decided = [math.inf if entry.decided is None else entry.decided for entry in entries]
        # How many tasks had finished when each was decided on.
        self.seen = np.minimum(np.arange(len(entries)), finished.searchsorted(decided))
        self._windows: dict[tuple[str | None, str], _Windows] = {}

    def before(self, index: int, question: Question, end: int | None = None) -> Past:
        """For one task, from the first `end` tasks, or else from those that it could see."""
        entry, end = self.entries[index], self.seen[index] if end is None else end
        owner = "pipeline" if entry.pipeline else "user" if entry.user else None

        def read(name: str) -> History:
            if (owner, name) not in self._windows:
                keys = [one.key(owner, name) for one in self.entries]
                self._windows[owner, name] = _Windows(self.tasks, keys)
            return self._windows[owner, name].before(entry.key(owner, name), end)

        own = read("recipe")
        if (
            owner == "user"
            and too_short(own, question)
            and pattern_to_try(entry.recipe, entry.family)
        ):
            wider = read("pattern")
            wider = wider.compress(~wider["older"])
            own = wider if prefers_pattern(own, wider) else own
        return Past(own, read("family") if too_short(own, question) else None)


class _Windows:
    """Groups the tasks by name: whose they are, and their recipe, name pattern or family."""

    def __init__(self, tasks: History, names: Sequence[Hashable]) -> None:
        indices: dict[tuple[Hashable, bool], list[int]] = defaultdict(list)
        for index, key in enumerate(zip(names, tasks["succeeded"].tolist(), strict=True)):
            indices[key].append(index)
        self._tasks = tasks
        self._indices = {key: np.array(found) for key, found in indices.items()}
        self._displaced = _displaced_at(tasks, names)

    def before(self, name: Hashable, end: int) -> History:
        none = np.zeros(0, dtype=int)
        successes, kills = (self._indices.get((name, side), none) for side in (True, False))
        successes, kills = (found[: found.searchsorted(end)] for found in (successes, kills))
        older = successes[:-WINDOW]
        older = older[self._displaced[older] >= end]
        chosen = np.sort(np.concatenate((older, successes[-WINDOW:], kills[-KILL_WINDOW:])))
        history = self._tasks.take(chosen)
        history["older"][chosen.searchsorted(older)] = True
        return history


def _displaced_at(tasks: History, names: Sequence[Hashable]) -> np.ndarray:
    """For each task, the index at which it stops being among its band's highest peaks."""
    with np.errstate(divide="ignore"):
        bands = np.floor(np.log2(np.fmax(tasks["bytes"], tasks["read_size"])))
    was_read = ~np.isnan(tasks["read_size"])  # these sizes have bands of their own
    displaced = np.full(len(tasks), len(tasks))
    highest: dict[tuple[Hashable, ...], list[tuple[float, int]]] = defaultdict(list)
    for index, (name, band, task) in enumerate(zip(names, bands, tasks, strict=True)):
        if not (task["succeeded"] and task["peak"] > 0):
            displaced[index] = index
            continue
        heapq.heappush(heap := highest[name, was_read[index], str(band)], (task["peak"], index))
        if len(heap) > OLDER_PEAKS:
            displaced[heapq.heappop(heap)[1]] = index
    return displaced
