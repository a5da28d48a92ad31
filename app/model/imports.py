"""The report of an import: what it read, what it stored and what it left out."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Literal

import msgspec

from app.model.batch import Problem

MAX_NOTES = 100
MAX_LINES = 20
State = Literal["running", "finished", "failed", "undone"]


class ProblemCount(msgspec.Struct):
    """Problems of one kind, with the first few of their lines."""

    action: str
    field: str | None
    cause: str
    count: int = 0
    lines: list[int] = []


class Report(msgspec.Struct, kw_only=True):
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
