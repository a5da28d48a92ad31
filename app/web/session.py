"""Signing in and out. The cookie holds no token, and only pages read it."""

from __future__ import annotations

import re
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Depends, Request, Response

from app.http.auth import authorize, presented_token
from app.http.errors import ApiError
from app.http.request import base_url, service_of
from app.model.grant import Grant
from app.services.sessions import LIFETIME, begin_session, end_session, session_grant
from app.web.rendering import PageRoute, link, page, redirect

router = APIRouter(route_class=PageRoute)

COOKIE = "taskgauge_session"
# Browsers read `//host` and `/\host` as another site, and drop tabs and line ends before they do.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
_MAX_FORM_BYTES = 2**15


class _Visitor(NamedTuple):
    """What the templates know as `viewer`."""

    workspace: str
    user: str | None
    signed_in: bool


async def _viewer(request: Request) -> Grant:
    service = service_of(request)
    session = await session_grant(service.database, service.keyring, _cookie(request))
    if session:
        service.keyring.note_use(session)
    grant = session or await authorize(request, presented_token(request), "read")
    request.state.viewer = _Visitor(grant.workspace, grant.user, signed_in=session is not None)
    return grant


# The token may be bound to a user, so a page must take its filters from the grant.
PageReader = Annotated[Grant, Depends(_viewer)]


@router.get("/login")
async def login(request: Request, token: str = "", next: str = "") -> Response:
    if token:
        return await _sign_in(request, token, next)
    return await page(request, "login.html", next=next, refusal=None)


@router.post("/login")
async def submit_login(request: Request) -> Response:
    _refuse_other_sites(request)
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_FORM_BYTES:
            raise ApiError(413, "That is far too long for a token.")
    form = dict(parse_qsl(body.decode(errors="replace")))
    return await _sign_in(request, form.get("token", ""), form.get("next", ""))


@router.post("/logout")
async def logout(request: Request) -> Response:
    _refuse_other_sites(request)
    await end_session(service_of(request).database, _cookie(request))
    response = redirect(link(request, "/login"))
    response.delete_cookie(COOKIE, **_cookie_options(request))
    return response


async def _sign_in(request: Request, token: str, next: str) -> Response:
    token = token.strip()
    try:
        grant = await authorize(request, token, "read")
    except ApiError as error:
        refusal = "That token is unknown, expired or revoked."
        if error.code == "wrong_scope":
            refusal = "That token can only write or ask for advice. These pages need a read token."
        return await page(request, "login.html", 403, next=next, refusal=refusal)
    response = redirect(link(request, "") + (next if _OWN_PAGE.fullmatch(next) else "/"))
    database = service_of(request).database
    await end_session(database, _cookie(request))
    cookie = await begin_session(database, grant, token)
    response.set_cookie(COOKIE, cookie, int(LIFETIME.total_seconds()), **_cookie_options(request))
    return response


def _cookie(request: Request) -> str:
    return request.cookies.get(COOKIE, "")


def _cookie_options(request: Request) -> dict[str, Any]:
    return {
        "path": quote(request.scope["root_path"]) or "/",
        "httponly": True,
        "samesite": "lax",  # not strict, or a shared link would ask for the token again
        "secure": base_url(request).startswith("https:"),
    }


def _refuse_other_sites(request: Request) -> None:
    if request.headers.get("sec-fetch-site") == "cross-site":
        raise ApiError(403, "This form was sent from another site.")
