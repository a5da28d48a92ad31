"""Pages of tasks, runs and recipes, and finding them by name.

A cursor holds the last row's sort key.
"""

from __future__ import annotations

import base64
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy import func

from app.model import calendar
from app.model.catalog import DIMENSIONS, RUN_FILTERS
from app.model.task import Count, Moment, Text
from app.store.db import orm
from app.store.db.database import Connection, Database
from app.store.db.orm import Expression, Select
from app.store.read.expressions import (
    DATE,
    METRIC_SAMPLES,
    NEWEST_FIRST,
    NOT_STUB,
    OUT_OF_MEMORY,
    SAMPLE,
    UNDATED,
    WORK,
    task,
)
from app.store.read.filters import (
    FULL_NAME,
    Filters,
    dimension,
    first_in_each,
    has_word,
    in_range,
    one_of,
    select_tasks,
    skip_scan,
    visible,
)
from app.store.summaries.rows import count_where, summary_rows, total
from app.store.tables import TEXT, ExcludedRunRow, metadata, task_table

T = TypeVar("T")
_Sorted = tuple[Select, Sequence[str]]  # a statement, and the columns of its sort key

_EXPORT_PAGE = 500
_TASK = orm.ALL_COLUMNS, DATE.label("sort_date")
_RUNS = metadata.tables["run"]
_SHARED: Expression = sa.literal_column("''")
# A run that only its tasks imply has the pipeline and the user that some of them agree on.
_TASKS_ASKED: Expression = sa.literal_column("20")
_IMPLIED = {f"implied_{name}": task[name] for name in ("pipeline", "user")}
_AGREED = orm.select_list(
    has_tasks=func.count() > 0,
    **{
        name: sa.case((func.min(column) == func.max(column), func.min(column)))
        for name, column in _IMPLIED.items()
    },
)
_UNLISTED = ("workspace", "sent_by", "reported_at", "received_at", "seen_at")
_HAS_TASKS = sa.column("has_tasks", sa.Boolean)
_RUN_VALUES: dict[str, Expression] = {
    **{name: column for name, column in _RUNS.c.items() if name not in _UNLISTED},
    **{name: _RUNS.c[name].is_(True) for name in ("stub", "resumed")},
    **{
        column.name: func.coalesce(
            _RUNS.c[column.name], sa.case((_RUNS.c.status.is_(None), sa.column(name)))
        )
        for name, column in _IMPLIED.items()
    },
}
_RUN_COLUMNS = orm.select_list(**_RUN_VALUES)
_MOST_CLUSTERS = 100
_INDEXED = ("pipeline", "user")  # each leads an index, after the workspace
_RECIPE_COLUMNS = (
    "recipe",
    "status",
    "stub",
    "tasks",
    "with_peak",
    "with_size",
    "max_peak",
    "last_at",
)
_RECIPE_FIGURES = orm.select_list(
    tasks=func.sum(total.tasks),
    succeeded=count_where(SAMPLE),
    out_of_memory=count_where(OUT_OF_MEMORY & NOT_STUB),
    with_peak=count_where(SAMPLE, total.with_peak),
    with_size=count_where(SAMPLE, total.with_size),
    max_peak_memory_bytes=func.max(total.max_peak).filter(SAMPLE),
    last_task_at=func.max(total.last_at),
)
_ONE_FAMILY = orm.constant(func.min(total.family).is_not_distinct_from(func.max(total.family)))

RecipeGroup = Literal["recipe", "name_pattern"]
RecipeOrder = Literal["best", "kills", "peak", "latest", "name"]
_RECIPE_ORDERS = {
    "best": "tasks",
    "kills": "out_of_memory",
    "peak": "max_peak_memory_bytes",
    "latest": "last_task_at",
}


class BadCursor(ValueError):
    pass


class Page(NamedTuple):
    rows: list[Any]  # records, which are read by name
    next: str | None


async def list_tasks(
    connection: Connection,
    filters: Filters,
    limit: int,
    cursor: str | None = None,
    metric: str | None = None,
) -> Page:
    """Best match, then newest first. With `metric`, only the tasks behind its statistics."""
    return await _page(connection, *_tasks_query(filters, limit, cursor, metric), limit)


@orm.built_once
def _tasks_query(filters: Filters, limit: int, cursor: str | None, metric: str | None) -> _Sorted:
    query = select_tasks(filters, *_TASK).limit(limit + 1)
    if metric:
        query = query.where(METRIC_SAMPLES[metric])
    order, key = (*NEWEST_FIRST, task.id.desc()), ("sort_date", "received_at", "id")
    if not filters.name_words:
        if cursor:
            last = _read_cursor(cursor, tuple[Moment | None, Moment, Text])
            query = query.where(_past(*last, newest_first=True))
        return query.order_by(*order), key
    process = func.regexp_replace(FULL_NAME, "[^ (]*:", "", "g")  # without its workflows
    match = _whole_words(FULL_NAME, filters.name_words) + _whole_words(process, filters.name_words)
    if cursor:
        best, date, received, id = _read_cursor(cursor, tuple[Count, Moment | None, Moment, Text])
        is_past = _past(date, received, id, newest_first=True)
        query = query.where((match < best) | ((match == best) & is_past))
    query = query.add_columns(match.label("match")).order_by(sa.desc("match"), *order)
    return query, ("match", *key)


def _whole_words(text: Expression, words: Sequence[str]) -> Expression:
    counts = (sa.cast(has_word(text, word, whole=True), sa.Integer) for word in words)
    return sum(counts, sa.literal_column("0", sa.Integer))


async def jobs_with_raw_id(connection: Connection, filters: Filters, number: str) -> list[str]:
    """The ids that Slurm shows for this JobIDRaw, which only `slurm:CLUSTER:RAW:...` holds."""
    tasks = sa.select(task.id, task.native_id).where(*visible(filters, task_table))
    tasks, found, start = tasks.order_by(task.id).limit(1), [], "slurm:"
    for _ in range(_MOST_CLUSTERS):
        first = await orm.execute(connection, tasks.where(*in_range(task.id, start, "slurm;")))
        if not first:
            break
        cluster = ":".join(first[0]["id"].split(":")[:2])
        own = tasks.where(*in_range(task.id, f"{cluster}:{number}:", f"{cluster}:{number};"))
        found += [row["native_id"] for row in await orm.execute(connection, own)]
        start = f"{cluster};"
    return sorted(set(filter(None, found)))


async def export_pages(database: Database, filters: Filters) -> AsyncIterator[Sequence[Any]]:
    """Oldest first, a page to a transaction so that a slow reader holds nothing.

    There is at least one page. With no filter, tasks that are counted under another come too.
    """
    if filters == Filters(filters.workspace):
        chosen = sa.select(*_TASK).where(task.workspace == filters.workspace)
    else:
        chosen = select_tasks(filters, *_TASK)
    query = first = chosen.order_by(task.dated_at, task.received_at, task.id).limit(_EXPORT_PAGE)
    while True:
        async with database.bulk(deadline=120) as connection:
            rows = await orm.execute(connection, query)
        yield rows
        if len(rows) < _EXPORT_PAGE:
            return
        last = rows[-1]
        query = first.where(
            _past(last["sort_date"], last["received_at"], last["id"], newest_first=False)
        )


def _past(date: datetime | None, received: datetime, id: str, *, newest_first: bool) -> Expression:
    """The tasks that follow this one. The second test implies the first, which fits the index."""
    times, key = sa.tuple_(task.dated_at, task.received_at), (date or UNDATED, received)
    whole = sa.tuple_(task.dated_at, task.received_at, task.id)
    if newest_first:
        return (times <= key) & (whole < (*key, id))
    return (times >= key) & (whole > (*key, id))


async def list_runs(
    connection: Connection,
    filters: Filters,
    limit: int,
    cursor: str | None = None,
    *,
    counted: bool = True,
) -> Page:
    """Best match, then newest first. Only the catalog's `RUN_FILTERS` and words apply.

    Most of the time goes into counting their `tasks`.
    """
    return await _page(connection, *_runs_query(filters, limit, cursor, counted), limit)


async def months_of_runs(connection: Connection, workspace: str) -> list[datetime]:
    """A moment in each month in which a run began."""
    query = first_in_each(Filters(workspace), "month", calendar.zone().key, _RUNS)
    return [row[0] for row in await orm.execute(connection, query)]


@orm.built_once
def _runs_query(filters: Filters, limit: int, cursor: str | None, counted: bool) -> _Sorted:
    query, run = _visible_runs(filters.whole_view()), _RUN_VALUES
    query = query if counted else query.with_only_columns(_RUN_COLUMNS)
    for name in filters.values.keys() & RUN_FILTERS:
        query = query.where(one_of(run["id" if name == "run" else name], filters.values[name]))
    query = query.where(*in_range(run["dated_at"], filters.since, filters.until))
    key = {name: run[name] for name in ("dated_at", "id", "owner")}
    shape: Any = tuple[Moment, Text, str]
    if words := filters.words:
        text = func.concat_ws(" ", run["name"], run["id"], run["pipeline"], run["user"])
        is_named = func.lower(func.coalesce(run["name"], run["id"])) == " ".join(words).lower()
        match = sa.cast(is_named, sa.Integer) + _whole_words(text, words)
        query = query.where(*(has_word(text, word) for word in words))
        query = query.add_columns(match.label("match"))
        key, shape = {"match": match} | key, tuple[Count, Moment, Text, str]
    if cursor:
        query = query.where(sa.tuple_(*key.values()) < _read_cursor(cursor, shape))
    query = query.order_by(sa.text(", ".join(f"{name} DESC" for name in key)))
    return query.limit(limit + 1), tuple(key)


@orm.built_once
def _visible_runs(viewer: Filters) -> Select:
    """Under one id, each user's token has a run of its own. The shared one has all other tasks."""
    workspace, only_user, only_account = viewer.workspace, viewer.only_user, viewer.only_account
    run, other = _RUNS.c, _RUNS.alias("other").c
    is_shared = run.owner == _SHARED
    others = sa.select(other.owner).correlate(_RUNS)
    others = others.where(
        other.workspace == workspace, other.id == run.id, other.owner != run.owner
    )
    # An array is made once for a run, and not for each of its tasks. It is null if empty.
    listed = others.with_only_columns(func.array_agg(other.owner))
    listed = listed.where(other.owner.is_distinct_from(run.user))
    owners = sa.cast(listed.scalar_subquery(), sa.ARRAY(sa.Text))
    belongs = sa.case(
        (is_shared, (task.user == sa.any_(owners)).is_not(True)), else_=task.user == run.owner
    )
    tasks = sa.select().where(*visible(viewer, task_table), task.run == run.id, belongs, WORK)
    count = tasks.add_columns(func.count()).correlate(_RUNS).label("tasks")
    some = tasks.add_columns(task.pipeline, task.user).correlate(_RUNS).limit(_TASKS_ASKED)
    if only_user is None and only_account is None:
        some = some.where(run.status.is_(None))
    implied = sa.select(_AGREED).select_from(some.lateral("asked")).lateral("implied")
    # A run that only its tasks imply is not listed if they count under another.
    counted_under = others.where(other.user == run.owner).limit(1).scalar_subquery()
    stands_alone = _HAS_TASKS & (is_shared | counted_under.is_(None))
    query = sa.select(_RUN_COLUMNS, count).select_from(_RUNS.join(implied, sa.true()))
    query = query.where(run.workspace == workspace, run.status.is_not(None) | stands_alone)
    if only_account is not None:  # a run has no account of its own
        query = query.where(_HAS_TASKS)
    if only_user is None:
        return query
    return query.where((run.user == only_user) | (run.user.is_(None) & _HAS_TASKS))


async def list_recipes(
    connection: Connection,
    filters: Filters,
    limit: int,
    cursor: str | None = None,
    group_by: RecipeGroup = "recipe",
) -> Page:
    """In order of name. A recipe's family is that of its latest task; a name pattern has none."""
    rows = await summary_rows(connection, filters, (*_RECIPE_COLUMNS, "family"))
    # With a rare filter this may step over many tasks, so it is asked only where families differ.
    latest = select_tasks(filters, task.family).where(task.recipe == total.recipe)
    latest = latest.order_by(*NEWEST_FIRST).limit(1)
    family = sa.case((_ONE_FAMILY, func.min(total.family)), else_=latest.scalar_subquery())
    name, shown = dimension(group_by, total.recipe), family if group_by == "recipe" else sa.null()
    query = rows.add_columns(name.label("recipe"), shown.label("family"), _RECIPE_FIGURES)
    query = query.where(name > _last_name(cursor)).group_by(name)
    return await _page(connection, query.order_by(name).limit(limit + 1), ["recipe"], limit)


async def rank_recipes(
    connection: Connection, filters: Filters, order: RecipeOrder, limit: int, cursor: str | None
) -> Page:
    """`best` is the best match for the words, then the busiest. `recipes` counts all pages."""
    keys: list[Expression] = []
    if order == "best" and (words := filters.words):
        process = func.regexp_replace(total.recipe, "^.*:", "")
        is_named = func.lower(process) == " ".join(words).lower()
        keys += [is_named, _whole_words(process, words), _whole_words(total.recipe, words)]
    if order != "name":
        keys.append(sa.literal_column(_RECIPE_ORDERS[order]))
    ranking = (*(key.desc().nulls_last() for key in keys), total.recipe)
    query = await summary_rows(connection, filters, _RECIPE_COLUMNS)
    query = query.add_columns(total.recipe, _RECIPE_FIGURES, func.count().over().label("recipes"))
    query = query.where(total.recipe > "").group_by(total.recipe).order_by(*ranking)
    # Figures change while tasks arrive, so a place in the order is as good as a sort key.
    start = _read_cursor(cursor, tuple[Count])[0] if cursor else 0
    rows = await orm.fetch_dicts(connection, query.offset(start).limit(limit + 1))
    return Page(rows[:limit], _write_cursor([start + limit]) if len(rows) > limit else None)


async def list_values(
    connection: Connection, filters: Filters, name: str, limit: int, cursor: str | None = None
) -> Page:
    """The values that a filter can take, in order."""
    if name in _INDEXED and filters == Filters(filters.workspace):
        query = _indexed_values(filters, name, _last_name(cursor), limit + 1)
    else:
        rows = await summary_rows(connection, filters, ["tasks"], [name])
        value = dimension(name, sa.column(DIMENSIONS[name], sa.Text)).label("value")
        query = rows.add_columns(value).distinct().where(value > _last_name(cursor))
        query = query.order_by(value).limit(limit + 1)
    return await _page(connection, query, ["value"], limit)


@orm.built_once
def _indexed_values(filters: Filters, name: str, after: str, limit: int) -> Select:
    column, first = task[name], sa.cast(after, TEXT)
    return skip_scan(select_tasks(filters), column, first, lambda last: column > last).limit(limit)


async def _page(connection: Connection, query: Select, sort_key: Sequence[str], limit: int) -> Page:
    """The query gives one row past the limit, if there is a next page."""
    rows = await orm.execute(connection, query)
    if len(rows) <= limit:
        return Page(rows, None)
    return Page(rows[:limit], _write_cursor([rows[limit - 1][name] for name in sort_key]))


def _write_cursor(sort_key: list[Any]) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(sort_key)).decode().rstrip("=")


def _last_name(cursor: str | None) -> str:
    return _read_cursor(cursor, tuple[Text])[0] if cursor else ""


def _read_cursor(cursor: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=shape)
    except (ValueError, msgspec.MsgspecError, RecursionError):
        raise BadCursor("must be the `next` of an earlier page of this list") from None


async def run_ids_of(connection: Connection, filters: Filters, text: str) -> list[str]:
    """The id of the visible run that has this id, or else of up to two that have this name.

    Of several with the name, only those with tasks that pass the filters count, if any do.
    """
    workspace, run = filters.workspace, _RUNS.c
    runs = _visible_runs(filters.whole_view()).with_only_columns(run.id).distinct()
    tasks = sa.select(task.id).where(*visible(filters, task_table), task.run == text)
    with_id = [tasks, runs.where(run.id == text)]
    if filters.only_user is None and filters.only_account is None:
        with_id.append(sa.select(ExcludedRunRow).filter_by(workspace=workspace, run=text))
    for query in with_id:
        if await orm.execute(connection, query.limit(1)):
            return [text]
    named = runs.where(run.name == text).limit(2)
    found = await orm.execute(connection, named)
    if len(found) > 1 and filters != Filters(workspace):
        matching = select_tasks(filters, task.id).where(task.run == run.id).correlate(_RUNS)
        found = await orm.execute(connection, named.where(matching.exists())) or found
    return [row["id"] for row in found]
