"""Reading, building and dropping the rows of summaries.

Summary rows and tasks are read as one relation, so that a report is written once for both. A task
appears as a summary row of its own. Whatever has no current summary is read from the tasks: today,
changed days, the edges of a time window, and tasks that are pending or running.

A period's summary is dropped before the marks in it are, and a build reads tasks after that. So a
change is always either in the summary or still marked, wherever a process may die.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func

from app.model import calendar
from app.model.catalog import PERIODS
from app.settings import DEFAULT_WORKSPACE
from app.store.advice_config import list_queues
from app.store.db import orm
from app.store.db.database import Connection
from app.store.db.orm import Expression, Select
from app.store.read.expressions import (
    ENDED,
    HELD_SECONDS,
    OPEN,
    SECOND,
    UNDATED,
    ZERO,
    seconds_in,
    task,
)
from app.store.read.filters import Filters, conditions, first_in_each, group_column, select_tasks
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
    SPANS,
    Cover,
    Period,
    changed_days,
    cover,
    day_of,
    period_of,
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
_GAPS = orm.unnest("gap", start_at=orm.times("gap_starts"), end_at=orm.times("gap_ends"))

_CUTS = orm.unnest("cut", cut_at=orm.times("cuts"), from_at=orm.times("unread_from"))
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
    f"{LONG} AND {LENGTH_CLASS} = number::int AND dated_at < cut_at + longest * {SECOND}"
)
_IS_SHORT = sa.text(f"NOT {LONG} AND dated_at < cut_at + {LENGTHS[0]} * {SECOND}")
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
    names = tuple(dict.fromkeys([*columns, *map(group_column, group_by)]))
    workspace, window = filters.workspace, filters.window
    parts: list[Select] = []
    if summary := summary_for(filters, names, [only] if only else SUMMARIES):
        periods = await stored_periods(connection, workspace, summary.name, window, current=True)
        if cuts:
            periods = [period for period in periods if not period.is_cut_by(cuts)]
        if any(name in PERIODS for name in group_by):
            spans = SPANS[: 1 if "day" in group_by or "week" in group_by else 2]
            periods = [p for p in periods if p.span in spans and p.fits_calendar()]
        if apart:
            periods = await _unmixed(connection, workspace, summary, periods, apart)
        if (covered := cover(periods, *window)).periods:
            parts = _ended_rows(filters.timeless(), summary, covered, names)
    if not (parts and ended):
        rest = [OPEN] if parts else [ENDED] if ended else []
        tasks = select_tasks(filters, _of_task(names, only))
        parts.append(tasks.where(*rest, *(only.among if only else ())))
    return _FROM_TOTALS.add_cte(sa.union_all(*parts, *more).cte(TOTALS.name))


async def _unmixed(
    connection: Connection,
    workspace: str,
    summary: Summary,
    periods: list[Period],
    moment: datetime,
) -> list[Period]:
    """Those in which no row has work that was submitted both before a time and since."""
    later = [period for period in periods if period.end > moment]
    rows = await connection.fetch(
        """
        SELECT place
        FROM unnest($4::text[], $5::timestamptz[]) WITH ORDINALITY AS p (span, start_at, place)
        WHERE EXISTS (
            SELECT FROM summary WHERE workspace = $1 AND summary = $2 AND span = p.span
                AND dated_at = p.start_at AND first_submitted < $3 AND last_at >= $3 OFFSET 0)
        """,
        *(workspace, summary.name, moment),
        [period.span for period in later],
        [period.start for period in later],
    )
    mixed = {later[row["place"] - 1] for row in rows}
    return [period for period in periods if period not in mixed]


def _ended_rows(
    filters: Filters, summary: Summary, covered: Cover, columns: tuple[str, ...]
) -> list[Select]:
    """Queries that together give the tasks that have ended. A summary row is dated at its start."""
    parts = []
    for span in SPANS:
        if starts := [period.start for period in covered.periods if period.span == span]:
            stored = _stored_rows(filters, summary, span, columns)
            parts.append(stored.params({f"{summary.name}_{span}s": starts}))
    if covered.gaps:
        gap_starts, gap_ends = zip(*covered.gaps, strict=True)
        tasks = _tasks_in_gaps(filters, summary, columns)
        parts.append(tasks.params(gap_starts=gap_starts, gap_ends=gap_ends))
    return parts


@orm.built_once
def _stored_rows(filters: Filters, summary: Summary, span: str, columns: tuple[str, ...]) -> Select:
    row, starts = summary_table.c, orm.times(f"{summary.name}_{span}s")
    return (
        sa.select(orm.select_list(**{name: row[name] for name in columns}))
        .where(*conditions(filters, summary_table))
        .where(row.summary == summary.name, row.span == span, row.dated_at == sa.any_(starts))
    )


@orm.built_once
def _tasks_in_gaps(filters: Filters, summary: Summary, columns: tuple[str, ...]) -> Select:
    # OFFSET keeps this one index scan for each gap. No statistics tell how short the gaps are.
    tasks = select_tasks(filters, orm.ALL_COLUMNS).where(_IN_GAP, *summary.among).offset(ZERO)
    return sa.select(_of_task(columns, summary)).select_from(_GAPS, tasks.lateral("task"))


async def carried_rows(
    connection: Connection, filters: Filters, cuts: Sequence[datetime], columns: tuple[str, ...]
) -> sa.CompoundSelect[Any]:
    """What the tasks that cross each cut had held before it, dated at that cut.

    `columns` are keys, and measures of `CARRIED`. The cuts are in order, and the filters timeless.
    """
    months, window = [], (cuts[0], cuts[-1])
    if summary_for(filters, columns, [CARRIED]):
        found = await stored_periods(
            connection, filters.workspace, CARRIED.name, window, current=True
        )
        months = [month for month in found if month.start in cuts]
    stored = _ended_rows(filters, CARRIED, Cover(months, []), ("dated_at", *columns))
    unread = {cut: cut for cut in cuts} | {month.start: month.end for month in months}
    return sa.union_all(*stored, crossing_tasks(filters, unread, _before_cut(columns)))


def crossing_tasks(
    filters: Filters, cuts: Mapping[datetime, datetime], columns: Expression
) -> Select:
    """Tasks with each cut that they cross, if they ended no earlier than the time given for it."""
    return _crossing_tasks(filters, columns).params(cuts=[*cuts], unread_from=[*cuts.values()])


@orm.built_once
def _crossing_tasks(filters: Filters, columns: Expression) -> Select:
    crossing = select_tasks(filters, _WITH_SHARE).where(_CROSSES)
    # OFFSET keeps one index scan for each cut and class.
    in_class = crossing.where(_IN_CLASS).offset(ZERO).lateral("long")
    long: Select = sa.select(_LONG_TASK).select_from(_CLASSES, in_class)
    tasks = sa.union_all(crossing.where(_IS_SHORT).offset(ZERO), long).lateral("task")
    return sa.select(columns).select_from(_CUTS, tasks)


@orm.built_once
def _before_cut(columns: tuple[str, ...]) -> Expression:
    share = sa.column("share", DOUBLE)
    values = {
        name: OF_TASK[name] * share if name in MEASURES else OF_TASK[name] for name in columns
    }
    return orm.select_list(dated_at=_CUT, **values)


@orm.built_once
def _of_task(columns: tuple[str, ...], summary: Summary | None) -> Expression:
    values = OF_TASK
    if summary and summary.fit_class is not None:
        values = OF_TASK | {"fit_class": summary.fit_class}
    return orm.select_list(**{name: values[name] for name in columns})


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


async def has_undated(connection: Connection, workspace: str) -> bool:
    query = "SELECT true FROM task WHERE workspace = $1 AND dated_at = '-infinity' LIMIT 1"
    return bool(await connection.fetchval(query, workspace))


async def days_with_tasks(connection: Connection, workspace: str, today: datetime) -> list[Period]:
    """Those before today, in order."""
    firsts = first_in_each(Filters(workspace), "day", calendar.zone().key)
    dates = [row["value"] for row in await orm.execute(connection, firsts)]
    dates += [UNDATED] if await has_undated(connection, workspace) else []
    return sorted({period_of("day", date, today) for date in dates if date < today})


async def wanted_summaries(connection: Connection, workspace: str) -> list[Summary]:
    """In the order in which to build them."""
    return [*BUILD_ORDER, fit_classes(*await list_queues(connection, workspace)).summary]


async def drop_changed(connection: Connection, workspace: str) -> None:
    """Drop every period in which a day is marked, those marks, and summaries no longer wanted."""
    wanted = await wanted_summaries(connection, workspace)
    # They would miss the marks from now on, and be wrong if the same queues came back.
    await drop_all(connection, workspace, but=wanted)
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


async def drop_all(connection: Connection, workspace: str, but: Sequence[Summary] = ()) -> None:
    dropped = await connection.fetch(
        "DELETE FROM summary_period WHERE workspace = $1 AND summary <> ALL($2) RETURNING summary",
        workspace,
        [summary.name for summary in but],
    )
    for name in {row[0] for row in dropped}:
        statement = "DELETE FROM summary WHERE workspace = $1 AND summary = $2"
        await connection.execute(statement, workspace, name)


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
    current = await stored_periods(connection, everything.workspace, source.name, current=True)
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
