"""Deleting old tasks, by a clock that cannot jump forwards."""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from app.settings import Settings
from app.store.db.database import Database
from app.store.write.deletion import prune
from app.support.paths import write_private

log = logging.getLogger(__name__)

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
