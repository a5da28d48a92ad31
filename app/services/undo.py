"""Undoing an import, in short transactions. It is safe to repeat if interrupted."""

from __future__ import annotations

from app.model.batch import Batch
from app.model.imports import Report
from app.services.htcondor_jobs import assign_clusters, rebuild_jobs
from app.store.db.database import Connection, Database
from app.store.db.retry import transact
from app.store.import_log import save_report
from app.store.write.deletion import delete_imported
from app.store.write.job_events import lock_events, remove_events
from app.store.write.writer import write_batches

_EVENTS_AT_ONCE = 250


async def undo_import(database: Database, workspace: str, report: Report) -> int:
    """Delete the tasks that an import created, and say how many.

    Its events go too, and a job that other imports also describe is rebuilt from those.
    """
    assert report.id is not None
    id, deleted = report.id, 0
    while count := await transact(database, lambda c: delete_imported(c, workspace, id)):
        deleted += count
    while await transact(database, lambda c: _delete_events(c, workspace, id)):
        pass
    # A job that was rebuilt while it still had events of this import got this import's id.
    while await transact(database, lambda c: delete_imported(c, workspace, id)):
        pass
    report.state = "undone"
    await transact(database, lambda c: save_report(c, workspace, report))
    return deleted


async def _delete_events(connection: Connection, workspace: str, import_id: str) -> bool:
    await lock_events(connection, workspace)
    if not (removed := await remove_events(connection, workspace, import_id, _EVENTS_AT_ONCE)):
        return False
    jobs, runs = removed
    for run in sorted(runs):
        for assignment in await assign_clusters(connection, workspace, run) or ():
            jobs.update(assignment.jobs if assignment.now != assignment.before else ())
    if jobs:
        rebuilt = await rebuild_jobs(connection, workspace, sorted(jobs))
        batches = [
            Batch(workspace=workspace, source="htcondor", tasks=tasks, import_id=id)
            for id, tasks in rebuilt.tasks.items()
        ]
        await write_batches(connection, batches)
    return True
