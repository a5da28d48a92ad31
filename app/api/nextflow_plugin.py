"""The two routes of the plugin nf-taskgauge. It keeps what is refused, so these may answer 429."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from app.api.nextflow import Stored
from app.http.auth import AdviceReader, Writer
from app.http.errors import problems
from app.http.query import BaseQuery
from app.http.render import json_response
from app.http.request import (
    UNTIL_HANG_UP,
    accept,
    json_object,
    noting_refusals,
    read_body,
    service_of,
)
from app.model.task import MAX_TEXT
from app.services.histories import Job
from app.services.processes import ProcessAdvice, advise_process
from app.sizing.history import Question
from app.sources.nextflow.tower import SOURCE
from app.sources.nextflow_plugin import read_report

router = APIRouter(prefix="/api/v1/nextflow", tags=["Nextflow"], responses=problems(429))

_Name = Annotated[str, Field(min_length=1, max_length=MAX_TEXT, pattern=r"^[^\x00]*$")]
_TASK = {"status": "COMPLETED", "hash": "67/d7503b", "name": "ALIGN (s1)", "process": "ALIGN"}
_REPORT = {
    "workflow": {"sessionId": "e0ee7056", "runName": "happy_turing"},
    "tasks": [_TASK | {"peakRss": 152993792, "input_bytes": 8888944, "sizing": "memory,cpus"}],
    "ended": False,
}
_CONTENT = {"application/json": {"schema": {"type": "object"}, "example": _REPORT}}


class ProcessQuery(BaseQuery):
    pipeline: _Name = Field(examples=["example/demo"])
    recipe: _Name = Field(examples=["MAP:ALIGN"])
    requested_memory_bytes: int | None = Field(None, ge=0, le=2**53, description="Its own")
    requested_cpus: int | None = Field(None, ge=0, le=10**7, description="Its own")


@router.post(
    "/reports",
    response_model=Stored,
    responses=problems(400, 408, 413),
    openapi_extra={"requestBody": {"required": True, "content": _CONTENT}},
)
async def post_plugin_report(request: Request, grant: Writer) -> Response:
    """Store a run and some of its tasks. A bad value is dropped, and listed among the problems."""
    async with noting_refusals(request, grant.workspace, SOURCE):
        batch = await read_body(
            request, lambda body: read_report(json_object(body), grant.workspace)
        )
    await accept(request, batch)
    return json_response({"status": "OK"})


@router.get("/advice", dependencies=[UNTIL_HANG_UP])
async def get_process_advice(
    request: Request, grant: AdviceReader, query: Annotated[ProcessQuery, Query()]
) -> ProcessAdvice:
    """A process's step table, and how earlier cuts turned out. A new process gets an empty one."""
    question = Question(
        requested_memory_bytes=query.requested_memory_bytes, requested_cpus=query.requested_cpus
    )
    job = Job(query.recipe, question, query.pipeline)
    return await advise_process(service_of(request).advice, job, grant)
