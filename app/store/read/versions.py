"""Recipes whose memory changed from one pipeline version to the next."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import func

from app.model.task import MIB
from app.store.db import orm
from app.store.db.database import Connection
from app.store.read.expressions import NEWEST_FIRST, SAMPLE, UNDATED, size_step, task
from app.store.read.filters import Filters, select_tasks
from app.store.summaries.rows import summary_rows, total
from app.store.tables import BIGINT, TIME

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


Medians = dict[tuple[str, float], Any]  # a version's `tasks` and median `peak` at each size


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
)
_OF_VERSION = orm.constant(
    SAMPLE
    & (task.recipe == sa.column("of_recipe"))
    & (sa.column("of_pipeline") == _PIPELINE)
    & (task.pipeline_version == sa.column("version"))
    & (task.dated_at <= sa.column("last_at"))
)
_SIZE_AND_PEAK = orm.select_list(
    peak=task.peak_memory_bytes,
    axis=sa.case(
        (task.input_bases.is_not(None), "bases"),
        else_=func.concat(task.input_basis, " ", task.input_format),
    ),
    bin=size_step(func.coalesce(task.input_bases, task.input_bytes), 4),
)
_SIZE: list[orm.Expression] = [sa.column("step"), sa.column("axis"), sa.column("bin")]
_PEAK = sa.column("peak", BIGINT)
_MEDIAN = orm.select_list(tasks=func.count(), peak=func.percentile_disc(0.5).within_group(_PEAK))
_MEDIANS = sa.select(*_SIZE, _MEDIAN).where(_PEAK > 0, sa.column("bin").is_not(None))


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
    ordered, unordered = [], 0
    found = await _read_versions(connection, filters)
    for _, group in groupby(found, _recipe_of):
        if len(own := list(group)) > 1:
            ordered += (known := in_order(own))
            unordered += len(own) - len(known)
    medians = await _read_medians(connection, filters, ordered) if ordered else []
    rows = [
        change
        for (old, before), (new, after) in pairwise(zip(ordered, medians, strict=True))
        if _recipe_of(old) == _recipe_of(new) and (change := _change(old, new, before, after))
    ]
    rows.sort(key=lambda row: -abs(row["to_peak_bytes"] - row["from_peak_bytes"]))
    return Changes(rows[:limit], unordered)


def _recipe_of(version: Version) -> tuple[str, str]:
    return version.pipeline, version.recipe


def _change(old: Version, new: Version, before: Medians, after: Medians) -> dict[str, Any] | None:
    """Geometric means over the sizes that both have, weighted by the pairs of tasks."""
    pairs = {n: min(before[n]["tasks"], after[n]["tasks"]) for n in before if n in after}
    if (tasks := sum(pairs.values())) < _FEWEST_TASKS:
        return None
    from_peak, to_peak = (
        math.exp(sum(count * math.log(side[n]["peak"]) for n, count in pairs.items()) / tasks)
        for side in (before, after)
    )
    low, high = sorted(max(peak, _NOISE_BYTES) for peak in (from_peak, to_peak))
    if high / low < _CHANGE_RATIO:
        return None
    return {
        "pipeline": old.pipeline or None,
        "recipe": old.recipe,
        "from_version": old.name,
        "to_version": new.name,
        "tasks": tasks,
        "from_peak_bytes": round(from_peak),
        "to_peak_bytes": round(to_peak),
        "ratio": to_peak / from_peak,
    }


async def _read_versions(connection: Connection, filters: Filters) -> list[Version]:
    """Recipe by recipe."""
    keys = ("pipeline", "recipe", "pipeline_version", "status", "stub")
    measures = ("tasks", "with_peak", "first_at", "last_at")
    rows = await summary_rows(connection, filters, (*keys, *measures), ended=True)
    query = (
        rows.add_columns(_VERSION)
        .where(SAMPLE, total.recipe.is_not(None), total.pipeline_version.is_not(None))
        .group_by(total.pipeline, total.recipe, total.pipeline_version)
        .having(func.sum(total.with_peak) > 0)
        .order_by(_PIPELINE, total.recipe)
    )
    return [Version(**row) for row in await orm.execute(connection, query)]


async def _read_medians(
    connection: Connection, filters: Filters, versions: Sequence[Version]
) -> list[Medians]:
    wanted = orm.unnest(
        "wanted",
        step=orm.array(range(len(versions)), BIGINT),
        of_pipeline=orm.array([version.pipeline for version in versions], sa.Text()),
        of_recipe=orm.array([version.recipe for version in versions], sa.Text()),
        version=orm.array([version.name for version in versions], sa.Text()),
        last_at=orm.array([version.last_at or UNDATED for version in versions], TIME),
        sample=orm.array([min(version.tasks, LATEST_TASKS) for version in versions], BIGINT),
    )
    latest = select_tasks(filters, _SIZE_AND_PEAK).where(_OF_VERSION).order_by(*NEWEST_FIRST)
    tasks = wanted.join(latest.limit(sa.column("sample")).lateral("latest"), sa.true())
    medians: list[Medians] = [{} for _ in versions]
    for row in await orm.execute(connection, _MEDIANS.select_from(tasks).group_by(*_SIZE)):
        medians[row["step"]][row["axis"], row["bin"]] = row
    return medians
