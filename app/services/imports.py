"""Importing a file: save the upload, parse it, and store it. Each token has its own queue."""

from __future__ import annotations

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing
from typing import BinaryIO

import msgspec

from app.model.grant import Grant
from app.model.imports import ImportReport
from app.services import workers
from app.services.import_worker import read_chunks, read_stdin
from app.services.import_writer import Connections, ImportWriter
from app.services.sharing import JobLimits, Turns
from app.settings import Settings
from app.sources.common.decoding import BadInput
from app.sources.common.options import Options
from app.sources.registry import Chunk
from app.store.db.database import Database, DatabaseAway

_LARGE_BYTES = 2**20
# A token may run one large import and one small one. Each of these is one more than the last, so
# that neither a token nor a workspace can take all.
_IMPORTS_OF_A_WORKSPACE = 3
_WORKERS = 4
# A process takes longer to start than a file this small takes to read.
_INLINE_BYTES = 2**15
# Limits for one chunk. They count CPU time, which a busy machine does not add to.
_CHUNK_SECONDS = 20
_SLOWEST_BYTES_A_SECOND = 200_000  # parts of a file may hold nothing to make a chunk of


class NoRoom(Exception):
    """The upload cannot be saved without taking disk space that the spool may need."""


class Imports:
    def __init__(self, database: Database, settings: Settings, limits: JobLimits) -> None:
        self._database, self._settings, self._limits = database, settings, limits
        self._connections = Connections(database)
        self._workers = asyncio.Semaphore(_WORKERS)
        self._token_turns = Turns(1)
        self._workspace_turns = Turns(_IMPORTS_OF_A_WORKSPACE)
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
        task = asyncio.create_task(self._run(body, options, grant, writer))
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
        self, body: AsyncIterator[bytes], options: Options, grant: Grant, writer: ImportWriter
    ) -> None:
        async with AsyncExitStack() as stack:
            file = await self._receive(body, grant, stack)
            await stack.enter_async_context(self._workspace_turns.of(grant.workspace))
            chunks = read_upload(file, options, self._settings.max_import_bytes, self._workers)
            await stack.enter_async_context(aclosing(chunks))
            await writer.write(chunks if writer.report.dry_run else self._counted(chunks, grant))

    async def _counted(self, chunks: AsyncIterator[Chunk], grant: Grant) -> AsyncIterator[Chunk]:
        async for chunk in chunks:
            self._limits.count_stored(grant, chunk.runs, chunk.tasks, chunk.events)
            yield chunk

    async def _receive(
        self, body: AsyncIterator[bytes], grant: Grant, stack: AsyncExitStack
    ) -> BinaryIO:
        """Save the upload and take its token's turn for files of its size.

        A large upload is not read on until its turn, so waiting ones take little disk.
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
                    await stack.enter_async_context(self._token_turns.of(grant.id, "large"))
                size += len(block)
                self._saved_bytes += len(block)
                await asyncio.to_thread(self._save, file, block)
        except OSError:
            raise NoRoom from None
        if size <= _LARGE_BYTES:
            await stack.enter_async_context(self._token_turns.of(grant.id, "small"))
        return file

    def _save(self, file: BinaryIO, block: bytes) -> None:
        """Leave free what the spool may grow to or, on a smaller disk, as much as uploads take."""
        free = shutil.disk_usage(self._settings.data_dir).free - len(block)
        if free < min(self._settings.spool_max_bytes, self._saved_bytes):
            raise NoRoom
        file.write(block)
        file.flush()


async def read_upload(
    file: BinaryIO, options: Options, limit: int, processes: asyncio.Semaphore
) -> AsyncGenerator[Chunk, None]:
    """Parse it into chunks, in a worker process unless it is small."""
    size = file.seek(0, os.SEEK_END)
    # Gzip can be far larger than it looks, and a pattern can take forever.
    gzipped = os.pread(file.fileno(), 2, 0) == b"\x1f\x8b"
    if size <= _INLINE_BYTES and not gzipped and not options.recipe_pattern:
        for chunk in await asyncio.to_thread(lambda: list(read_chunks(file, options, limit))):
            yield chunk
        return
    seconds = _CHUNK_SECONDS + size / _SLOWEST_BYTES_A_SECOND
    results = workers.stream(read_stdin, options, limit, seconds, stdin=file)
    async with processes, aclosing(results):
        async for result in results:
            if isinstance(result, BadInput):
                raise result
            yield msgspec.msgpack.decode(result, type=Chunk)
