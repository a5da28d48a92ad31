"""Whose Slurm jobs the controller's table has a row for."""

from __future__ import annotations

from datetime import datetime

import sqlalchemy as sa
from sqlalchemy import func

from app.model.history import LikeJobs
from app.model.recipes import ID_IN_NAME
from app.store.db import orm
from app.store.db.database import Connection
from app.store.read.expressions import ADVICE_PEAK, COUNTED, OUT_OF_MEMORY, SUCCEEDED, task
from app.store.read.filters import Filters, select_tasks


async def busiest_like_jobs(
    connection: Connection, workspace: str, since: datetime, limit: int
) -> list[LikeJobs]:
    """Work that no runner submitted and that used less than it asked for.

    Work whose latest job was killed for memory is left out, so that the next has its own request.
    """
    pattern = func.regexp_replace(task.recipe, ID_IN_NAME, "#", "g").label("pattern")
    jobs, peak = func.count().filter(SUCCEEDED), func.max(ADVICE_PEAK).filter(SUCCEEDED)
    own = func.max(func.coalesce(task.original_memory_bytes, task.requested_memory_bytes))
    cpus = func.max(func.coalesce(task.original_cpus, task.requested_cpus, task.allocated_cpus, 1))
    last_kill = func.max(task.dated_at).filter(OUT_OF_MEMORY)
    last_start = func.max(func.coalesce(task.submitted_at, task.dated_at)).filter(SUCCEEDED)
    filters = Filters(workspace, {"executor": ["slurm"]}, since=since)
    rows = await orm.execute(
        connection,
        select_tasks(filters, task.user, pattern, jobs, peak, own, sa.cast(cpus, sa.Integer))
        .where(COUNTED, task.run.is_(None), task.user.is_not(None), task.recipe.is_not(None))
        .group_by(task.user, sa.column("pattern"))
        .having(peak < own, last_kill.is_(None) | (last_kill < last_start))
        .order_by(jobs.desc(), task.user, sa.column("pattern"))
        .limit(limit),
    )
    return [LikeJobs(*row) for row in rows]
