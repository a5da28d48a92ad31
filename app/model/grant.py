"""What a token allows."""

from datetime import datetime
from typing import Literal

import msgspec

WORKSPACE_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,62}$"

Scope = Literal["write", "read", "admin", "job"]


class Grant(msgspec.Struct, frozen=True):
    workspace: str
    scope: Scope
    root: bool = False  # may manage the tokens of every workspace
    id: str | None = None  # the token's; None for an anonymous reader
    user: str | None = None  # what it sends is this user's, and it reads only this user's work
    account: str | None = None  # for the tasks that it sends, where they name none
    expires_at: datetime | None = None

    @property
    def sees_tasks(self) -> bool:
        """Whether an answer may name any task, run or user of the workspace."""
        return self.scope in ("read", "admin") and self.user is None

    @property
    def is_trusted(self) -> bool:
        """Whether a scheduler's accounting that it sends is the scheduler's record."""
        return self.scope in ("write", "admin") and self.user is None
