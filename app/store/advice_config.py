"""What admins set to steer advice: queues, aliases and excluded runs."""

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import SQLModel, delete, func, select, update

from app.model.queues import Queue, smallest_first
from app.store.db import orm
from app.store.db.database import Connection
from app.store.tables import AliasRow, ExcludedRunRow, QueueRow


async def read_advice_config(
    connection: Connection, workspace: str, recipes: list[str]
) -> tuple[dict[str, str], list[Queue]]:
    """The aliases that bear on these recipes, with their targets, and the queues, in one trip."""
    query = """
        SELECT (
                SELECT jsonb_object_agg(recipe, target) FROM recipe_alias
                WHERE workspace = $1 AND (target = ANY($2) OR target IN (
                    SELECT target FROM recipe_alias WHERE workspace = $1 AND recipe = ANY($2)))
            ),
            ARRAY(SELECT jsonb_build_array(name, memory_bytes, runtime_seconds, cpus,
                gpu_memory_bytes, is_default, scheduler_name) FROM queue WHERE workspace = $1)
    """
    ((aliases, queues),) = await connection.fetch(query, workspace, recipes)
    return aliases or {}, smallest_first(Queue(*row) for row in queues)


async def lock_workspace(connection: Connection, workspace: str) -> None:
    """Two admins at once could otherwise make two default queues, or a loop of aliases."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", f"advice {workspace}")


async def put_row(connection: Connection, row: orm.Row) -> orm.Row:
    """Fields that were not given take their default in a new row, and stay in an existing one."""
    table, values = type(row), row.model_dump(exclude_unset=True)
    key = SQLModel.metadata.tables[str(table.__tablename__)].primary_key
    changes = {name: values[name] for name in values if name != "workspace"}  # Citus insists
    statement = insert(table).values(values).on_conflict_do_update(constraint=key, set_=changes)
    return (await orm.fetch(connection, table, statement.returning(table)))[0]


async def delete_row(connection: Connection, table: type[orm.Row], **key: str) -> orm.Row | None:
    rows = await orm.fetch(connection, table, delete(table).filter_by(**key).returning(table))
    return rows[0] if rows else None


async def list_queues(connection: Connection, workspace: str) -> list[Queue]:
    rows = await orm.fetch(connection, QueueRow, select(QueueRow).filter_by(workspace=workspace))
    return smallest_first(row.as_queue() for row in rows)


async def put_queue(connection: Connection, workspace: str, queue: Queue) -> None:
    if queue.default:
        unmark = update(QueueRow).filter_by(workspace=workspace).values(is_default=False)
        await orm.execute(connection, unmark)
    row = QueueRow(workspace=workspace, is_default=queue.default, **queue._asdict())
    await put_row(connection, row)


async def list_aliases(connection: Connection, workspace: str) -> dict[str, str]:
    query = select(AliasRow).filter_by(workspace=workspace).order_by(AliasRow.recipe)
    return {row.recipe: row.target for row in await orm.fetch(connection, AliasRow, query)}


async def list_excluded(connection: Connection, workspace: str) -> list[ExcludedRunRow]:
    query = select(ExcludedRunRow).filter_by(workspace=workspace).order_by("excluded_at", "run")
    return await orm.fetch(connection, ExcludedRunRow, query)


async def count_excluded(connection: Connection, workspace: str, besides: str) -> int:
    query = select(func.count()).where(ExcludedRunRow.run != besides)
    query = query.where(ExcludedRunRow.workspace == workspace)
    return int((await orm.execute(connection, query))[0][0])
