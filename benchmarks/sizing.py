"""Score the product's advice on real traces.

    python -m benchmarks.sizing ../shared [--kind NAME] [--every N] [--set NAME=VALUE]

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
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from app.sizing.backtest import Method, question_of
from app.sizing.decision import Rounding, advise, advise_memory
from app.sizing.history import DEFAULT_CONFIDENCE, Past, Question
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
# Protocols of one kind share their histories and baselines, which cost as much as the advice.
KINDS = {
    "reruns": ("reruns",),
    "across runs": ("across runs", "step table"),
    "beyond the sizes seen": ("beyond the sizes seen",),
    "within a run": ("within a run", "within a run, 0.95", "within a run, least waste"),
    "scheduler": ("scheduler memory", "scheduler time"),
}
_MODES: dict[str, dict[str, Any]] = {
    "within a run, 0.95": {"confidence": 0.95},
    "within a run, least waste": {"strategy": "least_waste"},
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

    def run(self, kind: str) -> dict[str, dict[str, Score]]:
        """By protocol and trace. One trace at a time is in memory."""
        scores: dict[str, dict[str, Score]] = {protocol: {} for protocol in KINDS[kind]}
        for path in self._traces(kind):
            for protocol, score in self._scores(kind, path):
                scores[protocol][path.stem] = score
        return scores

    def _traces(self, kind: str) -> list[Path]:
        files = {
            "within a run": "sizing/",
            "scheduler": "histories/sched_",
            "reruns": "histories/nf_",
        }
        if kind in files:
            return sorted(self.folder.glob(f"{files[kind]}*.csv"))
        return [
            path
            for path in sorted(self.folder.glob("across-runs/*.csv"))
            if path.stem in _PRODUCTION
        ]

    def _scores(self, kind: str, path: Path) -> Iterator[tuple[str, Score]]:
        if kind == "scheduler":
            return self._scheduler(path)
        if kind == "within a run":
            cases = within_a_run(self.tools, path, self.see)[:: self.every]
        elif kind == "reruns":
            cases = reruns(self.tools, path)
        else:
            factors = (None,) if kind == "across runs" else (2, 5)
            cases = [c for one in factors for c in across_runs(self.tools, path, one, self.every)]
        return _score(cases, KINDS[kind])

    def _scheduler(self, path: Path) -> Iterator[tuple[str, Score]]:
        """Counts the jobs whose request is cut. For time, waste is the core-hours asked for."""
        tool, method = self.tools.scheduler, Method(DEFAULT_CONFIDENCE, "confidence")
        jobs, (replay, rows) = tool.load(path), recorded(path)
        own = np.full(len(jobs["ok"]), np.nan)
        given = {"memory": own.copy(), "time": own.copy()}
        wanted = {what: tool.scored(jobs, what, self.every) for what in given}
        for index in np.flatnonzero((wanted["memory"] | wanted["time"])[rows]).tolist():
            question = question_of(replay.tasks[index], replay.entries[index], method)
            advice = advise(replay.before(index, question).past, question, Rounding())
            given["memory"][rows[index]] = advice.memory.amount
            given["time"][rows[index]] = advice.runtime_seconds
        for what, amounts in given.items():
            if wanted[what].any():
                cut = wanted[what] & (amounts < jobs[f"{what}_request"])
                # A scheduler may let a job run past its request, and keeping that kills nothing.
                changed = wanted[what] & (amounts != jobs[f"{what}_request"])
                missed = changed & (amounts < jobs[what])
                ours, theirs = (tool.score(jobs, what, one, self.every) for one in (amounts, own))
                waste = ours["waste"] if what == "memory" else ours["asked"] / theirs["asked"]
                yield f"scheduler {what}", Score(int(cut.sum()), int(missed.sum()), waste)


def _amounts(protocol: str, past: Past, cases: list[Case]) -> list[int | None]:
    if protocol == "step table":
        advisor = Advisor("", None, "", past)
        table = step_table(advisor, Question(), memory_only=True)
        return [None if table.keep_request else table.at(case.size).memory_bytes for case in cases]
    mode = _MODES.get(protocol, {})
    return [advise_memory(past, case.question(**mode), Rounding()).amount for case in cases]


def _score(cases: list[Case], protocols: Sequence[str]) -> Iterator[tuple[str, Score]]:
    by_history = defaultdict(list)
    for case in cases:
        by_history[id(case.own)].append(case)
    given: dict[str, list[float]] = defaultdict(list)
    for alike in by_history.values():
        past = Past(alike[0].own, alike[0].family)
        for protocol in protocols:
            amounts = zip(_amounts(protocol, past, alike), alike, strict=True)
            given[protocol] += (amount or case.fallback for amount, case in amounts)
    rows = [(c.baseline, c.peak, c.seconds) for alike in by_history.values() for c in alike]
    baseline, peaks, seconds = np.array(rows).reshape(-1, 3).T

    def waste(first: np.ndarray) -> float:
        attempts = 1 + np.maximum(0, np.ceil(np.log2(peaks / first) - 1e-12))
        return float((first * (2**attempts - 1) - peaks) @ seconds)

    for protocol, found in given.items():
        first = np.array(found)
        yield (
            protocol,
            Score(len(first), int((first < peaks).sum()), waste(first) / waste(baseline)),
        )


def print_cores(path: Path) -> None:
    """Advise from the tasks at each high count, and compare with those that ran nearest to it."""
    replay, _ = recorded(path)
    tasks, given = replay.tasks, replay.tasks["requested_cores"]
    recipes, inputs = np.array([(one.recipe, one.pipeline) for one in replay.entries]).T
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
    parser.add_argument("--kind", choices=[*KINDS, "cores"], action="append")
    parser.add_argument("--every", type=int, default=1, help="score one task or run in N")
    parser.add_argument("--see", choices=["all", "start"], default="all", help="within a run")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    for name, value in (setting.split("=") for setting in options.set):
        object.__setattr__(POLICY, name, type(getattr(POLICY, name))(float(value)))
    tools, folder = Tools.load(options.shared / "tools"), options.traces or options.shared / "data"
    bench, kinds = Bench(tools, folder, options.every, options.see), options.kind

    all_met = True
    print("| protocol | trace | tasks | waste | missed | target |\n" + "|---" * 6 + "|")
    results = (bench.run(kind) for kind in KINDS if not kinds or kind in kinds)
    for protocol, scores in (pair for result in results for pair in result.items() if pair[1]):
        total = pool(scores.values())
        all_met &= total.meets(protocol)
        for name, got in (scores | {"all": total}).items():
            verdict = "" if name != "all" else "met" if got.meets(protocol) else "MISSED"
            figures = f"{got.tasks} | {got.waste:.3f} | {got.missed / max(got.tasks, 1):.2%}"
            print(f"| {protocol} | {name} | {figures} | {verdict} |", flush=True)
    if not kinds or "cores" in kinds:
        for path in folder.glob("histories/cores_*.csv"):
            print()
            print_cores(path)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
