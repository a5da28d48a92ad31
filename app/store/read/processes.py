"""What the latest tasks of a Nextflow process asked for, and how that turned out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func
from sqlmodel import col

from app.model import catalog
from app.store.db import orm
from app.store.db.database import Connection
from app.store.read.expressions import NEWEST_FIRST, NOT_STUB, SUCCEEDED, WORK, task
from app.store.read.filters import Filters, select_tasks
from app.store.tables import ExcludedRunRow

LATEST = 500
_OWN_MEMORY = func.coalesce(task.original_memory_bytes, task.requested_memory_bytes)


async def latest_attempts(
    connection: Connection, filters: Filters, recipe: str
) -> list[dict[str, Any]]:
    query = _latest(
        filters,
        recipe,
        task.run,
        task.name,
        task.status,
        sa.case((task.input_basis == "declared", task.input_bytes)).label("input_bytes"),
        task.requested_memory_bytes.label("memory_bytes"),
        task.original_memory_bytes,
        task.requested_cpus.label("cpus"),
        task.original_cpus,
        task.runtime_seconds,
    )
    return await orm.fetch_dicts(connection, query)


async def own_memory_and_verdicts(
    connection: Connection, filters: Filters, recipes: Sequence[str]
) -> dict[str, tuple[int | None, Sequence[str]]]:
    """The most that a first attempt asked for unadvised, and what the plugin found safe to change.

    The verdicts are those of each pipeline's latest run that has any, since commands change.
    """
    wanted = orm.unnest("wanted", name=orm.array(recipes, sa.Text()))
    first = sa.case((func.coalesce(task.attempt, 1) == 1, _OWN_MEMORY)).label("own")
    columns = task.pipeline, task.run, task.sizing, task.dated_at, task.received_at
    latest = _latest(filters, wanted.c.name, first, *columns).lateral()
    groups = wanted.c.name, latest.c.pipeline, latest.c.run, latest.c.sizing
    query = sa.select(*groups, func.max(latest.c.own)).join_from(wanted, latest, sa.true())
    oldest_first = func.max(latest.c.dated_at), func.max(latest.c.received_at)
    rows = await orm.execute(connection, query.group_by(*groups).order_by(*oldest_first))

    latest_run = {(name, pipeline): run for name, pipeline, run, verdict, _ in rows if verdict}
    own: dict[str, int] = {}
    verdicts = defaultdict(set)
    for name, pipeline, run, verdict, memory in rows:
        own[name] = max(own.get(name, 0), memory or 0)
        if verdict and run == latest_run[name, pipeline]:
            verdicts[name].add(verdict)
    return {name: (own.get(name) or None, sorted(verdicts[name])) for name in recipes}


def _latest(filters: Filters, recipe: str | orm.Expression, *columns: Any) -> sa.Select[Any]:
    excluded = sa.select(col(ExcludedRunRow.run)).filter_by(workspace=filters.workspace)
    return (
        select_tasks(filters, *columns)
        .where(task.recipe == recipe)
        .where(WORK, NOT_STUB, SUCCEEDED | task.status.in_(("failed", *catalog.KILLED)))
        .where(task.run.is_(None) | task.run.not_in(excluded))
        .order_by(*NEWEST_FIRST)
        .limit(LATEST)
    )
