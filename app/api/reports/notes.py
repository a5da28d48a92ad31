"""How statistics and reports say what they leave out."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

Undated = Annotated[
    int, Field(description="Tasks that the time window left out for lack of a date")
]


def undated_notes(count: int) -> list[str]:
    return [f"The time window leaves out {count} tasks with no date."] if count else []
