"""The report of an import: what it read, what it stored and what it left out."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Literal

import msgspec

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
