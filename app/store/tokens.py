"""The token table, which holds each token's hash and never the token."""

from __future__ import annotations

import hashlib

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, func, select, update

from app.model.grant import Grant
from app.store.db import orm
from app.store.db.database import Connection
from app.store.tables.tokens import TokenRow


def hash_secret(secret: str) -> str:
    # A slow hash protects guessable passwords. These are 192 random bits.
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


async def add_token(connection: Connection, secret: str, **fields: object) -> TokenRow:
    """Adding a secret again changes nothing, so a revoked token stays revoked."""
    hashed = hash_secret(secret)
    add = insert(TokenRow).values(id=hashed[:12], hash=hashed, **fields)
    add = add.on_conflict_do_update(index_elements=["workspace", "id"], set_={"hash": hashed})
    return (await orm.fetch(connection, TokenRow, add.returning(TokenRow)))[0]


async def list_tokens(connection: Connection, caller: Grant) -> list[TokenRow]:
    query = select(TokenRow).order_by(TokenRow.workspace, col(TokenRow.created_at))
    if not caller.root:
        query = query.where(TokenRow.workspace == caller.workspace)
    return await orm.fetch(connection, TokenRow, query)


async def revoke_token(connection: Connection, caller: Grant, id: str) -> list[TokenRow]:
    revoke = update(TokenRow).filter_by(id=id).returning(TokenRow)
    revoke = revoke.values(revoked_at=func.coalesce(TokenRow.revoked_at, func.now()))
    if not caller.root:
        revoke = revoke.filter_by(workspace=caller.workspace, root=False)
    return await orm.fetch(connection, TokenRow, revoke)


async def valid_grants(connection: Connection, **match: str) -> dict[str, Grant]:
    """What each token that is not revoked allows, by its hash."""
    query = select(TokenRow).filter_by(revoked_at=None, **match)
    rows = await orm.execute(connection, query)
    return {row["hash"]: Grant(row["workspace"], row["scope"], row["root"]) for row in rows}
