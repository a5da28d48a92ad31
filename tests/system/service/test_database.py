import asyncio

from app.settings import Settings
from app.store.db import database as module
from app.store.db.database import Database


def test_long_work_waits_for_runners_and_readers_but_not_for_other_long_work(
    database_url, monkeypatch
):
    monkeypatch.setattr(module, "_MAX_IDLE_WAIT_SECONDS", 3600)

    async def waits_for(database, transaction):
        async with transaction as connection:
            waiter = asyncio.create_task(database.wait_for_idle())
            await connection.execute("SELECT")
            waited = not waiter.done()
        async with asyncio.timeout(60):
            await waiter
        return waited

    async def run():
        async with Database(database_url, Settings()) as database:
            database.mark_up()
            kinds = (database.ingesting, database.reading, database.bulk)
            return [await waits_for(database, kind()) for kind in kinds]

    assert asyncio.run(run()) == [True, True, False]


def test_long_work_is_not_kept_waiting_for_ever(database_url):
    async def run():
        async with Database(database_url, Settings()) as database, database.ingesting():
            done, _ = await asyncio.wait(
                [asyncio.create_task(database.wait_for_idle())], timeout=15
            )
            return len(done)

    assert asyncio.run(run()) == 1
