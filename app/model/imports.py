"""What an import read, stored and left out, and how far a pull has come."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
from pydantic import AwareDatetime, BaseModel, Field

from app.model.batch import Problem

MAX_NOTES = 100
MAX_LINES = 20
State = Literal["running", "finished", "failed", "undoing", "undone"]
INTERRUPTED = "It was interrupted."


class ProblemCount(msgspec.Struct):
    """Problems of one kind, with the first few of their lines."""

    action: str
    field: str | None
    cause: str
    count: int = 0
    lines: list[int] = []

    def describe(self) -> str:
        """Such as `skipped 7: the row has no job id (lines 2, 3, 4, 5, 9, ...)`."""
        lines = ", ".join(map(str, self.lines[:5])) + (", ..." if self.count > 5 else "")
        where = f" (line{'s' * (self.count > 1)} {lines})" if self.lines else ""
        what = "note" if self.action == "assumed" else f"{self.action} {self.count:,}"
        return f"{what}: {' '.join(filter(None, (self.field, self.cause)))}{where}"


class ImportReport(msgspec.Struct, kw_only=True):
    id: str | None  # a dry run has none
    state: State = "running"
    message: str | None = None
    dry_run: bool = False
    format: str
    filename: str | None = None
    started_at: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    progress: float = 0
    tasks: int = 0
    new: int = 0
    merged: int = 0
    unchanged: int = 0
    with_peak: int = 0
    with_size: int = 0
    enriched: int = 0
    skipped: int = 0
    deleted: int = 0  # by undoing it
    notes: list[ProblemCount] = []

    def add(self, problem: Problem) -> None:
        self.skipped += problem.action == "skipped"
        kind = (problem.action, problem.field or None, problem.cause)
        same = next((n for n in self.notes if (n.action, n.field, n.cause) == kind), None)
        if same is None:
            if len(self.notes) == MAX_NOTES:
                return
            self.notes.append(same := ProblemCount(*kind))
        same.count += 1
        if problem.line and len(same.lines) < MAX_LINES and problem.line not in same.lines:
            same.lines = sorted([*same.lines, problem.line])


MAX_RUNS = 4000  # in a checkpoint, which must fit a request body of 256 KiB
# It becomes a part of a URL, so it may hold no dot, slash or escape.
PLATFORM_ID = r"^[A-Za-z0-9_-]{1,64}$"

RunId = Annotated[str, Field(pattern=PLATFORM_ID)]


class Checkpoint(BaseModel):
    since: AwareDatetime | None = Field(None, description="Null means the start of the history")
    until: AwareDatetime | None = Field(
        None, description="Every run submitted between `since` and this is copied"
    )
    runs: dict[RunId, Annotated[str, Field(pattern=r"^[0-9a-f]{0,16}$")]] = Field(
        {},
        max_length=MAX_RUNS,
        description="Later runs, each with a digest of how it was copied; empty while unfinished",
    )
