"""The task in the OpenAPI document, derived from the record so that the two cannot differ."""

from __future__ import annotations

from typing import Any

import msgspec

from app.model.task import GPU_FIELDS, Rank, Task
from app.sources.native import PLAIN_FIELDS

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
