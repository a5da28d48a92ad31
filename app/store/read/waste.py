"""What was reserved and not used, what kills and retries cost, and which GPUs were too large."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, Literal, NamedTuple

from app.model.prices import Hours, Prices
from app.model.task import MIB
from app.store.db.database import Connection
from app.store.read.filters import KILLED, Filters, Parameters, group_clauses, where
from app.store.read.hours import OUTCOMES, UNITS, count_where, named_rows, sum_where
from app.store.summaries.periods import UNDATED
from app.store.summaries.rows import ENDED, summary_rows

_FEWEST_TASKS = 3
_CARD_HEADROOM = 1.1
_CARDS_GIB = [8, 12, 16, 24, 32, 40, 48, 80, 96, 141]

Sort = Literal["memory", "cores", "gpu", "cost", "kills", "retries"]
# Money is null without prices, and then the hours decide.
_ORDERS: dict[Sort, tuple[str, ...]] = {
    "memory": ("unused_gib_hours", "reserved_gib_hours"),
    "cores": ("unused_core_hours", "reserved_core_hours"),
    "gpu": ("unused_gpu_hours", "reserved_gpu_hours"),
    "cost": ("unused_cost", "cost", "unused_gib_hours"),
    "kills": ("killed_cost", "killed_gib_hours", "killed_core_hours", "kills"),
    "retries": ("retry_cost", "retry_gib_hours", "retry_core_hours", "retries"),
}

_SUCCEEDED = "status = 'succeeded'"
_HELD_GPU = "gpu_use IS NOT NULL"
_IDLE = "gpu_use = 'idle'"
_UNMEASURED_GPU = "gpu_use = 'unmeasured'"


def _of_succeeded(measure: str) -> str:
    return f"sum({measure}) FILTER (WHERE {_SUCCEEDED})"


def _priced(hours: dict[str, str]) -> str:
    """Null where none of the hours is known. Otherwise those that are not known cost nothing."""
    terms = " + ".join(f"coalesce({amount}, 0) * {unit}_rate" for unit, amount in hours.items())
    return f"CASE WHEN coalesce({', '.join(hours.values())}) IS NOT NULL THEN {terms} END"


_HOURS = {
    "tasks": "sum(tasks)",
    "reserved_gib_hours": _of_succeeded("gib_hours_measured"),
    "unused_gib_hours": _of_succeeded("gib_hours_unused"),
    "unmeasured_tasks": count_where(_SUCCEEDED, "unmeasured"),
    "reserved_core_hours": _of_succeeded("core_hours_measured"),
    "unused_core_hours": _of_succeeded("core_hours_unused"),
    "reserved_gpu_hours": sum_where(_HELD_GPU, "gpu_hours"),
    "measured_gpu_hours": "sum(gpu_hours_measured)",
    "unused_gpu_hours": "sum(gpu_hours_unused)",
    "unused_gpu_share": "sum(gpu_hours_unused) / nullif(sum(gpu_hours_measured), 0)",
    "idle_gpu_tasks": count_where(_IDLE),
    "idle_gpu_hours": sum_where(_IDLE, "gpu_hours"),
    "unmeasured_gpu_tasks": count_where(_UNMEASURED_GPU),
    "unmeasured_gpu_hours": sum_where(_UNMEASURED_GPU, "gpu_hours"),
    "kills": count_where(KILLED),
    "killed_gib_hours": sum_where(KILLED, "gib_hours"),
    "killed_core_hours": sum_where(KILLED, "core_hours"),
    "failures": "sum(failed)",
    "failed_gib_hours": sum_where(OUTCOMES["failed"], "gib_hours"),
    "failed_core_hours": sum_where(OUTCOMES["failed"], "core_hours"),
    "retries": count_where("retry"),
    "retry_gib_hours": sum_where("retry", "gib_hours"),
    "retry_core_hours": sum_where("retry", "core_hours"),
}
_COST = _priced({unit: f"{unit}_hours" for unit in UNITS})
_UNUSED = {unit: f"CASE WHEN {_SUCCEEDED} THEN {unit}_hours_unused END" for unit in UNITS}
_MONEY = {
    "cost": f"sum({_COST})",
    "unused_cost": f"sum({_priced(_UNUSED | {'gpu': 'gpu_hours_unused'})})",
    **{f"{kind}_cost": sum_where(condition, _COST) for kind, condition in OUTCOMES.items()},
}
FIGURES = (*_HOURS, *_MONEY)


async def query_waste(
    connection: Connection,
    filters: Filters,
    group_by: Sequence[str] = ("recipe",),
    sort: Sort = "memory",
    limit: int = 100,
    prices: Prices | None = None,
) -> list[dict[str, Any]]:
    """Rows with the keys of `group_by` and then of `FIGURES`, most wasteful first."""
    parameters = Parameters()
    groups, positions = group_clauses(group_by, parameters)
    keys = ("status", "stub", "charged", "retry", "gpu_use", "queue", "priced_gpu")
    totals = await summary_rows(connection, filters, parameters, keys, group_by)
    figures = _HOURS | (_MONEY if prices else dict.fromkeys(_MONEY, "NULL::float8"))
    if prices:
        totals += await _join_rates(connection, filters, prices, parameters)
    order = [*(f"{name} DESC NULLS LAST" for name in _ORDERS[sort]), "tasks DESC", positions]
    rows = await connection.fetch(
        f"""
        SELECT {groups} {", ".join(f"{sql} AS {name}" for name, sql in figures.items())}
        FROM {totals} WHERE charged AND stub IS NOT TRUE AND {ENDED}
        {f"GROUP BY {positions}" if positions else ""}
        HAVING {f"bool_or({_HELD_GPU})" if sort == "gpu" and positions else "count(*) > 0"}
        ORDER BY {", ".join(filter(None, order))} LIMIT {limit:d}
        """,
        *parameters,
    )
    return named_rows(rows, group_by, FIGURES)


async def _join_rates(
    connection: Connection, filters: Filters, prices: Prices, parameters: Parameters
) -> str:
    """A join that gives each row the price of an hour of each unit, by its queue and GPU."""
    own = Parameters()
    totals = await summary_rows(connection, filters, own, ("queue", "priced_gpu"))
    places = await connection.fetch(
        f"SELECT DISTINCT coalesce(queue, ''), coalesce(priced_gpu, '') FROM {totals}", *own
    )
    arrays = [f"{parameters.add([place[n] for place in places])}::text[]" for n in (0, 1)]
    for unit in UNITS:
        rates = [prices.cost(Hours(**{unit: 1}), *place) for place in places]
        arrays.append(f"{parameters.add(rates)}::float8[]")
    return f"""
        JOIN unnest({", ".join(arrays)})
            AS rates (rate_queue, rate_gpu, {", ".join(f"{unit}_rate" for unit in UNITS)})
        ON rate_queue = coalesce(queue, '') AND rate_gpu = coalesce(priced_gpu, '')
    """


async def smaller_cards(
    connection: Connection, filters: Filters, limit: int = 100
) -> list[dict[str, Any]]:
    """Recipes whose highest GPU peak, on any card, would leave room on a smaller one."""
    parameters = Parameters()
    keys = ("recipe", "gpu_name", "gpu_card_mib", "status", "stub")
    totals = await summary_rows(connection, filters, parameters, keys)
    rows = await connection.fetch(
        f"""
        WITH held AS (
            SELECT recipe, gpu_name, gpu_card_mib, sum(tasks) AS tasks, sum(gpu_hours) AS gpu_hours,
                max(max(max_gpu_peak)) OVER (PARTITION BY recipe) AS peak
            FROM {totals} WHERE {_SUCCEEDED} AND stub IS NOT TRUE AND max_gpu_peak > 0
                AND gpu_card_mib IS NOT NULL
            GROUP BY recipe, gpu_name, gpu_card_mib
        )
        SELECT recipe, gpu_name AS gpu_model, gpu_card_mib::bigint * {MIB} AS card_bytes, tasks,
            gpu_hours, peak::bigint * {MIB} AS peak_bytes,
            fit.mib::bigint * {MIB} AS smaller_card_bytes
        FROM held, LATERAL (
            SELECT min(gib * 1024) AS mib FROM unnest({parameters.add(_CARDS_GIB)}::int[]) gib
            WHERE gib * 1024 >= peak * {_CARD_HEADROOM}
        ) fit
        WHERE tasks >= {_FEWEST_TASKS} AND fit.mib * {_CARD_HEADROOM} < gpu_card_mib
        ORDER BY gpu_hours DESC NULLS LAST, recipe, gpu_name, gpu_card_mib LIMIT {limit:d}
        """,
        *parameters,
    )
    return [dict(row) for row in rows]


LATEST_TASKS = 500  # of each version of a recipe
_CHANGE_RATIO = 1.25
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
