"""Rebuilding HTCondor jobs' attempts from all the events that any import has brought."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from app.model.batch import Batch, Problem
from app.model.reports import NOT_YOURS, Report, Sender, bind, remembered
from app.model.task import Task
from app.sources.htcondor import mldag
from app.sources.htcondor.events import Event
from app.sources.htcondor.rebuild import rebuild
from app.store.activity import record_ingest, record_problems
from app.store.db.database import Connection
from app.store.write import job_events
from app.store.write.job_events import JobId
from app.store.write.reports import lock_reports
from app.store.write.runs import upsert_runs
from app.store.write.writer import Filed, Written, file_reports
from app.support.version import VERSION

MAX_JOB_EVENTS = 10_000
MAX_RUN_EVENTS = 100_000

_encode = msgspec.json.Encoder(order="sorted").encode
_decode_event = msgspec.json.Decoder(Event).decode
_decode_sent = msgspec.json.Decoder(list[tuple[str, list[str] | None, Sender | None, Event]]).decode


class Assignment(NamedTuple):
    """The cluster given to an event that names none."""

    id: str
    kind: str
    before: int | None
    now: int | str  # its cluster, or why there is none

    @property
    def jobs(self) -> list[JobId]:
        return [(cluster, 0) for cluster in (self.before, self.now) if isinstance(cluster, int)]


class Rebuilt(NamedTuple):
    tasks: list[Task]
    written: Written
    too_long: list[JobId]
    deleted: int


def event_id(event: Event, sender: Sender) -> str:
    """Senders of different standing each have their own copy of an event."""
    author = f"{sender.standing}{sender.user or ''}".encode()
    return blake2b(_encode(event) + author, digest_size=12).hexdigest()


async def add_events(
    connection: Connection, workspace: str, import_id: str, sender: Sender, events: Sequence[Event]
) -> None:
    rows = {event_id(e, sender): (e.cluster, e.proc, e.run, _encode(e).decode()) for e in events}
    await job_events.insert_events(connection, workspace, import_id, sender, rows)


async def assign_clusters(
    connection: Connection, workspace: str, run: str
) -> list[Assignment] | None:
    """Give clusters to a run's events that name none. None if the run is past the limit."""
    rows = await job_events.events_of_run(connection, workspace, run, MAX_RUN_EVENTS + 1)
    if len(rows) > MAX_RUN_EVENTS:
        return None

    def assign() -> list[Assignment]:
        events = [_decode_event(row["event"]) for row in rows]
        return [
            Assignment(row["id"], event.kind, row["cluster"], cluster)
            for row, event, cluster in zip(
                rows, events, mldag.resolve_clusters(events), strict=True
            )
            if event.cluster is None
        ]

    found = await asyncio.to_thread(assign) if len(rows) > 1000 else assign()
    clusters = ((a, a.now if isinstance(a.now, int) else None) for a in found)
    moved = {a.id: cluster for a, cluster in clusters if cluster != a.before}
    await job_events.set_clusters(connection, workspace, moved)
    return found


async def rebuild_jobs(
    connection: Connection,
    workspace: str,
    jobs: Sequence[JobId],
    now: datetime,
    importer: Sender | None = None,
) -> Rebuilt:
    """Work out the jobs' attempts, and file them as reports in place of the last rebuild's."""
    stored = await job_events.events_of_jobs(connection, workspace, jobs, MAX_JOB_EVENTS + 1)
    written, too_long = Written(), []
    filed: Filed = []
    refusals: list[Problem] = []
    before: set[str] = set()
    builds: list[tuple[int, int, str]] = []

    def rebuild_all() -> None:
        for cluster, proc, last, text in stored:
            if len(sent := _decode_sent(text or "[]")) > MAX_JOB_EVENTS:
                too_long.append((cluster, proc))
                continue
            sent.sort(key=lambda origin: origin[0])
            result = rebuild(cluster, proc, ((e, by or Sender()) for _, _, by, e in sent))
            for sender in result.refused:
                problem = Problem("id", NOT_YOURS, "refused", task=f"{cluster}.{proc}")
                (written.problems if sender == importer else refusals).append(problem)
            ids = {id for first, later, *_ in sent for id in (first, *(later or ()))}
            imports = remembered(sorted(ids))
            for task, sender in result.attempts:
                moment = now + timedelta(microseconds=len(filed))
                task = bind(task, sender, written.problems if sender == importer else [])
                filed.append(
                    (Report(task, sender, moment, imports, None, VERSION, "events"), written)
                )
            old = {task["id"] for task in msgspec.json.decode(last or "[]")}
            before.update(old)
            if (new := {task.id for task, _ in result.attempts}) != old:
                builds.append((cluster, proc, _encode([{"id": id} for id in sorted(new)]).decode()))

    await asyncio.to_thread(rebuild_all)
    if builds:
        await job_events.save_builds(connection, workspace, builds)
    await lock_reports(connection, workspace)
    batches = {
        sender: Batch(workspace=workspace, source="htcondor", user=sender.user, received_at=now)
        for sender in {report.sender for report, _ in filed}
    }
    for report, _ in filed:
        batches[report.sender].tasks.append(report.task)
    await upsert_runs(connection, list(batches.values()))
    refusals += await file_reports(connection, workspace, filed, outdated=before)
    await record_problems(
        connection, [Batch(workspace=workspace, source="htcondor", problems=refusals)]
    )
    await record_ingest(connection, list(batches.values()))
    # An attempt whose id changed, since its schedd has become known, is no new task.
    gone = before - written.tasks
    renamed = set(sorted(written.new)[: len(gone)])
    written.new -= renamed
    written.changed |= renamed
    return Rebuilt(
        [report.task for report, _ in filed], written, too_long, len(gone) - len(renamed)
    )
