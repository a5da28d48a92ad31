"""Creating, listing and revoking tokens."""

from __future__ import annotations

import logging
import secrets
from datetime import datetime
from pathlib import Path
from typing import Any

from app.model.grant import Grant, Scope
from app.services.errors import Invalid, NotAllowed, NotFound
from app.settings import DEFAULT_WORKSPACE
from app.store import tokens
from app.store.db.database import Database
from app.store.tables import TokenRow
from app.support.paths import write_private

log = logging.getLogger(__name__)

ROOT = Grant(DEFAULT_WORKSPACE, "admin", root=True)


def new_secret() -> str:
    return "tg_" + secrets.token_hex(24)


async def create_token(
    database: Database,
    caller: Grant,
    scope: Scope,
    name: str = "",
    workspace: str | None = None,
    user: str | None = None,
    account: str | None = None,
    expires_at: datetime | None = None,
) -> dict[str, Any]:
    if scope == "admin" and user:
        raise Invalid("user", "cannot be set on an admin token, which could make an unbound one")
    if expires_at and expires_at <= database.now():
        raise Invalid("expires_at", "must be in the future")
    if caller.expires_at and (expires_at is None or expires_at > caller.expires_at):
        expires_at = caller.expires_at  # or an expiring admin could renew its own access
    workspace, secret = _managed_workspace(caller, workspace), new_secret()
    grant = Grant(workspace, scope, user=user, account=account, expires_at=expires_at)
    async with database.control() as connection:
        row = await tokens.add_token(connection, secret, grant, name)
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
