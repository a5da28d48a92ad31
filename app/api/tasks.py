"""Tasks from anything that can POST, and their schema, which is derived from the record."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from app.http.auth import Writer
from app.http.errors import MAX_LISTED_FAULTS, Fault, invalid, problems
from app.http.render import json_response
from app.http.request import accept, noting_refusals, read_body
from app.http.routing import api_router
from app.model.batch import Batch, Problem
from app.model.task import GPU_FIELDS, Rank, Task
from app.sources.common.decoding import MAX_TASKS
from app.sources.native import PLAIN_FIELDS, read_posted

router = api_router("Tasks")


EXAMPLE = {
    "id": "job-283",
    "recipe": "-a velvet",
    "status": "succeeded",
    "input_bytes": 8888944,
    "input_bases": 5000030,
    "input_format": "fasta",
    "peak_memory_bytes": 152993792,
    "requested_memory_bytes": 25769803776,
    "runtime_seconds": 5.4,
    "finished_at": "2026-12-01T10:00:00Z",
    "labels": {"lab": "soil"},
    "gpuMetrics": {"name": "Tesla T4", "mem": 15360, "peak_mem_used": 11388, "pct": 75},
}


def reference(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


def task_schemas() -> dict[str, Any]:
    fields = msgspec.json.schema_components([Task])[1]["Task"]["properties"]
    for schema in fields.values():
        schema.pop("default", None)
    null = {"type": "null"}
    shared = {name: schema for name, schema in fields.items() if name in PLAIN_FIELDS}
    shared["resource_allocation"] = {"type": ["object", "null"]}
    shared["gpuMetrics"] = {"anyOf": [reference("GpuMetrics"), null]}
    rank = {"enum": [rank.name.lower() for rank in Rank]}
    posted = shared | {"recipe": fields["id"], "rank": rank}
    posted["ranks"] = {"type": "object", "additionalProperties": rank}
    listed = shared | {"received_at": {"type": "string", "format": "date-time"}}
    listed |= {name: {"type": ["string", "null"]} for name in ("import_id", "sent_by", "part_of")}
    # A canonical form can be a little longer than the text that was sent.
    listed |= {name: {"type": ["string", "null"]} for name in ("recipe", "family")}
    return {
        "GpuMetrics": {
            "type": "object",
            "description": "As Fusion writes it: sizes in MiB, time in ms, the rest in percent.",
            "properties": {key: fields[name] for key, name in GPU_FIELDS.items()},
        },
        "PostedTask": {
            "type": "object",
            "description": "Tower's keys (`process`, `peakRss`, ...) are understood as well.",
            "properties": posted,
            "anyOf": [{"required": ["recipe"]}, {"required": ["process"]}],
            "examples": [EXAMPLE],
        },
        "ListedTask": {"type": "object", "properties": listed, "required": list(listed)},
    }


_SOURCE = "api"
_ARRAY = {"type": "array", "items": reference("PostedTask"), "maxItems": MAX_TASKS}
_CONTENT = {"schema": {"anyOf": [reference("PostedTask"), _ARRAY]}, "example": EXAMPLE}


class PostQuery(BaseModel):
    partial: bool = False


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
    responses=problems(408, 413, 429),
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": _CONTENT}}},
)
async def post_tasks(
    request: Request, grant: Writer, query: Annotated[PostQuery, Query()]
) -> Response:
    """Store an object, an array or NDJSON, gzipped or not, whatever the content type says.

    One bad value refuses the whole request, unless `partial=true` keeps the good items.
    """
    async with noting_refusals(request, grant.workspace, _SOURCE):
        tasks, faults, warnings = await read_body(request, read_posted)
        errors = [fault._asdict() for fault in faults]
        if errors and not query.partial:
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
