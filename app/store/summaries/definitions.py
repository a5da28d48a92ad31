"""Which summaries are kept, and what one task adds to each.

A change here needs a migration that alters the `summary` table and empties `summary_period`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from app.model.catalog import METRICS
from app.model.ids import digest
from app.store.read import expressions
from app.store.read.expressions import GPU_USES, RESERVED_HOURS, USED_HOURS
from app.store.read.fit_classes import Limits, class_of_task
from app.store.read.work import CHARGED
from app.store.summaries import histogram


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
    bins = f"CASE WHEN {sample} THEN {histogram.entry(column)} END"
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
