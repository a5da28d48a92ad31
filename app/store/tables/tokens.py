"""The tables of tokens, and of the secret that signs page sessions."""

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
    user: str | None = optional(TEXT)
    account: str | None = optional(TEXT)
    expires_at: datetime | None = optional(TIME)
    last_used_at: datetime | None = optional(TIME)


class SessionSecretRow(SQLModel, table=True):
    """One row, under the default workspace. `taskgauge backup` leaves it out."""

    __tablename__ = "session_secret"

    workspace: str = key()
    secret: str = required(TEXT)
