"""A job's dated events, from logs and MLDAG files, sorted into its executions."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from app.sources.htcondor.events import Event

# An eviction and the hold that explains it are written within this many seconds.
_SAME_STOP = 120
_ORDER = ("submit", "execute", "size", "evict", "hold", "terminate", "abort")


@dataclass
class Execution:
    number: int = 0
    start: Event | None = None
    end: Event | None = None
    written: float | None = None  # when MLDAG first wrote of its start
    logged: list[Event] = field(default_factory=list)
    ads: list[Event] = field(default_factory=list)
    mldag: list[Event] = field(default_factory=list)  # those without a date


def executions(events: Iterable[Event]) -> list[Execution]:
    found: list[Execution] = []
    for copies in _moments(events):
        event, current = copies[0], found[-1] if found else None
        if event.kind == "execute":
            written = min((copy.written for copy in copies if copy.written), default=None)
            found.append(Execution(start=event, written=written, logged=copies))
            continue
        ran = any("peak_memory_bytes" in copy.values for copy in copies)
        if current is None and (event.kind == "terminate" or ran):  # the log starts mid-job
            found.append(current := Execution())
        if current is None or event.kind == "submit":
            continue
        if current.end is None:
            current.logged += copies
            current.end = None if event.kind == "size" else event
        elif current.end.kind != "terminate" and _gap(current.end, event) <= _SAME_STOP:
            current.logged += copies
    return found


def _gap(earlier: Event, later: Event) -> float:
    return _position(later)[0] - _position(earlier)[0]


def _moments(events: Iterable[Event]) -> list[list[Event]]:
    """Each thing that happened, in order, with every account of it. A log's comes first."""
    same: dict[tuple[Any, ...], list[Event]] = {}
    for event in events:
        if event.clock is not None:
            # Without the year, which an old log leaves to a guess.
            same.setdefault((event.kind, *time.gmtime(event.clock)[1:6]), []).append(event)
    for copies in same.values():
        copies.sort(key=lambda e: (e.year_guessed, e.order is None, e.offset is None, _position(e)))
    return sorted(same.values(), key=lambda copies: _position(copies[0]))


def _position(event: Event) -> tuple[float, float, int]:
    clock = event.order if event.order is not None else event.clock or 0
    return clock, event.written or 0, _ORDER.index(event.kind)
