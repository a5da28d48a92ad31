"""Recipes whose memory changed from one pipeline version to the next."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import func

from app.model.task import MIB
from app.store.db import orm
from app.store.db.database import Connection
from app.store.db.orm import Expression, Select
from app.store.read.expressions import (
    NEWEST_FIRST,
    SAMPLE,
    ln,
    size_step,
    task,
)
from app.store.read.filters import Filters, select_tasks
from app.store.summaries.periods import UNDATED
from app.store.summaries.rows import summary_rows, total
from app.store.tables import BIGINT, DOUBLE, TIME

LATEST_TASKS = 500  # of each version of a recipe
_CHANGE_RATIO = 1.25
_FEWEST_TASKS = 3
_NOISE_BYTES = 10 * MIB  # smaller peaks are mostly the sampler's luck
# A lone number must be short, or it may be a commit's hash.
_NUMBERED = re.compile(
    r"v?(\d{1,9}(?:\.\d{1,9})+|\d{1,4}$)[-._]?(dev|pre|alpha|beta|rc|[ab]\d)?", re.IGNORECASE
)
_PIPELINE = orm.constant(func.coalesce(task.pipeline, ""))


class Version(NamedTuple):
    pipeline: str
    recipe: str
    name: str
    first_at: datetime | None
    last_at: datetime | None
    tasks: int


class Changes(NamedTuple):
    rows: list[dict[str, Any]]
    unordered_versions: int  # left out, because they have neither a number nor a date


_VERSION = orm.select_list(
    pipeline=_PIPELINE,
    recipe=total.recipe,
    name=total.pipeline_version,
    first_at=func.min(total.first_at),
    last_at=func.max(total.last_at),
    tasks=func.sum(total.tasks),
    versions=func.count().over(partition_by=(total.pipeline, total.recipe)),
)
_OF_SEVERAL: Select = (
    sa.select(*map(sa.column, Version._fields))
    .where(sa.column("versions") > 1)
    .order_by(sa.column("pipeline"), sa.column("recipe"))
)

# The comparison is a chain of queries, each of which reads the columns of the one before.
_pipeline, _recipe = sa.column("of_pipeline", sa.Text), sa.column("of_recipe", sa.Text)
_version, _previous = sa.column("version", sa.Text), sa.column("previous", sa.Text)
_axis = sa.column("axis", sa.Text)
_step, _tasks = sa.column("step", BIGINT), sa.column("tasks", BIGINT)
_bin, _peak = sa.column("bin", DOUBLE), sa.column("peak", DOUBLE)
_before, _after = sa.column("before", DOUBLE), sa.column("after", DOUBLE)


def _of_earlier_version(column: Expression) -> Expression:
    return func.lag(column).over(partition_by=(_pipeline, _recipe, _axis, _bin), order_by=_step)


def _geometric_mean(peak: Expression) -> Expression:
    return func.exp(func.sum(_tasks * ln(peak)) / func.sum(_tasks))


_OF_VERSION = orm.constant(
    SAMPLE
    & (task.recipe == _recipe)
    & (_pipeline == _PIPELINE)
    & (task.pipeline_version == _version)
    & (task.dated_at <= sa.column("last_at"))
)
_SIZE_AND_PEAK = orm.select_list(
    peak=sa.cast(task.peak_memory_bytes, DOUBLE),
    axis=sa.case(
        (task.input_bases.is_not(None), "bases"),
        else_=func.concat(task.input_basis, " ", task.input_format),
    ),
    bin=size_step(func.coalesce(task.input_bases, task.input_bytes), 4),
)
_BIN = (_step, _pipeline, _recipe, _version, _axis, _bin)
_MEDIAN = orm.select_list(tasks=func.count(), peak=func.percentile_disc(0.5).within_group(_peak))
_BINS = sa.select(*_BIN, _MEDIAN).where(_peak > 0, _bin.is_not(None)).group_by(*_BIN)
_PAIR = orm.select_list(
    previous=_of_earlier_version(_version),
    before=_of_earlier_version(_peak),
    after=_peak,
    tasks=func.least(_of_earlier_version(_tasks), _tasks),
    adjacent=_step - _of_earlier_version(_step) == 1,
)
_PAIRS = sa.select(_pipeline, _recipe, _version, _PAIR)
_CHANGE = (_pipeline, _recipe, _previous, _version)
_MEANS = orm.select_list(
    tasks=sa.cast(func.sum(_tasks), BIGINT),
    before=_geometric_mean(_before),
    after=_geometric_mean(_after),
)
_CHANGES = sa.select(*_CHANGE, _MEANS).where(sa.column("adjacent")).group_by(*_CHANGE)
_ANSWER = orm.select_list(
    pipeline=func.nullif(_pipeline, ""),
    recipe=_recipe,
    from_version=_previous,
    to_version=_version,
    tasks=_tasks,
    from_peak_bytes=sa.cast(func.round(_before), BIGINT),
    to_peak_bytes=sa.cast(func.round(_after), BIGINT),
    ratio=_after / _before,
)
_RATIO = func.greatest(_after, _NOISE_BYTES) / func.greatest(_before, _NOISE_BYTES, type_=DOUBLE)
_LARGE_CHANGES = (
    sa.select(_ANSWER)
    .where(_tasks >= _FEWEST_TASKS, orm.constant(func.abs(ln(_RATIO)) >= ln(_CHANGE_RATIO)))
    .order_by(func.abs(_after - _before).desc(), sa.column("pipeline"), _recipe, _previous)
)


def in_order(versions: Sequence[Version]) -> list[Version]:
    """By first use, except that numbered versions follow their numbers among themselves."""
    numbers = {
        version: ([int(part) for part in match[1].split(".")], match[2] is None)
        for version in versions
        if (match := _NUMBERED.match(version.name))
    }
    known = (version for version in versions if version.first_at or version in numbers)
    by_date = sorted(known, key=lambda version: (version.first_at or UNDATED, version.name))
    by_number = iter(sorted((v for v in by_date if v in numbers), key=numbers.__getitem__))
    return [next(by_number) if version in numbers else version for version in by_date]


async def version_changes(connection: Connection, filters: Filters, limit: int = 100) -> Changes:
    """Compares median peaks at like sizes.

    Sizes are alike within a quarter of a doubling, 19%, so that memory in proportion to size
    cannot by itself count as a change.
    """
    found = await _read_versions(connection, filters)
    by_recipe = groupby(found, lambda version: (version.pipeline, version.recipe))
    ordered = [version for _, own in by_recipe for version in in_order(list(own))]
    if not ordered:
        return Changes([], len(found))
    versions = orm.unnest(
        "versions",
        step=orm.array(range(len(ordered)), BIGINT),
        of_pipeline=orm.array([version.pipeline for version in ordered], sa.Text()),
        of_recipe=orm.array([version.recipe for version in ordered], sa.Text()),
        version=orm.array([version.name for version in ordered], sa.Text()),
        last_at=orm.array([version.last_at or UNDATED for version in ordered], TIME),
        sample=orm.array([min(version.tasks, LATEST_TASKS) for version in ordered], BIGINT),
    )
    latest = select_tasks(filters, _SIZE_AND_PEAK).where(_OF_VERSION).order_by(*NEWEST_FIRST)
    tasks = versions.join(latest.limit(sa.column("sample")).lateral("latest"), sa.true())
    bins = _BINS.select_from(tasks).subquery("bins")
    pairs = _PAIRS.select_from(bins).subquery("pairs")
    changes = _CHANGES.select_from(pairs).subquery("changes")
    rows = await orm.fetch_dicts(connection, _LARGE_CHANGES.select_from(changes).limit(limit))
    return Changes(rows, len(found) - len(ordered))


async def _read_versions(connection: Connection, filters: Filters) -> list[Version]:
    """Those of each recipe that has several, recipe by recipe."""
    keys = ("pipeline", "recipe", "pipeline_version", "status", "stub")
    measures = ("tasks", "with_peak", "first_at", "last_at")
    rows = await summary_rows(connection, filters, (*keys, *measures))
    versions = (
        rows.add_columns(_VERSION)
        .where(SAMPLE, total.recipe.is_not(None), total.pipeline_version.is_not(None))
        .group_by(total.pipeline, total.recipe, total.pipeline_version)
        .having(func.sum(total.with_peak) > 0)
    )
    found = await orm.execute(connection, _OF_SEVERAL.select_from(versions.subquery("versions")))
    return [Version(**row) for row in found]
