"""MLDAG's provenance events, and finding the cluster of those that name none."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from app.model.batch import Problem
from app.model.task import MIB
from app.sources.common.columns import MISSING
from app.sources.common.fields import clean_time, rough
from app.sources.common.json_records import Record
from app.sources.common.options import Options, Skip, read_each
from app.sources.htcondor import events
from app.sources.htcondor.events import MAX_ID, Event, Kind, Located, Naming, scaled

NO_CLUSTER = "no event of its run names a cluster; it is kept in case one arrives"
AMBIGUOUS = "its run has several clusters and no single nearest job.executing; it is kept"

_KINDS: dict[str, Kind] = {
    "job.queued": "submit",
    "job.executing": "execute",
    "job.migrated": "evict",
    "job.held": "hold",
    "job.aborted": "abort",
    "job.assigned": "assigned",
    "job.resource_usage": "usage",
    "job.completed": "result",
    "job.failed": "result",
}
_DATED = ("execute", "evict", "hold", "abort")


def is_record(value: dict[str, Any]) -> bool:
    kind = value.get("type")
    return isinstance(kind, str) and kind.startswith(("job.", "epoch.", "transfer."))


def read_events(
    records: Iterator[Record | Problem], options: Options
) -> Iterator[Located | Problem]:
    return read_each(records, partial(_read, options))


class _Fields:
    """Old versions leave `undefined`, `none` or an expression where a value belongs."""

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw

    def text(self, *keys: str) -> str | None:
        for value in map(self.raw.get, keys):
            text = value.strip() if isinstance(value, str) else ""
            if text and text.lower() not in MISSING and not text.startswith("$$("):
                return text
        return None

    def number(self, key: str, lowest: float = 0) -> float | None:
        value: Any = self.raw.get(key)
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError):
            return None
        return number if lowest <= number < 2**53 else None

    def time(self, key: str) -> datetime | None:
        try:
            moment = clean_time(self.raw.get(key))
        except ValueError:
            return None
        return moment if 1970 < moment.year < 9000 else None


def _read(options: Options, record: Record, problems: list[Problem]) -> Located | None:
    if not is_record(record.value):
        raise Skip("not an MLDAG event")
    fields = _Fields(record.value)
    run, cluster = fields.text("run_id"), fields.number("cluster_id", 1)
    if run and run.startswith("unknown:"):
        cluster = cluster or _Fields({"id": run.removeprefix("unknown:")}).number("id", 1)
        run = None
    # Any other event with a cluster still tells that the run has that cluster.
    kind = _KINDS.get(fields.raw["type"], "submit" if cluster and run else None)
    if kind is None:
        return None
    proc, written = fields.number("proc_id") or 0, fields.time("ts")
    if max(cluster or 0, proc) > MAX_ID:
        raise Skip("cluster_id or proc_id is too large")
    if cluster is None and not (run and kind in ("assigned", "result")):
        raise Skip("the event has no cluster_id, and nothing to find one by")
    node, arguments = fields.text("job_name"), fields.text("arguments", "args")
    schedd = fields.text("schedd")
    event = Event(
        kind=kind,
        cluster=scaled(cluster),
        proc=int(proc) if cluster else 0,
        schedd=(Naming.AD, schedd) if schedd else None,
        recipe=events.name_recipe(
            options, batch=fields.text("job_batch_name"), node=node, arguments=arguments
        ),
        run=run,
        node=node,
        written=written.timestamp() if written else None,
        values=_values(fields),
        suspicion=events.judge(None, None, fields.text("hold_reason")).suspicion,
    )
    if options.keep_arguments:
        event.values["arguments"] = arguments
    if kind in _DATED:
        if local := fields.time("condor_event_ts"):  # the schedd's wall clock, labelled UTC
            event.clock, event.offset = events.clock_of(local, options)
        elif written:
            event.clock, event.offset = int(written.timestamp()), 0
        else:
            raise Skip("the event has no usable condor_event_ts or ts")
    return events.cleaned(record.line, event, options, problems)


def _values(fields: _Fields) -> dict[str, Any]:
    number, text = fields.number, fields.text
    match fields.raw["type"]:
        case "job.assigned":  # its usage fields are placeholders from the start of the job
            gpus = number("request_gpus")
            return {
                "machine": text("machine", "hostname"),
                "site": text("resource_name"),
                "glidein_site": text("glidein_resource_name"),
                "gpu_name": text("gpu_model"),
                "requested_gpus": number("gpu_count") if gpus is None else gpus,
                "requested_cpus": number("request_cpus"),
                "requested_memory_bytes": scaled(number("request_memory"), MIB),
            }
        case "job.resource_usage":
            devices = text("gpu_ids")
            count = devices.count(",") + 1 if devices else None
            return {
                "peak_memory_bytes": scaled(number("peak_memory_mb"), MIB),
                "runtime_seconds": number("wall_time_s"),
                "cpu_cores": number("cpu_usage") or None,
                "gpu_pct": events.gpu_percent(number("gpu_usage"), count),
                "ranks": rough("peak_memory_bytes", "runtime_seconds"),
            }
        case "job.completed":
            return {"status": "succeeded", "ranks": rough("status")}
        case "job.failed":
            code = number("exit_code", 1)
            status = events.judge(None, None, text("hold_reason")).status or "failed"
            return {"status": status, "exit_code": code, "ranks": rough("status", "exit_code")}
        case "job.migrated" | "job.held":  # MLDAG gives no reason, so any other source knows more
            status = "failed" if fields.raw["type"] == "job.held" else "cancelled"
            return {"status": status, "status_inferred": True}
    return {}


def resolve_clusters(run: Sequence[Event]) -> list[int | str]:
    """Return the cluster of each event of one run, or the reason why it is unknown."""
    clusters = {event.cluster for event in run if event.cluster is not None}
    # A monitor that rereads its log writes the same events again, later.
    first: dict[tuple[Any, ...], tuple[float, int]] = {}
    for event in run:
        if event.cluster is not None and event.written is not None:
            key, seen = (event.kind, event.node, event.cluster, event.clock), event.written
            first[key] = min(first.get(key, (seen, event.cluster)), (seen, event.cluster))
    starts = sorted(moment for key, moment in first.items() if key[0] == "execute")
    queued: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
    for key, moment in sorted(first.items(), key=lambda item: item[1]):
        if key[0] == "submit" and key[1]:
            queued[key[1]].append(moment)

    def cluster_of(event: Event) -> int | str:
        if event.cluster is not None:
            return event.cluster
        if event.kind == "result" and event.node and queued:
            return _latest(queued.get(event.node, []), event.written)
        if len(clusters) <= 1:
            return next(iter(clusters), NO_CLUSTER)
        return (_latest if event.kind == "result" else _nearest)(starts, event.written)

    return [cluster_of(event) for event in run]


def _latest(moments: list[tuple[float, int]], written: float | None) -> int | str:
    """A node's retries are queued one after another, so a result is that of the last before it."""
    if len(moments) == 1:
        return moments[0][1]
    index = 0 if written is None else bisect_right(moments, (written, MAX_ID))
    return moments[index - 1][1] if index else AMBIGUOUS


def _nearest(starts: list[tuple[float, int]], written: float | None) -> int | str:
    if written is None or not starts:
        return AMBIGUOUS
    index = bisect_left(starts, (written, 0))
    gaps = [
        (round(abs(moment - written), 6), cluster)
        for moment, cluster in starts[max(0, index - 2) : index + 2]
    ]
    nearest = {cluster for gap, cluster in gaps if gap == min(gaps)[0]}
    return nearest.pop() if len(nearest) == 1 else AMBIGUOUS
