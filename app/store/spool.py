"""A bounded, durable queue of batches in SQLite, for while Postgres is away."""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from app.model.batch import Batch
from app.support.errors import UserError

T = TypeVar("T")

SPOOL_FILE = "spool.sqlite"
_FORMAT = 1
_PAGE = 4096


class SpoolFull(Exception):
    """The spool has reached its limit, or its disk has."""


class Entry(NamedTuple):
    id: int
    tasks: int
    body: bytes


class Spool:
    """One thread does all the SQLite work, so that no fsync holds up the event loop."""

    def __init__(self, directory: Path, max_bytes: int) -> None:
        self.directory = directory
        self.max_bytes = max_bytes
        self.full = False
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="spool")
        path = directory / SPOOL_FILE
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._sqlite = _open(path, max_bytes)
            self._recount()
        except (OSError, sqlite3.Error) as error:
            raise UserError(
                f"Cannot open the spool {path}: {error}. "
                "Give --data-dir a writable directory, or move a damaged file away."
            ) from error

    def close(self) -> None:
        self._thread.shutdown()
        self._sqlite.close()

    async def put(self, batch: Batch) -> None:
        await self._run(lambda: self._put(len(batch.tasks), msgspec.json.encode(batch)))

    async def oldest(self, tasks: int) -> list[Entry]:
        """The oldest entries, up to about that many tasks. They stay until removed."""
        return await self._run(lambda: self._oldest(tasks))

    async def remove(self, entries: Sequence[Entry]) -> None:
        await self._run(lambda: self._remove(entries))

    async def _run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _recount(self) -> None:
        totals = "SELECT count(*), total(tasks), total(length(body)) FROM batch"
        self.batches, self.tasks, self.bytes = map(int, self._sqlite.execute(totals).fetchone())

    def _put(self, tasks: int, body: bytes) -> None:
        try:
            with self._sqlite:
                self._sqlite.execute("INSERT INTO batch (tasks, body) VALUES (?, ?)", (tasks, body))
        except sqlite3.OperationalError as error:
            # One batch that is too large for an empty spool does not make the spool full.
            self.full = self.batches > 0
            raise SpoolFull(str(error)) from error
        self.batches += 1
        self.tasks += tasks
        self.bytes += len(body)

    def _oldest(self, tasks: int) -> list[Entry]:
        entries: list[Entry] = []
        rows = self._sqlite.execute("SELECT id, tasks, body FROM batch ORDER BY id")
        for row in rows:
            entries.append(Entry(*row))
            if (tasks := tasks - max(1, entries[-1].tasks)) <= 0:
                break
        rows.close()
        if not entries:
            self._recount()  # `taskgauge spool drain` may have emptied it
            self.full = False
        return entries

    def _remove(self, entries: Sequence[Entry]) -> None:
        with self._sqlite:
            self._sqlite.executemany("DELETE FROM batch WHERE id = ?", [e[:1] for e in entries])
        self.batches -= len(entries)
        self.tasks -= sum(entry.tasks for entry in entries)
        self.bytes -= sum(len(entry.body) for entry in entries)
        self.full = False
        if self.batches <= 0:
            self._recount()
            self._sqlite.executescript("PRAGMA incremental_vacuum")


def _open(path: Path, max_bytes: int) -> sqlite3.Connection:
    sqlite = sqlite3.connect(path, check_same_thread=False)
    if sqlite.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
        raise sqlite3.DatabaseError("a newer release wrote it")
    sqlite.executescript(f"""
        PRAGMA page_size = {_PAGE};
        PRAGMA auto_vacuum = INCREMENTAL;
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        PRAGMA journal_size_limit = {2**23};
        PRAGMA max_page_count = {max_bytes // _PAGE};
        PRAGMA user_version = {_FORMAT};
        CREATE TABLE IF NOT EXISTS batch (
            id INTEGER PRIMARY KEY AUTOINCREMENT, tasks INTEGER NOT NULL, body BLOB NOT NULL);
    """)
    return sqlite
