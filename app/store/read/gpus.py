"""GPUs that running tasks leave idle, and what each recipe did on each model of card."""

from __future__ import annotations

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
    REPORTS_GPU,
    RESERVED_HOURS,
    SAMPLE,
    WORK,
    mib_in_bytes,
    task,
)
from app.store.read.filters import Filters, conditions, select_tasks
from app.store.summaries.definitions import CARDS, OF_TASK
from app.store.summaries.rows import count_where, summary_rows, total

SILENCE = timedelta(minutes=15)

_Row = dict[str, Any]

# A sender that does not count its idle cards is judged by its figures since the start.
_IDLE_GPUS = func.coalesce(task.idle_gpus, sa.case((GPU_USES["idle"], HELD_GPUS)))
_IDLE_SINCE = func.coalesce(task.idle_since, task.started_at, task.received_at)
# A node's clock may be ahead, and an imported file may be old.
_IS_HEARD = task.alive_at.is_not(None) | task.import_id.is_(None)
_HEARD_AT = orm.constant(sa.case((_IS_HEARD, func.least(task.alive_at, task.changed_at))))
# Idle cards stay so only as long as figures come, even if the scheduler still lists the job.
_MEASURED_AT = sa.case((task.idle_gpus.is_not(None) & task.alive_at.is_not(None), task.interim_at))
_HOLDS_IDLE = orm.constant(OPEN & NOT_STUB & (task.status == "running") & (_IDLE_GPUS > 0))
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
    chosen = (c for c in conditions(filters.timeless()) if c is not WORK)
    query = sa.select(_IDLE, recipe.label("recipe"))
    query = query.where(*chosen, _HOLDS_IDLE, now - SILENCE < _HEARD_AT)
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


_PLACE = ("recipe", "queue", "priced_gpu", "qos")
_CARD = {name: total[name] for name in _PLACE}
_CARD |= {"gpu_model": total.gpu_name, "band": total.input_band, "card_mib": total.gpu_mem}
_PEAKS = orm.select_list(
    **_CARD,
    tasks=count_where(SAMPLE),
    gpu_hours=func.sum(total.gpu_hours).filter(SAMPLE, total.charged),
    peak_bytes=mib_in_bytes(func.max(total.max_gpu_peak)),
    memory_bytes=func.max(total.max_peak),
    runtime_seconds=func.max(total.max_runtime),
)
_LIKE_RUNS = {name: orm.constant(OF_TASK[name]) for name in (*_PLACE, "size_step")}
_LIKE_RUNS |= {"gpu_model": task.gpu_name, "gpus": orm.constant(HELD_GPUS)}
_RUN_SUMS = orm.select_list(
    **_LIKE_RUNS,
    **{f"{unit}_hours": func.sum(one) for unit, one in RESERVED_HOURS.items()},
    tasks=func.count(),
    runtime_seconds=func.sum(task.runtime_seconds),
)


async def peaks_by_card(connection: Connection, filters: Filters) -> list[_Row]:
    """By recipe, size band and card. Peaks are of all tasks, since one may have filled its card."""
    rows = await summary_rows(connection, filters, (*CARDS.keys, *CARDS.measures), only=CARDS)
    query = rows.add_columns(_PEAKS).where(NOT_STUB).group_by(*_CARD.values())
    return await orm.fetch_dicts(connection, query)


async def runs_by_model(connection: Connection, filters: Filters) -> list[_Row]:
    """Succeeded tasks by recipe, model, count of cards and like input size."""
    query = select_tasks(filters, _RUN_SUMS).where(REPORTS_GPU, SAMPLE, CHARGED)
    query = query.where(task.gpu_name.is_not(None), task.runtime_seconds > 0)
    query = query.where(_LIKE_RUNS["size_step"].is_not(None), _LIKE_RUNS["gpus"] > 0)
    return await orm.fetch_dicts(connection, query.group_by(*_LIKE_RUNS.values()))


async def card_sizes(connection: Connection, filters: Filters) -> dict[str, int]:
    """The bytes of each model that the viewer's tasks have run on, whatever the other filters."""
    query = select_tasks(filters.whole_view(), task.gpu_name, mib_in_bytes(func.min(task.gpu_mem)))
    query = query.where(REPORTS_GPU, task.gpu_name.is_not(None), task.gpu_mem > 0)
    return {row[0]: row[1] for row in await orm.execute(connection, query.group_by(task.gpu_name))}
