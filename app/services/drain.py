"""Moving the spool into Postgres. Batches go past one that fails, and it is set aside at last."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import asyncpg

from app.model.batch import Batch, Problem
from app.services.ingest import store
from app.store.activity import record_problems
from app.store.db.database import Database, DatabaseAway, DatabaseBusy, QueryTooSlow, WeWereSlow
from app.store.spool import Entry, Spool, Unreadable

log = logging.getLogger(__name__)

TRIES = 8  # of one batch, not counting those that met an outage or a lock
_GROUP_TASKS = 1000
_LOCK_SECONDS = 1
# Once a workspace's failures have taken this long, the rest of it waits for the next pass.
_FAILING_SECONDS = 3


class _Retry(NamedTuple):
    due: float = 0  # on the monotonic clock
    failures: int = 0
    counted: int = 0  # the failures that count towards `TRIES`


_UNTRIED = _Retry()


class Drain:
    def __init__(self, database: Database, spool: Spool) -> None:
        self.moved = 0  # task reports, since the start
        self.error: str | None = None  # why something that waits could not be stored
        self._database, self._spool = database, spool
        self._retries: dict[Entry, _Retry] = {}
        self._unreported: list[Batch] = []  # problems about what was set aside

    async def run_pass(self) -> None:
        """In each workspace, try the batches that have not failed yet, then those that are due."""
        if not self._database.writable:
            return
        if self._spool.full:
            self._spool.forget_deleted()
        moved, now = self.moved, time.monotonic()
        by_workspace = defaultdict(list)
        for entry in self._spool.waiting.values():
            if self._due(entry) <= now:
                by_workspace[entry.workspace].append(entry)
        failing = [await self._store_workspace(entries) for entries in by_workspace.values()]
        self._retries = {e: r for e, r in self._retries.items() if e.name in self._spool.waiting}
        if not self._retries:
            self.error = None
        if self._unreported:
            async with self._database.control() as connection:
                await record_problems(connection, self._unreported)
            self._unreported.clear()
        if self.moved > moved:
            log.info("Moved %d task reports from the spool to Postgres", self.moved - moved)
        elif any(failing):
            await asyncio.sleep(self._database.write_seconds / 10)

    async def _store_workspace(self, entries: Sequence[Entry]) -> float:
        """Many in one commit if that works, and else one by one. Gives the seconds of failure."""
        groups, failing_seconds = deque(self._groups(sorted(entries, key=self._due))), 0.0
        while groups and self._database.writable and failing_seconds < _FAILING_SECONDS:
            batches = await self._read(groups.popleft())
            if not batches:
                continue
            began = time.monotonic()
            try:
                await store(self._database, list(batches.values()), _LOCK_SECONDS)
            except Exception as error:
                if len(batches) > 1:
                    groups.extendleft([entry] for entry in reversed(batches))
                    continue
                self._postpone(*batches.popitem(), error)
                # When Postgres fails at once, as with a full disk, the next would fare no better.
                least = 1 if isinstance(error, DatabaseAway) else 0
                failing_seconds += max(time.monotonic() - began, least)
            else:
                await self._spool.remove(list(batches))
                self.moved += sum(entry.tasks for entry in batches)
        return failing_seconds

    def _due(self, entry: Entry) -> float:
        return self._retries.get(entry, _UNTRIED).due

    def _groups(self, entries: Sequence[Entry]) -> Iterator[list[Entry]]:
        """A batch that has failed goes alone."""
        group: list[Entry] = []
        tasks = 0
        for entry in entries:
            if group and (tasks >= _GROUP_TASKS or entry in self._retries):
                yield group
                group, tasks = [], 0
            group.append(entry)
            tasks += entry.tasks or 1
        yield group

    async def _read(self, entries: Sequence[Entry]) -> dict[Entry, Batch]:
        batches = {}
        for entry in entries:
            try:
                if batch := await self._spool.read(entry):
                    batches[entry] = batch
            except Unreadable as error:
                self._spool.set_aside(entry, str(error))
        return batches

    def _postpone(self, entry: Entry, batch: Batch, error: Exception) -> None:
        _, failures, counted = self._retries.get(entry, _UNTRIED)
        counted += not isinstance(error, DatabaseAway | asyncpg.TransactionRollbackError)
        pause = min(2 ** min(failures, 10), self._database.write_seconds / 2)
        self._retries[entry] = _Retry(time.monotonic() + pause, failures + 1, counted)
        if (cause := _explain(error)) != self.error:
            log.error("Spooled tasks cannot be stored yet. %s", cause, exc_info=error)
        self.error = cause
        if counted >= TRIES:
            self._spool.set_aside(entry, cause := f"Storing failed {TRIES} times. {cause}")
            text = f"{entry.tasks} task reports are set aside until the next start. {cause}"
            # Escaped, since the id may be what Postgres cannot store.
            first = ascii(batch.tasks[0].id[:200])[1:-1] if batch.tasks else None
            problems = [Problem("", text, "skipped", task=first)]
            self._unreported.append(
                Batch(workspace=batch.workspace, source=batch.source, problems=problems)
            )


def _explain(error: Exception) -> str:
    """For any reader of `status`, so without the error's own text, which may quote a task."""
    if isinstance(error.__cause__, asyncpg.DiskFullError):
        return "Postgres has no disk space left."
    if isinstance(error, DatabaseBusy):
        return f"Postgres is busy: {error}."
    if isinstance(error, WeWereSlow):
        return "taskgauge's own work takes longer than TASKGAUGE_WRITE_TIMEOUT allows."
    if isinstance(error, QueryTooSlow):
        return "Writing takes longer than TASKGAUGE_WRITE_TIMEOUT allows."
    cause = error.__cause__ if isinstance(error, DatabaseAway) and error.__cause__ else error
    return f"Writing fails with {type(cause).__name__}; the service's log has more."
