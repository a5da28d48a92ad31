"""One set of filters and groupings for all reads, so that a figure leads to its tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Protocol

import sqlalchemy as sa
from sqlalchemy import func

from app.model import calendar, catalog
from app.model.task import GPU_FIELDS
from app.model.units import band_limits, format_band
from app.store.db import orm
from app.store.db.orm import Expression, Select
from app.store.read import expressions as of
from app.store.read.expressions import DAY, FOREVER, UNDATED, task
from app.store.tables import TEXT, TIME, task_table

READ_BANDS = 100  # what `input_band` adds for a size with the basis `read`
CURRENT_FOR = timedelta(hours=2)  # how long a scheduler's word that a job is running holds

# `charged` are the tasks that usage and waste count. An open task is `current` or `stale`.
Subset = Literal["charged", "no_stubs", "current", "stale"]

_GROUP_COLUMNS = catalog.DIMENSIONS | {"input_size": "input_band", "input_bases": "bases_band"}
_GROUP_COLUMNS |= dict.fromkeys(catalog.PERIODS, "dated_at")
_BAND_KEYS = {
    "input_size": ("input_size", "input_min", "input_max", "input_basis"),
    "input_bases": ("input_bases", "bases_min", "bases_max"),
}
_ANY_ROWS = orm.constant(func.count() > 0)
FULL_NAME = orm.constant(func.concat(task.recipe, " ", task.name))


class GpuCondition(NamedTuple):
    key: str
    operator: Literal["=", "<", "<=", ">", ">="]
    value: str | float


class Viewer(Protocol):
    """Who is asking. A token may see only one user's work, or only one account's."""

    @property
    def workspace(self) -> str: ...
    @property
    def user(self) -> str | None: ...
    @property
    def only_account(self) -> str | None: ...


@dataclass(frozen=True)
class Filters:
    """Alternatives within one filter, all filters together. Ranges leave out their upper end."""

    workspace: str
    values: dict[str, list[str]] = field(default_factory=dict)  # keys of `catalog.DIMENSIONS`
    ids: list[str] = field(default_factory=list)
    job: str | None = None
    labels: dict[str, list[str]] = field(default_factory=dict)
    gpu: list[GpuCondition] = field(default_factory=list)
    since: datetime | None = None
    until: datetime | None = None
    input_basis: str | None = None
    input_bands: list[int | None] = field(default_factory=list)
    bases_bands: list[int | None] = field(default_factory=list)
    input_min: int | None = None
    input_max: int | None = None
    bases_min: int | None = None
    bases_max: int | None = None
    words: list[str] = field(default_factory=list)  # each is part of the recipe's name
    work_names: list[str] = field(default_factory=list)  # values of WORK_NAME
    gpu_uses: list[str] = field(default_factory=list)  # keys of GPU_USES
    only_user: str | None = None
    only_account: str | None = None
    undated: bool = False  # only the tasks that have no usable date
    name_words: list[str] = field(default_factory=list)  # each is part of `FULL_NAME`
    not_users: list[str] = field(default_factory=list)
    subset: Subset | None = None

    @classmethod
    def of(cls, viewer: Viewer, values: dict[str, list[str]] | None = None, **more: Any) -> Filters:
        """Filters for a request are always made here, so that none can forget the binding."""
        more |= {"only_user": viewer.user, "only_account": viewer.only_account}
        return cls(viewer.workspace, values or {}, **more)

    def __hash__(self) -> int:
        return hash(repr(self))

    @property
    def windowed(self) -> bool:
        return self.since is not None or self.until is not None

    @property
    def window(self) -> tuple[datetime, datetime]:
        """The dates that pass. Undated tasks form a day of their own, before all others."""
        if self.undated:
            return UNDATED, UNDATED + DAY
        earliest = UNDATED + DAY if self.windowed else UNDATED
        return max(self.since or earliest, earliest), self.until or FOREVER

    def timeless(self) -> Filters:
        return replace(self, since=None, until=None, undated=False)

    def whole_view(self) -> Filters:
        """All that the viewer may see."""
        return Filters(self.workspace, only_user=self.only_user, only_account=self.only_account)

    def columns(self) -> set[str]:
        """What the filters test, apart from the date. A summary must have it all to answer."""
        sizes = (self.input_min, self.input_max, self.bases_min, self.bases_max)
        tested = {
            "id": self.ids or self.job,
            "work_name": self.work_names,
            "labels": self.labels,
            "gpu_figures": self.gpu,
            "gpu_use": self.gpu_uses,
            "recipe": self.words,
            "user": self.only_user is not None,
            "account": self.only_account is not None,
            "input_band": self.input_bands or self.input_basis,
            "bases_band": self.bases_bands,
            "name": self.name_words or self.not_users or self.subset,
            "sizes": any(size is not None for size in sizes),
        }
        named = {catalog.DIMENSIONS[name] for name in self.values}
        return named | {column for column, used in tested.items() if used}


def select_tasks(filters: Filters, *columns: Expression) -> Select:
    query = sa.select(*columns).where(*conditions(filters.timeless()))
    if filters.windowed or filters.undated:
        return query.where(*in_range(task.dated_at, *filters.window))
    return query


def visible(filters: Filters, table: sa.FromClause) -> Iterator[Expression]:
    """What the viewer may see of a table. Citus finds the shard by the workspace's equality."""
    yield table.c.workspace == filters.workspace
    if filters.only_user is not None:
        yield table.c.user == filters.only_user
    if filters.only_account is not None:
        yield table.c.account == filters.only_account


@orm.built_once
def conditions(filters: Filters, table: sa.Table = task_table) -> tuple[Expression, ...]:
    """All but the window: on the task table, or on a summary that has `filters.columns()`."""
    return tuple(_conditions(filters, table))


def _conditions(filters: Filters, table: sa.Table) -> Iterator[Expression]:
    columns = table.c
    yield from visible(filters, table)
    if table is task_table:
        yield of.WORK  # duplicates never match
    for word in filters.words:
        yield has_word(columns.recipe, word)
    if filters.gpu_uses:
        yield one_of(of.GPU_USE if table is task_table else columns.gpu_use, filters.gpu_uses)
    for name, values in filters.values.items():
        yield one_of(dimension(name, columns[catalog.DIMENSIONS[name]]), values)
    if filters.work_names:
        yield one_of(of.WORK_NAME, filters.work_names)
    if filters.ids:
        yield one_of(task.id, filters.ids)
    if filters.job:
        yield _of_job(filters.job)
    for key, values in filters.labels.items():
        yield one_of(task.labels[key].astext, values)
    for key, operator, value in filters.gpu:
        yield task[GPU_FIELDS[key]].bool_op(operator)(sa.literal(value))

    # A size filter takes one basis: 8 MiB declared and 8 MiB read are not the same size.
    ranged = filters.input_min is not None or filters.input_max is not None
    basis = filters.input_basis or ("declared" if ranged else None)
    if basis:
        is_read = columns.input_band >= READ_BANDS - 1
        yield is_read if basis == "read" else ~is_read
    if filters.input_bands:
        offset = READ_BANDS if basis == "read" else 0
        yield _in_bands(columns.input_band, filters.input_bands, offset)
    if filters.bases_bands:
        yield _in_bands(columns.bases_band, filters.bases_bands)
    yield from in_range(task.input_bytes, filters.input_min, filters.input_max)
    yield from in_range(task.input_bases, filters.bases_min, filters.bases_max)

    yield from (has_word(FULL_NAME, word) for word in filters.name_words)
    if filters.not_users:
        yield one_of(task.user, filters.not_users).is_not(True)
    if filters.subset == "charged":
        yield of.CHARGED & of.NOT_STUB & of.ENDED
    elif filters.subset == "no_stubs":
        yield of.NOT_STUB
    elif filters.subset:
        is_current = _is_current(filters.workspace)
        yield of.OPEN
        yield is_current if filters.subset == "current" else is_current.is_not(True)


def _is_current(workspace: str) -> Expression:
    """Whether an open task is still so, as far as anybody knows. An imported file may be old."""
    since = func.now(type_=TIME) - CURRENT_FOR
    other = task_table.alias("other").c
    # No scheduler says when it last saw a job waiting, but it lists the running ones beside it.
    listing = sa.select(other.source).where(
        other.workspace == workspace, other.alive_at > since, other.finished_at.is_(None)
    )
    return sa.or_(
        task.alive_at > since,
        # A Nextflow run that goes silent has its tasks closed.
        task.import_id.is_(None) & (task.alive_at.is_(None) | (task.source == "nextflow")),
        task.alive_at.is_(None) & ((task.dated_at > since) | task.source.in_(listing)),
    )


def has_word(text: Expression, word: str, *, whole: bool = False) -> Expression:
    """In any case. A whole word has no letter or digit beside it, so `s1` is not in `s10`."""
    pattern = _in_any_case(word)
    return text.regexp_match(f"(^|[^[:alnum:]]){pattern}($|[^[:alnum:]])" if whole else pattern)


def dimension(name: str, column: Expression) -> Expression:
    """A dimension's value, from the column behind it."""
    return of.NAME_PATTERN if name == "name_pattern" else column


def one_of(column: Expression, values: Sequence[str]) -> Expression:
    # With plain equality the planner knows that an index's later columns come in order.
    if len(values) == 1:
        return column == values[0]
    return column == sa.any_(orm.array(values, sa.Text()))


def in_range(column: Expression, low: object, high: object) -> Iterator[Expression]:
    if low is not None:
        yield column >= low
    if high is not None:
        yield column < high


def skip_scan(
    tasks: Select, column: Expression, after: Expression, beyond: Callable[[Expression], Expression]
) -> Select:
    """The least `value` of an indexed column after one, the least `beyond` that, and so on.

    Each takes one probe of the index, however many tasks there are.
    """
    found = sa.select(after.label("value")).cte("found", recursive=True)
    least = tasks.add_columns(column).where(beyond(found.c.value)).order_by(column).limit(1)
    step = sa.select(least.correlate(found).scalar_subquery()).where(found.c.value.is_not(None))
    values = found.union_all(step).c.value
    return sa.select(values).where(values > after)


@orm.built_once
def first_in_each(filters: Filters, period: str, zone: str, table: sa.Table = task_table) -> Select:
    """The date of the first task, or run, in each day or month that has any, in order."""
    date = table.c.dated_at
    rows = (
        select_tasks(filters)
        if table is task_table
        else sa.select().where(*visible(filters, table))
    )

    def in_later_period(moment: Expression) -> Expression:
        start = func.date_trunc(period, func.timezone(zone, moment))
        end = func.timezone(zone, start + sa.literal_column(f"interval '1 {period}'"))
        return (date > moment) & (date >= end)

    no_date = sa.cast(of.NO_DATE, TIME)
    return skip_scan(rows, date, no_date, in_later_period)


def _of_job(job: str) -> Expression:
    """The job, or its parts: `41_7`, `41[7]`, `41.7`, `41+1`. Ranges, so that an index serves."""
    parts = (
        sa.and_(*in_range(task.native_id, job + mark, job + chr(ord(mark) + 1))) for mark in "_[.+"
    )
    return sa.or_(task.native_id == job, *parts)


def _in_any_case(word: str) -> str:
    """A regular expression. ILIKE would fold only ASCII letters in our columns' collation."""
    cases = (
        {c for c in (letter, letter.lower(), letter.upper()) if len(c) == 1} for letter in word
    )
    return "".join("[" + "".join(f"\\U{ord(c):08x}" for c in sorted(own)) + "]" for own in cases)


def _in_bands(column: Expression, bands: list[int | None], offset: int = 0) -> Expression:
    return sa.or_(*(column == (None if b is None else sa.literal(b + offset)) for b in bands))


def group_column(name: str) -> str:
    """Any name outside the catalog stands for a key of the summaries, such as `priced_gpu`."""
    return "labels" if name.startswith(catalog.LABEL_PREFIX) else _GROUP_COLUMNS.get(name, name)


def grouped(query: Select, group_by: Sequence[str]) -> Select:
    """A row for each group, in order after any order that the query has, or one total if any."""
    if not group_by:
        return query.having(_ANY_ROWS)
    groups = [_group(name, n, calendar.zone().key) for n, name in enumerate(group_by)]
    return query.add_columns(*groups).group_by(*groups).order_by(*groups)


@orm.built_once
def _group(name: str, position: int, zone: str) -> Expression:
    value: Expression
    if name.startswith(catalog.LABEL_PREFIX):
        labels = sa.column("labels", task.labels.type)
        value = sa.cast(labels[name.removeprefix(catalog.LABEL_PREFIX)].astext, TEXT)
    elif name in catalog.PERIODS:
        value = orm.constant(func.date_trunc(name, func.timezone(zone, of.DATE)))
    else:
        value = dimension(name, sa.column(group_column(name)))
    return value.label(f"group_{position}")  # a label's name is a user's text


def group_keys(group_by: Sequence[str]) -> list[str]:
    return [key for name in group_by for key in _BAND_KEYS.get(name, (name,))]


def group_values(group_by: Sequence[str], row: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of `group_keys` as an answer writes them, from a row of a `grouped` query."""
    values: dict[str, Any] = {}
    for n, name in enumerate(group_by):
        values |= keys_and_values(name, row[f"group_{n}"])
    return values


@lru_cache(maxsize=1024)
def keys_and_values(name: str, cell: Any) -> dict[str, Any]:
    if name in catalog.PERIODS and cell:
        return {name: cell.isoformat()[: len("2026-12" if name == "month" else "2026-12-01")]}
    if name not in _BAND_KEYS:
        return {name: cell}
    if cell is None:
        return dict.fromkeys(_BAND_KEYS[name]) | {name: format_band(None)}
    if name == "input_bases":
        low, high = band_limits(cell)
        return {name: format_band(cell, bases=True), "bases_min": low, "bases_max": high}
    band, basis = (cell - READ_BANDS, "read") if cell >= READ_BANDS - 1 else (cell, "declared")
    low, high = band_limits(band)
    return {name: format_band(band), "input_min": low, "input_max": high, "input_basis": basis}
