"""What routes take from a request: the service, its address, and a body to store."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ConfigDict, field_validator
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.http.errors import as_api_error
from app.model.batch import Batch, Problem
from app.services.errors import RateLimited
from app.services.service import Service
from app.sources.common.decoding import BadInput, decode_json
from app.store.spool import SpoolFull
from app.store.write.writer import Written


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def base_url(request: Request) -> str:
    """Where users reach this service, with no final slash."""
    return service_of(request).settings.public_url or str(request.base_url).rstrip("/")


@asynccontextmanager
async def until_hang_up(request: Request) -> AsyncIterator[None]:
    """Cancel the work if the caller goes. Any body must have been read."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        stop.reschedule(0)

    try:
        async with asyncio.timeout(None) as stop:
            watcher = asyncio.create_task(watch())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if stop.expired():
            raise ClientDisconnect from None
        raise


T = TypeVar("T")


async def read_body(request: Request, reader: Callable[[bytes], T]) -> T:
    return await service_of(request).ingest.parse(await request.body(), reader)


def json_object(body: bytes) -> dict[str, Any]:
    value = decode_json(body)
    if not isinstance(value, dict):
        raise BadInput("The body must be one JSON object.")
    return value


async def accept(request: Request, batch: Batch, *, overdraw: bool = False) -> Written | None:
    """Store a batch durably, as sent by the request's token. None means that it is spooled."""
    service, grant = service_of(request), request.state.grant
    service.job_limits.count_stored(grant, batch.runs, batch.tasks, overdraw=overdraw)
    return await service.ingest.submit(batch, grant)


@asynccontextmanager
async def noting_refusals(
    request: Request, workspace: str, source: str, filename: str | None = None
) -> AsyncIterator[None]:
    """Unattended senders do not read replies, so an admin must be able to see what was refused."""
    try:
        yield
    except (BadInput, HTTPException, RateLimited) as error:
        refusal = as_api_error(error)
        faults = getattr(refusal, "errors", None) or [{"field": "", "cause": refusal.detail}]
        named = f"(in {filename}) " if filename and filename not in refusal.detail else ""
        found = {Problem(fault["field"], named + fault["cause"], "refused") for fault in faults}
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
