"""What Slurm's controller downloads."""

from typing import Annotated

from fastapi import Query, Request, Security
from fastapi.responses import PlainTextResponse
from pydantic import Field

from app.api.advice import Size
from app.http.auth import TokenCheck
from app.http.errors import ApiError, problems
from app.http.query import BaseQuery
from app.http.request import service_of
from app.http.routing import api_router
from app.model.grant import Grant
from app.services.config import write_table
from app.sizing.history import DEFAULT_CONFIDENCE

router = api_router("Advice", problems(429))


class TableQuery(BaseQuery):
    confidence: float = Field(DEFAULT_CONFIDENCE, ge=0.5, le=0.9999)
    min_memory_bytes: Size | None = Field(None, description="The least to advise, such as `2GB`")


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
