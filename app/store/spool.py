"""A bounded, durable queue of batches in SQLite, for while Postgres does not take them."""

from __future__ import annotations

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from app.model.batch import Batch
from app.model.ids import digest
from app.store.spool_file import INSERT, SpoolFile, is_damage
from app.support.errors import UserError
from app.support.paths import write_private

log = logging.getLogger(__name__)

T = TypeVar("T")


class SpoolFull(Exception):
    """The spool has reached its limit, or its disk has."""


class Entry(NamedTuple):
    id: int
    tasks: int
    body: bytes
    workspace: str


class _Head(msgspec.Struct):
    """The fields of a batch that the queue itself needs."""

    workspace: str = ""
    received_at: datetime | None = None


class Spool:
    """One thread does all the SQLite work, so that no fsync holds up the event loop."""

    def __init__(self, directory: Path, max_bytes: int) -> None:
        self.directory = directory
        self.max_bytes = max_bytes
        self.full = False
        self.batches = self.tasks = self.bytes = 0
        self.oldest_at: datetime | None = None
        self._oldest_id = 0
        self._replaced_id = 0  # entries up to this one were in a file that has been set aside
        # Entries that are in Postgres, but whose deletion needs disk space that is not there.
        self._undeleted: set[int] = set()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="spool")
        try:
            self._file = SpoolFile(directory, max_bytes)
            self._recount()
        except (OSError, sqlite3.Error) as error:
            raise UserError(
                f"Cannot open the spool in {directory}: {error}. "
                "It may hold tasks that are not in Postgres yet, so do not delete it."
            ) from error

    def close(self) -> None:
        self._thread.shutdown()
        self._file.close()

    async def put(self, batch: Batch) -> None:
        await self._run(lambda: self._put(batch))

    async def last_id(self) -> int:
        return await self._run(lambda: self._file.last_id)

    async def read(self, after: int, last: int, tasks: int) -> list[Entry]:
        """Entries with ids in this range, up to about that many tasks. They stay until removed."""
        return await self._run(lambda: self._read(after, last, tasks))

    async def remove(self, entries: Sequence[Entry]) -> None:
        await self._run(lambda: self._remove(entries))

    async def set_aside(self, entry: Entry, cause: str) -> None:
        """Move an entry that cannot be decoded to a file of its own, if there is room for one."""
        path = self.directory / f"unreadable-{digest(entry.body.hex())}.json"
        with suppress(OSError):
            await self._run(lambda: write_private(path, entry.body))
            await self.remove([entry])
            log.error("%d spooled tasks cannot be read and are in %s: %s", entry.tasks, path, cause)

    async def reclaim(self) -> None:
        """After draining: give the disk space back."""
        await self._run(self._reclaim)

    def losses(self) -> list[str]:
        """What damage has cost, for as long as the files that were set aside are there."""
        found = self._file.damage_reports()
        if unreadable := len(list(self.directory.glob("unreadable-*.json"))):
            found.append(f"{unreadable} batches could not be read; see unreadable-*.json.")
        return found

    async def _run(self, work: Callable[[], T]) -> T:
        def repairing() -> T:
            try:
                return work()
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                self._replaced_id = self._file.last_id
                self._file.repair(str(error))
                self._undeleted.clear()
                self._recount()
                return work()

        return await asyncio.wrap_future(self._thread.submit(repairing))

    def _put(self, batch: Batch) -> None:
        body = msgspec.json.encode(batch)
        try:
            self._file.last_id = self._file.change(INSERT, (len(batch.tasks), body)).lastrowid or 0
        except sqlite3.Error as error:
            if is_damage(error):
                raise
            # One batch that is too large for an empty spool does not make the spool full.
            self.full = self.batches > 0 or len(body) < self.max_bytes / 2
            raise SpoolFull(str(error)) from error
        self.full = self.full and self.batches > 0
        self.batches += 1
        self.tasks += len(batch.tasks)
        self.bytes += len(body)
        self.oldest_at = self.oldest_at or batch.received_at

    def _read(self, after: int, last: int, tasks: int) -> list[Entry]:
        entries = []
        with closing(self._waiting(after, last)) as rows:
            for id, count, body in rows:
                entries.append(Entry(id, count, body, _head(body).workspace))
                if (tasks := tasks - max(1, count)) <= 0:
                    break
        return entries

    def _remove(self, entries: Sequence[Entry]) -> None:
        entries = [entry for entry in entries if entry.id > self._replaced_id]
        ids = [entry.id for entry in entries]
        try:
            self._delete(ids)
        except sqlite3.Error as error:
            if is_damage(error):
                raise
            self._undeleted.update(ids)
        self.batches -= len(entries)
        self.tasks -= sum(entry.tasks for entry in entries)
        self.bytes -= sum(len(entry.body) for entry in entries)
        self.full = False
        self._find_oldest()

    def _reclaim(self) -> None:
        self._find_oldest()  # `taskgauge spool drain` may have emptied it
        empty = self.oldest_at is None and not self._read(0, self._file.last_id, 1)
        if empty:
            self.batches = self.tasks = self.bytes = 0
            self.full = False
        try:
            if self._undeleted:
                self._delete(list(self._undeleted))
                self._undeleted.clear()
            if empty:
                self._file.shrink()
        except sqlite3.OperationalError:
            # Deleting the whole file needs no free space.
            if empty and self._file.start_afresh():
                self._undeleted.clear()

    def _delete(self, ids: Sequence[int]) -> None:
        wanted = msgspec.json.encode(ids).decode()
        self._file.change(
            "DELETE FROM batch WHERE id IN (SELECT value FROM json_each(?))", [wanted]
        )

    def _waiting(self, after: int, last: int) -> Generator[tuple[int, int, bytes], None, None]:
        query = "SELECT id, tasks, body FROM batch WHERE id > ? AND id <= ? ORDER BY id"
        with closing(self._file.query(query, (after, last))) as rows:
            yield from (row for row in rows if row[0] not in self._undeleted)

    def _find_oldest(self) -> None:
        with closing(self._waiting(self._oldest_id - 1, self._file.last_id)) as rows:
            self._oldest_id, _, body = next(rows, (self._file.last_id, 0, b""))
        self.oldest_at = _head(body).received_at

    def _recount(self) -> None:
        totals = "SELECT count(*), total(tasks), total(length(body)) FROM batch"
        self.batches, self.tasks, self.bytes = map(int, next(self._file.query(totals), (0, 0, 0)))
        self._oldest_id = 0
        self._find_oldest()


def _head(body: bytes) -> _Head:
    try:
        return msgspec.json.decode(body, type=_Head)
    except (msgspec.MsgspecError, UnicodeError):
        return _Head()
