"""Undoing an import, in short transactions. It is safe to repeat if interrupted."""

from __future__ import annotations

from typing import NamedTuple

from app.model.batch import Batch
from app.model.imports import State
from app.services.errors import Conflict, NotFound
from app.services.htcondor_jobs import assign_clusters, rebuild_jobs
from app.store.db.database import Connection, Database
from app.store.db.retry import transact
from app.store.import_log import find_report, save_report
from app.store.write import deletion
from app.store.write.duplicates import lock_links
from app.store.write.job_events import lock_events, remove_events
from app.store.write.writer import write_batches

_EVENTS_AT_ONCE = 250


class Undone(NamedTuple):
    deleted: int
    later_imports: dict[str, int]  # how many of those tasks each later import also described


async def undo(database: Database, workspace: str, id: str, *, dry_run: bool = False) -> Undone:
    """Delete the tasks that an import created.

    Its events go too, and a job that other imports also describe is rebuilt from those.
    """
    expected = await transact(database, lambda c: _preview(c, workspace, id))
    if dry_run:
        return expected
    deleted = 0
    while count := await transact(database, lambda c: _delete_tasks(c, workspace, id)):
        deleted += count
    while await transact(database, lambda c: _delete_events(c, workspace, id)):
        pass
    # A job that was rebuilt while it still had events of this import got this import's id.
    while await transact(database, lambda c: deletion.delete_imported(c, workspace, id)):
        pass
    await transact(database, lambda c: _finish(c, workspace, id))
    return expected._replace(deleted=deleted)


async def _preview(connection: Connection, workspace: str, id: str) -> Undone:
    report = await find_report(connection, workspace, id)
    if report is None:
        raise NotFound("There is no import with that id. See: taskgauge imports list")
    if report.state == "running":
        raise Conflict("That import is still running. Stop it, or wait for its end, and try again.")
    tasks = await deletion.count_imported(connection, workspace, id)
    later = await deletion.later_imports(connection, workspace, id)
    return Undone(tasks, {other: min(count, tasks) for other, count in later.items() if tasks})


async def _delete_tasks(connection: Connection, workspace: str, id: str) -> int:
    """The report changes in the same transaction, so it is true wherever the undo stops."""
    count = await deletion.delete_imported(connection, workspace, id)
    await _save(connection, workspace, id, "undoing", count)
    return count


async def _finish(connection: Connection, workspace: str, id: str) -> None:
    await lock_links(connection, workspace)
    await deletion.forget_overlaps(connection, workspace, id)
    await _save(connection, workspace, id, "undone", 0)


async def _save(
    connection: Connection, workspace: str, id: str, state: State, deleted: int
) -> None:
    if report := await find_report(connection, workspace, id):
        report.state, report.deleted = state, report.deleted + deleted
        await save_report(connection, workspace, report)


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
