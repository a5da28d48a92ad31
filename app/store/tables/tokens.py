"""The token table."""

from datetime import datetime

from sqlmodel import SQLModel

from app.store.tables.columns import BOOLEAN, TEXT, TIME, key, optional, required


class TokenRow(SQLModel, table=True):
    __tablename__ = "token"

    workspace: str = key()
    id: str = key()
    hash: str = required(TEXT)
    name: str = required(TEXT)
    scope: str = required(TEXT)
    root: bool = required(BOOLEAN, "false")  # may manage the tokens of every workspace
    created_at: datetime = required(TIME, "now()")
    revoked_at: datetime | None = optional(TIME)
