"""One step of long work, in a transaction that is tried again after a race."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import asyncpg

from app.store.db.database import Connection, Database, DatabaseAway

T = TypeVar("T")

# Another writer got in the way, or was the first to store a task.
RACES = (asyncpg.TransactionRollbackError, asyncpg.UniqueViolationError)


async def transact(database: Database, work: Callable[[Connection], Awaitable[T]]) -> T:
    for _ in range(3):
        with suppress(*RACES):
            async with database.bulk(deadline=300) as connection:
                return await work(connection)
    raise DatabaseAway("other writers keep getting in the way")
