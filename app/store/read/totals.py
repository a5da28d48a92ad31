"""What the overview and a run's page add up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from app.model.catalog import METRICS
from app.store.db.database import Connection
from app.store.read.expressions import MEMORY_LIMIT, RETRY_BY_NAME
from app.store.read.filters import Filters, Parameters, where
from app.store.summaries.definitions import STATISTICS
from app.store.summaries.rows import summary_rows

_GAPS = ("no_size", "read_size", "no_request", "no_gpu_figures")


async def count_gaps(connection: Connection, filters: Filters) -> dict[str, int]:
    """How many succeeded tasks lack each figure that advice and the waste report need."""
    parameters = Parameters()
    totals = await summary_rows(connection, filters, parameters, ("status", "stub"))
    counts = {"succeeded": "tasks", "no_peak": "tasks - with_peak"} | {gap: gap for gap in _GAPS}
    sums = {n: f"sum({count}) FILTER (WHERE status = 'succeeded')" for n, count in counts.items()}
    sums["out_of_memory"] = "sum(tasks) FILTER (WHERE status = 'out_of_memory')"
    (row,) = await connection.fetch(
        f"SELECT {', '.join(sums.values())} FROM {totals} WHERE stub IS NOT TRUE", *parameters
    )
    return {name: count or 0 for name, count in zip(sums, row, strict=True)}


async def count_undated(connection: Connection, filters: Filters) -> int:
    """How many tasks a time window left out because they have no usable date."""
    if not filters.windowed:
        return 0
    return sum((await count_statuses(connection, filters.left_out_by_window())).values())


async def count_statuses(
    connection: Connection, filters: Filters, metric: str | None = None
) -> dict[str, int]:
    """With `metric`, only the tasks that its statistics describe."""
    parameters = Parameters()
    if metric:
        sample = f"{METRICS[metric].column}_count"
        totals = await summary_rows(connection, filters, parameters, measures=STATISTICS[metric])
        count = await connection.fetchval(f"SELECT sum({sample}) FROM {totals}", *parameters)
        return {"succeeded": count} if count else {}
    totals = await summary_rows(connection, filters, parameters, ("status",))
    rows = await connection.fetch(
        f"SELECT coalesce(status, 'unknown'), sum(tasks) FROM {totals} GROUP BY 1", *parameters
    )
    return {row[0]: row[1] for row in rows}


_UNSUCCESSFUL = ("failed", "out_of_memory", "timed_out", "lost", "cancelled")


async def use_by_recipe(
    connection: Connection, filters: Filters, limit: int
) -> list[dict[str, Any]]:
    """Each recipe's highest peak with that task's limit, and its highest limit that killed."""
    parameters = Parameters()
    rows = await connection.fetch(
        f"""
        SELECT recipe, count(*) AS tasks,
            count(*) FILTER (WHERE status = 'succeeded') AS succeeded,
            count(*) FILTER (WHERE status = 'out_of_memory') AS out_of_memory,
            max(ARRAY[peak_memory_bytes, coalesce({MEMORY_LIMIT}, 0)]) FILTER (
                WHERE status = 'succeeded' AND peak_memory_bytes IS NOT NULL) AS highest,
            max({MEMORY_LIMIT}) AS highest_limit,
            max({MEMORY_LIMIT}) FILTER (WHERE status = 'out_of_memory') AS killed_at_bytes,
            sum(runtime_seconds) AS runtime_seconds
        FROM task WHERE {where(filters, parameters)} AND recipe IS NOT NULL
        GROUP BY recipe ORDER BY runtime_seconds DESC NULLS LAST, recipe LIMIT {limit:d}
        """,
        *parameters,
    )
    recipes = []
    for row in rows:
        peak, its_limit = row["highest"] or (None, row["highest_limit"])
        recipes.append(dict(row, peak_memory_bytes=peak, limit_bytes=its_limit or None))
    return recipes


async def recovered_attempts(
    connection: Connection, scope: Filters, tasks: Sequence[dict[str, Any]]
) -> set[str]:
    """The ids of those tasks that did not succeed, but whose work a later attempt finished."""
    failed = [t for t in tasks if t["status"] in _UNSUCCESSFUL and t["recipe"] and t["attempt"]]
    latest: dict[tuple[Any, ...], int] = {}
    # Each of the two is found by an index.
    for key, own in (
        ("run", [task for task in failed if task["run"]]),
        ("native_id", [task for task in failed if not task["run"] and task["native_id"]]),
    ):
        if not own:
            continue
        parameters = Parameters()
        values = {name: sorted({task[name] for task in own}) for name in (key, "recipe")}
        rows = await connection.fetch(
            f"""
            SELECT run, recipe, source, name, native_id, attempt FROM task
            WHERE {where(replace(scope, values=scope.values | values), parameters)}
                AND status = 'succeeded' AND attempt > 1
            ORDER BY attempt
            """,
            *parameters,
        )
        latest |= {_work(dict(row)): row["attempt"] for row in rows}
    return {task["id"] for task in failed if latest.get(_work(task), 0) > task["attempt"]}


def _work(task: dict[str, Any]) -> tuple[Any, ...]:
    by_name = task["source"] in RETRY_BY_NAME or not task["native_id"]
    return task["run"], task["recipe"], task["name"] if by_name else task["native_id"]
