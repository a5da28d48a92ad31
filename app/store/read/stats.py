"""Nearest-rank statistics of one metric, by any grouping: exact, or quickly from histograms."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from app.model.catalog import METRICS, Metric
from app.store.db.database import Connection
from app.store.read.expressions import MEMORY_LIMIT, flushed
from app.store.read.filters import (
    COUNTED,
    KILLED,
    READ_BANDS,
    Filters,
    Parameters,
    group_clauses,
    group_column,
    group_keys,
    group_values,
    where,
)
from app.store.summaries import definitions
from app.store.summaries.definitions import STATISTICS
from app.store.summaries.rows import summary_for, summary_rows

FIGURES = ("min", "mean", "p50", "p90", "p95", "p99", "max")
_FRACTIONS = (0.5, 0.9, 0.95, 0.99)
_ROWS_PER_YIELD = 100  # to the event loop, so that a long answer does not delay ingest
_WHOLE_FROM = 10_000  # rounding a smaller estimate could put it more than 1% off


class Stats(NamedTuple):
    exact: bool
    truncated: bool
    undated: int  # tasks that the time window left out because they have no usable date
    rows: list[dict[str, Any]]


def row_keys(group_by: Sequence[str]) -> list[str]:
    return [*group_keys(group_by), "count", *FIGURES, "out_of_memory"]


async def query_stats(
    connection: Connection,
    metric: str,
    filters: Filters,
    group_by: Sequence[str],
    limit: int,
    exact: bool = True,
) -> Stats:
    """Rows describe succeeded tasks that have the value, with kills counted beside them."""
    exact = exact or not summary_for(filters, map(group_column, group_by), STATISTICS[metric])
    read = _read_tasks if exact else _read_histograms
    found = await read(connection, metric, filters, group_by, limit + 1)
    keys, rows = row_keys(group_by), []
    for start in range(0, min(len(found), limit), _ROWS_PER_YIELD):
        chunk = found[start : min(start + _ROWS_PER_YIELD, limit)]
        for row, ranked in zip(chunk, _percentiles(chunk, exact), strict=True):
            figures = _figures(row, ranked, METRICS[metric], exact)
            values = (*group_values(group_by, row), row["count"], *figures, row["kills"])
            rows.append(dict(zip(keys, values, strict=True)))
        await asyncio.sleep(0)
    undated = await _count_undated(connection, metric, filters) if filters.windowed else 0
    return Stats(exact, len(found) > limit, undated, rows)


async def busiest_recipes(
    connection: Connection, filters: Filters, limit: int
) -> tuple[list[str], int]:
    """The recipes with the most counted tasks, and how many recipes there are in all."""
    parameters = Parameters()
    totals = await summary_rows(connection, filters, parameters, ("recipe", "status", "stub"))
    rows = await connection.fetch(
        f"""
        SELECT recipe, count(*) OVER () FROM {totals}
        WHERE status IN ('succeeded', 'out_of_memory') AND stub IS NOT TRUE AND recipe IS NOT NULL
        GROUP BY recipe ORDER BY sum(tasks) DESC, recipe LIMIT {limit:d}
        """,
        *parameters,
    )
    return [row[0] for row in rows], rows[0][1] if rows else 0


async def _read_tasks(
    connection: Connection, metric: str, filters: Filters, group_by: Sequence[str], limit: int
) -> list[Any]:
    column, parameters = METRICS[metric].column, Parameters()
    groups, positions = group_clauses(group_by, parameters)
    sample = "FILTER (WHERE status = 'succeeded')"
    # A kill says nothing about a GPU that was never measured.
    kills = "" if column.startswith("gpu_") else " OR status = 'out_of_memory'"
    return await connection.fetch(
        f"""
        SELECT {groups} count({column}) {sample} AS count, avg({column}) {sample} AS mean,
            percentile_disc(ARRAY{[0, *_FRACTIONS, 1]}::float8[])
                WITHIN GROUP (ORDER BY {column}) {sample} AS ranked,
            count(*) FILTER (WHERE status = 'out_of_memory') AS kills
        FROM task WHERE {where(filters, parameters)} AND {COUNTED}
            AND ({column} IS NOT NULL{kills})
        {f"GROUP BY {positions} ORDER BY {positions}" if positions else "HAVING count(*) > 0"}
        LIMIT {limit:d}
        """,
        *parameters,
    )


async def _read_histograms(
    connection: Connection, metric: str, filters: Filters, group_by: Sequence[str], limit: int
) -> list[Any]:
    column, parameters = METRICS[metric].column, Parameters()
    groups, positions = group_clauses(group_by, parameters)
    totals = await summary_rows(connection, filters, parameters, (), group_by, STATISTICS[metric])
    return await connection.fetch(
        f"""
        SELECT {groups} sum({column}_count) AS count,
            {flushed(f"sum({column}_sum)")} / nullif(sum({column}_count), 0) AS mean,
            min({column}_min) AS min, max({column}_max) AS max,
            string_agg({column}_bins, '') AS bins, sum({column}_kills) AS kills
        FROM {totals} WHERE {column}_count + {column}_kills > 0
        {f"GROUP BY {positions} ORDER BY {positions}" if positions else "HAVING count(*) > 0"}
        LIMIT {limit:d}
        """,
        *parameters,
    )


async def _count_undated(connection: Connection, metric: str, filters: Filters) -> int:
    column, parameters = METRICS[metric].column, Parameters()
    undated = filters.left_out_by_window()
    totals = await summary_rows(connection, undated, parameters, measures=STATISTICS[metric])
    count: int = await connection.fetchval(
        f"SELECT coalesce(sum({column}_count + {column}_kills), 0) FROM {totals}", *parameters
    )
    return count


def _percentiles(rows: list[Any], exact: bool) -> list[list[Any] | None]:
    """For each row that has values: the least, the percentiles and the greatest."""
    if exact:
        return [row["ranked"] for row in rows]
    bins = [row["bins"] for row in rows if row["count"]]
    estimates = iter(definitions.percentiles(bins, _FRACTIONS) if bins else ())
    return [[row["min"], *next(estimates), row["max"]] if row["count"] else None for row in rows]


def _figures(row: Any, ranked: list[Any] | None, metric: Metric, exact: bool) -> list[Any]:
    if ranked is None:
        return [None] * len(FIGURES)
    low, *middle, high = (value * metric.scale for value in ranked)
    if not exact and metric.unit == "bytes":
        low, high = int(low), int(high)
        middle = [round(value) if value >= _WHOLE_FROM else value for value in middle]
    # An estimate, or the rounded mean of equal floats, could lie just outside the values.
    mean, *middle = (min(max(v, low), high) for v in (float(row["mean"] * metric.scale), *middle))
    return [low, int(mean) if mean == int(mean) else mean, *middle, high]


LATEST = 1000
LATEST_KILLS = 200

Point = dict[str, Any]

_SELECT = f"""
    SELECT id, name, recipe, status, pipeline, extract(epoch FROM dated_at)::float8 AS dated,
        received_at, input_bytes, input_basis, input_bases, input_format,
        peak_memory_bytes, {MEMORY_LIMIT} AS memory_limit,
        requested_memory_bytes, runtime_seconds, requested_runtime_seconds,
        gpu_peak_mem_used::bigint << 20 AS gpu_peak_bytes, gpu_mem::bigint << 20 AS gpu_card_bytes,
        gpu_pct
    FROM task
"""
# Always true. It lets the index task_samples, which starts with the band, find a peak.
_BANDS = ",".join(str(offset + band) for offset in (0, READ_BANDS) for band in range(-1, 54))
_ANY_BAND = f"(input_band IN ({_BANDS}) OR input_band IS NULL)"


async def latest_points(connection: Connection, filters: Filters) -> list[Point]:
    return await _latest(connection, filters, f"(status = 'succeeded' OR {KILLED})", LATEST)


async def latest_kills(connection: Connection, filters: Filters) -> list[Point]:
    return await _latest(connection, filters, KILLED, LATEST_KILLS)


async def highest_points(
    connection: Connection, filters: Filters, bands: Sequence[dict[str, Any]]
) -> list[Point]:
    """The task behind the `max` of each of these rows of peak memory by input size or bases."""
    parameters = Parameters()
    parts = [
        f"""
        ({_SELECT} WHERE {where(_in_band(filters, band), parameters)} AND {_ANY_BAND}
            AND {COUNTED} AND status = 'succeeded' AND peak_memory_bytes = {band["max"]:d} LIMIT 1)
        """
        for band in bands
        if band["count"]
    ]
    rows = await connection.fetch(" UNION ALL ".join(parts), *parameters) if parts else []
    return [dict(row) for row in rows]


async def _latest(connection: Connection, filters: Filters, status: str, count: int) -> list[Point]:
    parameters = Parameters()
    rows = await connection.fetch(
        f"""
        {_SELECT} WHERE {where(filters, parameters)} AND stub IS NOT TRUE AND {status}
        ORDER BY dated_at DESC, received_at DESC LIMIT {count:d}
        """,
        *parameters,
    )
    return [dict(row) for row in rows]


def _in_band(filters: Filters, row: dict[str, Any]) -> Filters:
    low = row["bases_min"] if "bases_min" in row else row["input_min"]
    band = None if low is None else low.bit_length() - 1
    if "bases_min" in row:
        return replace(filters, bases_bands=[band])
    return replace(filters, input_bands=[band], input_basis=row["input_basis"])
