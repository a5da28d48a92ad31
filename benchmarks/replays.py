"""Each task of a real trace, with the history that it may see and the baseline's answer.

The protocols and the Ponder-like baseline come from scripts outside this project.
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
from zlib import crc32

import numpy as np

from app.model.catalog import KILLED
from app.model.history import WINDOW, History, make_history
from app.model.recipes import parse_recipe
from app.sizing.history import Question
from app.sizing.policy import POLICY
from app.sizing.replay import Entry, Replay
from tests.support.advice import make_row

_BLANK = make_history([make_row()])
_EVERY_NTH_RUN_BEYOND = 3  # each task then has a history of its own, which is slow


class Tools(NamedTuple):
    within: ModuleType
    across: ModuleType
    scheduler: ModuleType

    @classmethod
    def load(cls, folder: Path) -> Tools:
        sys.dont_write_bytecode = True
        sys.path.append(str(folder))
        return cls(
            *map(importlib.import_module, ("sizing_replay", "across_runs", "scheduler_replay"))
        )


class Case(NamedTuple):
    recipe: str
    own: History
    family: History | None
    size: int | None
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
        past = own, family if len(own) < POLICY.fewest_tasks else None
        figures = task["peak"], task["runtime"], baseline
        cases.append(Case(row["recipe"], *past, size, request or None, fallback, *figures))
    return cases


def across_runs(
    tools: Tools, path: Path, beyond: float | None = None, every: int = 1
) -> list[Case]:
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

    only = tools.across.chosen(trace, every=every * (_EVERY_NTH_RUN_BEYOND if beyond else 1))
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


def recorded(path: Path) -> tuple[Replay, list[int]]:
    """A history with taskgauge's column names, as a backtest has it, and each task's row in it.

    A task sees those that had finished when it was submitted. One with no pipeline is Slurm's.
    """
    rows = list(csv.DictReader(path.read_text().splitlines()))
    order = [n for n, row in enumerate(rows) if row["status"] in ("succeeded", *KILLED)]
    order.sort(key=lambda n: float(rows[n]["finished_at"]))
    entries = [
        Entry(
            recipe=row["recipe"],
            family=parse_recipe(row["recipe"]).family,
            source="nextflow" if "pipeline" in row else "slurm",
            pipeline=row.get("pipeline"),
            user=row.get("user"),
            run=row.get("run"),
            queue=None,
            request=None,
            finished=float(row["finished_at"]),
            decided=float(row["submitted_at"]),
        )
        for row in map(rows.__getitem__, order)
    ]
    return Replay(entries, make_history(_recorded_row(rows[n]) for n in order), {}), order


def _recorded_row(row: dict[str, str]) -> tuple[Any, ...]:
    def number(column: str) -> float:
        return float(row.get(column) or math.nan)

    seconds, method = number("runtime_seconds"), row.get("peak_method", "")
    requests = {
        ("memory_limit", "own_memory"): number("requested_memory_bytes"),
        ("time_limit", "own_runtime"): number("requested_runtime_seconds"),
        ("requested_cores", "own_cores"): number("requested_cpus"),
    }
    size = "read_size" if row.get("input_basis") == "read" else "bytes"
    return make_row(
        succeeded=row["status"] == "succeeded",
        timed_out=row["status"] == "timed_out",
        undersampled=seconds < {"scheduler": 60, "sampled_hwm": 3}.get(method, 0),
        one_node=number("node_count") > 1,
        peak=number("peak_memory_bytes"),
        runtime=seconds,
        cores=number("cpu_seconds") / seconds if seconds else None,
        nodes=number("node_count"),
        run=crc32(row["run"].encode()) if "run" in row else number("finished_at") // 86400,
        **{size: number("input_bytes")},
        **{column: value for columns, value in requests.items() for column in columns},
    )


def reruns(tools: Tools, path: Path, first_run: int = 3) -> list[Case]:
    """From this run on, each task sees the runs before its own, and passes its own request."""
    replay, _ = recorded(path)
    tasks, cases = replay.tasks, []
    runs = list(dict.fromkeys(tasks["run"].tolist()))
    for run in runs[first_run - 1 :]:
        mine = np.flatnonzero((tasks["run"] == run) & tasks["succeeded"] & (tasks["peak"] > 0))
        by_recipe: dict[str, History] = {}
        for index in mine:
            recipe, task = replay.entries[index].recipe, tasks[index]
            if recipe not in by_recipe:
                by_recipe[recipe] = replay.before(index, Question(), mine[0]).past.own
            own, request = by_recipe[recipe], int(task["own_memory"])
            if len(peaks := own["peak"][own["peak"] > 0]):
                seen = tools.across.History(peaks * 0, peaks, *[peaks] * 5)
                figures = task["peak"], task["runtime"], tools.across.ponder_like(seen, None)
                cases.append(Case(recipe, own, None, None, request, request, *figures))
    return cases


def _as_history(given: Any) -> History:
    history = _BLANK.repeat(len(given.peak))
    history["bytes"], history["peak"] = given.size, given.peak
    history["runtime"], history["run"] = given.seconds, given.run
    return history
