"""Reserved and used hours in the period that they were held, each allocation counted once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func

from app.model.prices import Hours
from app.model.savings import Attempts, Request
from app.store.db import orm
from app.store.db.database import Connection
from app.store.db.orm import Expression
from app.store.read.expressions import KILLED, NOT_STUB, RESERVED, SUCCEEDED
from app.store.read.filters import Filters, group_values, grouped
from app.store.read.held import held_rows, price_index
from app.store.summaries.definitions import HOUR_MEASURES, REQUEST_KEYS, SAVINGS
from app.store.summaries.rows import summary_rows, total

UNITS = tuple(RESERVED)
# A retry may also have been killed, or have failed.
OUTCOMES = {
    "killed": KILLED,
    "failed": orm.constant(total.status.in_(("failed", "lost", "cancelled"))),
    "retry": total.retry,
}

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
    *(name for name in HOUR_MEASURES if not name.endswith(("_measured", "_spare"))),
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
    "retry": total.retry,
    **{name: total[name] for name in REQUEST_KEYS},
}
_ATTEMPTS = orm.select_list(
    **_ALIKE,
    tasks=func.sum(total.tasks),
    hours=func.sum(total.held_hours),
    **{unit: func.sum(total[f"{unit}_hours"]) for unit in UNITS},
)
_AS_READ = [name for name in Attempts._fields if name not in ("request", "original", "held")]
_ON_ADVICE = orm.constant(
    func.num_nonnulls(*(total[name] for name in REQUEST_KEYS if name.startswith("original_"))) > 0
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
    connection: Connection,
    filters: Filters,
    change: datetime | str | None,
    price_dates: Sequence[datetime] = (),
) -> list[Attempts]:
    """Ended attempts before and after a time, or the id of the later run.

    Work that was submitted before that time had the earlier requests, whenever it ended. With no
    `change`, the later attempts are those that ran on advice.
    """
    columns = ("dated_at", *SAVINGS.keys, *SAVINGS.measures)
    after: Expression
    if isinstance(change, str):
        rows = await summary_rows(connection, filters, (*columns, "run"), ended=True)
        after = sa.column("run", sa.Text) == change
    else:
        rows = await summary_rows(
            connection, filters, columns, ended=True, apart=change, cuts=price_dates
        )
        rows = rows.where(total.last_at.is_not(None)) if change else rows
        after = total.first_submitted >= change if change else _ON_ADVICE
    keys = after.label("after"), price_index(price_dates).label("price_index")
    found = await orm.execute(
        connection,
        rows.add_columns(*keys, _ATTEMPTS)
        .where(total.charged, total.recipe.is_not(None), NOT_STUB)
        .group_by(*keys, *_ALIKE.values(), total.timed),
    )
    return [_attempts(row) for row in found]


def _attempts(row: Any) -> Attempts:
    def request(cpus: str, memory: str, gpus: float | None, seconds: str) -> Request:
        return Request(row[cpus], row[memory] and row[memory] / 2**30, gpus, row[seconds])

    return Attempts(
        **{name: row[name] for name in _AS_READ},
        request=request("asked_cpus", "asked_bytes", row["asked_gpus"], "asked_seconds"),
        original=request(
            "original_cpus", "original_memory_bytes", None, "original_runtime_seconds"
        ),
        held=Hours(row["core"], row["gib"], row["gpu"] or 0.0),
    )
