"""Nextflow's calls, passed on to Seqera Platform and recorded on the way."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Depends, Path, Request, Response

from app.api.ingest.upstream import MAX_ANSWER_BYTES, forward
from app.http.auth import authorize, presented_token
from app.http.context import service_of
from app.http.errors import ApiError, problems
from app.http.request_body import accept, json_object, noting_refusals, read_body
from app.model.batch import Batch
from app.sources.common.decoding import BadInput, gunzip
from app.sources.common.fields import clean_text
from app.sources.nextflow import tower

log = logging.getLogger(__name__)

# The longest that storing the copy holds an answer up. After that it goes on by itself.
_COPY_SECONDS = 1.5
_copying: set[asyncio.Task[None]] = set()

_PLATFORMS = {"content": {"*/*": {"schema": {}}}, "description": "Platform's answer, unchanged"}
_BODY = {"requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}}}

router = APIRouter(
    prefix="/relay/{token}",
    tags=["Relay"],
    default_response_class=Response,
    responses=problems(404, 408, 413) | {200: _PLATFORMS, "default": _PLATFORMS},
)


class _Relay(NamedTuple):
    request: Request
    upstream_url: str
    workspace: str

    async def forward(self, path: str) -> Response:
        return await forward(self.request, f"{self.upstream_url}/{path}")

    async def record(self, read: Callable[[dict[str, Any]], Batch]) -> None:
        """Never raises, so that nothing here can change what Platform said."""
        copy = asyncio.create_task(self._store(read))
        _copying.add(copy)
        copy.add_done_callback(_copying.discard)
        await asyncio.wait([copy], timeout=_COPY_SECONDS)

    async def _store(self, read: Callable[[dict[str, Any]], Batch]) -> None:
        try:
            async with noting_refusals(self.request, self.workspace, tower.SOURCE):
                batch = await read_body(self.request, lambda body: read(json_object(body)))
            await accept(self.request, batch)
        except Exception as error:
            log.error("A relayed call was not recorded: %s", type(error).__name__)


async def _open_relay(
    request: Request,
    token: Annotated[str, Path(max_length=512, description="A write token of this service")],
) -> _Relay:
    upstream_url = service_of(request).settings.relay_upstream_url
    if upstream_url is None:
        raise ApiError(404, "The relay is off. An admin sets TASKGAUGE_RELAY_UPSTREAM_URL.")
    grant = await authorize(request, token, "write")
    if presented_token(request) == token:
        detail = "With the relay, tower.accessToken must be your Seqera Platform token."
        raise ApiError(403, f"{detail} The taskgauge token belongs only in the endpoint.")
    return _Relay(request, upstream_url, grant.workspace)


Relay = Annotated[_Relay, Depends(_open_relay)]
# It becomes a part of Platform's URL, so it may hold no dot, slash or escape.
PlatformId = Annotated[str, Path(pattern=r"^[A-Za-z0-9_-]{1,64}$", description="Platform's id")]
Call = Literal["begin", "progress", "heartbeat", "complete"]


@router.post("/trace/create", openapi_extra=_BODY)
async def relay_create(relay: Relay, workspaceId: str | None = None) -> Response:
    """Start a run. It is recorded under the id that Platform gives it."""
    answer = await relay.forward("trace/create")

    def read(body: dict[str, Any]) -> Batch:
        batch = tower.read_create(body, relay.workspace, workspaceId)
        id = json_object(gunzip(bytes(answer.body), MAX_ANSWER_BYTES)).get("workflowId")
        if not (isinstance(id, str) and id):
            raise BadInput("Platform's answer to `create` has no workflowId.")
        batch.runs[0].id = clean_text("workflowId", id, batch.problems)
        return batch

    if 200 <= answer.status_code < 300:
        await relay.record(read)
    return answer


@router.put("/trace/{id}/{call}", openapi_extra=_BODY)
async def relay_report(relay: Relay, id: PlatformId, call: Call) -> Response:
    """Report on a run. A copy is kept unless Platform denies the caller or the run."""
    answer = await relay.forward(f"trace/{id}/{call}")

    def read(body: dict[str, Any]) -> Batch:
        return tower.read_report(body, relay.workspace, id, final=call == "complete")

    if answer.status_code not in (401, 403, 404):
        await relay.record(read)
    return answer


@router.post("/license/token/", openapi_extra=_BODY)
async def relay_licence(relay: Relay) -> Response:
    """Fusion's licence. Not recorded."""
    return await relay.forward("license/token/")


@router.post("/oauth/access_token")
async def relay_refresh(relay: Relay) -> Response:
    """Renew the user's credentials. Not recorded."""
    return await relay.forward("oauth/access_token")


@router.patch("/workflow/{id}", openapi_extra=_BODY)
async def relay_workflow(relay: Relay, id: PlatformId) -> Response:
    """Sent once by Seqera's own executor. Not recorded."""
    return await relay.forward(f"workflow/{id}")
