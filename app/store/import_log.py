"""The record of each import: what it read, what it stored and what it left out."""

from __future__ import annotations

import secrets
import time
from datetime import datetime
from typing import Any

import msgspec

from app.model.imports import Report
from app.store.db.database import Connection


def new_import_id() -> str:
    """Ids sort by time."""
    return f"{time.time_ns() // 10**6:011x}{secrets.token_hex(3)[:5]}"


async def save_report(connection: Connection, workspace: str, report: Report) -> None:
    await connection.execute(
        """
        INSERT INTO import_log (workspace, id, started_at, report) VALUES ($1, $2, $3, $4)
        ON CONFLICT (workspace, id) DO UPDATE SET report = excluded.report
        """,
        workspace,
        report.id,
        report.started_at,
        msgspec.to_builtins(report),
    )


async def find_report(connection: Connection, workspace: str, id: str) -> Report | None:
    found = await connection.fetchval(
        "SELECT report FROM import_log WHERE workspace = $1 AND id = $2", workspace, id
    )
    return None if found is None else msgspec.convert(found, Report)


async def list_reports(
    connection: Connection, workspace: str, limit: int, before: str | None
) -> list[dict[str, Any]]:
    """Newest first."""
    rows = await connection.fetch(
        """
        SELECT report FROM import_log WHERE workspace = $1 AND ($2::text IS NULL OR id < $2)
        ORDER BY id DESC LIMIT $3
        """,
        workspace,
        before,
        limit,
    )
    return [row[0] for row in rows]


async def prune_reports(connection: Connection, workspace: str, before: datetime) -> None:
    """Forget old imports, and those of their events that never found a job."""
    await connection.execute(
        """
        WITH old AS (DELETE FROM import_log WHERE workspace = $1 AND started_at < $2 RETURNING id)
        DELETE FROM job_event
        WHERE workspace = $1 AND cluster IS NULL AND import_id IN (SELECT id FROM old)
        """,
        workspace,
        before,
    )
