"""Summary rows and tasks as one relation, so that a report is written once for both.

A task appears as a summary row of its own. Whatever has no current summary is read from the tasks:
today, changed days, the edges of a time window, and tasks that are pending or running.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from app.store.db.database import Connection
from app.store.read.filters import Filters, Parameters, where
from app.store.read.groups import group_column
from app.store.summaries.changes import changed_days
from app.store.summaries.definitions import DERIVED_KEYS, SUMMARIES, SUMS, Measures, Summary
from app.store.summaries.periods import DAY, FOREVER, SPANS, UNDATED, Cover, Period, cover, day_of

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
