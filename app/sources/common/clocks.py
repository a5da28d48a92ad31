"""Local times in the hour that repeats when daylight saving ends, which name two moments."""

from __future__ import annotations

import re
from datetime import UTC, datetime, tzinfo
from itertools import product
from typing import Any

_EPOCH_OR_NONE = re.compile(r"\d{9,}[\d.]*|0?")
_OFFSET = re.compile(r":.*(?:Z|[+-]\d\d:?\d\d)$")


def is_local_time(text: str) -> bool:
    """Whether a cell holds a time that means nothing without a zone."""
    return not (_EPOCH_OR_NONE.fullmatch(text) or _OFFSET.search(text[:64]))


def settle_clock_change(values: dict[str, Any], zone: tzinfo, elapsed: float | None) -> None:
    """Choose the start and finish that follow the submission and lie `elapsed` seconds apart.

    Times come here as the earlier of their two moments, and stay so where both fit equally.
    """
    start, end = values.get("started_at"), values.get("finished_at")
    if not start:
        return
    starts, ends = _readings(start, zone), _readings(end, zone) if end else [None]
    if len(starts) == len(ends) == 1:
        return
    earliest = values.get("submitted_at") or start

    def misfit(pair: tuple[datetime, datetime | None]) -> tuple[bool, float]:
        span = (pair[1] - pair[0]).total_seconds() if pair[1] else 0
        return pair[0] < earliest or span < 0, abs(span - elapsed) if elapsed else 0

    values["started_at"], end = min(product(starts, ends), key=misfit)
    if end:
        values["finished_at"] = end


def _readings(moment: datetime, zone: tzinfo) -> list[datetime]:
    if not 1 < moment.year < 9999:
        return [moment]
    later = moment.astimezone(zone).replace(fold=1).astimezone(UTC)
    return [moment] if later == moment else [moment, later]
