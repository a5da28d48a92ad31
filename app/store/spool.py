"""A bounded, durable queue of batches, for while Postgres does not take them.

Each batch is a file of JSON. Its name says all that the queue needs, and holds its checksum.
"""

from __future__ import annotations

import asyncio
import hashlib
import logging
import os
import re
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from app.model.batch import Batch
from app.support.errors import UserError
from app.support.paths import DRAFT_PREFIX, SPOOL_DIR, sync_directory, write_private

log = logging.getLogger(__name__)

T = TypeVar("T")

_NAME = re.compile(
    r"(?P<microseconds>\d{1,17})-(?P<tasks>\d+)-(?P<checksum>\w+)-(?P<workspace>\w+)\.json"
)
_DRAFT_SECONDS = 600  # a younger one may be that of a running service
_BLOCK_BYTES = 4096
_SQLITE = "spool.sqlite"  # the whole spool, in releases 0.1.0 and 0.2.0


class SpoolFull(Exception):
    """The spool has reached its limit, or its disk has."""


class Unreadable(Exception):
    """A batch's file gives no batch. The message is a sentence that says why."""


class Entry(NamedTuple):
    name: str
    workspace: str  # a hash, since the name may not fit in a file's
    received_at: datetime
    tasks: int
    checksum: str
    bytes: int  # on the disk


class _Head(msgspec.Struct):
    """The fields of a batch that go into its file's name."""

    workspace: str = ""
    received_at: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))


class Spool:
    """`taskgauge spool drain` may empty it beside the service, so any file may be gone."""

    def __init__(self, directory: Path, max_bytes: int) -> None:
        self.directory = directory
        self.max_bytes = max_bytes
        self.full = False
        self.tasks = 0  # that wait
        self.bytes = 0  # with the batches that are set aside
        self.waiting: dict[str, Entry] = {}  # by name, oldest first
        self.aside: dict[Entry, str] = {}  # and why; only until the next start
        self._threads = ThreadPoolExecutor(4, thread_name_prefix="spool")
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            sync_directory(directory.parent)
            self._sqlite_problem = _unpack_sqlite(directory)
            for name in sorted(os.listdir(directory)):
                with suppress(FileNotFoundError):
                    self._take_stock(directory / name)
        except OSError as error:
            raise UserError(
                f"Cannot open the spool in {directory}: {error}. "
                "It may hold tasks that are not in Postgres yet, so do not delete it."
            ) from error

    @property
    def batches(self) -> int:
        return len(self.waiting)

    @property
    def oldest_at(self) -> datetime | None:
        return next((entry.received_at for entry in self.waiting.values()), None)

    @property
    def is_empty(self) -> bool:
        return not (self.waiting or self.aside or self._sqlite_problem)

    def close(self) -> None:
        self._threads.shutdown()

    async def put(self, batch: Batch) -> None:
        # The file is written even if the caller is cancelled, and must then be counted too.
        await asyncio.shield(self._put(batch))

    async def read(self, entry: Entry) -> Batch | None:
        """None if another process has stored it. Raises `Unreadable`."""
        try:
            return await self._run(lambda: _read(self.directory, entry))
        except FileNotFoundError:
            self._forget(entry)
            return None
        except OSError as error:
            raise Unreadable(f"The file cannot be read: {error.strerror}.") from error

    async def remove(self, entries: Sequence[Entry]) -> None:
        def unlink() -> None:
            for entry in entries:
                (self.directory / entry.name).unlink(missing_ok=True)

        try:
            await self._run(unlink)
        except OSError as error:
            log.error("Stored batches stay in the spool's directory: %s", error)
        for entry in entries:
            self._forget(entry)

    def set_aside(self, entry: Entry, cause: str) -> None:
        """Its file stays as it is, so this needs no space, and the next start finds it again."""
        self.tasks -= self.waiting.pop(entry.name).tasks
        self.aside[entry] = cause
        path = self.directory / entry.name
        log.error("%d task reports are set aside in %s. %s", entry.tasks, path, cause)

    def forget_deleted(self) -> None:
        """Count no longer what was set aside, and has since been deleted or drained by hand."""
        for entry in [each for each in self.aside if not (self.directory / each.name).exists()]:
            del self.aside[entry]
            self.bytes -= entry.bytes
            self.full = False

    def losses(self) -> list[str]:
        """What is on the disk but does not wait to be stored, for as long as it is there."""
        self.forget_deleted()
        by_cause = defaultdict(list)
        for entry, cause in self.aside.items():
            by_cause[cause].append(entry)
        found = [
            f"{len(entries)} batches with {sum(entry.tasks for entry in entries)} task reports "
            f"are set aside until the next start; the log names their files. {cause}"
            for cause, entries in by_cause.items()
        ]
        for pattern in ("damaged-*.sqlite", "unreadable-*.json"):
            found += [f"{path.name} is damaged." for path in sorted(self.directory.glob(pattern))]
        return found + ([self._sqlite_problem] if self._sqlite_problem else [])

    async def _put(self, batch: Batch) -> None:
        body = msgspec.json.encode(batch)
        name = _name(_Head(batch.workspace, batch.received_at), len(batch.tasks), body)
        size = _on_disk(len(body))
        if self.bytes + size > self.max_bytes:
            # One batch that is too large for an empty spool does not make the spool full.
            self.full = self.bytes > 0
            raise SpoolFull("it has reached TASKGAUGE_SPOOL_MAX_BYTES")
        self.bytes += size  # reserved, since several batches are written at once
        try:
            await self._run(lambda: write_private(self.directory / name, body))
        except OSError as error:
            self.full = True
            raise SpoolFull(str(error)) from error
        finally:
            self.bytes -= size
        self.full = self.full and self.batches > 0
        self._add(name, size)

    def _take_stock(self, path: Path) -> None:
        stat = path.stat()
        if path.name.startswith(DRAFT_PREFIX) and stat.st_mtime < time.time() - _DRAFT_SECONDS:
            path.unlink()  # a crash left it, before anybody was told that it was stored
        self._add(path.name, _on_disk(stat.st_size))

    def _add(self, name: str, size: int) -> None:
        if (parts := _NAME.fullmatch(name)) and name not in self.waiting:
            self.waiting[name] = Entry(
                name=name,
                workspace=parts["workspace"],
                received_at=datetime.fromtimestamp(int(parts["microseconds"]) / 1e6, UTC),
                tasks=int(parts["tasks"]),
                checksum=parts["checksum"],
                bytes=size,
            )
            self.tasks += int(parts["tasks"])
            self.bytes += size

    def _forget(self, entry: Entry) -> None:
        del self.waiting[entry.name]
        self.tasks -= entry.tasks
        self.bytes -= entry.bytes
        self.full = False

    async def _run(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._threads.submit(work))


def find_spool(path: Path) -> Path:
    """The spool's directory, given a data directory, the spool itself or a file in it."""
    for directory in (path / SPOOL_DIR, path.parent if path.is_file() else path):
        with suppress(FileNotFoundError, NotADirectoryError):
            names = os.listdir(directory)
            if directory.name == SPOOL_DIR or any(
                name in (_SQLITE, "tokens.json") or _NAME.fullmatch(name) for name in names
            ):
                return directory
    raise UserError(f"There is no spool in {path}.")


def _name(head: _Head, tasks: int, body: bytes) -> str:
    microseconds = round(head.received_at.timestamp() * 1e6)
    return f"{microseconds}-{tasks}-{_checksum(body)}-{_checksum(head.workspace.encode())}.json"


def _checksum(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:16]


def _on_disk(size: int) -> int:
    return size + -size % _BLOCK_BYTES


def _read(directory: Path, entry: Entry) -> Batch:
    body = (directory / entry.name).read_bytes()
    if _checksum(body) != entry.checksum:
        raise Unreadable("The file is damaged.")
    try:
        return msgspec.json.decode(body, type=Batch)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise Unreadable("The file holds no batch that this release can read.") from error


def _unpack_sqlite(directory: Path) -> str | None:
    """Give each batch of an earlier release's spool its file. Says what prevents that, if any."""
    path = directory / _SQLITE
    if not path.exists():
        return None
    try:
        with closing(sqlite3.connect(path, timeout=0)) as sqlite:
            # This fails while an earlier release has it open, and could still add to it.
            sqlite.execute("PRAGMA locking_mode = EXCLUSIVE")
            if sqlite.execute("SELECT 1 FROM sqlite_master").fetchall():
                for tasks, body in sqlite.execute("SELECT tasks, body FROM batch"):
                    head = _Head()
                    with suppress(msgspec.MsgspecError, UnicodeError):
                        head = msgspec.json.decode(body, type=_Head)
                    write_private(directory / _name(head, tasks, body), body)
    except (OSError, sqlite3.OperationalError) as error:
        problem = f"{_SQLITE} cannot be unpacked ({error}). Keep it; the next start tries again."
        log.error("%s", problem)
        return problem
    except sqlite3.DatabaseError as error:
        damaged = path.rename(directory / f"damaged-{datetime.now(UTC):%Y%m%dT%H%M%S}.sqlite")
        log.error("%s is damaged (%s), and is set aside as %s", _SQLITE, error, damaged)
        return None
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    return None
