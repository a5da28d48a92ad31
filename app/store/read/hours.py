"""Reserved and used hours, each allocation counted once, however it ended."""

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
from app.store.read.expressions import ENDED, KILLED, NOT_STUB, OPEN, RESERVED, SUCCEEDED
from app.store.read.filters import Filters, group_values, grouped
from app.store.summaries.definitions import HOUR_MEASURES, SAVINGS
from app.store.summaries.rows import count_where, sum_where, summary_rows, total

UNITS = tuple(RESERVED)
# A retry may also have been killed, or have failed.
OUTCOMES = {"killed": KILLED, "failed": total.failed > 0, "retry": total.retry}

FIGURES: dict[str, Expression] = {
    "tasks": func.sum(total.tasks),
    "succeeded": count_where(SUCCEEDED),
    "kills": count_where(KILLED),
    "failures": func.sum(total.failed),
    "retries": count_where(total.retry),
    "untimed_tasks": func.sum(total.untimed),
    "runner_cost": func.sum(total.runner_cost),
}
for _unit in UNITS:
    FIGURES[f"reserved_{_unit}_hours"] = func.sum(total[f"{_unit}_hours"])
    for _kind in ("measured", "used", "unused"):
        FIGURES[f"{_kind}_{_unit}_hours"] = func.sum(total[f"{_unit}_hours_{_kind}"])
    for _kind, _condition in OUTCOMES.items():
        FIGURES[f"{_kind}_{_unit}_hours"] = sum_where(_condition, total[f"{_unit}_hours"])

_OUTCOME = orm.constant(sa.case((SUCCEEDED, "succeeded"), (KILLED, "killed"), else_="other"))
_ALIKE = {
    "recipe": total.recipe,
    "pipeline": total.pipeline,
    "size": total.size_step,
    "queue": total.queue,
    "gpu_model": total.priced_gpu,
    "outcome": _OUTCOME,
}
_ATTEMPTS = orm.select_list(
    **_ALIKE,
    tasks=func.sum(total.tasks),
    retries=count_where(total.retry),
    **{unit: func.sum(total[f"{unit}_hours"]) for unit in UNITS},
)


async def query_hours(
    connection: Connection, filters: Filters, group_by: Sequence[str], limit: int | None = None
) -> list[dict[str, Any]]:
    """Rows in the order of their keys, with the keys of `group_by` and then of `FIGURES`.

    `measured` hours are the reserved hours whose use is known, and `unused` is a part of those.
    Hours are null where no task has the figures. `group_by` may also name `priced_gpu`.
    """
    keys = ("status", "charged", "retry")
    measures = ("tasks", "failed", "untimed", "runner_cost", *HOUR_MEASURES)
    rows = await summary_rows(connection, filters, (*keys, *measures), group_by)
    query = rows.add_columns(orm.select_list(**FIGURES)).where(total.charged, ENDED)
    found = await orm.execute(connection, grouped(query, group_by).limit(limit))
    return named_rows(found, group_by, FIGURES)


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
