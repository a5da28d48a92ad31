"""Which digests were mailed, and who wants none."""

from __future__ import annotations

from datetime import datetime

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, delete, select

from app.store.db import orm
from app.store.db.database import Connection
from app.store.tables import DigestMailRow, DigestOptOutRow


async def list_mails(
    connection: Connection, workspace: str, first_week: datetime, last_week: datetime
) -> list[DigestMailRow]:
    query = select(DigestMailRow).filter_by(workspace=workspace)
    query = query.where(col(DigestMailRow.week).between(first_week, last_week))
    return await orm.fetch(connection, DigestMailRow, query)


async def add_mail(connection: Connection, mail: DigestMailRow) -> bool:
    """False if that user already has one for that week."""
    statement = insert(DigestMailRow).values(mail.model_dump()).on_conflict_do_nothing()
    return bool(await orm.execute(connection, statement.returning(col(DigestMailRow.user))))


async def delete_mail(connection: Connection, workspace: str, user: str, week: datetime) -> None:
    statement = delete(DigestMailRow).filter_by(workspace=workspace, user=user, week=week)
    await orm.execute(connection, statement)


async def list_opt_outs(connection: Connection, workspace: str) -> set[str]:
    query = select(DigestOptOutRow.user).filter_by(workspace=workspace)
    return {row[0] for row in await orm.execute(connection, query)}


async def set_opt_out(connection: Connection, workspace: str, user: str, opted_out: bool) -> None:
    key = {"workspace": workspace, "user": user}
    if opted_out:
        await orm.execute(connection, insert(DigestOptOutRow).values(key).on_conflict_do_nothing())
    else:
        await orm.execute(connection, delete(DigestOptOutRow).filter_by(**key))
