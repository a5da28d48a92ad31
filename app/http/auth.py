"""Who may do what. The token alone picks the workspace.

A route names its callers by the type of its `grant` parameter: one of those at the end.
"""

from __future__ import annotations

import base64
from typing import Annotated

from fastapi import Request, Security
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase

from app.http.errors import ApiError
from app.http.request import service_of
from app.model.grant import Grant, Scope

_ABOUT = "A taskgauge token with any one of the listed scopes. It also works as Basic's password."


def presented_token(request: Request) -> str | None:
    """A Bearer token, or the password of Basic, which is how Nextflow sends ours."""
    scheme, _, value = request.headers.get("authorization", "").strip().partition(" ")
    if scheme.lower() != "basic":
        return value.strip() or None if scheme.lower() == "bearer" else None
    try:
        return base64.b64decode(value).decode().partition(":")[2].strip() or None
    except ValueError:
        return None


async def authorize(request: Request, token: str | None, scope: Scope, *others: Scope) -> Grant:
    """Accept a token whose scope allows one of these."""
    service = service_of(request)
    if token is None:
        if scope == "read" and service.settings.anonymous_workspace:
            return Grant(service.settings.anonymous_workspace, "read")
        detail = f"Send a {scope} token as `Authorization: Bearer` or as the password of Basic."
        raise ApiError(401, detail, code="token_missing")
    grant = await service.keyring.find(token)
    if grant is None:
        detail = "The token is unknown or revoked. An admin makes one with: taskgauge token create"
        raise ApiError(401, detail, code="token_unknown")
    if service.keyring.expired(grant):
        detail = f"The token expired at {grant.expires_at:%Y-%m-%d %H:%M} UTC. Ask for a new one."
        raise ApiError(401, detail, code="token_expired")
    if not any(map(grant.allows, (scope, *others))):
        detail = f"This needs the scope {scope}, and the token has {grant.scope}."
        raise ApiError(403, detail, code="wrong_scope")
    service.keyring.note_use(grant)
    return grant


class TokenCheck(SecurityBase):
    """`Route` calls `admit` before it reads a body. On any other class of route, this fails."""

    def __init__(self, *scopes: Scope, unbound: bool = False) -> None:
        self.scopes, self._unbound = scopes, unbound
        self.scheme_name = "token"
        self.model = HTTPBearer(description=_ABOUT)

    async def __call__(self, request: Request) -> Grant:
        grant: Grant = request.state.grant
        return grant

    async def admit(self, request: Request) -> None:
        grant = await authorize(request, presented_token(request), *self.scopes)
        # Never for Nextflow's own routes, where a refusal ends the pipeline.
        if "/api/v1/" in request.scope["path"]:
            service_of(request).job_limits.count_request(grant)
        if self._unbound and not grant.sees_tasks:
            detail = (
                "This covers the whole workspace, and the token is bound to a user or an account."
            )
            raise ApiError(403, detail)
        request.state.grant = grant


Writer = Annotated[Grant, Security(TokenCheck("write"), scopes=["write", "job", "user"])]
# Advice draws on everybody's tasks, but may name them only if `grant.sees_tasks`.
AdviceReader = Annotated[Grant, Security(TokenCheck("read", "job"), scopes=["read", "job", "user"])]
# The token may be bound to a user or an account, so the route must take its filters from it.
Reader = Annotated[Grant, Security(TokenCheck("read"), scopes=["read", "user"])]
# For answers that cannot be narrowed to one user or account.
WorkspaceReader = Annotated[Grant, Security(TokenCheck("read", unbound=True), scopes=["read"])]
Admin = Annotated[Grant, Security(TokenCheck("admin"), scopes=["admin"])]
