"""Reading, building and dropping the rows of summaries.

Summary rows and tasks are read as one relation, so that a report is written once for both. A task
appears as a summary row of its own. Whatever has no current summary is read from the tasks: today,
changed days, the edges of a time window, and tasks that are pending or running.

A period's summary is dropped before the marks in it are, and a build reads tasks after that. So a
change is always either in the summary or still marked, wherever a process may die.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func

from app.model.catalog import PERIODS
from app.settings import DEFAULT_WORKSPACE
from app.store.advice_config import list_queues
from app.store.db import orm
from app.store.db.database import Connection
from app.store.db.orm import Expression, Select
from app.store.read.expressions import ENDED, HELD_SECONDS, OPEN, seconds_in, task
from app.store.read.filters import Filters, conditions, group_column, select_tasks
from app.store.summaries.definitions import (
    BUILD_ORDER,
    CARRIED,
    MEASURES,
    OF_TASK,
    SUMMARIES,
    Summary,
    compacted,
    fit_classes,
    merged,
)
from app.store.summaries.periods import (
    DAY,
    FOREVER,
    SPANS,
    UNDATED,
    Cover,
    Period,
    changed_days,
    cover,
    current_periods,
    day_of,
    stored_periods,
)
from app.store.tables import DOUBLE, LENGTH_CLASS, LENGTHS, LONG, TIME, summary_table

# What `summary_rows` selects from. It has only the columns that were asked for.
TOTALS = summary_table.to_metadata(sa.MetaData(), name="totals")
total = TOTALS.c

_LOCK = 0x73756D6D  # "summ"
_FROM_TOTALS = sa.select().select_from(TOTALS)
_IN_GAP = orm.constant(
    ENDED & (task.dated_at >= sa.column("start_at")) & (task.dated_at < sa.column("end_at"))
)
_ZERO: Expression = sa.literal_column("0")
_SECOND: Expression = sa.literal_column("interval '1 second'")
_STORED = dict(summary_table.c.items())

_CUT = sa.column("cut_at", TIME)
_AFTER_CUT = seconds_in(task.dated_at - _CUT)
_CROSSES = orm.constant(
    ENDED
    & task.finished_at.is_not(None)
    & (task.dated_at >= sa.column("from_at"))
    & (HELD_SECONDS > _AFTER_CUT)
)
# A task that crosses a cut ends no later after it than the longest of its class is long.
_CLASSES = sa.text(f"unnest(ARRAY{list(LENGTHS[1:])}) WITH ORDINALITY AS class (longest, number)")
_IN_CLASS = sa.text(
    f"{LONG} AND {LENGTH_CLASS} = number::int AND dated_at < cut_at + longest * {_SECOND}"
)
_IS_SHORT = sa.text(f"NOT {LONG} AND dated_at < cut_at + {LENGTHS[0]} * {_SECOND}")
_WITH_SHARE: Expression = sa.literal_column(f"*, {orm.sql(1 - _AFTER_CUT / HELD_SECONDS)} AS share")
_LONG_TASK: Expression = sa.literal_column("long.*")


def count_where(condition: Expression, measure: Expression = total.tasks) -> Expression:
    return func.coalesce(func.sum(measure).filter(condition), 0)


def sum_where(condition: Expression, amount: Expression) -> Expression:
    """0 where there is no such task, and null where there are some but none has the figures."""
    return sa.case((func.bool_or(condition), func.sum(amount).filter(condition)), else_=0)


def summary_for(
    filters: Filters, columns: Iterable[str], among: Sequence[Summary] = SUMMARIES
) -> Summary | None:
    """The smallest summary that can answer, if any can."""
    needed = filters.columns().union(columns)
    return next((s for s in among if needed <= {"dated_at", *s.keys, *s.measures}), None)


async def summary_rows(
    connection: Connection,
    filters: Filters,
    columns: Iterable[str],
    group_by: Sequence[str] = (),
    *,
    ended: bool = False,
    only: Summary | None = None,
    apart: datetime | None = None,
    cuts: Sequence[datetime] = (),
    more: Sequence[Select] = (),
) -> Select:
    """A query on `TOTALS` to add columns to, which may read `columns` and group by `group_by`.

    The connection must hold one snapshot, as `Database.reading` does. `ended` leaves out pending
    and running tasks. `only` is for a summary of fit classes. With `apart`, no row mixes work
    submitted before that time and since, and no row mixes dates from either side of one of the
    `cuts`. `more` are rows to add to the others.
    """
    columns = list(dict.fromkeys([*columns, *map(group_column, group_by)]))
    parts: list[Select] = []
    if summary := summary_for(filters, columns, [only] if only else SUMMARIES):
        by_day = "day" in group_by or "week" in group_by
        spans = SPANS[: 1 if by_day else 2 if "month" in group_by else 3]
        periods = await current_periods(connection, filters.workspace, summary.name)
        periods = [period for period in periods if not period.is_cut_by(cuts)]
        if any(name in PERIODS for name in group_by):
            periods = [period for period in periods if period.fits_calendar()]
        if apart:
            mixed = await _mixed_periods(connection, filters.workspace, summary, apart)
            periods = [period for period in periods if (period.span, period.start) not in mixed]
        covered = cover((period for period in periods if period.span in spans), *_window(filters))
        if covered.periods:
            parts = _ended_rows(filters, summary, covered, columns)
    if not (parts and ended):
        rest = [OPEN] if parts else [ENDED] if ended else []
        parts.append(select_tasks(filters, _of_task(columns, only)).where(*rest))
    return _FROM_TOTALS.add_cte(sa.union_all(*parts, *more).cte(TOTALS.name))


async def _mixed_periods(
    connection: Connection, workspace: str, summary: Summary, moment: datetime
) -> set[tuple[str, datetime]]:
    rows = await connection.fetch(
        """
        SELECT DISTINCT span, dated_at FROM summary
        WHERE workspace = $1 AND summary = $2 AND first_submitted < $3 AND last_at >= $3
        """,
        workspace,
        summary.name,
        moment,
    )
    return {(row["span"], row["dated_at"].replace(tzinfo=UTC)) for row in rows}


def _ended_rows(
    filters: Filters, summary: Summary, covered: Cover, columns: Sequence[str]
) -> list[Select]:
    """Queries that together give the tasks that have ended. A summary row is dated at its start."""
    timeless = replace(filters, since=None, until=None, undated=False)
    row, parts = summary_table.c, []
    stored = sa.select(orm.select_list(**{name: _STORED[name] for name in columns}))
    stored = stored.where(
        *conditions(timeless, summary_table), orm.equals(row.summary, summary.name)
    )
    for span in SPANS:
        if starts := [period.start for period in covered.periods if period.span == span]:
            in_periods = row.dated_at == sa.any_(orm.array(starts, TIME))
            parts.append(stored.where(orm.equals(row.span, span), in_periods))
    if covered.gaps:
        lows, highs = (orm.array(side, TIME) for side in zip(*covered.gaps, strict=True))
        gaps = orm.unnest("gap", start_at=lows, end_at=highs)
        # OFFSET keeps this one index scan for each gap. No statistics tell how short the gaps are.
        in_gap = select_tasks(timeless, orm.ALL_COLUMNS).where(_IN_GAP).offset(_ZERO)
        tasks = in_gap.lateral("task")
        parts.append(sa.select(_of_task(columns, summary)).select_from(gaps, tasks))
    return parts


async def carried_rows(
    connection: Connection, filters: Filters, cuts: Sequence[datetime], columns: tuple[str, ...]
) -> sa.CompoundSelect[Any]:
    """What the tasks that cross each cut had held before it, dated at that cut.

    `columns` are keys, and measures of `CARRIED`. The filters have no window.
    """
    ends, stored = {}, []
    if summary_for(filters, columns, [CARRIED]):
        periods = await current_periods(connection, filters.workspace, CARRIED.name)
        if ends := {period.start: period.end for period in periods if period.start in cuts}:
            months = Cover([Period("month", *bounds) for bounds in ends.items()], [])
            stored = _ended_rows(filters, CARRIED, months, ("dated_at", *columns))
    unread = {cut: ends.get(cut, cut) for cut in cuts}
    return sa.union_all(*stored, crossing_tasks(filters, unread, _before_cut(columns)))


def crossing_tasks(
    filters: Filters, cuts: Mapping[datetime, datetime], columns: Expression
) -> Select:
    """Tasks with each cut that they cross, if they ended no earlier than the time given for it."""
    crossing = select_tasks(filters, _WITH_SHARE).where(_CROSSES)
    # OFFSET keeps one index scan for each cut and class.
    in_class = crossing.where(_IN_CLASS).offset(_ZERO).lateral("long")
    long: Select = sa.select(_LONG_TASK).select_from(_CLASSES, in_class)
    tasks = sa.union_all(crossing.where(_IS_SHORT).offset(_ZERO), long).lateral("task")
    times = {"cut_at": orm.array([*cuts], TIME), "from_at": orm.array([*cuts.values()], TIME)}
    return sa.select(columns).select_from(orm.unnest("cut", **times), tasks)


@lru_cache(maxsize=256)
def _before_cut(columns: tuple[str, ...]) -> Expression:
    share = sa.column("share", DOUBLE)
    values = {
        name: OF_TASK[name] * share if name in MEASURES else OF_TASK[name] for name in columns
    }
    return orm.select_list(dated_at=_CUT, **values)


def _of_task(columns: Sequence[str], summary: Summary | None) -> Expression:
    values = OF_TASK
    if summary and summary.fit_class is not None:
        values = OF_TASK | {"fit_class": summary.fit_class}
    return orm.select_list(**{name: values[name] for name in columns})


def _window(filters: Filters) -> tuple[datetime, datetime]:
    if filters.undated:
        return UNDATED, UNDATED + DAY
    earliest = UNDATED + DAY if filters.windowed else UNDATED
    return max(filters.since or earliest, earliest), filters.until or FOREVER


async def lock(connection: Connection, workspace: str) -> bool:
    """Every change to summaries needs this. False if another replica holds it."""
    locked: bool = await connection.fetchval(
        "SELECT pg_try_advisory_xact_lock($1, hashtext($2))", _LOCK, workspace
    )
    return locked


async def database_time(connection: Connection) -> datetime:
    now: datetime = await connection.fetchval("SELECT now()")
    return now


async def list_workspaces(connection: Connection) -> set[str]:
    rows = await connection.fetch("SELECT DISTINCT workspace FROM last_ingest")
    return {DEFAULT_WORKSPACE, *(row[0] for row in rows)}


async def changed_workspaces(connection: Connection) -> set[str]:
    return {row[0] for row in await connection.fetch("SELECT DISTINCT workspace FROM changed_day")}


async def is_worth_summarising(connection: Connection, workspace: str, fewest_tasks: int) -> bool:
    """Whether it has that many tasks, or has been summarised before."""
    worth: bool = await connection.fetchval(
        """
        SELECT EXISTS (SELECT FROM summary_period WHERE workspace = $1)
            OR EXISTS (SELECT FROM task WHERE workspace = $1 OFFSET $2)
        """,
        workspace,
        fewest_tasks - 1,
    )
    return worth


async def days_with_tasks(
    connection: Connection, workspace: str, today: datetime
) -> list[datetime]:
    """UTC days before today, in order, with one index probe each."""
    first = "SELECT date_trunc('day', dated_at, 'UTC') FROM task WHERE workspace = $1"
    order = "AND dated_at < $2 ORDER BY dated_at LIMIT 1"
    # After -infinity comes -infinity again, which the second test on the day skips.
    rows = await connection.fetch(
        f"""
        WITH RECURSIVE days (day) AS (
            ({first} {order}) UNION ALL
            SELECT ({first} AND dated_at >= day + interval '24 hours' AND dated_at > day {order})
            FROM days WHERE day IS NOT NULL
        ) SELECT day FROM days WHERE day IS NOT NULL
        """,
        workspace,
        today,
    )
    return [day_of(row[0]) for row in rows]


async def wanted_summaries(connection: Connection, workspace: str) -> list[Summary]:
    """In the order in which to build them."""
    return [*BUILD_ORDER, fit_classes(*await list_queues(connection, workspace)).summary]


async def drop_changed(connection: Connection, workspace: str) -> None:
    """Drop every period in which a day is marked, those marks, and summaries no longer wanted."""
    wanted = await wanted_summaries(connection, workspace)
    await _drop_others(connection, workspace, wanted)
    marks = await connection.fetch(
        """
        WITH taken AS (DELETE FROM changed_day WHERE workspace = $1 RETURNING day)
        SELECT DISTINCT day FROM taken ORDER BY day
        """,
        workspace,
    )
    days = [day_of(row[0]) for row in marks]
    for summary in wanted if days else ():
        periods = await stored_periods(connection, workspace, summary.name)
        await drop(connection, workspace, summary, [p for p in periods if p.contains_any(days)])


async def _drop_others(connection: Connection, workspace: str, wanted: list[Summary]) -> None:
    """They would miss the marks from now on, and be wrong if the same queues came back."""
    dropped = await connection.fetch(
        "DELETE FROM summary_period WHERE workspace = $1 AND summary <> ALL($2) RETURNING summary",
        workspace,
        [summary.name for summary in wanted],
    )
    for name in {row[0] for row in dropped}:
        statement = "DELETE FROM summary WHERE workspace = $1 AND summary = $2"
        await connection.execute(statement, workspace, name)


async def drop_all(connection: Connection, workspace: str) -> None:
    for table in ("summary_period", "summary"):
        await connection.execute(f"DELETE FROM {table} WHERE workspace = $1", workspace)


async def drop(
    connection: Connection, workspace: str, summary: Summary, periods: Iterable[Period]
) -> None:
    keys = [(workspace, summary.name, period.span, period.start) for period in periods]
    for table, start in (("summary_period", "start_at"), ("summary", "dated_at")) if keys else ():
        await connection.executemany(
            f"""
            DELETE FROM {table} WHERE workspace = $1 AND summary = $2 AND span = $3 AND {start} = $4
            """,
            keys,
        )


async def build(
    connection: Connection, workspace: str, summary: Summary, periods: Sequence[Period]
) -> None:
    """Summarise some days, or one month or year, from finer summaries where there are any."""
    changed = await changed_days(connection, workspace)
    done = await stored_periods(connection, workspace, summary.name)  # by another replica
    if not (periods := [p for p in periods if p not in done and not p.contains_any(changed)]):
        return
    await drop(connection, workspace, summary, periods)
    rows = await _rows_to_add_up(connection, Filters(workspace), summary, periods)
    await orm.execute(connection, _insert(workspace, summary, periods, rows))
    await connection.executemany(
        "INSERT INTO summary_period (workspace, summary, span, start_at, end_at) "
        "VALUES ($1, $2, $3, $4, $5)",
        [(workspace, summary.name, *period) for period in periods],
    )


async def _rows_to_add_up(
    connection: Connection, everything: Filters, summary: Summary, periods: Sequence[Period]
) -> sa.Subquery:
    columns, (span, start, end) = (*summary.keys, *summary.measures), periods[0]
    if summary is CARRIED:
        tasks = crossing_tasks(everything, {start: start}, _before_cut(columns))
        return tasks.where(sa.column("dated_at", TIME) < end).subquery()
    source = summary.source if summary.source and span != "year" else summary
    current = await current_periods(connection, everything.workspace, source.name)
    finer = [period for period in current if SPANS.index(period.span) <= SPANS.index(span)]
    covered = Cover([], [])
    for period in periods:
        own = cover(finer, period.start, period.end)
        covered = Cover(covered.periods + own.periods, covered.gaps + own.gaps)
    return sa.union_all(
        *_ended_rows(everything, source, covered, ("dated_at", *columns))
    ).subquery()


def _insert(
    workspace: str, summary: Summary, periods: Sequence[Period], rows: sa.Subquery
) -> sa.Insert:
    starts = orm.array(sorted(period.start for period in periods), TIME)
    start = sa.Grouping(starts)[func.width_bucket(sa.column("dated_at"), starts)]
    keys: list[Expression] = [sa.column(key) for key in summary.keys]
    sums = [MEASURES[name].combine(sa.column(name)).label(name) for name in summary.measures]
    query = sa.select(start.label("dated_at"), *keys, *sums).select_from(rows)
    groups = query.group_by(start, *keys).subquery()
    values: dict[str, Expression] = {
        "workspace": sa.literal(workspace),
        "summary": sa.literal(summary.name),
        "span": sa.literal(periods[0].span),
        "number": func.row_number().over(),
        **dict(groups.c.items()),
        **{name: compacted(name) for name in summary.measures if MEASURES[name].combine is merged},
    }
    return sa.insert(summary_table).from_select(list(values), sa.select(*values.values()))
