"""Replay a history, letting each decision see only the tasks that had finished before it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from app.model.history import KILL_WINDOW, WINDOW, History
from app.model.queues import Queue
from app.sizing.advice import (
    Advice,
    MemoryAdvice,
    Past,
    Rounding,
    advise,
    advise_memory,
    choose_queue,
    too_short,
)
from app.sizing.history import Question, Strategy, largest
from app.sizing.queues import Needs, shortfalls

BASELINE_FACTOR = 1.1
_GIB_HOUR = 2**30 * 3600


class Setup(NamedTuple):
    confidence: float
    strategy: Strategy
    rounding: Rounding
    queues: list[Queue]
    aliases: dict[str, str]


class Entry(NamedTuple):
    """What precedes the history columns in a row to replay. Times are epoch seconds."""

    recipe: str
    family: str
    request: int | None
    finished: float
    decided: float | None  # None: undated, so that only its position in the order is known


@dataclass
class Outcome:
    """What one way of choosing requests would have led to."""

    saved_gib_hours: float = 0
    killed: int = 0
    too_small_queue: int = 0


@dataclass
class Tally:
    tasks: int = 0
    advised: int = 0
    compared: int = 0
    undated: int = 0
    out_of_memory: int = 0
    requested_gib_hours: float = 0
    used_gib_hours: float = 0


class _Recipe(NamedTuple):
    tally: Tally
    ours: Outcome
    baseline: Outcome


def held(amount: float, peak: float) -> float:
    """Memory held over all attempts, when each miss runs to its end and is retried at double."""
    misses = max(0, math.ceil(math.log2(peak / amount)))
    return amount * (2.0 ** (misses + 1) - 1)


def replay(rows: Sequence[tuple[Any, ...]], tasks: History, setup: Setup) -> dict[str, Any]:
    """Takes each task's `Entry` and history row, oldest first. Returns `rows` and their `total`."""
    entries = [Entry(*row) for row in rows]
    finished = np.array([entry.finished for entry in entries])
    recipes = [setup.aliases.get(entry.recipe, entry.recipe) for entry in entries]
    by_recipe = _Windows(tasks, recipes)
    by_family = _Windows(tasks, [entry.family for entry in entries])
    results: dict[str, _Recipe] = defaultdict(_blank)
    total = _blank()

    for index, (entry, recipe, task) in enumerate(zip(entries, recipes, tasks, strict=True)):
        if not (task["succeeded"] or task["timed_out"]):
            for result in (results[recipe], total):
                result.tally.out_of_memory += 1
        if not (task["succeeded"] and task["peak"] > 0):
            continue
        seen = index
        if entry.decided is not None:
            seen = min(index, int(finished.searchsorted(entry.decided)))
        question = _question(task, entry, setup)
        past = Past(by_recipe.before(recipe, seen))
        if too_short(past.own, question):
            past = Past(past.own, by_family.before(entry.family, seen))
        ours = _advise(past, question, setup)
        simple = math.ceil(BASELINE_FACTOR * largest(past.own, "peak")) or None
        baseline = ours._replace(memory=MemoryAdvice(simple, None, None))
        for result in (results[recipe], total):
            _count(result.tally, task, entry, ours)
            _score(result.ours, task, ours, question, setup.queues)
            _score(result.baseline, task, baseline, question, setup.queues)

    ranked = sorted(results.items(), key=lambda item: (-item[1].ours.saved_gib_hours, item[0]))
    return {"rows": [_row(*item) for item in ranked], "total": _row(None, total)}


class _Windows:
    """The history that a recommendation would have read, by recipe or by family."""

    def __init__(self, tasks: History, names: list[str]) -> None:
        indices: dict[tuple[str, bool], list[int]] = defaultdict(list)
        for index, key in enumerate(zip(names, tasks["succeeded"].tolist(), strict=True)):
            indices[key].append(index)
        self._tasks = tasks
        self._indices = {key: np.array(found) for key, found in indices.items()}

    def before(self, name: str, end: int) -> History:
        parts = [np.zeros(0, dtype=int)]
        for succeeded, count in ((True, WINDOW), (False, KILL_WINDOW)):
            if (indices := self._indices.get((name, succeeded))) is not None:
                parts.append(indices[: indices.searchsorted(end)][-count:])
        return self._tasks.take(np.sort(np.concatenate(parts)))


def _blank() -> _Recipe:
    return _Recipe(Tally(), Outcome(), Outcome())


def _question(task: np.void, entry: Entry, setup: Setup) -> Question:
    input_bytes, bases = (None if np.isnan(task[a]) else int(task[a]) for a in ("bytes", "bases"))
    input_format = task["input_format"] or None
    return Question(
        input_bytes, bases, input_format, setup.confidence, setup.strategy, entry.request
    )


def _advise(past: Past, question: Question, setup: Setup) -> Advice:
    if setup.queues:
        return advise(past, question, setup.rounding)
    # The other figures matter only to the choice of queue, and take as long again.
    return Advice(advise_memory(past, question, setup.rounding), None, None, None, 0)


def _count(tally: Tally, task: np.void, entry: Entry, advice: Advice) -> None:
    tally.tasks += 1
    tally.advised += advice.memory.amount is not None
    tally.undated += entry.decided is None
    if entry.request and task["runtime"] >= 0:
        tally.compared += 1
        tally.requested_gib_hours += float(entry.request * task["runtime"]) / _GIB_HOUR
        tally.used_gib_hours += float(task["peak"] * task["runtime"]) / _GIB_HOUR


def _score(
    outcome: Outcome, task: np.void, advice: Advice, question: Question, queues: list[Queue]
) -> None:
    """With no advice the actual request stands, which neither saves nor kills."""
    amount, request, peak = advice.memory.amount, question.requested_memory_bytes, task["peak"]
    # Some schedulers let a task run past its request. Keeping that request changes nothing.
    if amount and amount != request:
        outcome.killed += bool(amount < peak)
        if request and task["runtime"] >= 0:
            saved = (request - held(amount, peak)) * float(task["runtime"])
            outcome.saved_gib_hours += saved / _GIB_HOUR
    chosen = choose_queue(queues, advice, question).queue
    used = Needs(peak, task["runtime"], None, task["gpu_peak"])
    outcome.too_small_queue += any(q.name == chosen and shortfalls(q, used) for q in queues)


def _row(recipe: str | None, result: _Recipe) -> dict[str, Any]:
    baseline = {f"baseline_{name}": value for name, value in asdict(result.baseline).items()}
    return {"recipe": recipe} | asdict(result.tally) | asdict(result.ours) | baseline
