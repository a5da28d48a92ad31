"""A recorded history in memory, which reads as the database would have at any point of it."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.model.history import KILL_WINDOW, LOOK_BACK, OLDER_PEAKS, WINDOW, Alike, History, Labels
from app.model.recipes import Span, name_pattern, process_name
from app.sizing.history import Question
from app.sizing.lookup import Found, Job, find_history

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
        self._groups = {key: _Group(self, indices) for key, indices in members.items()}

    def before(self, index: int, question: Question, end: int | None = None) -> Found:
        """For one task, from the first `end` tasks, or else from those that it could see."""
        entry = self.entries[index]
        job = Job(entry.recipe, question, entry.pipeline, user=entry.user)
        group = self._groups[job.pipeline, job.owner]
        tasks = _Finished(self, group, self.seen[index] if end is None else end)
        try:
            find_history(tasks, job, self._aliases).send(None)
        except StopIteration as done:  # nothing in memory waits, so that needs no event loop
            found: Found = done.value
        return found


class _Group:
    """The tasks of one pipeline, of one user, or of everybody, by the names that they go by."""

    def __init__(self, replay: Replay, members: list[int]) -> None:
        self._replay, self._members = replay, members

    def _by(self, names: list[str | None]) -> dict[str | None, Indices]:
        found = defaultdict(list)
        for name, index in zip(names, self._members, strict=True):
            found[name].append(index)
        return {name: np.array(indices) for name, indices in found.items()}

    @cached_property
    def _entries(self) -> list[Entry]:
        return [self._replay.entries[index] for index in self._members]

    @cached_property
    def recipes(self) -> dict[str | None, Indices]:
        return self._by([one.recipe for one in self._entries])

    @cached_property
    def patterns(self) -> dict[str | None, Indices]:
        return self._by([None if e.pipeline else name_pattern(e.recipe) for e in self._entries])

    @cached_property
    def families(self) -> dict[str | None, Indices]:
        late = self._replay.tasks["timed_out"][self._members].tolist()
        return self._by(
            [None if out else e.family for e, out in zip(self._entries, late, strict=True)]
        )

    @cached_property
    def processes(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for recipe in filter(None, self.recipes):
            found[process_name(recipe)].append(recipe)
        return found

    @cached_property
    def highest_until(self) -> Indices:
        """For each member, the index at which it stops being among its band's highest peaks."""
        tasks = self._replay.tasks.take(self._members)
        with np.errstate(divide="ignore"):
            bands = np.floor(np.log2(np.fmax(tasks["bytes"], tasks["read_size"])))
        until = np.zeros(self._members[-1] + 1, dtype=np.intp)
        highest: dict[tuple[object, ...], list[tuple[float, int]]] = defaultdict(list)
        for index, entry, band, task in zip(
            self._members, self._entries, bands, tasks, strict=True
        ):
            if task["succeeded"] and task["peak"] > 0:
                # Read sizes have bands of their own.
                heap = highest[entry.recipe, task["read_size"] >= 0, str(band)]
                heapq.heappush(heap, (task["peak"], index))
                until[index] = len(self._replay.tasks)
                if len(heap) > OLDER_PEAKS:
                    until[heapq.heappop(heap)[1]] = index
        return until


class _Finished:
    """The `Tasks` of a group that are among the first `end` of the replay."""

    def __init__(self, replay: Replay, group: _Group, end: int) -> None:
        self._entries, self._tasks, self._group, self._end = (
            replay.entries,
            replay.tasks,
            group,
            end,
        )

    async def of_recipe(self, names: list[str], alike: Alike | None) -> tuple[History, Labels]:
        successes, kills = self._split(self._named(self._group.recipes, *names))
        parts = [successes[-WINDOW:], kills]
        if not len(older := successes[:-WINDOW]):
            return self._take(*parts), Labels()
        if alike:
            parts.append(self._alike(older[-LOOK_BACK:], alike))
        highest = older[self._group.highest_until[older] >= self._end]
        return self._take(*parts, older=highest), Labels()

    async def of_pattern(self, pattern: str) -> tuple[History, Labels]:
        successes, kills = self._split(self._named(self._group.patterns, pattern))
        return self._take(successes[-WINDOW:], kills), Labels()

    async def of_family(self, family: str) -> History:
        return self._tasks.take(self._named(self._group.families, family)[-WINDOW:])

    async def family_of(self, recipe: str) -> str | None:
        found = self._named(self._group.recipes, recipe)
        return self._entries[found[-1]].family if len(found) else None

    async def namesakes(self, process: str) -> list[str]:
        names = self._group.processes.get(process, [])
        return [name for name in names if self._group.recipes[name][0] < self._end]

    async def spans(self, names: list[str]) -> list[Span]:
        ends = (self._named(self._group.recipes, name)[[0, -1]].tolist() for name in names)
        return [
            Span(name, first, self._entries[first].run, last, self._entries[last].run)
            for name, (first, last) in zip(names, ends, strict=True)
        ]

    def _named(self, groups: dict[str | None, Indices], *names: str) -> Indices:
        found = [groups.get(name, _NONE) for name in names]
        found = [one[: one.searchsorted(self._end)] for one in found]
        return found[0] if len(found) == 1 else np.sort(np.concatenate(found))

    def _split(self, indices: Indices) -> tuple[Indices, Indices]:
        succeeded = self._tasks["succeeded"][indices]
        return indices[succeeded], indices[~succeeded][-KILL_WINDOW:]

    def _alike(self, indices: Indices, alike: Alike) -> Indices:
        indices = indices[self._tasks["peak"][indices] >= 0]
        if alike.axes:
            indices = indices[
                np.any([self._tasks[axis][indices] >= 0 for axis in alike.axes], axis=0)
            ]
        if alike.input_format:
            indices = indices[self._tasks["input_format"][indices] == alike.input_format]
        return indices

    def _take(self, *parts: Indices, older: Indices = _NONE) -> History:
        chosen = np.sort(np.concatenate((*parts, older)))
        history = self._tasks.take(chosen)
        history["older"][chosen.searchsorted(older)] = True
        return history
