"""What was recently dropped, repaired, skipped or refused."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from app.http.auth import Admin
from app.http.context import service_of
from app.http.errors import problems
from app.http.query import Limit
from app.store import activity

router = APIRouter(prefix="/api/v1", tags=["Admin"], responses=problems())


class ListedProblem(BaseModel):
    seen_at: datetime
    source: str = Field(description="The way in, or an imported file's format")
    action: Literal["dropped", "repaired", "refused", "skipped"]
    field: str = Field(examples=["peakRss"])
    cause: str = Field(examples=["must be a number"])
    task: str | None
    run: str | None
    count: int = Field(description="Records of an import that had this problem; otherwise 1")
    import_id: str | None
    filename: str | None


class Problems(BaseModel):
    rows: list[ListedProblem]


@router.get("/problems", response_model=Problems)
async def list_problems(request: Request, grant: Admin, limit: Limit = 100) -> dict[str, Any]:
    """What was recently dropped, repaired, skipped or refused, and why."""
    async with service_of(request).database.reading() as connection:
        return {"rows": await activity.list_problems(connection, grant.workspace, limit)}
