"""Runs, problems and the last ingest from each source."""

from datetime import datetime

from sqlalchemy import Index, text
from sqlmodel import SQLModel

from app.store.tables.columns import (
    BIGINT,
    BOOLEAN,
    JSONB,
    TEXT,
    TIME,
    computed,
    key,
    optional,
    required,
)


class RunRow(SQLModel, table=True):
    __tablename__ = "run"
    __table_args__ = (
        Index("run_by_date", "workspace", "dated_at", "id"),
        Index("run_running", "workspace", postgresql_where=text("status = 'running'")),
    )

    workspace: str = key()
    id: str = key()
    # The user whose bound token reported it, since such a token cannot claim a shared run.
    owner: str = key(default="''")
    source: str = required(TEXT)
    status: str | None = optional(TEXT)
    name: str | None = optional(TEXT)
    session_id: str | None = optional(TEXT)
    pipeline: str | None = optional(TEXT)
    pipeline_version: str | None = optional(TEXT)
    user: str | None = optional(TEXT)
    workspace_label: str | None = optional(TEXT)
    runner_version: str | None = optional(TEXT)
    stub: bool | None = optional(BOOLEAN)
    resumed: bool | None = optional(BOOLEAN)
    started_at: datetime | None = optional(TIME)
    finished_at: datetime | None = optional(TIME)
    reported_at: datetime | None = optional(TIME)
    progress: dict[str, int] | None = optional(JSONB)
    sent_by: str | None = optional(TEXT)  # the id of the first token to report it
    received_at: datetime = required(TIME)
    seen_at: datetime = required(TIME)  # by our clock, since the runner's may be wrong
    dated_at: datetime = computed(TIME, "least(started_at, received_at)")


class RunBackfillRow(SQLModel, table=True):
    """A run with more tasks that lack its facts than one transaction may update."""

    __tablename__ = "run_backfill"

    workspace: str = key()
    run: str = key()
    requests: int = required(BIGINT)  # tells whether more news came during a backfill


class ProblemRow(SQLModel, table=True):
    __tablename__ = "problem"

    workspace: str = key()
    id: str = key()
    source: str = required(TEXT)
    action: str = required(TEXT)
    field: str = required(TEXT)
    cause: str = required(TEXT)
    task: str | None = optional(TEXT)
    run: str | None = optional(TEXT)
    seen_at: datetime = required(TIME)


class LastIngestRow(SQLModel, table=True):
    __tablename__ = "last_ingest"

    workspace: str = key()
    source: str = key()
    seen_at: datetime = required(TIME)
