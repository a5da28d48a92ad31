"""Tables of queues, aliases and excluded runs."""

from datetime import datetime

from sqlmodel import SQLModel

from app.model.queues import Queue
from app.store.tables.columns import BIGINT, BOOLEAN, INTEGER, TEXT, TIME, key, optional, required


class QueueRow(SQLModel, table=True):
    __tablename__ = "queue"

    workspace: str = key()
    name: str = key()
    memory_bytes: int | None = optional(BIGINT)
    runtime_seconds: int | None = optional(BIGINT)
    cpus: int | None = optional(INTEGER)
    gpu_memory_bytes: int | None = optional(BIGINT)
    is_default: bool = required(BOOLEAN, "false")
    scheduler_name: str | None = optional(TEXT)

    def as_queue(self) -> Queue:
        return Queue(**self.model_dump(include=set(Queue._fields)), default=self.is_default)


class AliasRow(SQLModel, table=True):
    __tablename__ = "recipe_alias"

    workspace: str = key()
    recipe: str = key()
    target: str = required(TEXT)  # never itself an alias


class ExcludedRunRow(SQLModel, table=True):
    __tablename__ = "excluded_run"

    workspace: str = key()
    run: str = key()
    reason: str | None = optional(TEXT)
    excluded_at: datetime = required(TIME, "now()")
