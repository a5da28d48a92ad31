"""What to request: for one job, for many, or as config and the step tables behind it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, BeforeValidator, Field

from app.http.auth import AdviceReader
from app.http.errors import ApiError, problems
from app.http.query import BaseQuery
from app.http.request import UNTIL_HANG_UP, Body, service_of
from app.model.grant import Grant
from app.model.task import MAX_TEXT
from app.model.units import parse_bytes
from app.services.advice import Job, recommend
from app.services.config import MAX_RECIPES, ConfigRequest, plan_config, write_config
from app.sizing.config.plan import RecipePlan, Setting
from app.sizing.config.runners import Language
from app.sizing.config.selection import PipelineSource
from app.sizing.history import DEFAULT_CONFIDENCE, Question, Strategy
from app.sizing.recommendation import Recommendation

router = APIRouter(
    prefix="/api/v1", tags=["Advice"], responses=problems(429), dependencies=[UNTIL_HANG_UP]
)


MOST_JOBS = 1000
_Name = Annotated[str, Field(min_length=1, max_length=2 * MAX_TEXT, pattern=r"^[^\x00]*$")]
_Amount = Annotated[int, Field(ge=0, le=2**53)]


def _read_size(given: object) -> object:
    return parse_bytes(given) if isinstance(given, str) else given


# In bytes, or text such as `30GB`.
Size = Annotated[_Amount, BeforeValidator(_read_size, json_schema_input_type=_Amount | str)]


class Mode(BaseModel):
    confidence: float = Field(DEFAULT_CONFIDENCE, ge=0.5, le=0.9999)
    strategy: Strategy = Field(
        "confidence", description="`least_waste` is for runners that retry a kill at double"
    )


class Sizing(Mode):
    pipeline: _Name | None = Field(None, description="Use only this pipeline's history")
    input_bytes: Size | None = Field(
        None, description="In bytes, or such as `30GB`", examples=[8888944]
    )
    input_bases: _Amount | None = None
    input_format: _Name | None = Field(None, description="Prefer history of this format")
    requested_memory_bytes: Size | None = Field(
        None, description="What you would otherwise ask for. If always enough, it caps the advice"
    )

    def job(self, recipe: str) -> Job:
        question = Question(
            input_bytes=self.input_bytes,
            input_bases=self.input_bases,
            input_format=(self.input_format or "").strip().lower().lstrip(".") or None,
            confidence=self.confidence,
            strategy=self.strategy,
            requested_memory_bytes=self.requested_memory_bytes,
        )
        return Job(recipe, question, self.pipeline)


class OneRecipe(Sizing):
    recipe: _Name = Field(description="In any spelling", examples=["-a velvet"])
    source: _Name | None = Field(None, description="Use only this source's history")
    user: _Name | None = Field(None, description="Use only this user's history")

    def job_for(self, grant: Grant) -> Job:
        if grant.user and self.user not in (None, grant.user):
            raise ApiError(403, "A token that is bound to a user can name only that user.")
        return self.job(self.recipe)._replace(source=self.source, user=self.user)


class WantedJob(Body, OneRecipe):
    pass


class RecommendationQuery(BaseQuery, OneRecipe):
    pass


class Recommendations(BaseModel):
    rows: list[Recommendation] = Field(description="In the order of the jobs")


@router.get("/recommendation")
async def get_recommendation(
    request: Request, grant: AdviceReader, query: Annotated[RecommendationQuery, Query()]
) -> Recommendation:
    """What a job should request, which queue fits it, and the evidence."""
    wanted = [query.job_for(grant)]
    return (await recommend(service_of(request).advice, grant.workspace, wanted, viewer=grant))[0]


@router.post("/recommendations", responses=problems(400, 408, 413))
async def get_recommendations(
    request: Request,
    grant: AdviceReader,
    jobs: Annotated[list[WantedJob], Field(max_length=MOST_JOBS)],
) -> Recommendations:
    """The same for up to 1000 jobs. Nothing is stored, so a read or job token will do."""
    wanted = [job.job_for(grant) for job in jobs]
    rows = await recommend(service_of(request).advice, grant.workspace, wanted, viewer=grant)
    return Recommendations(rows=rows)


_Names = Annotated[list[_Name], Field(max_length=MAX_RECIPES)]
_COMMAS = BeforeValidator(lambda values: [v.strip() for text in values for v in text.split(",")])


class ConfigQuery(BaseQuery, Sizing):
    recipe: _Names = Field([], description="Default: every recipe of `pipeline` and `source`")
    source: _Name | None = Field(None, description="Picks the recipes, when none is named")
    set: Annotated[list[Setting], _COMMAS] = Field(
        [],
        description="What to write; repeat it or use commas. Default: `memory` for Nextflow and "
        "Snakemake, and everything for a scheduler",
    )
    min_memory_bytes: Size | None = Field(
        None, description="The least to request, such as `2GB`. Default: the runner's own floor"
    )
    skip: list[_Name] = Field(
        [], max_length=100, description="Recipes to leave out. `*` is any text, and `|` means or"
    )
    attempt: int = Field(1, ge=1, le=10, description="Doubles memory for each earlier attempt")
    pipeline_checked: bool = Field(
        False, description="The pipeline's source was searched for `reads_memory` and `aliased`"
    )
    reads_memory: _Names = Field(
        [], description="Processes or rules that read their own request, and are left alone"
    )
    aliased: _Names = Field([], description="Processes that are also included under another name")

    def request(self, grant: Grant) -> ConfigRequest:
        checked = self.pipeline_checked or self.reads_memory or self.aliased
        return ConfigRequest(
            recipes=self.recipe,
            question=self.job("").question,
            pipeline=self.pipeline,
            source=self.source,
            settings=self.set,
            min_memory_bytes=self.min_memory_bytes,
            attempt=self.attempt,
            skip=self.skip,
            pipeline_source=PipelineSource(self.reads_memory, self.aliased) if checked else None,
            viewer=grant,
        )


class StepsQuery(ConfigQuery):
    language: Language | None = Field(
        None, description="Gives the figures of that config, with its runner's floor and overhead"
    )


class SizeStep(BaseModel):
    recipe: str
    input_max: int | None = Field(
        description="The row holds for inputs of up to and including this many declared bytes. "
        "Null, in a recipe's last row, is any larger input"
    )
    memory_bytes: int | None = Field(description="Null when history is too short to say")
    runtime_seconds: int | None = Field(description="A generous time limit")
    queue: str | None = Field(description="The smallest that fits")


class SizeSteps(BaseModel):
    rows: list[SizeStep] = Field(description="By recipe, smallest input first")
    unknown_size: list[SizeStep] = Field(description="For each recipe, when a size is not known")
    notes: list[str] = Field(description="What the tables rest on, and what was left out")


@router.get("/config/{language}", response_class=PlainTextResponse, responses=problems(404))
async def get_config(
    request: Request,
    grant: AdviceReader,
    language: Language,
    query: Annotated[ConfigQuery, Query()],
) -> Any:
    """Config in which each task asks for memory by the size of its own inputs."""
    return await write_config(
        service_of(request).advice, grant.workspace, language, query.request(grant)
    )


@router.get("/size-steps", responses=problems(404))
async def get_size_steps(
    request: Request, grant: AdviceReader, query: Annotated[StepsQuery, Query()]
) -> SizeSteps:
    """What to request for a ladder of input sizes. Config is written from these tables."""
    plan = await plan_config(
        service_of(request).advice, grant.workspace, query.language, query.request(grant)
    )
    return SizeSteps(
        rows=[row for one in plan.recipes for row in _rows(one, [*one.steps, (None, one.beyond)])],
        unknown_size=[row for one in plan.recipes for row in _rows(one, [(None, one.unknown)])],
        notes=plan.header,
    )


def _rows(plan: RecipePlan, steps: list[tuple[int | None, Any]]) -> Iterator[SizeStep]:
    for input_max, request in steps:
        yield SizeStep(
            recipe=plan.recipe,
            input_max=input_max,
            memory_bytes=request.memory_bytes,
            runtime_seconds=request.runtime_seconds,
            queue=request.queue and request.queue.name,
        )
