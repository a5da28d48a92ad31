"""Nextflow's plugin, `-with-tower` and `-with-weblog`, and runs pulled from Seqera Platform.

A refusal can abort a pipeline that has no plugin, so few are made.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Path, Query, Request, Response
from pydantic import BaseModel, Field

from app.http.auth import AdviceReader, Writer
from app.http.errors import problems
from app.http.query import BaseQuery
from app.http.render import json_response
from app.http.request import (
    accept,
    base_url,
    json_object,
    noting_refusals,
    read_body,
    service_of,
)
from app.http.routing import api_router
from app.model.batch import Batch
from app.model.imports import Checkpoint
from app.model.task import MAX_TEXT
from app.services import pulls
from app.services.pipelines import ProcessAdvice, advise_process
from app.sizing.history import Question
from app.sizing.lookup import Job
from app.sources.native import read_plugin_report
from app.sources.nextflow import seqera, tower

_RESPONSES = problems(408, 413, 429)
tower_router = api_router("Nextflow", _RESPONSES, prefix="/trace")
weblog_router = api_router("Nextflow", _RESPONSES, prefix="")

WorkflowId = Annotated[str, Path(description="The id that `create` gave")]
_WORKFLOW = {"runName": "happy_turing", "manifest": {"name": "example/demo", "version": "1.0"}}
_TASK = {"taskId": 1, "status": "COMPLETED", "hash": "67/d7503b", "name": "ALIGN (bytes=4000000)"}
_TASK |= {"process": "ALIGN", "peakRss": 152993792, "realtime": 5400}


class Started(BaseModel):
    workflowId: str = Field(examples=["q3v7xk2m5n4p6r2s"])
    watchUrl: str = Field(examples=["http://localhost:8000/runs/q3v7xk2m5n4p6r2s"])


class Stored(BaseModel):
    status: str = "OK"


def _takes(example: dict[str, Any]) -> dict[str, Any]:
    """Any object is taken, so the schema is that open and the example does the explaining."""
    content = {"application/json": {"schema": {"type": "object"}, "example": example}}
    return {"requestBody": {"required": True, "content": content}}


async def _receive(
    request: Request, source: str, read: Callable[[dict[str, Any]], Batch], *, running: bool = True
) -> Batch:
    """A token that is past its volume starts no run, but those that are running go on."""
    async with noting_refusals(request, request.state.grant.workspace, source):
        batch = await read_body(request, lambda body: read(json_object(body)))
        await accept(request, batch, overdraw=running)
    return batch


async def _report(request: Request, workspace: str, run: str, *, final: bool = False) -> Batch:
    def read(body: dict[str, Any]) -> Batch:
        return tower.read_report(body, workspace, run, final=final)

    return await _receive(request, tower.SOURCE, read)


def _started(request: Request, batch: Batch) -> Started:
    id = batch.runs[0].id
    return Started(workflowId=id, watchUrl=f"{base_url(request)}/runs/{id}")


def _stored() -> Response:
    return json_response({"status": "OK"})


@tower_router.post(
    "/create", openapi_extra=_takes({"sessionId": "e0ee7056", "runName": "happy_turing"})
)
async def create(request: Request, grant: Writer, workspaceId: str | None = None) -> Started:
    """Start a run. `workspaceId` is kept as a label; the token picks the workspace."""

    def read(body: dict[str, Any]) -> Batch:
        return tower.read_create(body, grant.workspace, workspaceId)

    return _started(request, await _receive(request, tower.SOURCE, read, running=False))


@tower_router.put("/{id}/begin", openapi_extra=_takes({"workflow": _WORKFLOW}))
async def begin(request: Request, grant: Writer, id: WorkflowId) -> Started:
    """Describe the run. Its parameters, command line and config are never kept."""
    return _started(request, await _report(request, grant.workspace, id))


@tower_router.put("/{id}/progress", response_model=Stored, openapi_extra=_takes({"tasks": [_TASK]}))
async def progress(request: Request, grant: Writer, id: WorkflowId) -> Response:
    """Report tasks. A bad value is dropped and listed under `/api/v1/problems`."""
    await _report(request, grant.workspace, id)
    return _stored()


@tower_router.put(
    "/{id}/heartbeat", response_model=Stored, openapi_extra=_takes({"progress": {"running": 1}})
)
async def heartbeat(request: Request, grant: Writer, id: WorkflowId) -> Response:
    """Show that the run is alive. A silent run and its open tasks become `lost`."""
    await _report(request, grant.workspace, id)
    return _stored()


@tower_router.put(
    "/{id}/complete",
    response_model=Stored,
    openapi_extra=_takes({"workflow": _WORKFLOW | {"success": True}}),
)
async def complete(request: Request, grant: Writer, id: WorkflowId) -> Response:
    """End the run."""
    await _report(request, grant.workspace, id, final=True)
    return _stored()


@weblog_router.post(
    "/weblog",
    response_model=Stored,
    openapi_extra=_takes({"runId": "e0ee7056", "runName": "happy_turing", "event": "started"}),
)
async def weblog_event(request: Request, grant: Writer) -> Response:
    """Take one `-with-weblog` event."""
    workspace = grant.workspace
    await _receive(request, tower.WEBLOG_SOURCE, lambda b: tower.read_weblog_event(b, workspace))
    return _stored()


# For `taskgauge pull seqera`. Platform's own token never comes here.
pull_router = api_router("Pulls", problems(408, 413, 429), prefix="/api/v1/pulls/seqera")

Origin = Annotated[
    str,
    Path(pattern=r"^[a-z0-9]{1,64}$", description="Stands for an API and one of its workspaces"),
]
_PULLED_PAGE = {
    "workflow": {"id": "4Bi5xBK6E2Nbhj", "runName": "happy_turing", "sessionId": "e0ee7056"},
    "labels": [{"name": "team", "value": "genomics"}],
    "tasks": [{"taskId": 1, "status": "COMPLETED", "hash": "67/d7503b", "name": "ALIGN (a)"}],
}


class StoredPage(BaseModel):
    tasks: int
    new: int | None = Field(description="Tasks not seen before; null if they wait in the spool")
    problems: int = Field(description="Values and tasks left out; see `/api/v1/problems`")


@pull_router.post("/tasks", openapi_extra=_takes(_PULLED_PAGE))
async def store_pulled_page(request: Request, grant: Writer) -> StoredPage:
    """Store a run of Seqera Platform with its labels and up to 1,000 of its tasks."""
    async with noting_refusals(request, grant.workspace, seqera.SOURCE):
        page = await read_body(request, json_object)
        batch = await pulls.read_page(service_of(request).database, grant.workspace, page)
    written = await accept(request, batch)
    new = None if written is None else len(written.new)
    return StoredPage(tasks=len(batch.tasks), new=new, problems=len(batch.problems))


@pull_router.get("/checkpoints/{origin}")
async def get_pull_checkpoint(request: Request, grant: Writer, origin: Origin) -> Checkpoint:
    """How far the pulls have come. Before the first one it is empty."""
    return await pulls.find_checkpoint(service_of(request).database, grant, origin)


@pull_router.put("/checkpoints/{origin}")
async def put_pull_checkpoint(
    request: Request, grant: Writer, origin: Origin, checkpoint: Checkpoint
) -> Checkpoint:
    """Keep how far a pull has come."""
    await pulls.save_checkpoint(service_of(request).database, grant, origin, checkpoint)
    return checkpoint


plugin_router = api_router("Nextflow", problems(429), prefix="/api/v1/nextflow")

_Name = Annotated[str, Field(min_length=1, max_length=MAX_TEXT, pattern=r"^[^\x00]*$")]
_SIZED = {"status": "COMPLETED", "hash": "67/d7503b", "name": "ALIGN (s1)", "process": "ALIGN"}
_REPORT = {
    "workflow": {"sessionId": "e0ee7056", "runName": "happy_turing"},
    "tasks": [_SIZED | {"peakRss": 152993792, "input_bytes": 8888944, "sizing": "memory,cpus"}],
    "ended": False,
}


class ProcessQuery(BaseQuery):
    pipeline: _Name = Field(examples=["example/demo"])
    recipe: _Name = Field(examples=["MAP:ALIGN"])
    requested_memory_bytes: int | None = Field(None, ge=0, le=2**53, description="Its own")
    requested_cpus: int | None = Field(None, ge=0, le=10**7, description="Its own")


@plugin_router.post(
    "/reports",
    response_model=Stored,
    responses=problems(400, 408, 413),
    openapi_extra=_takes(_REPORT),
)
async def post_plugin_report(request: Request, grant: Writer) -> Response:
    """Store a run and some of its tasks. A bad value is dropped, and listed among the problems."""
    async with noting_refusals(request, grant.workspace, tower.SOURCE):
        batch = await read_body(
            request, lambda body: read_plugin_report(json_object(body), grant.workspace)
        )
    await accept(request, batch)
    return _stored()


@plugin_router.get("/advice")
async def get_process_advice(
    request: Request, grant: AdviceReader, query: Annotated[ProcessQuery, Query()]
) -> ProcessAdvice:
    """A process's step table, and how earlier cuts turned out. A new process gets an empty one."""
    question = Question(
        requested_memory_bytes=query.requested_memory_bytes, requested_cpus=query.requested_cpus
    )
    job = Job(query.recipe, question, query.pipeline)
    return await advise_process(service_of(request).advice, grant, job)
