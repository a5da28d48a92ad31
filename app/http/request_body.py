"""The steps that every route for runners shares: read the body, store it, note a refusal."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ConfigDict, field_validator
from starlette.exceptions import HTTPException

from app.http.context import service_of
from app.http.errors import as_api_error
from app.model.batch import Batch, Problem
from app.sources.common.decoding import BadInput, decode_json, gunzip
from app.store.spool import SpoolFull
from app.store.write.writer import Written

T = TypeVar("T")

_INLINE_BYTES = 2**19
# One at a time, since a decoded body is many times the size of its text.
_large_bodies = ThreadPoolExecutor(1, thread_name_prefix="large-body")


async def read_body(request: Request, reader: Callable[[bytes], T]) -> T:
    """Give the body, with any gzip undone, to a reader. Large ones stay off the event loop."""
    body = await request.body()
    limit = service_of(request).settings.max_body_bytes
    try:
        text = gunzip(body, min(limit, _INLINE_BYTES))
    except BadInput:
        text = None
    if text is not None and len(text) <= _INLINE_BYTES:
        return reader(text)
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_large_bodies, lambda: reader(gunzip(body, limit)))


def json_object(body: bytes) -> dict[str, Any]:
    value = decode_json(body)
    if not isinstance(value, dict):
        raise BadInput("The body must be one JSON object.")
    return value


async def accept(request: Request, batch: Batch) -> Written | None:
    """Store a batch durably. None means that it waits in the spool."""
    service = service_of(request)
    written = await service.ingest.submit(batch)
    service.counters.count_batch(batch)
    return written


@asynccontextmanager
async def noting_refusals(request: Request, workspace: str, source: str) -> AsyncIterator[None]:
    """Unattended senders do not read replies, so an admin must be able to see what was refused."""
    try:
        yield
    except (BadInput, HTTPException) as error:
        refusal = as_api_error(error)
        faults = getattr(refusal, "errors", None) or [{"field": "", "cause": refusal.detail}]
        found = {Problem(fault["field"], fault["cause"], "refused") for fault in faults}
        with suppress(SpoolFull):
            await accept(request, Batch(workspace=workspace, source=source, problems=[*found]))
        raise


class Body(BaseModel):
    """A request body in which `true` is not 1, and a mistyped key is not ignored."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @field_validator("*", mode="before")
    @classmethod
    def _whole(cls, value: Any) -> Any:
        """R and pandas write whole numbers as 2e+09 and 5.0."""
        return int(value) if isinstance(value, float) and value.is_integer() else value
