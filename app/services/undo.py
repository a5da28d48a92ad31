"""Undoing an import, in short transactions. It is safe to repeat if interrupted."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from app.model.imports import State
from app.services.errors import Conflict, NotFound
from app.services.htcondor_jobs import assign_clusters, rebuild_jobs
from app.store.db.database import Connection, Database, transact
from app.store.import_log import find_report, save_report
from app.store.write import deletion
from app.store.write.job_events import lock_events, remove_events

Step = Callable[[Connection, str, str], Awaitable[int | None]]

_EVENTS_AT_ONCE = 250


class Undone(NamedTuple):
    deleted: int
    later_imports: dict[str, int]  # how many of its tasks stay because of each later import


async def undo(database: Database, workspace: str, id: str, *, dry_run: bool = False) -> Undone:
    """Take back an import's reports and events. Its tasks go, unless others also speak of them."""
    expected = await transact(database, lambda c: _preview(c, workspace, id))
    if dry_run:
        return expected
    deleted = 0
    for step in (_withdraw_events, deletion.withdraw_import):
        while (count := await transact(database, partial(_do, step, workspace, id))) is not None:
            deleted += count
    await transact(database, lambda c: _save(c, workspace, id, "undone", 0))
    return expected._replace(deleted=deleted)


async def _preview(connection: Connection, workspace: str, id: str) -> Undone:
    report = await find_report(connection, workspace, id)
    if report is None:
        raise NotFound("There is no import with that id. See: taskgauge imports list")
    if report.state == "running":
        raise Conflict("That import is still running. Stop it, or wait for its end, and try again.")
    return Undone(*await deletion.count_imported(connection, workspace, id))


async def _do(step: Step, workspace: str, id: str, connection: Connection) -> int | None:
    """The report changes in the same transaction, so it is true wherever the undo stops."""
    count = await step(connection, workspace, id)
    await _save(connection, workspace, id, "undoing", count or 0)
    return count


async def _save(
    connection: Connection, workspace: str, id: str, state: State, deleted: int
) -> None:
    if report := await find_report(connection, workspace, id):
        report.state, report.deleted = state, report.deleted + deleted
        await save_report(connection, workspace, report)


async def _withdraw_events(connection: Connection, workspace: str, import_id: str) -> int | None:
    await lock_events(connection, workspace)
    if not (removed := await remove_events(connection, workspace, import_id, _EVENTS_AT_ONCE)):
        return None
    jobs, runs = removed
    for run in sorted(runs):
        for assignment in await assign_clusters(connection, workspace, run) or ():
            jobs.update(assignment.jobs if assignment.now != assignment.before else ())
    if not jobs:
        return 0
    return (await rebuild_jobs(connection, workspace, sorted(jobs), datetime.now(UTC))).deleted
