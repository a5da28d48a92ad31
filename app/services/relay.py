"""Passing Nextflow's calls on to Seqera Platform, and keeping a copy of what they report."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Iterable
from contextlib import aclosing
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, NamedTuple

import httpx

from app.model.batch import Batch
from app.sources.common.decoding import BadInput, decode_json, gunzip
from app.sources.common.fields import clean_text
from app.sources.nextflow import tower

log = logging.getLogger(__name__)

MAX_ANSWER_BYTES = 8 * 2**20
# Nextflow gives up after 60 s, and should hear why before that.
_TIMEOUT_SECONDS = 55
# The longest that storing the copy delays an answer. After that it goes on in the background.
_COPY_SECONDS = 1.5
# Not cookies, nor what a proxy in front of us added: those are about this service.
_FORWARDED = b"authorization accept content-type content-encoding user-agent traceparent".split()
# These describe the connection to Platform, or Platform's host.
_NOT_RETURNED = frozenset(
    b"connection keep-alive transfer-encoding te trailer upgrade proxy-authenticate "
    b"content-length date alt-svc strict-transport-security".split()
)

Headers = Iterable[tuple[bytes, bytes]]


class Answer(NamedTuple):
    status: int
    headers: Headers
    body: bytes


class NoAnswer(Exception):
    """Platform gave no usable answer. The arguments are 502 or 504, and the cause."""


class Relay:
    def __init__(self) -> None:
        self._copies: set[asyncio.Task[None]] = set()

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        # Platform returns refreshed credentials as cookies. One user's must never be kept.
        cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        return httpx.AsyncClient(cookies=cookies, limits=httpx.Limits(max_connections=500))

    async def forward(self, method: str, url: str, headers: Headers, body: bytes) -> Answer:
        """Platform's answer, whatever its status."""
        headers = [(name, value) for name, value in headers if name in _FORWARDED]
        limits = {"timeout": httpx.Timeout(None, connect=10).as_dict()}
        request = httpx.Request(method, url, headers=headers, content=body, extensions=limits)
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return await self._send(request)
        except (TimeoutError, httpx.TimeoutException):
            raise NoAnswer(504, "Seqera Platform did not answer the relay in time.") from None
        except httpx.HTTPError as error:
            # The text of some errors quotes a header, so only a failure to connect is spelt out.
            cause = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            raise NoAnswer(502, f"The relay cannot reach Seqera Platform: {cause}.") from None

    async def keep_copy(self, storing: Awaitable[object]) -> None:
        """Never raises and waits only briefly, so that it cannot change what Platform said."""

        async def store() -> None:
            try:
                await storing
            except Exception as error:
                log.error("A relayed call was not recorded: %s", type(error).__name__)

        self._copies.add(copy := asyncio.create_task(store()))
        copy.add_done_callback(self._copies.discard)
        await asyncio.wait([copy], timeout=_COPY_SECONDS)

    async def _send(self, request: httpx.Request) -> Answer:
        body = bytearray()
        async with aclosing(await self._client.send(request, stream=True)) as response:
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    cause = f"Platform's answer is larger than {MAX_ANSWER_BYTES} bytes."
                    raise NoAnswer(502, cause)
        headers = [
            (k.lower(), v) for k, v in response.headers.raw if k.lower() not in _NOT_RETURNED
        ]
        return Answer(response.status_code, headers, bytes(body))


def read_create(body: dict[str, Any], workspace: str, label: str | None, answer: bytes) -> Batch:
    """A new run, under the id that Platform's answer gives it."""
    batch = tower.read_create(body, workspace, label)
    match decode_json(gunzip(answer, MAX_ANSWER_BYTES)):
        case {"workflowId": str(id)} if id:
            batch.runs[0].id = clean_text("workflowId", id, batch.problems)
            return batch
    raise BadInput("Platform's answer to `create` has no workflowId.")
