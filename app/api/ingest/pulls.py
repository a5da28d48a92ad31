"""The routes that `taskgauge pull seqera` calls. Platform's token never comes here."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import BaseModel, Field

from app.http.auth import Writer
from app.http.context import service_of
from app.http.errors import problems
from app.http.request_body import accept, json_object, noting_refusals, read_body
from app.model.pulls import Checkpoint
from app.services import pulls
from app.sources.nextflow import seqera

router = APIRouter(prefix="/api/v1/pulls/seqera", tags=["Pulls"], responses=problems(408, 413))

Origin = Annotated[
    str,
    Path(pattern=r"^[a-z0-9]{1,64}$", description="Stands for an API and one of its workspaces"),
]
_EXAMPLE = {
    "workflow": {"id": "4Bi5xBK6E2Nbhj", "runName": "happy_turing", "sessionId": "e0ee7056"},
    "labels": [{"name": "team", "value": "genomics"}],
    "tasks": [{"taskId": 1, "status": "COMPLETED", "hash": "67/d7503b", "name": "ALIGN (a)"}],
}
_CONTENT = {"application/json": {"schema": {"type": "object"}, "example": _EXAMPLE}}


class StoredPage(BaseModel):
    tasks: int
    new: int | None = Field(description="Tasks not seen before; null if they wait in the spool")
    problems: int = Field(description="Values and tasks left out; see `/api/v1/problems`")


@router.post("/tasks", openapi_extra={"requestBody": {"required": True, "content": _CONTENT}})
async def store_pulled_page(request: Request, grant: Writer) -> StoredPage:
    """Store a run of Seqera Platform with its labels and up to 1,000 of its tasks."""
    async with noting_refusals(request, grant.workspace, seqera.SOURCE):
        page = await read_body(request, json_object)
        batch = await pulls.read_page(service_of(request).database, grant.workspace, page)
    written = await accept(request, batch)
    new = None if written is None else len(written.new)
    return StoredPage(tasks=len(batch.tasks), new=new, problems=len(batch.problems))


@router.get("/checkpoints/{origin}")
async def get_pull_checkpoint(request: Request, grant: Writer, origin: Origin) -> Checkpoint:
    """How far the pulls have come. Before the first one it is empty."""
    return await pulls.find_checkpoint(service_of(request).database, grant, origin)


@router.put("/checkpoints/{origin}")
async def put_pull_checkpoint(
    request: Request, grant: Writer, origin: Origin, checkpoint: Checkpoint
) -> Checkpoint:
    """Keep how far a pull has come."""
    await pulls.save_checkpoint(service_of(request).database, grant, origin, checkpoint)
    return checkpoint
