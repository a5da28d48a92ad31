"""Turning a template, its figures or a failure into a page. Unknown is a dash, never a zero."""

from __future__ import annotations

import asyncio
import gzip
import re
import shlex
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from app.http.errors import as_api_error, problem_response
from app.http.routing import Route
from app.model import catalog
from app.model.units import format_bases, format_bytes, format_seconds
from app.support.tabular import FORMATTERS
from app.support.version import VERSION
from app.web.assets import fingerprint, map_style_ids, takes_gzip

UNKNOWN = "\N{EN DASH}"
TIME_FILTERS = ("from", "to", *catalog.PERIODS)
_WORKFLOWS = re.compile(r"(?=[\w:]{25})(?:\w+:)+(?=\w)")
_AGES = ((86400, "day"), (3600, "hour"), (60, "minute"))


def number(value: float) -> str:
    if 0 < abs(value) < 0.01:
        return "<0.01"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 2):.3g}"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def split_name(name: str) -> tuple[str, str]:
    """A long Nextflow name as its outer workflows and the rest, which is what people look for."""
    outer = _WORKFLOWS.match(name)
    return (outer[0][:-1], name[outer.end() :]) if outer else ("", name)


def moment(when: datetime) -> str:
    return when.astimezone(UTC).isoformat(" ", "minutes").replace("+00:00", " UTC")


def ago(when: datetime) -> str:
    seconds = (datetime.now(UTC) - when).total_seconds()
    if not -60 < seconds < 60 * 86400:
        return moment(when).partition(" ")[0]
    for length, unit in _AGES:
        if seconds >= length:
            return f"{plural(int(seconds // length), unit)} ago"
    return "just now"


def time_element(when: datetime) -> Markup:
    """Nothing in it needs escaping."""
    return Markup(f'<time datetime="{when.isoformat()}" title="{moment(when)}">{ago(when)}</time>')


def status_name(status: str | None) -> str:
    return (status or "unknown").replace("_", " ")


@lru_cache(maxsize=64)
def badge(status: str | None, recovered: bool = False) -> Markup:
    style = "retried" if recovered else status or "unknown"
    return Markup('<span class="badge {}">{}</span>').format(style, status_name(status))


def _or_unknown(spell: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: UNKNOWN if value is None else spell(value)


# What tables show in every row is a filter, since a macro costs far more to call.
FILTERS: dict[str, Callable[..., Any]] = {
    "bytes": _or_unknown(format_bytes),
    "bases": _or_unknown(format_bases),
    "seconds": _or_unknown(format_seconds),
    "number": _or_unknown(number),
    "percent": _or_unknown(percent),
    "fine_percent": _or_unknown(lambda share: "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"),
    "money": _or_unknown("{:,.2f}".format),
    "price": _or_unknown(lambda price: f"{price:,.9f}".rstrip("0").rstrip(".")),
    "local_time": lambda when: f"{when:%Y-%m-%d %H:%M %Z}",
    "moment": _or_unknown(moment),
    "text": _or_unknown(str),
    "in_unit": lambda value, unit: _or_unknown(FORMATTERS[unit])(value),
    "ago": ago,
    "when": _or_unknown(time_element),
    "status_name": status_name,
    "badge": badge,
    "plural": plural,
    "split_name": split_name,
    "shell": shlex.quote,
}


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
    "time_filters": TIME_FILTERS,
    "fingerprint": fingerprint,
    "map_style_ids": map_style_ids,
}


def link(request: Request, path: str, /, **query: Any) -> str:
    """A link to one of our pages, under the path prefix. Empty parameters are left out."""
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    address = quote(request.scope["root_path"] + path)
    return f"{address}?{urlencode(given, doseq=True)}" if given else address


def _run_links(request: Request, kept: dict[str, list[str]]) -> Callable[[str, str | None], str]:
    """An id may hold slashes and dots, which a browser would read as a path."""

    @cache
    def around(owner: str | None) -> tuple[str, str, str]:
        return link(request, "/runs/", **kept | {"owner": owner, "status": None}).partition("?")

    def run_url(id: str, owner: str | None) -> str:
        runs, mark, query = around(owner)
        return f"{runs}{quote(id, safe='')}{mark}{query}"

    return run_url


def parameters(request: Request) -> dict[str, list[str]]:
    """Those of this page from its first row on. As in the API, a blank or `*` is no choice."""
    given = {name: request.query_params.getlist(name) for name in request.query_params}
    return {
        name: list(filter(None, values))
        for name, values in given.items()
        if name != "cursor" and any(values) and "*" not in values
    }


def chosen_filters(request: Request, *but: str) -> dict[str, list[str]]:
    given = parameters(request).items()
    return {name: values for name, values in given if name in catalog.FILTERS and name not in but}


def here(request: Request, /, **changes: Any) -> str:
    """This page with some parameters changed."""
    return link(request, own_path(request), **(parameters(request) | changes))


def own_path(request: Request) -> str:
    """The path without the prefix, which a proxy may or may not have taken off."""
    path: str = request.scope["path"]
    prefix = request.scope["root_path"]
    return path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303, _HEADERS)


async def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    """Every link carries the filters in `kept`, which by default are all those in the address."""
    kept = values.setdefault("kept", chosen_filters(request))
    values |= {
        "link": partial(link, request, **kept),
        "run_url": _run_links(request, kept),
        "bare_link": partial(link, request),
        "parameters": parameters(request),
        "killed": [name for name in catalog.KILLED if name in kept.get("status", [name])],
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


class PageRoute(Route):
    """A route whose failures are pages."""


async def answer_failure(request: Request, error: Exception) -> Response:
    """A program gets a problem. A browser gets a page, or is sent to sign in."""
    failure = as_api_error(error)
    status, detail, route = failure.status_code, failure.detail, request.scope.get("route")
    if route is None and _is_browsing(request):
        detail = "There is no page at this address."
    elif not isinstance(route, PageRoute) or failure.code == "wrong_method":
        return problem_response(failure)
    if status == 401:
        wanted = quote(own_path(request))
        wanted += f"?{request.query_params}" if request.query_params else ""
        return redirect(link(request, "/login", next=None if wanted == "/" else wanted))
    values = {"status": status, "title": HTTPStatus(status).phrase, "detail": detail}
    # A filter that was refused would be refused on every other page too.
    kept = chosen_filters(request, "id", "q") if status != 422 else {}
    return await page(request, "error.html", status, kept=kept, **values)


def _is_browsing(request: Request) -> bool:
    wants_page = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    return wants_page and not own_path(request).startswith("/api/")
