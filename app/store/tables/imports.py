"""Tables of imports, and of the HTCondor and MLDAG events that attempts are rebuilt from."""

from datetime import datetime
from typing import Any

from sqlalchemy import Index, text
from sqlmodel import SQLModel

from app.store.tables.columns import INTEGER, JSONB, TEXT, TIME, key, optional, required


class ImportRow(SQLModel, table=True):
    __tablename__ = "import_log"
    __table_args__ = (Index("import_by_date", "workspace", "started_at", "id"),)

    workspace: str = key()
    id: str = key()
    started_at: datetime = required(TIME)
    report: dict[str, Any] = required(JSONB)


class ImportPartRow(SQLModel, table=True):
    """The keys under which one step of an import filed reports, so that an undo finds them."""

    __tablename__ = "import_part"

    workspace: str = key()
    import_id: str = key()
    first_key: str = key()
    keys: list[str] = required(JSONB)


class JobEventRow(SQLModel, table=True):
    __tablename__ = "job_event"
    __table_args__ = (
        Index("job_event_by_job", "workspace", "cluster", "proc"),
        Index("job_event_by_run", "workspace", "run", postgresql_where=text("run IS NOT NULL")),
        Index("job_event_by_import", "workspace", "import_id"),
    )

    workspace: str = key()
    id: str = key()  # a digest of the event
    cluster: int | None = optional(INTEGER)  # its own, or the one that its run gives it
    proc: int = required(INTEGER)
    run: str | None = optional(TEXT)
    import_id: str = required(TEXT)  # the first to bring it
    event: dict[str, Any] = required(JSONB)
    sender: dict[str, Any] | None = optional(JSONB)
    later_imports: list[str] | None = optional(JSONB)  # that brought it too


class JobBuildRow(SQLModel, table=True):
    """The attempts of the last rebuild, each with its `id`, so that the next can replace them."""

    __tablename__ = "job_build"

    workspace: str = key()
    cluster: int = key(INTEGER)
    proc: int = key(INTEGER)
    tasks: list[dict[str, Any]] = required(JSONB)
