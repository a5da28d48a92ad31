"""Each task of a real trace, with the history that it may see and the baseline's answer.

The protocols and the Ponder-like baseline come from two scripts outside this project.
"""

from __future__ import annotations

import csv
import importlib
import math
import sys
from collections import defaultdict
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from app.model.history import WINDOW, History, make_history, make_row
from app.model.recipes import parse_recipe
from app.sizing.history import FEWEST_TASKS, Question

_EVERY_NTH_RUN_BEYOND = 3  # each task then has a history of its own, which is slow


class Tools(NamedTuple):
    within: ModuleType
    across: ModuleType

    @classmethod
    def load(cls, folder: Path) -> Tools:
        sys.dont_write_bytecode = True
        sys.path.append(str(folder))
        return cls(*map(importlib.import_module, ("sizing_replay", "across_runs")))


class Case(NamedTuple):
    recipe: str
    own: History
    family: History | None
    size: int
    request: int | None  # passed to the advice
    fallback: float  # what the protocol uses where there is no advice
    peak: float
    seconds: float  # NaN is unknown
    baseline: float

    def question(self, **mode: Any) -> Question:
        return Question(input_bytes=self.size, requested_memory_bytes=self.request, **mode)


def within_a_run(tools: Tools, path: Path, see: str) -> list[Case]:
    """Each task sees those before it in the file, or with `start` those that had finished."""
    rows = list(csv.DictReader(path.read_text().splitlines()))
    seen = np.arange(len(rows))
    if see == "start":
        if not (timing := path.parent / "timing" / path.name).exists():
            return []
        times = np.loadtxt(timing, delimiter=",", skiprows=1)
        seen = np.minimum(seen, np.searchsorted(times[:, 2], times[:, 1], side="right"))
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    keys = [[("own", r["recipe"]), ("family", parse_recipe(r["recipe"]).family)] for r in rows]
    for index, pair in enumerate(keys):
        for key in pair:
            groups[key].append(index)
    tasks = make_history(
        make_row(
            bytes=int(row["input_bytes"]),
            peak=int(row["peak_memory_bytes"]),
            runtime=float(row["runtime_ms"] or math.nan) / 1000,
        )
        for row in rows
    )
    arrays = {key: (np.array(indices), tasks[indices]) for key, indices in groups.items()}

    cases = []
    for row, task, pair, end in zip(rows, tasks, keys, seen, strict=True):
        own, family = (
            found[: indices.searchsorted(end)][-WINDOW:]
            for indices, found in map(arrays.__getitem__, pair)
        )
        request, size = int(row["requested_memory_bytes"] or 0), int(task["bytes"])
        if not len(own) and not request:
            continue
        fallback = request or 2 * float(own["peak"].max())
        columns = own["bytes"], own["peak"], own["runtime"]
        baseline = (len(own) and tools.within.ponder(*columns, size, request)) or fallback
        past = own, family if len(own) < FEWEST_TASKS else None
        figures = task["peak"], task["runtime"], baseline
        cases.append(Case(row["recipe"], *past, size, request or None, fallback, *figures))
    return cases


def across_runs(tools: Tools, path: Path, beyond: float | None = None) -> list[Case]:
    """Each task sees the runs that had ended when its own began, and passes no request.

    `beyond` hides the tasks larger than that fraction of its size, so that each extrapolates.
    """
    trace = tools.across.load(path)
    asked: list[tuple[History, float]] = []
    latest = None

    def remember(history: Any, size: float) -> int:
        """Answers with the question's number, which tells afterwards whose it was."""
        nonlocal latest
        past = asked[-1][0] if history is latest else _as_history(history)
        latest = history
        asked.append((past, tools.across.ponder_like(history, size)))
        return len(asked)

    only = tools.across.chosen(trace, every=_EVERY_NTH_RUN_BEYOND if beyond else 1)
    numbers = tools.across.replay(trace, remember, only, beyond)
    cases = []
    for index in np.argsort(numbers)[: len(asked)]:
        past, baseline = asked[int(numbers[index]) - 1]
        recipe, size, peak, seconds, request = (
            trace[name][index] for name in ("recipe", "size", "peak", "seconds", "request")
        )
        fallback = request if request > 0 else 2 * past["peak"].max()
        cases.append(Case(recipe, past, None, int(size), None, fallback, peak, seconds, baseline))
    return cases


def _as_history(given: Any) -> History:
    history = np.repeat(make_history([make_row()]), len(given.peak))
    history["bytes"], history["peak"] = given.size, given.peak
    history["runtime"], history["run"] = given.seconds, given.run
    return history
