"""What share of the past tasks, and of their core-hours, would have fitted a node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func

from app.model.queues import Queue
from app.store.advice_config import list_queues
from app.store.db import orm
from app.store.db.database import Connection
from app.store.db.orm import Expression
from app.store.read.expressions import SAMPLE_OR_KILL, flushed
from app.store.read.filters import Filters
from app.store.summaries.definitions import NO_LIMIT, OTHER_LIMITS, Limits, fit_classes
from app.store.summaries.rows import summary_rows, total
from app.store.tables import DOUBLE, INTEGER, task_table

_USUAL_GIB = (2, 4, 8, 16, 24, 32, 64, 128, 256, 512)


def _reaches(need: str) -> Expression:
    """Whether a class of tasks reaches a machine's limit on this need. Null is unknown."""
    return sa.column(need, INTEGER) > sa.column(f"{need}_limit", INTEGER)


def _sum(amount: Expression, *conditions: Expression) -> Expression:
    return func.coalesce(func.sum(amount).filter(*conditions), 0)


_TASKS, _HOURS = sa.column("tasks", INTEGER), sa.column("hours", DOUBLE)
_CLASS_TOTALS = orm.select_list(
    tasks=sa.cast(func.sum(total.tasks), INTEGER), hours=flushed(func.sum(total.weight_hours))
)
# A kill at a lower limit than the machine's says nothing either way.
_DECIDED = sa.column("peak").is_not(None) | _reaches("killed_at")
_FITS = sa.and_(_reaches("peak"), *map(_reaches, OTHER_LIMITS), ~_reaches("gpus"))
_FIGURES = orm.select_list(
    tasks=_sum(_TASKS, _DECIDED),
    fitting_tasks=_sum(_TASKS, _FITS),
    task_share=sa.cast(_sum(_TASKS, _FITS), DOUBLE) / func.sum(_TASKS).filter(_DECIDED),
    hours=_sum(_HOURS, _DECIDED),
    fitting_hours=_sum(_HOURS, _FITS),
    hour_share=_sum(_HOURS, _FITS) / func.nullif(_sum(_HOURS, _DECIDED), 0, type_=DOUBLE),
    asked_for_more=_sum(_TASKS, _FITS, ~_reaches("request")),
    unknown_tasks=_sum(_TASKS, _DECIDED.is_not(True)),
)
# Even with statistics, the planner would expect as many classes as there are peaks, and so not
# work in parallel. Of one column behind a UNION it knows nothing, and expects few.
_NO_ROWS = sa.select(sa.null(), sa.null(), sa.null()).select_from(task_table).where(sa.false())


async def query_capacity(
    connection: Connection, filters: Filters, sizes: Sequence[int]
) -> list[dict[str, Any]]:
    """A row for each memory size, or else for each queue, or else for each usual size."""
    queues = await list_queues(connection, filters.workspace)
    machines = [Queue("", size) for size in sizes] or queues
    machines = machines or [Queue("", gib * 2**30) for gib in _USUAL_GIB]
    classes = fit_classes(*queues, *machines)
    summary = classes.summary
    columns = (*summary.keys, *summary.measures)
    rows = await summary_rows(connection, filters, columns, ended=True, only=summary)
    counted = rows.add_columns(total.fit_class, total.tasks, total.weight_hours)
    hidden = counted.where(SAMPLE_OR_KILL, total.charged).union_all(_NO_ROWS)
    by_class = sa.select(classes.limits_reached, _CLASS_TOTALS).select_from(hidden.subquery())
    by_class = by_class.group_by(sa.column("fit_class"))

    places = [_places(machine, classes.limits) for machine in machines]
    limits = {f"{need}_limit": orm.array([p[need] for p in places], INTEGER) for need in places[0]}
    listed = orm.unnest("machines", number=orm.array(range(len(machines)), INTEGER), **limits)
    query = sa.select(_FIGURES).select_from(listed.outerjoin(by_class.subquery(), sa.true()))
    found = await orm.execute(connection, query.group_by(listed.c.number).order_by(listed.c.number))
    return [
        {"queue": machine.name or None, "memory_bytes": machine.memory_bytes, **row}
        for machine, row in zip(machines, found, strict=True)
    ]


def _places(machine: Queue, limits: Limits) -> dict[str, int]:
    """Where the machine's limit on each need stands among all limits. Every task reaches -1."""
    memory = machine.memory_bytes or NO_LIMIT
    own = {"peak": -memory, "request": -memory, "killed_at": memory}
    own |= {need: -limit for need in OTHER_LIMITS if (limit := getattr(machine, need))}
    places = {need: limits[need].index(limit) for need, limit in own.items()}
    # A task that held a GPU fits only a queue that has one. A bare size says nothing of GPUs.
    places["gpus"] = 0 if machine.name and not machine.gpu_memory_bytes else 1
    return dict.fromkeys(OTHER_LIMITS, -1) | places
