"""Score the product's advice on real traces.

    python -m benchmarks.sizing ../shared [--protocol NAME] [--every N] [--set NAME=VALUE]

The first folder holds the traces that the method was tuned on (data/) and the baselines (tools/).
Neither is part of this project. `--traces` scores others instead, such as the held-out ones that
`benchmarks.traces` writes. `--set` changes a number of the policy, to show what it is worth.
Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from app.sizing.advice import advise
from app.sizing.backtest import Method, question_of
from app.sizing.decision import Rounding
from app.sizing.history import DEFAULT_CONFIDENCE, Past, Question
from app.sizing.memory import advise_memory
from app.sizing.policy import POLICY
from app.sizing.recommendation import Advisor
from app.sizing.steps import step_table
from benchmarks.replays import Case, Tools, across_runs, recorded, reruns, within_a_run

# The most waste, and the most first attempts that miss. Waste is against the Ponder-like rule,
# or for a scheduler against the users' own requests.
TARGETS = {
    "reruns": (1.25, 0.01),
    "across runs": (0.95, 0.01),
    "step table": (1.00, 0.01),
    "beyond the sizes seen": (math.inf, 0.03),
    "within a run": (0.65, 0.005),
    "within a run, 0.95": (0.60, 0.05),
    "within a run, least waste": (0.45, 1),
    "scheduler memory": (0.70, 0.01),
    "scheduler time": (1.00, 0.01),
}
_PRODUCTION = ("treeval", "mgnify_spades")


class Score(NamedTuple):
    tasks: int
    missed: int
    waste: float  # NaN for a trace without run times

    def meets(self, protocol: str) -> bool:
        most_waste, most_missed = TARGETS[protocol]
        return self.waste <= most_waste and self.missed <= most_missed * self.tasks


def pool(scores: Iterable[Score]) -> Score:
    """Waste is a geometric mean, because a few long tasks would carry any sum."""
    tasks, missed, waste = zip(*scores, strict=True)
    timed = [one for one in waste if not math.isnan(one)] or [math.nan]
    return Score(sum(tasks), sum(missed), statistics.geometric_mean(timed))


class Bench(NamedTuple):
    tools: Tools
    folder: Path
    every: int = 1  # score one task or run in so many; all still become history
    see: str = "all"

    def run(self, protocol: str) -> dict[str, Score]:
        """By trace. One trace at a time is in memory."""
        scores = ((path.stem, self._score(protocol, path)) for path in self._traces(protocol))
        return {name: score for name, score in scores if score}

    def _traces(self, protocol: str) -> list[Path]:
        if protocol.startswith("within"):
            return sorted(self.folder.glob("sizing/*.csv"))
        if protocol.startswith("scheduler"):
            return sorted(self.folder.glob("histories/sched_*.csv"))
        if protocol == "reruns":
            return sorted(self.folder.glob("histories/nf_*.csv"))
        return [self.folder / "across-runs" / f"{name}.csv" for name in _PRODUCTION]

    def _score(self, protocol: str, path: Path) -> Score | None:
        if protocol.startswith("scheduler"):
            return self._scheduler(path, protocol.split()[1])
        if protocol.startswith("within"):
            modes: dict[str, dict[str, Any]] = {
                "0.95": {"confidence": 0.95},
                "least waste": {"strategy": "least_waste"},
            }
            cases = within_a_run(self.tools, path, self.see)[:: self.every]
            return _score(cases, _for_each_task(**modes.get(protocol.partition(", ")[2], {})))
        if protocol == "reruns":
            return _score(reruns(self.tools, path), _for_each_task())
        factors = (2, 5) if protocol.startswith("beyond") else (None,)
        cases = [c for factor in factors for c in across_runs(self.tools, path, factor, self.every)]
        return _score(cases, _by_step_table if protocol == "step table" else _for_each_task())

    def _scheduler(self, path: Path, what: str) -> Score | None:
        """Counts the jobs that get advice. For time, waste is core-hours asked for."""
        tool, method = self.tools.scheduler, Method(DEFAULT_CONFIDENCE, "confidence")
        jobs, (pasts, rows) = tool.load(path), recorded(path)
        wanted, own = tool.scored(jobs, what, self.every), np.full(len(jobs["ok"]), np.nan)
        if not wanted.any():
            return None
        given = own.copy()
        for index in np.flatnonzero(wanted[rows]).tolist():
            question = question_of(pasts.tasks[index], pasts.entries[index], method)
            past = pasts.before(index, question)
            if what == "memory":
                given[rows[index]] = advise_memory(past, question, Rounding()).amount
            else:
                given[rows[index]] = advise(past, question, Rounding()).runtime_seconds
        # A scheduler may let a job run past its request, and keeping that request kills nothing.
        request = jobs[f"{what}_request"]
        missed = (given < jobs[what]) & (given != request)
        ours, theirs = (tool.score(jobs, what, one, self.every) for one in (given, own))
        waste = ours["waste"] if what == "memory" else ours["asked"] / theirs["asked"]
        return Score(int((given > 0).sum()), int(missed.sum()), waste)


Sizer = Callable[[Past, list[Case]], Iterator[int | None]]


def _for_each_task(**mode: Any) -> Sizer:
    def size(past: Past, cases: list[Case]) -> Iterator[int | None]:
        return (advise_memory(past, case.question(**mode), Rounding()).amount for case in cases)

    return size


def _by_step_table(past: Past, cases: list[Case]) -> Iterator[int | None]:
    table = step_table(Advisor("", None, "", past, [], Rounding()), Question())
    return (None if table.keep_request else table.at(case.size).memory_bytes for case in cases)


def _score(cases: list[Case], sizer: Sizer) -> Score | None:
    if not cases:
        return None
    by_history = defaultdict(list)
    for case in cases:
        by_history[id(case.own)].append(case)
    rows = [
        (amount or case.fallback, case.baseline, case.peak, case.seconds)
        for alike in by_history.values()
        for case, amount in zip(
            alike, sizer(Past(alike[0].own, alike[0].family), alike), strict=True
        )
    ]
    given, baseline, peaks, seconds = np.array(rows).T

    def waste(first: np.ndarray) -> float:
        attempts = 1 + np.maximum(0, np.ceil(np.log2(peaks / first) - 1e-12))
        return float((first * (2**attempts - 1) - peaks) @ seconds)

    return Score(len(cases), int((given < peaks).sum()), waste(given) / waste(baseline))


def print_cores(path: Path) -> None:
    """Advise from the tasks at each high count, and compare with those that ran nearest to it."""
    pasts, _ = recorded(path)
    tasks, given = pasts.tasks, pasts.tasks["requested_cores"]
    recipes, inputs = np.array([(one.recipe, one.pipeline) for one in pasts.entries]).T
    print("| recipe | cores | advised | expected slowdown | nearest count | its slowdown |")
    print("|---" * 6 + "|")
    for recipe in np.unique(recipes):
        counts = np.unique(given[mine := recipes == recipe])
        for count in counts[counts >= 2 * counts[0]]:
            seen = mine & (given == count)
            cores = advise(Past(tasks[seen]), Question(), Rounding()).cores
            nearest = counts[np.abs(np.log(counts / (cores.cpus or count))).argmin()]
            ratios = [
                np.median(tasks["runtime"][few])
                / np.median(tasks["runtime"][seen & (inputs == one)])
                for one in set(inputs[seen])
                if (few := mine & (given == nearest) & (inputs == one)).any()
            ]
            real = f"{np.median(ratios):.2f}" if ratios else "no input in common"
            cells = recipe, f"{count:g}", cores.cpus, cores.slowdown, f"{nearest:g}", real
            print("|", " | ".join(map(str, cells)), "|")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--traces", type=Path, help="a folder laid out like data/")
    parser.add_argument("--protocol", choices=[*TARGETS, "cores"], action="append")
    parser.add_argument("--every", type=int, default=1, help="score one task or run in N")
    parser.add_argument("--see", choices=["all", "start"], default="all", help="within a run")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    for name, value in (setting.split("=") for setting in options.set):
        object.__setattr__(POLICY, name, type(getattr(POLICY, name))(float(value)))
    tools, folder = Tools.load(options.shared / "tools"), options.traces or options.shared / "data"
    bench, protocols = Bench(tools, folder, options.every, options.see), options.protocol

    all_met = True
    print("| protocol | trace | tasks | waste | missed | target |\n" + "|---" * 6 + "|")
    for protocol in (one for one in TARGETS if not protocols or one in protocols):
        if not (scores := bench.run(protocol)):
            continue
        total = pool(scores.values())
        all_met &= total.meets(protocol)
        for name, got in (scores | {"all": total}).items():
            verdict = "" if name != "all" else "met" if got.meets(protocol) else "MISSED"
            figures = f"{got.tasks} | {got.waste:.3f} | {got.missed / max(got.tasks, 1):.2%}"
            print(f"| {protocol} | {name} | {figures} | {verdict} |", flush=True)
    if not protocols or "cores" in protocols:
        for path in folder.glob("histories/cores_*.csv"):
            print()
            print_cores(path)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
