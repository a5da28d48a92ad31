"""Taking in what `taskgauge pull seqera` has fetched, and keeping its place."""

from __future__ import annotations

import re
from typing import Any

from app.model.batch import Batch
from app.model.grant import Grant
from app.model.imports import PLATFORM_ID, Checkpoint
from app.sources.nextflow import seqera
from app.store import import_log
from app.store.db.database import Database


async def read_page(database: Database, workspace: str, page: dict[str, Any]) -> Batch:
    """Releases up to 0.2.0 stored some runs under Platform's id. Such a run keeps that id."""
    match page:
        case {"workflow": {"id": str(id)}} if re.fullmatch(PLATFORM_ID, id):
            async with database.reading() as connection:
                known = await import_log.has_run(connection, workspace, id)
            return seqera.read_page(page, workspace, id if known else None)
    return seqera.read_page(page, workspace)


async def find_checkpoint(database: Database, grant: Grant, origin: str) -> Checkpoint:
    async with database.reading() as connection:
        return await import_log.find_checkpoint(connection, grant.workspace, _key(grant, origin))


async def save_checkpoint(
    database: Database, grant: Grant, origin: str, checkpoint: Checkpoint
) -> None:
    async with database.writing() as connection:
        await import_log.save_checkpoint(
            connection, grant.workspace, _key(grant, origin), checkpoint
        )


def _key(grant: Grant, origin: str) -> str:
    """A job's or a user's token has checkpoints of its own, and cannot see or move the others."""
    return f"{origin}:{grant.id}" if grant.scope == "job" or grant.user else origin
