"""What was reserved and not used, what kills and retries cost, and which GPUs were too large."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from app.model.prices import Hours, Prices
from app.model.task import MIB
from app.store.db.database import Connection
from app.store.read.filters import KILLED, Filters, Parameters
from app.store.read.groups import group_clauses
from app.store.read.hours import OUTCOMES, UNITS, count_where, named_rows, sum_where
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
