"""Users' digests. The service sends no mail: it records what `taskgauge digest --send` sends."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated

from fastapi import Query, Request, Security
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from app.http.auth import Admin, Reader, TokenCheck
from app.http.errors import ApiError, problems
from app.http.query import BaseQuery, Values, parse_each, parsed
from app.http.request import base_url, service_of
from app.http.routing import api_router
from app.model.findings import Digests, Scheduler
from app.model.grant import Grant
from app.model.task import EARLIEST, MAX_TEXT, one_spelling
from app.model.units import parse_moment
from app.services.digests import read_digests, week_of
from app.services.errors import Invalid
from app.store import digests
from app.store.tables import DigestMailRow

router = api_router("Reports", prefix="/api/v1/digests")

_LAST_YEAR = 2999
_Text = Annotated[
    str, Field(max_length=MAX_TEXT, pattern=r"^[^\x00]*$"), AfterValidator(one_spelling)
]
_UserOrAdmin = Annotated[Grant, Security(TokenCheck("user"), scopes=["user"])]


class DigestQuery(BaseQuery):
    since: str | None = Field(
        None, description="A time, or a span before now. Default: a week before `until`"
    )
    until: str | None = Field(None, description="Likewise. Default: now")
    user: Values = Field([], description="Only these users")
    scheduler: Scheduler = Field(
        "slurm", description="Whose syntax the lines have, for jobs whose records name none"
    )


class MailKey(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: _Text = Field("", description="Empty for the admin's summary")
    week: str = Field(description="Any time in that calendar week", examples=["2026-12-28"])


class Mail(MailKey):
    findings: list[_Text] = Field([], max_length=100, description="The `key` of each")
    sent: bool = Field(True, description="False claims it, for 15 minutes or until it is sent")


class OptOut(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: _Text | None = Field(None, description="By default the token's user")
    opted_out: bool = True


@router.get("")
async def get_digests(
    request: Request, grant: Reader, query: Annotated[DigestQuery, Query()]
) -> Digests:
    """For each user, the few changes most worth making, each with its cost and a line to paste."""
    since, until = parsed("since", query.since, _moment), parsed("until", query.until, _moment)
    if since and since > (until or parse_moment("now")):
        raise Invalid("since", "must not be later than `until`")
    return await read_digests(
        service_of(request).advice,
        grant,
        since=since,
        until=until,
        users=query.user,
        scheduler=query.scheduler,
        service_url=base_url(request),
    )


@router.post("/mails", status_code=204, responses=problems(408, 409, 413))
async def claim_mail(request: Request, grant: Admin, mail: Mail) -> None:
    """Claim a mail, or record that it was sent. Each succeeds once for a user and week."""
    database = service_of(request).database
    row = DigestMailRow(
        workspace=grant.workspace,
        user=mail.user,
        week=_week(mail),
        findings=mail.findings,
        claimed_at=None if mail.sent else database.now(),
    )
    async with database.writing() as connection:
        if not await digests.add_mail(connection, row):
            raise ApiError(409, "That week's mail has already been sent.")


@router.delete("/mails", status_code=204)
async def release_mail(request: Request, grant: Admin, key: Annotated[MailKey, Query()]) -> None:
    """Forget a mail that could not be sent, so that the next run sends it."""
    week = _week(key)
    async with service_of(request).database.writing() as connection:
        await digests.delete_mail(connection, grant.workspace, key.user, week)


@router.put("/opt-out", responses=problems(408, 413))
async def put_opt_out(request: Request, grant: _UserOrAdmin, wanted: OptOut) -> OptOut:
    """Stop a user's mails, or start them again. An admin may name any user."""
    if not (user := wanted.user or grant.user):
        raise Invalid("user", "is needed, since the token is bound to none")
    if grant.user not in (None, user):
        raise ApiError(403, "A token that is bound to a user can name only that user.")
    async with service_of(request).database.writing() as connection:
        await digests.set_opt_out(connection, grant.workspace, user, wanted.opted_out)
    return OptOut(user=user, opted_out=wanted.opted_out)


def _week(key: MailKey) -> datetime:
    return week_of(*parse_each("week", [key.week], _moment))


def _moment(text: str) -> datetime:
    moment = parse_moment(text)
    if not EARLIEST.year <= moment.year <= _LAST_YEAR:
        raise ValueError(f"must lie in the years {EARLIEST.year} to {_LAST_YEAR}")
    return moment
