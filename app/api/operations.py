"""Probes, metrics, this replica's state and the agent's file. All answer while Postgres is away."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from app.agent.bundle import FILE_NAME, bundle
from app.http.auth import Reader, WorkspaceReader
from app.http.errors import RETRY_SOON, ApiError, problems
from app.http.request import service_of
from app.http.routing import api_router
from app.model.grant import Scope
from app.services.metrics import exposition
from app.support.version import VERSION

router = api_router("Operations", {}, prefix="")


class Alive(BaseModel):
    status: Literal["ok"] = "ok"


class Storage(BaseModel):
    database: Literal["up", "down"]
    storing: bool = Field(description="Whether the tasks that this replica accepts reach Postgres")
    storing_problem: str | None = Field(description="Why not")
    spooled_tasks: int
    oldest_spooled_seconds: float | None = Field(description="How long the oldest has waited")


class Ready(Storage, Alive):
    pass


class ServiceState(Storage):
    version: str
    workspace: str
    scope: Scope
    user: str | None = Field(description="The user to whom the token is bound")
    only_account: str | None = Field(description="The account whose work alone the token sees")
    expires_at: datetime | None = Field(description="When the token expires")
    schema_revision: str | None = None
    expected_revision: str
    spool_losses: list[str] = Field(description="What damage to the spool has cost")
    last_ingest: dict[str, datetime] = Field({}, description="When each source last sent anything")


@router.get("/healthz")
async def healthz() -> Alive:
    """The process is alive."""
    return Alive()


@router.get("/readyz", responses={status: problems()[status] for status in (400, 422, 503)})
async def readyz(request: Request, tokens: bool = False) -> Ready:
    """Tasks can be accepted: Postgres takes them, or the spool has room.

    With `tokens=true`, a replica that has never had the tokens from Postgres is not ready either,
    so that a load balancer prefers those that have.
    """
    health = service_of(request).health
    if reason := health.why_not_ready(need_tokens=tokens):
        raise ApiError(503, reason, headers=RETRY_SOON)
    return Ready(**health.storage())


@router.get("/api/v1/status", responses=problems())
async def status(request: Request, grant: Reader) -> ServiceState:
    """The token's workspace, this replica's state, and the last data from each source."""
    return ServiceState(**await service_of(request).health.status(grant))


@router.get("/metrics", response_class=PlainTextResponse, responses=problems())
async def metrics(request: Request, grant: WorkspaceReader) -> Response:
    """The gauges of the token's workspace, and this replica's own counters."""
    service = service_of(request)
    text = exposition([*service.health.metrics(), *service.counters.families(grant.workspace)])
    text += await service.gauges.text(grant.workspace)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")


@router.get(f"/{FILE_NAME}", response_class=PlainTextResponse)
def download_agent() -> str:
    """The agent as one file for Python 3.9 or newer. It holds no setting, and needs no token."""
    return bundle(VERSION)
