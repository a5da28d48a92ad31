"""What happens around every request: limits on its head and body, an id, a count and a log line."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import time
from contextlib import AsyncExitStack
from urllib.parse import quote

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.http.auth import TokenCheck
from app.http.errors import HANDLED, RETRY_SOON, ApiError, as_api_error, problem_response
from app.services.sharing import Turns
from app.settings import Settings
from app.support.logs import request_id

log = logging.getLogger("app.access")

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
# Calls that come every few seconds for ever. They are counted, but logged only if they fail.
_QUIET = frozenset(("/healthz", "/readyz", "/metrics", "/trace/{id}/progress"))
_SAFE_ID = re.compile(rb"[\w.-]{1,64}")
# A token that was put in a URL by mistake.
_SECRET_IN_PATH = re.compile(r"tg_[^/]+")
# The slowest average pace at which a body may arrive.
_MIN_BYTES_PER_SECOND = 10_000
# Bodies up to this size have room of their own, so that large ones cannot crowd out runners.
_SMALL_BODY = 2**20
_SMALL_BODIES_AT_ONCE = 64
_TINY_BODY = 2**14
_LARGE_BODIES_AT_ONCE = 2
_IMPORTS = "/api/v1/imports"
# For bodies that FastAPI parses, on the event loop and into objects of 30 times their size.
_PARSED_BODY = 2**18
_BATCH_OF_QUESTIONS = "/api/v1/recommendations"
_QUESTIONS_BODY = 2**21
_LARGER_PARSED_BODIES = {_BATCH_OF_QUESTIONS: _QUESTIONS_BODY}


class Observe:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = time.perf_counter()
        given = dict(scope["headers"]).get(b"x-request-id", b"")
        id = given if _SAFE_ID.fullmatch(given) else os.urandom(8).hex().encode()
        request_id.set(id.decode())
        status = 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = [(b"x-request-id", id), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception:
            log.exception("The request failed")
            if not status:
                detail = f"Something went wrong on our side. The log has it as {id.decode()}."
                await problem_response(ApiError(500, detail))(scope, receive, send_with_id)
        finally:
            _record(scope, status, time.perf_counter() - began)


def _record(scope: Scope, status: int, seconds: float) -> None:
    route = getattr(scope.get("route"), "path", "other")
    method = scope["method"] if scope["method"] in _METHODS else "OTHER"
    scope["app"].state.service.counters.count_request(route, method, status, seconds)
    level = logging.DEBUG if route in _QUIET and status < 400 else logging.INFO
    if log.isEnabledFor(level):
        # No query string: filters name people and samples, and a token may be among them.
        path = quote(_SECRET_IN_PATH.sub("***", scope["path"])[:200], safe="/*")
        fields = {"method": method, "path": path, "status": status, "ms": round(seconds * 1000, 1)}
        log.log(level, "request", extra={"fields": fields})


class Guard:
    """Checks the token before a body is read, and bounds the size, pace and number of bodies.

    FastAPI would parse the body first. So this happens on the first read, when the route is known.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings
        self._small_bytes = self._large_bytes = 0
        self._batch_turns = Turns(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if b"%00" in scope["query_string"] or "\x00" in scope["path"]:
            refusal = problem_response(ApiError(422, "The URL must not hold NUL (%00)."))
            return await refusal(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        headers = dict(scope["headers"])
        streamed = path == _IMPORTS
        if path.startswith("/api/v1/") and not streamed:
            # `curl -d` calls its body a form, and FastAPI would believe it.
            others = [header for header in scope["headers"] if header[0] != b"content-type"]
            scope["headers"] = [*others, (b"content-type", b"application/json")]

        declared = int(headers.get(b"content-length", 0))
        max_stall = allowance = self._settings.sender_timeout.total_seconds()
        limit = size = small = large = 0
        complete = scope["method"] in ("GET", "DELETE")  # no route reads their bodies
        held = AsyncExitStack()

        async def guarded_receive() -> Message:
            nonlocal limit, size, small, large, allowance, complete
            if complete:
                return await receive()
            if not limit:
                await _check_token(scope)
                limit = self._limit(scope, path)
                if path == _BATCH_OF_QUESTIONS:  # it waits unread, and so takes little memory
                    token = getattr(scope["state"].get("grant"), "id", None)
                    await held.enter_async_context(self._batch_turns.of(token))
            if declared > limit:
                raise _too_large(limit)
            began = time.monotonic()
            try:
                async with asyncio.timeout(allowance):
                    message = await receive()
            except TimeoutError:
                raise ApiError(408, "The body arrived too slowly.", headers=_CLOSE) from None
            arrived = len(message.get("body", b""))
            allowance += arrived / _MIN_BYTES_PER_SECOND - (time.monotonic() - began)
            allowance = min(allowance, max_stall)
            complete = not message.get("more_body")
            if (size := size + arrived) > limit:
                raise _too_large(limit)
            if streamed:
                return message
            if size > _SMALL_BODY:
                large += arrived
                self._large_bytes += arrived
                crowded = self._large_bytes > _LARGE_BODIES_AT_ONCE * self._settings.max_body_bytes
            else:
                small += arrived
                self._small_bytes += arrived
                crowded = self._small_bytes > _SMALL_BODIES_AT_ONCE * _SMALL_BODY
            # Heartbeats and single tasks always get in.
            if crowded and size > _TINY_BODY:
                raise ApiError(
                    503, "Too many large bodies at once.", code="busy", headers=RETRY_SOON
                )
            return message

        try:
            async with held:
                await self._app(scope, guarded_receive, send)
        finally:
            self._small_bytes -= small
            self._large_bytes -= large

    def _limit(self, scope: Scope, path: str) -> int:
        if path == _IMPORTS:
            return self._settings.max_import_bytes
        if getattr(scope.get("route"), "body_field", None) is None:
            return self._settings.max_body_bytes
        return min(_LARGER_PARSED_BODIES.get(path, _PARSED_BODY), self._settings.max_body_bytes)


async def _check_token(scope: Scope) -> None:
    """Run the route's own check early, unless it has run. Only the sign-in form has none."""
    if "grant" in scope.get("state", ()):
        return
    dependant = getattr(scope.get("route"), "dependant", None)
    for dependency in dependant.dependencies if dependant else ():
        if isinstance(dependency.call, TokenCheck):
            try:
                await dependency.call(Request(scope))
            except HANDLED as error:
                # FastAPI would turn any other exception here into a 400 about the body.
                raise as_api_error(error) from None


_CLOSE = {"Connection": "close"}


def _too_large(limit: int) -> ApiError:
    return ApiError(413, f"The body is larger than the limit of {limit} bytes.")


MAX_HEAD_BYTES = 2**16


def guarded_protocol(seconds: float) -> type[asyncio.Protocol]:
    class Guarded(HttpToolsProtocol):
        _timer: asyncio.TimerHandle | None = None
        _head_bytes = 0

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._expect_head()

        def on_message_begin(self) -> None:
            super().on_message_begin()
            self._expect_head()

        def on_headers_complete(self) -> None:
            self._stop_timer()
            super().on_headers_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._stop_timer()
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            super().data_received(data)
            if self._timer:
                self._head_bytes += len(data)
                if self._head_bytes > MAX_HEAD_BYTES:
                    self.send_400_response(f"The request's head is over {MAX_HEAD_BYTES} bytes.")

        def send_400_response(self, msg: str) -> None:
            """As a problem, like every other refusal."""
            reply = problem_response(ApiError(400, msg, headers={"Connection": "close"}))
            head = b"".join(b"%s: %s\r\n" % header for header in reply.raw_headers)
            self.transport.write(b"HTTP/1.1 400 Bad Request\r\n%s\r\n%s" % (head, reply.body))
            self.transport.close()

        def _expect_head(self) -> None:
            if self._timer is None:
                self._head_bytes = 0
                self._timer = self.loop.call_later(seconds, self.transport.close)

        def _stop_timer(self) -> None:
            if self._timer:
                self._timer.cancel()
                self._timer = None

    return Guarded
