"""The parts of a running service, and the jobs that run beside its routes."""

from __future__ import annotations

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import asyncpg

from app.services.counters import Counters
from app.services.gauges import Gauges
from app.services.ingest import Ingest
from app.settings import Settings
from app.store import activity
from app.store.db.database import WRITERS, Database, DatabaseAway, QueryTooSlow
from app.store.db.migrate import migrate
from app.store.spool import Spool
from app.store.tokens import ROOT, Keyring, add_token, new_secret
from app.store.write import upkeep
from app.store.write.deletion import prune
from app.support.errors import UserError
from app.support.paths import ADMIN_TOKEN_FILE, SPOOL_DIR, write_private

log = logging.getLogger(__name__)

_MISCONFIGURED = (
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    ssl.SSLCertVerificationError,
)


@dataclass
class Service:
    settings: Settings
    database: Database
    keyring: Keyring
    ingest: Ingest
    gauges: Gauges
    counters: Counters
    prepared: bool = False  # the schema is current and the admin token exists


@asynccontextmanager
async def run_service(settings: Settings, url: str) -> AsyncIterator[Service]:
    """Starts with or without Postgres. Raises `UserError` where waiting would not help."""
    spool = Spool(settings.data_dir / SPOOL_DIR, settings.spool_max_bytes)
    async with Database(url, settings) as database:
        admin_token = settings.admin_token and settings.admin_token.get_secret_value()
        keyring = Keyring(database, spool.directory, admin_token or None)
        ingest = Ingest(database, spool, settings.spool_after)
        gauges = Gauges(database, settings)
        service = Service(settings, database, keyring, ingest, gauges, Counters())
        first_look = asyncio.create_task(_first_look(service))
        jobs = [
            first_look,
            *(asyncio.create_task(ingest.write_forever()) for _ in range(WRITERS)),
            _every(0.5, lambda: _watch_database(service, first_look)),
            _every(0.5, ingest.drain),
            _every(0.5, lambda: gauges.refresh(keyring.workspaces(), ingest.commits)),
            _every(_upkeep_seconds(settings), lambda: _upkeep(service)),
        ]
        try:
            # A long migration or a frozen server must not keep runners waiting.
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(first_look), 15)
            yield service
        finally:
            for job in jobs:
                job.cancel()
            await asyncio.gather(*jobs, return_exceptions=True)
            with suppress(DatabaseAway, TimeoutError):
                await asyncio.wait_for(ingest.drain(), 15)
            if spool.batches:
                log.warning(
                    "%d tasks stay in %s until the next start", spool.tasks, spool.directory
                )
            spool.close()


async def _first_look(service: Service) -> None:
    try:
        await _check_database(service)
    except DatabaseAway as error:
        if isinstance(error.__cause__, _MISCONFIGURED) and not service.keyring.remembers:
            raise UserError(f"Postgres refuses TASKGAUGE_DATABASE_URL: {error}") from error
        log.error("Starting without Postgres; check TASKGAUGE_DATABASE_URL if it is up: %s", error)


async def _watch_database(service: Service, first_look: asyncio.Task[None]) -> None:
    if first_look.done():
        try:
            await _check_database(service)
        except DatabaseAway as error:
            service.database.mark_down(error)


async def _check_database(service: Service) -> None:
    if not service.prepared:
        await migrate(service.database, apply=service.settings.migrate_at_start)
        if service.settings.admin_token is None:
            await _ensure_admin_token(service)
        service.prepared = True
    await service.keyring.refresh()
    service.database.mark_up(writable=await service.database.check_writable())


async def _ensure_admin_token(service: Service) -> None:
    path = service.settings.data_dir / ADMIN_TOKEN_FILE
    if not path.exists() or not path.read_text().strip():
        write_private(path, f"{new_secret()}\n".encode())
        log.info("Made an admin token in %s", path)
    async with service.database.control() as connection:
        await add_token(connection, path.read_text().strip(), ROOT, "first admin")


def _upkeep_seconds(settings: Settings) -> float:
    return min(30, settings.silent_run_timeout.total_seconds() / 4)


async def _upkeep(service: Service) -> None:
    settings, database = service.settings, service.database
    if database.up_since is None or not database.writable:
        return
    async with database.bulk(deadline=120) as connection:
        await activity.trim_problems(connection)
        # After an outage or a restart the silence was ours, so runs get time to be heard again.
        if time.monotonic() - database.up_since > settings.silent_run_timeout.total_seconds():
            await upkeep.expire_silent(
                connection, settings.silent_run_timeout, settings.silent_task_timeout
            )
    if settings.retention:
        await prune(database, datetime.now(UTC) - settings.retention)


def _every(seconds: float, job: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
    async def repeat() -> None:
        while True:
            pause = seconds
            try:
                await job()
            except (DatabaseAway, QueryTooSlow) as error:
                log.debug("A background job must wait: %r", error)
            except UserError as error:
                log.error("%s", error)
                pause = max(seconds, 5)
            except Exception:
                log.exception("A background job failed and will be tried again")
                pause = max(seconds, 5)
            await asyncio.sleep(pause)

    return asyncio.create_task(repeat())
