"""Uvicorn's HTTP protocol, with the limits on a request's head that it lacks."""

from __future__ import annotations

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.http.errors import ApiError, problem_response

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
