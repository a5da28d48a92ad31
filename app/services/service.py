"""The parts of a running service, and the jobs that run beside its routes."""

from __future__ import annotations

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import asyncpg

from app.model import calendar
from app.services.advice import Advice
from app.services.backtest import Backtests
from app.services.drain import Drain
from app.services.health import Health
from app.services.imports import Imports
from app.services.ingest import Ingest
from app.services.metrics import Counters, Gauges
from app.services.sessions import Sessions
from app.services.sharing import JobLimits
from app.services.summaries import Summariser
from app.services.tokens import Keyring, ensure_admin_token
from app.services.upkeep import Retention, continue_backfills, every, stop
from app.settings import Settings
from app.store import activity
from app.store.db.database import WRITERS, Database, DatabaseAway, DatabaseBusy, QueryTooSlow
from app.store.db.migrate import migrate
from app.store.spool import Spool
from app.store.write import upkeep
from app.support.errors import UserError
from app.support.paths import ADMIN_TOKEN_FILE, SPOOL_DIR

log = logging.getLogger(__name__)

_MISCONFIGURED = (
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    ssl.SSLCertVerificationError,
)


class Service:
    def __init__(self, settings: Settings, database: Database, spool: Spool) -> None:
        self.settings = settings
        self.database = database
        self.keyring = Keyring(database, settings)
        self.sessions = Sessions(database, self.keyring, settings)
        self.counters = Counters()
        self.ingest = Ingest(database, spool, self.counters, settings)
        self.drain = Drain(database, spool)
        self.retention = Retention(database, settings)
        self.gauges = Gauges(database, settings)
        self.health = Health(database, spool, self.drain, self.keyring, self.counters, self.gauges)
        self.job_limits = JobLimits(settings)
        self.imports = Imports(database, settings, self.job_limits)
        self.advice = Advice(database, settings)
        self.backtests = Backtests(database, self.advice.rounding)
        self.prepared = False  # the schema is current and the admin token exists


@asynccontextmanager
async def run_service(
    settings: Settings, url: str, why_down: Callable[[], str | None]
) -> AsyncIterator[Service]:
    """Starts with or without Postgres. Raises `UserError` where waiting would not help."""
    calendar.use_zone(settings.timezone)
    spool = Spool(settings.data_dir / SPOOL_DIR, settings.spool_max_bytes)
    async with Database(url, settings, why_down) as database:
        service = Service(settings, database, spool)
        keyring, ingest, drain = service.keyring, service.ingest, service.drain
        startup = asyncio.create_task(_check_database_at_start(service))
        jobs = [
            startup,
            *(asyncio.create_task(ingest.write_forever()) for _ in range(WRITERS)),
            every(0.5, lambda: _watch_database(service, startup)),
            every(0.5, database.end_silent_backends),
            every(0.5, drain.run_pass),
            every(0.5, keyring.refresh, when=lambda: database.up),
            every(5, keyring.save_uses),
            every(0.5, lambda: service.gauges.refresh(ingest.commits + drain.moved)),
            every(1, lambda: continue_backfills(database), lambda: database.writable),
            every(_upkeep_seconds(settings), lambda: _upkeep(service)),
            every(_upkeep_seconds(settings), service.retention.apply, lambda: database.writable),
            every(2, Summariser(database).run_once, lambda: database.writable),
        ]
        try:
            # A long migration or a frozen server must not keep runners waiting.
            with suppress(TimeoutError):
                async with asyncio.timeout(15):
                    await asyncio.shield(startup)
            yield service
        finally:
            await stop(jobs)
            for last_job, seconds in ((drain.run_pass, 15), (keyring.save_uses, 2)):
                with suppress(DatabaseAway, QueryTooSlow, TimeoutError):
                    async with asyncio.timeout(seconds):
                        await last_job()
            if spool.batches:
                log.warning(
                    "%d tasks stay in %s until the next start", spool.tasks, spool.directory
                )
            spool.close()


async def _check_database_at_start(service: Service) -> None:
    try:
        await _check_database(service)
    except (DatabaseAway, QueryTooSlow) as error:
        if isinstance(error.__cause__, _MISCONFIGURED) and not service.keyring.loaded:
            raise UserError(f"Postgres refuses TASKGAUGE_DATABASE_URL: {error}") from error
        log.error("Starting without Postgres; check TASKGAUGE_DATABASE_URL if it is up: %s", error)


async def _watch_database(service: Service, startup: asyncio.Task[None]) -> None:
    if startup.done():
        try:
            await _check_database(service)
        except DatabaseBusy:
            raise
        except DatabaseAway as error:
            service.database.mark_down(error)


async def _check_database(service: Service) -> None:
    if not service.prepared:
        await migrate(service.database, apply=service.settings.migrate_at_start)
        if service.settings.admin_token is None:
            await ensure_admin_token(service.database, service.settings.data_dir / ADMIN_TOKEN_FILE)
        service.prepared = True
    if not service.database.up:
        await service.keyring.refresh()
    await service.database.probe()


def _upkeep_seconds(settings: Settings) -> float:
    return min(30, settings.silent_run_timeout.total_seconds() / 4)


async def _upkeep(service: Service) -> None:
    settings, database = service.settings, service.database
    if (up_since := database.up_since) is None or not database.writable:
        return
    async with database.bulk(deadline=120) as connection:
        await activity.trim_problems(connection)
        # After an outage or a restart, runs get time to report again. Heartbeats that still wait
        # in the spool have not been heard either.
        up_seconds = time.monotonic() - up_since
        if up_seconds > settings.silent_run_timeout.total_seconds() and service.drain.error is None:
            await upkeep.expire_silent(
                connection, settings.silent_run_timeout, settings.silent_task_timeout
            )
