"""Nextflow's calls, passed on to Seqera Platform and recorded on the way."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Depends, Path, Request, Response

from app.http.auth import authorize, presented_token
from app.http.context import service_of
from app.http.errors import RETRY_SOON, ApiError, problem_response, problems
from app.http.request_body import accept, json_object, noting_refusals, read_body
from app.model.batch import Batch
from app.model.pulls import PLATFORM_ID
from app.services.relay import NoAnswer, read_create
from app.sources.nextflow import tower

log = logging.getLogger(__name__)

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
        """Platform's answer, or a 502 or 504 that Nextflow will retry."""
        request = self.request
        url = f"{self.upstream_url}/{path}?{request.query_params}".removesuffix("?")
        try:
            answer = await service_of(request).relay.forward(
                request.method, url, request.headers.raw, await request.body()
            )
        except NoAnswer as error:
            log.warning(error.args[1])
            return problem_response(ApiError(*error.args, headers=RETRY_SOON))
        response = Response(answer.body, answer.status)
        response.raw_headers += answer.headers
        return response

    async def record(self, read: Callable[[dict[str, Any]], Batch]) -> None:
        await service_of(self.request).relay.keep_copy(self._store(read))

    async def _store(self, read: Callable[[dict[str, Any]], Batch]) -> None:
        async with noting_refusals(self.request, self.workspace, tower.SOURCE):
            batch = await read_body(self.request, lambda body: read(json_object(body)))
        await accept(self.request, batch)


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
PlatformId = Annotated[str, Path(pattern=PLATFORM_ID, description="Platform's id")]
Call = Literal["begin", "progress", "heartbeat", "complete"]


@router.post("/trace/create", openapi_extra=_BODY)
async def relay_create(relay: Relay, workspaceId: str | None = None) -> Response:
    """Start a run. It is recorded under the id that Platform gives it."""
    answer = await relay.forward("trace/create")
    if 200 <= answer.status_code < 300:
        created = bytes(answer.body)
        await relay.record(lambda body: read_create(body, relay.workspace, workspaceId, created))
    return answer


@router.put("/trace/{id}/{call}", openapi_extra=_BODY)
async def relay_report(relay: Relay, id: PlatformId, call: Call) -> Response:
    """Report on a run. A copy is kept unless Platform denies the caller or the run."""
    answer = await relay.forward(f"trace/{id}/{call}")
    if answer.status_code not in (401, 403, 404):
        final = call == "complete"
        await relay.record(lambda body: tower.read_report(body, relay.workspace, id, final=final))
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
