"""`taskgauge migrate`"""

from __future__ import annotations

import argparse

from app.cli.client import add_data_dir
from app.cli.operations.direct import with_database
from app.store.db.database import Database
from app.store.db.migrate import current_revision, finish_migration


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    async def revision(database: Database) -> str | None:
        await finish_migration(database)
        async with database.control() as connection:
            return await current_revision(connection)

    print(f"The schema is at revision {with_database(args, revision, upgrade=True)}.")
    return 0
