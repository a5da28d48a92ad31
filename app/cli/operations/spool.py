"""`taskgauge spool drain PATH`"""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path

from app.cli.client import add_data_dir
from app.cli.operations.direct import with_database
from app.services.drain import Drain
from app.settings import load_settings
from app.store.db.database import Database
from app.store.spool import Spool
from app.store.spool_file import SPOOL_FILE
from app.support.errors import UserError
from app.support.paths import SPOOL_DIR


def configure(parser: argparse.ArgumentParser) -> None:
    drain = parser.add_subparsers(required=True).add_parser("drain", help="store it and empty it")
    drain.add_argument("path", type=Path, help="a replica's data directory, or the spool in it")
    add_data_dir(drain)


def run(args: argparse.Namespace) -> int:
    candidates = (args.path / SPOOL_DIR / SPOOL_FILE, args.path / SPOOL_FILE, args.path)
    file = next((path for path in candidates if path.name == SPOOL_FILE and path.is_file()), None)
    if file is None:
        raise UserError(f"There is no {SPOOL_FILE} in {args.path}.")
    settings = load_settings(data_dir=args.data_dir)
    with closing(Spool(file.parent, settings.spool_max_bytes)) as spool:
        drain = with_database(args, lambda database: _drain(database, spool))
    for loss in spool.losses():
        print(loss)
    moved = f"Moved {drain.moved} task reports to Postgres."
    if spool.batches:
        raise UserError(f"{moved} {spool.tasks} stay in the spool. {drain.error or ''}".strip())
    print(f"{moved} The spool is empty.")
    return 0


async def _drain(database: Database, spool: Spool) -> Drain:
    """Pass after pass, for as long as that stores anything."""
    drain, left = Drain(database, spool), None
    while spool.batches not in (0, left):
        left = spool.batches
        await drain.run_pass()
    return drain
