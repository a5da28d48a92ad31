"""Parsing an upload in a process of its own, where it cannot hold the server's interpreter lock.

The file is the worker's standard input. It answers with frames: a length, then MessagePack.
"""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import BinaryIO

import msgspec

from app.sources.common.decoding import BadInput, TooLarge
from app.sources.common.options import Options
from app.sources.registry import Chunk, read_file

# A process takes longer to start than a file this small takes to read.
_INLINE_BYTES = 2**15
_PATIENCE = 20  # seconds for a chunk
_SLOWEST_BYTES_A_SECOND = 200_000  # parts of a file may hold nothing to make a chunk of
_LENGTH = 4


class _Frame(msgspec.Struct):
    chunk: Chunk | None = None  # None ends the stream
    error: str | None = None
    too_large: bool = False


async def read_upload(file: BinaryIO, options: Options, limit: int) -> AsyncGenerator[Chunk, None]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    # Gzip can be far larger than it looks, and a pattern can take forever.
    if size <= _INLINE_BYTES and file.read(2) != b"\x1f\x8b" and not options.recipe_pattern:
        for chunk in await asyncio.to_thread(lambda: list(read_file(file, options, limit))):
            yield chunk
        return
    file.flush()
    path = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, msgspec.json.encode(options), str(limit)),
        stdin=file.fileno(),
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": path.rstrip(os.pathsep)},
    )
    assert process.stdout is not None
    decode = msgspec.msgpack.Decoder(_Frame).decode
    try:
        while True:
            async with asyncio.timeout(_PATIENCE + size / _SLOWEST_BYTES_A_SECOND):
                length = int.from_bytes(await process.stdout.readexactly(_LENGTH))
                frame = decode(await process.stdout.readexactly(length))
            if frame.error:
                raise (TooLarge if frame.too_large else BadInput)(frame.error)
            if frame.chunk is None:
                return
            yield frame.chunk
    except TimeoutError:
        hint = " Make recipe_pattern simpler." if options.recipe_pattern else ""
        raise TooLarge(f"Reading the file made no progress within the time limit.{hint}") from None
    finally:
        if process.returncode is None:
            process.kill()


def main() -> None:
    os.nice(10)
    options = msgspec.json.decode(sys.argv[1], type=Options)

    def send(frame: _Frame) -> None:
        data = msgspec.msgpack.encode(frame)
        sys.stdout.buffer.write(len(data).to_bytes(_LENGTH) + data)
        sys.stdout.buffer.flush()

    try:
        for chunk in read_file(sys.stdin.buffer, options, int(sys.argv[2])):
            send(_Frame(chunk))
    except BadInput as error:
        send(_Frame(error=str(error), too_large=isinstance(error, TooLarge)))
    else:
        send(_Frame())


if __name__ == "__main__":
    main()
