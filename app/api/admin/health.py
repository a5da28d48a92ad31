"""Probes, Prometheus and the service's own state. All of them answer while Postgres is away."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.core import GaugeMetricFamily
from pydantic import BaseModel, Field

from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import RETRY_SOON, ApiError, problems
from app.services.gauges import exposition
from app.store import activity
from app.store.db import migrate
from app.store.db.database import DatabaseAway
from app.store.tokens import Scope
from app.support.version import VERSION

router = APIRouter(tags=["Operations"])


class Alive(BaseModel):
    status: Literal["ok"] = "ok"


class Ready(Alive):
    database: Literal["up", "down"]
    spooled_tasks: int


class State(BaseModel):
    version: str
    workspace: str
    scope: Scope
    database: Literal["up", "down"] = "down"
    schema_revision: str | None = None
    expected_revision: str
    spooled_tasks: int
    last_ingest: dict[str, datetime] = Field({}, description="When each source last sent anything")


@router.get("/healthz")
async def healthz() -> Alive:
    """The process is alive."""
    return Alive()


@router.get("/readyz", responses={status: problems()[status] for status in (400, 422, 503)})
async def readyz(request: Request, tokens: bool = False) -> Ready:
    """Tasks can be accepted: Postgres answers, or the spool has room.

    With `tokens=true`, a replica that has never had the tokens from Postgres is not ready either,
    so that a load balancer prefers those that have.
    """
    service = service_of(request)
    up, spool = service.database.writable, service.ingest.spool
    if spool.full and not up:
        raise ApiError(503, "The database is away and the spool is full.", headers=RETRY_SOON)
    if tokens and not up and not service.keyring.remembers:
        detail = "The database is away, and this replica has not yet had the tokens from it."
        raise ApiError(503, detail, headers=RETRY_SOON)
    return Ready(database="up" if up else "down", spooled_tasks=spool.tasks)


@router.get("/api/v1/status", responses=problems())
async def status(request: Request, grant: Reader) -> State:
    """The token's workspace, this replica's state, and the last data from each source."""
    service = service_of(request)
    state = State(
        version=VERSION,
        workspace=grant.workspace,
        scope=grant.scope,
        expected_revision=migrate.known_revisions()[0],
        spooled_tasks=service.ingest.spool.tasks,
    )
    with suppress(DatabaseAway):
        async with service.database.reading() as connection:
            state.schema_revision = await migrate.current_revision(connection)
            state.last_ingest = await activity.last_ingest(connection, grant.workspace)
        state.database = "up" if service.database.writable else "down"
    return state


@router.get("/metrics", response_class=PlainTextResponse, responses=problems())
async def metrics(request: Request, grant: Reader) -> Response:
    """The gauges of the token's workspace, and this replica's own counters."""
    service = service_of(request)
    spool = service.ingest.spool
    live = [
        GaugeMetricFamily(f"taskgauge_{name}", meaning, value)
        for name, meaning, value in (
            (
                "database_up",
                "Whether Postgres answers and takes writes.",
                service.database.writable,
            ),
            ("spool_tasks", "Task reports waiting in this replica's spool.", spool.tasks),
            ("spool_bytes", "Size of what waits in this replica's spool.", spool.bytes),
            ("spool_limit_bytes", "Size at which the spool is full.", spool.max_bytes),
        )
    ]
    text = exposition([*live, *service.counters.families(grant.workspace)])
    return PlainTextResponse(
        text + service.gauges.text(grant.workspace), media_type="text/plain; version=0.0.4"
    )
