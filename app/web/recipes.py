"""All recipes, and one recipe's charts, size bands and advice."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from dataclasses import replace
from statistics import median_low, mode
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from app.http.query import MetricName, Paging
from app.http.request import service_of
from app.model.catalog import METRICS
from app.model.grant import Grant
from app.model.recipes import parse_recipe, similar_recipes
from app.model.task import MAX_TEXT
from app.model.units import parse_bytes, parse_decimal, parse_span
from app.services.advice import Advice, recommend
from app.services.config import write_config
from app.services.errors import Invalid, NotFound
from app.services.pages import (
    ChartAxis,
    axes_of,
    filter_choices,
    recipe_details,
    value_choices,
)
from app.sizing.config.selection import ConfigRequest, Language
from app.sizing.decision import Rule
from app.sizing.history import Question
from app.sizing.lookup import Job
from app.store.read import stats
from app.store.read.lists import RecipeOrder, rank_recipes
from app.store.read.stats import Point
from app.web.charts import AXIS_TITLES, Plot
from app.web.downloads import PageQuery, config_command, csv_file, whole_list
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

_ORDERS: dict[RecipeOrder, str] = {
    "best": "Most tasks",
    "kills": "Kills",
    "peak": "Peak",
    "latest": "Latest",
    "name": "Name",
}
_COLUMNS = (
    *("recipe", "tasks", "succeeded", "out_of_memory", "with_peak", "with_size"),
    *("max_peak_memory_bytes", "last_task_at"),
)


class RecipeSearch(PageQuery, Paging):
    sort: RecipeOrder = "best"


@router.get("/recipes")
async def recipes_page(
    request: Request, viewer: PageReader, query: Annotated[RecipeSearch, Query()]
) -> Response:
    database, filters, similar = service_of(request).database, query.filters(viewer), []
    if query.format == "csv":
        return await whole_list(
            database,
            "recipes",
            _COLUMNS,
            lambda c, limit, cursor: rank_recipes(c, filters, query.sort, limit, cursor),
        )
    words = " ".join(filters.words)
    async with database.reading(replica=True) as connection:
        recipes = await rank_recipes(connection, filters, query.sort, query.limit, query.cursor)
        if words and not recipes.rows:
            similar = similar_recipes(words, await value_choices(connection, viewer, "recipe"))
    return await page(
        request,
        "recipes.html",
        recipes=recipes,
        words=words,
        kept=chosen_filters(request, "q"),
        similar=similar,
        offered=await filter_choices(database, viewer),
        sort=query.sort,
        orders=_ORDERS | ({"best": "Best match"} if words else {}),
    )


_BASES = re.compile(r"([0-9]{1,16}|[0-9]{0,16}[.,][0-9]{1,9}) ?([kmgt]?)(?:bp?)?", re.IGNORECASE)
_FRACTION = re.compile(r"\d*[.,]\d+")
_LARGEST = 2**53
_MOST_CORES = 1_000_000


def _read_field(text: str, parse: Callable[[str], int]) -> int | None:
    """Pasted text can have any kind of space."""
    if not (text := " ".join(text.split())):
        return None
    if (amount := parse(text)) > _LARGEST:
        raise ValueError("is larger than any can be")
    return amount


def _parse_size(text: str) -> int:
    if _FRACTION.fullmatch(text):
        raise ValueError(f"needs a unit, such as {text} GiB")
    return parse_bytes(text)


def _parse_bases(text: str) -> int:
    if _FRACTION.fullmatch(text) or not (match := _BASES.fullmatch(text)):
        raise ValueError("must be a number of bases such as 5000000, 5 Mb or 1.2 Gb")
    scale: int = 1000 ** " kmgt".index(match[2].lower() or " ")
    return round(parse_decimal(match[1]) * scale)


def _parse_memory(text: str) -> int:
    """A bare number is megabytes to Slurm and bytes to Nextflow, so it is refused."""
    if text[-1].isdigit() or not (amount := parse_bytes(text)):
        raise ValueError("must be a size with a unit, such as 16 GB")
    return amount


def _parse_cores(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,7}", text) or not 0 < int(text) <= _MOST_CORES:
        raise ValueError("must be a whole number, such as 8")
    return int(text)


def _parse_seconds(text: str) -> int:
    if (span := round(parse_span(text.replace(" ", "").lower()).total_seconds())) < 1:
        raise ValueError("must be a second or more")
    return span


_AIMS = {
    "0.99": "Enough 99% of the time",
    "0.95": "Enough 95% of the time",
    "least_waste": "Least waste, with retries",
    "no_retry": "A kill would end the job",
}
_DECIDED_BY: dict[Rule, str] = {
    "forecast": "the forecast from past peaks",
    "family": "similar recipes, since this one has too few tasks",
    "few_tasks": "a margin for having few tasks to go by",
    "rough_peaks": "a margin for peaks that were measured only roughly",
    "no_retry": "a margin for a job that cannot be retried",
    "own_request": "the job's own request",
    "past_request": "what earlier tasks asked for, which was enough",
    "filled_limit": "the highest limit that was enough, since peaks fill any limit",
    "outlier": "one peak far above the others",
    "kill": "a task that was killed for memory",
}
RUNNER_NAMES: dict[Language, str] = {
    "nextflow": "Nextflow",
    "snakemake": "Snakemake",
    "htcondor": "HTCondor",
    "sbatch": "Slurm",
}
_RUNNER_OF_SOURCE = {"snakemake": "snakemake", "htcondor": "htcondor", "slurm": "sbatch"}

Words = Annotated[str, Field(max_length=2 * MAX_TEXT)]


class RecipePageQuery(PageQuery):
    """The filters narrow the charts and the table. Advice takes only a pipeline, user or format."""

    name: Words
    axis: ChartAxis | None = None
    runner: Literal["nextflow", "snakemake", "htcondor", "sbatch"] | None = None
    table: MetricName = "peak-memory"
    size: Words = ""
    own_memory: Words = ""
    own_cpus: Words = ""
    own_time: Words = ""
    aim: Literal["0.99", "0.95", "least_waste", "no_retry"] = "0.99"

    def only(self, name: str) -> str | None:
        values = getattr(self, name)
        return values[0] if len(values) == 1 else None

    def read_box(self, axis: ChartAxis) -> tuple[dict[str, int | None], dict[str, str]]:
        """The amounts, and what is wrong with any, by field."""
        amounts: dict[str, int | None] = {}
        faults = {}
        for name, title, parse in (
            ("size", "The size", _parse_bases if axis == "bases" else _parse_size),
            ("own_memory", "Your memory", _parse_memory),
            ("own_cpus", "Your cores", _parse_cores),
            ("own_time", "Your time", _parse_seconds),
        ):
            try:
                amounts[name] = _read_field(getattr(self, name), parse)
            except ValueError as error:
                amounts[name], faults[name] = None, f"{title} {error}."
        return amounts, faults

    def job_for(self, axis: ChartAxis, size: int | None, box: dict[str, int | None]) -> Job:
        question = Question(
            input_bytes=None if axis == "bases" else size,
            input_bases=size if axis == "bases" else None,
            input_format=(self.only("input_format") or "").lower() or None,
            requested_memory_bytes=box["own_memory"],
            requested_cpus=box["own_cpus"],
            requested_runtime_seconds=box["own_time"],
            can_retry=self.aim != "no_retry",
        )
        if self.aim == "least_waste":
            question = replace(question, strategy="least_waste")
        elif self.aim != "no_retry":
            question = replace(question, confidence=float(self.aim))
        return Job(self.name, question, self.only("pipeline"), user=self.only("user"))


class Offer(NamedTuple):
    """A runner's config, and what it really holds. With a `reason`, it holds no advice."""

    reason: str | None = None
    command: str | None = None
    text: str = ""
    least_bytes: int = 0
    most_bytes: int = 0
    by_size: bool = False
    cap_bytes: int | None = None  # the largest queue's memory, where that is less than the advice


@router.get("/recipe")
async def recipe_page(
    request: Request, viewer: PageReader, view: Annotated[RecipePageQuery, Query()]
) -> Response:
    service, recipe = service_of(request), parse_recipe(view.name).canonical
    filters = view.filters(viewer)
    filters = replace(filters, values=filters.values | {"recipe": [recipe]})
    found = await recipe_details(service.database, viewer, filters, view.axis, view.table)
    if view.format == "csv":
        return csv_file(view.table, found.metric_bands.rows, stats.row_keys([found.group]))
    axis, drawn = found.axis, found.points
    box, faults = view.read_box(axis)
    size, plot = box["size"], Plot(axis, drawn)
    asked = size if plot.is_sized else None
    along = plot.curve_places(asked)
    # Where the axis is no file size, the curve is level: the advice for any size.
    sizes = [size, *(x if plot.is_sized else None for x in along)]
    jobs = [view.job_for(axis, one, box) for one in sizes]
    advice, *amounts = await recommend(service.advice, viewer, jobs)
    curve, marked = list(zip(along, amounts, strict=True)), [(asked, advice)] if asked else []
    offered = {axis, *axes_of(drawn)}
    source = mode(point["source"] for point in drawn) if drawn else None
    runner: Any = view.runner or _RUNNER_OF_SOURCE.get(source or "", "nextflow")
    return await page(
        request,
        "recipe.html",
        view=view,
        recipe=recipe,
        kept=chosen_filters(request, "recipe"),
        job=jobs[0],
        advised_by=list(filter(view.only, ("pipeline", "user", "input_format"))),
        totals=_totals(found.memory_bands.rows, drawn),
        axes={name: title for name, title in AXIS_TITLES.items() if name in offered},
        charts=await asyncio.to_thread(plot.charts, curve, marked, found.queues),
        latest={"tasks": stats.LATEST, "kills": stats.LATEST_KILLS},
        size=size,
        tables={name: metric.title for name, metric in METRICS.items()},
        unit=METRICS[view.table].unit,
        aims=_AIMS,
        faults=faults,
        decided_by=advice.evidence.decided_by and _DECIDED_BY[advice.evidence.decided_by],
        advice=advice,
        runner=runner,
        runners=RUNNER_NAMES,
        offer=None if faults else await _offer(service.advice, viewer, runner, jobs[0]),
        **found._asdict(),
        **plot.counts(),
    )


async def _offer(advice: Advice, viewer: Grant, runner: Language, job: Job) -> Offer:
    request = ConfigRequest([job.recipe], job.question, job.pipeline, user=job.user, is_offer=True)
    try:
        config = await write_config(advice, viewer, runner, request)
    except (NotFound, Invalid):
        return Offer("it has too little history")
    shown = config_command(runner, config.request)
    if not config.plan.recipes:
        (reason,) = config.plan.left_out.values()
        return Offer(reason, shown if config.plan.nameable else None)
    (plan,) = config.plan.recipes
    if not plan.is_advised:
        return Offer("its history says too little")
    by_size = bool(plan.steps) and runner != "sbatch"  # flags cannot look at the inputs
    amounts = plan.memory_range if by_size else (plan.unknown.memory_bytes or 0,) * 2
    cap = plan.most_memory_bytes
    if cap and runner == "sbatch":  # its memory is for each node
        cap *= plan.unknown.advice.node_count
    cap = cap if cap and cap < max(amounts) else None
    least, most = (min(amount, cap or amount) for amount in amounts)
    return Offer(None, shown, config.text, least, most, by_size, cap)


def _totals(bands: list[dict[str, Any]], drawn: list[Point]) -> dict[str, int | None]:
    requests = [request for point in drawn if (request := point["requested_memory_bytes"])]
    return {
        "measured": sum(band["count"] for band in bands),
        "highest": max((band["max"] for band in bands if band["count"]), default=None),
        "request": median_low(requests) if requests else None,
    }
