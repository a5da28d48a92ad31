"""Which of a job number's events belong to one schedd's job, and to which of its executions."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from datetime import datetime, timedelta
from operator import itemgetter

import msgspec

from app.model.units import EPOCH
from app.sources.htcondor.events import Event, Naming
from app.sources.htcondor.timeline import Execution

_QUARTER_HOUR = 900  # every time zone is a multiple of this
_WIDEST_ZONE = 14 * 3600
_JITTER = 3
_FIRST = itemgetter(0)
_FURTHEST_APART = 60 * 86400  # sites remove held jobs after about a month


def by_schedd(events: list[Event]) -> dict[str, list[Event]]:
    """A job number is unique only within a schedd, which not every source names, or names alike."""
    groups: defaultdict[str, list[Event]] = defaultdict(list)
    for event in events:
        groups[event.schedd[1] if event.schedd else ""].append(event)
    nameless = groups.pop("", [])
    jobs: dict[str, list[Event]] = {}
    submitted: dict[str, float] = {}
    for name in sorted(
        groups, key=lambda name: (-max(e.schedd or (0,) for e in groups[name])[0], name)
    ):
        moment = submit_time(groups[name])
        twins = (other for other in submitted if zone_between(moment, submitted[other]) is not None)
        # Two ads that name different schedds are different jobs, whenever they were submitted.
        certain = all(event.schedd and event.schedd[0] == Naming.AD for event in groups[name])
        twin = next((other for other in twins if not certain or _is_forced(jobs[other])), name)
        jobs.setdefault(twin, []).extend(groups[name])
        if moment is not None and twin == name:
            submitted[name] = moment
    if nameless:
        gap, name = min(((_apart(nameless, jobs[name]), name) for name in jobs), default=(0, ""))
        jobs.setdefault(name if gap <= _FURTHEST_APART else "", []).extend(nameless)
    return jobs


def _is_forced(events: list[Event]) -> bool:
    return any(event.schedd and event.schedd[0] == Naming.FORCED for event in events)


def _apart(these: list[Event], those: list[Event]) -> float:
    def moments(events: list[Event]) -> list[float]:
        times = [_seconds(e, name) for e in events for name in ("submitted_at", "finished_at")]
        return list(filter(None, times + [e.clock for e in events if not e.year_guessed]))

    a, b = moments(these), moments(those)
    return max(0, min(a) - max(b), min(b) - max(a)) if a and b else _FURTHEST_APART


def attach_ads(found: list[Execution], ads: list[Event]) -> list[int | None]:
    """Number the executions. A log may lack its beginning, so an ad's count holds where it can."""
    zones: list[int | None] = []
    by_second: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # clock and number
    for number, execution in enumerate(found, 1):
        execution.number = number
        if execution.start and execution.start.clock:
            by_second[execution.start.clock % _QUARTER_HOUR].append((execution.start.clock, number))
    for starts in by_second.values():
        starts.sort()
    unmatched = []
    for ad in ads:
        began = _seconds(ad, "started_at")
        seconds = range(int(began) - _JITTER, int(began) + _JITTER + 1) if began else ()
        matches = [
            (number != ad.execution, abs(offset), number, offset)
            for second in seconds
            for clock, number in _within_a_zone(by_second.get(second % _QUARTER_HOUR, []), second)
            if (offset := zone_between(clock, began)) is not None
        ]
        if matches:
            *_, number, offset = min(matches)
            found[number - 1].ads.append(ad)
            zones.append(offset)
        else:
            unmatched.append(ad)
    number = 0
    for execution in found:
        number = execution.number = max([number + 1, *(ad.execution or 0 for ad in execution.ads)])
    numbered = {execution.number: execution for execution in found}
    last = max([1, *numbered, *(ad.execution or 0 for ad in unmatched)])
    for ad in sorted(unmatched, key=lambda ad: ad.execution is None):
        number = ad.execution or last
        if number not in numbered:
            found.append(numbered.setdefault(number, Execution(number)))
        numbered[number].ads.append(ad)
    return zones


def _within_a_zone(starts: list[tuple[int, int]], moment: int) -> list[tuple[int, int]]:
    first = bisect_left(starts, moment - _WIDEST_ZONE, key=_FIRST)
    return starts[first : bisect_right(starts, moment + _WIDEST_ZONE, key=_FIRST)]


def attach_mldag_events(found: list[Execution], events: list[Event], zone: int | None) -> None:
    """Give MLDAG's undated events to executions, by when they were written."""
    undated = sorted(
        (event for event in events if event.kind in ("assigned", "usage", "result")),
        key=lambda event: event.written or 0,
    )
    if not found:
        starts = {event.written for event in undated if event.kind == "assigned"}
        ended = any(e.kind == "usage" or e.values.get("status") == "succeeded" for e in undated)
        for number, start in enumerate(sorted(starts, key=lambda w: w or 0) or [None] * ended, 1):
            found.append(Execution(number, written=start))
    if not found or not undated:
        return
    written = sorted(((e.written, e) for e in found if e.written is not None), key=_FIRST)
    dated = ((moment, e) for e in found if (moment := _began(e, zone)) is not None)
    began = written or sorted(dated, key=_FIRST)
    by_machine: defaultdict[str | None, list[tuple[float, Execution]]] = defaultdict(list)
    for pair in () if written else began:
        by_machine[_machine(pair[1])].append(pair)
    seen: set[bytes] = set()
    for event in undated:
        target = found[-1]
        if event.kind == "assigned" and began and (moment := event.written):
            machine = event.values.get("machine")
            candidates = (by_machine.get(machine) if machine else None) or began
            index = bisect_left(candidates, moment, key=_FIRST)
            nearby = candidates[max(0, index - 1) : index + 1]
            target = min(nearby, key=lambda pair: abs(pair[0] - moment))[1]
        elif event.kind == "usage":
            if (values := msgspec.json.encode(event.values, order="sorted")) in seen:
                continue  # written again when the monitor reread its log
            seen.add(values)
            index = bisect_right(written, event.written or math.inf, key=_FIRST)
            before = written[index - 1][1] if index else None
            if before and (before.end is None or before.end.kind == "terminate"):
                target = before
        target.mldag.insert(0 if event.kind == "result" else len(target.mldag), event)


def _machine(execution: Execution) -> str | None:
    named = (event.values.get("machine") for event in (*execution.logged, *execution.ads))
    return next(filter(None, named), None)


def _began(execution: Execution, zone: int | None) -> float | None:
    if execution.start:
        return utc(execution.start, zone).timestamp()
    return next(filter(None, (_seconds(ad, "started_at") for ad in execution.ads)), None)


def _seconds(event: Event, name: str) -> float | None:
    text = event.values.get(name)
    return datetime.fromisoformat(text).timestamp() if text else None


def submit_time(events: list[Event]) -> float | None:
    moments = (e.clock if e.kind == "submit" else _seconds(e, "submitted_at") for e in events)
    return next(filter(None, moments), None)


def zone_between(clock: float | None, moment: float | None) -> int | None:
    """The offset of a zone in which a wall clock shows that moment, if there is one."""
    if clock is None or moment is None:
        return None
    offset = round((clock - moment) / _QUARTER_HOUR) * _QUARTER_HOUR
    return (
        offset if abs(offset) <= _WIDEST_ZONE and abs(clock - moment - offset) <= _JITTER else None
    )


def utc(event: Event, zone: int | None) -> datetime:
    offset = event.offset if event.offset is not None else zone or 0
    return EPOCH + timedelta(seconds=(event.clock or 0) - offset)
