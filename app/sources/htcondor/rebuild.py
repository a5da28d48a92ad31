"""From all the events that name one cluster and proc to that job's attempts.

This is a pure function of the set of events, so the order of uploads cannot matter.
"""

from __future__ import annotations

import math
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from app.model import peaks
from app.model.reports import Sender
from app.model.task import MIB, OPEN_STATUSES, SLOTS, STATUSES, Rank, Task, has_ended
from app.model.units import EPOCH
from app.sources.common.fields import build_task, infer_ending, rough
from app.sources.common.options import UNNAMED
from app.sources.htcondor.events import Event, Naming, confirm, leave_out_suspension, run_seconds

# What any one source says of these holds for every attempt.
_JOB_FIELDS = (
    *("user", "submitted_at", "pipeline", "arguments", "labels", "input_bytes", "input_bases"),
    *("account", "requested_cpus", "requested_gpus", "requested_runtime_seconds"),
    "original_memory_bytes",
)
_SHARED = {"ranks", *(name for slot in _JOB_FIELDS for name in SLOTS.get(slot, (slot,)))}
_encode = msgspec.json.Encoder(order="sorted").encode

Values = dict[str, Any]


class Rebuilt(NamedTuple):
    attempts: list[tuple[Task, Sender]]
    refused: set[Sender]  # users' tokens, for events of a job that is not theirs


def rebuild(cluster: int, proc: int, sent: Iterable[tuple[Event, Sender]]) -> Rebuilt:
    """The attempts as each kind of sender tells them, given also all that better ones said.

    The events are in order of arrival, which matters only where two users claim a job.
    """
    distinct: dict[bytes, tuple[Event, Sender]] = {}
    for event, sender in sent:
        if (text := _encode(event)) not in distinct or sender.standing > distinct[text][1].standing:
            distinct[text] = event, sender
    sender_of = {id(event): sender for event, sender in distinct.values()}
    ordered = [distinct[text][0] for text in sorted(distinct)]
    result, jobs = Rebuilt([], set()), _by_schedd(ordered)
    if foreign := [e for own in jobs.values() for e in _foreign(own, sender_of)]:
        result.refused.update(sender_of.pop(id(event)) for event in foreign)
        jobs = _by_schedd([event for event in ordered if id(event) in sender_of])
    for schedd, own in sorted(jobs.items()):
        key, native_id = f"htcondor:{schedd}:{cluster}.{proc}", f"{cluster}.{proc}"
        kinds = {sender_of[id(event)].standing: sender_of[id(event)] for event in own}
        for standing, sender in sorted(kinds.items()):
            heard = _newest([e for e in own if sender_of[id(e)].standing >= standing])
            result.attempts.extend((task, sender) for task in _attempts(key, native_id, heard))
    return result


def _foreign(events: list[Event], sender_of: dict[int, Sender]) -> list[Event]:
    """Events that a user's token sent about a job that is not that user's."""
    unbound = [event for event in events if not sender_of[id(event)].user]
    if unbound:
        named = ((sender_of[id(e)].standing, e.values.get("user")) for e in unbound)
        owner = max((claim for claim in named if claim[1]), default=(0, None))[1]
    else:
        own = set(map(id, events))
        owner = next(sender.user for key, sender in sender_of.items() if key in own)
    return [event for event in events if sender_of[id(event)].user not in (None, owner)]


def _newest(events: list[Event]) -> list[Event]:
    """Where a newer reader has read a record again, it replaces what an older one made of it."""
    if len({event.version for event in events}) < 2:
        return events
    newest: dict[tuple[Any, ...], int] = {}
    for event in events:
        newest[_record(event)] = max(event.version, newest.get(_record(event), 0))
    return [event for event in events if event.version == newest[_record(event)]]


def _record(event: Event) -> tuple[Any, ...]:
    """What tells apart the ads and log entries of one job, whichever reader read them."""
    times = (event.values.get(name) for name in ("submitted_at", "started_at", "finished_at"))
    return event.kind, event.execution, event.clock, event.written, *times


def _attempts(key: str, native_id: str, events: list[Event]) -> list[Task]:
    ads = [event for event in events if event.kind == "ad"]
    found = _executions(events)
    submits = [event for event in events if event.kind == "submit" and event.clock]
    submit = min(submits, key=lambda e: (e.year_guessed, e.offset is None), default=None)
    zones = [_zone_between(submit.clock if submit else None, _submit_time(ads))]
    zones += _attach_ads(found, [ad for ad in ads if ad.execution != 0])
    zone = next((offset for offset in zones if offset is not None), None)
    found.sort(key=lambda execution: execution.number)
    _attach_mldag_events(found, events, zone)

    job = _job_values(events, submit, zone) | {"native_id": native_id}
    shared = _combine([{k: v for k, v in e.values.items() if k in _SHARED} for e in events])
    if not found:
        sources = [_never_ran(events, zone), *(ad.values for ad in ads), job, shared]
        return [_task(f"{key}:1", sources)]
    tasks = []
    for execution in found:
        # A later ad knows more than an earlier one; an open one has not seen the end.
        own = sorted((ad.values for ad in execution.ads), key=_how_late, reverse=True)
        undated = [event.values for event in execution.mldag]
        sources = [_logged(execution, zone), *own, *undated]
        sources += [job | {"attempt": execution.number}, shared]
        sources.append(_inferred(execution, sources, last=execution is found[-1]))
        tasks.append(task := _task(f"{key}:{execution.number}", sources))
        task.alive_at = None if has_ended(task) else _last_seen(execution, task, zone)
        _explain_stop(task, execution)
    return tasks


def _last_seen(execution: Execution, task: Task, zone: int | None) -> datetime | None:
    moments = [task.started_at, *(_utc(event, zone) for event in execution.logged)]
    asked = filter(None, (_seconds(ad, "alive_at") for ad in execution.ads))
    moments += (EPOCH + timedelta(seconds=seconds) for seconds in asked)
    return max(filter(None, moments), default=None)


def _explain_stop(task: Task, execution: Execution) -> None:
    """Decide on what a policy suspected, now that the figures of all sources are known."""
    if task.status not in ("failed", "cancelled"):
        return
    events = (*execution.logged, *execution.ads, *execution.mldag)
    suspicions = sorted({event.suspicion for event in events if event.suspicion})
    if statuses := list(filter(None, (confirm(each, task) for each in suspicions))):
        task.status, task.status_inferred = max(statuses, key=STATUSES.index), False
    else:
        infer_ending(task, from_scheduler=True)


def _how_late(values: Values) -> tuple[bool, int]:
    return values.get("status") not in OPEN_STATUSES, values.get("peak_memory_bytes", 0)


def _dated(zone: int | None, **moments: Event | None) -> Values:
    """Times from a wall clock rank below an ad's, which are true UTC."""
    values: Values = {name: _utc(event, zone) for name, event in moments.items() if event}
    return values | {"ranks": rough(*values)}


def _job_values(events: list[Event], submit: Event | None, zone: int | None) -> Values:
    naming, recipe = max((e.recipe for e in events if e.recipe), default=(None, UNNAMED))
    values = _dated(zone, submitted_at=submit)
    rank = Rank.EXACT if (naming or 0) >= Naming.AD else Rank.ROUNDED
    values["ranks"]["recipe"] = Rank.INFERRED if naming is None else rank
    return values | {
        "source": "htcondor",
        "executor": "condor",
        "recipe": recipe,
        "name": max((event.node for event in events if event.node), default=None),
        "run": max((event.run for event in events if event.run), default=None),
    }


def _never_ran(events: list[Event], zone: int | None) -> Values:
    abort = next((event for event in events if event.kind == "abort"), None)
    failed = any(event.kind == "result" for event in events)
    status = "cancelled" if abort else "failed" if failed else "pending"
    pipeline = max((event.values.get("pipeline", "") for event in events), default="")
    return _dated(zone, finished_at=abort) | {"status": status, "pipeline": pipeline or None}


def _logged(execution: Execution, zone: int | None) -> Values:
    events = execution.logged
    values = _combine([event.values for event in reversed(events)])
    times = _dated(zone, started_at=execution.start, finished_at=execution.end)
    values |= times | {"ranks": values["ranks"] | times["ranks"]}
    peaks = [event.values for event in events if "peak_memory_bytes" in event.values]
    if peaks:
        # The last table can be lower than an update. Within a MiB, the update is finer.
        top = max(peaks, key=_peak_order)
        values["peak_memory_bytes"] = top["peak_memory_bytes"]
        # After a restart, the rounded figure of the execution before can carry over.
        exact = "ranks" not in top and execution.number == 1
        values["ranks"]["peak_memory_bytes"] = Rank.EXACT if exact else Rank.ROUNDED
    if execution.end is None:
        return values
    ends = [event.values for event in events if "status" in event.values]
    stated = [end for end in ends if not end.get("status_inferred")] or ends
    unstated = "cancelled" if execution.end.kind == "abort" else None
    values["status"] = max((end["status"] for end in stated), key=STATUSES.index, default=unstated)
    if execution.start:
        elapsed = (times["finished_at"] - times["started_at"]).total_seconds()
        elapsed = elapsed if elapsed >= 0 else None
        # Like TimeExecute, TimeSlotBusy may cover only the stretch since a self-checkpoint.
        for name in ("held_seconds", "runtime_seconds"):
            if (seconds := run_seconds(values.get(name), elapsed)) != values.get(name):
                values[name], values["ranks"][name] = seconds, Rank.ROUNDED
    leave_out_suspension(values, _suspended_seconds(events, execution.end, zone))
    if values.get("cpu_seconds") and values.get("runtime_seconds"):
        values.pop("cpu_cores", None)  # the table's is a recent rate; build_task works out the mean
    values["status_inferred"] = bool(stated) and bool(stated[0].get("status_inferred"))
    return values


def _suspended_seconds(events: list[Event], end: Event, zone: int | None) -> float:
    """A job that is stopped while suspended is never resumed."""
    changes = (e for e in events if e.kind in ("suspend", "resume") and _gap(e, end) >= 0)
    return sum(
        (_utc(following, zone) - _utc(event, zone)).total_seconds()
        for event, following in pairwise([*changes, end])
        if event.kind == "suspend"
    )


def _peak_order(values: Values) -> tuple[int, bool, int]:
    peak = values["peak_memory_bytes"]
    return math.ceil(peak / MIB), "ranks" not in values, peak


def _inferred(execution: Execution, sources: Sequence[Values], *, last: bool) -> Values:
    """What follows when no source states it."""
    values: Values = {"status": "running" if last else "lost"}
    usage = next((event.values for event in execution.mldag if event.kind == "usage"), None)
    if usage is not None:  # MLDAG writes this when the program exits, but not how it did
        values |= {"status": "succeeded", "status_inferred": True}
        if (started := sources[0].get("started_at")) and "runtime_seconds" in usage:
            values["finished_at"] = started + timedelta(seconds=usage["runtime_seconds"])
    return values | {"ranks": {"finished_at": Rank.INFERRED}}


def _rank(values: Values, slot: str) -> float:
    if slot == "status" and values["status"] in OPEN_STATUSES:
        return STATUSES.index(values["status"]) - len(STATUSES)
    if slot == "status" and values["status"] == "lost":
        return -1
    if slot == "status" and values.get("status_inferred"):
        return Rank.INFERRED
    return int(values.get("ranks", {}).get(slot, Rank.EXACT))


def _combine(sources: Sequence[Values]) -> Values:
    """Each slot from the source that ranks highest for it, and of equals from the first."""
    best: dict[str, tuple[float, Values]] = {}
    for source in sources:
        for slot, value in source.items():
            if value is not None and (slot in SLOTS or slot == "labels"):
                rank = _rank(source, slot)
                if slot not in best or rank > best[slot][0]:
                    best[slot] = rank, source
    values: Values = {"ranks": {}}
    for slot, (rank, source) in best.items():
        values |= {name: source[name] for name in SLOTS.get(slot, (slot,)) if name in source}
        if 0 <= rank < Rank.EXACT and not (slot == "status" and rank == Rank.INFERRED):
            values["ranks"][slot] = Rank(int(rank))
    return values


def _task(key: str, sources: Sequence[Values]) -> Task:
    values = _combine(sources)
    used, total = values.get("gpu_peak_mem_used"), values.get("gpu_mem")
    if used is not None and total and used <= total:
        values["gpu_peak_mem"] = round(100 * used / total, 4)
    if values.get("gpu_pct") == 0 and "MIG" in values.get("gpu_name", ""):
        del values["gpu_pct"]  # the driver gives no utilisation for a slice
    values.setdefault("peak_method", peaks.SCHEDULER)
    return build_task(values | {"id": key, "ranks": values["ranks"] or None}, [])


# A job's dated events, from logs and MLDAG files, sorted into its executions.


# An eviction and the hold that explains it are written within this many seconds.
_SAME_STOP = 120
_WHILE_RUNNING = ("size", "suspend", "resume")
_ORDER = ("submit", "execute", *_WHILE_RUNNING, "evict", "hold", "terminate", "abort")


@dataclass
class Execution:
    number: int = 0
    start: Event | None = None
    end: Event | None = None
    written: float | None = None  # when MLDAG first wrote of its start
    logged: list[Event] = field(default_factory=list)
    ads: list[Event] = field(default_factory=list)
    mldag: list[Event] = field(default_factory=list)  # those without a date


def _executions(events: Iterable[Event]) -> list[Execution]:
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
            current.end = None if event.kind in _WHILE_RUNNING else event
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


# Which of a job number's events belong to one schedd's job, and to which of its executions.


_QUARTER_HOUR = 900  # every time zone is a multiple of this
_WIDEST_ZONE = 14 * 3600
_JITTER = 3
_FIRST = itemgetter(0)
_FURTHEST_APART = 60 * 86400  # sites remove held jobs after about a month


def _by_schedd(events: list[Event]) -> dict[str, list[Event]]:
    """A job number is unique only within a schedd, which not every source names, or names alike."""
    groups: defaultdict[str, list[Event]] = defaultdict(list)
    for event in events:
        groups[event.schedd[1] if event.schedd else ""].append(event)
    nameless = groups.pop("", [])
    jobs: dict[str, list[Event]] = {}
    submitted: dict[str, float] = {}
    naming = {name: max(e.schedd[0] for e in own if e.schedd) for name, own in groups.items()}
    for name in sorted(groups, key=lambda name: (-naming[name], name)):
        moment = _submit_time(groups[name])
        twins = (other for other, at in submitted.items() if _zone_between(moment, at) is not None)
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


def _attach_ads(found: list[Execution], ads: list[Event]) -> list[int | None]:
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
            if (offset := _zone_between(clock, began)) is not None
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


def _attach_mldag_events(found: list[Execution], events: list[Event], zone: int | None) -> None:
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
        return _utc(execution.start, zone).timestamp()
    return next(filter(None, (_seconds(ad, "started_at") for ad in execution.ads)), None)


def _seconds(event: Event, name: str) -> float | None:
    text = event.values.get(name)
    return datetime.fromisoformat(text).timestamp() if text else None


def _submit_time(events: list[Event]) -> float | None:
    moments = (e.clock if e.kind == "submit" else _seconds(e, "submitted_at") for e in events)
    return next(filter(None, moments), None)


def _zone_between(clock: float | None, moment: float | None) -> int | None:
    """The offset of a zone in which a wall clock shows that moment, if there is one."""
    if clock is None or moment is None:
        return None
    offset = round((clock - moment) / _QUARTER_HOUR) * _QUARTER_HOUR
    fits = abs(offset) <= _WIDEST_ZONE and abs(clock - moment - offset) <= _JITTER
    return offset if fits else None


def _utc(event: Event, zone: int | None) -> datetime:
    offset = event.offset if event.offset is not None else zone or 0
    return EPOCH + timedelta(seconds=(event.clock or 0) - offset)
