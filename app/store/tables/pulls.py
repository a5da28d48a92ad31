"""The table of checkpoints from which pulls go on."""

from typing import Any

from sqlmodel import SQLModel

from app.store.tables.columns import JSONB, key, required


class CheckpointRow(SQLModel, table=True):
    __tablename__ = "pull_checkpoint"

    workspace: str = key()
    origin: str = key()  # stands for an API and one of its workspaces
    state: dict[str, Any] = required(JSONB)
