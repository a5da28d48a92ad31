"""What happens around every request: limits on its head, an id, a count and a log line."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import time
from urllib.parse import quote

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.http.errors import ApiError, problem_response
from app.support.logs import request_id

log = logging.getLogger("app.access")

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
# Calls that come every few seconds for ever. They are counted, but logged only if they fail.
_QUIET = frozenset(("/healthz", "/readyz", "/metrics", "/trace/{id}/progress"))
_SAFE_ID = re.compile(rb"[\w.-]{1,64}")
# A token that was put in a URL by mistake.
_SECRET_IN_PATH = re.compile(r"tg_[^/]+")
MAX_HEAD_BYTES = 2**16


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

        answer = self._app
        if b"%00" in scope["query_string"] or "\x00" in scope["path"]:
            answer = problem_response(ApiError(422, "The URL must not hold NUL (%00)."))
        try:
            await answer(scope, receive, send_with_id)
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
