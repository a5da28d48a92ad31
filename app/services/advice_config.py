"""An admin's changes to queues, aliases and excluded runs."""

from app.model.queues import Queue
from app.model.recipes import parse_recipe
from app.services.errors import Conflict, NotFound
from app.sources.common.decoding import BadInput
from app.store import advice_config as store
from app.store.db.database import Connection, Database
from app.store.read.filters import Filters
from app.store.read.lists import run_ids_of
from app.store.tables import AliasRow, ExcludedRunRow, QueueRow

# Each recommendation reads or tests against all of these, so each has a limit.
MAX_QUEUES = 100
MAX_ALIASES_PER_RECIPE = 20
MAX_EXCLUDED_RUNS = 10_000


async def put_queue(database: Database, workspace: str, queue: Queue) -> None:
    async with database.writing() as connection:
        await store.lock_workspace(connection, workspace)
        await store.put_queue(connection, workspace, queue)
        if len(await store.list_queues(connection, workspace)) > MAX_QUEUES:
            raise Conflict(f"A workspace can have {MAX_QUEUES} queues at most.")


async def delete_queue(database: Database, workspace: str, name: str) -> Queue:
    async with database.writing() as connection:
        if row := await store.delete_row(connection, QueueRow, workspace=workspace, name=name):
            return row.as_queue()
    raise NotFound("There is no queue of that name. See: taskgauge queue list")


async def put_alias(database: Database, workspace: str, recipe: str, target: str) -> AliasRow:
    """Chains of aliases are flattened here, so that reading takes one step."""
    recipe, target = parse_recipe(recipe).canonical, parse_recipe(target).canonical
    if not (recipe and target):
        raise BadInput("A recipe cannot be blank.")
    async with database.writing() as connection:
        await store.lock_workspace(connection, workspace)
        aliases = await store.list_aliases(connection, workspace)
        target = aliases.get(target, target)
        if target == recipe:
            raise Conflict("A recipe cannot be an alias of itself, directly or through another.")
        moved = {recipe, *(name for name, old in aliases.items() if old in (recipe, target))}
        if len(moved) > MAX_ALIASES_PER_RECIPE:
            raise Conflict(f"A recipe can have {MAX_ALIASES_PER_RECIPE} aliases at most.")
        for name in moved:
            await store.put_row(
                connection, AliasRow(workspace=workspace, recipe=name, target=target)
            )
    return AliasRow(workspace=workspace, recipe=recipe, target=target)


async def delete_alias(database: Database, workspace: str, recipe: str) -> AliasRow:
    recipe = parse_recipe(recipe).canonical
    async with database.writing() as connection:
        if row := await store.delete_row(connection, AliasRow, workspace=workspace, recipe=recipe):
            return row
    raise NotFound("That recipe is not an alias. See: taskgauge alias list")


async def exclude_run(
    database: Database, workspace: str, run: str, reason: str | None
) -> ExcludedRunRow:
    async with database.writing() as connection:
        if found := await _run_id(connection, workspace, run):
            if await store.count_excluded(connection, workspace, found) >= MAX_EXCLUDED_RUNS:
                raise Conflict(f"A workspace can exclude {MAX_EXCLUDED_RUNS} runs at most.")
            row = ExcludedRunRow(workspace=workspace, run=found, reason=reason)
            return await store.put_row(connection, row)
    raise NotFound("No run has that id or name. GET /api/v1/runs lists them.")


async def include_run(database: Database, workspace: str, run: str) -> ExcludedRunRow:
    async with database.writing() as connection:
        run = await _run_id(connection, workspace, run) or run
        if row := await store.delete_row(connection, ExcludedRunRow, workspace=workspace, run=run):
            return row
    raise NotFound("That run is not excluded. See: taskgauge exclude list")


async def _run_id(connection: Connection, workspace: str, id_or_name: str) -> str | None:
    found = await run_ids_of(connection, Filters(workspace), id_or_name)
    if len(found) > 1:
        raise Conflict("Several runs have that name. Give the id; GET /api/v1/runs lists them.")
    return found[0] if found else None
