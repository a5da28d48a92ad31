"""The sums that a savings report is worked out from."""

from __future__ import annotations

from typing import Literal, NamedTuple

from app.model.prices import Hours


class Request(NamedTuple):
    """What was asked for, in the order of `Hours`, and then the time limit. None is unknown."""

    core: float | None = None
    gib: float | None = None
    gpu: float | None = None
    seconds: float | None = None


class Attempts(NamedTuple):
    """A recipe's ended attempts that are alike in size, request, price and outcome."""

    recipe: str
    after: bool
    outcome: Literal["succeeded", "killed", "other"]
    tasks: int
    request: Request
    hours: float | None  # for which they held their allocations, in all
    held: Hours
    original: Request = Request()  # what they would have asked for with no advice
    retry: bool = False
    pipeline: str | None = None
    size: str | None = None  # the kind of size, and its step
    queue: str | None = None
    gpu_model: str | None = None
    qos: str | None = None
    price_index: int = 0
