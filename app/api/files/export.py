"""Tasks as NDJSON or CSV, in a form that an import restores."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import problems
from app.http.query import TaskQuery
from app.model.task import FIELDS, Rank
from app.model.wire import STORE_FIELDS, task_to_wire
from app.store import ranks
from app.store.read.lists import export_pages
from app.support.tabular import csv_lines

router = APIRouter()

NDJSON = "application/x-ndjson"
_COLUMNS = (
    *(name for name in FIELDS if not name.startswith("gpu_")),
    *("gpuMetrics", *STORE_FIELDS, "duplicate_of", "ranks"),
)
_TEXT = {"schema": {"type": "string"}}
_encoder = msgspec.json.Encoder()


class ExportQuery(TaskQuery):
    format: Literal["ndjson", "csv"] = "ndjson"


@router.get(
    "/export",
    response_class=Response,
    responses=problems() | {200: {"content": {NDJSON: _TEXT, "text/csv": _TEXT}}},
)
async def export_tasks(
    request: Request, grant: Reader, query: Annotated[ExportQuery, Query()]
) -> Response:
    """Stream tasks, oldest first. `ranks` says which values are rounded, inferred or measured."""
    pages = export_pages(service_of(request).database, query.filters(grant))
    first = await anext(pages)  # so that an outage is a 503 and not an empty file
    as_csv = query.format == "csv"

    async def body() -> AsyncIterator[bytes]:
        spell = _as_csv if as_csv else _as_ndjson
        yield (csv_lines([_COLUMNS]).encode() if as_csv else b"") + spell(first)
        async for page in pages:
            yield spell(page)

    return StreamingResponse(body(), media_type="text/csv" if as_csv else NDJSON)


def _exported(row: Mapping[str, Any]) -> dict[str, Any]:
    others = {slot: r.name.lower() for slot, r in ranks.unpack(row).items() if r != Rank.EXACT}
    return task_to_wire(row) | {"duplicate_of": row["duplicate_of"], "ranks": others or None}


def _as_ndjson(rows: Sequence[Any]) -> bytes:
    return _encoder.encode_lines(map(_exported, rows))


def _as_csv(rows: Sequence[Any]) -> bytes:
    def cell(value: Any) -> Any:
        return _encoder.encode(value).decode() if isinstance(value, dict) else value

    tasks = map(_exported, rows)
    return csv_lines([cell(task[name]) for name in _COLUMNS] for task in tasks).encode()
