"""`taskgauge spool drain PATH`"""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path

from app.cli.client import add_data_dir
from app.cli.operations.direct import with_database
from app.services.ingest import drain_spool
from app.settings import load_settings
from app.store.spool import SPOOL_FILE, Spool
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
        moved = with_database(args, lambda database: drain_spool(database, spool))
    print(f"Moved {moved} task reports to Postgres. The spool is empty.")
    return 0
