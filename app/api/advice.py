"""What to request: for one job, for many, or as config and the step tables behind it."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Annotated, Any

from fastapi import Query, Request, Response, Security
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, BeforeValidator, Field

from app.http.auth import AdviceReader, TokenCheck
from app.http.errors import ApiError, invalid, problems
from app.http.query import BaseQuery
from app.http.request import Body, service_of
from app.http.routing import Handler, Route, api_router
from app.model.grant import Grant
from app.model.recipes import parse_recipe
from app.model.task import MAX_TEXT
from app.model.units import parse_bytes
from app.services.advice import recommend
from app.services.config import MAX_RECIPES, plan_config, write_config, write_table
from app.sizing.config.plan import Plan, RecipePlan, Setting
from app.sizing.config.plan import Request as StepRequest
from app.sizing.config.selection import ConfigRequest, Language, PipelineSource
from app.sizing.history import DEFAULT_CONFIDENCE, Question, Strategy
from app.sizing.lookup import Job
from app.sizing.recommendation import Recommendation, StepEvidence


class _SharedRoute(Route):
    """Equal GETs that wait at once, as an array's jobs do, are parsed and answered only once."""

    async def answer(self, handler: Handler, request: Request) -> Response:
        if request.method != "GET":
            return await handler(request)
        key = request.state.grant, request.scope["path"], request.scope["query_string"]
        return await service_of(request).advice.coalescer.run(key, lambda: handler(request))


router = api_router("Advice", problems(429), route_class=_SharedRoute)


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


class OwnRequest(BaseModel):
    """What the whole job would ask for with no advice. What is left out is taken from history."""

    requested_memory_bytes: Size | None = Field(
        None, description="The memory that the whole job would otherwise ask for"
    )
    requested_cpus: int | None = Field(None, ge=1, le=10**7, description="Likewise, its cores")
    requested_runtime_seconds: float | None = Field(
        None, gt=0, le=10**10, description="Likewise, its time limit"
    )
    can_retry: bool = Field(True, description="False if a kill ends the job, as under `sbatch`")


class Sizing(OwnRequest, Mode):
    pipeline: _Name | None = Field(None, description="Use this pipeline's history, whoever ran it")
    user: _Name | None = Field(
        None,
        description="Outside a pipeline, use only this user's history, or a bound token's",
    )
    input_bytes: Size | None = Field(
        None, description="In bytes, or such as `30GB`", examples=[8888944]
    )
    input_bases: _Amount | None = None
    input_format: _Name | None = Field(None, description="Prefer history of this format")

    def question(self) -> Question:
        given = {field.name: getattr(self, field.name) for field in fields(Question)}
        given["input_format"] = (self.input_format or "").strip().lower().lstrip(".") or None
        return Question(**given)


class OneRecipe(Sizing):
    recipe: _Name = Field(description="In any spelling", examples=["-a velvet"])
    source: _Name | None = Field(None, description="Use only this source's history")

    def job(self) -> Job:
        return Job(self.recipe, self.question(), self.pipeline, self.source, self.user)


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
    return (await recommend(service_of(request).advice, grant, [query.job()]))[0]


@router.post("/recommendations", responses=problems(400, 408, 413))
async def get_recommendations(
    request: Request,
    grant: AdviceReader,
    jobs: Annotated[list[WantedJob], Field(max_length=MOST_JOBS)],
) -> Recommendations:
    """The same for up to 1000 jobs. Nothing is stored, so a read or job token will do."""
    rows = await recommend(service_of(request).advice, grant, [job.job() for job in jobs])
    return Recommendations(rows=rows)


_Names = Annotated[list[_Name], Field(max_length=MAX_RECIPES)]
_COMMAS = BeforeValidator(lambda values: [v.strip() for text in values for v in text.split(",")])


class ConfigQuery(BaseQuery, Sizing):
    recipe: _Names = Field([], description="Default: every recipe of `pipeline` and `source`")
    source: _Name | None = Field(None, description="Picks the recipes, when none is named")
    set: Annotated[list[Setting], _COMMAS] = Field(
        [], description="What to write; repeat it or use commas. Default: `memory`"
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
    defined: _Names = Field([], description="Every process that the search found")

    def request(self) -> ConfigRequest:
        found = PipelineSource(self.reads_memory, self.aliased, self.defined)
        return ConfigRequest(
            recipes=self.recipe,
            question=self.question(),
            pipeline=self.pipeline,
            source=self.source,
            settings=self.set,
            min_memory_bytes=self.min_memory_bytes,
            attempt=self.attempt,
            skip=self.skip,
            pipeline_source=found if self.pipeline_checked or any(found) else None,
            user=self.user,
        )


class StepsQuery(ConfigQuery):
    language: Language | None = Field(
        None, description="Gives the figures of that config, with its runner's floor and overhead"
    )


class Process(Body, OwnRequest):
    recipe: _Name = Field(examples=["MAP:ALIGN"])


class SizeStep(BaseModel):
    recipe: str
    input_max: int | None = Field(
        description="The row holds for inputs of up to and including this many declared bytes. "
        "Null, in a recipe's last row, is any larger input"
    )
    memory_bytes: int | None = Field(description="Null when history is too short to say")
    runtime_seconds: int | None = Field(description="A generous time limit")
    cpus: int | None = Field(description="For the whole job")
    queue: str | None = Field(description="The smallest that fits")
    advised: bool = Field(description="False: history says too little, so keep the own request")
    evidence: StepEvidence


class SizeSteps(BaseModel):
    rows: list[SizeStep] = Field(description="By recipe, smallest input first")
    unknown_size: list[SizeStep] = Field(description="For each recipe, when a size is not known")
    notes: list[str] = Field(description="What the tables rest on, and what was left out")


class TableQuery(BaseQuery):
    confidence: float = Field(DEFAULT_CONFIDENCE, ge=0.5, le=0.9999)
    min_memory_bytes: Size | None = Field(None, description="The least to advise, such as `2GB`")


# Before the route for any language, which would match it too.
@router.get("/config/slurm-table", response_class=PlainTextResponse)
async def get_slurm_table(
    request: Request,
    grant: Annotated[Grant, Security(TokenCheck("read", "write"), scopes=["read", "write"])],
    query: Annotated[TableQuery, Query()],
) -> str:
    """Memory for each user's recent jobs, by name pattern, as `taskgauge.lua` reads it."""
    # The token that sends the scheduler's record has seen all of these names.
    if not (grant.sees_tasks or grant.is_trusted):
        raise ApiError(403, "The table names every user's jobs. Use the token of cron's import.")
    advice = service_of(request).advice
    return await write_table(advice, grant, query.confidence, query.min_memory_bytes)


@router.get("/config/{language}", response_class=PlainTextResponse, responses=problems(404))
async def get_config(
    request: Request,
    grant: AdviceReader,
    language: Language,
    query: Annotated[ConfigQuery, Query()],
) -> Any:
    """Config in which each task asks for memory by the size of its own inputs."""
    return (await write_config(service_of(request).advice, grant, language, query.request())).text


@router.get("/size-steps", responses=problems(404))
async def get_size_steps(
    request: Request, grant: AdviceReader, query: Annotated[StepsQuery, Query()]
) -> SizeSteps:
    """What to request for a ladder of input sizes. Config is written from these tables."""
    advice = service_of(request).advice
    return _tables(await plan_config(advice, grant, query.language, query.request()))


@router.post("/size-steps", responses=problems(400, 408, 413))
async def get_size_steps_of_processes(
    request: Request,
    grant: AdviceReader,
    query: Annotated[StepsQuery, Query()],
    processes: Annotated[list[Process], Field(min_length=1, max_length=MAX_RECIPES)],
) -> SizeSteps:
    """The same for recipes that each have their own request, or are new. Nothing is stored."""
    common = query.question()
    questions = {
        parse_recipe(one.recipe).canonical: replace(
            common, **one.model_dump(exclude={"recipe"}, exclude_unset=True)
        )
        for one in processes
    }
    if query.recipe or len(questions) < len(processes):
        raise invalid([{"field": "recipe", "cause": "must be named once, and only in the body"}])
    wanted = query.request()._replace(questions=questions)
    return _tables(await plan_config(service_of(request).advice, grant, query.language, wanted))


def _tables(plan: Plan) -> SizeSteps:
    tables = SizeSteps(rows=[], unknown_size=[], notes=plan.header)
    for recipe in plan.recipes:
        tables.rows += [_row(recipe, *step) for step in recipe.steps.items()]
        tables.rows.append(_row(recipe, None, recipe.beyond))
        tables.unknown_size.append(_row(recipe, None, recipe.unknown))
    return tables


def _row(plan: RecipePlan, input_max: int | None, request: StepRequest) -> SizeStep:
    return SizeStep(
        recipe=plan.recipe,
        input_max=input_max,
        memory_bytes=request.memory_bytes,
        runtime_seconds=request.runtime_seconds,
        cpus=request.advice.cpus,
        queue=request.queue and request.queue.name,
        advised=plan.rests_on_own_tasks,
        evidence=request.advice.evidence,
    )
