"""One recipe: its charts, its size bands, and what to request for a size."""

from __future__ import annotations

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from statistics import median_low
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from app.http.query import MetricName
from app.http.request import service_of
from app.model.catalog import METRICS
from app.model.grant import Grant
from app.model.recipes import parse_recipe
from app.model.task import MAX_TEXT
from app.model.units import parse_bytes, parse_decimal
from app.services.advice import recommend
from app.services.config import ConfigRequest, write_config
from app.services.errors import Invalid, NotFound
from app.services.histories import Job
from app.services.pages import ChartAxis, axes_of, place_points, recipe_details
from app.services.service import Service
from app.sizing.config.runners import Language
from app.sizing.history import Question
from app.store.read import stats
from app.store.read.stats import Point
from app.web import charts
from app.web.charts import AXIS_TITLES
from app.web.rendering import PageRoute, page
from app.web.session import PageReader

router = APIRouter(route_class=PageRoute)

_AIMS = {
    "0.99": "Enough 99% of the time",
    "0.95": "Enough 95% of the time",
    "least_waste": "Least waste, with retries",
}
_LANGUAGES: dict[Language, str] = {
    "nextflow": "Nextflow",
    "snakemake": "Snakemake",
    "htcondor": "HTCondor",
    "sbatch": "Slurm",
}
_BASES = re.compile(r"([0-9]{1,16}|[0-9]{0,16}[.,][0-9]{1,9}) ?([kmgt]?)(?:bp?)?", re.IGNORECASE)
_CURVE_STEPS = 24

Words = Annotated[str, Field(max_length=2 * MAX_TEXT)]


class RecipePageQuery(BaseModel):
    name: Words
    pipeline: Words = ""
    input_format: Words = ""
    axis: ChartAxis | None = None
    runner: Literal["nextflow", "snakemake", "htcondor", "sbatch"] = "nextflow"
    table: MetricName = "peak-memory"
    size: Words = ""
    aim: Literal["0.99", "0.95", "least_waste"] = "0.99"

    def scope(self) -> dict[str, str]:
        """The filters that select this page's tasks."""
        recipe = parse_recipe(self.name).canonical
        chosen = {"pipeline": self.pipeline, "input_format": self.input_format.lower()}
        return {"recipe": recipe} | {name: value for name, value in chosen.items() if value}

    def job(self, axis: ChartAxis, size: int | None) -> Job:
        question = Question(input_bases=size) if axis == "bases" else Question(input_bytes=size)
        question = replace(question, input_format=self.input_format.lower() or None)
        if self.aim == "least_waste":
            question = replace(question, strategy="least_waste")
        else:
            question = replace(question, confidence=float(self.aim))
        return Job(self.name, question, self.pipeline or None)


@router.get("/recipe")
async def recipe_page(
    request: Request, viewer: PageReader, view: Annotated[RecipePageQuery, Query()]
) -> Response:
    service, scope = service_of(request), view.scope()
    found = await recipe_details(service.database, viewer, scope, view.axis, view.table)
    axis, drawn = found.axis, found.points
    size, size_fault = _read_size(view.size, axis)
    placed = place_points(axis, drawn)
    places = [x for x, _ in placed]
    sized = axis in ("declared", "bases")
    along = _curve_places([*places, size] if size and sized else places, sized)
    # Where the axis is no file size, the curve is level: the advice for any size.
    sizes = [size, *(x if sized else None for x in along)]
    jobs = [view.job(axis, one) for one in sizes]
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
    return await page(
        request,
        "recipe.html",
        view=view,
        scope=scope,
        totals=_totals(found.memory_bands.rows, drawn),
        choices=found.choices,
        gpu_uses=found.gpu_uses,
        axis=axis,
        axes={name: title for name, title in AXIS_TITLES.items() if name in offered},
        charts=described,
        sampled=found.sampled and {"latest": stats.LATEST, "kills": stats.LATEST_KILLS},
        unplaced=len(drawn) - len(placed),
        bands=found.metric_bands.rows,
        exact=found.metric_bands.exact,
        unlimited_kills=charts.count_kills_without_limit(placed),
        size=size,
        group=found.group,
        tables={name: metric.title for name, metric in METRICS.items()},
        unit=METRICS[view.table].unit,
        aims=_AIMS,
        size_fault=size_fault,
        advice=advice,
        has_queues=bool(found.queues),
        runners=_LANGUAGES,
        config=await _config(service, viewer, view, jobs[0]),
    )


async def _config(service: Service, viewer: Grant, view: RecipePageQuery, job: Job) -> str | None:
    request = ConfigRequest([job.recipe], job.question, job.pipeline, viewer=viewer, vouched=False)
    with suppress(NotFound, Invalid):
        return await write_config(service.advice, viewer.workspace, view.runner, request)
    return None


def _read_size(text: str, axis: ChartAxis) -> tuple[int | None, str | None]:
    """The size, or else what is wrong with it."""
    if not (text := text.strip()):
        return None, None
    try:
        size = _parse_bases(text) if axis == "bases" else parse_bytes(text)
    except ValueError as error:
        return None, f"The size {error}."
    return (size, None) if size <= 2**53 else (None, "The size is larger than any input can be.")


def _parse_bases(text: str) -> int:
    if not (bases := _BASES.fullmatch(text)):
        raise ValueError("must be a number of bases such as 5000000, 5 Mb or 1.2 Gb")
    scale: int = 1000 ** " kmgt".index(bases[2].lower() or " ")
    return round(parse_decimal(bases[1]) * scale)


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
        "kills": sum(band["out_of_memory"] for band in bands),
        "highest": max((band["max"] for band in bands if band["count"]), default=None),
        "request": median_low(requests) if requests else None,
    }
