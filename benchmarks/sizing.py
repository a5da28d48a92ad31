"""Score the product's advice on real traces, within a run and across runs.

    python -m benchmarks.sizing ../shared [--traces FOLDER] [--protocol NAME] [--leave-one-out]

The first folder holds the traces that the method was tuned on (data/) and the baselines (tools/).
Neither is part of this project. `--traces` scores others instead, such as the held-out ones that
`benchmarks.traces` writes. Exits with 1 if a target is missed on the tuning traces.
"""

from __future__ import annotations

import argparse
import math
import statistics
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from app.sizing.advice import advise_runtime
from app.sizing.forecast import MARGINS, Margins
from app.sizing.history import Past, Question
from app.sizing.memory import MEMORY_PAD, Rounding, advise_memory, has_sufficed
from app.sizing.steps import MemorySteps
from benchmarks.replays import Case, Tools, across_runs, within_a_run

MODES: dict[str, dict[str, Any]] = {
    "0.99": {"confidence": 0.99},
    "0.95": {"confidence": 0.95},
    "least waste": {"strategy": "least_waste"},
}
# The most waste against the Ponder-like rule, and the most first attempts that miss.
TARGETS = {
    "within a run, 0.99": (0.72, 0.005),
    "within a run, 0.95": (0.60, 0.05),
    "within a run, least waste": (0.45, 1),
    "across runs, for each task": (0.95, 0.01),
    "across runs, step table": (1.10, 0.01),
    "inputs 2 to 10 times the largest": (math.inf, 0.03),
}
PRODUCTION = ("treeval", "mgnify_spades")
PROTOCOLS = ("within", "across", "steps", "beyond")

Traces = Mapping[str, list[Case]]


class Score(NamedTuple):
    tasks: int
    missed: int
    baseline_missed: int
    waste: float  # against the Ponder-like rule; NaN for a trace without run times


def score(cases: list[Case], amounts: Iterable[float | None]) -> Score:
    given = np.array([amount or case.fallback for amount, case in zip(amounts, cases, strict=True)])
    peaks, seconds, baseline = np.array([(c.peak, c.seconds, c.baseline) for c in cases]).T

    def waste(first: np.ndarray) -> float:
        attempts = 1 + np.maximum(0, np.ceil(np.log2(peaks / first) - 1e-12))
        return float((first * (2**attempts - 1) - peaks) @ seconds)

    missed = (int((first < peaks).sum()) for first in (given, baseline))
    return Score(len(cases), *missed, waste(given) / waste(baseline))


def pool(scores: Iterable[Score]) -> Score:
    """Waste is a geometric mean, because a few long tasks would carry any sum."""
    tasks, missed, baseline_missed, waste = zip(*scores, strict=True)
    timed = [one for one in waste if not math.isnan(one)] or [math.nan]
    mean = math.exp(statistics.mean(map(math.log, timed)))
    return Score(sum(tasks), sum(missed), sum(baseline_missed), mean)


def with_pasts(cases: list[Case]) -> Iterator[tuple[Case, Past]]:
    """A `Past` keeps its fits, so each is let go once its tasks have been advised."""
    past = None
    for case in cases:
        if past is None or past.own is not case.own:
            past = Past(case.own, case.family)
        yield case, past


def for_each_task(cases: list[Case], modes: Iterable[str] = ("0.99",)) -> list[list[int | None]]:
    """The amounts in each mode."""
    amounts = [
        [advise_memory(past, case.question(**MODES[mode]), Rounding()).amount for mode in modes]
        for case, past in with_pasts(cases)
    ]
    return [list(column) for column in zip(*amounts, strict=True)]


def by_step_table(cases: list[Case]) -> list[int | None]:
    amounts, latest = [], None
    for case, past in with_pasts(cases):
        if past is not latest:
            latest, steps = past, MemorySteps(past, Question(), Rounding())
        amounts.append(steps.at(case.size))
    return amounts


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    print(*lines, "", sep="\n", flush=True)


def print_scores(title: str, scores: Mapping[str, Score]) -> None:
    print_table(
        [title, "tasks", "waste", "missed", "Ponder-like missed"],
        (
            [name, str(s.tasks), f"{s.waste:.3f}"]
            + [f"{count / s.tasks:.2%}" for count in (s.missed, s.baseline_missed)]
            for name, s in scores.items()
        ),
    )


def print_worst_recipes(name: str, cases: list[Case], amounts: list[int | None]) -> None:
    """By a Poisson test, which is strict here, since tasks of one run tend to miss together."""
    rows = []
    for recipe in sorted({case.recipe for case in cases}):
        mine = [(c, a) for c, a in zip(cases, amounts, strict=True) if c.recipe == recipe]
        missed = sum((amount or case.fallback) < case.peak for case, amount in mine)
        expected = 0.01 * len(mine)
        below = sum(expected**k / math.factorial(k) for k in range(missed))
        chance = 1 - math.exp(-expected) * below
        rows.append((chance, [recipe, f"{missed} of {len(mine)}", f"{chance:.3f}"]))
    header = [f"{name}: recipes furthest above 1%", "missed", "chance if 1% were true"]
    print_table(header, (row for _, row in sorted(rows)[:3]))


def print_runtime(traces: Traces) -> None:
    rows = []
    for name, cases in traces.items():
        pairs = [
            (limit, case.seconds)
            for case, past in with_pasts(cases[::3])
            if case.seconds >= 0 and (limit := advise_runtime(past, case.question()))
        ]
        if pairs:
            limits, seconds = np.array(pairs).T
            short, asked = (limits < seconds).mean(), limits.sum() / seconds.sum()
            rows.append([name, f"{short:.2%}", f"{asked:.1f}"])
    print_table(["run time at 0.99, every third task", "falls short", "asked over run"], rows)


def leave_one_out(traces: Traces) -> None:
    """Choose the margins on all histories but one, and score them on that one."""
    candidates = [MARGINS] + [
        MARGINS._replace(**{name: factor * value})
        for name, value in MARGINS._asdict().items()
        for factor in (0.5, 0.75, 1.5, 2)
    ]
    scores = {}
    for name, cases in traces.items():
        amounts = zip(
            *(_with_margins(*pair, candidates) for pair in with_pasts(cases)), strict=True
        )
        scores[name] = [score(cases, column) for column in amounts]

    def cost(index: int, left_out: str) -> float:
        # A tenth of a point of misses weighs as much as 3% more waste.
        others = pool(one[index] for name, one in scores.items() if name != left_out)
        return math.log(others.waste) + 30 * others.missed / others.tasks

    chosen = {name: min(range(len(candidates)), key=lambda i: cost(i, name)) for name in traces}
    unseen = {name: scores[name][index] for name, index in chosen.items()}
    print_scores("left out", unseen | {"all": pool(unseen.values())})
    print_scores("with our margins", {"all": pool(one[0] for one in scores.values())})
    print("Chosen:", *{candidates[index] for index in chosen.values()}, "", sep="\n")


def _with_margins(case: Case, past: Past, candidates: list[Margins]) -> list[float | None]:
    advice = advise_memory(past, question := case.question(), Rounding())
    if advice.doubt or advice.samples is None or advice.amount is None:
        return [advice.amount] * len(candidates)
    outlooks = advice.samples.forecasts(question)
    proven = case.request and has_sufficed(case.request, advice.samples, outlooks[0])
    bounds = (max(one.bound(0.99, MEMORY_PAD, m) for one in outlooks) for m in candidates)
    return [min(Rounding().whole(b), case.request if proven else math.inf) for b in bounds]


def run(protocol: str, tools: Tools, folder: Path, see: str) -> dict[str, dict[str, Score]]:
    """Scores by row of `TARGETS`, then by trace. One trace at a time is in memory."""
    results: dict[str, dict[str, Score]] = {}

    def add(row: str, path: Path, cases: list[Case], amounts: list[int | None]) -> None:
        results.setdefault(row, {})[path.stem] = score(cases, amounts)

    if protocol == "within":
        for path in sorted((folder / "sizing").glob("*.csv")):
            if cases := within_a_run(tools, path, see):
                for mode, amounts in zip(MODES, for_each_task(cases, MODES), strict=True):
                    add(f"within a run, {mode}", path, cases, amounts)
        return results
    for path in (folder / "across-runs" / f"{name}.csv" for name in PRODUCTION):
        if protocol == "beyond":
            cases = [case for factor in (2, 5) for case in across_runs(tools, path, factor)]
            add("inputs 2 to 10 times the largest", path, cases, for_each_task(cases)[0])
        elif protocol == "steps":
            cases = across_runs(tools, path)
            add("across runs, step table", path, cases, by_step_table(cases))
        else:
            (amounts,) = for_each_task(cases := across_runs(tools, path))
            add("across runs, for each task", path, cases, amounts)
            print_worst_recipes(path.stem, cases, amounts)
            print_runtime({path.stem: cases})
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--traces", type=Path, help="a folder with sizing/ and across-runs/")
    parser.add_argument("--protocol", choices=PROTOCOLS, action="append", help="default: all")
    parser.add_argument(
        "--see", choices=["all", "start"], default="all", help="start: only tasks that had finished"
    )
    parser.add_argument("--leave-one-out", action="store_true", help="only test the tuning")
    options = parser.parse_args()
    tools, folder = Tools.load(options.shared / "tools"), options.traces or options.shared / "data"
    if options.leave_one_out:
        traces = {p.stem: within_a_run(tools, p, "all")[::2] for p in folder.glob("sizing/*.csv")}
        paths = (folder / "across-runs" / f"{name}.csv" for name in PRODUCTION)
        leave_one_out(traces | {path.stem: across_runs(tools, path) for path in paths})
        return 0

    totals = {}
    for protocol in options.protocol or PROTOCOLS:
        for row, scores in run(protocol, tools, folder, options.see).items():
            print_scores(row, scores)
            totals[row] = pool(scores.values())
    print_scores("all traces", totals)
    if options.traces or options.see != "all":
        return 0
    met = {
        row: got.waste <= TARGETS[row][0] and got.missed / got.tasks <= TARGETS[row][1]
        for row, got in totals.items()
    }
    print_table(["target", ""], ([row, "met" if ok else "MISSED"] for row, ok in met.items()))
    return 0 if all(met.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
