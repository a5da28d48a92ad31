"""What the overview and a run's page add up."""

from __future__ import annotations

from typing import Any

from app.store.db.database import Connection
from app.store.read.filters import COUNTED, Filters, Parameters, where


async def count_tasks(connection: Connection, filters: Filters, at_most: int) -> int:
    parameters = Parameters()
    some = f"SELECT FROM task WHERE {where(filters, parameters)} AND {COUNTED} LIMIT {at_most:d}"
    count: int = await connection.fetchval(f"SELECT count(*) FROM ({some}) tasks", *parameters)
    return count


async def count_gaps(connection: Connection, filters: Filters) -> dict[str, int]:
    """How many succeeded tasks lack each figure that advice and the waste report need."""
    parameters = Parameters()
    row = await connection.fetchrow(
        f"""
        SELECT count(*) FILTER (WHERE NOT ok) AS out_of_memory,
            count(*) FILTER (WHERE ok) AS succeeded,
            count(*) FILTER (WHERE ok AND peak_memory_bytes IS NULL) AS no_peak,
            count(*) FILTER (WHERE ok AND input_bases IS NULL AND input_bytes IS NULL) AS no_size,
            count(*) FILTER (WHERE ok AND input_bases IS NULL AND input_basis = 'read')
                AS read_size,
            count(*) FILTER (WHERE ok AND requested_memory_bytes IS NULL
                AND allocated_memory_bytes IS NULL) AS no_request,
            count(*) FILTER (WHERE ok AND requested_gpus > 0 AND gpu_pct IS NULL
                AND gpu_peak_mem_used IS NULL) AS no_gpu_figures
        FROM task, LATERAL (SELECT status = 'succeeded' AS ok) outcome
        WHERE {where(filters, parameters)} AND {COUNTED}
        """,
        *parameters,
    )
    assert row is not None
    return dict(row)


async def problem_kinds(connection: Connection, workspace: str, limit: int) -> list[dict[str, Any]]:
    """The kept problems by field and cause. Readers see these, so no task or run is named."""
    rows = await connection.fetch(
        """
        SELECT source, action, field, cause, count(*), max(seen_at) AS seen_at FROM problem
        WHERE workspace = $1 GROUP BY 1, 2, 3, 4 ORDER BY 6 DESC, 1, 2, 3, 4 LIMIT $2
        """,
        workspace,
        limit,
    )
    return [dict(row) for row in rows]


async def count_statuses(connection: Connection, filters: Filters) -> dict[str, int]:
    parameters = Parameters()
    tasks = f"task WHERE {where(filters, parameters)}"
    rows = await connection.fetch(
        f"SELECT coalesce(status, 'unknown'), count(*) FROM {tasks} GROUP BY 1", *parameters
    )
    return {row[0]: row[1] for row in rows}


async def use_by_recipe(
    connection: Connection, filters: Filters, limit: int
) -> list[dict[str, Any]]:
    """Each recipe's highest peak and highest request, the longest running first."""
    parameters = Parameters()
    rows = await connection.fetch(
        f"""
        SELECT recipe, count(*) AS tasks,
            count(*) FILTER (WHERE status = 'succeeded') AS succeeded,
            count(*) FILTER (WHERE status = 'out_of_memory') AS out_of_memory,
            max(peak_memory_bytes) FILTER (WHERE status = 'succeeded') AS peak_memory_bytes,
            max(requested_memory_bytes) AS requested_memory_bytes,
            sum(runtime_seconds) AS runtime_seconds
        FROM task WHERE {where(filters, parameters)} AND recipe IS NOT NULL
        GROUP BY recipe ORDER BY runtime_seconds DESC NULLS LAST, recipe LIMIT {limit:d}
        """,
        *parameters,
    )
    return [dict(row) for row in rows]
