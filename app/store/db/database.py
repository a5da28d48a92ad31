"""Connections to Postgres. Each kind of work has its own pool, so that none starves another."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

import asyncpg
import msgspec

from app.settings import Settings
from app.store.db.connecting import connect, connect_options

if TYPE_CHECKING:
    Connection = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
    Pool = asyncpg.Pool[asyncpg.Record]
else:
    Connection = asyncpg.pool.PoolConnectionProxy

log = logging.getLogger(__name__)

WRITERS = 2
# The database cannot do this now, through no fault of the statement.
AWAY = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.OperatorInterventionError,
    asyncpg.PostgresSystemError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.TargetServerAttributeNotMatched,
)
_REPLICA_RETRY_SECONDS = 10
_MAX_IDLE_WAIT_SECONDS = 0.5


class DatabaseAway(Exception):
    """Postgres is down, hanging, read-only or out of connections."""


class QueryTooSlow(Exception):
    """A statement ran into its time limit."""


class Database:
    """Each method gives a connection inside a transaction that commits when the block ends."""

    def __init__(self, url: str, settings: Settings) -> None:
        self.options = connect_options(url, pgbouncer=settings.pgbouncer)
        self.up_since: float | None = None  # on the monotonic clock
        self.writable = False
        self._settings = settings
        self._pools: dict[str, Pool] = {}
        self._retry_replica_at = 0.0
        self._urgent = 0  # transactions that a runner or a reader is waiting for
        self._idle = asyncio.Event()

    async def __aenter__(self) -> Database:
        """Connections open on first use, so this works while Postgres is away."""
        readers = self._settings.read_connections
        for name, size in {"ingest": WRITERS + 1, "control": 2, "read": readers, "bulk": 3}.items():
            self._pools[name] = await _pool(self.options, size)
        if replica := self._settings.replica_url:
            url = replica.get_secret_value()
            options = connect_options(url, pgbouncer=self._settings.pgbouncer, primary=False)
            self._pools["replica"] = await _pool(options, readers)
        return self

    async def __aexit__(self, *_: object) -> None:
        for pool in self._pools.values():
            with suppress(TimeoutError):
                await asyncio.wait_for(pool.close(), 0.5)

    @property
    def up(self) -> bool:
        return self.up_since is not None

    def mark_up(self, *, writable: bool = True) -> None:
        if not self.up or writable != self.writable:
            if writable:
                log.info("Postgres is answering")
            else:
                log.error("Postgres is read-only, so tasks go to the spool")
            self.up_since, self.writable = time.monotonic(), writable

    def mark_down(self, reason: Exception) -> None:
        if self.up:
            log.error("Postgres is away, so tasks go to the spool: %s", reason)
            self.up_since, self.writable = None, False

    async def check_writable(self) -> bool:
        async with self.control() as connection:
            writable: bool = await connection.fetchval("SHOW transaction_read_only") == "off"
        if not writable:
            # After a failover, only a new connection can find the new primary.
            await self._pools["control"].expire_connections()
        return writable

    def ingesting(self) -> AbstractAsyncContextManager[Connection]:
        return self._transaction("ingest", deadline=20)

    def control(self, deadline: float = 5) -> AbstractAsyncContextManager[Connection]:
        """For tokens and other brief work that must not wait behind queries."""
        return self._transaction("control", deadline=deadline)

    def reading(self, *, replica: bool = False) -> AbstractAsyncContextManager[Connection]:
        """One snapshot, bounded in time. With `replica`, it may lag behind the primary."""
        usable = "replica" in self._pools and time.monotonic() >= self._retry_replica_at
        pool = "replica" if replica and usable else "read"
        return self._bounded(pool, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;")

    def writing(self) -> AbstractAsyncContextManager[Connection]:
        """For an admin's small changes."""
        return self._bounded("read", "")

    def bulk(self, deadline: float | None = None) -> AbstractAsyncContextManager[Connection]:
        """For imports, exports, backtests and upkeep. Three may run at once."""
        return self._transaction("bulk", deadline=deadline, setup=_PLANNER)

    async def wait_for_idle(self) -> None:
        """Between steps of long work: wait for a moment when nobody else waits for Postgres."""
        if self._urgent:
            self._idle.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._idle.wait(), _MAX_IDLE_WAIT_SECONDS)

    give_way = wait_for_idle

    def _bounded(self, pool: str, setup: str) -> AbstractAsyncContextManager[Connection]:
        if not self.up and pool != "replica":
            raise DatabaseAway("Postgres is not answering")
        seconds = self._settings.query_timeout.total_seconds()
        # SET LOCAL, because PgBouncer refuses these at connection time.
        setup += f"{_PLANNER}; SET LOCAL statement_timeout = {max(1, round(seconds * 1000))}"
        return self._transaction(pool, deadline=2 * seconds + 2, setup=setup)

    @asynccontextmanager
    async def _transaction(
        self, name: str, *, deadline: float | None, setup: str = ""
    ) -> AsyncIterator[Connection]:
        urgent = name in ("ingest", "read")
        self._urgent += urgent
        try:
            async with asyncio.timeout(deadline):
                pool, connection = await self._acquire(name)
                try:
                    transaction = connection.transaction()
                    await transaction.start()
                    if setup:
                        await connection.execute(setup)
                    yield connection
                    await transaction.commit()
                except BaseException:
                    # A rollback would hang on a frozen server. Closing the socket never does,
                    # and after a failover the next connection finds the new primary.
                    with suppress(asyncpg.InterfaceError):
                        connection.terminate()
                    raise
                finally:
                    await pool.release(connection)
        except asyncpg.QueryCanceledError as error:
            raise QueryTooSlow from error
        except asyncpg.SerializationError as error:
            if name != "replica":
                raise
            self._avoid_replica(error)  # the standby cancelled the query to keep up
            raise DatabaseAway(str(error)) from error
        except (*AWAY, asyncpg.InternalClientError) as error:
            # Idle connections to a dead machine look alive, and each would cost a deadline.
            for pool in self._pools.values():
                await pool.expire_connections()
            raise DatabaseAway(str(error) or "Postgres did not answer in time") from error
        except asyncpg.InterfaceError as error:
            if "closed" in str(error) or "released" in str(error):
                raise DatabaseAway("the connection to Postgres was lost") from error
            raise
        finally:
            self._urgent -= urgent
            if not self._urgent:
                self._idle.set()

    async def _acquire(self, name: str) -> tuple[Pool, Connection]:
        pool = self._pools[name]
        if name != "replica":
            return pool, await pool.acquire()
        try:
            return pool, await _acquire_answering(pool)
        except (*AWAY, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            self._avoid_replica(error)
            await pool.expire_connections()
            return await self._acquire("read")

    def _avoid_replica(self, reason: Exception) -> None:
        log.warning("The read replica is away, so the primary answers: %r", reason)
        self._retry_replica_at = time.monotonic() + _REPLICA_RETRY_SECONDS


async def _acquire_answering(pool: Pool) -> Connection:
    """A standby may be frozen, or so far behind that it has no tables."""
    connection = await pool.acquire()
    try:
        await connection.execute("SELECT FROM task LIMIT 0", timeout=2)
    except BaseException:
        with suppress(asyncpg.InterfaceError):
            connection.terminate()
        await pool.release(connection)
        raise
    return connection


# Filters differ so much in selectivity that a plan cached for one suits no other.
_PLANNER = (
    "SET LOCAL jit = off; SET LOCAL work_mem = '64MB'; "
    "SET LOCAL plan_cache_mode = force_custom_plan"
)


async def _pool(options: dict[str, Any], size: int) -> Pool:
    return await asyncpg.create_pool(
        min_size=0,
        max_size=size,
        init=_use_json,
        reset=_skip_reset,
        connect=lambda *_, **__: connect(options),
    )


async def _use_json(connection: asyncpg.Connection[asyncpg.Record]) -> None:
    await connection.set_type_codec(
        "jsonb",
        schema="pg_catalog",
        encoder=lambda value: msgspec.json.encode(value).decode(),
        decoder=msgspec.json.decode,
    )


async def _skip_reset(_: asyncpg.Connection[asyncpg.Record]) -> None:
    """Nothing outlives a transaction here, so asyncpg's reset would be a wasted round trip."""
