"""Changing the indexes of tables that may be large, while they are being written.

A migration runs in one transaction, where building an index would block writers. So a new index is
only declared in `app.store.tables`, and one that goes is named here.
"""

from __future__ import annotations

import logging
from contextlib import AsyncExitStack
from typing import Any

import asyncpg
from sqlalchemy import URL
from sqlalchemy.schema import CreateIndex

from app.store.tables import metadata

log = logging.getLogger(__name__)

_RETIRED = ("task_by_native_id",)
_LOCK = 0x696E646578  # "index"
_DIALECT = URL.create("postgresql+asyncpg").get_dialect()()
_STORED = """
    SELECT relname::text, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE pg_table_is_visible(oid) AND relname = ANY($1)
"""


async def update_indexes(options: dict[str, Any]) -> bool:
    """Returns False if another process is at it."""
    wanted = {str(i.name): i for table in metadata.tables.values() for i in table.indexes}
    async with AsyncExitStack() as stack:
        connection = await asyncpg.connect(**options)
        stack.callback(connection.terminate)
        valid = {row[0]: row[1] for row in await connection.fetch(_STORED, [*wanted, *_RETIRED])}
        if valid == dict.fromkeys(wanted, True):
            return True
        # Only a transaction's lock works through PgBouncer, and the build cannot run inside one.
        guard = await asyncpg.connect(**options)
        stack.callback(guard.terminate)
        await guard.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0")
        if not await guard.fetchval("SELECT pg_try_advisory_xact_lock($1)", _LOCK):
            return False
        await guard.execute("SELECT")  # closes the portal, whose snapshot the build would wait for
        valid = {row[0]: row[1] for row in await connection.fetch(_STORED, [*wanted, *_RETIRED])}
        for name in sorted(name for name in wanted if not valid.get(name)):
            log.info("Building the index %s", name)
            # An interrupted build leaves an index that is never used.
            await connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")
            statement = str(CreateIndex(wanted[name]).compile(dialect=_DIALECT))
            await connection.execute(statement.replace("INDEX", "INDEX CONCURRENTLY", 1))
        for name in valid.keys() - wanted.keys():
            await connection.execute(f"DROP INDEX CONCURRENTLY {name}")
    return True
