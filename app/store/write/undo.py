"""Undoing an import, in short transactions. It is safe to repeat if interrupted."""

from __future__ import annotations

from app.model.batch import Batch
from app.model.imports import Report
from app.services.imports import transact
from app.store.db.database import Connection, Database
from app.store.db.planner import IN_WORKSPACE
from app.store.import_log import save_report
from app.store.write import events
from app.store.write.duplicates import unlink
from app.store.write.writer import write_batches

_TASKS_AT_ONCE = 2000
_EVENTS_AT_ONCE = 250


async def undo_import(database: Database, workspace: str, report: Report) -> int:
    """Delete the tasks that an import created, and say how many.

    Its events go too, and a job that other imports also describe is rebuilt from those.
    """
    assert report.id is not None
    id, deleted = report.id, 0
    while count := await transact(database, lambda c: _delete_tasks(c, workspace, id)):
        deleted += count
    while await transact(database, lambda c: _delete_events(c, workspace, id)):
        pass
    # A job that was rebuilt while it still had events of this import got this import's id.
    while await transact(database, lambda c: _delete_tasks(c, workspace, id)):
        pass
    report.state = "undone"
    await transact(database, lambda c: save_report(c, workspace, report))
    return deleted


async def _delete_tasks(connection: Connection, workspace: str, import_id: str) -> int:
    # A scan of the table would cross the rows of every earlier round again.
    await connection.execute("SET LOCAL enable_seqscan = off")
    rows = await connection.fetch(
        f"""
        SELECT id, run, source, native_id FROM task
        WHERE {IN_WORKSPACE} AND import_id = $2 LIMIT $3
        """,
        workspace,
        import_id,
        _TASKS_AT_ONCE,
    )
    # Locks go in the writer's order: runs, then tasks by id.
    runs = [(workspace, run) for run in sorted({row["run"] for row in rows if row["run"]})]
    await connection.executemany(
        f"SELECT FROM run WHERE {IN_WORKSPACE} AND id = $2 FOR UPDATE", runs
    )
    await connection.executemany(
        f"DELETE FROM task WHERE {IN_WORKSPACE} AND id = $2",
        sorted((workspace, row["id"]) for row in rows),
    )
    await connection.executemany(
        f"""
        DELETE FROM run WHERE {IN_WORKSPACE} AND id = $2 AND reported_at IS NULL
            AND NOT EXISTS (SELECT FROM task WHERE {IN_WORKSPACE} AND run = $2)
        """,
        runs,
    )
    launchers = [row for row in rows if row["source"] == "nextflow" and row["native_id"]]
    await unlink(connection, workspace, {row["id"]: row["native_id"] for row in launchers})
    return len(rows)


async def _delete_events(connection: Connection, workspace: str, import_id: str) -> bool:
    await events.lock_events(connection, workspace)
    if not (
        removed := await events.remove_events(connection, workspace, import_id, _EVENTS_AT_ONCE)
    ):
        return False
    jobs, runs = removed
    for run in sorted(runs):
        for placing in await events.place_run(connection, workspace, run) or ():
            jobs.update(placing.jobs if placing.now != placing.before else ())
    if jobs:
        rebuilt = await events.rebuild_jobs(connection, workspace, sorted(jobs))
        batches = [
            Batch(workspace=workspace, source="htcondor", tasks=tasks, import_id=id)
            for id, tasks in rebuilt.tasks.items()
        ]
        await write_batches(connection, batches)
    return True
