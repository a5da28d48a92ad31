"""What admins do: manage tokens, delete and correct what is stored, and list problems."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Path, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from app.http.auth import Admin
from app.http.errors import problems
from app.http.query import Limit, parsed
from app.http.request import service_of
from app.http.routing import api_router
from app.model.grant import Scope, TokenRequest
from app.model.recipes import parse_recipe
from app.model.task import MAX_TEXT
from app.model.units import parse_moment, unambiguous
from app.services import tokens
from app.services.errors import Invalid
from app.services.upkeep import mark_real
from app.store import activity, digests
from app.store.db.database import DatabaseAway
from app.store.write import deletion

router = api_router("Admin")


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
    made = await tokens.create_token(service.database, grant, wanted)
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


class DeletionQuery(BaseModel):
    """Exactly one of these. Unlike in a filter, an empty value or `*` never means everything."""

    model_config = ConfigDict(extra="forbid")

    id: str | None = Field(None, description="One task")
    run: str | None = Field(None, description="A run and its tasks")
    recipe: str | None = Field(None, description="A recipe's tasks")
    user: str | None = Field(None, description="A user's tasks, runs and digests")
    before: str | None = Field(None, description="All older than a time, or a span such as `365d`")
    dry_run: bool = Field(False, description="Count, and delete nothing")


class DeletedCounts(BaseModel):
    tasks: int
    runs: int
    before: datetime | None = Field(None, description="In a dry run, the time that `before` means")


class RunCorrection(BaseModel):
    model_config = ConfigDict(extra="forbid")

    stub: Literal[False] = Field(description="The run did real work, whatever was reported")


@router.delete("/tasks", response_model=DeletedCounts, response_model_exclude_none=True)
async def delete_tasks(
    request: Request, grant: Admin, selection: Annotated[DeletionQuery, Query()]
) -> DeletedCounts:
    """Delete tasks for good, a few thousand at a time."""
    chosen = selection.model_dump(exclude_none=True, exclude={"dry_run"})
    if len(chosen) != 1 or len(request.query_params.multi_items()) != len(request.query_params):
        raise Invalid("", "Give exactly one of id, run, recipe, user and before")
    database, dry_run = service_of(request).database, selection.dry_run
    if before := parsed("before", selection.before, lambda text: parse_moment(unambiguous(text))):
        tasks, runs = await deletion.prune(database, before, grant.workspace, dry_run=dry_run)
        return DeletedCounts(tasks=tasks, runs=runs, before=before if dry_run else None)
    name, value = chosen.popitem()
    value = parse_recipe(value).canonical if name == "recipe" else value
    tasks, runs = await deletion.delete_where(
        database, grant.workspace, name, value, dry_run=dry_run
    )
    if name == "user" and value and not dry_run:
        async with database.writing() as connection:
            await digests.forget_user(connection, grant.workspace, value)
    return DeletedCounts(tasks=tasks, runs=runs)


@router.patch("/runs/{id:path}", responses=problems(404))
async def correct_run(
    request: Request,
    grant: Admin,
    id: Annotated[str, Path(max_length=MAX_TEXT)],
    correction: RunCorrection,
) -> RunCorrection:
    """Make a run that was wrongly reported as a stub count again. No later report undoes this."""
    await mark_real(service_of(request).database, grant.workspace, id)
    return correction


class ListedProblem(BaseModel):
    seen_at: datetime
    source: str = Field(description="The way in, or an imported file's format")
    action: Literal["dropped", "repaired", "refused", "skipped"]
    field: str = Field(examples=["peakRss"])
    cause: str = Field(examples=["must be a number"])
    task: str | None
    run: str | None
    count: int = Field(description="Records of an import that had this problem; otherwise 1")
    import_id: str | None
    filename: str | None


class Problems(BaseModel):
    rows: list[ListedProblem]


@router.get("/problems", response_model=Problems)
async def list_problems(request: Request, grant: Admin, limit: Limit = 100) -> dict[str, Any]:
    """What was recently dropped, repaired, skipped or refused, and why."""
    async with service_of(request).database.reading() as connection:
        return {"rows": await activity.list_problems(connection, grant.workspace, limit)}
