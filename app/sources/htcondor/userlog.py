"""HTCondor's user event log, DAGMan's `.nodes.log` among them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from cachetools import FIFOCache

from app.model.batch import Problem
from app.model.task import MIB
from app.sources.common.fields import rough
from app.sources.common.options import (
    ASSUMED_UTC,
    CUT_OFF,
    Options,
    Skip,
    assumed,
    read_each,
    skipped,
)
from app.sources.common.text import Text, plain
from app.sources.htcondor import events
from app.sources.htcondor.classad import Ad
from app.sources.htcondor.events import MAX_ID, Event, Kind, Located, Naming, scaled

_MAX_BODY = 500  # lines that are looked at
_MAX_OPEN_JOBS = 100_000
_LATE = 60  # seconds by which an event may be written out of order

_OPENING = re.compile(
    r"(\d{3}) \((\d{1,10})\.(-?\d{1,10})\.-?\d{1,10}\) "
    r"(?:(\d{4})-)?(\d\d)[-/](\d\d)(?:/(\d{4}|\d\d))?[ T](\d\d):(\d\d):(\d\d)(?:\.\d+)?(Z?) ",
    re.ASCII,
)
_KINDS: dict[str, Kind] = {
    "000": "submit",
    "001": "execute",
    "004": "evict",
    "005": "terminate",
    "006": "size",
    "007": "evict",  # the shadow failed
    "009": "abort",
    "010": "suspend",
    "011": "resume",
    "012": "hold",
    "024": "evict",  # reconnection failed
}
_ALIAS = re.compile(r"[?&]alias=([\w.-]+)")
_NODE = re.compile(r"DAG Node: (.+)")
_SLOT = re.compile(r"SlotName: (\S+)")
_CODES = re.compile(r"Code (\d{1,9}) Subcode (-?\d{1,10})")
_RETURNED = re.compile(r"\(return value (-?\d{1,10})\)|Abnormal termination \(signal (\d{1,3})\)")
_SPAN = r"(\d{1,6}) (\d\d):(\d\d):(\d\d)"
_CPU = re.compile(rf"Usr {_SPAN}, Sys {_SPAN}\s+-\s+Run Remote Usage")
_SIZE = re.compile(r"\b(\d{1,15})\s+-\s+(MemoryUsage|ResidentSetSize) of job")
_FIGURE = re.compile(r"(?<!\S)\d{1,15}(?:\.\d{1,15})?(?!\S)", re.ASCII)


class _Entry(NamedTuple):
    line: int
    opening: re.Match[str]
    body: list[str]  # from the rest of the opening line on


@dataclass(slots=True)
class _LoggedJob:
    schedd: str | None
    order: float = 0
    peak: int = 0

    def add(self, event: Event) -> bool:
        """Set the event's schedd and order. Return False if it says nothing new."""
        assert event.clock is not None
        # Events share a second, and the clock steps back an hour each autumn.
        self.order = self.order + 0.001 if 0 <= self.order - event.clock <= 3600 else event.clock
        event.order = round(self.order, 3)
        event.schedd = (Naming.GUESS, self.schedd) if self.schedd else None
        peak = event.values.get("peak_memory_bytes") or 0
        if event.kind == "size" and peak <= self.peak:
            return False
        self.peak = peak if event.kind == "size" else 0
        return True


def is_log(head: str) -> bool:
    return any(_OPENING.match(line) for line in head.splitlines()[:_MAX_BODY])


def read_log(text: Text, options: Options) -> Iterator[Located | Problem]:
    years = _Years(text, options)
    jobs = FIFOCache[tuple[int, int], _LoggedJob](_MAX_OPEN_JOBS)

    def read(entry: _Entry, problems: list[Problem]) -> Located | None:
        line, opening, body = entry
        year = years.of(opening)
        cluster, proc = int(opening[2]), int(opening[3])
        if not (kind := _KINDS.get(opening[1])) or proc < 0:
            return None
        try:
            parts = map(int, opening.group(5, 6, 8, 9, 10))
            local = datetime(year, *parts, tzinfo=UTC)  # type: ignore[misc, arg-type]
        except ValueError:
            local = None
        if local is None or not 1970 < year < 9000 or max(cluster, proc) > MAX_ID:
            raise Skip("the event's date or job id is not valid")
        event = _event(kind, body, options)
        event.cluster, event.proc = cluster, proc
        event.clock, offset = events.clock_of(local, options)
        event.offset = 0 if opening[11] else offset
        event.year_guessed = not (opening[4] or opening[7] or options.year)
        if kind == "submit" or (cluster, proc) not in jobs:
            alias = _ALIAS.search(body[0]) if kind == "submit" else None
            jobs[cluster, proc] = _LoggedJob(alias[1] if alias else None)
        job = jobs[cluster, proc]
        if job.order - event.clock > _LATE and options.timezone and not opening[11]:
            # The clock has gone back, so this is the second time that it shows this hour.
            repeated = local.replace(tzinfo=options.zone, fold=1).utcoffset() or timedelta()
            event.offset = int(repeated.total_seconds())
        return events.cleaned(line, event, options, problems) if job.add(event) else None

    yield from read_each(_entries(text), read)
    if years.guessed:
        yield assumed(None, f"the log names no year and was taken to start in {years.guessed}")
    if not options.timezone:
        yield ASSUMED_UTC


def _entries(text: Text) -> Iterator[_Entry | Problem]:
    opening, start, stray = None, 0, False
    body: list[str] = []
    for number, line in enumerate(map(plain, text.lines()), 1):
        if line[:1] != "\t" and (match := _OPENING.match(line)):
            if opening:
                yield skipped(start, "the event is not closed by a line of three dots")
            opening, start, body = match, number, [line[match.end() :][:4096].rstrip()]
        elif line.strip() == "...":
            if opening:
                yield _Entry(start, opening, body)
            opening, stray = None, False
        elif opening and len(body) < _MAX_BODY:
            body.append(line[:4096].rstrip())
        elif not opening and not stray and line.strip():
            stray = True
            ended = line.endswith(("\n", "\r"))
            yield skipped(number, "text that belongs to no event" if ended else CUT_OFF)
    if opening:
        yield skipped(start, CUT_OFF)


class _Years:
    """Old logs name no year. Unless told, take the latest that puts no event in the future."""

    def __init__(self, text: Text, options: Options) -> None:
        self._year, self._day = options.year or 0, (0, 0)
        self.guessed = None
        first = next(filter(None, map(_OPENING.match, plain(text.head).splitlines())))
        if not (options.year or first[4] or first[7]):
            for opening in filter(None, map(_OPENING.match, map(plain, text.lines()))):
                if not (opening[4] or opening[7]):
                    self.of(opening)
            today = datetime.now(UTC) + timedelta(days=1)
            self.guessed = today.year - self._year - (self._day > (today.month, today.day))
            self._year, self._day = self.guessed, (0, 0)

    def of(self, opening: re.Match[str]) -> int:
        day = (int(opening[5]), int(opening[6]))
        if named := opening[4] or opening[7]:
            self._year = int(named) + (2000 if len(named) == 2 else 0)
        elif day[0] < self._day[0] - 1:
            self._year += 1
        elif day[0] == 12 and self._day[0] == 1:  # written a moment late, across New Year
            return self._year - 1
        self._day = day
        return self._year


def _event(kind: Kind, body: list[str], options: Options) -> Event:
    text = "\n".join(body)
    event = Event(kind=kind)
    if kind == "submit" and (node := _NODE.search(text)):
        event.node = node[1]
        event.recipe = events.name_recipe(options, node=event.node)
    elif kind == "execute":
        event.values = _slot(body, text)
    elif kind == "size":
        event.values = _size(text)
    elif kind in ("evict", "terminate"):
        event.values = _usage(body, text)
    returned = _RETURNED.search(text) if kind in ("evict", "terminate") else None
    if returned:  # an eviction has one when the job ended and was put back in the queue
        code, signal = (None if part is None else int(part) for part in returned.groups())
        event.values |= events.exit_values(code, signal)
    elif kind in ("evict", "hold", "abort"):
        codes = _CODES.search(text)
        code, subcode = (int(codes[1]), int(codes[2])) if codes else (None, None)
        reason = text.partition("Partitionable Resources")[0]
        otherwise = "failed" if kind == "hold" and code != 1 else "cancelled"
        status, event.suspicion = events.judge(code, subcode, reason)
        event.values["status"] = status or (None if kind == "abort" else otherwise)
    return event


def _slot(body: list[str], text: str) -> dict[str, Any]:
    pairs = (line.partition(" = ") for line in body[1:])
    ad = Ad({name.strip().lower(): value for name, _, value in pairs if value})
    slot, alias = _SLOT.search(text), _ALIAS.search(body[0])
    cards = [ad.members(name) for name in ad.texts if name.startswith("gpus_")]
    card = cards[0] if cards and ad.number("gpus") != 0 else Ad({})
    return {
        "machine": slot[1].rpartition("@")[2] if slot else alias and alias[1],
        "glidein_site": ad.text("glidein_resourcename", "glidein_site"),
        "allocated_memory_bytes": scaled(ad.number("memory"), MIB),
        "gpu_name": card.text("devicename"),
        "gpu_driver": card.text("nvidiadriver"),
        "gpu_mem": scaled(card.number("globalmemorymb")),
    }


def _size(text: str) -> dict[str, Any]:
    sizes = {name: int(figure) for figure, name in _SIZE.findall(text)}
    usage, resident = sizes.get("MemoryUsage", 0) * MIB, sizes.get("ResidentSetSize", 0) * 1024
    if resident > usage - MIB:  # the same reading, before it was rounded up to MiB
        return {"peak_memory_bytes": resident}
    return {"peak_memory_bytes": usage, "ranks": rough("peak_memory_bytes")}


def _usage(body: list[str], text: str) -> dict[str, Any]:
    cell = _table(body).get
    cpu = None
    if spans := _CPU.search(text):
        units = (86400, 3600, 60, 1) * 2
        cpu = sum(int(part) * unit for part, unit in zip(spans.groups(), units, strict=True))
    gpus = cell("gpus allocated", cell("gpus request"))
    return {
        "peak_memory_bytes": scaled(cell("memory usage"), MIB),
        "requested_memory_bytes": scaled(cell("memory request"), MIB),
        "allocated_memory_bytes": scaled(cell("memory allocated"), MIB),
        "requested_cpus": cell("cpus request"),
        "requested_gpus": cell("gpus request"),
        "cpu_seconds": cpu or None,
        "cpu_cores": cell("cpus usage") or None,
        "gpu_pct": events.gpu_percent(cell("gpus usage"), gpus),
        "gpu_peak_mem_used": scaled(cell("gpusmemory usage")),
        "runtime_seconds": cell("timeexecute usage"),
        "held_seconds": cell("timeslotbusy usage"),
        "ranks": rough("peak_memory_bytes"),
    }


def _table(body: list[str]) -> dict[str, float]:
    """Figures by `row column`. Any cell can be blank, so each goes by where it ends."""
    figures: dict[str, float] = {}
    ends: dict[str, int] = {}
    for line in body:
        label, colon, cells = line.partition(":")
        if "Partitionable Resources" in label:
            ends = {word[0].lower(): word.end() for word in re.finditer(r"\S+", cells)}
            ends = {name: ends[name] for name in ("usage", "request", "allocated") if name in ends}
        elif ends and colon and label.strip():
            found = list(_FIGURE.finditer(cells))[: len(ends)]
            for index, figure in enumerate(found):
                nearest = min(ends, key=lambda name: abs(ends[name] - figure.end()))
                column = list(ends)[index] if len(found) == len(ends) else nearest
                figures[f"{label.split()[0].lower()} {column}"] = float(figure[0])
    return figures
