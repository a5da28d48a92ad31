"""Advice as config for a runner or scheduler."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import PlainTextResponse
from pydantic import Field

from app.api.advice.recommendation import MOST_JOBS, Name, Sizing
from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import ApiError, invalid, problems
from app.http.query import BaseQuery
from app.services.advice import recommend
from app.sizing.config.snippets import Language, snippet
from app.store.read.filters import Filters
from app.store.read.stats import busiest_recipes

router = APIRouter(prefix="/api/v1", tags=["Advice"], responses=problems())


class ConfigQuery(BaseQuery, Sizing):
    recipe: list[Name] = Field(
        [], max_length=MOST_JOBS, description="Default: every recipe of `pipeline` and `source`"
    )
    source: Name | None = Field(None, description="Picks the recipes, when none is named")


@router.get("/config/{language}", response_class=PlainTextResponse, responses=problems(404))
async def get_config(
    request: Request, grant: Reader, language: Language, query: Annotated[ConfigQuery, Query()]
) -> Any:
    """Advice as a `nextflow.config`, a Snakemake profile, submit lines or `sbatch` flags."""
    service, recipes = service_of(request), query.recipe
    if not recipes:
        given = {"pipeline": query.pipeline, "source": query.source}
        filters = Filters(grant.workspace, {key: [text] for key, text in given.items() if text})
        async with service.database.reading(replica=True) as connection:
            recipes, count = await busiest_recipes(connection, filters, MOST_JOBS)
        if count > MOST_JOBS:
            cause = f"must be named, or narrowed with pipeline: there are more than {MOST_JOBS}"
            raise invalid([{"field": "recipe", "cause": cause}])
        if not recipes:
            raise ApiError(404, "No finished tasks match, so there is nothing to configure.")
    advice = await recommend(service, grant.workspace, [query.job(r) for r in sorted(recipes)])
    return snippet(language, list({one.recipe: one for one in advice}.values()))
