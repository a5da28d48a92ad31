"""What the latest tasks of a Nextflow process asked for, and how that turned out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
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
    connection: Connection, filters: Filters, recipe: str
) -> tuple[int | None, Sequence[str]]:
    """The most that a first attempt asked for unadvised, and what the plugin found safe to change.

    The verdicts are those of each pipeline's latest run that has any, since commands change.
    """
    first = sa.case((func.coalesce(task.attempt, 1) == 1, _OWN_MEMORY)).label("own")
    query = _latest(filters, recipe, first, task.pipeline, task.run, task.sizing)
    rows = await orm.fetch_dicts(connection, query)
    judged = [row for row in rows if row["sizing"]]
    latest_run = {row["pipeline"]: row["run"] for row in reversed(judged)}
    verdicts = {row["sizing"] for row in judged if row["run"] == latest_run[row["pipeline"]]}
    return max((row["own"] for row in rows if row["own"]), default=None), sorted(verdicts)


def _latest(filters: Filters, recipe: str, *columns: Any) -> sa.Select[Any]:
    excluded = sa.select(col(ExcludedRunRow.run)).filter_by(workspace=filters.workspace)
    return (
        select_tasks(replace(filters, values=filters.values | {"recipe": [recipe]}), *columns)
        .where(WORK, NOT_STUB, SUCCEEDED | task.status.in_(("failed", *catalog.KILLED)))
        .where(task.run.is_(None) | task.run.not_in(excluded))
        .order_by(*NEWEST_FIRST)
        .limit(LATEST)
    )
