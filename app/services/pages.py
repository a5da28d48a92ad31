"""What the pages show, read from the store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

from app.model.grant import Grant
from app.model.queues import Queue
from app.model.suggestions import did_you_mean
from app.model.task import OPEN_STATUSES, STATUSES, Status
from app.services.errors import NotFound
from app.services.reports import Waste, waste_report
from app.store import activity
from app.store.advice_config import list_queues
from app.store.db.database import Connection, Database, QueryTooSlow
from app.store.read import gpus, lists, stats, totals
from app.store.read.filters import Filters
from app.store.read.hours import query_hours
from app.store.read.stats import Point
from app.store.read.waste import Sort

_RUNS_OFFERED = 50
_VALUES_OFFERED = 1000
_LATEST_RUNS = 5
_PROBLEM_KINDS = 10
_WASTEFUL_RECIPES = 15
_RECIPES_OF_RUN = 200
_MOST_BANDS = 120  # more than there can be

_Row = dict[str, Any]
# What lies along the bottom of a chart. Sizes of different kinds never share one.
ChartAxis = Literal["declared", "bases", "read", "order"]


class Arrivals(NamedTuple):
    has_tasks: bool
    runs: list[_Row]
    open_tasks: dict[str, int]
    idle_tasks: list[_Row]
    # These are the whole workspace's, and so unknown to a token that is bound to a user or account.
    sources: Mapping[str, datetime] | None = None
    problems: Sequence[Any] | None = None
    more_problems: bool = False


async def read_arrivals(database: Database, viewer: Grant) -> Arrivals:
    everything = Filters.of(viewer)
    open_tasks = Filters.of(viewer, {"status": list(OPEN_STATUSES)})
    async with database.reading() as connection:
        arrivals = Arrivals(
            has_tasks=bool((await lists.list_tasks(connection, everything, 1)).rows),
            runs=(await lists.list_runs(connection, everything, _LATEST_RUNS)).rows,
            open_tasks=await totals.count_statuses(connection, open_tasks),
            idle_tasks=await gpus.idle_now(connection, everything),
        )
        if not viewer.sees_tasks:
            return arrivals
        kinds = await activity.problem_kinds(connection, viewer.workspace, _PROBLEM_KINDS + 1)
        return arrivals._replace(
            sources=await activity.last_ingest(connection, viewer.workspace),
            problems=kinds[:_PROBLEM_KINDS],
            more_problems=len(kinds) > _PROBLEM_KINDS,
        )


class OverviewFindings(NamedTuple):
    gaps: dict[str, int]
    waste: Waste


async def read_findings(
    database: Database, filters: Filters, sort: Sort
) -> OverviewFindings | None:
    """None if this takes too long, since the rest of the overview is still worth showing."""
    with suppress(QueryTooSlow):
        async with database.reading(replica=True) as connection:
            waste = await waste_report(connection, filters, ["recipe"], sort, _WASTEFUL_RECIPES)
            return OverviewFindings(await totals.count_gaps(connection, filters), waste)
    return None


class RunDetails(NamedTuple):
    run: _Row
    statuses: dict[str, int]
    recipes: list[_Row]
    more_recipes: bool
    tasks: lists.Page


async def run_details(
    database: Database,
    viewer: Grant,
    id: str,
    status: Status | None,
    limit: int,
    cursor: str | None,
) -> RunDetails:
    """`status` narrows only the list of tasks."""
    filters = Filters.of(viewer, {"run": [id]})
    listed = Filters.of(viewer, {"run": [id], "status": [status]}) if status else filters
    async with database.reading() as connection:
        if not (runs := (await lists.list_runs(connection, filters, 1)).rows):
            raise NotFound(
                f"The workspace {viewer.workspace} has no such run. It may belong to another "
                "workspace; if it has only just started, try again in a moment."
            )
        statuses = _in_status_order(await totals.count_statuses(connection, filters))
        recipes = await totals.use_by_recipe(connection, filters, _RECIPES_OF_RUN + 1)
        tasks = await lists.list_tasks(connection, listed, limit, cursor)
        await _describe_tasks(connection, viewer, tasks.rows)
    more_recipes = len(recipes) > _RECIPES_OF_RUN
    return RunDetails(runs[0], statuses, recipes[:_RECIPES_OF_RUN], more_recipes, tasks)


class FoundTasks(NamedTuple):
    tasks: lists.Page
    runs: dict[str, str]  # what the form offers, as is `choices`
    choices: dict[str, list[str]]
    counts: dict[str, int] | None = None  # by status; None if that takes too long
    undated: int = 0


async def find_tasks(
    database: Database,
    viewer: Grant,
    filters: Filters,
    metric: str | None,
    limit: int,
    cursor: str | None,
    chosen_run: str,
) -> FoundTasks:
    async with database.reading() as connection:
        tasks = await lists.list_tasks(connection, filters, limit, cursor, metric)
        await _describe_tasks(connection, viewer, tasks.rows)
        runs = await run_choices(connection, viewer, chosen_run)
    choices: dict[str, list[str]] = {"user": [], "account": []}
    # The tasks are worth showing even where adding them all up takes too long.
    with suppress(QueryTooSlow):
        async with database.reading() as connection:
            choices = {name: await value_choices(connection, viewer, name) for name in choices}
            counts = _in_status_order(await totals.count_statuses(connection, filters, metric))
            undated = await totals.count_undated(connection, filters)
            return FoundTasks(tasks, runs, choices, counts, undated)
    return FoundTasks(tasks, runs, choices)


async def task_details(database: Database, viewer: Grant, id: str) -> _Row:
    async with database.reading() as connection:
        tasks = (await lists.list_tasks(connection, Filters.of(viewer, ids=[id]), 1)).rows
        await _describe_tasks(connection, viewer, tasks)
    if not tasks:
        raise NotFound(f"The workspace {viewer.workspace} has no such task.")
    return tasks[0]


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


async def recipe_details(
    database: Database, viewer: Grant, scope: dict[str, str], axis: ChartAxis | None, metric: str
) -> RecipeDetails:
    """`scope` has the `recipe`, and any filters that narrow it."""
    filters = Filters.of(viewer, {name: [value] for name, value in scope.items()})
    whole = Filters.of(viewer, {"recipe": [scope["recipe"]]})
    async with database.reading(replica=True) as connection:
        if not (await lists.list_tasks(connection, whole, 1)).rows:
            hint = did_you_mean(scope["recipe"], await value_choices(connection, viewer, "recipe"))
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
        return RecipeDetails(
            points=list({point["id"]: point for point in points}.values()),
            sampled=sampled,
            axis=axis,
            group=group,
            memory_bands=memory,
            metric_bands=bands,
            queues=await list_queues(connection, viewer.workspace),
            choices=await _recipe_choices(connection, whole, scope),
            gpu_uses={row["gpu_use"]: row["tasks"] for row in gpu_uses if row["gpu_use"]},
        )


async def _bands(connection: Connection, metric: str, filters: Filters, group: str) -> stats.Stats:
    return await stats.query_stats(connection, metric, filters, [group], _MOST_BANDS, exact=False)


async def _recipe_choices(
    connection: Connection, whole: Filters, scope: dict[str, str]
) -> dict[str, list[str]]:
    """The drop-downs worth showing: those in use, and those that would change something."""
    choices = {}
    for name in ("pipeline", "input_format"):
        seen = {row[name] for row in await query_hours(connection, whole, [name])}
        seen |= {scope[name], None} if name in scope else set()
        if len(seen) > 1:
            choices[name] = sorted(filter(None, seen))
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


async def run_choices(connection: Connection, viewer: Grant, *chosen: str | None) -> dict[str, str]:
    """The names of the latest runs and of the chosen ones, by id."""
    runs = (await lists.list_runs(connection, Filters.of(viewer), _RUNS_OFFERED)).rows
    if ids := list(filter(None, chosen)):
        runs += (await lists.list_runs(connection, Filters.of(viewer, {"run": ids}), len(ids))).rows
    names = {run["id"]: run["name"] or run["id"] for run in runs}
    return names | {id: id for id in ids if id not in names}


async def value_choices(connection: Connection, viewer: Grant, name: str) -> list[str]:
    found = await lists.list_values(connection, Filters.of(viewer), name, _VALUES_OFFERED)
    return [row["value"] for row in found.rows]


async def _describe_tasks(connection: Connection, viewer: Grant, tasks: list[_Row]) -> None:
    """Add to each task its `title`, its `run_name`, and whether a retry `recovered` it."""
    recovered = await totals.recovered_attempts(connection, Filters.of(viewer), tasks)
    run_names = {}
    if ids := sorted({task["run"] for task in tasks if task["run"]}):
        runs = await lists.list_runs(connection, Filters.of(viewer, {"run": ids}), len(ids))
        run_names = {run["id"]: run["name"] for run in runs.rows}
    for task in tasks:
        task["title"] = task_title(task)
        task["run_name"] = run_names.get(task["run"]) or task["run"]
        task["recovered"] = task["id"] in recovered


def task_title(task: _Row) -> str:
    """Only some sources put the recipe in a task's name. Others give a row's number, or nothing."""
    recipe, name = task["recipe"], task["name"]
    if recipe and name and not name.startswith(recipe):
        return f"{recipe} ({name})"
    return str(name or recipe or task["id"])


def _in_status_order(counts: dict[str, int]) -> dict[str, int]:
    return {name: counts[name] for name in (*reversed(STATUSES), "unknown") if name in counts}
