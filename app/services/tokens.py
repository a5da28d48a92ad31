"""Creating, revoking and checking tokens. Each replica caches them, to get through an outage."""

from __future__ import annotations

import asyncio
import logging
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from app.model.grant import Grant, Scope
from app.services.errors import NotFound
from app.settings import DEFAULT_WORKSPACE, Settings
from app.store import tokens
from app.store.db.database import Database, DatabaseAway
from app.support.paths import SPOOL_DIR, write_private

log = logging.getLogger(__name__)

ROOT = Grant(DEFAULT_WORKSPACE, "admin", root=True)


class NotAllowed(Exception):
    """The caller may not do this with tokens."""


def new_secret() -> str:
    return "tg_" + secrets.token_hex(24)


async def create_token(
    database: Database, caller: Grant, scope: Scope, name: str, workspace: str | None
) -> dict[str, Any]:
    workspace, secret = workspace or caller.workspace, new_secret()
    if workspace != caller.workspace and not caller.root:
        raise NotAllowed("Only the first admin token can make tokens for another workspace.")
    async with database.control() as connection:
        row = await tokens.add_token(
            connection, secret, workspace=workspace, scope=scope, name=name
        )
    return row.model_dump() | {"token": secret}


async def list_tokens(database: Database, caller: Grant) -> dict[str, Any]:
    async with database.reading() as connection:
        return {"rows": [row.model_dump() for row in await tokens.list_tokens(connection, caller)]}


async def revoke_token(database: Database, caller: Grant, id: str) -> dict[str, Any]:
    async with database.control() as connection:
        revoked = await tokens.revoke_token(connection, caller, id)
    if not revoked:
        raise NotFound("There is no token with that id. See: taskgauge token list")
    return revoked[0].model_dump()


async def ensure_admin_token(database: Database, path: Path) -> None:
    if not path.exists() or not path.read_text().strip():
        write_private(path, f"{new_secret()}\n".encode())
        log.info("Made an admin token in %s", path)
    async with database.control() as connection:
        fields = msgspec.structs.asdict(ROOT)
        await tokens.add_token(connection, path.read_text().strip(), name="first admin", **fields)


class Keyring:
    """This replica's cache of the valid tokens by hash, in memory and on disk beside its spool."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._path = settings.data_dir / SPOOL_DIR / "tokens.json"
        # A token set in the environment ends when the setting changes, so it is never stored.
        admin = settings.admin_token
        self._configured = {tokens.hash_secret(admin.get_secret_value()): ROOT} if admin else {}
        self._grants: dict[str, Grant] = {}
        self._refreshing = asyncio.Lock()
        self.loaded = False  # whether this replica has ever had the tokens from Postgres
        with suppress(FileNotFoundError, msgspec.MsgspecError):
            self._grants = msgspec.json.decode(self._path.read_bytes(), type=dict[str, Grant])
            self.loaded = True

    def known(self) -> dict[str, Grant]:
        return self._grants | self._configured

    def workspaces(self) -> set[str]:
        return {grant.workspace for grant in self.known().values()}

    async def find(self, secret: str) -> Grant | None:
        """Raises `DatabaseAway` for a token that is not cached while Postgres cannot be asked."""
        hashed = tokens.hash_secret(secret)
        if grant := self._configured.get(hashed) or self._grants.get(hashed):
            return grant
        if not self._database.up:
            raise DatabaseAway("this token is not known here, and Postgres cannot be asked")
        # Another replica may have made it a moment ago.
        async with self._database.control(deadline=1.5) as connection:
            return (await tokens.valid_grants(connection, hash=hashed)).get(hashed)

    async def refresh(self) -> None:
        # One at a time, or an older reading could bring back a token that was just revoked.
        async with self._refreshing:
            async with self._database.control() as connection:
                grants = await tokens.valid_grants(connection)
            if grants != self._grants or not self.loaded:
                self._grants, self.loaded = grants, True
                try:
                    await asyncio.to_thread(write_private, self._path, msgspec.json.encode(grants))
                except OSError as error:
                    log.error("Cannot keep the tokens' hashes for an outage: %s", error)
