"""Signing in. The cookie holds no token, only proof that one was shown, and only pages read it.

The proof is the token's id and the time, signed with the session secret and salted with the
token's hash. So it ends with the token, and it is worth nothing to the API.
"""

from __future__ import annotations

import hashlib
import re
import time
from contextlib import suppress
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Depends, Request, Response
from itsdangerous import BadData, TimestampSigner

from app.http.auth import authorize, presented_token
from app.http.errors import ApiError
from app.http.request import base_url, service_of
from app.model.grant import Grant
from app.store.db.database import DatabaseAway
from app.store.tokens import hash_secret
from app.web.rendering import PageRoute, link, page, redirect

router = APIRouter(route_class=PageRoute)

COOKIE = "taskgauge_session"
LIFETIME = 30 * 86400
# Browsers read `//host` and `/\host` as another site, and drop tabs and line ends before they do.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
_MAX_FORM_BYTES = 2**15


class _Visitor(NamedTuple):
    """What the templates know as `viewer`."""

    workspace: str
    user: str | None
    signed_in: bool


def signer(secret: str, token_hash: str) -> TimestampSigner:
    return TimestampSigner(
        secret, salt=token_hash, key_derivation="hmac", digest_method=hashlib.sha256
    )


async def _session_secret(request: Request) -> str:
    keyring = service_of(request).keyring
    if keyring.session_secret is None:
        await keyring.refresh_session_secret()
    if keyring.session_secret is None:
        raise DatabaseAway("the session secret cannot be read or made")
    return keyring.session_secret


async def _session_grant(request: Request) -> Grant | None:
    keyring, cookie = service_of(request).keyring, request.cookies.get(COOKIE, "")
    id = cookie.partition(".")[0]
    for hashed, grant in keyring.known().items():
        if grant.id == id and grant.scope in ("read", "admin") and not keyring.expired(grant):
            with suppress(BadData):
                checker = signer(await _session_secret(request), hashed)
                _, signed_at = checker.unsign(cookie, return_timestamp=True)
                # Not `max_age`, which refuses a cookie from a replica whose clock is a bit ahead.
                if abs(time.time() - signed_at.timestamp()) < LIFETIME:
                    keyring.note_use(grant)
                    return grant
    return None


async def _viewer(request: Request) -> Grant:
    session = await _session_grant(request)
    grant = session or await authorize(request, presented_token(request), "read")
    request.state.viewer = _Visitor(grant.workspace, grant.user, signed_in=session is not None)
    return grant


# The token may be bound to a user, so a page must take its filters from the grant.
Viewer = Annotated[Grant, Depends(_viewer)]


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
        grant = await authorize(request, token, "read")
    except ApiError as error:
        refusal = "That token is unknown, expired or revoked."
        if error.status_code == 403:
            refusal = "That token can only write or ask for advice. These pages need a read token."
        return await page(request, "login.html", 403, next=next, refusal=refusal)
    response = redirect(link(request, "") + (next if _OWN_PAGE.fullmatch(next) else "/"))
    secret = await _session_secret(request)
    session = signer(secret, hash_secret(token)).sign(grant.id or "").decode()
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
