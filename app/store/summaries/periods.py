"""The UTC days, months and years that summaries are kept for."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

Span = Literal["day", "month", "year"]
SPANS: tuple[Span, ...] = ("day", "month", "year")

DAY = timedelta(days=1)
# asyncpg turns these into -infinity and infinity. Undated tasks form a day of their own.
UNDATED = datetime.min.replace(tzinfo=UTC)
FOREVER = datetime.max.replace(tzinfo=UTC)


class Period(NamedTuple):
    """`end` is not included. The current month and year end with the last day that is over."""

    span: Span
    start: datetime
    end: datetime

    def contains_any(self, sorted_days: Sequence[datetime]) -> bool:
        return bisect_left(sorted_days, self.start) < bisect_left(sorted_days, self.end)


class Cover(NamedTuple):
    """A stretch of time, as periods that have a summary and the gaps between them."""

    periods: list[Period]
    gaps: list[tuple[datetime, datetime]]


def day_of(moment: datetime) -> datetime:
    """Takes a time in UTC, or the naive one that asyncpg gives for -infinity."""
    return datetime(moment.year, moment.month, moment.day, tzinfo=UTC)


def period_of(span: Span, day: datetime, today: datetime) -> Period:
    if span == "day":
        return Period(span, day, day + DAY)
    if span == "month":
        start = day.replace(day=1)
        return Period(span, start, min((start + 31 * DAY).replace(day=1), today))
    start = day.replace(month=1, day=1)
    return Period(span, start, min(start.replace(year=day.year + 1), today))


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
