"""Pages of tasks, runs and recipes. A cursor holds the last row's sort key."""

from __future__ import annotations

import base64
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from app.model.catalog import METRICS
from app.model.task import Moment, Text
from app.store.db.database import Connection, Database
from app.store.read.filters import COLUMNS, COUNTED, Filters, Parameters, one_of, where
from app.store.summaries.rows import summary_rows

T = TypeVar("T")


class BadCursor(ValueError):
    pass


class Page(NamedTuple):
    rows: list[dict[str, Any]]
    next: str | None


async def list_tasks(
    connection: Connection,
    filters: Filters,
    limit: int,
    cursor: str | None = None,
    metric: str | None = None,
) -> Page:
    """Newest first. With `metric`, only the tasks that its statistics describe."""
    parameters = Parameters()
    condition = where(filters, parameters)
    if metric:
        condition += f" AND {COUNTED} AND status = 'succeeded'"
        condition += f" AND {METRICS[metric].column} IS NOT NULL"
    if cursor:
        dated, received, id = _read_cursor(cursor, tuple[Moment | None, Moment, Text])
        last = f"coalesce({parameters.add(dated)}::timestamptz, '-infinity'), "
        last += parameters.add(received)
        # The first test is implied by the second, but only it fits the index.
        condition += f" AND (dated_at, received_at) <= ({last})"
        condition += f" AND (dated_at, received_at, id) < ({last}, {parameters.add(id)})"
    rows = await connection.fetch(
        f"""
        SELECT *, nullif(dated_at, '-infinity') AS sort_date FROM task WHERE {condition}
        ORDER BY dated_at DESC, received_at DESC, id DESC LIMIT {limit + 1:d}
        """,
        *parameters,
    )
    return _page([dict(row) for row in rows], limit, "sort_date", "received_at", "id")


async def list_runs(
    connection: Connection, filters: Filters, limit: int, cursor: str | None = None
) -> Page:
    """Newest first. Only the catalog's `RUN_FILTERS` apply."""
    parameters = Parameters()
    workspace = f"workspace = {parameters.add(filters.workspace)}"
    # Under one id, each user's token has a run of its own. The shared one has all other tasks.
    others = f"SELECT FROM run o WHERE o.{workspace} AND o.id = r.id AND o.owner <> r.owner"
    tasks = f"""task t WHERE t.{workspace} AND t.run = r.id AND CASE WHEN r.owner = ''
        THEN t."user" = r."user" OR NOT EXISTS ({others} AND o.owner = t."user")
        ELSE t."user" = r.owner END"""
    # A run that only its tasks imply is not listed beside another that has those tasks.
    terms = [
        workspace,
        f"""(status IS NOT NULL OR NOT EXISTS ({others}) OR CASE WHEN r.owner = ''
            THEN EXISTS (SELECT FROM {tasks})
            ELSE NOT EXISTS ({others} AND o."user" = r.owner) END)""",
    ]
    if filters.only_user is not None:
        own = f'"user" = {parameters.add(filters.only_user)}'
        tasks += f" AND t.{own}"
        terms.append(f'({own} OR "user" IS NULL AND (SELECT true FROM {tasks} LIMIT 1))')
    for name, values in filters.values.items():
        terms.append(one_of("id" if name == "run" else COLUMNS[name], values, parameters))
    if filters.since:
        terms.append(f"dated_at >= {parameters.add(filters.since)}")
    if filters.until:
        terms.append(f"dated_at < {parameters.add(filters.until)}")
    if cursor:
        last = map(parameters.add, _read_cursor(cursor, tuple[Moment, Text, str]))
        terms.append(f"(dated_at, id, owner) < ({', '.join(last)})")
    rows = await connection.fetch(
        f"""
        SELECT id, name, source, status, pipeline, pipeline_version, "user", session_id,
            workspace_label, runner_version, stub IS TRUE AS stub, resumed IS TRUE AS resumed,
            started_at, finished_at, progress, dated_at, owner,
            (SELECT count(*) FROM {tasks}) AS tasks
        FROM run r WHERE {" AND ".join(terms)}
        ORDER BY dated_at DESC, id DESC, owner DESC LIMIT {limit + 1:d}
        """,
        *parameters,
    )
    page = _page([dict(row) for row in rows], limit, "dated_at", "id", "owner")
    for row in page.rows:
        del row["dated_at"], row["owner"]
    return page


async def list_recipes(
    connection: Connection, filters: Filters, limit: int, cursor: str | None = None
) -> Page:
    """In order of name. A recipe's family is that of its latest task."""
    parameters = Parameters()
    condition = where(filters, parameters)
    after = parameters.add(_read_cursor(cursor, tuple[Text])[0] if cursor else "")
    keys = ("recipe", "family", "status", "stub")
    totals = await summary_rows(connection, filters, parameters, keys)
    succeeded = "FILTER (WHERE status = 'succeeded' AND stub IS NOT TRUE)"
    killed = "FILTER (WHERE status = 'out_of_memory' AND stub IS NOT TRUE)"
    # One pass. Until Postgres has analysed a new workspace, a lookup for each recipe may scan all
    # of it, so only a recipe whose tasks differ in family gets one.
    rows = await connection.fetch(
        f"""
        SELECT recipe,
            CASE WHEN min(family) IS NOT DISTINCT FROM max(family) THEN min(family)
                ELSE (SELECT family FROM task WHERE {condition} AND recipe = totals.recipe
                      ORDER BY dated_at DESC, received_at DESC LIMIT 1) END AS family,
            sum(tasks) AS tasks,
            coalesce(sum(tasks) {succeeded}, 0) AS succeeded,
            coalesce(sum(tasks) {killed}, 0) AS out_of_memory,
            coalesce(sum(with_peak) {succeeded}, 0) AS with_peak,
            coalesce(sum(with_size) {succeeded}, 0) AS with_size,
            max(max_peak) {succeeded} AS max_peak_memory_bytes,
            max(last_at) AS last_task_at
        FROM {totals} WHERE recipe > {after}
        GROUP BY recipe ORDER BY recipe LIMIT {limit + 1:d}
        """,
        *parameters,
    )
    return _page([dict(row) for row in rows], limit, "recipe")


async def list_values(
    connection: Connection, filters: Filters, name: str, limit: int, cursor: str | None = None
) -> Page:
    """The values that a filter can take, in order."""
    parameters = Parameters()
    totals = await summary_rows(connection, filters, parameters, group_by=[name])
    after = parameters.add(_read_cursor(cursor, tuple[Text])[0] if cursor else "")
    rows = await connection.fetch(
        f"""
        SELECT DISTINCT {COLUMNS[name]} AS value FROM {totals}
        WHERE {COLUMNS[name]} > {after} ORDER BY 1 LIMIT {limit + 1:d}
        """,
        *parameters,
    )
    return _page([dict(row) for row in rows], limit, "value")


def _page(rows: list[dict[str, Any]], limit: int, *order: str) -> Page:
    if len(rows) <= limit:
        return Page(rows, None)
    sort_key = msgspec.json.encode([rows[limit - 1][name] for name in order])
    return Page(rows[:limit], base64.urlsafe_b64encode(sort_key).decode().rstrip("="))


def _read_cursor(cursor: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=shape)
    except (ValueError, msgspec.MsgspecError, RecursionError):
        raise BadCursor("must be the `next` of an earlier page of this list") from None


_PAGE = 500


async def export_pages(database: Database, filters: Filters) -> AsyncIterator[Sequence[Any]]:
    """At least one page. With no filter, tasks that are counted under another come too."""
    last = None
    while True:
        parameters = Parameters()
        if filters == Filters(filters.workspace):
            condition = f"workspace = {parameters.add(filters.workspace)}"
        else:
            condition = where(filters, parameters)
        if last is not None:
            after = f"coalesce({parameters.add(last['sort_date'])}::timestamptz, '-infinity'), "
            after += parameters.add(last["received_at"])
            condition += f" AND (dated_at, received_at) >= ({after})"
            after += f", {parameters.add(last['id'])}"
            condition += f" AND (dated_at, received_at, id) > ({after})"
        async with database.bulk(deadline=120) as connection:
            # Just after a large import the planner may think the table small, and sort it all.
            await connection.execute("SET LOCAL enable_sort = off")
            rows = await connection.fetch(
                f"""
                SELECT *, nullif(dated_at, '-infinity') AS sort_date FROM task WHERE {condition}
                ORDER BY dated_at, received_at, id LIMIT {_PAGE}
                """,
                *parameters,
            )
        yield rows
        if len(rows) < _PAGE:
            return
        last = rows[-1]


async def has_tasks(connection: Connection, workspace: str, recipe: str) -> bool:
    query = "SELECT true FROM task WHERE workspace = $1 AND recipe = $2 LIMIT 1"
    return bool(await connection.fetchval(query, workspace, recipe))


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
