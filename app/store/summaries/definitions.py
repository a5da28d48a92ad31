"""Which summaries are kept, and what one task adds to each.

A change here needs a migration that alters the `summary` table and empties `summary_period`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from app.model.catalog import METRICS
from app.model.ids import digest
from app.model.queues import SPARE_CORE, Queue
from app.model.task import MIB
from app.store.read import expressions
from app.store.read.expressions import CHARGED, GPU_USES, MEMORY_LIMIT, RESERVED_HOURS, USED_HOURS

# Bin n holds the values above GROWTH ** (n - 1), up to GROWTH ** n.
_GROWTH = 1.02
_ZERO_BIN = -(2**15)
_ENTRY = np.dtype([("bin", ">i2"), ("count", ">i4")])


def entry(value: str) -> str:
    """SQL for the histogram of one value."""
    number = f"ceil(ln({value}::float8) / ln({_GROWTH}::float8))"
    number = f"CASE WHEN {value} > 0 THEN greatest({number}, {_ZERO_BIN}) ELSE {_ZERO_BIN} END"
    return f"int2send(({number})::smallint) || int4send(1)"


def compacted(histogram: str) -> str:
    """SQL for the same histogram with one entry a bin."""
    count = " + ".join(f"(get_byte({histogram}, i + {5 - n}) << {8 * n})" for n in range(4))
    return f"""(
        SELECT string_agg(bin || int4send(tasks::int), '') FROM (
            SELECT substr({histogram}, i + 1, 2) AS bin, sum({count}) AS tasks
            FROM generate_series(0, length({histogram}) - 1, {_ENTRY.itemsize}) i GROUP BY 1
        ) bins
    )"""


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


Limits = dict[str, list[int]]

NO_LIMIT = 2**62
# Every set of classes tells these apart: the powers of two, and the sizes halfway between.
_COMMON_MEMORIES = {step * 2**power for step in (2, 3) for power in range(29, 41)}
# `width_bucket` counts the limits that a value reaches, so a need that must be at most a limit is
# negated, and so are its limits. As in queue choice, a figure not measured rules nothing out.
_NEEDS = {
    "peak": "CASE WHEN status = 'succeeded' THEN -peak_memory_bytes END",
    "request": "-requested_memory_bytes",
    "killed_at": f"""CASE WHEN status = 'out_of_memory'
        THEN greatest({MEMORY_LIMIT}, peak_memory_bytes) END""",
    "gpus": "(coalesce(requested_gpus, gpu_peak_mem_used, 0) > 0)::int",
    "runtime_seconds": "-greatest(held_seconds, runtime_seconds, 0)",
    "cpus": f"-coalesce(cpu_cores - {SPARE_CORE}, 0)",
    "gpu_memory_bytes": f"-coalesce(gpu_peak_mem_used::bigint * {MIB}, 0)",
}
OTHER_LIMITS = ("runtime_seconds", "cpus", "gpu_memory_bytes")


def limits_of(machines: Sequence[Queue]) -> Limits:
    memories = sorted(_COMMON_MEMORIES | {machine.memory_bytes or NO_LIMIT for machine in machines})
    negated = [-memory for memory in reversed(memories)]
    limits = {"peak": negated, "request": negated, "killed_at": memories, "gpus": [1]}
    for name in OTHER_LIMITS:
        if own := {-limit for machine in machines if (limit := getattr(machine, name))}:
            limits[name] = sorted(own)
    return limits


def class_of_task(limits: Limits) -> str:
    """SQL on a task. A digit is 0 where the need is unknown."""
    return " + ".join(
        f"coalesce(width_bucket(({_NEEDS[name]})::float8, ARRAY{limits[name]}::float8[]) + 1, 0)"
        f"::bigint * {place}"
        for name, place, _ in _digits(limits)
    )


def limits_reached(limits: Limits) -> str:
    """A select list on `fit_class`, with a column for each need. Null is unknown."""
    return ", ".join(
        f"nullif(fit_class / {place} % {base}, 0) - 1 AS {name}"
        for name, place, base in _digits(limits)
    )


def _digits(limits: Limits) -> Iterator[tuple[str, int, int]]:
    place = 1
    for name, own in limits.items():
        yield name, place, (base := len(own) + 2)
        place *= base


class Measure(NamedTuple):
    of_task: str  # SQL
    type: str = "float8"
    combine: Literal["sum", "min", "max", "merge"] = "sum"


Measures = dict[str, Measure]


class Summary(NamedTuple):
    name: str
    keys: tuple[str, ...]
    measures: Measures
    source: Summary | None = None  # a finer summary, which is quicker to build from than tasks
    all_days: bool = False  # or else it has months and years, and only recent days
    years: bool = True
    own_keys: Mapping[str, str] = {}  # like `DERIVED_KEYS`, for this summary alone


_GPU_USE_CASES = " ".join(f"WHEN {test} THEN '{use}'" for use, test in GPU_USES.items())
# The keys that are not columns of the task table.
DERIVED_KEYS = {
    "charged": f"({CHARGED})",
    "retry": "coalesce(attempt > 1, false)",
    "priced_gpu": expressions.PRICED_GPU,
    "gpu_use": f"CASE {_GPU_USE_CASES} END",
    "size_step": expressions.SIZE_STEP,
    "memory_known": f"({RESERVED_HOURS['gib']} IS NOT NULL)",
    # Null without a GPU peak, and 0 for a card of unknown size.
    "gpu_card_mib": "CASE WHEN gpu_peak_mem_used > 0 THEN coalesce(gpu_mem, 0) END",
}


def _count(condition: str) -> Measure:
    return Measure(f"(({condition}) IS TRUE)::int", "integer")


def _hours(unit: str) -> Measures:
    reserved, used = RESERVED_HOURS[unit], USED_HOURS[unit]
    both = f"{reserved} + {used} IS NOT NULL"
    return {
        f"{unit}_hours": Measure(reserved),
        f"{unit}_hours_measured": Measure(f"CASE WHEN {both} THEN {reserved} END"),
        f"{unit}_hours_used": Measure(used),
        f"{unit}_hours_unused": Measure(
            f"CASE WHEN {both} THEN greatest({reserved} - {used}, 0) END"
        ),
    }


def _statistics(column: str) -> Measures:
    sample = f"status = 'succeeded' AND stub IS NOT TRUE AND {column} IS NOT NULL"
    value = f"CASE WHEN {sample} THEN {column}::float8 END"
    # A kill says nothing about a GPU that was never measured.
    measured = f" AND {column} IS NOT NULL" if column.startswith("gpu_") else ""
    bins = f"CASE WHEN {sample} THEN {entry(column)} END"
    return {
        f"{column}_count": _count(sample),
        f"{column}_kills": _count(f"status = 'out_of_memory' AND stub IS NOT TRUE{measured}"),
        f"{column}_sum": Measure(value),
        f"{column}_min": Measure(value, combine="min"),
        f"{column}_max": Measure(value, combine="max"),
        f"{column}_bins": Measure(bins, "bytea", "merge"),
    }


# These two tell whether a day's tasks were changed without a mark.
CHECKS = {"tasks": Measure("1", "integer"), "changed": Measure("changed_at", "timestamptz", "max")}
SUMS = {
    "tasks": CHECKS["tasks"],
    "failed": _count(expressions.FAILED),
    "untimed": _count(f"{expressions.HOURS} IS NULL"),
    "unmeasured": _count(f"{RESERVED_HOURS['gib']} + {USED_HOURS['gib']} IS NULL"),
    "with_peak": _count("peak_memory_bytes IS NOT NULL"),
    "with_size": _count("input_band IS NOT NULL"),
    "no_size": _count("input_bases IS NULL AND input_bytes IS NULL"),
    "read_size": _count("input_bases IS NULL AND input_basis = 'read'"),
    "no_request": _count(f"{expressions.GIB} IS NULL"),
    "no_gpu_figures": _count(
        "requested_gpus > 0 AND gpu_pct IS NULL AND gpu_peak_mem_used IS NULL"
    ),
    "max_peak": Measure("peak_memory_bytes", "bigint", "max"),
    "max_gpu_peak": Measure("gpu_peak_mem_used", "integer", "max"),
    "first_at": Measure("nullif(dated_at, '-infinity')", "timestamptz", "min"),
    "last_at": Measure("nullif(dated_at, '-infinity')", "timestamptz", "max"),
    "runner_cost": Measure("cost"),
    **{name: measure for unit in RESERVED_HOURS for name, measure in _hours(unit).items()},
}
STATISTICS = {name: _statistics(metric.column) for name, metric in METRICS.items()}
_ALL_STATISTICS = {name: one for metric in STATISTICS.values() for name, one in metric.items()}
RUN_TIMES = {"tasks": CHECKS["tasks"], "run_seconds": Measure("runtime_seconds")}
ATTEMPTS = {
    **{name: SUMS[name] for name in ("tasks", "last_at", "core_hours", "gib_hours", "gpu_hours")},
    "first_submitted": Measure("least(submitted_at, started_at, dated_at)", "timestamptz", "min"),
}
MEASURES = SUMS | CHECKS | RUN_TIMES | ATTEMPTS | _ALL_STATISTICS

_TASK = ("pipeline", "source", "queue", "status", "stub", "charged", "retry")
_HOW = (*_TASK, "gpu_name", "priced_gpu", "gpu_use")
_WHAT = ("recipe", "family", "input_format", "pipeline_version", "gpu_card_mib")
_WHO = ("user", "account")
_SIZE_KEYS = ("recipe", "pipeline", "input_format", "input_band", "bases_band", "gpu_name")
ATTEMPT_KEYS = (*_TASK, "recipe", "priced_gpu", "size_step", "memory_known")
_DAILY = STATISTICS["peak-memory"] | CHECKS

# So many keys seldom recur, and a year would have nearly as many rows as its months.
_WORK = Summary("work", _HOW + _WHAT + _WHO, SUMS, years=False)
_RECIPE_DAYS = Summary("recipe_days", ("pipeline", "recipe"), _DAILY, all_days=True)
PIPELINE_DAYS = Summary("pipeline_days", ("pipeline",), _DAILY, _RECIPE_DAYS, all_days=True)
_RECIPES = Summary("recipes", _HOW + _WHAT, SUMS, _WORK)
_PEOPLE = Summary("people", _HOW + _WHO, SUMS, _WORK)
_SIZES = Summary("sizes", _SIZE_KEYS, _ALL_STATISTICS)
_SAVINGS = Summary("savings", ATTEMPT_KEYS, ATTEMPTS)
# Smallest first: a query reads the first that has its keys and measures.
SUMMARIES = (_RECIPES, _PEOPLE, _WORK, PIPELINE_DAYS, _RECIPE_DAYS, _SIZES, _SAVINGS)
# Each follows its source. The days that hold `CHECKS` come first, so that an unmarked change in
# mid-build makes the check fail rather than pass.
BUILD_ORDER = (_RECIPE_DAYS, PIPELINE_DAYS, _WORK, _RECIPES, _PEOPLE, _SIZES, _SAVINGS)
KEYS = (*dict.fromkeys(key for summary in SUMMARIES for key in summary.keys), "fit_class")


def fits_summary(limits: Limits) -> Summary:
    """For capacity. Its classes follow a workspace's queues, so its name changes when they do."""
    name, keys = f"fits_{digest(repr(limits))}", ("pipeline", "status", "stub", "fit_class")
    return Summary(name, keys, RUN_TIMES, own_keys={"fit_class": class_of_task(limits)})
