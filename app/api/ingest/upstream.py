"""Passing one request on to Seqera Platform, and its answer back."""

from __future__ import annotations

import asyncio
import logging
from contextlib import aclosing
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
from fastapi import Request, Response

from app.http.errors import RETRY_SOON, ApiError, problem_response

log = logging.getLogger(__name__)

MAX_ANSWER_BYTES = 8 * 2**20
# Nextflow gives up after 60 s, and should hear why before that.
_PATIENCE_SECONDS = 55
# Not cookies, nor what a proxy in front of us added: those are about this service.
_SENT_ON = frozenset(
    b"authorization accept content-type content-encoding user-agent traceparent".split()
)
# These describe the connection to Platform, or Platform's host.
_NOT_RETURNED = frozenset(
    b"connection keep-alive transfer-encoding te trailer upgrade proxy-authenticate "
    b"content-length date alt-svc strict-transport-security".split()
)


@cache
def _client() -> httpx.AsyncClient:
    return httpx.AsyncClient(
        # Platform returns refreshed credentials as cookies. One user's must never be kept.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        limits=httpx.Limits(max_connections=500),
    )


async def forward(request: Request, url: str) -> Response:
    """Platform's answer, whatever its status, or a 502 or 504 that Nextflow will retry."""
    headers = [(name, value) for name, value in request.headers.raw if name in _SENT_ON]
    outgoing = httpx.Request(
        request.method,
        url,
        params=tuple(request.query_params.multi_items()),
        headers=headers,
        content=await request.body(),
        extensions={"timeout": httpx.Timeout(None, connect=10).as_dict()},
    )
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return await _exchange(outgoing)
    except (TimeoutError, httpx.TimeoutException):
        return _failure(504, "Seqera Platform did not answer the relay in time.")
    except httpx.HTTPError as error:
        # The text of some errors quotes a header, so only a failure to connect is spelt out.
        cause = error if isinstance(error, httpx.ConnectError) else type(error).__name__
        return _failure(502, f"The relay cannot reach Seqera Platform: {cause}.")


async def _exchange(outgoing: httpx.Request) -> Response:
    body = bytearray()
    async with aclosing(await _client().send(outgoing, stream=True)) as answer:
        async for chunk in answer.aiter_raw():
            body += chunk
            if len(body) > MAX_ANSWER_BYTES:
                return _failure(502, f"Platform's answer is larger than {MAX_ANSWER_BYTES} bytes.")
    response = Response(bytes(body), answer.status_code)
    headers = ((name.lower(), value) for name, value in answer.headers.raw)
    response.raw_headers += [header for header in headers if header[0] not in _NOT_RETURNED]
    return response


def _failure(status: int, detail: str) -> Response:
    log.warning(detail)
    return problem_response(ApiError(status, detail, headers=RETRY_SOON))
