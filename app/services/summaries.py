"""Keeping summaries current in the background. Any number of replicas may do this at once.

Answers never depend on it: what has no current summary is read from the tasks.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby

from app.store.db.database import Connection, Database, DatabaseAway
from app.store.db.migrate import finish_migration
from app.store.prices import read_price_history
from app.store.read.expressions import DAY, FOREVER, UNDATED
from app.store.summaries import rows
from app.store.summaries.definitions import CARRIED, Summary
from app.store.summaries.periods import Period, day_of, period_of, stored_periods

log = logging.getLogger(__name__)

FEWEST_TASKS = 5000  # a smaller workspace is read as quickly from its tasks
RECENT_DAYS = 35  # these have summaries of their own, for windows such as the last 30 days
# Writers do not mark today. The wait covers their transactions and clocks that differ.
_SETTLING = timedelta(hours=2)
_STEP_SECONDS = 1800
_VISIT_SECONDS = 900  # for workspaces with no marked change, where only the date moves on
_RETRY_SECONDS = 0.2
# Rebuilding rests for this many times as long as it worked, up to a limit.
_REST_FACTOR = 10
_LONGEST_REST_SECONDS = 300


class Busy(Exception):
    """Another process is working on this workspace's summaries."""


class Summariser:
    """The background job. Times are on the monotonic clock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._indexed = False
        self._next_round = 0.0
        self._next_build: dict[str, float] = {}

    async def run_once(self) -> None:
        """Visit the workspaces that have changed, and now and then all of them."""
        self._indexed = self._indexed or await finish_migration(self._database)
        async with self._database.bulk(deadline=60) as connection:
            workspaces = await rows.changed_workspaces(connection)
            if time.monotonic() >= self._next_round:
                self._next_round = time.monotonic() + _VISIT_SECONDS
                workspaces |= await rows.list_workspaces(connection)
        for workspace in sorted(workspaces):
            try:
                await self._visit(workspace)
            except Busy:
                continue
            except DatabaseAway:
                raise
            except Exception:  # one workspace must not hold up the others
                log.exception("Cannot summarise the workspace %s", workspace)
                self._next_build[workspace] = time.monotonic() + _LONGEST_REST_SECONDS

    async def _visit(self, workspace: str) -> None:
        began = time.monotonic()
        if began < self._next_build.get(workspace, 0):
            return
        if not await _has_summaries_or_needs_them(self._database, workspace):
            return
        await refresh(self._database, workspace)
        now = time.monotonic()
        self._next_build[workspace] = now + min(_REST_FACTOR * (now - began), _LONGEST_REST_SECONDS)


async def refresh(database: Database, workspace: str) -> None:
    """Drop what is out of date and build what is missing, newest first, in short transactions."""
    async with _step(database, workspace) as connection:
        await rows.drop_changed(connection, workspace)
        today = await _today(connection)
        days = await rows.days_with_tasks(connection, workspace, today)
        prices = await read_price_history(connection, workspace)
        is_kept = partial(_is_kept, today=today, price_dates=prices.changes if prices else ())
        wanted, ends = await rows.wanted_summaries(connection, workspace), {}
        for summary in wanted:
            stored = await stored_periods(connection, workspace, summary.name)
            unwanted = {period for period in stored if not is_kept(summary, period)}
            await rows.drop(connection, workspace, summary, unwanted)
            ends[summary.name] = {p[:2]: p.end for p in stored if p not in unwanted}
    for periods in _steps(days, today):
        for summary in wanted:
            missing = [p for p in periods if ends[summary.name].get(p[:2], UNDATED) < p.end]
            if missing := [period for period in missing if is_kept(summary, period)]:
                async with _step(database, workspace) as connection:
                    await rows.build(connection, workspace, summary, missing)


async def bring_up_to_date(database: Database, workspace: str, *, rebuild: bool = False) -> None:
    """Summarise a workspace however small it is, and wait if another process is at it."""
    while True:
        with suppress(Busy):
            if rebuild:
                async with _step(database, workspace) as connection:
                    await rows.drop_all(connection, workspace)
                rebuild = False
            return await refresh(database, workspace)
        await asyncio.sleep(_RETRY_SECONDS)


@asynccontextmanager
async def _step(database: Database, workspace: str) -> AsyncIterator[Connection]:
    await database.wait_for_idle()
    async with database.bulk(deadline=_STEP_SECONDS) as connection:
        if await rows.lock(connection, workspace):
            yield connection
            return
    raise Busy


async def _has_summaries_or_needs_them(database: Database, workspace: str) -> bool:
    async with _step(database, workspace) as connection:
        if await rows.is_worth_summarising(connection, workspace, FEWEST_TASKS):
            return True
        await rows.drop_changed(connection, workspace)
        return False


async def _today(connection: Connection) -> datetime:
    """The first day that is not summarised. Neither clock can move it forward alone."""
    unmarked = day_of(min(datetime.now(UTC), await rows.database_time(connection)) - _SETTLING)
    return period_of("day", unmarked, FOREVER).start


def _steps(days: list[Period], today: datetime) -> Iterator[list[Period]]:
    """A month's days, then the month; after a year's months, the year."""
    if days and days[0].start == UNDATED:
        yield days[:1]
    dated = [day for day in reversed(days) if day.start != UNDATED]
    for year, in_year in groupby(dated, lambda day: period_of("year", day.start, today)):
        for month, in_month in groupby(in_year, lambda day: period_of("month", day.start, today)):
            yield list(in_month)
            yield [month]
        yield [year]


def _is_kept(
    summary: Summary, period: Period, today: datetime, price_dates: Sequence[datetime]
) -> bool:
    """A month in which the prices changed keeps its days, since a bill cannot use it whole."""
    if not period.fits_calendar():
        return False
    if period.span == "day" and summary is not CARRIED:
        is_old = UNDATED < period.start < today - RECENT_DAYS * DAY
        is_split = period_of("month", period.start, today).is_cut_by(price_dates)
        return summary.all_days or is_split or not is_old
    return summary.years or period.span == "month"
