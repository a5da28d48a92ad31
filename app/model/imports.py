"""The report of an import: what it read, what it stored and what it left out."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Literal

import msgspec


class Note(msgspec.Struct, frozen=True, tag=True):
    """A record skipped, a value dropped or repaired, or an assumption. It quotes no value."""

    line: int | None
    action: Literal["skipped", "dropped", "repaired", "assumed"]
    cause: str
    field: str | None = None


MAX_NOTES = 100

MAX_LINES = 20

State = Literal["running", "finished", "failed", "undone"]


class Finding(msgspec.Struct):
    """Notes of one kind, with the first few of their lines."""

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
    notes: list[Finding] = []

    def add(self, note: Note) -> None:
        self.skipped += note.action == "skipped"
        kind = (note.action, note.field, note.cause)
        finding = next((f for f in self.notes if (f.action, f.field, f.cause) == kind), None)
        if finding is None:
            if len(self.notes) == MAX_NOTES:
                return
            self.notes.append(finding := Finding(*kind))
        finding.count += 1
        if note.line and len(finding.lines) < MAX_LINES and note.line not in finding.lines:
            finding.lines = sorted([*finding.lines, note.line])
