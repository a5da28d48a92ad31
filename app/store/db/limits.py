"""Time limits that Postgres itself enforces.

A client that gives up only closes its socket, and a backend that waits for a lock or on a silent
connection does not notice. It would keep its locks and its connection slot.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from app.store.db.database import Connection


class Limits(NamedTuple):
    """Seconds for one transaction. None means no limit."""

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


async def end_silent_backends(connection: Connection, pids: Collection[int], seconds: float) -> int:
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
