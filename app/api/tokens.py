"""Creating, listing and revoking tokens."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from app.http.auth import Admin
from app.http.errors import problems
from app.http.request import service_of
from app.model.grant import Scope, TokenRequest
from app.services import tokens
from app.store.db.database import DatabaseAway

router = APIRouter(prefix="/api/v1", tags=["Admin"], responses=problems())


class Token(BaseModel):
    id: str
    workspace: str
    name: str
    scope: Scope
    root: bool = Field(description="The first admin, who manages the tokens of every workspace")
    user: str | None
    account: str | None
    holder: str | None
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None = Field(description="To within about a minute")
    revoked_at: datetime | None


class NewToken(Token):
    token: str = Field(description="Shown this once; only its hash is stored")


class Tokens(BaseModel):
    rows: list[Token]


class TokenMatch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(None, min_length=1, description="The tokens with exactly this name")
    user: str | None = Field(None, min_length=1, description="The tokens bound to this user")
    workspace: str | None = Field(None, min_length=1, description="By default, the caller's own")


@router.post("/tokens", status_code=201, response_model=NewToken, responses=problems(408, 413))
async def create_token(request: Request, grant: Admin, wanted: TokenRequest) -> dict[str, Any]:
    """Make a token. A workspace exists from its first token on."""
    service = service_of(request)
    made = await tokens.create_token(service.database, grant, **wanted.model_dump())
    await service.keyring.add(made["token"])
    return made


@router.get("/tokens", response_model=Tokens)
async def list_tokens(request: Request, grant: Admin) -> dict[str, Any]:
    """The workspace's tokens; for the first admin, those of every workspace."""
    service = service_of(request)
    with suppress(DatabaseAway):
        await service.keyring.save_uses()
    return {"rows": await tokens.list_tokens(service.database, grant)}


@router.delete("/tokens", response_model=Tokens, responses=problems(404))
async def revoke_tokens(
    request: Request, grant: Admin, match: Annotated[TokenMatch, Query()]
) -> dict[str, Any]:
    """Revoke all of a workspace's tokens that have a name, or a user, or both."""
    service = service_of(request)
    rows = await tokens.revoke_matching(service.database, grant, **match.model_dump())
    await service.keyring.refresh()
    return {"rows": rows}


@router.delete("/tokens/{id}", response_model=Token, responses=problems(404))
async def revoke_token(request: Request, grant: Admin, id: str) -> dict[str, Any]:
    """Revoke a token: here at once, and on other replicas within a second or two."""
    service = service_of(request)
    row = await tokens.revoke_token(service.database, grant, id)
    await service.keyring.refresh()
    return row
