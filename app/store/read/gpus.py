"""GPUs that running tasks leave idle, and what each recipe did on each model of card."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func

from app.store.db import orm
from app.store.db.database import Connection
from app.store.read.expressions import (
    CHARGED,
    GPU_USES,
    HELD_GPUS,
    NOT_STUB,
    OPEN,
    PRICED_GPU,
    REPORTS_GPU,
    RESERVED_HOURS,
    SAMPLE,
    SIZE_STEP,
    WORK,
    mib_in_bytes,
    task,
)
from app.store.read.filters import Filters, conditions, select_tasks

SILENCE = timedelta(minutes=15)

_Row = dict[str, Any]

# A sender that does not count its idle cards is judged by its figures since the start.
_IDLE_GPUS = func.coalesce(task.idle_gpus, sa.case((GPU_USES["idle"], HELD_GPUS)))
_IDLE_SINCE = func.coalesce(task.idle_since, task.started_at, task.received_at)
# A node's clock may be ahead, and an imported file may be old.
_HEARD_AT = sa.case(
    (
        task.alive_at.is_not(None) | task.import_id.is_(None),
        func.least(task.alive_at, task.changed_at),
    )
)
# Idle cards stay so only as long as figures come, even if the scheduler still lists the job.
_MEASURED_AT = sa.case((task.idle_gpus.is_not(None) & task.alive_at.is_not(None), task.interim_at))
_IDLE = orm.select_list(
    id=task.id,
    user=task.user,
    account=task.account,
    job_id=task.native_id,
    machine=task.machine,
    gpu_model=task.gpu_name,
    idle_gpus=_IDLE_GPUS,
    idle_since=_IDLE_SINCE,
    heard_at=func.least(_HEARD_AT, _MEASURED_AT),
    allocation=func.coalesce(task.duplicate_of, task.part_of, task.id),
)


async def idle_now(
    connection: Connection, filters: Filters, recipe: orm.Expression = task.recipe
) -> list[_Row]:
    """Running tasks that hold idle GPUs, most idle GPU-hours first. A job counts once."""
    now = datetime.now(UTC)
    # A wrapped command lends its figures to its runner's task only once it has ended.
    chosen = (c for c in conditions(replace(filters, since=None, until=None)) if c is not WORK)
    query = sa.select(_IDLE, recipe.label("recipe")).where(
        *chosen, OPEN, NOT_STUB, task.status == "running"
    )
    query = query.where(_IDLE_GPUS > 0, now - SILENCE < _HEARD_AT)
    rows = []
    for row in await orm.fetch_dicts(connection, query):
        start, end = row["idle_since"], row.pop("heard_at")
        if end > now - SILENCE and start < (filters.until or now) and (filters.since or now) <= now:
            rows.append(row | {"idle_hours": max(0, (end - start) / timedelta(hours=1))})
    rows.sort(key=lambda row: (-row["idle_gpus"] * row["idle_hours"], row["id"]))
    by_allocation: dict[str, _Row] = {}
    for row in rows:
        by_allocation.setdefault(row.pop("allocation"), row)
    return list(by_allocation.values())


_PLACE = {
    "gpu_model": task.gpu_name,
    "priced_gpu": PRICED_GPU,
    "queue": task.queue,
    "qos": task.qos,
}
_SUCCEEDED = {
    "tasks": func.count().filter(SAMPLE),
    **{
        f"{unit}_hours": func.sum(one).filter(SAMPLE, CHARGED)
        for unit, one in RESERVED_HOURS.items()
    },
}


async def peaks_by_card(connection: Connection, filters: Filters) -> list[_Row]:
    """By recipe, size band and card. Peaks are of all tasks, since one may have filled its card."""
    keys = {"recipe": task.recipe, "band": task.input_band, "card_mib": task.gpu_mem, **_PLACE}
    columns = orm.select_list(
        **keys,
        **_SUCCEEDED,
        peak_bytes=mib_in_bytes(func.max(task.gpu_peak_mem_used)),
        memory_bytes=func.max(task.peak_memory_bytes),
        runtime_seconds=func.max(task.runtime_seconds),
    )
    query = select_tasks(filters, columns).where(REPORTS_GPU, NOT_STUB, task.gpu_peak_mem_used > 0)
    return await orm.fetch_dicts(connection, query.group_by(*keys.values()))


async def runs_by_model(connection: Connection, filters: Filters) -> list[_Row]:
    """Succeeded tasks by recipe, model, count of cards and like input size."""
    like = {"size_step": orm.constant(SIZE_STEP), "gpus": orm.constant(HELD_GPUS)}
    keys = {"recipe": task.recipe, **like, **_PLACE}
    columns = orm.select_list(**keys, **_SUCCEEDED, runtime_seconds=func.sum(task.runtime_seconds))
    query = select_tasks(filters, columns).where(
        REPORTS_GPU,
        SAMPLE,
        CHARGED,
        task.gpu_name.is_not(None),
        task.runtime_seconds > 0,
        like["size_step"].is_not(None),
        like["gpus"] > 0,
    )
    return await orm.fetch_dicts(connection, query.group_by(*keys.values()))


async def card_sizes(connection: Connection, filters: Filters) -> dict[str, int]:
    """The bytes of each model that the viewer's tasks have run on, whatever the other filters."""
    seen = Filters(
        filters.workspace, only_user=filters.only_user, only_account=filters.only_account
    )
    query = select_tasks(seen, task.gpu_name, mib_in_bytes(func.min(task.gpu_mem)))
    query = query.where(REPORTS_GPU, task.gpu_name.is_not(None), task.gpu_mem > 0)
    return {row[0]: row[1] for row in await orm.execute(connection, query.group_by(task.gpu_name))}
