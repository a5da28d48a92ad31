"""Parsing an uploaded file into chunks, in a worker process unless the file is small."""

from __future__ import annotations

import asyncio
import os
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
_CHUNK_SECONDS = 20
_SLOWEST_BYTES_A_SECOND = 200_000  # parts of a file may hold nothing to make a chunk of


async def read_upload(file: BinaryIO, options: Options, limit: int) -> AsyncGenerator[Chunk, None]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    # Gzip can be far larger than it looks, and a pattern can take forever.
    if size <= _INLINE_BYTES and file.read(2) != b"\x1f\x8b" and not options.recipe_pattern:
        for chunk in await asyncio.to_thread(lambda: list(read_file(file, options, limit))):
            yield chunk
        return
    seconds = _CHUNK_SECONDS + size / _SLOWEST_BYTES_A_SECOND
    try:
        async with aclosing(workers.stream(_read_stdin, options, limit, stdin=file)) as results:
            while result := await asyncio.wait_for(anext(results, None), seconds):
                if isinstance(result, BadInput):
                    raise result
                yield msgspec.msgpack.decode(result, type=Chunk)
    except TimeoutError:
        hint = " Make recipe_pattern simpler." if options.recipe_pattern else ""
        raise TooLarge(f"Reading the file made no progress within the time limit.{hint}") from None


def _read_stdin(options: Options, limit: int) -> Iterator[bytes | BadInput]:
    """Chunks go as MessagePack, which the server decodes faster than a pickle."""
    try:
        yield from map(msgspec.msgpack.encode, read_file(sys.stdin.buffer, options, limit))
    except BadInput as error:
        yield (TooLarge if isinstance(error, TooLarge) else BadInput)(str(error))
