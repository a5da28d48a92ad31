"""For commands that work on the database itself, whether or not the service runs."""

from __future__ import annotations

import argparse
import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from app.postgres.local import database_url
from app.settings import load_settings
from app.store.db.database import Database, DatabaseAway
from app.store.db.migrate import migrate
from app.support.errors import UserError

T = TypeVar("T")


def with_database(
    args: argparse.Namespace, work: Callable[[Database], Awaitable[T]], *, upgrade: bool = False
) -> T:
    """Run `work` on TASKGAUGE_DATABASE_URL, or else on the local Postgres in `args.data_dir`."""
    settings = load_settings(data_dir=args.data_dir)

    async def main(url: str) -> T:
        async with Database(url, settings) as database:
            await migrate(database, apply=upgrade or settings.migrate_at_start)
            database.mark_up()
            return await work(database)

    with database_url(settings) as url:
        try:
            return asyncio.run(main(url))
        except DatabaseAway as error:
            raise UserError(
                f"Cannot use Postgres: {error}. Check TASKGAUGE_DATABASE_URL."
            ) from None
