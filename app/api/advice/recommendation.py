"""What to request: for one job or for many."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, BeforeValidator, Field

from app.http.auth import AdviceReader
from app.http.context import service_of
from app.http.errors import ApiError, problems
from app.http.query import BaseQuery
from app.http.request_body import Body
from app.model.grant import Grant
from app.model.task import MAX_TEXT
from app.model.units import parse_bytes
from app.services.advice import Job, recommend
from app.sizing.history import DEFAULT_CONFIDENCE, Question, Strategy
from app.sizing.recommendation import Recommendation

router = APIRouter(prefix="/api/v1", tags=["Advice"], responses=problems())

MOST_JOBS = 1000
Name = Annotated[str, Field(min_length=1, max_length=2 * MAX_TEXT, pattern=r"^[^\x00]*$")]
Amount = Annotated[int, Field(ge=0, le=2**53)]


def _read_size(given: object) -> object:
    return parse_bytes(given) if isinstance(given, str) else given


# In bytes, or text such as `30GB`.
Size = Annotated[Amount, BeforeValidator(_read_size, json_schema_input_type=Amount | str)]


class Mode(BaseModel):
    confidence: float = Field(DEFAULT_CONFIDENCE, ge=0.5, le=0.9999)
    strategy: Strategy = Field(
        "confidence", description="`least_waste` is for runners that retry a kill at double"
    )


class Sizing(Mode):
    pipeline: Name | None = Field(None, description="Use only this pipeline's history")
    input_bytes: Size | None = Field(
        None, description="In bytes, or such as `30GB`", examples=[8888944]
    )
    input_bases: Amount | None = None
    input_format: Name | None = Field(None, description="Prefer history of this format")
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
    recipe: Name = Field(description="In any spelling", examples=["-a velvet"])
    source: Name | None = Field(None, description="Use only this source's history")
    user: Name | None = Field(None, description="Use only this user's history")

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
    return (await recommend(service_of(request), grant.workspace, wanted, viewer=grant))[0]


@router.post("/recommendations", responses=problems(400, 408, 413))
async def get_recommendations(
    request: Request,
    grant: AdviceReader,
    jobs: Annotated[list[WantedJob], Field(max_length=MOST_JOBS)],
) -> Recommendations:
    """The same for up to 1000 jobs. Nothing is stored, so a read or job token will do."""
    wanted = [job.job_for(grant) for job in jobs]
    rows = await recommend(service_of(request), grant.workspace, wanted, viewer=grant)
    return Recommendations(rows=rows)
