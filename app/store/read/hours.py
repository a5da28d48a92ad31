"""Reserved and used hours in the period that they were held, each allocation counted once.

A summary has each task whole, at its end. So wherever a report cuts time (the ends of its window, a
new month, new prices), what the tasks that cross the cut had held gives two more rows: one takes
those hours away from just after the cut, and the other adds them just before it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func

from app.model import calendar, catalog
from app.model.prices import Hours
from app.model.savings import Attempts, Request
from app.model.task import CLOCK_TOLERANCE, EARLIEST
from app.store.db import orm
from app.store.db.database import Connection
from app.store.db.orm import Expression, Select
from app.store.read.expressions import (
    CHARGED,
    DATED,
    GPU_ASSUMED,
    HELD_SECONDS,
    KILLED,
    NOT_STUB,
    RESERVED,
    SUCCEEDED,
    UNFINISHED,
    seconds_in,
    task,
)
from app.store.read.filters import Filters, group_column, group_values, grouped, select_tasks
from app.store.summaries.definitions import (
    CARRIED,
    HOUR_MEASURES,
    MEASURES,
    OF_TASK,
    REQUEST_KEYS,
    SAVINGS,
)
from app.store.summaries.periods import FOREVER, UNDATED
from app.store.summaries.rows import carried_rows, crossing_tasks, summary_rows, total
from app.store.tables import DOUBLE, INTEGER, TIME

_AMOUNTS = CARRIED.measures  # these are shared out; a task counts where it ended
_ZERO: Expression = sa.literal_column("0")
_SECOND: Expression = sa.literal_column("interval '1 second'")

_SIDES = sa.text("(VALUES (1, interval '1 us'), (-1, interval '0')) AS side (sign, earlier)")
_MOVED_TO: Expression = sa.literal_column("dated_at - earlier", TIME)
_SIGN = sa.column("sign", INTEGER)
_FIRST_PRICES = orm.constant(sa.cast(0, INTEGER))

_PIECE_START = func.greatest(task.started_at, sa.column("start_at"))
# The sender's clock may be ahead of ours, but nothing is known of a time that is yet to come.
_PIECE_END = func.least(task.alive_at, task.changed_at, sa.column("end_at"))
_IN_PIECE = orm.constant(_PIECE_START < _PIECE_END)
_PIECE_HOURS = seconds_in(_PIECE_END - _PIECE_START) / 3600


async def held_rows(
    connection: Connection,
    filters: Filters,
    columns: Sequence[str],
    group_by: Sequence[str] = (),
    price_dates: Sequence[datetime] = (),
) -> Select:
    """As `summary_rows`, for what is charged. No row mixes hours from either side of a date."""
    names = ("dated_at", "stub", "charged", *columns, *map(group_column, group_by))
    names = tuple(dict.fromkeys(names))
    since, until = filters.since or UNDATED, filters.until or FOREVER
    inner = {*price_dates, *await _period_starts(connection, filters, group_by)}
    edges = [since, *sorted(cut for cut in inner if since < cut < until), until]
    timeless = replace(filters, since=None, until=None)

    more = [_unfinished_rows(timeless, names, edges)]
    if since < until and (cuts := [edge for edge in edges if UNDATED < edge < FOREVER]):
        own, sums, keys = _carried_columns(names)
        carried = (await carried_rows(connection, timeless, cuts, own)).subquery("carried")
        added_up = sa.select(sums).select_from(carried).group_by(keys).subquery("added_up")
        moved = sa.select(_moved(names)).select_from(added_up, _SIDES)
        more.append(moved.where(since <= _MOVED_TO, until > _MOVED_TO))
    rows = await summary_rows(
        connection, filters, names, group_by, ended=True, cuts=price_dates, more=more
    )
    return rows.where(total.charged, NOT_STUB)


def price_index(price_dates: Sequence[datetime]) -> Expression:
    """Which of a history's lists of prices a row has."""
    if not price_dates:
        return _FIRST_PRICES
    return func.width_bucket(total.dated_at, orm.array(price_dates, TIME))


@lru_cache(maxsize=256)
def _carried_columns(names: tuple[str, ...]) -> tuple[tuple[str, ...], Expression, Expression]:
    """Those to read, their sums, and the keys to group by."""
    keys = [name for name in names if name not in (*MEASURES, "dated_at")]
    sums = {name: func.sum(total[name]) for name in names if name in _AMOUNTS}
    groups: dict[str, Expression] = {name: sa.column(name) for name in ("dated_at", *keys)}
    group_by: Expression = sa.literal_column(", ".join(map(orm.sql, groups.values())))
    return (*keys, *sums), orm.select_list(**groups, **sums), group_by


@lru_cache(maxsize=256)
def _moved(names: tuple[str, ...]) -> Expression:
    values = {name: _ZERO if name in MEASURES else sa.column(name) for name in names}
    values |= {name: sa.column(name, DOUBLE) * _SIGN for name in names if name in _AMOUNTS}
    return orm.select_list(**values | {"dated_at": _MOVED_TO})


def _unfinished_rows(filters: Filters, names: tuple[str, ...], edges: list[datetime]) -> Select:
    """A row for each task with no known end, and each stretch between edges in which it ran."""
    stretches = orm.unnest(
        "stretch", start_at=orm.array(edges[:-1], TIME), end_at=orm.array(edges[1:], TIME)
    )
    tasks = select_tasks(filters, _piece(names)).select_from(task.id.table, stretches)
    return tasks.where(UNFINISHED, _IN_PIECE)


@lru_cache(maxsize=256)
def _piece(names: tuple[str, ...]) -> Expression:
    hours = {f"{unit}_hours": amount * _PIECE_HOURS for unit, amount in RESERVED.items()}
    hours["gpu_hours_assumed"] = sa.case((GPU_ASSUMED, _PIECE_HOURS))
    values = {name: _ZERO if name in MEASURES else OF_TASK[name] for name in names}
    unknown = sa.cast(sa.null(), DOUBLE)
    values |= {name: hours.get(name, unknown) for name in names if name in _AMOUNTS}
    return orm.select_list(**values | {"dated_at": _PIECE_START})


async def _period_starts(
    connection: Connection, filters: Filters, group_by: Sequence[str]
) -> list[datetime]:
    if not (periods := [name for name in catalog.PERIODS if name in group_by]):
        return []
    end = min(filters.until or FOREVER, datetime.now(UTC) + CLOCK_TOLERANCE)
    start = max(filters.since or UNDATED, await _first_start(connection, filters), EARLIEST)
    if start >= end:
        return []
    return [cut for period in periods for cut in calendar.starts_between(period, start, end)]


async def _first_start(connection: Connection, filters: Filters) -> datetime:
    """When anything was first held in the workspace. What began before the first end crosses it."""
    everything = Filters(filters.workspace)
    ends = select_tasks(everything, func.min(task.dated_at)).where(DATED)
    starts = [select_tasks(everything, func.min(task.started_at)).where(UNFINISHED, CHARGED)]
    if first_end := await connection.fetchval(*orm.arguments(ends)):
        start = orm.constant(task.dated_at - HELD_SECONDS * _SECOND)
        starts.append(crossing_tasks(everything, {first_end: first_end}, func.min(start)))
    found = [first_end, *[await connection.fetchval(*orm.arguments(query)) for query in starts]]
    return min(filter(None, found), default=FOREVER)


# The sums that usage and savings are worked out from.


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
