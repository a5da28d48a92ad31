"""`taskgauge backup FILE`"""

from __future__ import annotations

import argparse
import asyncio
import os
from pathlib import Path

from app.cli.client import add_data_dir
from app.model.units import format_bytes
from app.postgres.backup import Contents, back_up, survey
from app.postgres.local import database_url
from app.settings import Settings, load_settings
from app.store.db.database import Database, DatabaseAway
from app.support.errors import UserError
from app.support.paths import POSTGRES_DIR


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="replaced once the new backup is complete")
    add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    settings = direct_settings(args)
    if not settings.database_url and not os.path.exists(settings.data_dir / POSTGRES_DIR):
        raise UserError(
            f"There is no database in {settings.data_dir} that this user can see. "
            "Give the service's --data-dir, or set TASKGAUGE_DATABASE_URL."
        )
    try:
        with database_url(settings) as url:
            back_up(url, look_at(url, settings), args.file, settings.postgres_bin)
    except OSError as error:
        raise UserError(f"Cannot write a backup to {args.file}: {error.strerror}") from None
    print(f"Wrote {args.file} ({format_bytes(args.file.stat().st_size)}).")
    return 0


def direct_settings(args: argparse.Namespace) -> Settings:
    settings = load_settings(data_dir=args.data_dir)
    if settings.pgbouncer:
        # They empty the session's search_path, and the service would inherit that session.
        raise UserError(
            "pg_dump and pg_restore must not go through PgBouncer. For this command, set "
            "TASKGAUGE_DATABASE_URL to Postgres itself, and TASKGAUGE_PGBOUNCER=false."
        )
    return settings


def look_at(url: str, settings: Settings) -> Contents:
    """Unlike other commands, these two leave the schema as they find it."""

    async def look() -> Contents:
        async with Database(url, settings) as database:
            return await survey(database)

    try:
        return asyncio.run(look())
    except DatabaseAway as error:
        raise UserError(f"Cannot use Postgres: {error}. Check TASKGAUGE_DATABASE_URL.") from None
