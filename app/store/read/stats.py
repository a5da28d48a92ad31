"""Nearest-rank statistics of one metric by any grouping, and the tasks that charts draw.

Statistics are exact, or come quickly from histograms. Charts get a bounded choice of tasks that
never hides the worst cases.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import func
from sqlalchemy.dialects import postgresql

from app.model.catalog import METRICS, Metric
from app.store.db import orm
from app.store.db.database import Connection
from app.store.db.orm import Expression
from app.store.read.expressions import (
    COUNTED,
    KILLED,
    MEMORY_LIMIT,
    METRIC_KILLS,
    METRIC_VALUES,
    NEWEST_FIRST,
    NOT_STUB,
    OUT_OF_MEMORY,
    SAMPLE_OR_KILL,
    SUCCEEDED,
    WORK_NAME,
    flushed,
    mib_in_bytes,
    task,
)
from app.store.read.filters import (
    READ_BANDS,
    Filters,
    group_column,
    group_keys,
    group_values,
    grouped,
    select_tasks,
)
from app.store.read.totals import count_undated
from app.store.summaries.definitions import STATISTICS, merged, percentiles, statistic
from app.store.summaries.rows import summary_for, summary_rows, total
from app.store.tables import BIGINT, DOUBLE, INTEGER

FIGURES = ("min", "mean", "p50", "p90", "p95", "p99", "max")
_FRACTIONS = (0.5, 0.9, 0.95, 0.99)
_ROWS_PER_YIELD = 100  # to the event loop, so that a long answer does not delay ingest
_WHOLE_FROM = 10_000  # rounding a smaller estimate could put it more than 1% off

LATEST = 1000
LATEST_KILLS = 200
Point = Mapping[str, Any]
_POINT = orm.select_list(
    **{name: task[name] for name in ("id", "name", "recipe", "status", "pipeline", "received_at")},
    **{name: task[name] for name in ("input_bytes", "input_basis", "input_bases", "input_format")},
    **{name: task[name] for name in ("peak_memory_bytes", "requested_memory_bytes")},
    **{name: task[name] for name in ("runtime_seconds", "requested_runtime_seconds", "gpu_pct")},
    **{name: task[name] for name in ("run", "source")},
    dated=sa.cast(sa.extract("epoch", task.dated_at), DOUBLE),
    memory_limit=MEMORY_LIMIT,
    gpu_peak_bytes=mib_in_bytes(task.gpu_peak_mem_used),
    gpu_card_bytes=mib_in_bytes(task.gpu_mem),
)
# Always true. It lets the index task_samples, which starts with the band, find a peak.
_BANDS = [offset + band for offset in (0, READ_BANDS) for band in range(-1, 54)]
_ANY_BAND = orm.constant(task.input_band.in_(_BANDS) | task.input_band.is_(None))
_WORK_NAME = sa.select(WORK_NAME.label("work_name")).lateral("named")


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
    """Rows describe the tasks of `METRIC_SAMPLES`, with kills counted beside them."""
    exact = exact or not summary_for(filters, [*map(group_column, group_by), *STATISTICS[metric]])
    if exact:
        query = select_tasks(filters).where(NOT_STUB if metric == "wait" else COUNTED)
        if "work_name" in group_by:
            query = query.select_from(task.id.table, _WORK_NAME)
    else:
        query = await summary_rows(connection, filters, STATISTICS[metric], group_by)
    figures, condition = _of_tasks(metric) if exact else _of_histograms(metric)
    query = grouped(query.add_columns(figures).where(condition), group_by)
    found, rows = await orm.execute(connection, query.limit(limit + 1)), []
    for start in range(0, min(len(found), limit), _ROWS_PER_YIELD):
        chunk = found[start : min(start + _ROWS_PER_YIELD, limit)]
        for row, ranked in zip(chunk, _percentiles(chunk, exact), strict=True):
            answer = group_values(group_by, row)
            answer["count"] = row["count"]
            answer.update(zip(FIGURES, _figures(row, ranked, METRICS[metric], exact), strict=True))
            answer["out_of_memory"] = row["kills"]
            rows.append(answer)
        await asyncio.sleep(0)
    counted = ("count",) if metric == "wait" else ("count", "kills")
    undated = await count_undated(connection, filters, [statistic(metric, n) for n in counted])
    return Stats(exact, len(found) > limit, undated, rows)


async def busiest_recipes(
    connection: Connection, filters: Filters, limit: int, by: str = "recipe"
) -> tuple[list[str], int]:
    """The recipes with the most counted tasks, and how many recipes there are in all."""
    query = await summary_rows(connection, filters, (by, "status", "stub", "tasks"), ended=True)
    name: Expression = sa.column(by)
    rows = await orm.execute(
        connection,
        query.add_columns(name, func.count().over().label("recipes"))
        .where(SAMPLE_OR_KILL, name.is_not(None))
        .group_by(name)
        .order_by(func.sum(total.tasks).desc(), name)
        .limit(limit),
    )
    return [row[by] for row in rows], rows[0]["recipes"] if rows else 0


@orm.built_once
def _of_tasks(metric: str) -> tuple[Expression, Expression]:
    """A group's figures, and the condition on the rows that they are taken of."""
    value, fractions = METRIC_VALUES[metric], postgresql.array([0.0, *_FRACTIONS, 1.0])
    ranked = func.percentile_disc(sa.cast(fractions, sa.ARRAY(DOUBLE))).within_group(value)
    described = sa.true() if metric == "wait" else SUCCEEDED
    figures = orm.select_list(
        count=func.count(value).filter(described),
        mean=func.avg(value).filter(described),
        ranked=ranked.filter(described),
        kills=func.count().filter(OUT_OF_MEMORY),
    )
    return figures, orm.constant(value.is_not(None) | METRIC_KILLS[metric])


@orm.built_once
def _of_histograms(metric: str) -> tuple[Expression, Expression]:
    def part(name: str) -> Expression:
        return total[statistic(metric, name)]

    figures = orm.select_list(
        count=func.sum(part("count")),
        mean=flushed(func.sum(part("sum"))) / func.nullif(func.sum(part("count")), 0),
        min=func.min(part("min")),
        max=func.max(part("max")),
        bins=merged(part("bins")),
        kills=func.sum(part("kills")),
    )
    return figures, orm.constant(part("count") + part("kills") > 0)


def _percentiles(rows: list[Any], exact: bool) -> list[list[Any] | None]:
    """For each row that has values: the least, the percentiles and the greatest."""
    if exact:
        return [row["ranked"] for row in rows]
    bins = [row["bins"] for row in rows if row["count"]]
    estimates = iter(percentiles(bins, _FRACTIONS) if bins else ())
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


async def latest_points(connection: Connection, filters: Filters) -> list[Point]:
    return await _latest(connection, filters, SUCCEEDED | KILLED, LATEST)


async def latest_kills(connection: Connection, filters: Filters) -> list[Point]:
    return await _latest(connection, filters, KILLED, LATEST_KILLS)


async def highest_points(
    connection: Connection, filters: Filters, bands: Sequence[dict[str, Any]]
) -> list[Point]:
    """The task behind the `max` of each of these rows of peak memory by input size or bases."""
    if not (bands := [band for band in bands if band["count"]]):
        return []
    wanted = orm.unnest(
        "wanted",
        band=orm.array([_band_number(band) for band in bands], INTEGER),
        peak=orm.array([band["max"] for band in bands], BIGINT),
    )
    band = task.bases_band if "bases_min" in bands[0] else task.input_band
    query = select_tasks(filters, _POINT).where(COUNTED, SUCCEEDED, _ANY_BAND)
    query = query.where(
        band.is_not_distinct_from(wanted.c.band), task.peak_memory_bytes == wanted.c.peak
    )
    highest = wanted.join(query.limit(1).lateral("highest"), sa.true())
    points: orm.Select = sa.select(sa.literal_column("highest.*")).select_from(highest)
    return await orm.execute(connection, points)


async def _latest(
    connection: Connection, filters: Filters, status: Expression, count: int
) -> list[Point]:
    query = select_tasks(filters, _POINT).where(NOT_STUB, status)
    return await orm.execute(connection, query.order_by(*NEWEST_FIRST).limit(count))


def _band_number(row: dict[str, Any]) -> int | None:
    low: int | None = row["bases_min"] if "bases_min" in row else row["input_min"]
    offset = READ_BANDS if "bases_min" not in row and row["input_basis"] == "read" else 0
    return None if low is None else low.bit_length() - 1 + offset
