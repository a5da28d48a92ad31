"""Reserved and used hours in the period that they were held, each allocation counted once.

A summary has each task whole, at its end. So wherever a report cuts time (the ends of its window, a
new month, new prices), what the tasks that cross the cut had held gives two more rows: one takes
those hours away from just after the cut, and the other adds them just before it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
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
from app.store.read import expressions as of
from app.store.read.expressions import FOREVER, KILLED, NOT_STUB, RESERVED, UNDATED, ZERO, task
from app.store.read.filters import (
    Filters,
    first_in_each,
    group_column,
    group_values,
    grouped,
    select_tasks,
)
from app.store.summaries.definitions import (
    CARRIED,
    HOUR_MEASURES,
    MEASURES,
    OF_TASK,
    REQUEST_KEYS,
    SAVINGS,
)
from app.store.summaries.rows import carried_rows, crossing_tasks, summary_rows, total
from app.store.tables import DOUBLE, INTEGER, TIME

_AMOUNTS = CARRIED.measures  # these are shared out; a task counts where it ended

_SIDES = sa.text("(VALUES (1, interval '1 us'), (-1, interval '0')) AS side (sign, earlier)")
_MOVED_TO: Expression = sa.literal_column("dated_at - earlier", TIME)
_STAYS = (sa.bindparam("since") <= _MOVED_TO) & (sa.bindparam("until") > _MOVED_TO)
_SIGN = sa.column("sign", INTEGER)
_FIRST_PRICES = orm.constant(sa.cast(0, INTEGER))

# The sender's clock may be ahead of ours, but nothing is known of a time that is yet to come.
_LAST_ALIVE = func.least(task.alive_at, task.changed_at, type_=TIME)
_STRETCHES = orm.unnest("stretch", start_at=orm.times("starts"), end_at=orm.times("ends"))
_PIECE_START = func.greatest(task.started_at, sa.column("start_at"))
_PIECE_END = func.least(_LAST_ALIVE, sa.column("end_at"))
_PIECE_HOURS = of.seconds_in(_PIECE_END - _PIECE_START) / of.double(3600)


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
    timeless = filters.timeless()

    more = [_unfinished_rows(timeless, names).params(starts=edges[:-1], ends=edges[1:])]
    if since < until and (cuts := [edge for edge in edges if UNDATED < edge < FOREVER]):
        own, sums, moved = _carried_columns(names)
        added_up = sums.select_from(
            (await carried_rows(connection, timeless, cuts, own)).subquery()
        )
        more.append(moved.select_from(added_up.subquery(), _SIDES).params(since=since, until=until))
    rows = await summary_rows(
        connection, filters, names, group_by, ended=True, cuts=price_dates, more=more
    )
    return rows.where(total.charged, NOT_STUB)


def price_index(price_dates: Sequence[datetime]) -> Expression:
    """Which of a history's lists of prices a row has."""
    if not price_dates:
        return _FIRST_PRICES
    return func.width_bucket(total.dated_at, orm.array(price_dates, TIME))


@orm.built_once
def _carried_columns(names: tuple[str, ...]) -> tuple[tuple[str, ...], Select, Select]:
    """Those to read, how to add them up, and the two rows that each sum gives."""
    keys = [name for name in names if name not in (*MEASURES, "dated_at")]
    sums = {name: func.sum(total[name]) for name in names if name in _AMOUNTS}
    groups: dict[str, Expression] = {name: sa.column(name) for name in ("dated_at", *keys)}
    added_up = sa.select(orm.select_list(**groups, **sums)).group_by(*groups.values())
    values = {name: ZERO if name in MEASURES else sa.column(name) for name in names}
    values |= {name: sa.column(name, DOUBLE) * _SIGN for name in sums}
    moved = sa.select(orm.select_list(**values | {"dated_at": _MOVED_TO})).where(_STAYS)
    return (*keys, *sums), added_up, moved


@orm.built_once
def _unfinished_rows(filters: Filters, names: tuple[str, ...]) -> Select:
    """A row for each task with no known end, and each stretch between edges in which it ran."""
    hours = {f"{unit}_hours": amount * _PIECE_HOURS for unit, amount in RESERVED.items()}
    hours["gpu_hours_assumed"] = sa.case((of.GPU_ASSUMED, _PIECE_HOURS))
    values = {name: ZERO if name in MEASURES else OF_TASK[name] for name in names}
    unknown = sa.cast(sa.null(), DOUBLE)
    values |= {name: hours.get(name, unknown) for name in names if name in _AMOUNTS}
    tasks = select_tasks(filters, orm.select_list(**values | {"dated_at": _PIECE_START}))
    in_piece = orm.constant(_PIECE_START < _PIECE_END)
    return tasks.select_from(task.id.table, _STRETCHES).where(of.UNFINISHED, in_piece)


async def _period_starts(
    connection: Connection, filters: Filters, group_by: Sequence[str]
) -> list[datetime]:
    if not (periods := [name for name in catalog.PERIODS if name in group_by]):
        return []
    first = min(await months_held(connection, filters.workspace), default=FOREVER)
    start = max(filters.since or UNDATED, first)
    end = min(filters.until or FOREVER, datetime.now(UTC) + CLOCK_TOLERANCE)
    if start >= end:
        return []
    return [cut for period in periods for cut in calendar.starts_between(period, start, end)]


async def months_held(connection: Connection, workspace: str) -> set[datetime]:
    """The starts of the months that have a bill, in a time that does not grow with the tasks.

    Where a month has hours and no task's end, a task is unfinished or crosses into a later month.
    """
    zone = calendar.zone().key
    firsts = first_in_each(Filters(workspace, subset="charged"), "month", zone)
    ends = dict(calendar.bounds("month", row[0]) for row in await orm.execute(connection, firsts))
    months, after_gaps = set(ends), frozenset(ends.keys() - ends.values())
    for first, last in await orm.execute(connection, _spans_held(workspace, after_gaps, zone)):
        start, _ = calendar.bounds("month", max(first, EARLIEST))
        months |= {start, *calendar.starts_between("month", start, last)}
    return months


@orm.built_once
def _spans_held(workspace: str, cuts: frozenset[datetime], zone: str) -> sa.CompoundSelect[Any]:
    """From when to when tasks ran: those that cross each cut, and unfinished ones by month."""
    everything, cut = Filters(workspace), sa.column("cut_at", TIME)
    began = func.min(task.dated_at - of.HELD_SECONDS * of.SECOND)
    crossing = crossing_tasks(everything, {at: at for at in cuts}, orm.constant(began))
    unfinished = select_tasks(everything, func.min(task.started_at), func.max(_LAST_ALIVE))
    unfinished = unfinished.where(of.UNFINISHED, task.started_at < _LAST_ALIVE)
    month = func.date_trunc("month", func.timezone(zone, task.started_at))
    return sa.union_all(
        crossing.add_columns(cut).where(of.CHARGED, NOT_STUB).group_by(cut),
        unfinished.where(of.CHARGED, NOT_STUB).group_by(month),
    )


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

_OUTCOME = orm.constant(sa.case((of.SUCCEEDED, "succeeded"), (KILLED, "killed"), else_="other"))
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


async def count_charged(
    connection: Connection, filters: Filters, group_by: Sequence[str]
) -> list[dict[str, Any]]:
    """The rows of `query_hours` with only their `tasks`, which is much quicker."""
    rows = await held_rows(connection, filters, ["tasks"], group_by)
    query = grouped(rows.add_columns(FIGURES["tasks"].label("tasks")), group_by)
    return named_rows(await orm.execute(connection, query), group_by, ["tasks"])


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
    asked, own = row["asked_bytes"], row["original_memory_bytes"]
    return Attempts(
        recipe=row["recipe"],
        after=row["after"],
        outcome=row["outcome"],
        tasks=row["tasks"],
        request=Request(
            row["asked_cpus"], asked and asked / 2**30, row["asked_gpus"], row["asked_seconds"]
        ),
        hours=row["hours"],
        held=Hours(row["core"], row["gib"], row["gpu"] or 0.0),
        original=Request(
            row["original_cpus"], own and own / 2**30, None, row["original_runtime_seconds"]
        ),
        retry=row["retry"],
        pipeline=row["pipeline"],
        size=row["size"],
        queue=row["queue"],
        gpu_model=row["gpu_model"],
        qos=row["qos"],
        price_index=row["price_index"],
    )
