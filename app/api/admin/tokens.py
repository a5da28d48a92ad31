"""Creating, listing and revoking tokens."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from app.http.auth import Admin
from app.http.context import service_of
from app.http.errors import problems
from app.model.grant import Scope
from app.services import tokens
from app.settings import WORKSPACE_PATTERN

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
    service = service_of(request)
    made = await tokens.create_token(service.database, grant, **wanted.model_dump())
    await service.keyring.refresh()
    return made


@router.get("/tokens", response_model=Tokens)
async def list_tokens(request: Request, grant: Admin) -> dict[str, Any]:
    """The workspace's tokens; for the first admin, those of every workspace."""
    return await tokens.list_tokens(service_of(request).database, grant)


@router.delete("/tokens/{id}", response_model=Token, responses=problems(404))
async def revoke_token(request: Request, grant: Admin, id: str) -> dict[str, Any]:
    """Revoke a token: here at once, and on other replicas within a second or two."""
    service = service_of(request)
    row = await tokens.revoke_token(service.database, grant, id)
    await service.keyring.refresh()
    return row
