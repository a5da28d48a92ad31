"""What the overview and a run's page add up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func
from sqlalchemy.dialects import postgresql

from app.store.db import orm
from app.store.db.database import Connection
from app.store.read.expressions import (
    KILLED,
    MEMORY_LIMIT,
    METRIC_SAMPLES,
    OUT_OF_MEMORY,
    SAMPLE,
    SUCCEEDED,
    ZERO,
    task,
)
from app.store.read.filters import Filters, select_tasks
from app.store.summaries.definitions import statistic
from app.store.summaries.rows import has_undated, summary_rows, total

_GAPS = ("no_size", "read_size", "no_request", "no_gpu_figures")
_GAP_COUNTS = {
    "succeeded": total.tasks,
    "no_peak": total.tasks - total.with_peak,
    **{gap: total[gap] for gap in _GAPS},
}
_STATUS = orm.constant(func.coalesce(total.status, "unknown"))
_STATUS_COUNT = orm.select_list(status=_STATUS, tasks=func.sum(total.tasks))
_GAP_SUMS = orm.select_list(
    **{name: func.sum(one).filter(SAMPLE) for name, one in _GAP_COUNTS.items()}
)
_PEAK_AND_LIMIT = postgresql.array([task.peak_memory_bytes, func.coalesce(MEMORY_LIMIT, 0)])
_RECIPE_USE = orm.select_list(
    tasks=func.count(),
    succeeded=func.count().filter(SUCCEEDED),
    out_of_memory=func.count().filter(OUT_OF_MEMORY),
    kills=func.count().filter(KILLED),
    highest=func.max(_PEAK_AND_LIMIT).filter(SUCCEEDED, task.peak_memory_bytes.is_not(None)),
    highest_limit=func.max(MEMORY_LIMIT),
    killed_at_bytes=func.max(MEMORY_LIMIT).filter(OUT_OF_MEMORY),
    runtime_seconds=func.sum(task.runtime_seconds),
)


async def count_statuses_and_gaps(
    connection: Connection, filters: Filters
) -> tuple[dict[str, int], dict[str, int]]:
    """The gaps are how many succeeded tasks lack each figure that advice and waste need."""
    rows = await summary_rows(connection, filters, ("status", "stub", "tasks", "with_peak", *_GAPS))
    query = rows.add_columns(_STATUS_COUNT, _GAP_SUMS).group_by(total.status)
    found = await orm.execute(connection, query)
    gaps = {name: sum(row[name] or 0 for row in found) for name in _GAP_COUNTS}
    return {row["status"]: row["tasks"] for row in found}, gaps


async def count_undated(
    connection: Connection, filters: Filters, measures: Sequence[str] = ("tasks",)
) -> int:
    """How many tasks a time window left out because they have no usable date."""
    if not (filters.windowed and await has_undated(connection, filters.workspace)):
        return 0
    return await _add_up(connection, replace(filters.timeless(), undated=True), measures)


async def _add_up(connection: Connection, filters: Filters, measures: Sequence[str]) -> int:
    rows = await summary_rows(connection, filters, measures)
    query = rows.add_columns(func.sum(sum((total[name] for name in measures), ZERO)))
    return await orm.fetch_value(connection, query) or 0


async def count_statuses(
    connection: Connection, filters: Filters, metric: str | None = None
) -> dict[str, int]:
    """With `metric`, only the tasks that its statistics describe."""
    if metric == "wait":  # the only one that describes tasks of any status
        query = select_tasks(filters, _STATUS, func.count()).where(METRIC_SAMPLES[metric])
        query = query.group_by(task.status)
    elif metric:
        count = await _add_up(connection, filters, [statistic(metric, "count")])
        return {"succeeded": count} if count else {}
    else:
        rows = await summary_rows(connection, filters, ("status", "tasks"))
        query = rows.add_columns(_STATUS_COUNT).group_by(total.status)
    return dict(map(tuple, await orm.execute(connection, query)))


async def use_by_recipe(
    connection: Connection, filters: Filters, limit: int
) -> list[dict[str, Any]]:
    """Each recipe's highest peak with that task's limit, and its highest limit that killed."""
    rows = await orm.execute(
        connection,
        select_tasks(filters, task.recipe, _RECIPE_USE)
        .where(task.recipe.is_not(None))
        .group_by(task.recipe)
        .order_by(sa.column("runtime_seconds").desc().nulls_last(), task.recipe)
        .limit(limit),
    )
    recipes = []
    for row in rows:
        peak, its_limit = row["highest"] or (None, row["highest_limit"])
        recipes.append(dict(row, peak_memory_bytes=peak, limit_bytes=its_limit or None))
    return recipes


async def count_cached(connection: Connection, filters: Filters) -> int:
    """Tasks that are known only through a cached copy, and so are listed under its run."""
    query = select_tasks(filters, func.count()).where(task.cached)
    return int(await orm.fetch_value(connection, query))
