"""The days, months and years that summaries are kept for, and which of them are current.

Writers mark the days that they change. Readers leave out every period that touches a marked day.
Periods follow `TASKGAUGE_TIMEZONE`, but marks are UTC days, so that no writer needs that setting.
"""

from __future__ import annotations

import secrets
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal, NamedTuple

from app.model import calendar
from app.store.db.database import Connection
from app.store.read.expressions import DAY, FOREVER, UNDATED

Span = Literal["day", "month", "year"]
SPANS: tuple[Span, ...] = ("day", "month", "year")


class Period(NamedTuple):
    """`end` is not included. The current month and year end with the last day that is over."""

    span: Span
    start: datetime
    end: datetime

    def contains_any(self, sorted_days: Sequence[datetime]) -> bool:
        return bisect_left(sorted_days, day_of(self.start)) < bisect_left(sorted_days, self.end)

    def is_cut_by(self, moments: Iterable[datetime]) -> bool:
        return any(self.start < moment < self.end for moment in moments)

    def fits_calendar(self) -> bool:
        """Not if it was built in another time zone."""
        return _fits_calendar(self, calendar.zone().key)


@lru_cache(maxsize=2**13)
def _fits_calendar(period: Period, _zone: str) -> bool:
    own = period_of(period.span, period.start, FOREVER)
    return own.start == period.start and period.end <= own.end


class Cover(NamedTuple):
    """A stretch of time, as periods that have a summary and the gaps between them."""

    periods: list[Period]
    gaps: list[tuple[datetime, datetime]]


def day_of(moment: datetime) -> datetime:
    """Takes a time in UTC, or the naive one that asyncpg gives for -infinity."""
    return datetime(moment.year, moment.month, moment.day, tzinfo=UTC)


def period_of(span: Span, moment: datetime, today: datetime) -> Period:
    if moment == UNDATED:
        return Period(span, UNDATED, UNDATED + DAY)
    start, end = calendar.bounds(span, moment)
    return Period(span, start, min(end, today))


def cover(periods: Iterable[Period], start: datetime, end: datetime) -> Cover:
    """Use the longest periods that fit."""
    result = Cover([], [])
    for period in sorted(periods, key=lambda period: (period.start, period.start - period.end)):
        if start <= period.start and period.end <= end:
            if start < period.start:
                result.gaps.append((start, period.start))
            result.periods.append(period)
            start = period.end
    if start < end:
        result.gaps.append((start, end))
    return result


def first_unmarked_day() -> datetime:
    """Today has no summary yet, which spares live ingest a statement."""
    return day_of(datetime.now(UTC))


async def mark_changed(
    connection: Connection, dates: Iterable[tuple[str, datetime | None]]
) -> None:
    """Call this in the transaction that changes tasks, with each one's workspace and `dated_at`.

    Give the date from before the change as well as after. Pending and running tasks are in no
    summary, so pass None for them. Marks are only appended, so writers never wait for each other.
    """
    today = first_unmarked_day()
    days = {(workspace, day_of(moment)) for workspace, moment in dates if moment is not None}
    if past := [(workspace, day) for workspace, day in days if day < today]:
        await connection.execute(
            """
            INSERT INTO changed_day (workspace, day, id)
            SELECT workspace, day, $3::bigint
            FROM unnest($1::text[], $2::timestamptz[]) AS changed (workspace, day)
            """,
            *zip(*past, strict=True),
            secrets.randbits(63),
        )


async def changed_days(connection: Connection, workspace: str) -> list[datetime]:
    """In order."""
    rows = await connection.fetch(
        "SELECT DISTINCT day FROM changed_day WHERE workspace = $1 ORDER BY day", workspace
    )
    return [day_of(row["day"]) for row in rows]


async def stored_periods(
    connection: Connection,
    workspace: str,
    summary: str,
    window: tuple[datetime, datetime] = (UNDATED, FOREVER),
    *,
    current: bool = False,
) -> list[Period]:
    """Those that start in the window. With `current`, only where no task has changed since."""
    rows = await connection.fetch(
        """
        SELECT span, start_at, end_at,
            EXISTS (SELECT FROM changed_day WHERE workspace = $1) AS marks
        FROM summary_period WHERE workspace = $1 AND summary = $2 AND start_at BETWEEN $3 AND $4
        """,
        workspace,
        summary,
        *window,
    )
    periods = [  # -infinity comes with no zone
        Period(span, start if start.tzinfo else UNDATED, end) for span, start, end, _ in rows
    ]
    if not (current and rows and rows[0]["marks"]):
        return periods
    changed = await changed_days(connection, workspace)
    return [period for period in periods if not period.contains_any(changed)]
