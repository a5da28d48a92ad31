"""What every route does around its function: check the token, bound the body, read parameters."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import AsyncExitStack
from functools import cached_property, partial
from typing import Any, get_args, get_origin, get_type_hints
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError, create_model
from starlette.requests import ClientDisconnect

from app.http.auth import TokenCheck
from app.http.errors import ApiError, Responses, problems
from app.http.request import service_of, until_hang_up
from app.services.sharing import Turns

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_IMPORTS = "/api/v1/imports"
_QUESTIONS = "/api/v1/recommendations"
# For bodies that FastAPI parses, on the event loop and into objects of 30 times their size.
_PARSED_BODY = 2**18
_QUESTIONS_BODY = 2**21
# The slowest average pace at which a body may arrive.
_MIN_BYTES_PER_SECOND = 10_000
# Heartbeats and single tasks always get in.
_TINY_BODY = 2**14
# Bodies up to this size have room of their own, so that large ones cannot crowd out runners.
_SMALL_BODY = 2**20
_SMALL_BODIES_AT_ONCE = 64
_LARGE_BODIES_AT_ONCE = 2

# These two bound the memory of the whole process.
_bytes_held = {"small": 0, "large": 0}
_turns_to_ask = Turns(1)


class Route(APIRoute):
    """FastAPI alone would read and parse a body of any size before it looked at the token."""

    def get_route_handler(self) -> Handler:
        return partial(self.guard, super().get_route_handler())

    async def guard(self, handler: Handler, request: Request) -> Response:
        for check in self._checks:
            await check.admit(request)
        async with AsyncExitStack() as stack:
            if request.method not in ("GET", "DELETE"):  # no route reads their bodies
                request = await self._bound_body(request, stack)
            # What a read token may do stores nothing, so it can stop at any point.
            if any("read" in check.scopes for check in self._checks):
                await stack.enter_async_context(until_hang_up(request))
            return await self.answer(handler, request)

    async def answer(self, handler: Handler, request: Request) -> Response:
        """`handler` is FastAPI's way to call the function, which a plain one does not need."""
        if self._plain_parameters is None:
            return await handler(request)
        values = self._plain_parameters.read(request)
        reply: Response = await self.endpoint(request=request, grant=request.state.grant, **values)
        return reply

    @cached_property
    def _plain_parameters(self) -> _Parameters | None:
        """A plain function takes `request`, `grant`, its path and `query`, and gives a Response."""
        if self.body_field or not len(self.dependant.dependencies) == len(self._checks) == 1:
            return None
        hints = get_type_hints(self.endpoint, include_extras=True)
        path = {name: hints.pop(name) for name in self.param_convertors}
        query = get_args(hints.pop("query"))[0] if "query" in hints else None
        is_plain = hints.pop("return") is Response and hints.keys() == {"request", "grant"}
        return _Parameters(path, query) if is_plain else None

    @cached_property
    def _checks(self) -> list[TokenCheck]:
        calls = (dependency.call for dependency in self.dependant.dependencies)
        return [call for call in calls if isinstance(call, TokenCheck)]

    async def _bound_body(self, request: Request, stack: AsyncExitStack) -> Request:
        settings = service_of(request).settings
        if self.path == _IMPORTS:
            return _BoundedRequest(request, settings.max_import_bytes, in_memory=False)
        bounded = _BoundedRequest(request, settings.max_body_bytes)
        stack.callback(bounded.release)
        if self.body_field:
            most = _QUESTIONS_BODY if self.path == _QUESTIONS else _PARSED_BODY
            bounded.limit = min(bounded.limit, most)
            if self.path == _QUESTIONS:  # a batch waits unread, and so takes little memory
                await stack.enter_async_context(_turns_to_ask.of(request.state.grant.id))
            # `curl -d` calls its body a form, and FastAPI would believe it. The first header wins.
            request.scope["headers"].insert(0, (b"content-type", b"application/json"))
            await bounded.body()
        return bounded


def api_router(
    tag: str,
    responses: Responses | None = None,
    *,
    prefix: str = "/api/v1",
    route_class: type[Route] = Route,
) -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        responses=problems() if responses is None else responses,
        route_class=route_class,
        generate_unique_id_function=lambda route: route.name,
    )


class _Parameters:
    """Checks a path and a query in one call of pydantic, which finds the faults that FastAPI would.

    FastAPI inspects the type of each filter anew in each request, and there are dozens.
    """

    def __init__(self, path: dict[str, Any], query: type[BaseModel] | None) -> None:
        parts: dict[str, Any] = {"path": create_model("Path", **path)}
        if query:
            parts["query"] = query
        self._model = create_model("Parameters", **parts)
        self._single = {
            field.alias or name
            for name, field in (query.model_fields.items() if query else ())
            if get_origin(field.annotation) is not list
        }

    def read(self, request: Request) -> dict[str, Any]:
        given = parse_qs(request.scope["query_string"].decode("latin-1"), keep_blank_values=True)
        query = {name: each[-1] if name in self._single else each for name, each in given.items()}
        try:
            parts = vars(self._model(path=request.path_params, query=query))
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None
        return {**vars(parts.pop("path")), **parts}


class _BoundedRequest(Request):
    """Its body is refused if it is too large or too slow, or if others have taken all the room."""

    def __init__(self, request: Request, limit: int, *, in_memory: bool = True) -> None:
        super().__init__(request.scope, request.receive)
        self.limit, self._in_memory = limit, in_memory
        self._held = {"small": 0, "large": 0}  # its part of `_bytes_held`

    def release(self) -> None:
        for kind, size in self._held.items():
            _bytes_held[kind] -= size

    async def stream(self) -> AsyncGenerator[bytes, None]:
        self._check_size(int(self.headers.get("content-length", 0)))
        max_stall = allowance = service_of(self).settings.sender_timeout.total_seconds()
        size, more = 0, True
        while more:
            began = time.monotonic()
            try:
                async with asyncio.timeout(allowance):
                    message = await self.receive()
            except TimeoutError:
                raise ApiError(408, "The body arrived too slowly.") from None
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunk, more = message.get("body", b""), message.get("more_body", False)
            earned = len(chunk) / _MIN_BYTES_PER_SECOND - (time.monotonic() - began)
            allowance = min(allowance + earned, max_stall)
            size += len(chunk)
            self._check_size(size)
            if self._in_memory:
                self._take_room(len(chunk), size)
            yield chunk

    def _check_size(self, size: int) -> None:
        if size > self.limit:
            raise ApiError(413, f"The body is larger than the limit of {self.limit} bytes.")

    def _take_room(self, arrived: int, size: int) -> None:
        kind, room = "small", _SMALL_BODIES_AT_ONCE * _SMALL_BODY
        if size > _SMALL_BODY:
            kind, room = "large", _LARGE_BODIES_AT_ONCE * service_of(self).settings.max_body_bytes
        self._held[kind] += arrived
        _bytes_held[kind] += arrived
        if size > _TINY_BODY and _bytes_held[kind] > room:
            raise ApiError(503, "Too many large bodies at once.", code="busy")
