"""The record of each import, and of how far each pull has come."""

from __future__ import annotations

import secrets
import time
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import select

from app.model.imports import INTERRUPTED, Checkpoint, ImportReport
from app.store.db import orm
from app.store.db.database import IN_WORKSPACE, Connection
from app.store.tables import CheckpointRow

# A running import renews its `heartbeat`. One that has fallen silent died with its process.
HEARTBEAT_SECONDS = 2
REPORT = f"""
    CASE WHEN report ->> 'state' = 'running'
        AND coalesce((report ->> 'heartbeat')::timestamptz, started_at)
            < now() - interval '{8 * HEARTBEAT_SECONDS} seconds'
    THEN report || '{{"state": "failed", "message": "{INTERRUPTED}"}}' ELSE report END
"""
_EVENTS_AT_ONCE = 5000


def new_import_id() -> str:
    """Ids sort by time."""
    return f"{time.time_ns() // 10**6:011x}{secrets.token_hex(3)[:5]}"


async def save_report(connection: Connection, workspace: str, report: ImportReport) -> None:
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


async def update_running(
    connection: Connection, workspace: str, id: str, changes: dict[str, Any], *, wait: bool = True
) -> bool:
    """Change some keys of a running import's report. False if it is not running any more."""
    updated = await connection.fetchval(
        f"""
        UPDATE import_log SET report = report || $3::jsonb WHERE workspace = $1 AND id IN (
            SELECT id FROM import_log
            WHERE workspace = $1 AND id = $2 AND report ->> 'state' = 'running'
            FOR UPDATE {"" if wait else "SKIP LOCKED"})
        RETURNING true
        """,
        workspace,
        id,
        msgspec.to_builtins(changes),
    )
    return bool(updated)


async def find_report(connection: Connection, workspace: str, id: str) -> ImportReport | None:
    found = await connection.fetchval(
        f"SELECT {REPORT} FROM import_log WHERE workspace = $1 AND id = $2", workspace, id
    )
    return None if found is None else msgspec.convert(found, ImportReport)


async def list_reports(
    connection: Connection, workspace: str, limit: int, before: str | None
) -> list[ImportReport]:
    """Newest first."""
    rows = await connection.fetch(
        f"""
        SELECT {REPORT} FROM import_log WHERE workspace = $1 AND ($2::text IS NULL OR id < $2)
        ORDER BY id DESC LIMIT $3
        """,
        workspace,
        before,
        limit,
    )
    return [msgspec.convert(row[0], ImportReport) for row in rows]


async def file_names(
    connection: Connection, workspace: str, ids: set[str | None]
) -> dict[str, str]:
    """As `Batch.file` has them, by import."""
    query = """
        SELECT id, concat(report ->> 'format', ' ', report ->> 'filename') FROM import_log
        WHERE workspace = $1 AND id = ANY($2)
    """
    rows = await connection.fetch(query, workspace, list(ids)) if any(ids) else []
    return {row[0]: row[1] for row in rows}


async def add_part(connection: Connection, workspace: str, import_id: str, ids: list[str]) -> None:
    """Note the ids that one step of an import has reported on."""
    await connection.execute(
        """
        INSERT INTO import_part AS t (workspace, import_id, first_key, keys) VALUES ($1, $2, $3, $4)
        ON CONFLICT (workspace, import_id, first_key) DO UPDATE SET keys = t.keys || excluded.keys
        """,
        *(workspace, import_id, ids[0], ids),
    )


async def take_part(connection: Connection, workspace: str, import_id: str) -> list[str] | None:
    of_import = "workspace = $1 AND import_id = $2"
    ids: list[str] | None = await connection.fetchval(
        f"""
        DELETE FROM import_part WHERE {of_import}
            AND first_key = (SELECT min(first_key) FROM import_part WHERE {of_import})
        RETURNING keys
        """,
        workspace,
        import_id,
    )
    return ids


async def prune_reports(connection: Connection, workspace: str, before: datetime) -> bool:
    """Forget old imports, and those of their events from which no task was ever built.

    These named no job, or their import was interrupted. Call it again until it returns False.
    """
    old = f"""
        SELECT id FROM import_log
        WHERE workspace = $1 AND started_at < $2 AND {REPORT} ->> 'state' <> 'running'
    """
    unused = await connection.fetch(
        f"""
        SELECT e.id FROM job_event e WHERE e.workspace = $1 AND import_id IN ({old})
            AND NOT EXISTS (
                SELECT FROM job_build b WHERE b.workspace = $1
                    AND b.cluster = e.cluster AND b.proc = e.proc OFFSET 0)
        LIMIT {_EVENTS_AT_ONCE}
        """,
        workspace,
        before,
    )
    await connection.executemany(
        f"DELETE FROM job_event WHERE {IN_WORKSPACE} AND id = $2",
        [(workspace, row["id"]) for row in unused],
    )
    if len(unused) == _EVENTS_AT_ONCE:
        return True
    for table, column in (("import_part", "import_id"), ("import_log", "id")):
        await connection.execute(
            f"DELETE FROM {table} WHERE workspace = $1 AND {column} IN ({old})", workspace, before
        )
    return False


async def find_checkpoint(connection: Connection, workspace: str, origin: str) -> Checkpoint:
    statement = select(CheckpointRow).filter_by(workspace=workspace, origin=origin)
    rows = await orm.fetch(connection, CheckpointRow, statement)
    return Checkpoint.model_validate(rows[0].state if rows else {})


async def save_checkpoint(
    connection: Connection, workspace: str, origin: str, checkpoint: Checkpoint
) -> None:
    state = checkpoint.model_dump(mode="json")
    row = insert(CheckpointRow).values(workspace=workspace, origin=origin, state=state)
    changes = {"state": row.excluded.state}
    statement = row.on_conflict_do_update(index_elements=["workspace", "origin"], set_=changes)
    await orm.execute(connection, statement)


async def has_run(connection: Connection, workspace: str, id: str) -> bool:
    query = "SELECT true FROM run WHERE workspace = $1 AND id = $2"
    return bool(await connection.fetchval(query, workspace, id))
