"""How far `taskgauge pull` has come with one workspace of Seqera Platform."""

from __future__ import annotations

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, Field

MAX_RUNS = 4000  # in a checkpoint, which must fit a request body of 256 KiB
# It becomes a part of a URL, so it may hold no dot, slash or escape.
PLATFORM_ID = r"^[A-Za-z0-9_-]{1,64}$"

RunId = Annotated[str, Field(pattern=PLATFORM_ID)]


class Checkpoint(BaseModel):
    since: AwareDatetime | None = Field(None, description="Null means the start of the history")
    until: AwareDatetime | None = Field(
        None, description="Every run submitted between `since` and this is copied"
    )
    runs: dict[RunId, Annotated[str, Field(pattern=r"^[0-9a-f]{0,16}$")]] = Field(
        {},
        max_length=MAX_RUNS,
        description="Later runs, each with a digest of how it was copied; empty while unfinished",
    )
