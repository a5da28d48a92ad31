"""Advice as config for a runner or scheduler, and as the step tables behind that."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, BeforeValidator, Field

from app.api.advice.recommendation import Name, Size, Sizing
from app.http.auth import AdviceReader
from app.http.context import service_of
from app.http.errors import problems
from app.http.query import BaseQuery
from app.model.grant import Grant
from app.services.config import MAX_RECIPES, ConfigRequest, plan_config, write_config
from app.sizing.config.plan import RecipePlan, Setting
from app.sizing.config.runners import Language
from app.sizing.config.selection import PipelineSource

router = APIRouter(prefix="/api/v1", tags=["Advice"], responses=problems(404))

Names = Annotated[list[Name], Field(max_length=MAX_RECIPES)]
_COMMAS = BeforeValidator(lambda values: [v.strip() for text in values for v in text.split(",")])


class ConfigQuery(BaseQuery, Sizing):
    recipe: Names = Field([], description="Default: every recipe of `pipeline` and `source`")
    source: Name | None = Field(None, description="Picks the recipes, when none is named")
    set: Annotated[list[Setting], _COMMAS] = Field(
        [],
        description="What to write; repeat it or use commas. Default: `memory` for Nextflow and "
        "Snakemake, and everything for a scheduler",
    )
    min_memory_bytes: Size | None = Field(
        None, description="The least to request, such as `2GB`. Default: the runner's own floor"
    )
    skip: list[Name] = Field(
        [], max_length=100, description="Recipes to leave out. `*` is any text, and `|` means or"
    )
    attempt: int = Field(1, ge=1, le=10, description="Doubles memory for each earlier attempt")
    pipeline_checked: bool = Field(
        False, description="The pipeline's source was searched for `reads_memory` and `aliased`"
    )
    reads_memory: Names = Field(
        [], description="Processes or rules that read their own request, and are left alone"
    )
    aliased: Names = Field([], description="Processes that are also included under another name")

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


@router.get("/config/{language}", response_class=PlainTextResponse)
async def get_config(
    request: Request,
    grant: AdviceReader,
    language: Language,
    query: Annotated[ConfigQuery, Query()],
) -> Any:
    """Config in which each task asks for memory by the size of its own inputs."""
    return await write_config(service_of(request), grant.workspace, language, query.request(grant))


@router.get("/size-steps")
async def get_size_steps(
    request: Request, grant: AdviceReader, query: Annotated[StepsQuery, Query()]
) -> SizeSteps:
    """What to request for a ladder of input sizes. Config is written from these tables."""
    plan = await plan_config(
        service_of(request), grant.workspace, query.language, query.request(grant)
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
