"""What an admin may ask of a new token, through the API or straight in the database."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints, field_validator

from app.model.grant import WORKSPACE_PATTERN, Scope
from app.model.task import MAX_TEXT

_PRINTABLE = r"^[^\x00-\x1f]*$"
_Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT, pattern=_PRINTABLE),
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
