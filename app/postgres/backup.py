"""Backups are pg_dump's custom archives, so Postgres's own tools can make and read them too."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode

import asyncpg

from app.postgres.binaries import find_clients
from app.store.db.connecting import connect_options, is_pooled
from app.store.db.database import Database
from app.store.db.migrate import MIGRATION_LOCK
from app.store.tables import metadata
from app.support.errors import UserError

# A service fills these with no task sent, so their rows do not count as data. A database that is
# not migrated yet has `session_secret`.
_FILLED_AT_START = {"alembic_version", "token", "session", "session_secret"}
_OURS = {*metadata.tables, *_FILLED_AT_START}
_GET_CLIENTS = "Install Postgres's client programs, or point TASKGAUGE_POSTGRES_BIN at them."


class Contents(NamedTuple):
    major: int  # of the server
    tables: set[str]
    occupied: set[str]  # tables with data, and those of other programs


class Login(NamedTuple):
    """A URL that `ps` may show, and an environment that holds the password."""

    url: str
    environment: dict[str, str]


async def survey(database: Database) -> Contents:
    async with database.control(deadline=60) as connection:
        rows = await connection.fetch(
            """
            SELECT relname FROM pg_class c
            WHERE relkind IN ('r', 'p') AND relnamespace = to_regnamespace(current_schema())
                AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e')
            """
        )
        tables = {row[0] for row in rows}
        occupied = tables - _OURS
        for table in (tables & _OURS) - _FILLED_AT_START:
            try:
                if await connection.fetchval(f'SELECT EXISTS (SELECT FROM "{table}")'):
                    occupied.add(table)
            except asyncpg.InsufficientPrivilegeError as error:
                raise UserError(f"Postgres says: {error}. Use the service's own role.") from None
        version = await connection.fetchval("SHOW server_version_num")
    return Contents(int(version) // 10_000, tables, occupied)


def libpq_login(url: str, *, pgbouncer: bool = False) -> Login:
    if is_pooled(translated := connect_options(url, pgbouncer=pgbouncer)):
        # They empty the session's search_path, and the service would inherit that session.
        raise UserError(
            "pg_dump and pg_restore must not go through PgBouncer. For this command, set "
            "TASKGAUGE_DATABASE_URL to Postgres itself, without pgbouncer=true, and "
            "TASKGAUGE_PGBOUNCER=false."
        )
    address, _, query = translated["dsn"].partition("://")[2].partition("?")
    account, at, place = address.rpartition("@")
    user, _, quoted = account.partition(":")
    options = dict(parse_qsl(query))
    password = options.pop("password", "")
    password = unquote(quoted) or password
    if "sslpassword" in options:
        raise UserError("pg_dump would show sslpassword to other users. Use an unencrypted key.")
    options.setdefault("connect_timeout", "10")
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TASKGAUGE_")}
    return Login(
        f"postgresql://{user}{at}{place}?{urlencode(options, quote_via=quote)}",
        environment | ({"PGPASSWORD": password} if password else {}),
    )


def back_up(login: Login, contents: Contents, file: Path, programs: Path | None) -> None:
    """One consistent snapshot. An earlier file of that name is replaced only by a complete one."""
    if "task" not in contents.tables:
        raise UserError("This database has no taskgauge tables. Check TASKGAUGE_DATABASE_URL.")
    # pg_dump reads no newer server, and the closest version writes what most versions can read.
    clients = [path for major, path in find_clients(programs) if major >= contents.major]
    if not clients:
        raise UserError(f"Cannot find pg_dump {contents.major} or newer. {_GET_CLIENTS}")
    command = [str(clients[0] / "pg_dump"), "--format=custom", "--no-password", "-d", login.url]
    # A restore must not bring back a session that has ended, or the secret of an older schema.
    command.append("--exclude-table-data=session*")
    file = file.resolve()
    if file.exists() and not file.is_file():
        raise UserError(f"{file} is not a regular file.")
    with tempfile.TemporaryDirectory(prefix=f".{file.name[:50]}.", dir=file.parent) as drafts:
        draft = Path(drafts, "draft")
        draft.touch(0o600)
        # Given a file, pg_dump syncs it to disk.
        result = subprocess.run(
            [*command, "--file", draft], env=login.environment, capture_output=True
        )
        if result.returncode:
            raise UserError(f"No backup was written.\n{_text(result.stderr)}")
        draft.replace(file)


def find_reader(file: Path, programs: Path | None) -> Path:
    """The oldest client programs that can read this backup."""
    clients = find_clients(programs)
    if not clients:
        raise UserError(f"Cannot find pg_restore and psql. {_GET_CLIENTS}")
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        raise UserError(f"{file} is not a file that this user can read.")
    for _, directory in clients:
        listing = subprocess.run(
            [directory / "pg_restore", "--list", file.absolute()], capture_output=True
        )
        if listing.returncode == 0:
            wanted = (rb"TABLE \S+ task ", rb"TABLE DATA \S+ alembic_version ")
            if not all(re.search(entry, listing.stdout) for entry in wanted):
                raise UserError(f"{file} is not a complete backup of a taskgauge database.")
            return directory
    raise UserError(
        f"Cannot read {file}. It must be from `taskgauge backup` or `pg_dump --format=custom`, and "
        f"pg_restore must be as new as that pg_dump.\n{_text(listing.stderr)}"
    )


def restore(login: Login, contents: Contents, file: Path, reader: Path) -> None:
    """All or nothing. Tokens that the database already has stay, so its service keeps working."""
    if contents.occupied:
        raise UserError(
            f"The database is not empty (see its tables {', '.join(sorted(contents.occupied))}), "
            "so nothing was restored. Give an empty database, or a new --data-dir."
        )
    unpack = [str(reader / "pg_restore"), "--file=-", "--clean", "--if-exists"]
    unpack += ["--no-owner", "--no-privileges", "--no-comments", "--no-tablespaces"]
    load = [str(reader / "psql"), "--no-psqlrc", "--no-password", "--set=ON_ERROR_STOP=1"]
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            [*unpack, file.absolute()], stdout=subprocess.PIPE, stderr=errors
        ) as source,
        subprocess.Popen(
            [*load, "-d", login.url],
            env=login.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        ) as psql,
    ):
        assert source.stdout and psql.stdin
        with suppress(BrokenPipeError), psql.stdin as script:
            script.write(_before(contents.tables).encode())
            _copy_script(source.stdout, script)
            # If the archive is cut short, psql reaches its end with no COMMIT and rolls back.
            if source.wait() == 0:
                script.write(_after(contents.tables).encode())
        if psql.wait() or source.returncode != 0:
            errors.seek(0)
            raise UserError(f"Nothing was restored.\n{_text(errors.read())}")


def _before(tables: set[str]) -> str:
    lines = ["SET client_min_messages = warning", "BEGIN"]
    lines.append(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
    if tables:
        lines.append(f"LOCK TABLE {_names(tables)}")
    for table in sorted(tables - _FILLED_AT_START):
        lines.append(_refuse_if(f'EXISTS (SELECT FROM "{table}")'))
    if "token" in tables:
        lines.append("CREATE TEMPORARY TABLE kept_token AS TABLE token")
    if tables:
        lines.append(f"DROP TABLE {_names(tables)}")
    lines.append(_refuse_if("to_regclass('task') IS NOT NULL"))
    return "".join(f"{line};\n" for line in lines)


def _refuse_if(condition: str) -> str:
    """A running service may have written since the survey."""
    message = "data arrived meanwhile; stop the service and use an empty database"
    return f"DO $$ BEGIN IF {condition} THEN RAISE '{message}'; END IF; END $$"


def _after(tables: set[str]) -> str:
    # An older backup's table has no place for a token's user or expiry. Such a token is left
    # out, since it would come back without its limits.
    keep_tokens = """
        INSERT INTO token AS t
        SELECT fitted.* FROM kept_token kept,
            jsonb_populate_record(NULL::token, to_jsonb(kept)) fitted
        WHERE to_jsonb(fitted) @> jsonb_strip_nulls(to_jsonb(kept) - 'last_used_at')
        ON CONFLICT (workspace, id)
        DO UPDATE SET revoked_at = least(t.revoked_at, excluded.revoked_at);
    """
    return f"\nRESET search_path; {keep_tokens if 'token' in tables else ''} COMMIT;\n"


async def finish_restore(database: Database) -> int:
    """Give the planner its statistics, which no backup holds. Returns the number of tasks."""
    async with database.bulk() as connection:
        await connection.execute(f"ANALYZE {_names(metadata.tables)}")
        count: int = await connection.fetchval("SELECT count(*) FROM task")
    return count


def _copy_script(source: IO[bytes], target: IO[bytes]) -> None:
    """pg_restore 17 and later begin with a setting that older servers refuse."""
    for line in source:
        if not line.startswith(b"SET transaction_timeout"):
            target.write(line)
        if line.startswith(b"SET client_encoding"):
            break
    shutil.copyfileobj(source, target)


def _names(tables: Iterable[str]) -> str:
    return ", ".join(f'"{table}"' for table in sorted(tables))


def _text(output: bytes) -> str:
    return output.decode(errors="replace").strip()[-2000:]
