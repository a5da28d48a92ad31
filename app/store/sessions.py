"""The session table, which holds each cookie's hash and never the cookie."""

from __future__ import annotations

from datetime import datetime

from sqlmodel import col, delete, insert, or_, select

from app.store.db import orm
from app.store.db.database import Connection
from app.store.tables import SessionRow


async def add_session(connection: Connection, session: SessionRow) -> None:
    await orm.execute(connection, insert(SessionRow).values(session.model_dump()))


async def find_session(connection: Connection, workspace: str, hash: str) -> SessionRow | None:
    query = select(SessionRow).filter_by(workspace=workspace, hash=hash)
    return next(iter(await orm.fetch(connection, SessionRow, query)), None)


async def delete_session(connection: Connection, workspace: str, hash: str) -> None:
    await orm.execute(connection, delete(SessionRow).filter_by(workspace=workspace, hash=hash))


async def trim_sessions(connection: Connection, like: SessionRow, now: datetime, keep: int) -> None:
    """Delete the workspace's expired sessions, and all but the newest of this token and user."""
    surplus = (
        select(SessionRow.hash)
        .filter_by(workspace=like.workspace, token_id=like.token_id, user=like.user)
        .order_by(col(SessionRow.expires_at).desc())
        .offset(keep)
    )
    ended = or_(col(SessionRow.expires_at) <= now, col(SessionRow.hash).in_(surplus))
    await orm.execute(
        connection, delete(SessionRow).filter_by(workspace=like.workspace).where(ended)
    )
