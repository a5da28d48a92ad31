"""Which summaries are kept, and what one task adds to each.

A change here needs a migration that alters the `summary` table and empties `summary_period`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import func

from app.model import peaks
from app.model.catalog import METRICS
from app.model.prices import PRICE_KEYS
from app.model.queues import SPARE_CORE, Queue
from app.model.task import digest
from app.store.db import orm
from app.store.db.orm import Expression
from app.store.read import expressions
from app.store.read.expressions import RESERVED_HOURS, USED_HOURS, ln, mib_in_bytes, task
from app.store.tables import BIGINT, DOUBLE, INTEGER, SMALLINT


class Measure(NamedTuple):
    of_task: Expression
    combine: Callable[[Expression], Expression] = func.sum


@dataclass(frozen=True, eq=False)
class Summary:
    name: str
    keys: tuple[str, ...]
    measures: tuple[str, ...]
    source: Summary | None = None  # a finer summary, which is quicker to build from than tasks
    all_days: bool = False  # or else it has months and years, and only recent days
    years: bool = True
    fit_class: Expression | None = None  # that key's value, which follows a workspace's queues
    among: tuple[Expression, ...] = ()  # the conditions on its tasks, unless it has them all


# A histogram gives any percentile to within 1%. It is a string of six-byte entries: a bin's number
# and its count. Bin n holds the values above GROWTH ** (n - 1), up to GROWTH ** n.
_GROWTH = 1.02
_ZERO_BIN = -(2**15)
_ENTRY = np.dtype([("bin", ">i2"), ("count", ">i4")])


def _histogram_of(value: Expression) -> Expression:
    number = func.greatest(func.ceil(ln(value) / ln(_GROWTH)), _ZERO_BIN)
    number_or_zero = sa.case((value > 0, number), else_=_ZERO_BIN)
    return func.int2send(sa.cast(number_or_zero, SMALLINT)).concat(func.int4send(1))


def merged(histograms: Expression) -> Expression:
    """Joins the strings, so a bin may occur many times until `compacted` adds its entries up."""
    return func.string_agg(histograms, sa.literal_column("''"))


def compacted(column: str) -> Expression:
    """The histogram in that column, with one entry a bin."""
    count = " + ".join(f"(get_byte({column}, i + {5 - n}) << {8 * n})" for n in range(4))
    return sa.literal_column(f"""(
        SELECT string_agg(bin || int4send(tasks::int), '') FROM (
            SELECT substr({column}, i + 1, 2) AS bin, sum({count}) AS tasks
            FROM generate_series(0, length({column}) - 1, {_ENTRY.itemsize}) i GROUP BY 1
        ) bins
    )""")


def percentiles(histograms: Sequence[bytes], fractions: Sequence[float]) -> list[list[float]]:
    """The nearest-rank percentiles of each histogram. None may be empty."""
    entries = np.frombuffer(b"".join(histograms), _ENTRY)
    lengths = np.array([len(histogram) // _ENTRY.itemsize for histogram in histograms])
    # One sort puts every histogram's bins in order, each histogram staying where it is.
    order = np.argsort(np.repeat(np.arange(len(lengths)) << 16, lengths) + entries["bin"])
    running = np.cumsum(entries["count"][order])
    through = running[np.cumsum(lengths) - 1]
    counts = np.diff(through, prepend=0)
    ranks = (through - counts)[:, None] + np.ceil(np.outer(counts, fractions)).astype(int)
    bins = entries["bin"][order[np.searchsorted(running, ranks)]]
    # This point of a bin is as far from both its ends, in proportion to each.
    values = np.where(bins == _ZERO_BIN, 0, _GROWTH ** bins.astype(float) * 2 / (_GROWTH + 1))
    found: list[list[float]] = values.tolist()
    return found


def statistic(metric: str, part: str) -> str:
    """The name of a measure, such as `cpu_cores_max`."""
    return f"{METRICS[metric].column}_{part}"


def _count(condition: Expression) -> Measure:
    return Measure(sa.cast(condition.is_(True), INTEGER))


def _hours(unit: str) -> dict[str, Measure]:
    reserved, used = RESERVED_HOURS[unit], USED_HOURS[unit]
    return {
        f"{unit}_hours": Measure(reserved),
        f"{unit}_hours_measured": Measure(sa.case((used.is_not(None), reserved))),
        f"{unit}_hours_used": Measure(used),
        # Unlike `greatest`, this gives null for null.
        f"{unit}_hours_unused": Measure(func.float8larger(reserved - used, 0, type_=DOUBLE)),
    }


def _statistics(metric: str) -> dict[str, Measure]:
    value = expressions.METRIC_VALUES[metric]
    is_sample = expressions.METRIC_SAMPLES[metric]
    sample = sa.case((is_sample, sa.cast(value, DOUBLE)))
    parts = {
        "count": _count(is_sample),
        "kills": _count(expressions.METRIC_KILLS[metric] & expressions.NOT_STUB),
        "sum": Measure(sample),
        "min": Measure(sample, func.min),
        "max": Measure(sample, func.max),
        "bins": Measure(sa.case((is_sample, _histogram_of(value))), merged),
    }
    return {statistic(metric, part): measure for part, measure in parts.items()}


HOUR_MEASURES = {name: one for unit in RESERVED_HOURS for name, one in _hours(unit).items()}
HOUR_MEASURES["gpu_hours_assumed"] = Measure(expressions.ASSUMED_GPU_HOURS)
HOUR_MEASURES["gpu_hours_spare"] = Measure(expressions.SPARE_GPU_HOURS)
_TIMED = expressions.HELD_SECONDS.is_not(None)
_SUMS = {
    "tasks": Measure(sa.literal(1)),
    "failed": _count(expressions.FAILED),
    "untimed": _count(~_TIMED & expressions.UNFINISHED.is_not(True)),
    "without_cpus": _count(_TIMED & expressions.HELD_CPUS.is_(None)),
    "without_memory": _count(_TIMED & expressions.HELD_BYTES.is_(None)),
    "unmeasured": _count((RESERVED_HOURS["gib"] + USED_HOURS["gib"]).is_(None)),
    "with_peak": _count(task.peak_memory_bytes.is_not(None)),
    "with_size": _count(task.input_band.is_not(None)),
    "no_size": _count(task.input_bases.is_(None) & task.input_bytes.is_(None)),
    "read_size": _count(task.input_bases.is_(None) & (task.input_basis == "read")),
    "no_request": _count(expressions.HELD_BYTES.is_(None)),
    "no_gpu_figures": _count((task.requested_gpus > 0) & ~expressions.REPORTS_GPU),
    "max_peak": Measure(task.peak_memory_bytes, func.max),
    "first_at": Measure(expressions.DATE, func.min),
    "last_at": Measure(expressions.DATE, func.max),
    "runner_cost": Measure(task.cost),
    **HOUR_MEASURES,
}
STATISTICS = {metric: _statistics(metric) for metric in METRICS}
_ALL_STATISTICS = {name: one for metric in STATISTICS.values() for name, one in metric.items()}
_FIRST_TIME = func.least(task.submitted_at, task.started_at, task.dated_at)
MEASURES = {
    **_SUMS,
    **_ALL_STATISTICS,
    "held_hours": Measure(expressions.HELD_HOURS),
    # For weighing tasks. One whose cores are unknown counts as holding one.
    "weight_hours": Measure(func.coalesce(RESERVED_HOURS["core"], expressions.HELD_HOURS)),
    "first_submitted": Measure(_FIRST_TIME, func.min),
    "max_gpu_peak": Measure(task.gpu_peak_mem_used, func.max),
    "max_runtime": Measure(task.runtime_seconds, func.max),
}
# A task's value for each key and measure. Most keys are its own columns.
OF_TASK: dict[str, Expression] = {
    **dict(task.items()),
    **{name: measure.of_task for name, measure in MEASURES.items()},
    "charged": expressions.CHARGED,
    "retry": func.coalesce(task.attempt > 1, False),
    "priced_gpu": expressions.PRICED_GPU,
    "gpu_use": expressions.GPU_USE,
    "size_step": expressions.SIZE_STEP,
    "timed": _TIMED,
    "asked_cpus": func.coalesce(task.requested_cpus, task.allocated_cpus),
    "asked_bytes": func.coalesce(task.requested_memory_bytes, task.allocated_memory_bytes),
    "asked_gpus": func.coalesce(task.requested_gpus, 0),
    "asked_seconds": task.requested_runtime_seconds,
    "work_name": expressions.WORK_NAME,
}

_TASK = ("pipeline", "source", "queue", "qos", "status", "stub", "charged", "retry")
_HOW = (*_TASK, "gpu_name", "priced_gpu", "gpu_use")
_WHAT = ("recipe", "family", "input_format", "pipeline_version")
_WHO = ("user", "account")
_SIZE_KEYS = ("recipe", "pipeline", "input_format", "input_band", "bases_band", "gpu_name")
_DAILY = tuple(STATISTICS["peak-memory"])

# So many keys seldom recur, and a year would have nearly as many rows as its months.
_WORK = Summary("work", _HOW + _WHAT + _WHO, tuple(_SUMS), years=False)
_RECIPES = Summary("recipes", _HOW + _WHAT, tuple(_SUMS), _WORK)
_PEOPLE = Summary("people", _HOW + _WHO, tuple(_SUMS), _WORK)
_BILLS = Summary("bills", (*_WHO, *PRICE_KEYS, "stub", "charged"), tuple(_SUMS), _WORK)
_RECIPE_DAYS = Summary("recipe_days", ("pipeline", "recipe"), _DAILY, all_days=True)
_PIPELINE_DAYS = Summary("pipeline_days", ("pipeline",), _DAILY, _RECIPE_DAYS, all_days=True)
_SIZES = Summary("sizes", _SIZE_KEYS, tuple(_ALL_STATISTICS))
REQUEST_KEYS = (
    *("asked_cpus", "asked_bytes", "asked_gpus", "asked_seconds"),
    *("original_cpus", "original_memory_bytes", "original_runtime_seconds"),
)
_HELD = ("held_hours", "core_hours", "gib_hours", "gpu_hours")
SAVINGS = Summary(
    "savings",
    keys=(*_TASK, "recipe", "priced_gpu", "size_step", "timed", *REQUEST_KEYS),
    measures=("tasks", "last_at", "first_submitted", *_HELD),
)
# Smallest first: a query reads the first that has its keys and measures.
SUMMARIES = (_BILLS, _RECIPES, _PEOPLE, _WORK, _PIPELINE_DAYS, _RECIPE_DAYS, _SIZES, SAVINGS)
# What a month's tasks had held before it began. It has no days, since they would not add up.
CARRIED = Summary("carried", _WORK.keys, (*HOUR_MEASURES, "runner_cost"), years=False)
CARDS = Summary(
    "cards",
    keys=(*_TASK, "recipe", "input_band", "gpu_name", "gpu_mem", "priced_gpu"),
    measures=("tasks", "gpu_hours", "max_peak", "max_gpu_peak", "max_runtime"),
    among=(expressions.HAS_GPU_PEAK,),
)
BUILD_ORDER = sorted((*SUMMARIES, CARRIED, CARDS), key=lambda summary: summary.source is not None)

Limits = dict[str, list[int]]

NO_LIMIT = 2**62
OTHER_LIMITS = ("runtime_seconds", "cpus", "gpu_memory_bytes")
# Every set of classes tells these apart: the powers of two, and the sizes halfway between.
_COMMON_MEMORIES = {step * 2**power for step in (2, 3) for power in range(29, 41)}
# A job on several nodes needs only its share of each. The fullest node has the most of its tasks.
_NODES = sa.cast(func.greatest(task.node_count, 1), DOUBLE)
_RANKS = func.greatest(task.ntasks, _NODES, type_=DOUBLE)
_NODE_SHARE = func.ceil(_RANKS / _NODES, type_=DOUBLE) / _RANKS
_NODE_LIMIT = expressions.MEMORY_LIMIT / _NODES
# A peak that was not summed over the nodes may be that of one. No node went past its own limit.
_NOT_SUMMED = (task.peak_method != peaks.SUMMED) | (task.ntasks < task.node_count)
_NODE_PEAK = sa.case(
    ((_NODES == 1) | task.peak_memory_bytes.is_(None), task.peak_memory_bytes),
    else_=func.least(
        task.peak_memory_bytes * sa.case((_NOT_SUMMED, 1), else_=_NODE_SHARE), _NODE_LIMIT
    ),
)
_KILLED_AT = func.greatest(_NODE_LIMIT, _NODE_PEAK)
# `width_bucket` counts the limits that a value reaches, so a need that must be at most a limit is
# negated, and so are its limits. As in queue choice, a figure not measured rules nothing out.
_NEEDS: dict[str, Expression] = {
    "peak": sa.case((expressions.SUCCEEDED, -_NODE_PEAK)),
    "request": -task.requested_memory_bytes / _NODES,
    "killed_at": sa.case((expressions.OUT_OF_MEMORY, _KILLED_AT)),
    "gpus": sa.cast(func.coalesce(task.requested_gpus, task.gpu_peak_mem_used, 0) > 0, INTEGER),
    "runtime_seconds": -func.greatest(task.held_seconds, task.runtime_seconds, 0),
    "cpus": -func.coalesce(expressions.flushed(task.cpu_cores) / _NODES - SPARE_CORE, 0),
    "gpu_memory_bytes": -func.coalesce(mib_in_bytes(task.gpu_peak_mem_used), 0),
}


class FitClasses(NamedTuple):
    """Tasks sorted by which limits of some machines they stay within, for capacity.

    All tasks of a class fit the same machines. A class is one number, with a digit for each need:
    0 where the need is unknown, or else one more than the number of its limits that are reached.
    """

    limits: Limits
    summary: Summary  # its name changes when the limits do
    limits_reached: Expression  # a select list on `fit_class`, by need; null is unknown


@lru_cache(maxsize=256)
def fit_classes(*machines: Queue) -> FitClasses:
    limits, place = _limits_of(machines), 1
    fit_class: Expression = sa.literal(0)
    reached: dict[str, Expression] = dict.fromkeys(OTHER_LIMITS, sa.literal(0))
    for need, own in limits.items():
        base, bounds = len(own) + 2, sa.literal_column(f"ARRAY{own}::float8[]", sa.ARRAY(DOUBLE))
        count = func.width_bucket(sa.cast(_NEEDS[need], DOUBLE), bounds)
        fit_class += sa.cast(func.coalesce(count + 1, 0), BIGINT) * place
        reached[need] = func.nullif(sa.column("fit_class", BIGINT) // place % base, 0) - 1
        place *= base
    summary = Summary(
        f"fits_{digest(repr(limits))}",
        keys=("pipeline", "queue", "status", "stub", "charged", "fit_class"),
        measures=("tasks", "weight_hours"),
        fit_class=fit_class,
    )
    return FitClasses(limits, summary, orm.select_list(**reached))


def _limits_of(machines: Sequence[Queue]) -> Limits:
    memories = sorted(_COMMON_MEMORIES | {machine.memory_bytes or NO_LIMIT for machine in machines})
    negated = [-memory for memory in reversed(memories)]
    limits = {"peak": negated, "request": negated, "killed_at": memories, "gpus": [1]}
    for name in OTHER_LIMITS:
        if own := {-limit for machine in machines if (limit := getattr(machine, name))}:
            limits[name] = sorted(own)
    return limits
