"""Where days, weeks, months and years begin. The zone is `TASKGAUGE_TIMEZONE`, for the process."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

_zone = ZoneInfo("UTC")


def use_zone(name: str) -> None:
    global _zone
    _zone = ZoneInfo(name)


def zone() -> ZoneInfo:
    return _zone


def bounds(period: str, moment: datetime) -> tuple[datetime, datetime]:
    """The start of the period that holds a moment, and the start of the next, both in UTC."""
    first = moment.astimezone(_zone).date()
    if period == "year":
        first = first.replace(month=1, day=1)
        after = first.replace(year=first.year + 1)
    elif period == "month":
        first = first.replace(day=1)
        after = (first + timedelta(days=31)).replace(day=1)
    elif period == "week":
        first -= timedelta(days=first.weekday())
        after = first + timedelta(days=7)
    else:
        after = first + timedelta(days=1)
    start, end = (datetime.combine(day, time(), _zone).astimezone(UTC) for day in (first, after))
    return start, end


def named_bounds(period: str, name: str) -> tuple[datetime, datetime]:
    """Of a month such as `2026-12`, or of the day or week of `2026-12-01`."""
    day = datetime.strptime(name, "%Y-%m" if period == "month" else "%Y-%m-%d").replace(
        tzinfo=_zone
    )
    return bounds(period, day)


def starts_between(period: str, after: datetime, before: datetime) -> Iterator[datetime]:
    while (after := bounds(period, after)[1]) < before:
        yield after
