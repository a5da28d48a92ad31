"""Who may do what. The token alone picks the workspace."""

from __future__ import annotations

import base64
from typing import Annotated

from fastapi import Request, Security
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase

from app.http.context import service_of
from app.http.errors import ApiError
from app.model.grant import Grant, Scope

_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="taskgauge"'}


def presented_token(request: Request) -> str | None:
    """A Bearer token, or the password of Basic, which is how Nextflow sends ours."""
    scheme, _, value = request.headers.get("authorization", "").strip().partition(" ")
    if scheme.lower() != "basic":
        return value.strip() or None if scheme.lower() == "bearer" else None
    try:
        return base64.b64decode(value).decode().partition(":")[2].strip() or None
    except ValueError:
        return None


async def authorize(request: Request, token: str | None, scope: Scope) -> Grant:
    """`admin` includes the other scopes. `write` does not include `read`."""
    service = service_of(request)
    if token is None:
        if scope == "read" and service.settings.anonymous_workspace:
            return Grant(service.settings.anonymous_workspace, "read")
        detail = f"Send a {scope} token as `Authorization: Bearer` or as the password of Basic."
        raise ApiError(401, detail, headers=_CHALLENGE)
    grant = await service.keyring.find(token)
    if grant is None:
        detail = "The token is unknown or revoked. An admin makes one with: taskgauge token create"
        raise ApiError(401, detail, headers=_CHALLENGE)
    if grant.scope not in (scope, "admin"):
        raise ApiError(403, f"This needs the scope {scope}, and the token has {grant.scope}.")
    return grant


class _Needs(SecurityBase):
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.scheme_name = "token"
        self.model = HTTPBearer(description="A taskgauge token. It also works as Basic's password.")

    async def __call__(self, request: Request) -> Grant:
        return await authorize(request, presented_token(request), self._scope)


Writer = Annotated[Grant, Security(_Needs("write"), scopes=["write"])]
Reader = Annotated[Grant, Security(_Needs("read"), scopes=["read"])]
Admin = Annotated[Grant, Security(_Needs("admin"), scopes=["admin"])]
