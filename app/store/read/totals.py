"""What the overview and a run's page add up."""

from __future__ import annotations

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
    NOT_STUB,
    OUT_OF_MEMORY,
    SUCCEEDED,
    task,
)
from app.store.read.filters import Filters, select_tasks
from app.store.summaries.definitions import statistic
from app.store.summaries.rows import count_where, summary_rows, total

_GAPS = ("no_size", "read_size", "no_request", "no_gpu_figures")
_GAP_COUNTS = orm.select_list(
    succeeded=count_where(SUCCEEDED),
    no_peak=count_where(SUCCEEDED, total.tasks - total.with_peak),
    **{gap: count_where(SUCCEEDED, total[gap]) for gap in _GAPS},
)
_STATUS_COUNT = orm.select_list(status=total.status, tasks=func.sum(total.tasks))
_TASK_COUNT = orm.select_list(status=task.status, tasks=func.count())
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


async def count_gaps(connection: Connection, filters: Filters) -> dict[str, int]:
    """How many succeeded tasks lack each figure that advice and the waste report need."""
    columns = ("status", "stub", "tasks", "with_peak", *_GAPS)
    rows = await summary_rows(connection, filters, columns, ended=True)
    (counts,) = await orm.fetch_dicts(connection, rows.add_columns(_GAP_COUNTS).where(NOT_STUB))
    return counts


async def count_undated(connection: Connection, filters: Filters) -> int:
    """How many tasks a time window left out because they have no usable date."""
    if not filters.windowed:
        return 0
    return sum((await count_statuses(connection, filters.left_out_by_window())).values())


async def count_statuses(
    connection: Connection, filters: Filters, metric: str | None = None
) -> dict[str, int]:
    """With `metric`, only the tasks that its statistics describe."""
    if metric == "wait":  # the only one that describes tasks of any status
        query = select_tasks(filters, _TASK_COUNT).where(METRIC_SAMPLES[metric])
        return _by_status(await orm.execute(connection, query.group_by(task.status)))
    if metric:
        sample = statistic(metric, "count")
        rows = await summary_rows(connection, filters, [sample], ended=True)
        count = await connection.fetchval(*orm.arguments(rows.add_columns(func.sum(total[sample]))))
        return {"succeeded": count} if count else {}
    rows = await summary_rows(connection, filters, ("status", "tasks"))
    query = rows.add_columns(_STATUS_COUNT).group_by(total.status)
    return _by_status(await orm.execute(connection, query))


def _by_status(rows: list[Any]) -> dict[str, int]:
    return {row["status"] or "unknown": row["tasks"] for row in rows}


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
    return int(await connection.fetchval(*orm.arguments(query)))
