"""Watching Postgres, and this replica's state for probes, `status` and Prometheus.

The state is known while Postgres is away too.
"""

from __future__ import annotations

import logging
import ssl
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import asyncpg
from prometheus_client.core import GaugeMetricFamily

from app.model.grant import Grant
from app.services.drain import Drain
from app.services.tokens import Keyring, ensure_admin_token
from app.settings import Settings
from app.store import activity
from app.store.db import migrate
from app.store.db.database import Database, DatabaseAway, DatabaseBusy, QueryTooSlow
from app.store.spool import Spool
from app.support.errors import UserError
from app.support.paths import ADMIN_TOKEN_FILE
from app.support.version import VERSION

log = logging.getLogger(__name__)

_MISCONFIGURED = (
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    ssl.SSLCertVerificationError,
)
# Longer than a report waits in a spool that is being drained as it fills.
_BACKLOG_SECONDS = 30
_OF_THE_TOKEN = ("workspace", "scope", "user", "only_account", "expires_at")


@dataclass
class Health:
    settings: Settings
    database: Database
    spool: Spool
    drain: Drain
    keyring: Keyring
    _prepared = False  # the schema is current and the admin token exists

    async def check_at_start(self) -> None:
        try:
            await self._check()
        except (DatabaseAway, QueryTooSlow) as error:
            if isinstance(error.__cause__, _MISCONFIGURED) and not self.keyring.loaded:
                raise UserError(f"Postgres refuses TASKGAUGE_DATABASE_URL: {error}") from error
            log.error(
                "Starting without Postgres; check TASKGAUGE_DATABASE_URL if it is up: %s", error
            )

    async def watch(self) -> None:
        try:
            await self._check()
        except DatabaseBusy:
            raise
        except DatabaseAway as error:
            self.database.mark_down(error)

    async def _check(self) -> None:
        if not self._prepared:
            await migrate.migrate(self.database, apply=self.settings.migrate_at_start)
            if self.settings.admin_token is None:
                await ensure_admin_token(self.database, self.settings.data_dir / ADMIN_TOKEN_FILE)
            self._prepared = True
        if not self.database.up:
            await self.keyring.refresh()
        await self.database.probe()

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

    def metrics(self) -> list[GaugeMetricFamily]:
        spool, up = self.spool, self.database.writable
        age = self._oldest_spooled_seconds() or 0
        figures = (
            ("database_up", "Whether Postgres answers and takes writes.", up),
            ("spool_tasks", "Task reports waiting in this replica's spool.", spool.tasks),
            ("spool_bytes", "Size of what waits in this replica's spool.", spool.bytes),
            ("spool_limit_bytes", "Size at which the spool is full.", spool.max_bytes),
            ("spool_oldest_age_seconds", "How long the oldest report has waited; 0 if none.", age),
        )
        return [GaugeMetricFamily(f"taskgauge_{name}", text, n) for name, text, n in figures]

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
