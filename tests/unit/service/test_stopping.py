"""The service must stop when it is told to, whatever its background jobs are doing just then."""

import asyncio

import pytest

from app.services.upkeep import every, stop
from app.settings import Settings
from app.store.db.database import Database, DatabaseAway


@pytest.mark.parametrize("turns", range(4))
def test_a_job_is_cancelled_even_as_postgres_falls_idle(turns):
    async def run():
        database = Database("postgresql://unused/unused", Settings())
        database._urgent = 1

        async def job():
            await database.wait_for_idle()
            await asyncio.Event().wait()

        waiting = asyncio.create_task(job())
        for _ in range(3):
            await asyncio.sleep(0)
        database._idle.set()
        for _ in range(turns):
            await asyncio.sleep(0)
        waiting.cancel()
        await asyncio.wait([waiting], timeout=30)
        return waiting.cancelled()

    assert asyncio.run(run())


def test_a_job_stops_though_an_error_in_its_cleanup_hid_the_cancellation():
    async def run():
        began = asyncio.Event()

        async def job():
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                raise DatabaseAway("the connection was lost while rolling back")

        repeating = every(3600, job)
        await began.wait()
        async with asyncio.timeout(30):
            await stop([repeating], patience=0.01)
        return repeating.cancelled()

    assert asyncio.run(run())
