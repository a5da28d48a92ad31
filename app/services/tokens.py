"""Making, revoking and checking tokens. Each replica caches them, to get through an outage."""

from __future__ import annotations

import asyncio
import logging
import os
import secrets
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from app.model.grant import Grant, TokenRequest
from app.services.errors import Invalid, NotAllowed, NotFound
from app.settings import DEFAULT_WORKSPACE, Settings
from app.store import tokens
from app.store.db.database import Connection, Database, DatabaseAway
from app.store.tables import TokenRow
from app.support.paths import SPOOL_DIR, write_private

log = logging.getLogger(__name__)

ROOT = Grant(DEFAULT_WORKSPACE, "admin", root=True)


def new_secret() -> str:
    return "tg_" + secrets.token_hex(24)


async def create_token(database: Database, caller: Grant, wanted: TokenRequest) -> dict[str, Any]:
    if wanted.scope == "admin" and wanted.user:
        raise Invalid("user", "cannot be set on an admin token, which could make an unbound one")
    if wanted.holder and wanted.scope != "read":
        raise Invalid("holder", "can only be set on a read token")
    if wanted.scope == "user" and not wanted.user:
        raise Invalid("user", "is required with the scope user")
    if wanted.expires_at and wanted.expires_at <= database.now():
        raise Invalid("expires_at", "must be in the future")
    # It ends no later than its maker, or an expiring admin could renew its own access.
    end = min(filter(None, (wanted.expires_at, caller.expires_at)), default=None)
    workspace, secret = _managed_workspace(caller, wanted.workspace), new_secret()
    bounds = wanted.model_dump(include={"user", "account", "holder"})
    grant = Grant(workspace, wanted.scope, expires_at=end, **bounds)
    async with database.control() as connection:
        row = await tokens.add_token(connection, secret, grant, wanted.name)
    return _listed(row) | {"token": secret}


async def list_tokens(database: Database, caller: Grant) -> list[dict[str, Any]]:
    match = {} if caller.root else {"workspace": caller.workspace}
    async with database.reading() as connection:
        return [_listed(row) for row in await tokens.list_tokens(connection, **match)]


async def revoke_token(database: Database, caller: Grant, id: str) -> dict[str, Any]:
    match = {} if caller.root else {"workspace": caller.workspace, "root": False}
    async with database.control() as connection:
        revoked = await tokens.revoke_tokens(connection, database.now(), id=id, **match)
    if not revoked:
        raise NotFound("There is no token with that id. See: taskgauge token list")
    return _listed(revoked[0])


async def revoke_matching(
    database: Database, caller: Grant, name: str | None, user: str | None, workspace: str | None
) -> list[dict[str, Any]]:
    """Revoke one workspace's tokens with this name and user. The first admin's is never matched."""
    match: dict[str, object] = {k: v for k, v in (("name", name), ("user", user)) if v}
    if not match:
        raise Invalid("name", "or user is required")
    wanted = " and ".join(match)
    match |= {"workspace": _managed_workspace(caller, workspace), "root": False}
    async with database.control() as connection:
        revoked = await tokens.revoke_tokens(connection, database.now(), **match)
    if not revoked:
        where = f"in the workspace {match['workspace']}"
        raise NotFound(f"There is no token with that {wanted} {where}. See: taskgauge token list")
    return [_listed(row) for row in revoked]


async def ensure_admin_token(database: Database, path: Path) -> None:
    if not path.exists() or not path.read_text().strip():
        write_private(path, f"{new_secret()}\n".encode())
        log.info("Made an admin token in %s", path)
    async with database.control() as connection:
        await tokens.add_token(connection, path.read_text().strip(), ROOT, "first admin")


def _managed_workspace(caller: Grant, workspace: str | None) -> str:
    if workspace not in (None, caller.workspace) and not caller.root:
        raise NotAllowed("Only the first admin token can manage tokens of another workspace.")
    return workspace or caller.workspace


def _listed(row: TokenRow) -> dict[str, Any]:
    return {name: getattr(row, name) for name in TokenRow.model_fields if name != "hash"}


# A token set in the environment ends when the setting changes, so it is never stored. Its id is
# no part of its hash either, since it may be short enough to guess.
_CONFIGURED = msgspec.structs.replace(ROOT, id="admin")
_USE_PRECISION = timedelta(minutes=1)


class Keyring:
    """The tokens that are not revoked, by hash: in memory, and on disk beside the spool.

    The file has a line of JSON with all of them, and then a line for each that was made since.
    A second file lists the revoked ones, since a restore or a failover can make Postgres forget.
    """

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._path = settings.data_dir / SPOOL_DIR / "tokens.json"
        admin = settings.admin_token
        self._configured = (
            {tokens.hash_secret(admin.get_secret_value()): _CONFIGURED} if admin else {}
        )
        self._grants: dict[str, Grant] = {}
        self._revoked_path, self._revoked = self._path.with_name("revoked-tokens"), set[str]()
        self._checksum: object = None  # of the token table, when `_grants` was read from it
        self._saved = False
        self._refreshing = asyncio.Lock()
        self._last_uses: dict[tuple[str, str], datetime] = {}
        self._unsaved_uses: set[tuple[str, str]] = set()
        self.loaded = False  # whether this replica has ever had the tokens from Postgres
        with suppress(FileNotFoundError):
            self._revoked.update(self._revoked_path.read_text(errors="replace").split())
        with suppress(FileNotFoundError, msgspec.MsgspecError):
            for line in self._path.read_bytes().splitlines():
                self._grants |= msgspec.json.decode(line, type=dict[str, Grant])
                self.loaded = True

    def known(self) -> dict[str, Grant]:
        return self._grants | self._configured

    async def find(self, secret: str) -> Grant | None:
        """Raises `DatabaseAway` for a token that is not cached while Postgres cannot be asked."""
        hashed = tokens.hash_secret(secret)
        if grant := self._configured.get(hashed) or self._grants.get(hashed):
            return grant
        if hashed in self._revoked:
            return None
        if not self._database.up:
            raise DatabaseAway("this token is not known here, and Postgres cannot be asked")
        # Another replica may have made it a moment ago.
        async with self._database.control(deadline=1.5) as connection:
            return (await tokens.unrevoked_grants(connection, hash=hashed)).get(hashed)

    def expired(self, token: Grant | TokenRow) -> bool:
        return token.expires_at is not None and token.expires_at <= self._database.now()

    def note_use(self, grant: Grant) -> None:
        key, now = (grant.workspace, grant.id or ""), self._database.now()
        if key not in self._last_uses or now - self._last_uses[key] > _USE_PRECISION:
            self._last_uses[key] = now
            self._unsaved_uses.add(key)

    async def save_uses(self) -> None:
        if self._unsaved_uses and self._database.writable:
            uses = {key: self._last_uses[key] for key in self._unsaved_uses}
            async with self._database.control() as connection:
                await tokens.record_uses(connection, uses)
            self._unsaved_uses -= uses.keys()

    async def add(self, secret: str) -> None:
        """Cache a new token. Reading them all for each would make a long list quadratic."""
        hashed = tokens.hash_secret(secret)
        async with self._refreshing, self._database.control() as connection:
            new = await tokens.unrevoked_grants(connection, hash=hashed)
            self._grants |= new
            self._checksum = None
            with suppress(OSError):  # the next refresh writes the whole file, or says why not
                await asyncio.to_thread(self._append, new)

    def _append(self, grants: dict[str, Grant]) -> None:
        with self._path.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(b"\n" + msgspec.json.encode(grants))
            file.flush()
            os.fsync(file.fileno())

    async def refresh(self) -> None:
        # One at a time, or an older reading could bring back a token that was just revoked.
        async with self._refreshing:
            async with self._database.control() as connection:
                if changed := (checksum := await tokens.checksum(connection)) != self._checksum:
                    complete = await self._load(connection)
                    self._checksum = checksum if complete else None
                    self._saved, self.loaded = False, True
            if not self._saved:
                files = {
                    self._revoked_path: "\n".join(self._revoked).encode(),
                    self._path: msgspec.json.encode(self._grants),
                }
                try:
                    for path, content in files.items():
                        await asyncio.to_thread(write_private, path, content)
                    self._saved = True
                except OSError as error:
                    if changed:
                        log.error("Cannot keep the tokens' hashes for an outage: %s", error)

    async def _load(self, connection: Connection) -> bool:
        """False if Postgres had forgotten a revocation, so that it must be read again."""
        grants = await tokens.unrevoked_grants(connection)
        self._revoked |= await tokens.revoked_hashes(connection)
        revived = {hashed: grants.pop(hashed) for hashed in self._revoked & grants.keys()}
        self._grants = grants
        if self._database.writable:
            for hashed, grant in revived.items():
                log.warning("Postgres forgot that the token %s is revoked, so it is told", grant.id)
                await tokens.revoke_tokens(connection, self._database.now(), hash=hashed)
        return not revived
