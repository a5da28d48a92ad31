"""The commands that work on the database itself, whether or not the service runs."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from pydantic import ValidationError

from app.cli.options import DataDir, option
from app.model import calendar
from app.model.grant import TokenRequest
from app.model.units import format_bytes
from app.postgres import backup as dumps
from app.postgres.local import database_url
from app.services import summaries, tokens
from app.services.drain import Drain
from app.services.errors import Invalid, NotFound
from app.settings import Settings, load_settings
from app.store.db.citus import distribute
from app.store.db.database import Database, DatabaseAway
from app.store.db.migrate import current_revision, finish_migration, migrate
from app.store.spool import Spool, find_spool
from app.store.summaries.rows import list_workspaces
from app.support.errors import UserError

T = TypeVar("T")


def migrate_schema(*, data_dir: DataDir = None) -> None:
    async def revision(database: Database) -> str | None:
        await finish_migration(database)
        async with database.control() as connection:
            return await current_revision(connection)

    print(f"The schema is at revision {with_database(data_dir, revision, upgrade=True)}.")


def summarise(
    *,
    workspace: Annotated[str | None, option("only this one (default: all)")] = None,
    rebuild: Annotated[
        bool, option("throw the summaries away first, as is needed after changing tasks with SQL")
    ] = False,
    data_dir: DataDir = None,
) -> None:
    async def update(database: Database) -> None:
        calendar.use_zone(load_settings().timezone)
        async with database.bulk(deadline=60) as connection:
            known = await list_workspaces(connection)
        if workspace and workspace not in known:
            raise UserError(f"There is no workspace {workspace}.")
        for name in [workspace] if workspace else sorted(known):
            await summaries.bring_up_to_date(database, name, rebuild=rebuild)
            print(f"The summaries of {name} are up to date.", flush=True)

    with_database(data_dir, update)


def shard(*, data_dir: DataDir = None) -> None:
    """TASKGAUGE_DATABASE_URL must name the coordinator. Writers wait while the rows are copied.
    Restart the service afterwards.
    """

    async def work(database: Database) -> list[str]:
        async with database.bulk(deadline=7 * 24 * 3600) as connection:
            return await distribute(connection)

    tables = with_database(data_dir, work, upgrade=True)
    print(f"Sharded by workspace: {', '.join(tables)}." if tables else "Already distributed.")


def backup(
    file: Annotated[Path, option("replaced once the new backup is complete")],
    /,
    *,
    data_dir: DataDir = None,
) -> None:
    settings = load_settings(data_dir=data_dir)
    try:
        with database_url(settings) as url:
            login = dumps.libpq_login(url, pgbouncer=settings.pgbouncer)
            dumps.back_up(login, look_at(url, settings), file, settings.postgres_bin)
    except OSError as error:
        raise UserError(f"Cannot write a backup to {file}: {error.strerror}") from None
    print(f"Wrote {file} ({format_bytes(file.stat().st_size)}).")


def restore(
    file: Annotated[Path, option("from `taskgauge backup` or `pg_dump -Fc`")],
    /,
    *,
    data_dir: DataDir = None,
) -> None:
    settings = load_settings(data_dir=data_dir)
    reader = dumps.find_reader(file, settings.postgres_bin)
    with database_url(settings, create=True) as url:
        login = dumps.libpq_login(url, pgbouncer=settings.pgbouncer)
        dumps.restore(login, look_at(url, settings), file, reader)
        tasks = with_database(data_dir, dumps.finish_restore, upgrade=True)
    print(f"Restored {file}. The database holds {tasks} tasks.")


def drain_spool(
    path: Annotated[Path, option("a replica's data directory, or the spool in it")],
    /,
    *,
    data_dir: DataDir = None,
) -> None:
    """Store it and empty it."""
    settings = load_settings(data_dir=data_dir)
    with closing(Spool(find_spool(path), settings.spool_max_bytes)) as spool:
        drain = with_database(data_dir, lambda database: _drain(database, spool))
    for loss in spool.losses():
        print(loss)
    moved = f"Moved {drain.moved} task reports to Postgres."
    if not spool.is_empty:
        raise UserError(f"{moved} Others stay in the spool. {drain.error or ''}".strip())
    print(f"{moved} The spool is empty.")


SPOOL = {"drain": drain_spool}


class TokensInDatabase:
    """For `taskgauge token`, when an admin has the database's URL and no token."""

    def __init__(self, data_dir: Path | None) -> None:
        self._data_dir = data_dir

    def create(self, wanted: list[dict[str, Any]], made: list[dict[str, Any]]) -> None:
        try:
            requests = [TokenRequest(**each) for each in wanted]
        except ValidationError as error:
            fault = error.errors()[0]
            if fault["loc"] == ("workspace",):
                fault["msg"] = "its name takes lower-case letters, digits, - and _"
            raise UserError(f"{fault['loc'][0]}: {fault['msg']}.") from None

        async def create_all(database: Database) -> None:
            for request in requests:
                made.append(await tokens.create_token(database, tokens.ROOT, request))

        self._run(create_all)

    def listed(self) -> Any:
        return self._run(lambda database: tokens.list_tokens(database, tokens.ROOT))

    def revoke(self, id: str) -> Any:
        return self._run(lambda database: tokens.revoke_token(database, tokens.ROOT, id))

    def revoke_matching(self, match: dict[str, str | None]) -> Any:
        return self._run(lambda database: tokens.revoke_matching(database, tokens.ROOT, **match))

    def _run(self, work: Callable[[Database], Awaitable[Any]]) -> Any:
        """Answers as the API would, with times as text."""
        try:
            return msgspec.to_builtins(with_database(self._data_dir, work))
        except (Invalid, NotFound) as error:
            raise UserError(" ".join(error.args)) from None


def with_database(
    data_dir: Path | None, work: Callable[[Database], Awaitable[T]], *, upgrade: bool = False
) -> T:
    """Run `work` on TASKGAUGE_DATABASE_URL, or else on the local Postgres in `data_dir`."""
    settings = load_settings(data_dir=data_dir)

    async def migrated(database: Database) -> T:
        await migrate(database, apply=upgrade or settings.migrate_at_start)
        database.mark_up()
        return await work(database)

    with database_url(settings) as url:
        return _run(url, settings, migrated)


def look_at(url: str, settings: Settings) -> dumps.Contents:
    """Unlike the other commands, `backup` and `restore` leave the schema as they find it."""
    return _run(url, settings, dumps.survey)


def _run(url: str, settings: Settings, work: Callable[[Database], Awaitable[T]]) -> T:
    async def main() -> T:
        async with Database(url, settings) as database:
            return await work(database)

    try:
        return asyncio.run(main())
    except DatabaseAway as error:
        raise UserError(f"Cannot use Postgres: {error}. Check TASKGAUGE_DATABASE_URL.") from None


async def _drain(database: Database, spool: Spool) -> Drain:
    """Pass after pass, for as long as that stores anything."""
    drain, left = Drain(database, spool), None
    while spool.batches not in (0, left):
        left = spool.batches
        await drain.run_pass()
    return drain
