"""HTCondor and MLDAG events, and the attempts that are rebuilt from them."""

from __future__ import annotations

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from app.model.task import SLOTS, Task, has_slot, rank_of
from app.sources.htcondor.events import Event
from app.sources.htcondor.mldag import resolve_clusters
from app.sources.htcondor.rebuild import rebuild
from app.store.db.database import Connection
from app.store.db.planner import IN_WORKSPACE
from app.store.tables import ranks

MAX_JOB_EVENTS = 10_000
MAX_RUN_EVENTS = 100_000

Job = tuple[int, int]  # cluster and proc

_encode = msgspec.json.Encoder(order="sorted").encode
_decode_event = msgspec.json.Decoder(Event).decode
_decode_tasks = msgspec.json.Decoder(list[Task]).decode
_TASK_ID = re.compile(r"htcondor:.*:(\d{1,9})\.(\d{1,9}):\d+")
_JOBS = "unnest($2::int[], $3::int[]) AS job (cluster, proc)"
_OF_JOB = f"{IN_WORKSPACE} AND cluster = job.cluster AND proc = job.proc"


class Placing(NamedTuple):
    """Where an event that names no cluster belongs."""

    id: str
    kind: str
    before: int | None
    now: int | str  # its cluster, or why there is none

    @property
    def jobs(self) -> list[Job]:
        return [(cluster, 0) for cluster in (self.before, self.now) if isinstance(cluster, int)]


class Rebuilt(NamedTuple):
    tasks: dict[str, list[Task]]  # by the first import that still has events of their job
    revised: set[str]  # those that lost a value, or got a new id
    too_long: list[Job]


def event_id(event: Event) -> str:
    return blake2b(_encode(event), digest_size=12).hexdigest()


async def lock_events(connection: Connection, workspace: str) -> None:
    """One rebuild at a time, so that the later sees every event that the earlier did."""
    await connection.execute("SELECT pg_advisory_xact_lock(2, hashtext($1))", workspace)


async def add_events(
    connection: Connection, workspace: str, import_id: str, events: Sequence[Event]
) -> None:
    rows = {event_id(e): (e.cluster, e.proc, e.run, _encode(e).decode()) for e in events}
    await connection.execute(
        """
        INSERT INTO job_event (workspace, import_id, id, cluster, proc, run, event)
        SELECT $1, $2, id, cluster, proc, run, event::jsonb
        FROM unnest($3::text[], $4::int[], $5::int[], $6::text[], $7::text[])
            AS e (id, cluster, proc, run, event)
        ON CONFLICT DO NOTHING
        """,
        workspace,
        import_id,
        *zip(*((id, *rows[id]) for id in sorted(rows)), strict=True),
    )


async def place_run(connection: Connection, workspace: str, run: str) -> list[Placing] | None:
    """Give clusters to a run's events that name none. None if the run is past the limit."""
    rows = await connection.fetch(
        f"""
        SELECT id, cluster, event::text FROM job_event
        WHERE {IN_WORKSPACE} AND run = $2 LIMIT $3
        """,
        workspace,
        run,
        MAX_RUN_EVENTS + 1,
    )
    if len(rows) > MAX_RUN_EVENTS:
        return None

    def placings() -> list[Placing]:
        events = [_decode_event(row["event"]) for row in rows]
        return [
            Placing(row["id"], event.kind, row["cluster"], cluster)
            for row, event, cluster in zip(rows, events, resolve_clusters(events), strict=True)
            if event.cluster is None
        ]

    found = await asyncio.to_thread(placings) if len(rows) > 1000 else placings()
    clusters = ((p, p.now if isinstance(p.now, int) else None) for p in found)
    await connection.executemany(
        f"UPDATE job_event SET cluster = $3 WHERE {IN_WORKSPACE} AND id = $2",
        [(workspace, p.id, cluster) for p, cluster in clusters if cluster != p.before],
    )
    return found


async def rebuild_jobs(connection: Connection, workspace: str, jobs: Sequence[Job]) -> Rebuilt:
    """Work out the jobs' attempts, and clear from their rows what an earlier rebuild got wrong.

    The caller writes the tasks, in the same transaction.
    """
    keys = (workspace, *zip(*jobs, strict=True))
    built = await connection.fetch(
        f"""
        SELECT job.*, (SELECT tasks::text FROM job_build WHERE {_OF_JOB}) AS tasks,
            e.import_id, e.events
        FROM {_JOBS}, LATERAL (
            SELECT min(import_id) AS import_id, array_agg(event::text) AS events FROM (
                SELECT import_id, event FROM job_event WHERE {_OF_JOB} LIMIT {MAX_JOB_EVENTS + 1}
            ) some_events) e
        """,
        *keys,
    )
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
        await _remember(connection, workspace, changes)
    if outdated:
        cleared = await _retract(connection, workspace, outdated)
        result.revised.update(id for id in cleared if outdated[id][1])
    return result


async def _remember(
    connection: Connection, workspace: str, builds: list[tuple[int, int, str]]
) -> None:
    await connection.executemany(
        f"DELETE FROM job_build WHERE {IN_WORKSPACE} AND cluster = $2 AND proc = $3",
        [(workspace, cluster, proc) for cluster, proc, tasks in builds if tasks == "[]"],
    )
    await connection.execute(
        """
        INSERT INTO job_build (workspace, cluster, proc, tasks)
        SELECT $1, cluster, proc, tasks::jsonb
        FROM unnest($2::int[], $3::int[], $4::text[]) AS b (cluster, proc, tasks)
        WHERE tasks <> '[]'
        ON CONFLICT (workspace, cluster, proc) DO UPDATE SET tasks = excluded.tasks
        """,
        workspace,
        *zip(*builds, strict=True),
    )


async def _retract(
    connection: Connection, workspace: str, outdated: dict[str, tuple[Task, Task | None]]
) -> list[str]:
    """A merge never takes a value back, so that is done here. What others reported stays."""
    rows = await connection.fetch(
        f"""
        SELECT t.* FROM unnest($2::text[]) AS wanted (id), LATERAL (
            SELECT * FROM task WHERE {IN_WORKSPACE} AND id = wanted.id FOR UPDATE) t
        """,
        workspace,
        sorted(outdated),
    )
    emptied: list[str] = []
    by_slots: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for row in map(dict, rows):
        old, new = outdated[row["id"]]
        held = ranks.unpack(row)
        ours = [slot for slot in held if (held[slot], _values(row, slot)) == _claim(old, slot)]
        if new is None and held.keys() <= {*ours, "status"}:
            emptied.append(row["id"])
        elif wrong := tuple(slot for slot in ours if _claim(new, slot) != _claim(old, slot)):
            by_slots[wrong].append(row["id"])
    one_task = f"WHERE {IN_WORKSPACE} AND id = $2"
    await connection.executemany(f"DELETE FROM task {one_task}", [(workspace, i) for i in emptied])
    for slots, ids in by_slots.items():
        statement = f"UPDATE task SET {_clearing(slots)} {one_task}"
        await connection.executemany(statement, [(workspace, id) for id in ids])
    return [id for ids in by_slots.values() for id in ids]


def _values(row: Mapping[str, Any], slot: str) -> list[Any]:
    return [row[name] for name in SLOTS[slot]]


def _claim(task: Task | None, slot: str) -> tuple[int, list[Any]] | None:
    if task is None or not has_slot(task, slot):
        return None
    return rank_of(task, slot), [getattr(task, name) for name in SLOTS[slot]]


def _clearing(slots: Iterable[str]) -> str:
    masks = [0] * len(ranks.COLUMNS)
    cleared = []
    for slot in slots:
        masks[ranks.COLUMNS.index(ranks.BITS[slot].column)] |= ranks.BITS[slot].mask
        cleared += [f'"{name}" = DEFAULT' for name in SLOTS[slot]]
    words = zip(ranks.COLUMNS, masks, strict=True)
    return ", ".join([*cleared, *(f"{word} = {word} & ~ {mask}::bigint" for word, mask in words)])


async def remove_events(
    connection: Connection, workspace: str, import_id: str, limit: int
) -> tuple[set[Job], set[str]] | None:
    """Delete an import's events of some jobs, and name the jobs and runs. None if none is left."""
    some = await connection.fetch(
        f"SELECT cluster, proc FROM job_event WHERE {IN_WORKSPACE} AND import_id = $2 LIMIT $3",
        workspace,
        import_id,
        limit,
    )
    if not some:
        return None
    jobs = {(cluster, proc) for cluster, proc in some if cluster is not None}
    found = await connection.fetch(
        f"""
        SELECT e.* FROM {_JOBS}, LATERAL (
            SELECT id, run, import_id FROM job_event WHERE {_OF_JOB} OFFSET 0) e
        WHERE e.import_id = $4
        UNION ALL SELECT id, run, import_id FROM job_event
        WHERE $5 AND {IN_WORKSPACE} AND cluster IS NULL AND import_id = $4
        """,
        workspace,
        [cluster for cluster, _ in jobs],
        [proc for _, proc in jobs],
        import_id,
        any(cluster is None for cluster, _ in some),
    )
    await connection.executemany(
        f"DELETE FROM job_event WHERE {IN_WORKSPACE} AND id = $2",
        [(workspace, row["id"]) for row in found],
    )
    return jobs, {row["run"] for row in found if row["run"]}


async def forget_jobs(connection: Connection, workspace: str, deleted: Iterable[str]) -> None:
    """Drop the events of jobs whose last task was among those just deleted."""
    matches = filter(None, map(_TASK_ID.fullmatch, deleted))
    if not (jobs := sorted({(int(match[1]), int(match[2])) for match in matches})):
        return
    gone = await connection.fetch(
        f"""
        SELECT $1::text, job.* FROM {_JOBS} WHERE NOT EXISTS (
            SELECT FROM job_build, jsonb_array_elements(tasks) AS built WHERE {_OF_JOB}
                AND EXISTS (SELECT FROM task WHERE {IN_WORKSPACE} AND id = built ->> 'id' OFFSET 0)
            OFFSET 0)
        """,
        workspace,
        *zip(*jobs, strict=True),
    )
    for table in ("job_event", "job_build"):
        await connection.executemany(
            f"DELETE FROM {table} WHERE {IN_WORKSPACE} AND cluster = $2 AND proc = $3",
            map(tuple, gone),
        )
