"""Creating, listing and revoking tokens."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from app.http.auth import Admin
from app.http.context import service_of
from app.http.errors import ApiError, problems
from app.settings import WORKSPACE_PATTERN
from app.store import tokens
from app.store.tokens import Grant, Scope

router = APIRouter(prefix="/api/v1", tags=["Admin"], responses=problems())


class TokenRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    scope: Scope
    name: str = Field("", max_length=100, pattern=r"^[^\x00-\x1f]*$", examples=["nextflow"])
    workspace: str | None = Field(
        None, pattern=WORKSPACE_PATTERN, description="Only the first admin may name another"
    )


class Token(BaseModel):
    id: str
    workspace: str
    name: str
    scope: Scope
    root: bool = Field(description="The first admin, who manages the tokens of every workspace")
    created_at: datetime
    revoked_at: datetime | None


class NewToken(Token):
    token: str = Field(description="Shown this once; only its hash is stored")


class Tokens(BaseModel):
    rows: list[Token]


@router.post("/tokens", status_code=201, response_model=NewToken, responses=problems(408, 413))
async def create_token(request: Request, grant: Admin, wanted: TokenRequest) -> dict[str, Any]:
    """Make a token. A workspace exists from its first token on."""
    workspace = wanted.workspace or grant.workspace
    if workspace != grant.workspace and not grant.root:
        raise ApiError(403, "Only the first admin token can make tokens for another workspace.")
    service, secret = service_of(request), tokens.new_secret()
    async with service.database.control() as connection:
        row = await tokens.add_token(
            connection, secret, Grant(workspace, wanted.scope), wanted.name
        )
    await service.keyring.refresh()
    return row | {"token": secret}


@router.get("/tokens", response_model=Tokens)
async def list_tokens(request: Request, grant: Admin) -> dict[str, Any]:
    """The workspace's tokens; for the first admin, those of every workspace."""
    async with service_of(request).database.reading() as connection:
        return {"rows": await tokens.list_tokens(connection, grant)}


@router.delete("/tokens/{id}", response_model=Token, responses=problems(404))
async def revoke_token(request: Request, grant: Admin, id: str) -> dict[str, Any]:
    """Revoke a token: here at once, and on other replicas within a second or two."""
    service = service_of(request)
    async with service.database.control() as connection:
        row = await tokens.revoke_token(connection, grant, id)
    if row is None:
        raise ApiError(404, "There is no token with that id. See: taskgauge token list")
    await service.keyring.refresh()
    return row
