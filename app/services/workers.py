"""Running CPU-bound work in a child process, where it cannot hold the server's interpreter lock.

The child is a new interpreter at low priority. It is killed as soon as its caller stops waiting,
which a process pool cannot do. Arguments and results must be picklable.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import aclosing, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

T = TypeVar("T")


class WorkerDied(Exception):
    """The child ended before its work was done, for instance for lack of memory."""


async def call(function: Callable[..., T], *args: Any) -> T:
    """Return `function(*args)`, computed in a child process."""
    async with aclosing(_results(function, args, None)) as results:
        result: T = await anext(results)
        return result


def stream(
    function: Callable[..., Iterator[T]], *args: Any, stdin: BinaryIO | None = None
) -> AsyncGenerator[T, None]:
    """Yield what the generator `function(*args)` yields in a child process. None ends it."""
    return _results(function, args, stdin)


async def _results(
    function: Callable[..., Any], args: tuple[Any, ...], stdin: BinaryIO | None
) -> AsyncGenerator[Any, None]:
    import asyncio  # here, since the child also runs this file, and starts sooner without it

    paths = filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")])
    ours, theirs = Pipe()
    with theirs:
        # The function's module is on the command line so that `ps` shows what the child does.
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__, function.__module__, str(theirs.fileno())),
            stdin=stdin.fileno() if stdin else asyncio.subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"},
        )
    # The pipe closes with its last reference, which a thread may hold until the kill wakes it.
    try:
        await asyncio.to_thread(ours.send, (function, args))
        while (result := await asyncio.to_thread(ours.recv)) is not None:
            yield result
    except (EOFError, OSError):
        raise WorkerDied from None
    finally:
        with suppress(ProcessLookupError):
            child.kill()


if __name__ == "__main__":
    os.nice(10)
    gc.set_threshold(20_000)  # readers hold many rows, which each collection would walk
    parent = Connection(int(sys.argv[2]))
    work, arguments = parent.recv()
    answer = work(*arguments)
    for item in answer if isinstance(answer, Generator) else [answer]:
        parent.send(item)
    parent.send(None)
