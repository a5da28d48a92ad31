"""What a source hands to the store: tasks, their runs, and what was wrong with them."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Literal

import msgspec

from app.model.task import Task

# In merge order, like a task's.
RunStatus = Literal["running", "lost", "failed", "succeeded"]
Action = Literal["dropped", "repaired", "refused", "skipped", "assumed"]


class Run(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One report about one launch. None means unknown; of two values the larger holds.

    The writer copies pipeline, version, user and stub to the run's tasks.
    """

    id: str
    source: str
    status: RunStatus | None = None  # only a running run can go silent and become lost
    name: str | None = None
    session_id: str | None = None
    pipeline: str | None = None
    pipeline_version: str | None = None
    user: str | None = None
    workspace_label: str | None = None
    runner_version: str | None = None
    stub: bool | None = None
    resumed: bool | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    reported_at: datetime | None = None  # the runner's clock; the latest report's progress holds
    progress: dict[str, int] | None = None


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    """What was wrong with some input, and what was done about it. It never quotes a value."""

    field: str  # empty if it concerns a whole record
    cause: str
    action: Action = "dropped"
    task: str | None = None
    run: str | None = None
    line: int | None = None  # in an imported file


def _now() -> datetime:
    return datetime.now(UTC)


class Batch(msgspec.Struct, kw_only=True):
    """Cleaned reports that are stored together. The spool keeps these as JSON."""

    workspace: str
    source: str  # the way in: nextflow, weblog, api, or an imported format
    tasks: list[Task] = []
    runs: list[Run] = []
    problems: list[Problem] = []
    import_id: str | None = None
    sent_by: str | None = None  # the token's id
    user: str | None = None  # that the token is bound to: all these tasks are this user's
    account: str | None = None  # the token's
    trusted: bool = False  # the token may send the scheduler's record
    file: str | None = None  # an import's format and file name
    received_at: datetime = msgspec.field(default_factory=_now)
