"""What was reserved and not used, and what kills and retries cost."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import func

from app.model.prices import PRICE_KEYS, Hours, PriceHistory, cost_of, sum_known
from app.store.db import orm
from app.store.db.database import Connection
from app.store.db.orm import Expression, Select
from app.store.read.expressions import KILLED
from app.store.read.filters import Filters, grouped
from app.store.read.hours import HOURS, OUTCOMES, UNITS, held_rows, named_rows, price_index
from app.store.summaries.definitions import HOUR_MEASURES
from app.store.summaries.rows import TOTALS, count_where, sum_where, total
from app.store.tables import DOUBLE, INTEGER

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

_HELD_GPU = total.gpu_use.is_not(None)
_IDLE = total.gpu_use == "idle"
_UNMEASURED_GPU = total.gpu_use == "unmeasured"
_PLACE = {key: orm.constant(func.coalesce(total[key], "")) for key in PRICE_KEYS}


def _priced(hours: Mapping[str, Expression]) -> Expression:
    """Null where none of the hours is known. Otherwise those that are not known cost nothing."""
    core, gib, gpu = (func.coalesce(hours[unit], 0) * sa.column(f"{unit}_rate") for unit in UNITS)
    return sa.case((func.coalesce(*hours.values()).is_not(None), core + gib + gpu))


_HOURS: dict[str, Expression] = {
    "tasks": func.sum(total.tasks),
    "reserved_gib_hours": HOURS["reserved_gib_hours"],
    "measured_gib_hours": func.sum(total.gib_hours_measured),
    "unused_gib_hours": HOURS["unused_gib_hours"],
    "unmeasured_tasks": func.sum(total.unmeasured),
    "reserved_core_hours": HOURS["reserved_core_hours"],
    "measured_core_hours": func.sum(total.core_hours_measured),
    "unused_core_hours": HOURS["unused_core_hours"],
    "reserved_gpu_hours": sum_where(_HELD_GPU, total.gpu_hours),
    "measured_gpu_hours": func.sum(total.gpu_hours_measured),
    "unused_gpu_hours": HOURS["unused_gpu_hours"],
    "unused_gpu_share": func.sum(total.gpu_hours_unused)
    / func.nullif(func.sum(total.gpu_hours_measured), 0, type_=DOUBLE),
    "assumed_gpu_hours": func.sum(total.gpu_hours_assumed),
    "spare_gpu_hours": func.sum(total.gpu_hours_spare),
    "idle_gpu_tasks": count_where(_IDLE),
    "idle_gpu_hours": sum_where(_IDLE, total.gpu_hours),
    "unmeasured_gpu_tasks": count_where(_UNMEASURED_GPU),
    "unmeasured_gpu_hours": sum_where(_UNMEASURED_GPU, total.gpu_hours),
    "kills": count_where(KILLED),
    "killed_gib_hours": sum_where(KILLED, total.gib_hours),
    "killed_core_hours": sum_where(KILLED, total.core_hours),
    "failures": func.sum(total.failed),
    "failed_gib_hours": sum_where(OUTCOMES["failed"], total.gib_hours),
    "failed_core_hours": sum_where(OUTCOMES["failed"], total.core_hours),
    "retries": count_where(total.retry),
    "retry_gib_hours": sum_where(total.retry, total.gib_hours),
    "retry_core_hours": sum_where(total.retry, total.core_hours),
}
_COST = _priced({unit: total[f"{unit}_hours"] for unit in UNITS})
_UNUSED = {unit: total[f"{unit}_hours_unused"] for unit in UNITS}
_MONEY: dict[str, Expression] = {
    "cost": func.sum(_COST),
    "unused_cost": func.sum(_priced(_UNUSED)),
    **{f"{kind}_cost": sum_where(condition, _COST) for kind, condition in OUTCOMES.items()},
    **{
        f"unpriced_{unit}_hours": func.sum(total[f"{unit}_hours"] * sa.column(f"{unit}_unpriced"))
        for unit in UNITS
    },
}
_NO_MONEY = dict.fromkeys(_MONEY, sa.cast(sa.null(), DOUBLE))
FIGURES = (*_HOURS, *_MONEY)
_MEASURES = (
    "tasks",
    "failed",
    "unmeasured",
    *(n for n in HOUR_MEASURES if not n.endswith("_used")),
)


async def query_waste(
    connection: Connection,
    filters: Filters,
    group_by: Sequence[str] = ("recipe",),
    sort: Sort = "memory",
    limit: int = 100,
    prices: PriceHistory | None = None,
    parts: Sequence[Mapping[str, Any]] = (),
) -> list[dict[str, Any]]:
    """Rows with the keys of `group_by` and then of `FIGURES`, most wasteful first.

    Where prices have keys, `parts` are the rows of `query_hours` by those keys.
    """
    keys = ("status", "retry", "gpu_use", *(prices.keys if prices else ()))
    changes = prices.changes if prices else ()
    query = await held_rows(connection, filters, (*keys, *_MEASURES), group_by, changes)
    if prices:
        query = _with_rates(query, prices, parts)
    if sort == "gpu" and group_by:
        query = query.having(func.bool_or(_HELD_GPU))
    query = query.add_columns(
        orm.select_list(**_HOURS, **(_MONEY if prices else _NO_MONEY))
    ).order_by(*(sa.column(name).desc().nulls_last() for name in (*_ORDERS[sort], "tasks")))
    rows = await orm.execute(connection, grouped(query, group_by).limit(limit))
    return named_rows(rows, group_by, FIGURES)


def _with_rates(query: Select, prices: PriceHistory, parts: Sequence[Mapping[str, Any]]) -> Select:
    """Gives each row the price of an hour of each unit, and the fraction of it that has none."""
    index, own = price_index(prices.changes), {key: _PLACE[key] for key in prices.keys}
    places = [(number, dict.fromkeys(own, "")) for number in range(len(prices.lists))]
    if own:
        found = {(part["price_index"], tuple(part[key] or "" for key in own)) for part in parts}
        places = [(number, dict(zip(own, place, strict=True))) for number, place in found]
    columns = {f"rate_{key}": orm.array([one[key] for _, one in places], sa.Text()) for key in own}
    columns["rate_index"] = orm.array([number for number, _ in places], INTEGER)
    shares = [prices.lists[number].shares(*map(one.get, PRICE_KEYS)) for number, one in places]
    for unit in UNITS:
        costs = [cost_of(Hours(**{unit: 1}), each) for each in shares]
        columns[f"{unit}_rate"] = orm.array(costs, DOUBLE)
        gaps = ((s.fraction for s in each if s.unit == unit and s.price is None) for each in shares)
        columns[f"{unit}_unpriced"] = orm.array(list(map(sum_known, gaps)), DOUBLE)
    same_place = [sa.column(f"rate_{key}") == value for key, value in own.items()]
    rates = orm.unnest("rates", **columns)
    return query.join_from(TOTALS, rates, sa.and_(sa.column("rate_index") == index, *same_place))
