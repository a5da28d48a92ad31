"""Signing in and out, and the page of a person's own tokens and views.

The cookie holds no token, and only pages read it.
"""

from __future__ import annotations

import re
from datetime import timedelta
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Depends, Request, Response

from app.http.auth import authorize, presented_token
from app.http.errors import ApiError
from app.http.request import base_url, service_of
from app.model.grant import Grant
from app.services.sessions import LIFETIME, Visitor
from app.web.rendering import PageRoute, link, page, redirect

router = APIRouter(route_class=PageRoute)

COOKIE = "taskgauge_session"
_VIEW_COOKIE = "taskgauge_view"  # only picks among the views that the session has
# Browsers read `//host` and `/\host` as another site, and drop tabs and line ends before they do.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
_MAX_FORM_BYTES = 2**15
_TOKEN_IN_QUERY = (
    "A link with ?token= does not sign in, since proxies log it. "
    "Have that token replaced, and write the link with #token= instead."
)


async def _viewer(request: Request) -> Grant:
    service, view = service_of(request), request.cookies.get(_VIEW_COOKIE, "")
    if visitor := await service.sessions.find(_cookie(request), view):
        service.keyring.note_use(visitor.grant)
    else:
        visitor = Visitor(await authorize(request, presented_token(request), "read"), views={})
    request.state.viewer = visitor
    return visitor.grant


# It may be bound to a user or an account, so a page must take its filters from the grant.
PageReader = Annotated[Grant, Depends(_viewer)]


@router.get("/login")
async def login(request: Request, next: str = "") -> Response:
    refusal = _TOKEN_IN_QUERY if "token" in request.query_params else None
    return await _login_page(request, next, refusal)


@router.post("/login")
async def submit_login(request: Request) -> Response:
    _refuse_other_sites(request)
    form = await _read_form(request)
    token, next = form.get("token", "").strip(), form.get("next", "")
    try:
        grant = await authorize(request, token, "read")
    except ApiError as error:
        refusal = "That token is unknown, expired or revoked."
        if error.code == "wrong_scope":
            refusal = "That token can only write or ask for advice. These pages need a read token."
        return await _login_page(request, next, refusal)
    cookie = await service_of(request).sessions.begin(grant, token)
    return await enter(request, cookie, LIFETIME, next)


@router.post("/logout")
async def logout(request: Request) -> Response:
    _refuse_other_sites(request)
    await service_of(request).sessions.end(_cookie(request))
    response = redirect(link(request, "/login"))
    response.delete_cookie(COOKIE, **cookie_options(request))
    return response


async def _person(request: Request, _: PageReader) -> str:
    """Not for a token's session, or a token that expires could make one that does not."""
    if request.method == "POST":
        _refuse_other_sites(request)
    user: str | None = request.state.viewer.person
    if not user:
        raise ApiError(403, "This page is for those who sign in with their site's account.")
    return user


Person = Annotated[str, Depends(_person)]


@router.get("/me")
async def own_page(request: Request, person: Person) -> Response:
    return await _own_page(request, person)


@router.post("/me/tokens")
async def make_token(request: Request, person: Person) -> Response:
    secret = await service_of(request).sessions.create_own_token(person)
    return await _own_page(request, person, secret)


@router.post("/me/tokens/{id}/revoke")
async def revoke_token(request: Request, person: Person, id: str) -> Response:
    await service_of(request).sessions.revoke_own_token(person, id)
    return redirect(link(request, "/me"))


@router.post("/me/views/{id}")
async def choose_view(request: Request, person: Person, id: str) -> Response:
    if id not in request.state.viewer.views:
        raise ApiError(404, "You have no such view.")
    response = redirect(link(request, "/"))
    response.set_cookie(_VIEW_COOKIE, id, **cookie_options(request))
    return response


async def _own_page(request: Request, person: str, secret: str | None = None) -> Response:
    tokens = await service_of(request).sessions.list_own_tokens(person)
    return await page(request, "me.html", tokens=tokens, secret=secret, base_url=base_url(request))


async def _read_form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_FORM_BYTES:
            raise ApiError(413, "That is far too long for a token.")
    return dict(parse_qsl(body.decode(errors="replace")))


async def _login_page(request: Request, next: str, refusal: str | None = None) -> Response:
    has_provider = service_of(request).settings.oidc_issuer is not None
    values = {"next": next, "refusal": refusal, "has_provider": has_provider}
    return await page(request, "login.html", 403 if refusal else 200, **values)


async def enter(request: Request, cookie: str, lifetime: timedelta, next: str) -> Response:
    """Put a new session in the place of the browser's last, and go on to the page it wanted."""
    await service_of(request).sessions.end(_cookie(request))
    response = redirect(link(request, "") + (next if _OWN_PAGE.fullmatch(next) else "/"))
    response.set_cookie(COOKIE, cookie, int(lifetime.total_seconds()), **cookie_options(request))
    return response


def _cookie(request: Request) -> str:
    return request.cookies.get(COOKIE, "")


def cookie_options(request: Request) -> dict[str, Any]:
    return {
        "path": quote(request.scope["root_path"]) or "/",
        "httponly": True,
        "samesite": "lax",  # not strict, or a shared link would ask for the token again
        "secure": base_url(request).startswith("https:"),
    }


def _refuse_other_sites(request: Request) -> None:
    # `same-site` is any other host of the same university, whose forms do get our cookie.
    if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise ApiError(403, "This form was sent from another site.")
