"""Connections to Postgres. Each kind of work has its own pool, so that none starves another."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import asyncpg

from app.settings import Settings
from app.store.db.connecting import connect_options, create_pool
from app.support.errors import UserError

# The planner takes a workspace that its statistics have not seen to hold one row, and then thinks
# any index that starts with the workspace as good as the right one. That makes a new workspace's
# first import quadratic. Behind a subquery, the workspace counts as an average one.
# Citus needs a plain equality to find the shard. In another collation, no index can use that one.
IN_WORKSPACE = 'workspace = (SELECT $1::text) AND workspace = $1::text COLLATE "POSIX"'


if TYPE_CHECKING:
    Connection = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
    Pool = asyncpg.Pool[asyncpg.Record]
else:
    Connection = asyncpg.pool.PoolConnectionProxy

log = logging.getLogger(__name__)

T = TypeVar("T")

WRITERS = 2
# With `read_connections`, these are all the connections that a replica opens to the primary.
POOL_SIZES = {"ingest": WRITERS + 1, "probe": 1, "control": 1, "bulk": 3}
# The database cannot do this now, through no fault of the statement.
AWAY = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.OperatorInterventionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.PostgresSystemError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.TargetServerAttributeNotMatched,
)
# Another writer got in the way, or was the first to store a task.
RACES = (asyncpg.TransactionRollbackError, asyncpg.UniqueViolationError)
_REPLICA_RETRY_SECONDS = 10
_REPLICA_LAG_SECONDS = 5
# How far a server has come in the write-ahead log, in bytes.
_LOG_POSITION = (
    "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
    "ELSE pg_current_wal_lsn() END - '0/0'"
)
_MAX_IDLE_WAIT_SECONDS = 0.5
_ROLLBACK_SECONDS = 2
_CLOCK_TOLERANCE_SECONDS = 1
# Filters differ so much in selectivity that a plan cached for one suits no other.
_PLANNER = (
    "SET LOCAL jit = off; SET LOCAL work_mem = '64MB'; "
    "SET LOCAL plan_cache_mode = force_custom_plan;"
)
_SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;"


class DatabaseAway(Exception):
    """Postgres cannot do this now: it is down, hanging, read-only or out of resources."""


class DatabaseBusy(DatabaseAway):
    """Postgres answers, but a lock or every connection of a pool is taken. This is no outage."""


class QueryTooSlow(Exception):
    """A statement or a transaction ran into its time limit."""


class WeWereSlow(QueryTooSlow):
    """Postgres ended a transaction in which it had waited too long for our next statement."""


class Limits(NamedTuple):
    """Seconds for one transaction, which Postgres itself enforces. None means no limit.

    A client that gives up only closes its socket, and a backend that waits for a lock or on a
    silent connection does not notice. It would keep its locks and its connection slot.
    """

    deadline: float | None  # on our side: to get a turn in the pool, and again to commit
    statement: float | None
    lock: float | None
    idle: float

    @classmethod
    def brief(cls, deadline: float) -> Limits:
        return cls(deadline, statement=0.8 * deadline, lock=0.4 * deadline, idle=2 * deadline)

    def as_sql(self) -> str:
        """For this transaction only, since PgBouncer shares sessions.

        Not SET LOCAL, for which Citus sends the whole string to its workers, BEGIN included.
        """
        limits = {
            "statement_timeout": self.statement,
            "lock_timeout": self.lock,
            "idle_in_transaction_session_timeout": self.idle,
        }
        return "SELECT " + ", ".join(
            f"set_config('{name}', '{min(max(1, round(seconds * 1000)), 2**31 - 1)}', true)"
            for name, seconds in limits.items()
            if seconds is not None
        )


class Database:
    """Each method gives a connection inside a transaction that commits when the block ends."""

    def __init__(
        self, url: str, settings: Settings, why_down: Callable[[], str | None] = lambda: None
    ) -> None:
        self.why_down = why_down  # known only of the local Postgres
        self.options = connect_options(url, pgbouncer=settings.pgbouncer)
        self.up_since: float | None = None  # on the monotonic clock
        self.writable = False
        self.write_seconds = settings.write_timeout.total_seconds()
        self._settings = settings
        self._pools: dict[str, Pool] = {}
        self._slots: dict[str, asyncio.Semaphore] = {}
        self._abandoned: set[int] = set()  # backends whose connections were closed with no answer
        self._clock_offset = time.time() - time.monotonic()
        self._retry_replica_at = 0.0
        self._positions: deque[tuple[float, int]] = deque()  # of the primary's log, and when
        self._urgent = 0  # transactions that a runner or a reader is waiting for
        self._idle = asyncio.Event()

    async def __aenter__(self) -> Database:
        """Connections open on first use, so this works while Postgres is away."""
        pgbouncer, readers = self._settings.pgbouncer, self._settings.read_connections
        pools = {name: (self.options, n) for name, n in (POOL_SIZES | {"read": readers}).items()}
        if replica := self._settings.replica_url:
            url = replica.get_secret_value()
            pools["replica"] = connect_options(url, pgbouncer=pgbouncer, primary=False), readers
        for name, (options, size) in pools.items():
            self._pools[name] = await create_pool(options, size)
            self._slots[name] = asyncio.Semaphore(size)
        return self

    async def __aexit__(self, *_: object) -> None:
        for pool in self._pools.values():
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await pool.close()

    @property
    def up(self) -> bool:
        return self.up_since is not None

    def now(self) -> datetime:
        """The time on Postgres's clock, which all replicas share. It runs on through an outage."""
        return datetime.fromtimestamp(time.monotonic() + self._clock_offset, UTC)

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

    async def probe(self) -> None:
        """Mark Postgres up if it answers, and follow its clock."""
        async with self._transaction("probe", Limits.brief(5)) as connection:
            asked = time.monotonic()
            ((read_only, clock),) = await connection.fetch(
                "SELECT current_setting('transaction_read_only') = 'on', clock_timestamp()"
            )
            self._follow_clock(clock.timestamp(), asked, time.monotonic())
        if read_only:
            # After a failover, only a new connection can find the new primary.
            await self._pools["probe"].expire_connections()
        self.mark_up(writable=not read_only)
        if "replica" in self._pools:
            # Where the position cannot be had, the standby is never used.
            with suppress(asyncpg.PostgresError):
                async with self._transaction("probe", Limits.brief(5)) as connection:
                    position = await connection.fetchval(f"SELECT {_LOG_POSITION}")
                self._positions.append((time.monotonic(), int(position)))
                self._drop_old_positions()

    async def end_silent_backends(self) -> None:
        if self.up:
            pids = set(self._abandoned)
            async with self._transaction("probe", Limits.brief(5)) as connection:
                ended = await _end_silent_backends(connection, pids, self.write_seconds / 2)
            self._abandoned -= pids
            if ended:
                log.warning("Ended %d backends of Postgres whose connections went silent", ended)

    def ingesting(
        self, lock_seconds: float | None = None
    ) -> AbstractAsyncContextManager[Connection]:
        """For live reports. It has no `transaction()` or `cursor()`: use SAVEPOINT."""
        half = self.write_seconds / 2
        limits = Limits(self.write_seconds, half, min(lock_seconds or half, 0.9 * half), half)
        return self._transaction("ingest", limits)

    def control(self, deadline: float = 5) -> AbstractAsyncContextManager[Connection]:
        """For tokens and other brief work that must not wait behind queries."""
        return self._transaction("control", Limits.brief(deadline))

    def reading(self, *, replica: bool = False) -> AbstractAsyncContextManager[Connection]:
        """One snapshot, bounded in time. With `replica`, it may be a few seconds old."""
        usable = "replica" in self._pools and time.monotonic() >= self._retry_replica_at
        return self._query("replica" if replica and usable else "read", _SNAPSHOT, idle=None)

    def writing(self) -> AbstractAsyncContextManager[Connection]:
        """For an admin's small changes."""
        return self._query("read", "", idle=self.write_seconds)

    def bulk(self, deadline: float | None = None) -> AbstractAsyncContextManager[Connection]:
        """For imports, exports, backtests and upkeep. Three may run at once.

        Work with no deadline may also idle for long, so it must lock no row that ingest needs.
        """
        idle = self.write_seconds if deadline else 600
        limits = Limits(deadline, deadline and 0.9 * deadline, self.write_seconds, idle)
        return self._transaction("bulk", limits, _PLANNER)

    async def wait_for_idle(self) -> None:
        """Between steps of long work: wait for a moment when nobody else waits for Postgres."""
        if self._urgent:
            self._idle.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_MAX_IDLE_WAIT_SECONDS):
                    await self._idle.wait()

    def _query(
        self, pool: str, mode: str, idle: float | None
    ) -> AbstractAsyncContextManager[Connection]:
        if not self.up and pool != "replica":
            raise DatabaseAway("Postgres is not answering")
        seconds = self._settings.query_timeout.total_seconds()
        deadline = 2 * seconds + 2
        limits = Limits(deadline, seconds, None, idle or deadline)
        return self._transaction(pool, limits, mode + _PLANNER)

    @asynccontextmanager
    async def _transaction(
        self, name: str, limits: Limits, setup: str = ""
    ) -> AsyncIterator[Connection]:
        urgent = name in ("ingest", "read")
        self._urgent += urgent
        try:
            async with (
                self._connection(name, limits.deadline) as connection,
                self._committing(connection, limits, setup, plain=name == "ingest"),
            ):
                yield connection
        except asyncpg.QueryCanceledError as error:
            raise QueryTooSlow from error
        except asyncpg.LockNotAvailableError as error:
            raise DatabaseBusy("another session holds a lock that this needs") from error
        except asyncpg.SerializationError as error:
            if name != "replica":
                raise
            self._avoid_replica(error)  # the standby cancelled the query to keep up
            raise DatabaseAway(str(error)) from error
        except (*AWAY, asyncpg.InternalClientError) as error:
            if not isinstance(error, asyncpg.InsufficientResourcesError):
                # Idle connections to a dead machine look alive, and each would cost a deadline.
                await self._expire_connections()
            raise DatabaseAway(str(error) or "Postgres did not answer in time") from error
        finally:
            self._urgent -= urgent
            if not self._urgent:
                self._idle.set()

    @asynccontextmanager
    async def _connection(self, name: str, deadline: float | None) -> AsyncIterator[Connection]:
        pool, slots = self._pools[name], self._slots[name]
        # Waiting for a turn is timed apart from connecting, since only the latter is an outage.
        try:
            async with asyncio.timeout(deadline):
                await slots.acquire()
        except TimeoutError:
            raise DatabaseBusy("every connection for this kind of work is in use") from None
        try:
            async with asyncio.timeout(deadline):
                connection = await (
                    self._acquire_replica() if name == "replica" else pool.acquire()
                )
            if connection is None:
                async with self._connection("read", deadline) as connection:
                    yield connection
                return
            try:
                yield connection
            except asyncpg.InterfaceError as error:
                if _is_closed(connection):
                    raise DatabaseAway("the connection to Postgres was lost") from error
                raise
            finally:
                await pool.release(connection)
        finally:
            slots.release()

    @asynccontextmanager
    async def _committing(
        self, connection: Connection, limits: Limits, setup: str, *, plain: bool
    ) -> AsyncIterator[None]:
        """With `plain`, BEGIN shares a round trip with the limits, but asyncpg does not know."""
        transaction = None if plain else connection.transaction()
        began = time.monotonic()
        pid, timer = connection.get_server_pid(), asyncio.timeout(limits.deadline)
        try:
            async with timer:
                if transaction:
                    await transaction.start()
                await connection.execute(
                    ("" if transaction else "BEGIN;") + setup + limits.as_sql()
                )
                yield
                await (transaction.commit() if transaction else connection.execute("COMMIT"))
        except BaseException as error:
            answered = closed = False
            try:
                # This also waits for a cancelled statement to end, so no backend is left behind.
                async with asyncio.timeout(_ROLLBACK_SECONDS):
                    await (
                        transaction.rollback() if transaction else connection.execute("ROLLBACK")
                    )
                answered = True
            except Exception as failure:
                closed = not isinstance(failure, TimeoutError)
            finally:
                if not answered:
                    with suppress(asyncpg.InterfaceError):
                        connection.terminate()
                    self._abandoned.add(pid)
            if answered and timer.expired() and isinstance(error, TimeoutError):
                raise QueryTooSlow from error
            # The server's last words are lost if we do not listen, so the time has to tell. In
            # long work it tells nothing.
            is_brief = limits.deadline is not None and limits.deadline <= 2 * limits.idle
            outstayed = is_brief and time.monotonic() - began > limits.idle
            if closed and outstayed and isinstance(error, Exception):
                raise WeWereSlow("taskgauge was too busy to go on with a transaction") from error
            raise

    async def _acquire_replica(self) -> Connection | None:
        """A standby may be away, frozen, behind, or without tables."""
        if not self._positions:
            return None
        self._drop_old_positions()
        pool, needed = self._pools["replica"], self._positions[0][1]
        check = f"SELECT FROM task LIMIT 0; SELECT WHERE {_LOG_POSITION} >= {needed}"
        try:
            connection = await pool.acquire()
            try:
                if await connection.execute(check, timeout=2) != "SELECT 1":
                    raise DatabaseAway(f"it is over {_REPLICA_LAG_SECONDS} s behind the primary")
            except BaseException:
                with suppress(asyncpg.InterfaceError):
                    connection.terminate()
                await pool.release(connection)
                raise
        except (
            *AWAY,
            asyncpg.PostgresError,
            asyncpg.InterfaceError,
            DatabaseAway,
            UserError,
        ) as error:
            self._avoid_replica(error)
            await pool.expire_connections()
            return None
        return connection

    def _drop_old_positions(self) -> None:
        """Leave the first at where the primary was as long ago as a standby may lag."""
        then = time.monotonic() - _REPLICA_LAG_SECONDS
        while len(self._positions) > 1 and self._positions[1][0] <= then:
            self._positions.popleft()

    def _avoid_replica(self, reason: Exception) -> None:
        log.warning("The read replica cannot be used, so the primary answers: %r", reason)
        self._retry_replica_at = time.monotonic() + _REPLICA_RETRY_SECONDS

    async def _expire_connections(self) -> None:
        for pool in self._pools.values():
            await pool.expire_connections()

    def _follow_clock(self, postgres: float, asked: float, answered: float) -> None:
        """Small differences are ignored, so that `now` does not go back and forth."""
        earliest, latest = asked + self._clock_offset, answered + self._clock_offset
        if not earliest - _CLOCK_TOLERANCE_SECONDS <= postgres <= latest + _CLOCK_TOLERANCE_SECONDS:
            log.warning("Postgres's clock differs by %+.0f s; following it", postgres - latest)
            self._clock_offset = postgres - answered


async def transact(database: Database, work: Callable[[Connection], Awaitable[T]]) -> T:
    """One step of long work, in a transaction that is tried again after a race."""
    for _ in range(3):
        with suppress(*RACES):
            async with database.bulk(deadline=300) as connection:
                return await work(connection)
    raise DatabaseAway("other writers keep getting in the way")


def _is_closed(connection: Connection) -> bool:
    with suppress(asyncpg.InterfaceError):  # the pool takes a closed one back by itself
        return connection.is_closed()
    return True


async def _end_silent_backends(
    connection: Connection, pids: Collection[int], seconds: float
) -> int:
    """End these backends of ours, and any replica's that has waited this long in mid-statement.

    No timeout of Postgres covers a client that falls silent between preparing and executing.
    """
    ended: int = await connection.fetchval(
        """
        SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
        WHERE datname = current_database() AND usename = session_user AND pid <> pg_backend_pid()
            AND application_name = current_setting('application_name')
            AND (pid = ANY($1::bigint[])
                OR state = 'active' AND wait_event = 'ClientRead'
                    AND state_change < statement_timestamp() - make_interval(secs => $2))
        """,
        list(pids),
        seconds,
    )
    return ended
