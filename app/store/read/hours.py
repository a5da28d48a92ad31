"""Reserved and used hours in the period that they were held, each allocation counted once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func

from app.model.prices import Hours
from app.model.savings import Attempts
from app.store.db import orm
from app.store.db.database import Connection
from app.store.db.orm import Expression
from app.store.read.expressions import KILLED, NOT_STUB, OPEN, RESERVED, SUCCEEDED
from app.store.read.filters import Filters, group_values, grouped
from app.store.read.held import held_rows, price_index
from app.store.summaries.definitions import HOUR_MEASURES, SAVINGS
from app.store.summaries.rows import count_where, summary_rows, total

UNITS = tuple(RESERVED)
# A retry may also have been killed, or have failed.
OUTCOMES = {
    "killed": KILLED,
    "failed": orm.constant(total.status.in_(("failed", "lost", "cancelled"))),
    "retry": total.retry,
}
# What a price depends on besides the date, as `Prices.shares` takes it.
PRICE_KEYS = ("queue", "priced_gpu", "qos")

HOURS: dict[str, Expression] = {
    f"{kind}_{unit}_hours": func.sum(total[f"{unit}_hours{suffix}"])
    for unit in UNITS
    for kind, suffix in (("reserved", ""), ("used", "_used"), ("unused", "_unused"))
}
FIGURES: dict[str, Expression] = {
    "tasks": func.sum(total.tasks),
    **HOURS,
    "assumed_gpu_hours": func.sum(total.gpu_hours_assumed),
    "runner_cost": func.sum(total.runner_cost),
    "untimed_tasks": func.sum(total.untimed),
    "tasks_without_cpus": func.sum(total.without_cpus),
    "tasks_without_memory": func.sum(total.without_memory),
}
_MEASURES = (
    *("tasks", "untimed", "without_cpus", "without_memory", "runner_cost"),
    *(name for name in HOUR_MEASURES if not name.endswith("_measured")),
)

_OUTCOME = orm.constant(sa.case((SUCCEEDED, "succeeded"), (KILLED, "killed"), else_="other"))
_ALIKE = {
    "recipe": total.recipe,
    "pipeline": total.pipeline,
    "size": total.size_step,
    "queue": total.queue,
    "gpu_model": total.priced_gpu,
    "qos": total.qos,
    "outcome": _OUTCOME,
}
_ATTEMPTS = orm.select_list(
    **_ALIKE,
    tasks=func.sum(total.tasks),
    retries=count_where(total.retry),
    **{unit: func.sum(total[f"{unit}_hours"]) for unit in UNITS},
)


async def query_hours(
    connection: Connection,
    filters: Filters,
    group_by: Sequence[str],
    price_dates: Sequence[datetime] = (),
) -> list[dict[str, Any]]:
    """Rows in the order of their keys, with the keys of `group_by`, `price_index` and `FIGURES`.

    Hours are null where no task has the figures. `group_by` may also name `priced_gpu`.
    """
    rows = await held_rows(connection, filters, _MEASURES, group_by, price_dates)
    index = price_index(price_dates).label("price_index")
    query = grouped(rows.add_columns(index, orm.select_list(**FIGURES)), group_by).group_by(index)
    return named_rows(await orm.execute(connection, query), group_by, ("price_index", *FIGURES))


def named_rows(
    rows: Sequence[Any], group_by: Sequence[str], figures: Iterable[str]
) -> list[dict[str, Any]]:
    return [group_values(group_by, row) | {name: row[name] for name in figures} for row in rows]


async def attempts_around(
    connection: Connection, filters: Filters, change: datetime | str
) -> list[Attempts]:
    """Ended attempts before and after a time, or the id of the later run.

    Work that was submitted before that time had the earlier requests, whenever it ended.
    """
    columns = (*SAVINGS.keys, *SAVINGS.measures)
    if isinstance(change, str):
        rows = await summary_rows(connection, filters, (*columns, "run"))
        after = (sa.column("run", sa.Text) == change).label("after")
    else:
        rows = await summary_rows(connection, filters, columns, apart=change)
        rows = rows.where(total.last_at.is_not(None))
        after = (total.first_submitted >= change).label("after")
    found = await orm.execute(
        connection,
        rows.add_columns(after, _ATTEMPTS)
        .where(total.charged, total.recipe.is_not(None), NOT_STUB, ~OPEN)
        .group_by(after, *_ALIKE.values(), total.memory_known),
    )
    alike = itemgetter(*(name for name in Attempts._fields if name != "hours"))
    hours = itemgetter(*Hours._fields)
    return [Attempts._make((*alike(row), Hours(*hours(row)))) for row in found]
