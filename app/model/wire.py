"""A stored task as it is listed. `app.sources.native` reads the same shape back."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from app.model.task import FIELDS, GPU_FIELDS

# Listed with a task's fields, but set by the store.
STORE_FIELDS = ("received_at", "import_id", "sent_by", "part_of")
_PLAIN = (*(name for name in FIELDS if not name.startswith("gpu_")), *STORE_FIELDS)


def task_to_wire(row: Mapping[str, Any]) -> dict[str, Any]:
    """Every key is always there, with null for unknown. Only `gpuMetrics` leaves keys out."""
    task = {name: row[name] for name in _PLAIN}
    task["resource_allocation"] = _decoded(row["resource_allocation"]) or None
    measured = {key: row[name] for key, name in GPU_FIELDS.items() if row[name] is not None}
    task["gpuMetrics"] = measured | _decoded(row["gpu_extra"]) or None
    return task


def _decoded(pairs: dict[str, str] | None) -> dict[str, Any]:
    return {key: json.loads(text) for key, text in (pairs or {}).items()}
