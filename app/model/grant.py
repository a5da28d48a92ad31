"""What a token allows."""

from typing import Literal

import msgspec

Scope = Literal["write", "read", "admin"]


class Grant(msgspec.Struct, frozen=True):
    workspace: str
    scope: Scope
    root: bool = False  # may manage the tokens of every workspace
