"""What a token allows, and what an admin may ask of a new one."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
)

from app.model.task import MAX_TEXT, one_spelling

WORKSPACE_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,62}$"

Scope = Literal["write", "read", "admin", "job", "user"]
_INCLUDED: dict[Scope, tuple[Scope, ...]] = {"job": ("write",), "user": ("write", "job", "read")}


class Grant(msgspec.Struct, frozen=True):
    workspace: str
    scope: Scope
    root: bool = False  # may manage the tokens of every workspace
    id: str | None = None  # the token's; None for an anonymous reader
    user: str | None = None  # what it sends is this user's, and it reads only this user's work
    account: str | None = None  # who pays for the tasks that it sends; but see `only_account`
    expires_at: datetime | None = None
    holder: str | None = None  # the user who gets this view by signing in through the provider

    def allows(self, scope: Scope) -> bool:
        return self.scope in (scope, "admin") or scope in _INCLUDED.get(self.scope, ())

    @property
    def only_account(self) -> str | None:
        """A lab's view: a `read` token with an account sees that account's work and no other."""
        return self.account if self.scope == "read" else None

    @property
    def sees_tasks(self) -> bool:
        """Whether an answer may name any task, run or user of the workspace."""
        return self.allows("read") and self.user is None and self.only_account is None

    @property
    def label(self) -> str:
        """Whose work it sees, for a reader of the pages."""
        bounds = {"user": self.user, "account": self.only_account}
        return ", ".join(f"{kind} {name}" for kind, name in bounds.items() if name) or "everybody"

    @property
    def is_limited(self) -> bool:
        """Whether users' own jobs hold it, so that its requests and what it stores are capped."""
        return self.scope in ("job", "user")

    @property
    def is_trusted(self) -> bool:
        """Whether a scheduler's accounting that it sends is the scheduler's record."""
        return self.scope in ("write", "admin") and self.user is None


_PRINTABLE = r"^[^\x00-\x1f]*$"
_Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT, pattern=_PRINTABLE),
    AfterValidator(one_spelling),  # as in tasks, or it would match none
]


class TokenRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    scope: Scope
    name: str = Field("", max_length=100, pattern=_PRINTABLE, examples=["nextflow"])
    workspace: str | None = Field(
        None, pattern=WORKSPACE_PATTERN, description="Only the first admin may name another"
    )
    user: _Name | None = Field(
        None, description="What the token sends is this user's, and it reads only this user's work"
    )
    account: _Name | None = Field(
        None,
        description="Who pays for its tasks, where they do not say. "
        "A read token sees only this account's work",
    )
    holder: _Name | None = Field(
        None, description="Who sees what this read token sees, on signing in through OpenID Connect"
    )
    expires_at: AwareDatetime | None = Field(
        None, description="No later than the caller's own expiry", examples=["2099-01-01T00:00:00Z"]
    )

    @field_validator("expires_at")
    @classmethod
    def _storable(cls, moment: datetime | None) -> datetime | None:
        if moment and moment.year >= 9999:
            raise ValueError("must be before the year 9999; leave it out for no expiry")
        return moment
