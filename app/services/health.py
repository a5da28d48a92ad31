"""This replica's own state, for probes, `status` and Prometheus. It is known without Postgres."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prometheus_client.core import GaugeMetricFamily

from app.model.grant import Grant
from app.services.drain import Drain
from app.services.metrics import Counters, Gauges, exposition
from app.services.tokens import Keyring
from app.store import activity
from app.store.db import migrate
from app.store.db.database import Database, DatabaseAway, QueryTooSlow
from app.store.spool import Spool
from app.support.version import VERSION

# Longer than a report waits in a spool that is being drained as it fills.
_BACKLOG_SECONDS = 30
_OF_THE_TOKEN = ("workspace", "scope", "user", "only_account", "expires_at")


@dataclass
class Health:
    database: Database
    spool: Spool
    drain: Drain
    keyring: Keyring
    counters: Counters
    gauges: Gauges

    def why_not_ready(self, *, need_tokens: bool) -> str | None:
        if self.spool.full and (problem := self._storing_problem()):
            return f"The spool is full. {problem}"
        if need_tokens and not self.keyring.loaded and not self.database.writable:
            return "The database is away, and this replica has not yet had the tokens from it."
        return None

    def storage(self) -> dict[str, Any]:
        """Whether the tasks that this replica accepts reach Postgres."""
        problem = self._storing_problem()
        return {
            "database": "up" if self.database.writable else "down",
            "storing": problem is None,
            "storing_problem": problem,
            "spooled_tasks": self.spool.tasks,
            "oldest_spooled_seconds": self._oldest_spooled_seconds(),
        }

    async def status(self, grant: Grant) -> dict[str, Any]:
        state = self.storage() | {name: getattr(grant, name) for name in _OF_THE_TOKEN}
        state |= {"version": VERSION, "expected_revision": migrate.known_revisions()[0]}
        state["spool_losses"] = self.spool.losses()
        if self.database.up:
            with suppress(DatabaseAway, QueryTooSlow):
                async with self.database.control() as connection:
                    state["schema_revision"] = await migrate.current_revision(connection)
                    state["last_ingest"] = await activity.last_ingest(connection, grant.workspace)
        return state

    async def metrics(self, workspace: str) -> bytes:
        spool, up = self.spool, self.database.writable
        age = self._oldest_spooled_seconds() or 0
        figures = (
            ("database_up", "Whether Postgres answers and takes writes.", up),
            ("spool_tasks", "Task reports waiting in this replica's spool.", spool.tasks),
            ("spool_bytes", "Size of what waits in this replica's spool.", spool.bytes),
            ("spool_limit_bytes", "Size at which the spool is full.", spool.max_bytes),
            ("spool_oldest_age_seconds", "How long the oldest report has waited; 0 if none.", age),
        )
        live = [GaugeMetricFamily(f"taskgauge_{name}", text, n) for name, text, n in figures]
        text = exposition([*live, *self.counters.families(workspace)])
        return text + await self.gauges.text(workspace)

    def _storing_problem(self) -> str | None:
        if not self.database.writable:
            if self.database.up:
                return "Postgres is read-only."
            return self.database.why_down() or "Postgres is not answering."
        if self.spool.batches and self.drain.error:
            return self.drain.error
        if (self._oldest_spooled_seconds() or 0) > _BACKLOG_SECONDS:
            return "The spool has a backlog, which is being moved to Postgres."
        return None

    def _oldest_spooled_seconds(self) -> float | None:
        oldest = self.spool.oldest_at
        if oldest is None:
            return None
        return max(0, round((self.database.now() - oldest).total_seconds(), 1))
