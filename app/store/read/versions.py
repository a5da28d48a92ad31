"""Recipes whose memory changed from one pipeline version to the next."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from app.model.task import MIB
from app.store.db.database import Connection
from app.store.read.filters import Filters, Parameters, where
from app.store.summaries.periods import UNDATED
from app.store.summaries.rows import summary_rows

LATEST_TASKS = 500  # of each version of a recipe
_CHANGE_RATIO = 1.25
_FEWEST_TASKS = 3
_NOISE_BYTES = 10 * MIB  # smaller peaks are mostly the sampler's luck
# A lone number must be short, or it may be a commit's hash.
_NUMBERED = re.compile(
    r"v?(\d{1,9}(?:\.\d{1,9})+|\d{1,4}$)[-._]?(dev|pre|alpha|beta|rc|[ab]\d)?", re.IGNORECASE
)
_SAMPLE = "status = 'succeeded' AND stub IS NOT TRUE"


class Version(NamedTuple):
    pipeline: str
    recipe: str
    name: str
    first_at: datetime | None
    last_at: datetime | None
    tasks: int


class Changes(NamedTuple):
    rows: list[dict[str, Any]]
    unordered_versions: int  # left out, because they have neither a number nor a date


def in_order(versions: Sequence[Version]) -> list[Version]:
    """By first use, except that numbered versions follow their numbers among themselves."""
    numbers = {
        version: ([int(part) for part in match[1].split(".")], match[2] is None)
        for version in versions
        if (match := _NUMBERED.match(version.name))
    }
    known = (version for version in versions if version.first_at or version in numbers)
    by_date = sorted(known, key=lambda version: (version.first_at or UNDATED, version.name))
    by_number = iter(sorted((v for v in by_date if v in numbers), key=numbers.__getitem__))
    return [next(by_number) if version in numbers else version for version in by_date]


async def version_changes(connection: Connection, filters: Filters, limit: int = 100) -> Changes:
    """Compares median peaks at like sizes.

    Sizes are alike within a quarter of a doubling, 19%, so that memory in proportion to size
    cannot by itself count as a change.
    """
    found = await _read_versions(connection, filters)
    ordered = [v for _, own in groupby(found, lambda v: v[:2]) for v in in_order(list(own))]
    if not ordered:
        return Changes([], len(found))
    parameters = Parameters()
    columns = zip(*((*v[:3], v.last_at, v.tasks) for v in ordered), strict=True)
    pipelines, recipes, names, lasts, counts = map(parameters.add, columns)
    # Windows, not joins, which turn quadratic until Postgres has analysed a new workspace.
    rows = await connection.fetch(
        f"""
        WITH bins AS (
            SELECT step, of_pipeline AS pipeline, of_recipe AS recipe, version, axis, bin,
                count(*) AS tasks, percentile_disc(0.5) WITHIN GROUP (ORDER BY peak) AS peak
            FROM unnest({pipelines}::text[], {recipes}::text[], {names}::text[],
                {lasts}::timestamptz[], {counts}::bigint[]
            ) WITH ORDINALITY AS versions (of_pipeline, of_recipe, version, last_at, total, step),
            LATERAL (
                SELECT peak_memory_bytes::float8 AS peak,
                    CASE WHEN input_bases IS NOT NULL THEN 'bases'
                         ELSE concat(input_basis, ' ', input_format) END AS axis,
                    floor(4 * ln(coalesce(input_bases, input_bytes) + 1::float8) / ln(2)) AS bin
                FROM task WHERE {where(filters, parameters)} AND {_SAMPLE} AND recipe = of_recipe
                    AND coalesce(pipeline, '') = of_pipeline AND pipeline_version = version
                    AND dated_at <= coalesce(last_at, '-infinity')
                ORDER BY dated_at DESC, received_at DESC LIMIT least(total, {LATEST_TASKS})
            ) latest
            WHERE peak > 0 AND bin IS NOT NULL GROUP BY 1, 2, 3, 4, 5, 6
        ), pairs AS (
            SELECT pipeline, recipe, lag(version) OVER alike AS previous, version,
                lag(peak) OVER alike AS before, peak AS after,
                least(lag(tasks) OVER alike, tasks) AS tasks, step - lag(step) OVER alike AS apart
            FROM bins WINDOW alike AS (PARTITION BY pipeline, recipe, axis, bin ORDER BY step)
        ), changes AS (
            SELECT pipeline, recipe, previous, version, sum(tasks)::bigint AS tasks,
                exp(sum(tasks * ln(before)) / sum(tasks)) AS before,
                exp(sum(tasks * ln(after)) / sum(tasks)) AS after
            FROM pairs WHERE apart = 1 GROUP BY 1, 2, 3, 4
        )
        SELECT nullif(pipeline, '') AS pipeline, recipe, previous AS from_version,
            version AS to_version, tasks, round(before)::bigint AS from_peak_bytes,
            round(after)::bigint AS to_peak_bytes, after / before AS ratio
        FROM changes WHERE tasks >= {_FEWEST_TASKS} AND ln({_CHANGE_RATIO})
            <= abs(ln(greatest(after, {_NOISE_BYTES}) / greatest(before, {_NOISE_BYTES})))
        ORDER BY abs(after - before) DESC, 1, 2, 3 LIMIT {limit:d}
        """,
        *parameters,
    )
    return Changes([dict(row) for row in rows], len(found) - len(ordered))


async def _read_versions(connection: Connection, filters: Filters) -> list[Version]:
    """Those of each recipe that has several, recipe by recipe."""
    parameters = Parameters()
    keys = ("pipeline", "recipe", "pipeline_version", "status", "stub")
    totals = await summary_rows(connection, filters, parameters, keys)
    rows = await connection.fetch(
        f"""
        SELECT * FROM (
            SELECT coalesce(pipeline, ''), recipe, pipeline_version, min(first_at), max(last_at),
                sum(tasks), count(*) OVER (PARTITION BY pipeline, recipe) AS versions
            FROM {totals} WHERE {_SAMPLE} AND recipe IS NOT NULL AND pipeline_version IS NOT NULL
            GROUP BY pipeline, recipe, pipeline_version HAVING sum(with_peak) > 0
        ) found WHERE versions > 1 ORDER BY 1, 2
        """,
        *parameters,
    )
    return [Version(*row[:-1]) for row in rows]
