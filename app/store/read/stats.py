"""Exact, nearest-rank statistics of one metric, by any grouping."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from app.model.catalog import LABEL_PREFIX, METRICS
from app.model.units import band_limits, format_band
from app.store.db.database import Connection
from app.store.read.filters import COLUMNS, COUNTED, DATED, READ_BANDS, Filters, Parameters, where

FIGURES = ("min", "mean", "p50", "p90", "p95", "p99", "max")

_ROWS_PER_YIELD = 100  # to the event loop, so that a long answer does not delay ingest
_PERIODS = {"day": "YYYY-MM-DD", "week": "YYYY-MM-DD", "month": "YYYY-MM"}
_GROUPS = COLUMNS | {"input_size": "input_band", "input_bases": "bases_band"}
_BAND_KEYS = {
    "input_size": ("input_size", "input_min", "input_max", "input_basis"),
    "input_bases": ("input_bases", "bases_min", "bases_max"),
}


class Stats(NamedTuple):
    rows: list[dict[str, Any]]
    truncated: bool
    undated: int  # tasks that the time window left out because they have no usable date


def row_keys(group_by: Sequence[str]) -> list[str]:
    groups = (key for name in group_by for key in _BAND_KEYS.get(name, (name,)))
    return [*groups, "count", *FIGURES, "out_of_memory"]


def group_expression(name: str, parameters: Parameters) -> str:
    if name.startswith(LABEL_PREFIX):
        return f'(labels ->> {parameters.add(name.removeprefix(LABEL_PREFIX))}) COLLATE "C"'
    if name in _PERIODS:
        start = f"date_trunc('{name}', dated_at AT TIME ZONE 'UTC')"
        return f"CASE WHEN {DATED} THEN to_char({start}, '{_PERIODS[name]}') END"
    return _GROUPS[name]


async def query_stats(
    connection: Connection, metric: str, filters: Filters, group_by: Sequence[str], limit: int
) -> Stats:
    """Rows describe succeeded tasks that have the value, with kills counted beside them."""
    _, column, _, scale = METRICS[metric]
    parameters = Parameters()
    groups = [group_expression(name, parameters) for name in group_by]
    positions = ", ".join(str(n) for n in range(1, len(groups) + 1))
    sample = "FILTER (WHERE status = 'succeeded')"
    rows = await connection.fetch(
        f"""
        SELECT {"".join(f"{group}, " for group in groups)}
            count({column}) {sample}, avg({column}) {sample},
            percentile_disc('{{0, 0.5, 0.9, 0.95, 0.99, 1}}'::float8[])
                WITHIN GROUP (ORDER BY {column}) {sample},
            count(*) FILTER (WHERE status = 'out_of_memory')
        FROM task WHERE {where(filters, parameters)} AND {_relevant(column)}
        {f"GROUP BY {positions} ORDER BY {positions}" if groups else "HAVING count(*) > 0"}
        LIMIT {limit + 1:d}
        """,
        *parameters,
    )
    keys = row_keys(group_by)
    result = []
    for *cells, count, mean, ranked, kills in rows[:limit]:
        values = [v for pair in zip(group_by, cells, strict=True) for v in _key_values(*pair)]
        figures: list[Any] = [None] * len(FIGURES)
        if count:
            figures = [value * scale for value in ranked]
            # Rounding could otherwise put the mean of equal floats just outside them.
            mean = min(max(float(mean * scale), figures[0]), figures[-1])
            figures.insert(1, int(mean) if mean == int(mean) else mean)
        result.append(dict(zip(keys, (*values, count, *figures, kills), strict=True)))
        if len(result) % _ROWS_PER_YIELD == 0:
            await asyncio.sleep(0)
    undated = await _count_undated(connection, column, filters) if filters.windowed else 0
    return Stats(result, len(rows) > limit, undated)


async def _count_undated(connection: Connection, column: str, filters: Filters) -> int:
    parameters = Parameters()
    condition = where(replace(filters, since=None, until=None), parameters)
    condition += f" AND dated_at = '-infinity' AND {_relevant(column)}"
    count: int = await connection.fetchval(
        f"SELECT count(*) FROM task WHERE {condition}", *parameters
    )
    return count


async def busiest_recipes(
    connection: Connection, filters: Filters, limit: int
) -> tuple[list[str], int]:
    """The recipes with the most counted tasks, and how many recipes there are in all."""
    parameters = Parameters()
    rows = await connection.fetch(
        f"""
        SELECT recipe, count(*) OVER () FROM task
        WHERE {where(filters, parameters)} AND {COUNTED} AND recipe IS NOT NULL
        GROUP BY recipe ORDER BY count(*) DESC, recipe LIMIT {limit:d}
        """,
        *parameters,
    )
    return [row[0] for row in rows], rows[0][1] if rows else 0


def _relevant(column: str) -> str:
    # A kill says nothing about a GPU that was never measured.
    kills = "" if column.startswith("gpu_") else " OR status = 'out_of_memory'"
    return f"{COUNTED} AND ({column} IS NOT NULL{kills})"


@lru_cache(maxsize=1024)
def _key_values(name: str, cell: Any) -> tuple[Any, ...]:
    if name not in _BAND_KEYS:
        return (cell,)
    if cell is None:
        return (format_band(None), None, None, None)[: len(_BAND_KEYS[name])]
    if name == "input_bases":
        return format_band(cell, bases=True), *band_limits(cell)
    band, basis = (cell - READ_BANDS, "read") if cell >= READ_BANDS - 1 else (cell, "declared")
    return format_band(band), *band_limits(band), basis
