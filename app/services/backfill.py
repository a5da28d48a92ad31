"""Passing a run's facts to more tasks than one transaction may update."""

from __future__ import annotations

from functools import partial

from asyncpg import Record

from app.services.errors import NotFound
from app.store.db.database import Database, transact
from app.store.write import runs, writer


async def continue_backfills(database: Database) -> None:
    """The requests are stored, so any replica can finish what another began."""
    if database.writable:
        for waiting in await transact(database, runs.waiting_backfills):
            await _backfill(database, waiting)


async def mark_real(database: Database, workspace: str, run: str) -> None:
    """Let a run that was called a stub, and its tasks, count again."""
    waiting = await transact(database, lambda c: runs.clear_stub(c, workspace, run))
    if waiting is None:
        raise NotFound("There is no run with that id.")
    await _backfill(database, waiting)


async def _backfill(database: Database, waiting: Record) -> None:
    cursor: runs.Cursor | None = runs.START
    while cursor:
        step = partial(writer.continue_backfill, waiting=waiting, cursor=cursor)
        cursor = await transact(database, step)
