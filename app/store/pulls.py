"""What a pull from Seqera Platform needs to know of what is already stored."""

from __future__ import annotations

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import select

from app.model.pulls import Checkpoint
from app.store.db import orm
from app.store.db.database import Connection
from app.store.tables import CheckpointRow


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
