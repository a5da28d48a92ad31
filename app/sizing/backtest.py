"""Replay a history, letting each decision see only the tasks that had finished before it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from app.model.history import History
from app.model.prices import Hours, PriceHistory
from app.model.queues import Queue
from app.sizing.config.plan import Options, RecipePlan, plan_recipe
from app.sizing.config.selection import RUNNERS, Language
from app.sizing.decision import Advice, MemoryAdvice, Rounding, advise, choose_queue
from app.sizing.history import Past, Question, Strategy, largest, with_size
from app.sizing.queues import Needs, shortfalls
from app.sizing.recommendation import Advisor
from app.sizing.replay import Entry, Replay
from app.sizing.screening import corrected
from app.sizing.steps import step_table

BASELINE_FACTOR = 1.1
_GIB_HOUR = 2**30 * 3600
# The config that each source's tasks would have run on.
_LANGUAGES: dict[str, Language] = {
    "nextflow": "nextflow",
    "snakemake": "snakemake",
    "htcondor": "htcondor",
    "slurm": "sbatch",
}


class Method(NamedTuple):
    confidence: float
    strategy: Strategy
    as_config: bool = False  # step tables made before each run, instead of advice for each task
    min_memory_bytes: int | None = None  # in place of each runner's floor


class Setup(NamedTuple):
    method: Method
    rounding: Rounding
    queues: list[Queue]
    aliases: dict[str, str]
    prices: PriceHistory | None = None


@dataclass
class Outcome:
    """What one way of choosing requests would have led to."""

    saved_gib_hours: float = 0
    saved_cost: float | None = None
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


def misses(amount: float, peak: float) -> int:
    """How many attempts are killed, when each is retried at double."""
    return max(0, math.ceil(math.log2(peak / amount)))


def held(amount: float, peak: float) -> float:
    """Memory held over all attempts, when each miss runs to its end and is retried at double."""
    return amount * (2.0 ** (misses(amount, peak) + 1) - 1)


def replay(rows: Sequence[tuple[Any, ...]], tasks: History, setup: Setup) -> dict[str, Any]:
    """Takes each task's `Entry` and history row, oldest first. Returns `rows` and their `total`."""
    entries = [Entry(*row) for row in rows]
    history = Replay(entries, tasks, setup.aliases)
    advisor = (_ConfigAdvisor if setup.method.as_config else _TaskAdvisor)(history, setup)
    results: dict[str, _Recipe] = defaultdict(lambda: _blank(setup))
    total = _blank(setup)

    # Run by run, so that config need be kept for only one run at a time.
    for index in np.argsort(tasks["run"], kind="stable").tolist():
        entry = entries[index]
        recipe = setup.aliases.get(entry.recipe, entry.recipe)
        (task,) = corrected(tasks[index : index + 1])
        if not (task["succeeded"] or task["timed_out"]):
            for result in (results[recipe], total):
                result.tally.out_of_memory += 1
        if not (task["succeeded"] and task["peak"] > 0):
            continue
        question = question_of(task, entry, setup.method)
        past, ours = advisor.advise(index, question)
        simple = math.ceil(BASELINE_FACTOR * largest(past.own, "peak")) or None
        baseline = ours._replace(memory=MemoryAdvice(simple))
        for result in (results[recipe], total):
            _count(result.tally, task, entry, ours)
            _score(result.ours, task, entry, ours, question, setup)
            _score(result.baseline, task, entry, baseline, question, setup)

    ranked = sorted(results.items(), key=lambda item: (-item[1].ours.saved_gib_hours, item[0]))
    return {"rows": [_row(*item) for item in ranked], "total": _row(None, total)}


class _TaskAdvisor:
    """Asks for advice just before each task."""

    def __init__(self, history: Replay, setup: Setup) -> None:
        self._history, self._setup = history, setup

    def advise(self, index: int, question: Question) -> tuple[Past, Advice]:
        past = self._history.before(index, question).past
        return past, self._advice(past, question)

    def _advice(self, past: Past, question: Question) -> Advice:
        """The other figures matter only to the choice of a queue."""
        return advise(past, question, self._setup.rounding, memory_only=not self._setup.queues)


class _ConfigAdvisor(_TaskAdvisor):
    """Makes config before each run's first task, and looks its tasks up in that."""

    _run: float | None = None

    def advise(self, index: int, question: Question) -> tuple[Past, Advice]:
        history, entry = self._history, self._history.entries[index]
        if (run := history.tasks["run"][index]) != self._run:
            self._run, self._end = run, history.seen[history.tasks["run"] == run].min()
            self._plans: dict[tuple[str | None, ...], tuple[Past, RecipePlan, Advice]] = {}
        if (key := (entry.recipe, entry.pipeline, entry.user, entry.source)) not in self._plans:
            self._plans[key] = self._plan(index, question)
        past, plan, rest = self._plans[key]
        is_sized = plan.is_advised and not plan.evidence.family
        amount = plan.at(question.input_bytes).memory_bytes if is_sized else None
        return past, rest._replace(memory=MemoryAdvice(amount))

    def _plan(self, index: int, question: Question) -> tuple[Past, RecipePlan, Advice]:
        mode = Question(
            confidence=question.confidence, strategy=question.strategy, can_retry=question.can_retry
        )
        found = self._history.before(index, with_size(mode, "bytes", 0), self._end)
        advisor = Advisor(found.recipe, None, found.family, found.past, [], self._setup.rounding)
        language = _LANGUAGES.get(self._history.entries[index].source or "")
        options = RUNNERS[language].defaults if language else Options()
        if (floor := self._setup.method.min_memory_bytes) is not None:
            options = replace(options, floor_bytes=floor)
        plan = plan_recipe(step_table(advisor, mode, memory_only=True), [], options)
        return found.past, plan, self._advice(found.past, mode)


def _blank(setup: Setup) -> _Recipe:
    cost = None if setup.prices is None else 0.0
    return _Recipe(Tally(), Outcome(saved_cost=cost), Outcome(saved_cost=cost))


def question_of(task: np.void, entry: Entry, method: Method) -> Question:
    """What the task would have asked. Slurm retries nothing unless a pipeline's runner does."""

    def known(column: str) -> int | None:
        return None if np.isnan(task[column]) else int(task[column])

    return Question(
        input_bytes=known("bytes"),
        input_bases=known("bases"),
        input_format=task["input_format"] or None,
        confidence=method.confidence,
        strategy=method.strategy,
        requested_memory_bytes=known("own_memory"),
        requested_cpus=known("own_cores"),
        requested_runtime_seconds=known("own_runtime"),
        can_retry=entry.source != "slurm" or entry.pipeline is not None,
    )


def _count(tally: Tally, task: np.void, entry: Entry, advice: Advice) -> None:
    tally.tasks += 1
    tally.advised += advice.memory.amount is not None
    tally.undated += entry.decided is None
    if entry.request and task["runtime"] >= 0:
        tally.compared += 1
        tally.requested_gib_hours += float(entry.request * task["runtime"]) / _GIB_HOUR
        tally.used_gib_hours += float(task["peak"] * task["runtime"]) / _GIB_HOUR


def _score(
    outcome: Outcome, task: np.void, entry: Entry, advice: Advice, question: Question, setup: Setup
) -> None:
    """With no advice the actual request stands, which neither saves nor kills."""
    amount, request, peak = advice.memory.amount, entry.request, task["peak"]
    # Some schedulers let a task run past its request. Keeping that request changes nothing.
    if amount and amount != request:
        outcome.killed += bool(amount < peak)
        if request and task["runtime"] >= 0:
            saved = (request - held(amount, peak)) * float(task["runtime"]) / _GIB_HOUR
            outcome.saved_gib_hours += saved
            if setup.prices and outcome.saved_cost is not None:
                # A retry holds the task's cores and GPUs again too.
                wasted = misses(amount, peak) * float(task["runtime"]) / 3600
                cores, gpus = (
                    -wasted * np.nan_to_num(task[n]) for n in ("requested_cores", "gpus")
                )
                prices = setup.prices.at(datetime.fromtimestamp(max(entry.finished, 0), UTC))
                hours = Hours(cores, saved, gpus)
                cost = prices.cost(hours, entry.queue, entry.gpu_model, entry.qos)
                outcome.saved_cost += cost or 0
    queues = setup.queues
    chosen = choose_queue(queues, advice, question).queue
    used = Needs(peak / advice.node_count, task["runtime"], None, task["gpu_peak"])
    outcome.too_small_queue += any(q.name == chosen and shortfalls(q, used) for q in queues)


def _row(recipe: str | None, result: _Recipe) -> dict[str, Any]:
    baseline = {f"baseline_{name}": value for name, value in asdict(result.baseline).items()}
    return {"recipe": recipe} | asdict(result.tally) | asdict(result.ours) | baseline
