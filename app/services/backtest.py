"""Replaying a workspace's history. That is seconds of arithmetic, so a child process does it."""

from __future__ import annotations

import asyncio
from typing import Any

import numpy as np

from app.model.history import make_history
from app.services import workers
from app.services.errors import Refusal
from app.sizing.backtest import Method, Setup, replay
from app.sizing.decision import Rounding
from app.sizing.replay import Entry
from app.store.advice_config import list_aliases, list_queues
from app.store.db.database import Database
from app.store.prices import read_price_history
from app.store.read.filters import Filters
from app.store.read.history import stream_replay

_WAIT_SECONDS = 30
_REPLAY_SECONDS = 540


class BacktestBusy(Refusal):
    """Each replica runs one at a time, so that backtests never take more than a core."""

    code = "busy"


class BacktestTooLarge(Refusal):
    code = "unavailable"


class Backtests:
    def __init__(self, database: Database, rounding: Rounding) -> None:
        self._database, self._rounding = database, rounding
        self._lock = asyncio.Lock()

    async def run(
        self, filters: Filters, method: Method, see: str, limit: int
    ) -> tuple[dict[str, Any], Setup]:
        """The scores of the latest `limit` tasks, and the setup that they were replayed under."""
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                await self._lock.acquire()
        except TimeoutError:
            raise BacktestBusy("Another backtest is running.") from None
        try:
            entries, chunks, width = [], [make_history([])], len(Entry._fields)
            async with self._database.bulk(deadline=120) as connection:
                queues = await list_queues(connection, filters.workspace)
                aliases = await list_aliases(connection, filters.workspace)
                prices = await read_price_history(connection, filters.workspace)
                async for rows in stream_replay(connection, filters, see, limit + 1):
                    entries += [row[:width] for row in rows]
                    chunks.append(make_history(row[width:] for row in rows))
            setup = Setup(method, self._rounding, queues, aliases, prices)
            oldest_first = entries[:limit][::-1], np.concatenate(chunks)[:limit][::-1]
            async with asyncio.timeout(_REPLAY_SECONDS):
                scores = await workers.call(replay, *oldest_first, setup)
        except (TimeoutError, workers.WorkerDied):
            message = "The backtest ran out of time or memory. Try a lower limit."
            raise BacktestTooLarge(message) from None
        finally:
            self._lock.release()
        about = {"truncated": len(entries) > limit, "currency": prices and prices.currency}
        return about | scores, setup
