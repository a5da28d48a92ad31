"""Jobs that repeat for as long as the service runs: backfills, silent runs and retention."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from asyncpg import Record

from app.services.drain import Drain
from app.services.errors import NotFound
from app.settings import Settings
from app.store import activity
from app.store.db.database import Database, DatabaseAway, QueryTooSlow, transact
from app.store.write import runs, upkeep, writer
from app.store.write.deletion import prune
from app.support.errors import UserError
from app.support.paths import write_private

log = logging.getLogger(__name__)


def every(
    seconds: float, job: Callable[[], Awaitable[object]], when: Callable[[], bool] = lambda: True
) -> asyncio.Task[None]:
    async def repeat() -> None:
        while True:
            pause = seconds
            try:
                if when():
                    await job()
                else:
                    pause = min(seconds, 0.5)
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


async def stop(jobs: Collection[asyncio.Task[None]], patience: float = 3) -> None:
    """`patience` is the seconds that a job gets to roll back before it is cancelled again.

    Once is not always enough: an error in a job's cleanup replaces the cancellation.
    """
    running = set(jobs)
    while running:
        for job in running:
            job.cancel()
        _, running = await asyncio.wait(running, timeout=patience)
    await asyncio.gather(*jobs, return_exceptions=True)  # or asyncio would log their errors again


async def tidy_up(database: Database, settings: Settings, drain: Drain) -> None:
    """Trim the list of problems, and mark silent runs and tasks as lost."""
    if (up_since := database.up_since) is None or not database.writable:
        return
    async with database.bulk(deadline=120) as connection:
        await activity.trim_problems(connection)
        # After an outage or a restart, runs get time to report again. Heartbeats that still wait
        # in the spool have not been heard either.
        up_seconds = time.monotonic() - up_since
        if up_seconds > settings.silent_run_timeout.total_seconds() and drain.error is None:
            await upkeep.expire_silent(
                connection, settings.silent_run_timeout, settings.silent_task_timeout
            )


async def continue_backfills(database: Database) -> None:
    """The requests are stored, so any replica can finish what another began."""
    for waiting in await transact(database, runs.waiting_backfills):
        await _backfill(database, waiting)


async def mark_real(database: Database, workspace: str, run: str) -> None:
    """Let a run that was called a stub, and its tasks, count again."""
    waiting = await transact(database, lambda c: runs.clear_stub(c, workspace, run))
    if waiting is None:
        raise NotFound("There is no run with that id.")
    await _backfill(database, waiting)


async def _backfill(database: Database, waiting: Record) -> None:
    cursor: runs.Cursor | None = runs.START
    while cursor:
        step = partial(writer.continue_backfill, waiting=waiting, cursor=cursor)
        cursor = await transact(database, step)


CLOCK_FILE = "retention-clock"
_CATCH_UP_SPEED = 2
_NOTABLE_LAG = timedelta(days=1)
# A pass visits every workspace, so it rests for this many times as long as it took, up to a limit.
_REST, _LONGEST_REST_SECONDS = 100, 3600


class Retention:
    """Postgres's clock is not enough: a local Postgres shares the service's, and its jumps.

    So the time that counts here gains at most twice the time that the service has really run,
    and is kept in the data directory across restarts.
    """

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._keep = database, settings.retention
        self._path = settings.data_dir / CLOCK_FILE
        self._time: datetime | None = None
        self._advanced_at = time.monotonic()
        self._lagging = False
        self._due = 0.0
        with suppress(OSError, ValueError):
            self._time = datetime.fromisoformat(self._path.read_text().strip()).astimezone(UTC)

    async def apply(self) -> None:
        """The clock advances while retention is off too, so that it is right when turned on."""
        now = await self._advance()
        if self._keep and (began := time.monotonic()) >= self._due:
            before = now - self._keep
            if self._keep >= timedelta(days=7):
                # Hourly, since each deletion makes the oldest summary out of date.
                before = before.replace(minute=0, second=0, microsecond=0)
            tasks, runs = await prune(self._database, before)
            ended = time.monotonic()
            self._due = ended + min(_REST * (ended - began), _LONGEST_REST_SECONDS)
            if tasks or runs:
                cut_off = before.isoformat(timespec="seconds")
                log.info("Retention deleted %d tasks and %d runs before %s", tasks, runs, cut_off)

    async def _advance(self) -> datetime:
        clock, moment = self._database.now(), time.monotonic()
        allowed = timedelta(seconds=_CATCH_UP_SPEED * (moment - self._advanced_at))
        now = min(clock, self._time + allowed) if self._time else clock
        self._time, self._advanced_at = max(self._time or now, now), moment
        was_lagging, self._lagging = self._lagging, clock - now > _NOTABLE_LAG
        if self._keep and self._lagging and not was_lagging:
            log.warning(
                "The clock has jumped to %s, or the service was stopped, so retention goes by %s "
                "and catches up slowly. If the clock is right, you may stop the service and "
                "delete %s",
                *(f"{clock:%Y-%m-%d}", f"{now:%Y-%m-%d}", self._path),
            )
        with suppress(OSError):
            await asyncio.to_thread(write_private, self._path, self._time.isoformat().encode())
        return now
