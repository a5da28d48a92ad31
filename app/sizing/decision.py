"""From a forecast to an amount, by named floors and caps. The one that wins is the explanation."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from app.model.task import MIB
from app.sizing.trend import Floats

_LARGEST = 2**53

Rule = Literal[
    "forecast",
    "family",
    "few_tasks",
    "rough_peaks",
    "no_retry",
    "own_request",
    "past_request",
    "filled_limit",
    "outlier",
    "kill",
]


class Rounding(NamedTuple):
    floor: int = 64 * MIB
    step: int = 16 * MIB

    def up(self, amounts: Floats) -> Floats:
        return np.asarray(np.maximum(np.ceil(amounts / self.step) * self.step, self.floor))

    def whole(self, amount: float) -> int:
        return min(max(math.ceil(amount / self.step) * self.step, self.floor), _LARGEST)


class Limit(NamedTuple):
    """An amount of 0 or None does not apply."""

    rule: Rule
    amount: float | None


class AtLeast(Limit):
    pass


class AtMost(Limit):
    pass


class Decision(NamedTuple):
    amount: int | None = None
    rule: Rule | None = None


def decide(limits: Iterable[Limit], rounding: Rounding) -> Decision:
    """Each limit overrules those before it. Only the own request is not rounded."""
    decision = Decision()
    for limit in limits:
        if not limit.amount:
            continue
        exact = limit.rule == "own_request"
        amount = math.ceil(limit.amount) if exact else rounding.whole(limit.amount)
        so_far = decision.amount or 0
        if amount <= so_far if isinstance(limit, AtMost) else amount > so_far:
            decision = Decision(amount, limit.rule)
    return decision
