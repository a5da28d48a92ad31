"""Turning a template into a page, and a failure into a page too."""

from __future__ import annotations

import asyncio
import gzip
from collections.abc import Callable, Coroutine
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined

from app.http.errors import HANDLED, as_api_error
from app.model.catalog import KILLED
from app.support.version import VERSION
from app.web.assets import fingerprint, map_style_ids, takes_gzip
from app.web.template_filters import FILTERS

# The hash is that of no text: Plotly adds an empty <style>, and fills it through the CSS API.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_templates = Environment(
    loader=PackageLoader("app.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= FILTERS
_templates.globals |= {
    "version": VERSION,
    "killed": list(KILLED),
    "fingerprint": fingerprint,
    "map_style_ids": map_style_ids,
}


def link(request: Request, path: str, /, **query: Any) -> str:
    """A link to one of our pages, under the path prefix. Empty parameters are left out."""
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    address = quote(request.scope["root_path"] + path)
    return f"{address}?{urlencode(given, doseq=True)}" if given else address


def here(request: Request, /, **changes: Any) -> str:
    """This page with some parameters changed, from its first row on."""
    query = {name: request.query_params.getlist(name) for name in request.query_params}
    return link(request, own_path(request), **{**query, "cursor": None, **changes})


def own_path(request: Request) -> str:
    """The path without the prefix, which a proxy may or may not have taken off."""
    path: str = request.scope["path"]
    prefix = request.scope["root_path"]
    return path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303, _HEADERS)


async def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    values |= {
        "link": partial(link, request),
        "here": partial(here, request),
        "path": own_path(request),
        "viewer": getattr(request.state, "viewer", None),
    }
    compressed = takes_gzip(request)

    def render() -> bytes:
        content = _templates.get_template(template).render(values).encode(errors="replace")
        return gzip.compress(content, 3) if compressed else content

    # Off the event loop, where runners are waiting.
    content = await asyncio.to_thread(render)
    encoding = {"Content-Encoding": "gzip"} if compressed else {}
    return HTMLResponse(content, status, _HEADERS | encoding)


async def error_page(request: Request, status: int, detail: str) -> Response:
    title = HTTPStatus(status).phrase
    return await page(request, "error.html", status, status=status, title=title, detail=detail)


class PageRoute(APIRoute):
    """A route whose failures are pages, and which sends a stranger to sign in."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await handler(request)
            except HANDLED as error:
                failure = as_api_error(error)
            if failure.status_code == 401:
                wanted = quote(own_path(request))
                wanted += f"?{request.query_params}" if request.query_params else ""
                return redirect(link(request, "/login", next=None if wanted == "/" else wanted))
            return await error_page(request, failure.status_code, failure.detail)

        return handle
