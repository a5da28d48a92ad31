"""The sums that a savings report is worked out from."""

from __future__ import annotations

from typing import Literal, NamedTuple

from app.model.prices import Hours


class Attempts(NamedTuple):
    """A recipe's ended attempts that are alike in size, price and outcome, before or after."""

    recipe: str
    after: bool
    pipeline: str | None
    size: str | None  # the kind of size, and its step
    queue: str | None
    gpu_model: str | None
    qos: str | None
    outcome: Literal["succeeded", "killed", "other"]
    tasks: int
    retries: int
    hours: Hours  # reserved; `gib` is None where the request or the time is unknown
