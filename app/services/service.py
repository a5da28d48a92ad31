"""The parts of a running service, and the jobs that run beside its routes."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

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
from app.services.tokens import Keyring
from app.services.upkeep import Retention, continue_backfills, every, stop, tidy_up
from app.settings import Settings
from app.store.db.database import WRITERS, Database, DatabaseAway, QueryTooSlow
from app.store.spool import Spool
from app.support.paths import SPOOL_DIR

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings, database: Database, spool: Spool) -> None:
        self.settings = settings
        self.database = database
        self.keyring = Keyring(database, settings)
        self.sessions = Sessions(database, self.keyring, settings)
        self.drain = Drain(database, spool)
        self.health = Health(settings, database, spool, self.drain, self.keyring)
        self.counters = Counters()
        self.ingest = Ingest(database, spool, self.counters, settings)
        self.gauges = Gauges(database, settings)
        self.job_limits = JobLimits(settings)
        self.imports = Imports(database, settings, self.job_limits)
        self.advice = Advice(database, settings)
        self.backtests = Backtests(database, self.advice.rounding)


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
        startup = asyncio.create_task(service.health.check_at_start())
        upkeep_seconds = min(30, settings.silent_run_timeout.total_seconds() / 4)
        jobs = [
            startup,
            *(asyncio.create_task(ingest.write_forever()) for _ in range(WRITERS)),
            every(0.5, service.health.watch, when=startup.done),
            every(0.5, database.end_silent_backends),
            every(0.5, drain.run_pass),
            every(0.5, keyring.refresh, when=lambda: database.up),
            every(5, keyring.save_uses),
            every(0.5, lambda: service.gauges.refresh(ingest.commits + drain.moved)),
            every(1, lambda: continue_backfills(database), lambda: database.writable),
            every(upkeep_seconds, lambda: tidy_up(database, settings, drain)),
            every(upkeep_seconds, Retention(database, settings).apply, lambda: database.writable),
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
