"""What admins set to steer advice: queues, aliases and excluded runs."""

from __future__ import annotations

from typing import Any

from app.model.queues import Queue, smallest_first
from app.store.db.database import Connection

# Each recommendation reads or tests against all of these, so each has a limit.
MOST_QUEUES = 100
MOST_ALIASES_OF_ONE = 20
MOST_EXCLUDED_RUNS = 10_000

_QUEUE_COLUMNS = "name, memory_bytes, runtime_seconds, cpus, gpu_memory_bytes, is_default"


class Conflict(Exception):
    """A change that what is stored does not allow. The message is for the admin."""


async def read_steering(
    connection: Connection, workspace: str, recipe: str
) -> tuple[str, list[str], list[Queue]]:
    """What a recipe stands for, all aliases of that, and the queues, in one round trip."""
    ((target, aliases, queues),) = await connection.fetch(
        f"""
        SELECT final,
            ARRAY(SELECT recipe FROM recipe_alias WHERE workspace = $1 AND target = final),
            ARRAY(SELECT ROW({_QUEUE_COLUMNS}) FROM queue WHERE workspace = $1)
        FROM coalesce(
            (SELECT target FROM recipe_alias WHERE workspace = $1 AND recipe = $2), $2
        ) final
        """,
        workspace,
        recipe,
    )
    return target, aliases, [Queue(*row) for row in queues]


async def list_queues(connection: Connection, workspace: str) -> list[Queue]:
    rows = await connection.fetch(
        f"SELECT {_QUEUE_COLUMNS} FROM queue WHERE workspace = $1", workspace
    )
    return smallest_first(Queue(*row) for row in rows)


async def put_queue(connection: Connection, workspace: str, queue: Queue) -> None:
    await _take_turns(connection, workspace)
    await delete_queue(connection, workspace, queue.name)
    if len(await list_queues(connection, workspace)) >= MOST_QUEUES:
        raise Conflict(f"A workspace can have {MOST_QUEUES} queues at most.")
    if queue.default:
        await connection.execute(
            "UPDATE queue SET is_default = false WHERE workspace = $1", workspace
        )
    await connection.execute(
        f"INSERT INTO queue (workspace, {_QUEUE_COLUMNS}) VALUES ($1, $2, $3, $4, $5, $6, $7)",
        workspace,
        *queue,
    )


async def delete_queue(connection: Connection, workspace: str, name: str) -> Queue | None:
    row = await connection.fetchrow(
        f"DELETE FROM queue WHERE workspace = $1 AND name = $2 RETURNING {_QUEUE_COLUMNS}",
        workspace,
        name,
    )
    return Queue(*row) if row else None


async def list_aliases(connection: Connection, workspace: str) -> dict[str, str]:
    rows = await connection.fetch(
        "SELECT recipe, target FROM recipe_alias WHERE workspace = $1 ORDER BY recipe", workspace
    )
    return {row["recipe"]: row["target"] for row in rows}


async def put_alias(connection: Connection, workspace: str, recipe: str, target: str) -> str:
    """Returns the final target. Chains are flattened here, so that reading takes one step."""
    await _take_turns(connection, workspace)
    aliases = await list_aliases(connection, workspace)
    target = aliases.get(target, target)
    if target == recipe:
        raise Conflict("A recipe cannot be an alias of itself, directly or through another.")
    moved = {recipe, *(name for name, old in aliases.items() if old in (recipe, target))}
    if len(moved) > MOST_ALIASES_OF_ONE:
        raise Conflict(f"A recipe can have {MOST_ALIASES_OF_ONE} aliases at most.")
    await connection.execute(
        """
        INSERT INTO recipe_alias SELECT $1, unnest($2::text[]), $3
        ON CONFLICT (workspace, recipe) DO UPDATE SET target = excluded.target
        """,
        workspace,
        list(moved),
        target,
    )
    return target


async def delete_alias(connection: Connection, workspace: str, recipe: str) -> str | None:
    target: str | None = await connection.fetchval(
        "DELETE FROM recipe_alias WHERE workspace = $1 AND recipe = $2 RETURNING target",
        workspace,
        recipe,
    )
    return target


async def list_excluded(connection: Connection, workspace: str) -> list[dict[str, Any]]:
    rows = await connection.fetch(
        "SELECT run, reason, excluded_at FROM excluded_run WHERE workspace = $1 ORDER BY 3, 1",
        workspace,
    )
    return [dict(row) for row in rows]


async def find_run(connection: Connection, workspace: str, text: str) -> str | None:
    """The id of the run that has this id, or else this name."""
    known = await connection.fetchval(
        """
        SELECT EXISTS (SELECT FROM task WHERE workspace = $1 AND run = $2)
            OR EXISTS (SELECT FROM run WHERE workspace = $1 AND id = $2)
            OR EXISTS (SELECT FROM excluded_run WHERE workspace = $1 AND run = $2)
        """,
        workspace,
        text,
    )
    if known:
        return text
    named = await connection.fetch(
        "SELECT id FROM run WHERE workspace = $1 AND name = $2 LIMIT 2", workspace, text
    )
    if len(named) > 1:
        raise Conflict("Several runs have that name. Give the id; GET /api/v1/runs lists them.")
    return named[0]["id"] if named else None


async def exclude_run(
    connection: Connection, workspace: str, run: str, reason: str | None
) -> dict[str, Any]:
    others = await connection.fetchval(
        "SELECT count(*) FROM excluded_run WHERE workspace = $1 AND run <> $2", workspace, run
    )
    if others >= MOST_EXCLUDED_RUNS:
        raise Conflict(f"A workspace can exclude {MOST_EXCLUDED_RUNS} runs at most.")
    rows = await connection.fetch(
        """
        INSERT INTO excluded_run (workspace, run, reason) VALUES ($1, $2, $3)
        ON CONFLICT (workspace, run) DO UPDATE SET reason = excluded.reason
        RETURNING run, reason, excluded_at
        """,
        workspace,
        run,
        reason,
    )
    return dict(rows[0])


async def include_run(connection: Connection, workspace: str, run: str) -> dict[str, Any] | None:
    row = await connection.fetchrow(
        """
        DELETE FROM excluded_run WHERE workspace = $1 AND run = $2
        RETURNING run, reason, excluded_at
        """,
        workspace,
        run,
    )
    return dict(row) if row else None


async def _take_turns(connection: Connection, workspace: str) -> None:
    """Two admins at once could otherwise make two default queues, or a loop of aliases."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext('steering ' || $1))", workspace)
