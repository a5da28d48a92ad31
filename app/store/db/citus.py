"""Sharding the tables by workspace on a Citus cluster."""

from __future__ import annotations

from app.store.db.database import Connection
from app.store.tables import metadata
from app.support.errors import UserError

# Tokens are looked up by hash, before any workspace is known, so they stay on the coordinator.
_LOCAL = ("token",)
# Without this, a reader's snapshot would hold on the coordinator only.
_PROPAGATE = """
    DO $$ BEGIN EXECUTE format(
        'ALTER DATABASE %I SET citus.propagate_set_commands = local', current_database());
    END $$
"""


async def is_distributed(connection: Connection) -> bool:
    return await _has_citus(connection) and "task" in await _distributed_tables(connection)


async def distribute(connection: Connection) -> list[str]:
    """Shard the tables that are not yet sharded, and name them. Writers wait until commit."""
    if not await _has_citus(connection):
        raise UserError(
            "This database has no Citus. Run CREATE EXTENSION citus in it on every node, "
            "and add the workers with citus_add_node."
        )
    if not await connection.fetchval("SELECT count(*) FROM citus_get_active_worker_nodes()"):
        raise UserError("The Citus cluster has no workers. Add them with citus_add_node.")
    done = await _distributed_tables(connection)
    sharded = (name for name, table in metadata.tables.items() if "workspace" in table.columns)
    tables = sorted(set(sharded) - {*done, *_LOCAL}, key=lambda name: (name != "task", name))
    if "task" in tables:
        await connection.execute(_PROPAGATE)
        await connection.execute("SELECT create_distributed_function('merge_pairs(jsonb, jsonb)')")
    for name in tables:
        await connection.execute(
            "SELECT create_distributed_table($1::text::regclass, 'workspace', colocate_with => $2)",
            name,
            "none" if name == "task" else "task",
        )
        await connection.execute(
            "SELECT truncate_local_data_after_distributing_table($1::text::regclass)", name
        )
    return tables


async def _has_citus(connection: Connection) -> bool:
    return bool(await connection.fetch("SELECT FROM pg_extension WHERE extname = 'citus'"))


async def _distributed_tables(connection: Connection) -> set[str]:
    rows = await connection.fetch(
        "SELECT relname FROM pg_dist_partition JOIN pg_class ON oid = logicalrelid "
        "WHERE partmethod = 'h'"
    )
    return {row[0] for row in rows}
