"""`taskgauge summarise`"""

from __future__ import annotations

import argparse

from app.cli.client import add_data_dir
from app.cli.operations.direct import with_database
from app.services import summaries
from app.store.db.database import Database
from app.store.summaries.rows import list_workspaces
from app.support.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workspace", help="only this one (default: all)")
    parser.add_argument(
        "--rebuild",
        action="store_true",
        help="throw the summaries away first, as is needed after changing tasks with SQL",
    )
    add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    async def summarise(database: Database) -> None:
        async with database.bulk(deadline=60) as connection:
            known = await list_workspaces(connection)
        if args.workspace and args.workspace not in known:
            raise UserError(f"There is no workspace {args.workspace}.")
        for workspace in [args.workspace] if args.workspace else sorted(known):
            await summaries.bring_up_to_date(database, workspace, rebuild=args.rebuild)
            print(f"The summaries of {workspace} are up to date.", flush=True)

    with_database(args, summarise)
    return 0
