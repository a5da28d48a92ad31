"""Importing a file: save the upload, parse it, and store it. Each workspace has its own queue."""

from __future__ import annotations

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing
from typing import BinaryIO
from weakref import WeakValueDictionary

from app.model.grant import Grant
from app.model.imports import ImportReport
from app.services.import_worker import read_upload
from app.services.import_writer import Connections, ImportWriter
from app.settings import Settings
from app.sources.common.options import Options
from app.store.db.database import Database, DatabaseAway

_LARGE_BYTES = 2**20
# One more than a workspace can use, which is one for a large file and one for a small one.
_WORKERS = 3


class NoRoom(Exception):
    """The upload cannot be saved without taking disk space that the spool may need."""


class Imports:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._connections = Connections(database)
        self._workers = asyncio.Semaphore(_WORKERS)
        self._locks = WeakValueDictionary[tuple[str, bool], asyncio.Lock]()
        self._saved_bytes = 0  # of all uploads that are on disk now
        self._tasks: set[asyncio.Task[None]] = set()  # the event loop holds them only weakly

    async def start(
        self, body: AsyncIterator[bytes], options: Options, grant: Grant, *, dry_run: bool
    ) -> tuple[ImportReport, asyncio.Task[None]]:
        """Return the report, and the task that fills it in, once the file has proved readable.

        The task never waits for the caller. If it fails or is cancelled, what it stored stays.
        """
        if not self._database.up:
            raise DatabaseAway("Postgres is not answering")
        writer = ImportWriter(
            self._connections, options, grant, self._settings.data_dir, dry_run=dry_run
        )
        task = asyncio.create_task(self._run(body, options, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        try:
            await asyncio.wait([writer.begun, task], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            raise
        if not writer.begun.done():
            await task  # raises the reason
        return writer.report, task

    async def _run(
        self, body: AsyncIterator[bytes], options: Options, writer: ImportWriter
    ) -> None:
        async with AsyncExitStack() as stack:
            file = await self._receive(body, options.workspace, stack)
            chunks = read_upload(file, options, self._settings.max_import_bytes, self._workers)
            await writer.write(await stack.enter_async_context(aclosing(chunks)))

    async def _receive(
        self, body: AsyncIterator[bytes], workspace: str, stack: AsyncExitStack
    ) -> BinaryIO:
        """Save the upload and take its workspace's lock for files of its size.

        A large upload is not read on until it has the lock, so waiting ones take little disk.
        """
        size = 0

        def release() -> None:
            self._saved_bytes -= size

        stack.callback(release)
        try:
            # The file has no name on disk, so nothing of it outlives the import.
            file = stack.enter_context(tempfile.TemporaryFile(dir=self._settings.data_dir))  # noqa: SIM115
            async for block in body:
                if size <= _LARGE_BYTES < size + len(block):
                    await stack.enter_async_context(self._lock(workspace, large=True))
                size += len(block)
                self._saved_bytes += len(block)
                await asyncio.to_thread(self._save, file, block)
        except OSError:
            raise NoRoom from None
        if size <= _LARGE_BYTES:
            await stack.enter_async_context(self._lock(workspace, large=False))
        return file

    def _save(self, file: BinaryIO, block: bytes) -> None:
        """Leave free what the spool may grow to or, on a smaller disk, as much as uploads take."""
        free = shutil.disk_usage(self._settings.data_dir).free - len(block)
        if free < min(self._settings.spool_max_bytes, self._saved_bytes):
            raise NoRoom
        file.write(block)
        file.flush()

    def _lock(self, workspace: str, *, large: bool) -> asyncio.Lock:
        return self._locks.setdefault((workspace, large), asyncio.Lock())
