"""From a libpq URL to a pool of asyncpg connections."""

from __future__ import annotations

import asyncio
import os
import re
import ssl
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import asyncpg
import msgspec

from app.support.errors import UserError

# libpq options that tune its own sockets. asyncpg would send them to the server as settings.
_LIBPQ_ONLY = ("keepalives", "tcp_user_timeout", "fallback_application_name", "load_balance_hosts")
_HOSTS = re.compile(r"((\[[^]]+]|[^][:,#]*)(:\d{1,5})?(,|$))*")
_IDLE_SECONDS = 300
# asyncpg sends an option that it does not know to the server, as a setting.
_BAD_OPTION = (
    asyncpg.ClientConfigurationError,
    asyncpg.UndefinedObjectError,
    asyncpg.InvalidParameterValueError,
    asyncpg.CantChangeRuntimeParamError,
)


def connect_options(url: str, *, pgbouncer: bool = False, primary: bool = True) -> dict[str, Any]:
    """Translate a libpq URL for asyncpg. No option that affects security is dropped in silence."""
    address, _, query = url.partition("://")[2].partition("?")
    options = dict(parse_qsl(query))
    login, _, hosts = address.rpartition("@")
    if re.search("[@/#]", login) or not _HOSTS.fullmatch(hosts.partition("/")[0]):
        raise UserError(
            "The database URL must look like postgresql://user:password@host:5432/database. "
            "In a password, write @ / ? # as %40 %2F %3F %23."
        )
    _translate_security(options)
    if primary and "," in hosts:
        options.setdefault("target_session_attrs", "read-write")
    # Not libpq's, but hosted poolers hand out URLs that have it.
    pooled = options.pop("pgbouncer", "false")
    if pooled not in ("true", "false"):
        raise UserError("pgbouncer in the database URL must be true or false.")
    timeout = options.pop("connect_timeout", "5")
    if not timeout.isdigit():
        raise UserError("connect_timeout in the database URL must be a number of seconds.")
    options = {name: value for name, value in options.items() if not name.startswith(_LIBPQ_ONLY)}
    options.setdefault("application_name", "taskgauge")
    return {
        "dsn": f"postgresql://{address}?{urlencode(options, quote_via=quote)}",
        "timeout": int(timeout) or 60,
        "statement_cache_size": 0 if pgbouncer or pooled == "true" else 200,
        "max_cacheable_statement_size": 0,  # the upsert is longer than the default allows
    }


def is_pooled(options: dict[str, Any]) -> bool:
    """Whether these options are for PgBouncer, where a session is shared."""
    return not options["statement_cache_size"]


def _translate_security(options: dict[str, str]) -> None:
    if options.get("sslrootcert") == "system":
        # As in libpq, since anybody can get some certificate from a public authority.
        if options.setdefault("sslmode", "verify-full") != "verify-full":
            raise UserError("sslrootcert=system in the database URL needs sslmode=verify-full.")
        if not (authorities := ssl.get_default_verify_paths().cafile):
            raise UserError(
                "The database URL has sslrootcert=system, but this system has no file of "
                "certificate authorities. Name one there, or in SSL_CERT_FILE."
            )
        options["sslrootcert"] = authorities
    for name in ("sslrootcert", "sslcert", "sslkey"):
        if name in options and not os.access(options[name], os.R_OK):
            raise UserError(f"Cannot read {options[name]}, the {name} in the database URL.")
    if options.pop("sslsni", "1") != "1":
        raise UserError("The driver always sends the server's name. Remove sslsni from the URL.")
    for name, protection in (("channel_binding", "channel binding"), ("gssencmode", "GSSAPI")):
        if options.pop(name, None) == "require":
            raise UserError(
                f"The database URL has {name}=require, but the driver has no {protection}. "
                "Remove it, and use sslmode=verify-full to be sure of the server."
            )


async def _connect(options: dict[str, Any]) -> asyncpg.Connection[asyncpg.Record]:
    tried = options["dsn"]
    try:
        connection: asyncpg.Connection[asyncpg.Record] = await asyncpg.connect(**options)
    except (TimeoutError, asyncio.CancelledError):
        # asyncpg has one time limit for all hosts, so a silent first host would hide the others.
        options["dsn"] = re.sub(
            r"^(postgresql://(?:[^@?]*@)?)([^,/?]+),([^/?]+)", r"\1\3,\2", tried
        )
        raise
    except _BAD_OPTION as error:
        raise UserError(f"The database URL cannot be used: {error}") from None
    return connection


async def create_pool(options: dict[str, Any], size: int) -> asyncpg.Pool[asyncpg.Record]:
    async def set_up(connection: asyncpg.Connection[asyncpg.Record]) -> None:
        await connection.set_type_codec(
            "jsonb",
            schema="pg_catalog",
            encoder=lambda value: msgspec.json.encode(value).decode(),
            decoder=msgspec.json.decode,
        )
        if not is_pooled(options) and connection.get_server_version().major >= 14:
            # The pool closes an idle connection first, so this ends only those that went silent.
            await connection.execute(f"SET idle_session_timeout = '{2 * _IDLE_SECONDS}s'")

    return await asyncpg.create_pool(
        min_size=0,
        max_size=size,
        max_inactive_connection_lifetime=_IDLE_SECONDS,
        init=set_up,
        reset=_skip_reset,
        connect=lambda *_, **__: _connect(options),
    )


async def _skip_reset(_: asyncpg.Connection[asyncpg.Record]) -> None:
    """Nothing outlives a transaction here, so asyncpg's reset would be a wasted round trip."""
