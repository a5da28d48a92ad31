"""The rows that `app.store.read.history` would have read at any point of a replayed history."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from app.model.history import KILL_WINDOW, OLDER_PEAKS, WINDOW, History


class Windows:
    """Groups the tasks by name, which is their recipe or their family."""

    def __init__(self, tasks: History, names: Sequence[str]) -> None:
        indices: dict[tuple[str, bool], list[int]] = defaultdict(list)
        for index, key in enumerate(zip(names, tasks["succeeded"].tolist(), strict=True)):
            indices[key].append(index)
        self._tasks = tasks
        self._indices = {key: np.array(found) for key, found in indices.items()}
        self._displaced = _displaced_at(tasks, names)

    def before(self, name: str, end: int) -> History:
        none = np.zeros(0, dtype=int)
        successes, kills = (self._indices.get((name, side), none) for side in (True, False))
        successes, kills = (found[: found.searchsorted(end)] for found in (successes, kills))
        older = successes[:-WINDOW]
        older = older[self._displaced[older] >= end]
        chosen = np.sort(np.concatenate((older, successes[-WINDOW:], kills[-KILL_WINDOW:])))
        history = self._tasks.take(chosen)
        history["older"][chosen.searchsorted(older)] = True
        return history


def _displaced_at(tasks: History, names: Sequence[str]) -> np.ndarray:
    """For each task, the index at which it stops being among its band's highest peaks."""
    with np.errstate(divide="ignore"):
        bands = np.floor(np.log2(np.fmax(tasks["bytes"], tasks["read_size"])))
    displaced = np.full(len(tasks), len(tasks))
    highest: dict[tuple[str, str], list[tuple[float, int]]] = defaultdict(list)
    for index, (name, band, task) in enumerate(zip(names, bands, tasks, strict=True)):
        if not (task["succeeded"] and task["peak"] > 0):
            displaced[index] = index
            continue
        heapq.heappush(heap := highest[name, str(band)], (task["peak"], index))
        if len(heap) > OLDER_PEAKS:
            displaced[heapq.heappop(heap)[1]] = index
    return displaced
