"""`taskgauge distribute`"""

from __future__ import annotations

import argparse

from app.cli.client import add_data_dir
from app.cli.operations.direct import with_database
from app.store.db.citus import distribute
from app.store.db.database import Database


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "TASKGAUGE_DATABASE_URL must name the coordinator. Writers wait while the rows are copied. "
        "Restart the service afterwards."
    )
    add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    async def shard(database: Database) -> list[str]:
        async with database.bulk(deadline=7 * 24 * 3600) as connection:
            return await distribute(connection)

    tables = with_database(args, shard, upgrade=True)
    print(f"Sharded by workspace: {', '.join(tables)}." if tables else "Already distributed.")
    return 0
