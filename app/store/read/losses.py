"""What each user's work left unused, or lost to kills, in the tasks that ended in a period."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import func

from app.model.findings import Example, Kind, Loss
from app.model.prices import Hours, PriceHistory, sum_known
from app.store.db import orm
from app.store.db.database import Connection
from app.store.db.orm import Expression, Select
from app.store.read import expressions as of
from app.store.read.expressions import GPU_USES, RESERVED_HOURS, SUCCEEDED, USED_HOURS, task
from app.store.read.filters import Filters, select_tasks
from app.store.tables import DOUBLE, TIME


class _Fault(NamedTuple):
    request: Expression
    among: Expression  # the tasks that could have it
    has: Expression
    hours: Mapping[str, Expression]
    used: Expression = sa.cast(sa.null(), DOUBLE)


def _unused(unit: str, request: Expression, held: Expression, used: Expression) -> _Fault:
    # Use on several nodes may be one node's, and asking for less frees nothing of a whole node.
    telling = (func.coalesce(task.node_count, 1) == 1) & (held <= 2 * request)
    hours = {unit: func.greatest(RESERVED_HOURS[unit] - USED_HOURS[unit], 0)}
    return _Fault(request, SUCCEEDED & telling & used.is_not(None), sa.true(), hours, used)


# A request that advice set is not the user's to change.
_MEMORY = sa.case((task.original_memory_bytes.is_(None), task.requested_memory_bytes))
_CPUS = sa.case((task.original_cpus.is_(None), task.requested_cpus))
_TIME = sa.case((task.original_runtime_seconds.is_(None), task.requested_runtime_seconds))
_FAULTS: dict[Kind, _Fault] = {
    "memory": _unused("gib", _MEMORY, of.HELD_BYTES, task.peak_memory_bytes),
    "cores": _unused("core", _CPUS, of.HELD_CPUS, task.cpu_cores),
    "gpu": _Fault(
        of.HELD_GPUS,
        GPU_USES["idle"] | GPU_USES["busy"],
        GPU_USES["idle"],
        {"gpu": RESERVED_HOURS["gpu"]},
    ),
    "memory_kills": _Fault(_MEMORY, sa.true(), of.OUT_OF_MEMORY, RESERVED_HOURS),
    "time_kills": _Fault(_TIME, sa.true(), task.status == "timed_out", RESERVED_HOURS),
}

# As in advice: the numbers in a process's name, or in a recipe's parameters, are not sample ids.
_HAS_IDS = task.pipeline.is_(None) & of.NOT_A_RUNNERS
_HAS_IDS &= task.family_stated | (task.family == task.recipe)
_WORK = (
    task.user,
    task.pipeline,
    orm.constant(sa.case((_HAS_IDS, of.NAME_PATTERN), else_=task.recipe)),
)
_LATEST_FIRST = (
    func.coalesce(task.attempt, 1),
    func.coalesce(task.submitted_at, task.dated_at).desc(),
    task.id,
)
_EXAMPLE = {name: task[name] for name in ("id", "recipe", "source", "executor")}
_EXAMPLE |= {name: task[name] for name in ("node_count", "ntasks")} | {"job_id": task.native_id}
_EXAMPLE |= {n: task[f"requested_{n}"] for n in ("memory_bytes", "cpus", "runtime_seconds")}
_PLACE = {"queue": task.queue, "gpu_model": of.PRICED_GPU, "qos": task.qos}


async def read_losses(
    connection: Connection, filters: Filters, prices: PriceHistory | None
) -> list[Loss]:
    losses = []
    for kind, fault in _FAULTS.items():
        parts = defaultdict(list)
        for part in await orm.execute(connection, _parts(filters, fault, prices)):
            parts[part["user"], part["pipeline"], part["name"]].append(part)
        losses += [_loss(kind, own, prices) for own in parts.values()]
    return [loss for loss in losses if loss.tasks]


def _parts(filters: Filters, fault: _Fault, prices: PriceHistory | None) -> Select:
    """A row for each piece of work and price: its sums, beside its worst task.

    Only tasks with the work's latest request count, so what the user has mended is left out.
    """
    hours = {unit: sa.case((fault.has, amount)) for unit, amount in fault.hours.items()}
    columns = {
        **dict(zip(("user", "pipeline", "name"), _WORK, strict=True)),
        **_EXAMPLE,
        **_PLACE,
        **hours,
        "request": fault.request,
        "latest": func.first_value(fault.request).over(partition_by=_WORK, order_by=_LATEST_FIRST),
        "counts": fault.among,
        "has": fault.has,
        # Of failed tasks too, which needed at least that much.
        "used": func.max(fault.used).over(partition_by=(*_WORK, fault.request)),
        "weight": func.coalesce(*hours.values(), sa.case((fault.has, 0.0), else_=-1.0)),
        "prices": func.width_bucket(
            task.dated_at, orm.array(prices.changes if prices else [], TIME)
        ),
    }
    ended = select_tasks(filters, *(value.label(name) for name, value in columns.items()))
    ended = ended.where(of.CHARGED, of.ENDED, of.NOT_STUB, task.user != "", task.recipe != "")
    row = ended.subquery().c
    keys = [row[name] for name in ("user", "pipeline", "name", "prices", *_PLACE)]
    sums = {
        "tasks": func.count().filter(row.has),
        "among": func.count(),
        "most_used": func.max(row.used),
        **{unit: func.sum(row[unit]) for unit in hours},
    }
    return (
        sa.select(*keys, *(row[name] for name in (*_EXAMPLE, "request", "weight")))
        .add_columns(*(value.over(partition_by=keys).label(name) for name, value in sums.items()))
        .where(row.counts, row.request > 0, row.request == row.latest)
        .distinct(*keys)
        .order_by(*keys, row.weight.desc(), row.id)
    )


def _loss(kind: Kind, parts: list[Any], prices: PriceHistory | None) -> Loss:
    worst = max(parts, key=lambda part: part["weight"])
    hours = [Hours(*map(part.get, Hours._fields)) for part in parts]
    costs = [
        prices.lists[part["prices"]].cost(own, **{name: part[name] for name in _PLACE})
        for part, own in zip(parts, hours, strict=True)
        if prices
    ]
    return Loss(
        kind=kind,
        **{name: worst[name] for name in ("user", "pipeline", "name", "request")},
        tasks=sum(part["tasks"] for part in parts),
        among=sum(part["among"] for part in parts),
        most_used=max((p["most_used"] for p in parts if p["most_used"] is not None), default=None),
        hours=Hours(*map(sum_known, zip(*hours, strict=True))),
        cost=sum_known(costs),
        example=Example(**{name: worst[name] for name in _EXAMPLE}),
    )
