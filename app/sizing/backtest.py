"""Replay a history, letting each decision see only the tasks that had finished before it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from app.model.history import History
from app.model.prices import Hours, PriceHistory
from app.model.queues import Needs, Queue
from app.sizing.config.plan import Options, RecipePlan, plan_recipe
from app.sizing.config.selection import RUNNERS, Language
from app.sizing.decision import Advice, MemoryAdvice, Rounding, advise, choose_queue
from app.sizing.history import Past, Question, Strategy, largest, with_size
from app.sizing.replay import Entry, Replay
from app.sizing.screening import corrected
from app.sizing.steps import step_table

BASELINE_FACTOR = 1.1
COSTS = ("saved_cost", "baseline_saved_cost")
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


class BacktestRow(BaseModel):
    """`baseline_` is the rule "largest seen + 10%"."""

    recipe: str | None = Field(description="Null in the total")
    tasks: int = Field(description="Succeeded with a peak, and so could be scored")
    advised: int = Field(description="For the others, the actual request stands")
    compared: int = Field(description="Have a request and a run time, and so count in GiB-hours")
    undated: int = Field(description="Have no finish time, and were replayed in the order stored")
    out_of_memory: int = Field(description="Actual kills. They inform advice and are not scored")
    requested_gib_hours: float
    used_gib_hours: float
    saved_gib_hours: float = Field(description="After paying for each kill and its retries")
    saved_cost: float | None = Field(description="The same in money. Null without prices")
    killed: int = Field(description="Tasks whose peak was above the advice")
    too_small_queue: int
    baseline_saved_gib_hours: float
    baseline_saved_cost: float | None
    baseline_killed: int
    baseline_too_small_queue: int


_Figures = dict[str, float]  # what one task adds to a `BacktestRow`
# What config gives a task, with the history that it was made from and the advice on other figures.
_Configs = dict[tuple[str | None, ...], tuple[RecipePlan, Past, Advice]]


def replay(rows: Sequence[tuple[Any, ...]], tasks: History, setup: Setup) -> dict[str, Any]:
    """Takes each task's `Entry` and history row, oldest first. Returns `rows` and their `total`."""
    history = Replay([Entry(*row) for row in rows], tasks, setup.aliases)
    costs = dict.fromkeys(COSTS, 0.0 if setup.prices else None)
    blank: dict[str, Any] = dict.fromkeys(BacktestRow.model_fields, 0) | costs | {"recipe": None}
    total = blank.copy()
    by_recipe: dict[str, dict[str, Any]] = {}
    for name, figures in _tasks(history, setup):
        if (recipe := setup.aliases.get(name, name)) not in by_recipe:
            by_recipe[recipe] = blank | {"recipe": recipe}
        for column, figure in figures.items():
            by_recipe[recipe][column] += figure
            total[column] += figure
    ranked = sorted(by_recipe.values(), key=lambda row: (-row["saved_gib_hours"], row["recipe"]))
    return {"rows": ranked, "total": total}


def _tasks(history: Replay, setup: Setup) -> Iterator[tuple[str, _Figures]]:
    """Run by run, so that config need be kept for only one run at a time."""
    runs = history.tasks["run"]
    for _, members in groupby(runs.argsort(kind="stable").tolist(), runs.item):
        indices = list(members)
        end, configs = history.seen[indices].min(), _Configs()
        for index in indices:
            entry, (task,) = history.entries[index], corrected(history.tasks[index : index + 1])
            if not (task["succeeded"] or task["timed_out"]):
                yield entry.recipe, {"out_of_memory": 1}
            if not (task["succeeded"] and task["peak"] > 0):
                continue
            question = question_of(task, entry, setup.method)
            if setup.method.as_config:
                if (key := (entry.recipe, entry.pipeline, entry.user, entry.source)) not in configs:
                    configs[key] = _config(history, index, question, end, setup)
                plan, past, advice = configs[key]
                amount = plan.at(question.input_bytes).memory_bytes
                memory = MemoryAdvice(amount if plan.rests_on_own_tasks else None)
                advice = advice._replace(memory=memory)
            else:
                past = history.before(index, question).past
                advice = _advise(past, question, setup)
            yield entry.recipe, _figures(task, entry, past, advice, question, setup)


def _advise(past: Past, question: Question, setup: Setup) -> Advice:
    """The other figures matter only to the choice of a queue."""
    return advise(past, question, setup.rounding, memory_only=not setup.queues)


def _config(
    history: Replay, index: int, question: Question, end: int, setup: Setup
) -> tuple[RecipePlan, Past, Advice]:
    """As made from the first `end` tasks, before the run of this one."""
    mode = Question(
        confidence=question.confidence, strategy=question.strategy, can_retry=question.can_retry
    )
    advisor = history.before(index, with_size(mode, "bytes", 0), end)
    table = step_table(advisor._replace(rounding=setup.rounding), mode, memory_only=True)
    language = _LANGUAGES.get(history.entries[index].source or "")
    options = RUNNERS[language].defaults if language else Options()
    plan = plan_recipe(table, options.with_floor(setup.method.min_memory_bytes))
    return plan, advisor.past, _advise(advisor.past, mode, setup)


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


def _figures(
    task: np.void, entry: Entry, past: Past, advice: Advice, question: Question, setup: Setup
) -> _Figures:
    figures: _Figures = {
        "tasks": 1,
        "advised": advice.memory.amount is not None,
        "undated": entry.decided is None,
    }
    if entry.request and task["runtime"] >= 0:
        figures["compared"] = 1
        figures["requested_gib_hours"] = float(entry.request * task["runtime"]) / _GIB_HOUR
        figures["used_gib_hours"] = float(task["peak"] * task["runtime"]) / _GIB_HOUR
    used = Needs(task["peak"] / advice.node_count, task["runtime"], None, task["gpu_peak"])
    simple = MemoryAdvice(math.ceil(BASELINE_FACTOR * largest(past.own, "peak")) or None)
    for prefix, tried in (("", advice), ("baseline_", advice._replace(memory=simple))):
        chosen = choose_queue(setup.queues, tried, question).queue
        outcome = _outcome(task, entry, tried.memory.amount, setup.prices)
        outcome["too_small_queue"] = any(q.name == chosen and q.lacks(used) for q in setup.queues)
        figures |= {prefix + name: figure for name, figure in outcome.items()}
    return figures


def _outcome(
    task: np.void, entry: Entry, amount: int | None, prices: PriceHistory | None
) -> _Figures:
    """Each miss runs to its end, and is retried at double."""
    # With no advice the actual request stands, which neither saves nor kills. That holds even for
    # a task that ran past it, as some schedulers allow.
    if not amount or amount == entry.request:
        return {}
    peak, seconds = float(task["peak"]), float(task["runtime"])
    outcome: _Figures = {"killed": amount < peak}
    if entry.request and seconds >= 0:
        misses = max(0, math.ceil(math.log2(peak / amount)))
        held = amount * (2.0 ** (misses + 1) - 1)
        outcome["saved_gib_hours"] = saved = (entry.request - held) * seconds / _GIB_HOUR
        if prices:
            # A retry holds the task's cores and GPUs again too.
            wasted = misses * seconds / 3600
            cores, gpus = (-wasted * np.nan_to_num(task[n]) for n in ("requested_cores", "gpus"))
            then = prices.at(datetime.fromtimestamp(max(entry.finished, 0), UTC))
            cost = then.cost(Hours(cores, saved, gpus), entry.queue, entry.gpu_model, entry.qos)
            outcome["saved_cost"] = cost or 0
    return outcome
