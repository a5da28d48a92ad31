"""Tasks from anything that can POST."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from app.api.ingest.task_schema import EXAMPLE, reference
from app.http.auth import Writer
from app.http.errors import MAX_LISTED_FAULTS, Fault, invalid, problems
from app.http.render import json_response
from app.http.request_body import accept, noting_refusals, read_body
from app.model.batch import Batch, Problem
from app.sources.common.decoding import MAX_TASKS
from app.sources.native import read_posted

router = APIRouter(prefix="/api/v1", tags=["Tasks"])

_SOURCE = "api"
_ARRAY = {"type": "array", "items": reference("PostedTask"), "maxItems": MAX_TASKS}
_CONTENT = {"schema": {"anyOf": [reference("PostedTask"), _ARRAY]}, "example": EXAMPLE}


class Accepted(BaseModel):
    accepted: int = Field(description="Tasks that are now stored durably", examples=[1])
    rejected: int = Field(description="Items left out, which takes `partial=true`", examples=[0])
    new: int | None = Field(description="Tasks not seen before; null while `spooled`")
    spooled: bool = Field(description="Postgres is away or slow, so they will show up later")
    ids: list[str] = Field(examples=[["job-283"]])
    errors: list[Fault]
    warnings: list[Fault] = Field(description="Unknown fields, each at its first item")


@router.post(
    "/tasks",
    response_model=Accepted,
    responses=problems(408, 413),
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": _CONTENT}}},
)
async def post_tasks(request: Request, grant: Writer, partial: bool = False) -> Response:
    """Store an object, an array or NDJSON, gzipped or not, whatever the content type says.

    One bad value refuses the whole request, unless `partial=true` keeps the good items.
    """
    async with noting_refusals(request, grant.workspace, _SOURCE):
        tasks, faults, warnings = await read_body(request, read_posted)
        errors = [fault._asdict() for fault in faults]
        if errors and not partial:
            raise invalid(errors, " Nothing was stored.")
    bad = {fault.item for fault in faults}
    items = [item for item in range(len(tasks) + len(bad)) if item not in bad]
    refused = {Problem(fault.field, fault.cause, "refused") for fault in faults}
    batch = Batch(workspace=grant.workspace, source=_SOURCE, tasks=tasks, problems=[*refused])
    written = await accept(request, batch)
    if written and written.refused:
        errors += (
            {"item": item, "field": "id", "cause": written.refused[task.id]}
            for item, task in zip(items, tasks, strict=True)
            if task.id in written.refused
        )
        tasks = [task for task in tasks if task.id not in written.refused]
    return json_response(
        {
            "accepted": len(tasks),
            "rejected": len({error["item"] for error in errors}),
            "new": None if written is None else len(written.new),
            "spooled": written is None,
            "ids": [task.id for task in tasks],
            "errors": errors[:MAX_LISTED_FAULTS],
            "warnings": [warning._asdict() for warning in warnings],
        }
    )
