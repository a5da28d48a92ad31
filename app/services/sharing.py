"""Keeping one token from holding up others: turns, shared answers, and a `job` token's limits.

All are kept in memory, so they hold for each replica apart.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec
from token_bucket import MemoryStorage

from app.model.grant import Grant
from app.services.errors import RateLimited
from app.settings import Settings

T = TypeVar("T")


class Turns:
    """A semaphore for each key. Taken before a shared queue, it bounds one key's places in that."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._in_use = WeakValueDictionary[Hashable, asyncio.Semaphore]()

    def of(self, *key: Hashable) -> asyncio.Semaphore:
        return self._in_use.setdefault(key, asyncio.Semaphore(self._at_once))


@dataclass
class _Flight:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    begun: int = 0
    ended: int = 0  # the number of the run that gave `result` or `error`
    result: Any = None
    error: Exception | None = None


class Coalescer:
    """Runs equal work once for all who wait for it, as when an array's jobs ask the same at once.

    A caller shares only a run that began after it called, so it sees all that was stored before.
    If the caller that does the work is cancelled, the next takes over.
    """

    def __init__(self) -> None:
        self._flights = WeakValueDictionary[Hashable, _Flight]()

    async def run(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        flight = self._flights.setdefault(key, _Flight())
        begun_before = flight.begun
        async with flight.lock:
            if flight.ended <= begun_before:
                flight.begun += 1
                try:
                    flight.result, flight.error = await work(), None
                except Exception as error:
                    flight.error = error
                flight.ended = flight.begun
            if flight.error:
                raise flight.error
            result: T = flight.result
            return result


class JobLimits:
    """Every user of a cluster may hold a `job` token, so these have limits and others have none."""

    def __init__(self, settings: Settings) -> None:
        requests, volume = settings.job_requests_per_hour, settings.job_bytes_per_day
        self._requests = _Allowance(requests, 3600, f"{requests} requests an hour")
        self._volume = _Allowance(volume, 86400, f"{volume} stored bytes a day", reserve=volume)

    def count_request(self, grant: Grant) -> None:
        """Raises `RateLimited`."""
        if grant.is_limited:
            self._requests.spend(grant, 1)

    def count_stored(self, grant: Grant, *records: object, overdraw: bool = False) -> None:
        """Call it before storing. The size is that of parsed records, however they were sent.

        `overdraw` is for a running pipeline that a refusal would end. It may take a second day's
        volume, and all else is refused until that has come back.
        """
        if grant.is_limited and any(records):
            self._volume.spend(grant, len(msgspec.msgpack.encode(records)), overdraw=overdraw)


class _Allowance:
    """A token bucket: all of the amount may be spent at once, and it comes back evenly."""

    def __init__(self, amount: int, seconds: int, name: str, reserve: int = 0) -> None:
        self._capacity, self._reserve = amount + reserve, reserve
        self._rate, self._name = amount / seconds, name
        self._buckets = MemoryStorage()

    def spend(self, grant: Grant, cost: int, *, overdraw: bool = False) -> None:
        key = f"{grant.workspace} {grant.id}"
        self._buckets.replenish(key, self._rate, self._capacity)
        needed, left = cost + (0 if overdraw else self._reserve), self._buckets.get_token_count(key)
        if needed > left:
            seconds = (min(needed, self._capacity) - left) / self._rate
            message = f"This job token is past its limit of {self._name}."
            raise RateLimited(message, max(1, math.ceil(seconds)))
        self._buckets.consume(key, cost)
