"""HTCondor and MLDAG events, as JSON text, and the attempts last rebuilt from each job's events."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from asyncpg import Record

from app.model.reports import MAX_IMPORTS, Sender
from app.store.db.database import IN_WORKSPACE, Connection

JobId = tuple[int, int]  # cluster and proc

_TASK_ID = re.compile(r"htcondor:.*:(\d{1,9})\.(\d{1,9}):\d+")
_JOBS = "unnest($2::int[], $3::int[]) AS job (cluster, proc)"
_OF_JOB = f"{IN_WORKSPACE} AND cluster = job.cluster AND proc = job.proc"


async def lock_events(connection: Connection, workspace: str) -> None:
    """One rebuild at a time, so that the later sees every event that the earlier did."""
    await connection.execute("SELECT pg_advisory_xact_lock(2, hashtext($1))", workspace)


async def insert_events(
    connection: Connection,
    workspace: str,
    import_id: str,
    sender: Sender,
    rows: Mapping[str, tuple[int | None, int, str | None, str]],
) -> None:
    """`rows` has the cluster, proc, run and JSON of each event, by its id.

    Citus allows neither a parameter nor `jsonb_build_array` in the clause on conflicts.
    """
    await connection.execute(
        f"""
        INSERT INTO job_event AS t (workspace, import_id, sender, id, cluster, proc, run, event)
        SELECT $1, $2, $3, id, cluster, proc, run, event::jsonb
        FROM unnest($4::text[], $5::int[], $6::int[], $7::text[], $8::text[])
            AS e (id, cluster, proc, run, event)
        ON CONFLICT (workspace, id) DO UPDATE SET later_imports = CASE
            WHEN jsonb_array_length(t.later_imports) >= {MAX_IMPORTS - 1} THEN t.later_imports - 0
            ELSE coalesce(t.later_imports, '[]') END || ('["' || excluded.import_id || '"]')::jsonb
        WHERE t.import_id <> excluded.import_id
            AND (t.later_imports ? excluded.import_id) IS NOT TRUE
        """,
        workspace,
        import_id,
        msgspec.to_builtins(sender),
        *zip(*((id, *rows[id]) for id in sorted(rows)), strict=True),
    )


async def events_of_run(
    connection: Connection, workspace: str, run: str, limit: int
) -> list[Record]:
    query = f"SELECT id, cluster, event::text FROM job_event WHERE {IN_WORKSPACE} AND run = $2"
    return await connection.fetch(f"{query} LIMIT {limit}", workspace, run)


async def set_clusters(
    connection: Connection, workspace: str, clusters: Mapping[str, int | None]
) -> None:
    await connection.executemany(
        f"UPDATE job_event SET cluster = $3 WHERE {IN_WORKSPACE} AND id = $2",
        [(workspace, *pair) for pair in clusters.items()],
    )


async def events_of_jobs(
    connection: Connection, workspace: str, jobs: Sequence[JobId], limit: int
) -> list[Record]:
    """For each job: cluster, proc, its last build, and up to `limit` events with their origins."""
    return await connection.fetch(
        f"""
        SELECT job.*, (SELECT tasks::text FROM job_build WHERE {_OF_JOB}) AS tasks, e.events
        FROM {_JOBS}, LATERAL (
            SELECT json_agg(json_build_array(import_id, later_imports, sender, event))::text
            FROM (SELECT * FROM job_event WHERE {_OF_JOB} LIMIT {limit}) some_events) e (events)
        """,
        workspace,
        *zip(*jobs, strict=True),
    )


async def save_builds(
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


async def remove_events(
    connection: Connection, workspace: str, import_id: str, limit: int
) -> tuple[set[JobId], set[str]] | None:
    """Take back an import's events of some jobs, and name the jobs and runs. None when done.

    An event that a later import also brought passes to that one, unless it was undone too.
    """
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
            SELECT id, run, import_id, later_imports FROM job_event WHERE {_OF_JOB} OFFSET 0) e
        WHERE e.import_id = $4
        UNION ALL SELECT id, run, import_id, later_imports FROM job_event
        WHERE $5 AND {IN_WORKSPACE} AND cluster IS NULL AND import_id = $4
        """,
        workspace,
        [cluster for cluster, _ in jobs],
        [proc for _, proc in jobs],
        import_id,
        any(cluster is None for cluster, _ in some),
    )
    undone = await connection.fetch(
        "SELECT id FROM import_log WHERE workspace = $1 AND id = ANY($2) "
        "AND report ->> 'state' IN ('undoing', 'undone')",
        workspace,
        list({id for row in found for id in row["later_imports"] or ()}),
    )
    gone = {row["id"] for row in undone}
    heirs = {r["id"]: [id for id in r["later_imports"] or () if id not in gone] for r in found}
    await connection.executemany(
        f"DELETE FROM job_event WHERE {IN_WORKSPACE} AND id = $2",
        [(workspace, id) for id, later in heirs.items() if not later],
    )
    await connection.executemany(
        f"UPDATE job_event SET import_id = $3, later_imports = $4 WHERE {IN_WORKSPACE} AND id = $2",
        [(workspace, id, later[0], later[1:]) for id, later in heirs.items() if later],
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
