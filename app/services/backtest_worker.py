"""A backtest is seconds of arithmetic. A thread would hold the GIL, so a child process does it."""

from __future__ import annotations

import asyncio
import os
import pickle
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import app
from app.sizing.backtest import Setup, replay


async def pack(chunks: AsyncIterator[list[tuple[Any, ...]]]) -> tuple[list[bytes], int]:
    """Rows in the form that `replay_apart` takes, and their number."""
    packed, count = [], 0
    async for chunk in chunks:
        packed.append(pickle.dumps(chunk))
        count += len(chunk)
    return packed, count


async def replay_apart(packed: list[bytes], setup: Setup, limit: int) -> dict[str, Any] | None:
    """Replay the newest `limit` rows. None if the child died, as for lack of memory."""
    if not packed:
        return replay([], setup)
    paths = [str(Path(app.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"},
    )
    try:
        output, _ = await child.communicate(pickle.dumps((packed, setup, limit)))
    finally:
        with suppress(ProcessLookupError):
            child.kill()
    return None if child.returncode else dict(pickle.loads(output))


def _child() -> None:
    os.nice(10)
    packed, setup, limit = pickle.load(sys.stdin.buffer)
    newest_first = [row for chunk in packed for row in pickle.loads(chunk)]
    pickle.dump(replay(newest_first[:limit][::-1], setup), sys.stdout.buffer)


if __name__ == "__main__":
    _child()
