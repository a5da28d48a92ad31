"""Which former names a pipeline's process had, before it or a workflow around it was moved."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple


class Span(NamedTuple):
    """The first and last task that a pipeline ran under a name."""

    name: str
    first_at: datetime
    first_run: str | None
    last_at: datetime
    last_run: str | None

    def precedes(self, other: Span) -> bool:
        shares_a_run = self.last_run is not None and self.last_run == other.first_run
        return self.last_at < other.first_at and not shares_a_run


def process_name(recipe: str) -> str:
    """Without the workflows around it."""
    return recipe.rpartition(":")[2]


def former_names(recipe: str, spans: Sequence[Span]) -> list[str]:
    """Among the spans of one `process_name`, those that ended before the recipe's began.

    A pipeline often includes one module twice, for unlike work. Such names are in use together,
    so the path that is most like the recipe's is taken, and none if that leaves a doubt.
    """
    own = next((span for span in spans if span.name == recipe), None)
    earlier = [span for span in spans if span is not own and (not own or span.precedes(own))]

    def likeness(span: Span) -> int:
        return len(set(span.name.split(":")) & set(recipe.split(":")))

    best = max(map(likeness, earlier), default=0)
    chain = sorted((one for one in earlier if likeness(one) == best), key=lambda one: one.first_at)
    if all(older.precedes(newer) for older, newer in pairwise(chain)):
        return [span.name for span in chain]
    return []
