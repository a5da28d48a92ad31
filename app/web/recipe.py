"""One recipe: its charts, its size bands, and what to request for a size."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from statistics import median_low, mode
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from app.http.query import MetricName, TaskQuery
from app.http.render import render
from app.http.request import service_of
from app.model.catalog import KILLED, METRICS
from app.model.grant import Grant
from app.model.recipes import parse_recipe
from app.model.task import MAX_TEXT
from app.services.advice import recommend
from app.services.config import ConfigRequest, offer_config
from app.services.errors import Invalid, NotFound
from app.services.pages import ChartAxis, axes_of, place_points, recipe_details
from app.services.service import Service
from app.sizing.config.selection import Language
from app.sizing.decision import Rule
from app.sizing.history import Question
from app.sizing.lookup import Job
from app.store.read import stats
from app.store.read.stats import Point
from app.web import ask, charts
from app.web.charts import AXIS_TITLES
from app.web.commands import config_command
from app.web.csv_lists import attachment
from app.web.rendering import PageRoute, chosen_filters, page
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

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
_CURVE_STEPS = 24

Words = Annotated[str, Field(max_length=2 * MAX_TEXT)]


class RecipePageQuery(TaskQuery):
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
    format: Literal["html", "csv"] = "html"

    def chosen(self) -> dict[str, Any]:
        return chosen_filters(self, "recipe", *_VIEW_FIELDS)

    def only(self, name: str) -> str | None:
        values = self.chosen().get(name, [])
        return values[0] if len(values) == 1 else None

    def read_box(self, axis: ChartAxis) -> tuple[dict[str, int | None], dict[str, str]]:
        """The amounts, and what is wrong with any, by field."""
        amounts: dict[str, int | None] = {}
        faults = {}
        for name, title, parse in (
            ("size", "The size", ask.bases if axis == "bases" else ask.size),
            ("own_memory", "Your memory", ask.memory),
            ("own_cpus", "Your cores", ask.cores),
            ("own_time", "Your time", ask.seconds),
        ):
            try:
                amounts[name] = ask.read_field(getattr(self, name), parse)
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


_VIEW_FIELDS = RecipePageQuery.model_fields.keys() - TaskQuery.model_fields.keys()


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
    chosen, filters = view.chosen(), view.filters(viewer)
    filters = replace(filters, values=filters.values | {"recipe": [recipe]})
    found = await recipe_details(service.database, viewer, filters, view.axis, view.table)
    if view.format == "csv":
        answer = render("csv", found.metric_bands._asdict(), stats.row_keys([found.group]))
        answer.headers.update(attachment(view.table))
        return answer
    axis, drawn = found.axis, found.points
    box, faults = view.read_box(axis)
    size = box["size"]
    placed = place_points(axis, drawn)
    places = [x for x, _ in placed]
    sized = axis in ("declared", "bases")
    along = _curve_places([*places, size] if size and sized else places, sized)
    # Where the axis is no file size, the curve is level: the advice for any size.
    sizes = [size, *(x if sized else None for x in along)]
    jobs = [view.job_for(axis, one, box) for one in sizes]
    advice, *curve = await recommend(service.advice, viewer.workspace, jobs, viewer=viewer)
    described = await asyncio.to_thread(
        charts.describe_charts,
        axis,
        placed,
        list(zip(along, curve, strict=True)),
        (size, advice) if size and sized else None,
        found.queues,
    )
    offered = {axis, *axes_of(drawn)}
    source = mode(point["source"] for point in drawn) if drawn else None
    runner: Any = view.runner or _RUNNER_OF_SOURCE.get(source or "", "nextflow")
    return await page(
        request,
        "recipe.html",
        view=view,
        whole_view=chosen_filters(view),
        chosen=chosen,
        scope=chosen | {"recipe": recipe},
        job=jobs[0],
        advised_by=list(filter(view.only, ("pipeline", "user", "input_format"))),
        statuses=found.statuses,
        excluded=found.excluded,
        totals=_totals(found.memory_bands.rows, drawn),
        choices=found.choices,
        gpu_uses=found.gpu_uses,
        axis=axis,
        axes={name: title for name, title in AXIS_TITLES.items() if name in offered},
        charts=described,
        sampled=found.sampled and {"latest": stats.LATEST, "kills": stats.LATEST_KILLS},
        unplaced=len(drawn) - len(placed),
        unplaced_kills=_count_kills(drawn) - _count_kills([point for _, point in placed]),
        gpus_drawn=sum(point["gpu_pct"] is not None for _, point in placed),
        bands=found.metric_bands.rows,
        exact=found.metric_bands.exact,
        unlimited_kills=charts.count_kills_without_limit(placed),
        size=size,
        group=found.group,
        tables={name: metric.title for name, metric in METRICS.items()},
        unit=METRICS[view.table].unit,
        aims=_AIMS,
        faults=faults,
        decided_by=advice.evidence.decided_by and _DECIDED_BY[advice.evidence.decided_by],
        advice=advice,
        has_queues=bool(found.queues),
        runner=runner,
        runners=RUNNER_NAMES,
        offer=None if faults else await _offer(service, viewer, runner, jobs[0]),
    )


async def _offer(service: Service, viewer: Grant, runner: Language, job: Job) -> Offer:
    request = ConfigRequest([job.recipe], job.question, job.pipeline, viewer=viewer, user=job.user)
    try:
        config = await offer_config(service.advice, viewer.workspace, runner, request)
    except (NotFound, Invalid):
        return Offer("it has too little history")
    shown = config_command(runner, config.request)
    if not config.plan.recipes:
        (reason,) = config.plan.left_out.values()
        return Offer(reason, shown)
    (plan,) = config.plan.recipes
    if not plan.is_advised:
        return Offer("its history says too little", shown)
    by_size = bool(plan.steps) and runner != "sbatch"  # flags cannot look at the inputs
    amounts = plan.memory_range if by_size else (plan.unknown.memory_bytes or 0,) * 2
    cap = plan.most_memory_bytes
    if cap and runner == "sbatch":  # its memory is for each node
        cap *= plan.unknown.advice.node_count
    cap = cap if cap and cap < max(amounts) else None
    least, most = (min(amount, cap or amount) for amount in amounts)
    return Offer(None, shown, config.text, least, most, by_size, cap)


def _count_kills(points: list[Point]) -> int:
    return sum(point["status"] in KILLED for point in points)


def _curve_places(places: list[int], sized: bool) -> list[int]:
    if not places:
        return []
    steps = np.geomspace(min(places), max(places), _CURVE_STEPS if sized else 2)
    return sorted({round(step) for step in steps})


def _totals(bands: list[dict[str, Any]], drawn: list[Point]) -> dict[str, int | None]:
    requests = [point["requested_memory_bytes"] for point in drawn]
    requests = list(filter(None, requests))
    return {
        "measured": sum(band["count"] for band in bands),
        "highest": max((band["max"] for band in bands if band["count"]), default=None),
        "request": median_low(requests) if requests else None,
    }
