"""Score the product's advice on real traces, by the protocol of the yardstick that comes with them.

    python -m benchmarks.sizing ../shared [--see start] [--leave-one-out]

The folder holds data/sizing/*.csv and tools/sizing_replay.py. Neither is part of this project.
Exits with 1 if a target is missed. docs/reference/method.md has the results.
"""

from __future__ import annotations

import argparse
import csv
import importlib.util
import itertools
import math
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from app.model.history import WINDOW, make_history, make_row
from app.model.recipes import parse_recipe
from app.sizing.advice import (
    MEMORY_PAD,
    Past,
    Rounding,
    advise,
    advise_memory,
    advise_runtime,
    has_sufficed,
    too_short,
)
from app.sizing.evidence import explain
from app.sizing.forecast import BOUND_DOUBT, HEADROOM, Doubt, Headroom, forecast
from app.sizing.history import Question, select

MODES: dict[str, dict[str, Any]] = {
    "least waste": {"strategy": "least_waste"},
    "0.95": {"confidence": 0.95},
    "0.99": {"confidence": 0.99},
}
# The most waste against the Ponder-like rule, failures pooled, and failures in any workflow.
TARGETS = {"least waste": (0.50, 1, 1), "0.95": (0.67, 0.05, 0.055), "0.99": (0.80, 0.01, 0.015)}
BASELINES = {"ponder": "Ponder-like", "max+10%": "largest seen + 10%"}


class Case(NamedTuple):
    past: Past
    size: int
    request: int | None
    peak: float
    runtime: float | None

    def question(self, **mode: Any) -> Question:
        return Question(input_bytes=self.size, requested_memory_bytes=self.request, **mode)

    def fallback(self) -> float:
        """The protocol's rule for a predictor that has no answer."""
        return self.request or 2 * float(self.past.own["peak"].max())


class Score(NamedTuple):
    tasks: int
    failed: int
    waste: float  # GB-hours
    timed: bool  # traces without run times count toward failures only


def load_yardstick(shared: Path) -> ModuleType:
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location("yardstick", shared / "tools/sizing_replay.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def replay(path: Path, see: str) -> Iterator[Case]:
    """Each task with the history that the service would have read for it."""
    rows = list(csv.DictReader(path.read_text().splitlines()))
    runtimes = [float(row["runtime_ms"]) / 1000 if row["runtime_ms"] else None for row in rows]
    tasks = make_history(
        make_row(bytes=int(row["input_bytes"]), peak=int(row["peak_memory_bytes"]), runtime=runtime)
        for row, runtime in zip(rows, runtimes, strict=True)
    )
    seen = np.arange(len(rows))
    if see == "start":
        times = np.loadtxt(path.parent / "timing" / path.name, delimiter=",", skiprows=1)
        seen = np.minimum(seen, np.searchsorted(times[:, 2], times[:, 1], side="right"))
    places: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        keys = [("recipe", row["recipe"]), ("family", parse_recipe(row["recipe"]).family)]
        earlier = [np.array(places[key], dtype=int) for key in keys]
        own, family = (found[found < seen[place]][-WINDOW:] for found in earlier)
        for key in keys:
            places[key].append(place)
        request = int(row["requested_memory_bytes"] or 0) or None
        if len(own) or request:
            past = Past(tasks[own], tasks[family] if too_short(tasks[own], Question()) else None)
            yield Case(
                past, int(row["input_bytes"]), request, tasks["peak"][place], runtimes[place]
            )


def score(yardstick: ModuleType, cases: list[Case], amounts: list[float | None]) -> Score:
    given = np.array([a or case.fallback() for a, case in zip(amounts, cases, strict=True)], float)
    peaks = np.array([case.peak for case in cases])
    hours = np.array([1 if case.runtime is None else case.runtime / 3600 for case in cases])
    waste = (yardstick.held(given, peaks) - peaks) @ hours / 1e9
    return Score(len(cases), int((given < peaks).sum()), waste, cases[0].runtime is not None)


def summarise(scores: dict[str, Score], ponder: dict[str, Score]) -> tuple[float, float, float]:
    ratios = [s.waste / ponder[name].waste for name, s in scores.items() if s.timed]
    pooled = sum(s.failed for s in scores.values()) / sum(s.tasks for s in scores.values())
    worst = max(s.failed / s.tasks for s in scores.values())
    return statistics.geometric_mean(ratios), pooled, worst


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print(
        *(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), "", sep="\n"
    )


def report_runtime(workflows: dict[str, list[Case]]) -> None:
    rows = []
    for confidence in (0.95, 0.99):
        short, over = {}, []
        for name, cases in workflows.items():
            pairs = [
                (limit, case.runtime)
                for case in cases
                if case.runtime is not None
                and (limit := advise_runtime(case.past.own, case.question(confidence=confidence)))
            ]
            if pairs:
                limits, runtimes = np.array(pairs).T
                short[name] = limits < runtimes
                over.append(limits.sum() / runtimes.sum())
        pooled = np.concatenate(list(short.values())).mean()
        worst = max(misses.mean() for misses in short.values())
        rows.append(
            [
                f"{confidence}",
                f"{pooled:.2%}",
                f"{worst:.1%}",
                f"{statistics.geometric_mean(over):.2f}",
            ]
        )
    print_table(
        ["run time at", "falls short", "worst workflow", "hours asked over hours run"], rows
    )


def report_cost(workflows: dict[str, list[Case]]) -> None:
    full = [c for cases in workflows.values() for c in cases if len(c.past.own) == WINDOW][::10]
    began = time.process_time()
    for case in full:
        explain(advise(case.past, case.question(), Rounding()).memory, case.question(), "")
    cost = (time.process_time() - began) / len(full)
    print(f"CPU for all advice and evidence from {WINDOW} tasks: {cost * 1000:.2f} ms\n")


def leave_one_out(
    yardstick: ModuleType, workflows: dict[str, list[Case]], ponder: dict[str, Score]
) -> None:
    """Choose the 0.99 margins on all workflows but one, and score them on that one."""
    settings = list(itertools.product((0.25, 0.5, 1, 2), repeat=3))
    scores: dict[tuple[float, ...], dict[str, Score]] = defaultdict(dict)
    for name, cases in workflows.items():
        amounts: dict[tuple[float, ...], list[float | None]] = defaultdict(list)
        for case in cases:
            for setting, amount in zip(settings, _with_margins(case, settings), strict=True):
                amounts[setting].append(amount)
        for setting in settings:
            scores[setting][name] = score(yardstick, cases, amounts[setting])

    def cost(setting: tuple[float, ...], left_out: str) -> float:
        # A point of failures weighs as much as 65% more waste.
        return statistics.mean(
            math.log(s.waste / ponder[name].waste) * s.timed + 50 * s.failed / s.tasks
            for name, s in scores[setting].items()
            if name != left_out
        )

    chosen = {name: min(settings, key=lambda s: cost(s, name)) for name in workflows}
    unseen = {name: scores[setting][name] for name, setting in chosen.items()}
    print_table(
        ["left out", "doubt, headroom and pad, times ours", "waste", "failed"],
        [
            [
                name,
                str(chosen[name]),
                f"{s.waste / ponder[name].waste:.2f}",
                f"{s.failed / s.tasks:.2%}",
            ]
            for name, s in unseen.items()
        ],
    )
    print(
        "Left out: waste {:.3f}, failed {:.2%}, worst {:.2%}\n".format(*summarise(unseen, ponder))
    )


def _with_margins(case: Case, settings: list[tuple[float, ...]]) -> Iterator[float | None]:
    samples = select(case.past.own, "peak", case.question())
    if samples is None or too_short(case.past.own, case.question()):
        yield from [advise_memory(case.past, case.question(), Rounding()).amount] * len(settings)
        return
    outlook = forecast(samples.sizes, samples.values, samples.size)
    cap = (
        case.request if case.request and has_sufficed(case.request, samples, outlook) else math.inf
    )
    for doubt, headroom, pad in settings:
        bound = outlook.bound(
            0.99,
            pad * MEMORY_PAD,
            Doubt(*(doubt * term for term in BOUND_DOUBT)),
            Headroom(*(headroom * term for term in HEADROOM)),
        )
        yield min(Rounding().whole(bound), cap)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--see", choices=["all", "start"], default="all")
    parser.add_argument("--leave-one-out", action="store_true")
    options = parser.parse_args()
    paths = sorted((options.shared / "data/sizing").glob("*.csv"))
    if options.see == "start":
        paths = [path for path in paths if (path.parent / "timing" / path.name).exists()]
    if not paths:
        parser.error(f"no traces in {options.shared / 'data/sizing'}")
    yardstick = load_yardstick(options.shared)
    workflows = {path.stem: list(replay(path, options.see)) for path in paths}

    scores: dict[str, dict[str, Score]] = defaultdict(dict)
    for path in paths:
        cases = workflows[path.stem]
        methods = {name: yardstick.METHODS[name] for name in BASELINES}
        for name, got in yardstick.replay(path, methods, options.see).items():
            assert got["n"] == len(cases), "the yardstick scored other tasks"
            failed, timed = round(got["fail"] * got["n"]), cases[0].runtime is not None
            scores[BASELINES[name]][path.stem] = Score(got["n"], failed, got["waste"], timed)
        for name, mode in MODES.items():
            advice = (advise_memory(c.past, c.question(**mode), Rounding()) for c in cases)
            scores[name][path.stem] = score(yardstick, cases, [a.amount for a in advice])

    ponder = scores["Ponder-like"]
    print_table(
        ["waste against Ponder-like / failed", *scores],
        [
            [name]
            + [
                f"{s[name].waste / ponder[name].waste:.2f} / {s[name].failed / s[name].tasks:.1%}"
                for s in scores.values()
            ]
            for name in workflows
        ],
    )
    rows, all_met = [], True
    for name, by_workflow in scores.items():
        waste, pooled, worst = figures = summarise(by_workflow, ponder)
        verdict = ""
        if name in TARGETS and options.see == "all":
            met = all(got <= most for got, most in zip(figures, TARGETS[name], strict=True))
            verdict, all_met = "met" if met else "MISSED", all_met and met
        rows.append([name, f"{waste:.3f}", f"{pooled:.2%}", f"{worst:.2%}", verdict])
    print_table(["method", "waste", "failed", "worst workflow", "target"], rows)
    report_runtime(workflows)
    report_cost(workflows)
    if options.leave_one_out:
        leave_one_out(yardstick, workflows, ponder)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
