"""Whether a workspace has ever seen a recipe."""

from __future__ import annotations

from app.store.db.database import Connection


async def has_tasks(connection: Connection, workspace: str, recipe: str) -> bool:
    query = "SELECT true FROM task WHERE workspace = $1 AND recipe = $2 LIMIT 1"
    return bool(await connection.fetchval(query, workspace, recipe))
