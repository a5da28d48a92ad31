"""Each reason to doubt a piece of advice, as a code for programs and a sentence for people."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from app.model.history import History, Labels
from app.model.units import format_bases, format_bytes
from app.sizing.history import Question, Samples
from app.sizing.memory import Doubt, MemoryAdvice

Code = Literal[
    "mixed_history", "outlier", "beyond_history", "rough_peaks", "little_history", "recent_fall"
]
_MOST_NAMED = 4
_TOO_SHORT = "The tasks were too short to be sampled more than twice, or only partly measured"
_DOUBTS: dict[Doubt, tuple[Code, str]] = {
    "family": ("little_history", "This recipe has too few tasks of its own."),
    "few_tasks": ("little_history", "Too few tasks have succeeded to go far from the request."),
    "only_kills": ("little_history", "Kills show only a lower bound, so it may need far more."),
    "test_run": ("beyond_history", "The history looks like a test run, not like real inputs."),
    "rough": ("rough_peaks", f"{_TOO_SHORT}, so the margin is wide."),
    "unmeasured": ("rough_peaks", f"{_TOO_SHORT}, so the need is unknown."),
}


class AdviceWarning(BaseModel):
    code: Code = Field(description="More codes may be added")
    message: str = Field(description="One sentence")


class Names(NamedTuple):
    """What warnings may name. Advice draws on everybody's tasks, but not everybody may see them."""

    labels: Labels = Labels()
    everyone: bool = True
    user: str | None = None  # whose tasks may be named, if not everyone's

    def of(self, rows: History, key: str) -> list[str | None]:
        """One of `Labels` for each row that may be named."""
        values, users = getattr(self.labels, key), self.labels.user
        indices = rows["label"].astype(int) if values else ()
        return [
            values[i] for i in indices if self.everyone or (self.user and users[i] == self.user)
        ]


def find_warnings(advice: MemoryAdvice, question: Question, names: Names) -> list[AdviceWarning]:
    if advice.amount is None:
        return []
    found = [_DOUBTS[advice.doubt]] if advice.doubt in _DOUBTS else []
    if advice.samples is not None and advice.doubt != "family":
        found += _about_samples(advice, advice.samples, question, names)
    return [AdviceWarning(code=code, message=message) for code, message in found]


def _about_samples(
    advice: MemoryAdvice, samples: Samples, question: Question, names: Names
) -> Iterator[tuple[Code, str]]:
    if advice.doubt == "far":
        times = f"{samples.growth(question):,.0f} times"
        yield "beyond_history", f"The input is {times} the largest seen, too far to be sure."
    if samples.has_one_node:
        yield "rough_peaks", "A peak may be that of one node, so every node is given as much."
    elif samples.fills_limit:
        cause = "as the page cache does" if samples.has_page_cache else "as a heap does"
        yield "rough_peaks", f"Peaks fill any limit, {cause}, so the need may be lower."
    if samples.mixed is not None:
        yield "mixed_history", _mixed(samples, names)
    elif samples.before_fall is not None:
        yield "recent_fall", "The latest tasks used far less, but in too few runs to rely on."
    for index in range(len(samples.outliers)):
        yield "outlier", _outlier(samples, index, names, covered=advice.doubt == "outlier")


def _mixed(samples: Samples, names: Names) -> str:
    """Says which parameter tells the origins apart, and its values."""
    opening = "Unlike work shares this name, and the advice covers the heaviest"
    # The first task of each origin stands for it, with the heaviest origins first.
    _, firsts = np.unique(samples.rows["origin"], return_index=True)
    assert samples.mixed is not None
    heavy, light = (samples.rows[firsts[samples.mixed[firsts] == side]] for side in (True, False))
    everyone = Names(names.labels)
    for key in ("pipeline", "source", "user"):
        if set(everyone.of(light, key)) - set(everyone.of(heavy, key)):
            choices = [
                one for one in dict.fromkeys(names.of(heavy, key) + names.of(light, key)) if one
            ]
            listed = ", ".join(choices[:_MOST_NAMED]) + (", ..." * (len(choices) > _MOST_NAMED))
            return f"{opening}, so name a {key}{listed and f' ({listed})'} for a tighter answer."
    return f"{opening}, so name a pipeline, source or user for a tighter answer."


def _outlier(samples: Samples, index: int, names: Names, *, covered: bool) -> str:
    row, ids = samples.outliers[index], names.of(samples.outliers[index : index + 1], "id")
    task = f"Task {ids[0]}" if ids else "One task"
    figures = f"a peak of {format_bytes(row['peak'])}"
    if samples.axis:
        spell = format_bases if samples.axis == "bases" else format_bytes
        figures += f" for an input of {spell(row[samples.axis])}"
    outcome = "is covered in case it is real" if covered else "is left out"
    return f"{task}, with {figures}, is far from all others and {outcome}."


def count_tasks(count: int) -> str:
    return "1 task" if count == 1 else f"{count} tasks"
