"""What the pages show, read from the store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

from app.model.grant import Grant
from app.model.queues import Queue
from app.model.recipes import did_you_mean
from app.services.errors import NotFound
from app.store.advice_config import list_excluded, list_queues
from app.store.db.database import Connection, Database
from app.store.read import lists, stats, totals
from app.store.read.filters import Filters
from app.store.read.hours import query_hours
from app.store.read.stats import Point

_RUNS_OFFERED = 50
_VALUES_OFFERED = 1000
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
        gpu_uses = await query_hours(connection, filters, ["gpu_use"])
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
    choices = {}
    for name, fewest in (("pipeline", 1), ("input_format", 2)):
        seen = {row[name] for row in await query_hours(connection, whole, [name])}
        choices[name] = sorted(filter(None, seen)) if len(seen) >= fewest else []
    return choices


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


async def run_choices(
    connection: Connection, viewer: Grant, filters: Filters, *chosen: str | None
) -> dict[str, str]:
    """The names of the chosen runs and of the filters' pipeline's or user's latest, by id."""
    values = {name: own for name, own in filters.values.items() if name in ("pipeline", "user")}
    runs = (await lists.list_runs(connection, Filters.of(viewer, values), _RUNS_OFFERED)).rows
    if ids := list(filter(None, chosen)):
        runs += (await lists.list_runs(connection, Filters.of(viewer, {"run": ids}), len(ids))).rows
    names = {run["id"]: run["name"] or run["id"] for run in runs}
    return names | {id: id for id in ids if id not in names}


async def month_choices(connection: Connection, viewer: Grant) -> list[str]:
    rows = await query_hours(connection, Filters.of(viewer), ["month"])
    return [row["month"] for row in reversed(rows) if row["month"]]


async def value_choices(connection: Connection, viewer: Grant, name: str) -> list[str]:
    found = await lists.list_values(connection, Filters.of(viewer), name, _VALUES_OFFERED)
    return [row["value"] for row in found.rows]


def task_title(task: _Row) -> str:
    """Only some sources put the recipe in a task's name. Others give a row's number, or nothing."""
    recipe, name = task["recipe"], task["name"]
    if recipe and name and not name.startswith(recipe):
        return f"{recipe} ({name})"
    return str(name or recipe or task["id"])
