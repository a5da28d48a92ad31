"""What an import's worker process runs. It imports little, since every upload starts one."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from app.sources.common.decoding import BadInput, TooLarge
from app.sources.common.options import Options
from app.sources.registry import Chunk, read_file


class _OutOfTime(BaseException):
    """Not an `Exception`, so that no reader takes it for a bad value."""


def read_chunks(file: BinaryIO, options: Options, limit: int) -> Iterator[Chunk]:
    file.seek(0)
    for chunk in read_file(file, options, limit):
        for task in chunk.tasks:
            options.add_defaults(task)
        yield chunk


def read_stdin(options: Options, limit: int, seconds: float) -> Iterator[bytes | BadInput]:
    """Chunks go as MessagePack, which the server decodes faster than a pickle."""

    def stop(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGPROF, stop)
    try:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        for chunk in read_chunks(sys.stdin.buffer, options, limit):
            signal.setitimer(signal.ITIMER_PROF, seconds)
            yield msgspec.msgpack.encode(chunk)
    except BadInput as error:
        yield error
    except _OutOfTime:
        hint = " Make recipe_pattern simpler." if options.recipe_pattern else ""
        yield TooLarge(f"Reading the file made no progress within the time limit.{hint}")
