"""The way in for live reports: shared commits while Postgres answers, the spool when not."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import asyncpg
import msgspec

from app.model.batch import Batch, Problem
from app.model.grant import Grant
from app.services.metrics import Counters
from app.settings import Settings
from app.sources.common.decoding import BadInput, gunzip
from app.store.db.database import RACES, Database, DatabaseAway, QueryTooSlow
from app.store.spool import Spool
from app.store.write.writer import LockNeeded, Written, write_batches

log = logging.getLogger(__name__)

T = TypeVar("T")

_INLINE_BYTES = 2**19
_GROUP_TASKS = 1000
_QUEUE_TASKS = 20_000
_SECOND_WRITER_TASKS = 8
_TRIES = 4
_BAD_VALUES = (
    asyncpg.CharacterNotInRepertoireError,
    asyncpg.UntranslatableCharacterError,
    asyncpg.NumericValueOutOfRangeError,
    asyncpg.DatetimeFieldOverflowError,
    asyncpg.ProgramLimitExceededError,
)


class Ingest:
    def __init__(
        self, database: Database, spool: Spool, counters: Counters, settings: Settings
    ) -> None:
        self._spool = spool
        self.commits = 0
        self._database = database
        self._counters = counters
        self._settings = settings
        # One at a time, since a decoded body is many times the size of its text.
        self._parser = ThreadPoolExecutor(1, thread_name_prefix="large-body")
        self._queue: deque[tuple[Batch, asyncio.Future[Written | None]]] = deque()
        self._queued_tasks = self._writing = 0
        self._arrived = asyncio.Event()

    async def parse(self, body: bytes, reader: Callable[[bytes], T]) -> T:
        """Give the body, with any gzip undone, to a reader. Large ones stay off the event loop."""
        limit, text = self._settings.max_body_bytes, None
        with suppress(BadInput):
            text = gunzip(body, min(limit, _INLINE_BYTES))
        if text is not None and len(text) <= _INLINE_BYTES:
            return reader(text)
        return await asyncio.wrap_future(self._parser.submit(lambda: reader(gunzip(body, limit))))

    async def submit(self, batch: Batch, sender: Grant) -> Written | None:
        """Store a batch durably. None means that it is in the spool. Raises `SpoolFull`."""
        batch.sent_by, batch.user, batch.account = sender.id, sender.user, sender.account
        batch.trusted, batch.received_at = sender.is_trusted, self._database.now()
        written = None
        if self._database.writable and self._queued_tasks < _QUEUE_TASKS:
            loop = asyncio.get_running_loop()
            outcome: asyncio.Future[Written | None] = loop.create_future()
            self._queue.append((batch, outcome))
            self._queued_tasks += _weight(batch)
            self._arrived.set()
            # The commit may still happen after we give up on it. Writing twice is harmless.
            timeout = self._settings.spool_after.total_seconds() + len(batch.tasks) / 20_000
            timer = loop.call_later(timeout, _settle, outcome, None)
            written = await outcome
            timer.cancel()
        if written is None:
            await self._spool.put(batch)
        self._counters.count_batch(batch)
        return written

    async def write_forever(self) -> None:
        """Commit whatever has queued up. With no timer, a lone request waits for nothing."""
        # Waiting for a lock after the batches have gone to the spool would only hold up others.
        lock_seconds = max(1, self._settings.spool_after.total_seconds())
        while True:
            await self._arrived.wait()
            # A few tasks gain more from sharing the next commit than from a second writer.
            if self._writing and self._queued_tasks < _SECOND_WRITER_TASKS:
                self._arrived.clear()
                continue
            group = self._take_group()
            if not group:
                continue
            self._writing += 1
            results: Sequence[Written | None] = [None] * len(group)
            try:
                results = await store(self._database, [batch for batch, _ in group], lock_seconds)
                self.commits += 1
            except (DatabaseAway, QueryTooSlow) as error:
                log.warning("Cannot write, so %d batches go to the spool: %r", len(group), error)
            except Exception:
                log.exception("Cannot write, so %d batches go to the spool", len(group))
            for (_, outcome), written in zip(group, results, strict=True):
                _settle(outcome, written)
            self._writing -= 1
            if self._queue:
                self._arrived.set()

    def _take_group(self) -> list[tuple[Batch, asyncio.Future[Written | None]]]:
        group = []
        room = _GROUP_TASKS
        while self._queue and room > 0:
            batch, outcome = self._queue.popleft()
            self._queued_tasks -= _weight(batch)
            if not outcome.done():
                group.append((batch, outcome))
                room -= _weight(batch)
        if not self._queue:
            self._arrived.clear()
        return group


async def store(
    database: Database, batches: Sequence[Batch], lock_seconds: float | None = None
) -> list[Written]:
    """Commit batches together. Halving finds a record that Postgres refuses, and drops it alone."""
    try:
        return await _commit(database, batches, lock_seconds)
    except asyncpg.PostgresError as error:
        if not _is_bad_data(error):
            raise
        if len(batches) > 1:
            middle = len(batches) // 2
            first = await store(database, batches[:middle], lock_seconds)
            return first + await store(database, batches[middle:], lock_seconds)
        parts = (
            await store(database, halves, lock_seconds) if (halves := _halves(batches[0])) else []
        )
        if not halves:
            await _drop(database, batches[0], error)
        whole = Written()
        for part in parts:
            whole.new |= part.new
            whole.refused |= part.refused
        return [whole]


def _is_bad_data(error: asyncpg.PostgresError) -> bool:
    """Whether no column could hold some value. Any other error may be a fault of ours."""
    if error.__cause__ is not None:  # asyncpg could not encode an argument
        return isinstance(error.__cause__, OverflowError | UnicodeError)
    return isinstance(error, _BAD_VALUES)


async def _commit(
    database: Database, batches: Sequence[Batch], lock_seconds: float | None, tries: int = _TRIES
) -> list[Written]:
    try:
        async with database.ingesting(lock_seconds) as connection:
            return await write_batches(connection, batches, lock=tries < _TRIES)
    except (LockNeeded, *RACES, asyncpg.InvalidCachedStatementError):
        if tries == 1:
            raise
        return await _commit(database, batches, lock_seconds, tries - 1)


def _halves(batch: Batch) -> list[Batch]:
    """The batch in two parts, or nothing if it holds only one record."""
    empty = msgspec.structs.replace(batch, runs=[], tasks=[], problems=[])
    parts = [
        (name, items) for name in ("runs", "tasks", "problems") if (items := getattr(batch, name))
    ]
    if len(parts) == 1 and len(items := parts[0][1]) > 1:
        parts = [(parts[0][0], items[: len(items) // 2]), (parts[0][0], items[len(items) // 2 :])]
    halves = [msgspec.structs.replace(empty, **{name: items}) for name, items in parts]
    return halves if len(halves) > 1 else []


async def _drop(database: Database, batch: Batch, error: Exception) -> None:
    cause = f"Postgres would not store this record ({type(error).__name__})"
    task = ascii(batch.tasks[0].id[:200])[1:-1] if batch.tasks else None
    log.error("%s: task %s", cause, task)
    report = Batch(
        workspace=batch.workspace, source=batch.source, problems=[Problem("", cause, task=task)]
    )
    await _commit(database, [report], None)


def _weight(batch: Batch) -> int:
    return len(batch.tasks) or 1


def _settle(outcome: asyncio.Future[Written | None], written: Written | None) -> None:
    if not outcome.done():
        outcome.set_result(written)
