"""Finding the run that someone means by an id or a name."""

from __future__ import annotations

from app.store.db.database import Connection

_SEEN = 'workspace = $1 AND ($3::text IS NULL OR "user" = $3)'


async def find_runs(
    connection: Connection, workspace: str, text: str, only_user: str | None = None
) -> list[str]:
    """The id of the run that has this id, or else of up to two runs that have this name."""
    is_id = f"""
        SELECT EXISTS (SELECT FROM task WHERE {_SEEN} AND run = $2)
            OR EXISTS (SELECT FROM run WHERE {_SEEN} AND id = $2)
            OR EXISTS (SELECT FROM excluded_run WHERE workspace = $1 AND run = $2 AND $3 IS NULL)
    """
    if await connection.fetchval(is_id, workspace, text, only_user):
        return [text]
    named = f"SELECT DISTINCT id FROM run WHERE {_SEEN} AND name = $2 LIMIT 2"
    return [row["id"] for row in await connection.fetch(named, workspace, text, only_user)]
