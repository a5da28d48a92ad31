"""The tasks that a recipe's charts draw: a bounded choice that never hides the worst cases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from app.store.db.database import Connection
from app.store.read.expressions import MEMORY_LIMIT
from app.store.read.filters import COUNTED, KILLED, READ_BANDS, Filters, Parameters, where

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
