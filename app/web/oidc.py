"""Signing in through OpenID Connect: the code flow with PKCE, on Authlib.

While the browser is at the provider, a cookie holds one random secret. The state, the nonce and
the code verifier all follow from it, so any replica can finish what another began.
"""

from __future__ import annotations

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from fastapi import APIRouter, Request, Response

from app.http.errors import ApiError
from app.http.request import base_url, service_of
from app.model.task import MAX_TEXT
from app.services.sessions import PERSON_LIFETIME
from app.settings import Settings
from app.store.tokens import hash_secret
from app.web.rendering import PageRoute, redirect
from app.web.session import cookie_options, enter

if TYPE_CHECKING:
    from authlib.integrations.starlette_client import StarletteOAuth2App

log = logging.getLogger(__name__)
router = APIRouter(route_class=PageRoute)

_CALLBACK = "/login/oidc/callback"
_COOKIE = "taskgauge_sign_in"
_SECONDS_AT_PROVIDER = 900
_MAX_COOKIE = 3000  # browsers drop one of more than 4096 bytes


@router.get("/login/oidc")
async def go_to_provider(request: Request, next: str = "") -> Response:
    secret = secrets.token_hex(32)
    with _provider(request) as provider:
        sent = await provider.create_authorization_url(
            base_url(request) + _CALLBACK,
            state=_derive("state", secret),
            nonce=_derive("nonce", secret),
            code_verifier=_derive("verifier", secret),
        )
    cookie = f"{secret}.{quote(next, safe='')}"
    cookie = cookie if len(cookie) <= _MAX_COOKIE else secret
    response = redirect(sent["url"])
    response.set_cookie(_COOKIE, cookie, _SECONDS_AT_PROVIDER, **cookie_options(request))
    return response


@router.get(_CALLBACK)
async def return_from_provider(request: Request, code: str = "", state: str = "") -> Response:
    secret, _, next = request.cookies.get(_COOKIE, "").partition(".")
    if not secret or state != _derive("state", secret):
        raise ApiError(403, "This sign-in did not begin here, or took too long. Sign in again.")
    if not code:
        reason = request.query_params.get("error", "no reason given")
        raise ApiError(403, f"The identity provider did not sign you in: {reason[:100]}.")
    service = service_of(request)
    user = _user_name(await _fetch_claims(request, code, secret), service.settings.oidc_user_claim)
    cookie = await service.sessions.begin_for_person(user)
    response = await enter(request, cookie, PERSON_LIFETIME, unquote(next))
    response.delete_cookie(_COOKIE, **cookie_options(request))
    return response


async def _fetch_claims(request: Request, code: str, secret: str) -> dict[str, Any]:
    """Authlib checks the ID token's signature, issuer, audience, nonce and expiry."""
    settings = service_of(request).settings
    with _provider(request) as provider:
        token = await provider.fetch_access_token(
            base_url(request) + _CALLBACK, code=code, code_verifier=_derive("verifier", secret)
        )
        issuer: Any = {"iss": {"essential": True, "value": settings.oidc_issuer}}
        claims = await provider.parse_id_token(token, _derive("nonce", secret), issuer)
        if not claims:
            raise ValueError("it sent no ID token")
        # Many providers keep a profile's claims out of the ID token.
        if settings.oidc_user_claim in claims or not provider.server_metadata.get(
            "userinfo_endpoint"
        ):
            return claims
        return await provider.userinfo(token={**token, "userinfo": claims})


def _user_name(claims: dict[str, Any], claim: str | None) -> str:
    name = claims.get(claim or "")
    if not (
        isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= MAX_TEXT
    ):
        raise ApiError(403, f"Your identity has no user name in the claim {claim}. Ask an admin.")
    if claim == "email" and claims.get("email_verified") is not True:
        raise ApiError(403, "The identity provider has not verified your email address.")
    return name


def _derive(purpose: str, secret: str) -> str:
    return hash_secret(f"{purpose} {secret}")


@contextmanager
def _provider(request: Request) -> Iterator[StarletteOAuth2App]:
    """Turns whatever goes wrong with the provider into a page and a line in the log."""
    settings = service_of(request).settings
    if not settings.oidc_issuer:
        raise ApiError(404, "Sign-in through OpenID Connect is not set up here.")
    from authlib.common.errors import AuthlibBaseError
    from httpx2 import HTTPError

    try:
        yield _client(settings)
    except AuthlibBaseError as error:
        log.warning("A sign-in through %s was refused: %r", settings.oidc_issuer, str(error))
        raise ApiError(403, f"The sign-in was refused: {error}") from None
    except (HTTPError, ValueError, RuntimeError) as error:  # the last two: not what OpenID answers
        log.error("No usable answer from %s: %r", settings.oidc_issuer, error)
        detail = "The identity provider gave no usable answer. The service's log says more."
        raise ApiError(502, detail) from None


@cache  # the client keeps the provider's metadata and keys
def _client(settings: Settings) -> StarletteOAuth2App:
    # Imported late, so that a site with no provider spends no time or memory on it.
    from authlib.integrations.starlette_client import OAuth

    assert settings.oidc_issuer and settings.oidc_client_secret
    client: StarletteOAuth2App = OAuth().register(
        "provider",
        client_id=settings.oidc_client_id,
        client_secret=settings.oidc_client_secret.get_secret_value(),
        server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": f"openid {settings.oidc_scopes}",
            "code_challenge_method": "S256",
            "timeout": 10,
        },
    )
    return client
