"""What the overview and a run's page add up."""

from __future__ import annotations

from app.model.catalog import METRICS
from app.store.db.database import Connection
from app.store.read.filters import Filters, Parameters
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
