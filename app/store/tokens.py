"""The tables of tokens and sessions, which hold each secret's hash and never the secret."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import literal_column
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, delete, func, or_, select, update

from app.model.grant import Grant
from app.store.db import orm
from app.store.db.database import Connection
from app.store.tables import SessionRow, TokenRow


def hash_secret(secret: str) -> str:
    # A slow hash protects guessable passwords. These are 192 random bits.
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


async def add_token(connection: Connection, secret: str, grant: Grant, name: str) -> TokenRow:
    """Adding a secret again changes nothing, so a revoked token stays revoked."""
    hashed = hash_secret(secret)
    fields = {field: getattr(grant, field) for field in Grant.__struct_fields__}
    add = insert(TokenRow).values(fields | {"id": hashed[:12], "hash": hashed, "name": name})
    add = add.on_conflict_do_update(index_elements=["workspace", "id"], set_={"hash": hashed})
    return (await orm.fetch(connection, TokenRow, add.returning(TokenRow)))[0]


async def list_tokens(connection: Connection, **match: object) -> list[TokenRow]:
    query = select(TokenRow).filter_by(**match)
    query = query.order_by(TokenRow.workspace, col(TokenRow.created_at))
    return await orm.fetch(connection, TokenRow, query)


async def revoke_tokens(connection: Connection, now: datetime, **match: object) -> list[TokenRow]:
    revoke = update(TokenRow).filter_by(**match).returning(TokenRow)
    revoke = revoke.values(revoked_at=func.coalesce(TokenRow.revoked_at, now))
    return await orm.fetch(connection, TokenRow, revoke)


async def unrevoked_grants(connection: Connection, **match: str) -> dict[str, Grant]:
    """What each token allows, by its hash. Expired ones are included."""
    rows = await orm.execute(connection, select(TokenRow).filter_by(revoked_at=None, **match))
    return {row["hash"]: Grant(*(row[name] for name in Grant.__struct_fields__)) for row in rows}


async def revoked_hashes(connection: Connection) -> set[str]:
    query = select(TokenRow.hash).where(col(TokenRow.revoked_at).is_not(None))
    return {row[0] for row in await orm.execute(connection, query)}


async def renew_tokens(
    connection: Connection, now: datetime, end: datetime, **match: object
) -> None:
    """Those that have not expired yet get a new end."""
    live = update(TokenRow).filter_by(**match).where(col(TokenRow.expires_at) > now)
    await orm.execute(connection, live.values(expires_at=end))


async def checksum(connection: Connection) -> object:
    """A value that changes with any token's grant, and costs far less than reading them all."""
    names = ("hash", "revoked_at", *Grant.__struct_fields__)
    grant = func.concat_ws(literal_column("' '"), *(getattr(TokenRow, name) for name in names))
    total = func.sum(func.hashtextextended(grant, literal_column("0")))
    return (await orm.execute(connection, select(func.coalesce(total, literal_column("0")))))[0][0]


async def record_uses(connection: Connection, uses: Mapping[tuple[str, str], datetime]) -> None:
    """Store the last use of each (workspace, id). Sorted, so that replicas cannot deadlock."""
    await connection.executemany(
        """
        UPDATE token SET last_used_at = greatest(last_used_at, $3)
        WHERE workspace = $1 AND id = $2
        """,
        sorted((*key, moment) for key, moment in uses.items()),
    )


async def add_session(connection: Connection, new: SessionRow, now: datetime, keep: int) -> None:
    """Also deletes the workspace's expired sessions, and all but the newest of a token and user."""
    await orm.execute(connection, insert(SessionRow).values(new.model_dump()))
    surplus = (
        select(SessionRow.hash)
        .filter_by(workspace=new.workspace, token_id=new.token_id, user=new.user)
        .order_by(col(SessionRow.expires_at).desc())
        .offset(keep)
    )
    ended = or_(col(SessionRow.expires_at) <= now, col(SessionRow.hash).in_(surplus))
    await orm.execute(
        connection, delete(SessionRow).filter_by(workspace=new.workspace).where(ended)
    )


async def find_session(connection: Connection, workspace: str, hash: str) -> SessionRow | None:
    query = select(SessionRow).filter_by(workspace=workspace, hash=hash)
    return next(iter(await orm.fetch(connection, SessionRow, query)), None)


async def delete_session(connection: Connection, workspace: str, hash: str) -> None:
    await orm.execute(connection, delete(SessionRow).filter_by(workspace=workspace, hash=hash))
