"""Which digests were mailed, and who wants none."""

from __future__ import annotations

from datetime import datetime, timedelta

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, delete, func, select

from app.store.db import orm
from app.store.db.database import Connection
from app.store.tables import DigestMailRow, DigestOptOutRow

# Longer than an SMTP server can take. A claim of this age is that of a command that was killed.
_CLAIM_TIME = timedelta(minutes=15)
_CLAIMED_AT = col(DigestMailRow.claimed_at)


async def list_mails(
    connection: Connection, workspace: str, first_week: datetime, last_week: datetime
) -> list[DigestMailRow]:
    query = select(DigestMailRow).filter_by(workspace=workspace)
    query = query.where((func.now() - _CLAIM_TIME > _CLAIMED_AT).is_not(True))
    query = query.where(col(DigestMailRow.week).between(first_week, last_week))
    return await orm.fetch(connection, DigestMailRow, query)


async def add_mail(connection: Connection, mail: DigestMailRow) -> bool:
    """False if that user's mail of that week is sent, or if this is a second claim on it."""
    statement = insert(DigestMailRow).values(mail.model_dump())
    statement = statement.on_conflict_do_update(
        index_elements=["workspace", "week", "user"],
        set_={"findings": mail.findings, "claimed_at": mail.claimed_at},
        # With no clock of Postgres's, which Citus refuses in this place.
        where=mail.claimed_at - _CLAIM_TIME > _CLAIMED_AT
        if mail.claimed_at
        else _CLAIMED_AT.is_not(None),
    )
    return bool(await orm.execute(connection, statement.returning(col(DigestMailRow.user))))


async def delete_mail(connection: Connection, workspace: str, user: str, week: datetime) -> None:
    statement = delete(DigestMailRow).filter_by(workspace=workspace, user=user, week=week)
    await orm.execute(connection, statement)


async def forget_user(connection: Connection, workspace: str, user: str) -> None:
    for table in (DigestMailRow, DigestOptOutRow):
        await orm.execute(connection, delete(table).filter_by(workspace=workspace, user=user))


async def list_opt_outs(connection: Connection, workspace: str) -> set[str]:
    query = select(DigestOptOutRow.user).filter_by(workspace=workspace)
    return {row[0] for row in await orm.execute(connection, query)}


async def set_opt_out(connection: Connection, workspace: str, user: str, opted_out: bool) -> None:
    key = {"workspace": workspace, "user": user}
    if opted_out:
        await orm.execute(connection, insert(DigestOptOutRow).values(key).on_conflict_do_nothing())
    else:
        await orm.execute(connection, delete(DigestOptOutRow).filter_by(**key))
