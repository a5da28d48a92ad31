"""`taskgauge restore FILE`"""

from __future__ import annotations

import argparse
from pathlib import Path

from app.cli.client import add_data_dir
from app.cli.operations.backup import direct_settings, look_at
from app.cli.operations.direct import with_database
from app.postgres.backup import find_reader, finish_restore, restore
from app.postgres.local import database_url


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="from `taskgauge backup` or `pg_dump -Fc`")
    add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    settings = direct_settings(args)
    reader = find_reader(args.file, settings.postgres_bin)
    with database_url(settings) as url:
        restore(url, look_at(url, settings), args.file, reader)
        tasks = with_database(args, finish_restore, upgrade=True)
    print(f"Restored {args.file}. The database holds {tasks} tasks.")
    return 0
