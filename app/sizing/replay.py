"""A recorded history in memory, which reads as the database would have at any point of it."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.model.history import KILL_WINDOW, LOOK_BACK, OLDER_PEAKS, WINDOW, Alike, History, Labels
from app.model.recipes import Span, name_pattern, process_name
from app.sizing.history import Question
from app.sizing.lookup import Job, find_history
from app.sizing.recommendation import Advisor

Indices = NDArray[np.intp]
_NONE: Indices = np.zeros(0, dtype=np.intp)


class Entry(NamedTuple):
    """What precedes the history columns in a row to replay. Times are epoch seconds."""

    recipe: str
    family: str
    source: str | None
    pipeline: str | None
    user: str | None
    run: str | None
    queue: str | None
    request: int | None
    finished: float
    decided: float | None  # None: undated, so that only its position in the order is known
    gpu_model: str | None = None  # as it is priced
    qos: str | None = None


class Replay:
    """Takes tasks oldest first."""

    def __init__(
        self, entries: Sequence[Entry], tasks: History, aliases: Mapping[str, str]
    ) -> None:
        self.entries, self.tasks, self._aliases = entries, tasks, aliases
        finished = np.array([entry.finished for entry in entries])
        decided = [math.inf if entry.decided is None else entry.decided for entry in entries]
        # How many tasks had finished when each was decided on.
        self.seen = np.minimum(np.arange(len(entries)), finished.searchsorted(decided))
        members = defaultdict(list)
        for index, entry in enumerate(entries):
            for key in {(entry.pipeline, None), (None, entry.user), (None, None)}:
                members[key].append(index)
        self._group = cache(lambda *key: _Group(entries, tasks, members[key]))

    def before(self, index: int, question: Question, end: int | None = None) -> Advisor:
        """For one task, from the first `end` tasks, or else from those that it could see."""
        entry = self.entries[index]
        job = Job(entry.recipe, question, entry.pipeline, user=entry.user)
        group = self._group(job.pipeline, job.owner)
        group.end = self.seen[index] if end is None else end
        try:
            find_history(group, job, self._aliases).send(None)
        except StopIteration as done:  # nothing in memory waits, so that needs no event loop
            found: Advisor = done.value
        return found


class _Group:
    """The `Tasks` of one pipeline, of one user or of everybody, among the first `end` of all."""

    end = 0

    def __init__(self, entries: Sequence[Entry], tasks: History, members: list[int]) -> None:
        self._entries, self._tasks, self._members = entries, tasks, members
        named = defaultdict(list)
        for index in members:
            entry = entries[index]
            named["recipe", entry.recipe].append(index)
            if not entry.pipeline:
                named["pattern", name_pattern(entry.recipe)].append(index)
            if not tasks["timed_out"][index]:
                named["family", entry.family].append(index)
        self._indices = {key: np.array(indices) for key, indices in named.items()}
        self._processes = defaultdict(list)
        for recipe in dict.fromkeys(entries[index].recipe for index in members):
            self._processes[process_name(recipe)].append(recipe)

    async def of_recipe(self, names: list[str], alike: Alike | None) -> tuple[History, Labels]:
        return self._window(self._named("recipe", *names), alike, with_older=True), Labels()

    async def of_pattern(self, pattern: str) -> tuple[History, Labels]:
        return self._window(self._named("pattern", pattern), None, with_older=False), Labels()

    async def of_family(self, family: str) -> History:
        return self._tasks.take(self._named("family", family)[-WINDOW:])

    async def family_of(self, recipe: str) -> str | None:
        found = self._named("recipe", recipe)
        return self._entries[found[-1]].family if len(found) else None

    async def namesakes(self, process: str) -> list[str]:
        return [name for name in self._processes[process] if len(self._named("recipe", name))]

    async def spans(self, names: list[str]) -> list[Span]:
        ends = (self._named("recipe", name)[[0, -1]].tolist() for name in names)
        return [
            Span(name, first, self._entries[first].run, last, self._entries[last].run)
            for name, (first, last) in zip(names, ends, strict=True)
        ]

    def _named(self, kind: str, *names: str) -> Indices:
        found = [self._indices.get((kind, name), _NONE) for name in names]
        found = [one[: one.searchsorted(self.end)] for one in found]
        return found[0] if len(found) == 1 else np.sort(np.concatenate(found))

    def _window(self, indices: Indices, alike: Alike | None, *, with_older: bool) -> History:
        succeeded = self._tasks["succeeded"][indices]
        older, recent = np.split(indices[succeeded], [-WINDOW])
        parts, highest = [recent, indices[~succeeded][-KILL_WINDOW:]], _NONE
        if with_older and len(older):
            highest = older[self._highest_until[older] >= self.end]
        if alike:
            sought = older[-LOOK_BACK:]
            parts.append(sought[alike.among(self._tasks.take(sought))])
        chosen = np.sort(np.concatenate((*parts, highest)))
        history = self._tasks.take(chosen)
        history["older"][chosen.searchsorted(highest)] = True
        return history

    @cached_property
    def _highest_until(self) -> Indices:
        """For each member, the index at which it stops being among its band's highest peaks."""
        tasks = self._tasks.take(self._members)
        with np.errstate(divide="ignore"):
            bands = np.floor(np.log2(np.fmax(tasks["bytes"], tasks["read_size"])))
        until = np.zeros(self._members[-1] + 1, dtype=np.intp)
        highest: dict[tuple[object, ...], list[tuple[float, int]]] = defaultdict(list)
        for index, band, task in zip(self._members, bands, tasks, strict=True):
            if task["succeeded"] and task["peak"] > 0:
                # Read sizes have bands of their own.
                heap = highest[self._entries[index].recipe, task["read_size"] >= 0, str(band)]
                heapq.heappush(heap, (task["peak"], index))
                until[index] = len(self._tasks)
                if len(heap) > OLDER_PEAKS:
                    until[heapq.heappop(heap)[1]] = index
        return until
