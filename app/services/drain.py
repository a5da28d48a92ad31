"""Moving the spool into Postgres. A batch that fails stays there, and those behind it go past."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import asyncpg
import msgspec

from app.model.batch import Batch
from app.services.ingest import store
from app.store.db.database import Database, DatabaseAway, DatabaseBusy, QueryTooSlow
from app.store.spool import Entry, Spool

log = logging.getLogger(__name__)

_GROUP_TASKS = 1000
_LOCK_SECONDS = 1
# Once a workspace's failures have taken this long, the rest of it waits for the next pass.
_FAILING_SECONDS = 3
_decode = msgspec.json.Decoder(Batch).decode


class _Retry(NamedTuple):
    due: float  # on the monotonic clock
    failures: int


class Drain:
    def __init__(self, database: Database, spool: Spool) -> None:
        self.moved = 0  # task reports, since the start
        self.error: str | None = None  # why something in the spool could not be stored
        self._database, self._spool = database, spool
        self._retries: dict[int, _Retry] = {}  # by entry
        # In the current pass:
        self._failing_seconds: dict[str, float] = defaultdict(float)  # by workspace
        self._locked_runs: set[tuple[str, str]] = set()

    async def run_pass(self) -> None:
        """Try the entries that have not failed yet, then those whose retry is due."""
        if not (self._spool.batches and self._database.writable):
            self.error = self.error if self._spool.batches else None
            return
        moved = self.moved
        self._failing_seconds.clear()
        self._locked_runs.clear()
        await self._store_new()
        await self._retry_due()
        await self._spool.reclaim()
        if not self._retries:
            self.error = None
        if self.moved > moved:
            log.info("Moved %d task reports from the spool to Postgres", self.moved - moved)
        elif self._failing_seconds:
            await asyncio.sleep(self._database.write_seconds / 10)

    async def _store_new(self) -> None:
        after, last = 0, await self._spool.last_id()
        while self._database.writable and (
            entries := await self._spool.read(after, last, _GROUP_TASKS)
        ):
            after = entries[-1].id
            by_workspace = defaultdict(list)
            for entry in entries:
                if entry.id not in self._retries:
                    by_workspace[entry.workspace].append(entry)
            for workspace, group in by_workspace.items():
                await self._store_workspace(workspace, group)

    async def _store_workspace(self, workspace: str, entries: Sequence[Entry]) -> None:
        """All in one commit if that works, and else one by one."""
        if self._failing_seconds.get(workspace, 0) >= _FAILING_SECONDS:
            return
        loaded = [(entry, batch) for entry in entries if (batch := await self._load(entry))]
        if len(loaded) > 1 and workspace not in self._failing_seconds and await self._try(loaded):
            return
        for entry, batch in loaded:
            if self._failing_seconds.get(workspace, 0) >= _FAILING_SECONDS:
                return
            if self._database.writable and not _runs(batch) & self._locked_runs:
                await self._try([(entry, batch)])

    async def _retry_due(self) -> None:
        """The longest overdue first. One more failure ends it, since each may take a timeout."""
        now = time.monotonic()
        for _, id in sorted((r.due, id) for id, r in self._retries.items() if r.due <= now):
            entries = await self._spool.read(id - 1, id, 1)
            if entries and not await self._try([(entries[0], _decode(entries[0].body))]):
                return
            del self._retries[id]

    async def _load(self, entry: Entry) -> Batch | None:
        try:
            return _decode(entry.body)
        except (msgspec.MsgspecError, UnicodeError) as error:
            await self._spool.set_aside(entry, str(error))
            return None

    async def _try(self, loaded: Sequence[tuple[Entry, Batch]]) -> bool:
        began = time.monotonic()
        try:
            await store(self._database, [batch for _, batch in loaded], _LOCK_SECONDS)
        except Exception as error:
            if len(loaded) == 1:
                self._postpone(*loaded[0], error, time.monotonic() - began)
            return False
        await self._spool.remove([entry for entry, _ in loaded])
        self.moved += sum(entry.tasks for entry, _ in loaded)
        return True

    def _postpone(self, entry: Entry, batch: Batch, error: Exception, seconds: float) -> None:
        failures = self._retries[entry.id].failures + 1 if entry.id in self._retries else 1
        pause = min(2 ** min(failures, 10) / 2, self._database.write_seconds / 2)
        self._retries[entry.id] = _Retry(time.monotonic() + pause, failures)
        # When Postgres fails at once, as with a full disk, the next batch would fare no better.
        away = isinstance(error, DatabaseAway)
        self._failing_seconds[entry.workspace] += max(seconds, 1) if away else seconds
        if isinstance(error, DatabaseBusy | QueryTooSlow):
            self._locked_runs |= _runs(batch)
        if (cause := _explain(error)) != self.error:
            log.error("Spooled tasks cannot be stored yet. %s", cause, exc_info=error)
        self.error = cause


def _runs(batch: Batch) -> set[tuple[str, str]]:
    return {(batch.workspace, run.id) for run in batch.runs}


def _explain(error: Exception) -> str:
    """For any reader of `status`, so without the error's own text, which may quote a task."""
    if isinstance(error.__cause__, asyncpg.DiskFullError):
        return "Postgres has no disk space left."
    if isinstance(error, DatabaseBusy):
        return f"Postgres is busy: {error}."
    if isinstance(error, QueryTooSlow):
        return "Writing takes longer than TASKGAUGE_WRITE_TIMEOUT allows."
    cause = error.__cause__ if isinstance(error, DatabaseAway) and error.__cause__ else error
    return f"Writing fails with {type(cause).__name__}; the service's log has more."
