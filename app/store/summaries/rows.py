"""Summary rows and tasks as one relation, so that a report is written once for both.

A task appears as a summary row of its own. Whatever has no current summary is read from the tasks:
today, changed days, the edges of a time window, and tasks that are pending or running.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from app.settings import DEFAULT_WORKSPACE
from app.store.advice_config import list_queues
from app.store.db.database import Connection
from app.store.read.filters import Filters, Parameters, group_column, where
from app.store.summaries import definitions
from app.store.summaries.definitions import (
    BUILD_ORDER,
    DERIVED_KEYS,
    PIPELINE_DAYS,
    SUMMARIES,
    SUMS,
    Measures,
    Summary,
    fits_summary,
    limits_of,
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
    day_of,
)

OPEN = "status IN ('pending', 'running')"  # as in the index task_open
ENDED = f"({OPEN}) IS NOT TRUE"


def summary_for(
    filters: Filters,
    columns: Iterable[str],
    measures: Measures,
    among: Sequence[Summary] = SUMMARIES,
) -> Summary | None:
    """The smallest summary that can answer, if any can."""
    keys = (filters.columns() | set(columns)) - {"dated_at"}
    fitting = (s for s in among if keys <= set(s.keys) and measures.keys() <= s.measures.keys())
    return next(fitting, None)


async def summary_rows(
    connection: Connection,
    filters: Filters,
    parameters: Parameters,
    keys: Collection[str] = (),
    group_by: Sequence[str] = (),
    measures: Measures = SUMS,
    *,
    only: Summary | None = None,
    apart: datetime | None = None,
) -> str:
    """SQL for a FROM clause, with `keys`, `measures` and the columns that `group_by` reads.

    The connection must hold one snapshot, as `Database.reading` does. `only` is for a summary
    with keys of its own. With `apart`, no row mixes work submitted before that time and since.
    """
    keys = list(dict.fromkeys([*keys, *map(group_column, group_by)]))
    selected = _of_task(keys, measures, only.own_keys if only else {})
    from_tasks = f"SELECT {selected} FROM task WHERE {where(filters, parameters)}"
    if summary := summary_for(filters, keys, measures, [only] if only else SUMMARIES):
        by_day = "day" in group_by or "week" in group_by
        spans = SPANS[: 1 if by_day else 2 if "month" in group_by else 3]
        periods = await current_periods(connection, filters.workspace, summary)
        if apart:
            mixed = await _mixed_periods(connection, filters.workspace, summary, apart)
            periods = [period for period in periods if period[:2] not in mixed]
        covered = cover((period for period in periods if period.span in spans), *_window(filters))
        if covered.periods:
            parts = ended_rows(filters, parameters, summary, covered, keys, measures)
            parts.append(f"{from_tasks} AND {OPEN}")
            return f"({' UNION ALL '.join(parts)}) totals"
    return f"({from_tasks}) totals"


async def stored_periods(connection: Connection, workspace: str, summary: Summary) -> list[Period]:
    rows = await connection.fetch(
        "SELECT span, start_at, end_at FROM summary_period WHERE workspace = $1 AND summary = $2",
        workspace,
        summary.name,
    )
    return [Period(span, day_of(start), end) for span, start, end in rows]


async def current_periods(connection: Connection, workspace: str, summary: Summary) -> list[Period]:
    """Those in which no task has changed since they were summarised."""
    periods = await stored_periods(connection, workspace, summary)
    changed = await changed_days(connection, workspace) if periods else []
    return [period for period in periods if not period.contains_any(changed)]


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
    return {(span, day_of(start)) for span, start in rows}


def ended_rows(
    filters: Filters,
    parameters: Parameters,
    summary: Summary,
    covered: Cover,
    keys: Collection[str],
    measures: Measures,
) -> list[str]:
    """SELECT statements for the tasks that have ended. A summary row is dated at its start."""
    add, parts = parameters.add, []
    timeless = replace(filters, since=None, until=None, undated=False)
    columns = ", ".join(f'"{name}"' for name in (*keys, *measures))
    for span in SPANS:
        if starts := [period.start for period in covered.periods if period.span == span]:
            parts.append(f"""
                SELECT {columns} FROM summary WHERE {where(timeless, parameters, summary=True)}
                    AND summary = '{summary.name}' AND span = '{span}'
                    AND dated_at = ANY({add(starts)}::timestamptz[])
            """)
    if covered.gaps:
        lows, highs = (f"{add(side)}::timestamptz[]" for side in zip(*covered.gaps, strict=True))
        # ORDER BY leads the planner to an index by date, even with no statistics to go by.
        parts.append(f"""
            SELECT {_of_task(keys, measures, summary.own_keys)}
            FROM unnest({lows}, {highs}) AS gap (start_at, end_at), LATERAL (
                SELECT * FROM task WHERE {where(timeless, parameters)} AND {ENDED}
                    AND dated_at >= start_at AND dated_at < end_at
                ORDER BY dated_at OFFSET 0
            ) task
        """)
    return parts


def _of_task(keys: Collection[str], measures: Measures, own_keys: Mapping[str, str]) -> str:
    derived = {**DERIVED_KEYS, **own_keys}
    columns = {name: derived.get(name, f'"{name}"') for name in keys}
    columns |= {name: measure.of_task for name, measure in measures.items()}
    return ", ".join(f'{expression} AS "{name}"' for name, expression in columns.items())


def _window(filters: Filters) -> tuple[datetime, datetime]:
    if filters.undated:
        return UNDATED, UNDATED + DAY
    earliest = UNDATED + DAY if filters.windowed else UNDATED
    return max(filters.since or earliest, earliest), filters.until or FOREVER


_LOCK = 0x73756D6D  # "summ"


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
    """Those before today, in order, with one index probe each."""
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
    return [*BUILD_ORDER, fits_summary(limits_of(await list_queues(connection, workspace)))]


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
        periods = await stored_periods(connection, workspace, summary)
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
    done = await stored_periods(connection, workspace, summary)  # by another replica meanwhile
    if not (periods := [p for p in periods if p not in done and not p.contains_any(changed)]):
        return
    await drop(connection, workspace, summary, periods)
    span = periods[0].span
    source = summary.source if summary.source and span != "year" else summary
    spans = SPANS[: SPANS.index(span) + 1]
    finer = [p for p in await current_periods(connection, workspace, source) if p.span in spans]
    covered = Cover([], [])
    for period in periods:
        own = cover(finer, period.start, period.end)
        covered = Cover(covered.periods + own.periods, covered.gaps + own.gaps)

    parameters = Parameters()
    keys, measures = ("dated_at", *summary.keys), summary.measures
    parts = ended_rows(Filters(workspace), parameters, source, covered, keys, measures)
    names = ", ".join(f'"{key}"' for key in summary.keys)
    combined, stored = [], []
    for name, (_, _, combine) in measures.items():
        merged = combine == "merge"
        aggregate = f"string_agg({name}, '')" if merged else f"{combine}({name})"
        combined.append(f"{aggregate} AS {name}")
        stored.append(definitions.compacted(name) if merged else name)
    await connection.execute(
        f"""
        INSERT INTO summary (workspace, summary, span, dated_at, number, {names},
            {", ".join(measures)})
        SELECT {parameters.add(workspace)}::text, '{summary.name}', '{span}', start_at,
            row_number() OVER (), {names}, {", ".join(stored)}
        FROM (
            SELECT date_trunc('{span}', dated_at, 'UTC') AS start_at, {names}, {", ".join(combined)}
            FROM ({" UNION ALL ".join(parts)}) totals GROUP BY 1, {names}
        ) grouped
        """,
        *parameters,
    )
    await connection.executemany(
        "INSERT INTO summary_period (workspace, summary, span, start_at, end_at) "
        "VALUES ($1, $2, $3, $4, $5)",
        [(workspace, summary.name, *period) for period in periods],
    )


async def find_unmarked(connection: Connection, workspace: str, period: Period) -> list[datetime]:
    """The days whose tasks were changed without a mark, by an earlier release or by hand."""
    rows = await connection.fetch(
        f"""
        SELECT day FROM (
            SELECT date_trunc('day', dated_at, 'UTC') AS day, count(*) AS tasks,
                max(changed_at) AS changed
            FROM task WHERE workspace = $1 AND dated_at >= $2 AND dated_at < $3
                AND duplicate_of IS NULL AND {ENDED}
            GROUP BY 1
        ) counted FULL JOIN (
            SELECT dated_at AS day, sum(tasks) AS tasks, max(changed) AS changed FROM summary
            WHERE workspace = $1 AND summary = '{PIPELINE_DAYS.name}' AND span = 'day'
                AND dated_at >= $2 AND dated_at < $3
            GROUP BY 1
        ) summarised USING (day)
        WHERE (counted.tasks, counted.changed)
            IS DISTINCT FROM (summarised.tasks, summarised.changed)
        """,
        workspace,
        period.start,
        period.end,
    )
    return [day_of(row[0]) for row in rows]
