"""Changing the indexes of tables that may be large, while they are being written.

A migration runs in one transaction, where building an index would block writers. So a new index is
only declared in `app.store.tables`, and one that goes is named here.
"""

from __future__ import annotations

import logging
from contextlib import AsyncExitStack
from typing import Any

import asyncpg
from sqlalchemy import URL, Index
from sqlalchemy.schema import CreateIndex

from app.store.db.database import Connection
from app.store.tables import metadata

log = logging.getLogger(__name__)

_RETIRED = ("task_by_native_id", "task_by_job")
_LOCK = 0x696E646578  # "index"
_DIALECT = URL.create("postgresql+asyncpg").get_dialect()()


async def are_current(connection: Connection) -> bool:
    return await _stored(connection) == dict.fromkeys(_wanted(), True)


async def update_indexes(options: dict[str, Any]) -> bool:
    """Returns False if another process is at it."""
    async with AsyncExitStack() as stack:
        # Only a transaction's lock works through PgBouncer, and the build cannot run inside one.
        guard = await asyncpg.connect(**options)
        stack.callback(guard.terminate)
        await guard.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0")
        if not await guard.fetchval("SELECT pg_try_advisory_xact_lock($1)", _LOCK):
            return False
        await guard.execute("SELECT")  # closes the portal, whose snapshot the build would wait for
        connection = await asyncpg.connect(**options)
        stack.callback(connection.terminate)
        wanted, valid = _wanted(), await _stored(connection)
        for name in sorted(name for name in wanted if not valid.get(name)):
            log.info("Building the index %s", name)
            # An interrupted build leaves an index that is never used.
            await connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")
            statement = str(CreateIndex(wanted[name]).compile(dialect=_DIALECT))
            await connection.execute(statement.replace("INDEX", "INDEX CONCURRENTLY", 1))
        for name in valid.keys() - wanted.keys():
            await connection.execute(f"DROP INDEX CONCURRENTLY {name}")
    return True


def _wanted() -> dict[str, Index]:
    return {str(index.name): index for table in metadata.tables.values() for index in table.indexes}


async def _stored(connection: Any) -> dict[str, bool]:
    """Whether each is valid. Indexes that an admin has added are none of our business."""
    rows = await connection.fetch(
        """
        SELECT relname::text, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE pg_table_is_visible(oid) AND relname = ANY($1)
        """,
        [*_wanted(), *_RETIRED],
    )
    return dict(map(tuple, rows))
