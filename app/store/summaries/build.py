"""Building and dropping summaries. Each function is one step, in the caller's transaction.

A period's summary is dropped before the marks in it are, and a build reads tasks after that. So a
change is always either in the summary or still marked, wherever a process may die.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime

from app.settings import DEFAULT_WORKSPACE
from app.store.advice_config import list_queues
from app.store.db.database import Connection
from app.store.read.filters import Filters, Parameters
from app.store.read.fit_classes import limits_of
from app.store.summaries import histogram
from app.store.summaries.changes import changed_days
from app.store.summaries.definitions import BUILD_ORDER, PIPELINE_DAYS, Summary, fits_summary
from app.store.summaries.periods import SPANS, Cover, Period, cover, day_of
from app.store.summaries.rows import ENDED, current_periods, ended_rows, stored_periods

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
        stored.append(histogram.compacted(name) if merged else name)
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
