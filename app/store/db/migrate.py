"""Bring the schema up to date, safely when many replicas start at once.

A migration runs in one transaction, where building an index would block writers. So a new index is
only declared in `app.store.tables`, and is built afterwards while the table is being written.
"""

from __future__ import annotations

import asyncio
import logging
import uuid
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path
from typing import Any

import asyncpg
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlalchemy.schema import CreateIndex

from app.store.db import citus
from app.store.db.database import AWAY, Connection, Database, DatabaseAway
from app.store.db.orm import DIALECT
from app.store.tables import metadata
from app.support.errors import UserError

log = logging.getLogger(__name__)

MIGRATION_LOCK = 0x7461736B67617567  # "taskgaug"
# While a migration waits for a table, the replicas that are serving wait behind it.
_LOCK_SECONDS = 2
_INDEX_LOCK = 0x696E646578  # "index"
_RETIRED_INDEXES = ("task_by_native_id", "task_by_job", "task_by_run")


def _scripts() -> Path:
    """A wheel carries the migrations inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[2]
    packaged = package / "migrations"
    return packaged if packaged.is_dir() else package.parent / "alembic"


@cache
def known_revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory(str(_scripts())).walk_revisions()]


async def current_revision(connection: Connection) -> str | None:
    if await connection.fetchval("SELECT to_regclass('alembic_version') IS NULL"):
        return None
    revision: str | None = await connection.fetchval("SELECT version_num FROM alembic_version")
    return revision


async def migrate(database: Database, *, apply: bool = True) -> None:
    """Apply what is missing, or with `apply=False` only insist that nothing is."""
    async with database.control() as connection:
        revision = await current_revision(connection)
        encoding = await connection.fetchval("SHOW server_encoding")
    if encoding != "UTF8":
        raise UserError(f"The database's encoding is {encoding}. Create it with ENCODING 'UTF8'.")
    if revision is not None and revision not in known_revisions():
        raise UserError(
            f"A later release of taskgauge has migrated this database, to revision {revision}. "
            "Run that release, or restore a backup from before the upgrade."
        )
    if revision != known_revisions()[0]:
        if not apply:
            raise UserError("The database schema is out of date. Run: taskgauge migrate")
        while not await _upgrade(database.options):
            log.warning("The migration waits for a long transaction to end")
            await asyncio.sleep(_LOCK_SECONDS)
        if revision is None:  # the tables are empty, so this takes no time
            await finish_migration(database)


async def finish_migration(database: Database) -> bool:
    """Do the slow part, which blocks nobody. Returns False if another process is at it."""
    async with database.control() as connection:
        if await _stored_indexes(connection) == dict.fromkeys(_wanted_indexes(), True):
            return True
    try:
        return await _update_indexes(database.options)
    except AWAY as error:
        raise DatabaseAway(str(error)) from error


def create_engine(options: dict[str, Any]) -> AsyncEngine:
    def connect() -> Any:
        # Unique statement names, since PgBouncer may hand over a used server connection.
        return dialect.connect(
            async_creator_fn=lambda: asyncpg.connect(**options),
            prepared_statement_cache_size=0,
            prepared_statement_name_func=lambda: f"taskgauge_{uuid.uuid4().hex}",
        )

    engine = create_async_engine("postgresql+asyncpg://", creator=connect, poolclass=sa.NullPool)
    dialect = engine.dialect
    return engine


def run_migrations(connection: sa.Connection, revision: str = "head") -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_scripts()).replace("%", "%%"))
    command.upgrade(config, revision)


async def _upgrade(options: dict[str, Any]) -> bool:
    """Returns False, having changed nothing, if a table is in use for too long."""

    try:
        async with create_engine(options).begin() as connection:
            await connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            await connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'")
            await connection.run_sync(run_migrations)
            driver: Any = (await connection.get_raw_connection()).driver_connection
            if await citus.is_distributed(driver):
                await citus.distribute(driver)
    except sa.exc.ProgrammingError as error:
        raise UserError(
            f"Cannot migrate the database: {error.orig}. "
            "taskgauge needs a database of its own, in which its user may create tables."
        ) from error
    except (sa.exc.DBAPIError, *AWAY) as error:
        # Postgres went away part of the way through, or is a standby.
        cause = getattr(getattr(error, "orig", None), "__cause__", error)
        if isinstance(cause, asyncpg.LockNotAvailableError):
            return False
        if isinstance(cause, AWAY):
            raise DatabaseAway(str(cause)) from cause
        raise
    log.info("The schema is at revision %s", known_revisions()[0])
    return True


async def _update_indexes(options: dict[str, Any]) -> bool:
    """Returns False if another process is at it."""
    async with AsyncExitStack() as stack:
        # Only a transaction's lock works through PgBouncer, and the build cannot run inside one.
        guard = await asyncpg.connect(**options)
        stack.callback(guard.terminate)
        await guard.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0")
        if not await guard.fetchval("SELECT pg_try_advisory_xact_lock($1)", _INDEX_LOCK):
            return False
        await guard.execute("SELECT")  # closes the portal, whose snapshot the build would wait for
        connection = await asyncpg.connect(**options)
        stack.callback(connection.terminate)
        wanted, valid = _wanted_indexes(), await _stored_indexes(connection)
        for name in sorted(name for name in wanted if not valid.get(name)):
            log.info("Building the index %s", name)
            # An interrupted build leaves an index that is never used.
            await connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")
            statement = str(CreateIndex(wanted[name]).compile(dialect=DIALECT))
            await connection.execute(statement.replace("INDEX", "INDEX CONCURRENTLY", 1))
        for name in valid.keys() - wanted.keys():
            await connection.execute(f"DROP INDEX CONCURRENTLY {name}")
    return True


def _wanted_indexes() -> dict[str, sa.Index]:
    return {str(index.name): index for table in metadata.tables.values() for index in table.indexes}


async def _stored_indexes(connection: Any) -> dict[str, bool]:
    """Whether each is valid. Indexes that an admin has added are none of our business."""
    rows = await connection.fetch(
        """
        SELECT relname::text, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE pg_table_is_visible(oid) AND relname = ANY($1)
        """,
        [*_wanted_indexes(), *_RETIRED_INDEXES],
    )
    return dict(map(tuple, rows))
