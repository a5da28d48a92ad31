"""Signing in. The cookie holds no token, only proof that one was shown, and only pages read it.

The proof is an HMAC keyed by the token's hash. So every replica can check it, it ends when the
token is revoked, and it is worth nothing to the API even if the token was an admin's.
"""

from __future__ import annotations

import hmac
import re
import time
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Depends, Request, Response

from app.http.auth import authorize, presented_token
from app.http.context import base_url, service_of
from app.http.errors import ApiError
from app.store.tokens import hash_secret
from app.web.rendering import PageRoute, link, page, redirect

router = APIRouter(route_class=PageRoute)

COOKIE = "taskgauge_session"
LIFETIME = 30 * 86400
_SESSION = re.compile(r"([0-9a-f]{12})\.([0-9]{1,12})\.[0-9a-f]{64}")
# Browsers read `//host` and `/\host` as another site, and drop tabs and line ends before they do.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
_MAX_FORM_BYTES = 2**15


class Viewer(NamedTuple):
    workspace: str
    signed_in: bool


def seal(hashed: str, expires: int) -> str:
    claim = f"{hashed[:12]}.{expires}"
    return f"{claim}.{hmac.digest(hashed.encode(), claim.encode(), 'sha256').hex()}"


def _session_workspace(request: Request) -> str | None:
    session = _SESSION.fullmatch(request.cookies.get(COOKIE, ""))
    if not session or (expires := int(session[2])) < time.time():
        return None
    for hashed, grant in service_of(request).keyring.known().items():
        named = hashed.startswith(session[1]) and grant.scope != "write"
        if named and hmac.compare_digest(session[0], seal(hashed, expires)):
            return grant.workspace
    return None


async def _workspace(request: Request) -> str:
    signed_in = _session_workspace(request)
    workspace = signed_in or (await authorize(request, presented_token(request), "read")).workspace
    request.state.viewer = Viewer(workspace, bool(signed_in))
    return workspace


Workspace = Annotated[str, Depends(_workspace)]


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
    response = redirect(link(request, "/login"))
    response.delete_cookie(COOKIE, **_cookie_options(request))
    return response


async def _sign_in(request: Request, token: str, next: str) -> Response:
    token = token.strip()
    try:
        await authorize(request, token, "read")
    except ApiError as error:
        refusal = "That token is unknown or revoked."
        if error.status_code == 403:
            refusal = "That token can only write. These pages need a read token."
        return await page(request, "login.html", 403, next=next, refusal=refusal)
    response = redirect(link(request, "") + (next if _OWN_PAGE.fullmatch(next) else "/"))
    session = seal(hash_secret(token), int(time.time()) + LIFETIME)
    response.set_cookie(COOKIE, session, LIFETIME, **_cookie_options(request))
    return response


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
