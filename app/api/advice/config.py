"""Advice as config for a runner or scheduler."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import PlainTextResponse
from pydantic import Field

from app.api.advice.recommendation import Name, Sizing
from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import problems
from app.http.query import BaseQuery
from app.services.config import MAX_RECIPES, write_config
from app.sizing.config.snippets import Language

router = APIRouter(prefix="/api/v1", tags=["Advice"], responses=problems())


class ConfigQuery(BaseQuery, Sizing):
    recipe: list[Name] = Field(
        [], max_length=MAX_RECIPES, description="Default: every recipe of `pipeline` and `source`"
    )
    source: Name | None = Field(None, description="Picks the recipes, when none is named")


@router.get("/config/{language}", response_class=PlainTextResponse, responses=problems(404))
async def get_config(
    request: Request, grant: Reader, language: Language, query: Annotated[ConfigQuery, Query()]
) -> Any:
    """Advice as a `nextflow.config`, a Snakemake profile, submit lines or `sbatch` flags."""
    asked = query.recipe, query.source, query.job("")
    return await write_config(service_of(request), grant.workspace, language, *asked)
