"""Rebuilding HTCondor jobs' attempts from all the events that any import has brought."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from app.model.task import Task
from app.sources.htcondor import mldag
from app.sources.htcondor.events import Event
from app.sources.htcondor.rebuild import rebuild
from app.store.db.database import Connection
from app.store.write import job_events
from app.store.write.job_events import JobId
from app.store.write.retract import retract

MAX_JOB_EVENTS = 10_000
MAX_RUN_EVENTS = 100_000

_encode = msgspec.json.Encoder(order="sorted").encode
_decode_event = msgspec.json.Decoder(Event).decode
_decode_tasks = msgspec.json.Decoder(list[Task]).decode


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
    tasks: dict[str, list[Task]]  # by the first import that still has events of their job
    revised: set[str]  # those that lost a value, or got a new id
    too_long: list[JobId]


def event_id(event: Event) -> str:
    return blake2b(_encode(event), digest_size=12).hexdigest()


async def add_events(
    connection: Connection, workspace: str, import_id: str, events: Sequence[Event]
) -> None:
    rows = {event_id(e): (e.cluster, e.proc, e.run, _encode(e).decode()) for e in events}
    await job_events.insert_events(connection, workspace, import_id, rows)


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


async def rebuild_jobs(connection: Connection, workspace: str, jobs: Sequence[JobId]) -> Rebuilt:
    """Work out the jobs' attempts, and clear from their rows what an earlier rebuild got wrong.

    The caller writes the tasks, in the same transaction.
    """
    built = await job_events.events_of_jobs(connection, workspace, jobs, MAX_JOB_EVENTS + 1)
    result = Rebuilt(defaultdict(list), set(), [])
    outdated: dict[str, tuple[Task, Task | None]] = {}
    changes: list[tuple[int, int, str]] = []
    for index, (cluster, proc, before, import_id, texts) in enumerate(built):
        if len(texts := texts or []) > MAX_JOB_EVENTS:
            result.too_long.append((cluster, proc))
            continue
        events = map(_decode_event, texts)
        if len(texts) > 200:
            tasks = await asyncio.to_thread(rebuild, cluster, proc, events)
        else:
            tasks = rebuild(cluster, proc, events)
        if index % 10 == 0:
            await asyncio.sleep(0)  # let runners' requests through
        if tasks:
            result.tasks[import_id] += tasks
        if (old := _decode_tasks(before) if before else []) != tasks:
            changes.append((cluster, proc, _encode(tasks).decode()))
            new = {task.id: task for task in tasks}
            outdated |= {task.id: (task, new.get(task.id)) for task in old}
            renamed = sum(task.id not in new for task in old)
            result.revised.update(sorted(new.keys() - {task.id for task in old})[:renamed])
    if changes:
        await job_events.save_builds(connection, workspace, changes)
    if outdated:
        cleared = await retract(connection, workspace, outdated)
        result.revised.update(id for id in cleared if outdated[id][1])
    return result
