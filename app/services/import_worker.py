"""Parsing an uploaded file into chunks, in a worker process unless the file is small."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import BinaryIO

import msgspec

from app.services import workers
from app.sources.common.decoding import BadInput, TooLarge
from app.sources.common.options import Options
from app.sources.registry import Chunk, read_file

# A process takes longer to start than a file this small takes to read.
_INLINE_BYTES = 2**15
# Limits for one chunk. They count CPU time, which a busy machine does not add to.
_CHUNK_SECONDS = 20
_SLOWEST_BYTES_A_SECOND = 200_000  # parts of a file may hold nothing to make a chunk of


class _OutOfTime(BaseException):
    """Not an `Exception`, so that no reader takes it for a bad value."""


async def read_upload(
    file: BinaryIO, options: Options, limit: int, processes: asyncio.Semaphore
) -> AsyncGenerator[Chunk, None]:
    size = file.seek(0, os.SEEK_END)
    # Gzip can be far larger than it looks, and a pattern can take forever.
    gzipped = os.pread(file.fileno(), 2, 0) == b"\x1f\x8b"
    if size <= _INLINE_BYTES and not gzipped and not options.recipe_pattern:
        for chunk in await asyncio.to_thread(lambda: list(_read(file, options, limit))):
            yield chunk
        return
    seconds = _CHUNK_SECONDS + size / _SLOWEST_BYTES_A_SECOND
    results = workers.stream(_read_stdin, options, limit, seconds, stdin=file)
    async with processes, aclosing(results):
        async for result in results:
            if isinstance(result, BadInput):
                raise result
            yield msgspec.msgpack.decode(result, type=Chunk)


def _read(file: BinaryIO, options: Options, limit: int) -> Iterator[Chunk]:
    file.seek(0)
    for chunk in read_file(file, options, limit):
        for task in chunk.tasks:
            options.add_defaults(task)
        yield chunk


def _read_stdin(options: Options, limit: int, seconds: float) -> Iterator[bytes | BadInput]:
    """Chunks go as MessagePack, which the server decodes faster than a pickle."""

    def stop(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGPROF, stop)
    try:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        for chunk in _read(sys.stdin.buffer, options, limit):
            signal.setitimer(signal.ITIMER_PROF, seconds)
            yield msgspec.msgpack.encode(chunk)
    except BadInput as error:
        yield error
    except _OutOfTime:
        hint = " Make recipe_pattern simpler." if options.recipe_pattern else ""
        yield TooLarge(f"Reading the file made no progress within the time limit.{hint}")
