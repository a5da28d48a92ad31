"""Tokens: stored hashed in Postgres, and remembered by each replica for an outage."""

from __future__ import annotations

import asyncio
import hashlib
import logging
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from app.settings import DEFAULT_WORKSPACE
from app.store.db.database import Connection, Database, DatabaseAway
from app.support.paths import write_private

log = logging.getLogger(__name__)

Scope = Literal["write", "read", "admin"]
_LISTED = "id, workspace, name, scope, root, created_at, revoked_at"
_VALID = "SELECT hash, workspace, scope, root FROM token WHERE revoked_at IS NULL"


class Grant(msgspec.Struct, frozen=True):
    """What a token allows."""

    workspace: str
    scope: Scope
    root: bool = False  # may manage the tokens of every workspace


ROOT = Grant(DEFAULT_WORKSPACE, "admin", root=True)


def new_secret() -> str:
    return "tg_" + secrets.token_hex(24)


def hash_secret(secret: str) -> str:
    # A slow hash protects guessable passwords. These are 192 random bits.
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


async def add_token(connection: Connection, secret: str, grant: Grant, name: str) -> dict[str, Any]:
    """Adding a secret again changes nothing, so a revoked token stays revoked."""
    hashed = hash_secret(secret)
    row = await connection.fetchrow(
        f"""
        INSERT INTO token (workspace, id, hash, name, scope, root) VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (workspace, id) DO UPDATE SET name = token.name RETURNING {_LISTED}
        """,
        *(grant.workspace, hashed[:12], hashed, name, grant.scope, grant.root),
    )
    assert row is not None
    return dict(row)


async def list_tokens(connection: Connection, caller: Grant) -> list[dict[str, Any]]:
    rows = await connection.fetch(
        f"SELECT {_LISTED} FROM token WHERE workspace = $1 OR $2 ORDER BY workspace, created_at",
        caller.workspace,
        caller.root,
    )
    return [dict(row) for row in rows]


async def revoke_token(connection: Connection, caller: Grant, id: str) -> dict[str, Any] | None:
    row = await connection.fetchrow(
        f"""
        UPDATE token SET revoked_at = coalesce(revoked_at, now())
        WHERE id = $1 AND ((workspace = $2 AND NOT root) OR $3) RETURNING {_LISTED}
        """,
        *(id, caller.workspace, caller.root),
    )
    return dict(row) if row else None


class Keyring:
    """This replica's copy of the valid tokens' hashes, also kept on disk beside its spool."""

    def __init__(self, database: Database, directory: Path, admin_token: str | None) -> None:
        self._database = database
        self._path = directory / "tokens.json"
        # A token set in the environment ends when the setting changes, so it is never stored.
        self._configured = {hash_secret(admin_token): ROOT} if admin_token else {}
        self._grants: dict[str, Grant] = {}
        self._refreshing = asyncio.Lock()
        self.remembers = False  # whether this replica has ever had the tokens from Postgres
        with suppress(FileNotFoundError, msgspec.MsgspecError):
            self._grants = msgspec.json.decode(self._path.read_bytes(), type=dict[str, Grant])
            self.remembers = True

    def known(self) -> dict[str, Grant]:
        """The valid tokens, by hash."""
        return self._grants | self._configured

    def workspaces(self) -> set[str]:
        return {grant.workspace for grant in self.known().values()}

    async def find(self, secret: str) -> Grant | None:
        """Raises `DatabaseAway` for a token that only Postgres could vouch for."""
        hashed = hash_secret(secret)
        if grant := self._configured.get(hashed) or self._grants.get(hashed):
            return grant
        if not self._database.up:
            raise DatabaseAway("this token is not known here, and Postgres cannot be asked")
        # Another replica may have made it a moment ago.
        async with self._database.control(deadline=1.5) as connection:
            row = await connection.fetchrow(f"{_VALID} AND hash = $1", hashed)
        return Grant(row["workspace"], row["scope"], row["root"]) if row else None

    async def refresh(self) -> None:
        # One at a time, or an older reading could bring back a token that was just revoked.
        async with self._refreshing:
            async with self._database.control() as connection:
                rows = await connection.fetch(_VALID)
            grants = {row[0]: Grant(*row[1:]) for row in rows}
            if grants != self._grants or not self.remembers:
                self._grants, self.remembers = grants, True
                try:
                    await asyncio.to_thread(write_private, self._path, msgspec.json.encode(grants))
                except OSError as error:
                    log.error("Cannot keep the tokens' hashes for an outage: %s", error)
