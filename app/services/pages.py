"""What the overview and a recipe's page show, and what the pages' drop-downs offer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

from app.model import calendar
from app.model.grant import Grant
from app.model.queues import Queue
from app.model.recipes import did_you_mean
from app.services.errors import NotFound
from app.services.finding import RUNS_OFFERED, VALUES_OFFERED, find_runs
from app.services.reports import Waste, waste_report
from app.store import activity
from app.store.advice_config import list_excluded, list_queues
from app.store.db.database import Connection, Database, QueryTooSlow
from app.store.read import gpus, lists, stats, totals
from app.store.read.filters import Filters
from app.store.read.hours import count_charged, months_held
from app.store.read.stats import Point
from app.store.read.waste import Sort

_MOST_BANDS = 120  # more than there can be

_Row = dict[str, Any]
# What lies along the bottom of a chart. Sizes of different kinds never share one.
ChartAxis = Literal["declared", "bases", "read", "order"]


class RecipeDetails(NamedTuple):
    points: list[Point]
    sampled: bool  # whether `points` are only the latest tasks, the latest kills and the highest
    axis: ChartAxis
    group: str  # what the bands are of
    memory_bands: stats.Stats
    metric_bands: stats.Stats
    queues: list[Queue]
    choices: dict[str, list[str]]
    gpu_uses: dict[str, int]  # how many tasks held a GPU that was busy, idle or not measured
    statuses: dict[str, int]
    excluded: int  # tasks of excluded runs, which would otherwise be among `points`


async def recipe_details(
    database: Database, viewer: Grant, filters: Filters, axis: ChartAxis | None, metric: str
) -> RecipeDetails:
    """`filters` have one recipe."""
    (recipe,) = filters.values["recipe"]
    whole = Filters.of(viewer, {"recipe": [recipe]})
    async with database.reading(replica=True) as connection:
        if not (await lists.list_tasks(connection, whole, 1)).rows:
            hint = did_you_mean(recipe, await value_choices(connection, viewer, "recipe"))
            raise NotFound(f"The workspace {viewer.workspace} has no task of that recipe.{hint}")
        points = await stats.latest_points(connection, filters)
        axis = axis or axes_of(points)[0]
        group = "input_bases" if axis == "bases" else "input_size"
        bands = memory = await _bands(connection, "peak-memory", filters, group)
        if metric != "peak-memory":
            bands = await _bands(connection, metric, filters, group)
        if sampled := len(points) == stats.LATEST:
            points += await stats.latest_kills(connection, filters)
            points += await stats.highest_points(connection, filters, memory.rows)
        gpu_uses = await count_charged(connection, filters, ["gpu_use"])
        excluded = {row.run for row in await list_excluded(connection, viewer.workspace)}
        points = list({point["id"]: point for point in points}.values())
        kept = [point for point in points if point["run"] not in excluded]
        return RecipeDetails(
            points=kept,
            excluded=len(points) - len(kept),
            statuses=await totals.count_statuses(connection, filters),
            sampled=sampled,
            axis=axis,
            group=group,
            memory_bands=memory,
            metric_bands=bands,
            queues=await list_queues(connection, viewer.workspace),
            choices=await _recipe_choices(connection, whole),
            gpu_uses={row["gpu_use"]: row["tasks"] for row in gpu_uses if row["gpu_use"]},
        )


async def _bands(connection: Connection, metric: str, filters: Filters, group: str) -> stats.Stats:
    return await stats.query_stats(connection, metric, filters, [group], _MOST_BANDS, exact=False)


async def _recipe_choices(connection: Connection, whole: Filters) -> dict[str, list[str]]:
    """Even one pipeline is a choice, since its advice pools across users. One format is none."""
    names = ("pipeline", "input_format", "month")
    choices = await _values_seen(connection, whole, names)
    return choices | ({} if len(choices["input_format"]) > 1 else {"input_format": []})


async def _values_seen(
    connection: Connection, filters: Filters, names: Sequence[str]
) -> dict[str, list[str]]:
    rows = await count_charged(connection, filters, names)
    return {n: sorted({row[n] for row in rows if row[n]}, reverse=n == "month") for n in names}


def axes_of(points: Sequence[Point]) -> list[ChartAxis]:
    """Those that these tasks have. The first is the default: a true size that many of them have."""
    counts = {axis: len(place_points(axis, points)) for axis in get_args(ChartAxis)}
    present = [axis for axis, count in counts.items() if count or axis == "order"]
    return sorted(present, key=lambda axis: 4 * counts[axis] < len(points))


def _size_on(axis: ChartAxis, point: Point) -> int | None:
    """None also for a size of 0, which a logarithmic axis has no place for."""
    if axis == "bases":
        return point["input_bases"] or None
    return (point["input_bytes"] or None) if point["input_basis"] == axis else None


def place_points(axis: ChartAxis, points: Sequence[Point]) -> list[tuple[int, Point]]:
    if axis == "order":
        return list(enumerate(sorted(points, key=lambda p: (p["dated"], p["received_at"])), 1))
    return [(size, point) for point in points if (size := _size_on(axis, point))]


async def run_choices(connection: Connection, viewer: Grant, filters: Filters) -> list[str]:
    """The latest runs of the filters' pipeline or user, by name where that tells them apart."""
    values = {name: own for name, own in filters.values.items() if name in ("pipeline", "user")}
    runs = (await find_runs(connection, Filters.of(viewer, values), RUNS_OFFERED)).rows
    names = [run["name"] for run in runs]
    return [(run["name"] if names.count(run["name"]) == 1 else None) or run["id"] for run in runs]


async def filter_choices(
    database: Database,
    viewer: Grant,
    names: Sequence[str] = ("pipeline", "month"),
    *,
    of_runs: bool = False,
) -> dict[str, list[str]]:
    """A page is worth showing even where listing these takes too long."""
    with suppress(QueryTooSlow):
        async with database.reading(replica=True) as connection:
            return {name: await value_choices(connection, viewer, name, of_runs) for name in names}
    return {}


async def value_choices(
    connection: Connection, viewer: Grant, name: str, of_runs: bool = False
) -> list[str]:
    if name == "month" and viewer.sees_tasks:
        find = lists.months_of_runs if of_runs else months_held
        months = sorted(await find(connection, viewer.workspace), reverse=True)
        return [f"{start.astimezone(calendar.zone()):%Y-%m}" for start in months]
    if name == "month":
        return (await _values_seen(connection, Filters.of(viewer), [name]))[name]
    found = await lists.list_values(connection, Filters.of(viewer), name, VALUES_OFFERED)
    return [row["value"] for row in found.rows]


_LATEST_RUNS = 5
_PROBLEM_KINDS = 10
_WASTEFUL_RECIPES = 15


class Arrivals(NamedTuple):
    has_tasks: bool
    runs: list[_Row]
    current: dict[str, int]  # open tasks by status
    stale: int
    idle_tasks: list[_Row]
    # These are the whole workspace's, and so unknown to a token that is bound to a user or account.
    sources: Mapping[str, datetime] | None = None
    problems: Sequence[Any] | None = None
    more_problems: bool = False


async def read_arrivals(
    database: Database, viewer: Grant, filters: Filters, *, all_problems: bool
) -> Arrivals:
    now = filters.timeless()  # what is open now belongs to no period
    async with database.reading() as connection:
        stale = await totals.count_statuses(connection, replace(now, subset="stale"))
        arrivals = Arrivals(
            has_tasks=bool((await lists.list_tasks(connection, Filters.of(viewer), 1)).rows),
            runs=(await find_runs(connection, filters, _LATEST_RUNS, counted=True)).rows,
            current=await totals.count_statuses(connection, replace(now, subset="current")),
            stale=sum(stale.values()),
            idle_tasks=await gpus.idle_now(connection, now),
        )
        if not viewer.sees_tasks:
            return arrivals
        limit = activity.KEPT_PROBLEMS if all_problems else _PROBLEM_KINDS
        kinds = await activity.problem_kinds(connection, viewer.workspace, limit + 1)
        return arrivals._replace(
            sources=await activity.last_ingest(connection, viewer.workspace),
            problems=kinds[:limit],
            more_problems=len(kinds) > limit,
        )


class OverviewFindings(NamedTuple):
    statuses: dict[str, int]
    gaps: dict[str, int]
    waste: Waste


async def read_findings(
    database: Database, filters: Filters, sort: Sort
) -> OverviewFindings | None:
    """None if this takes too long, since the rest of the overview is still worth showing."""
    with suppress(QueryTooSlow):
        async with database.reading(replica=True) as connection:
            return OverviewFindings(
                *await totals.count_statuses_and_gaps(connection, filters),
                await waste_report(connection, filters, ["recipe"], sort, _WASTEFUL_RECIPES),
            )
    return None
