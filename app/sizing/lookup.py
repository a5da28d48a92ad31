"""Which past tasks a job is advised from. The service and the backtest both choose them here."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from app.model.history import WINDOW, Alike, History, Labels
from app.model.recipes import Span, former_names, name_pattern, parse_recipe, process_name
from app.sizing.history import Past, Question, measured
from app.sizing.policy import POLICY
from app.sizing.recommendation import Advisor, Names

_MOST_NAMESAKES = 20  # processes of one name in a pipeline, among which a move is still sought


class Job(NamedTuple):
    recipe: str
    question: Question = Question()
    pipeline: str | None = None
    source: str | None = None
    user: str | None = None

    @property
    def owner(self) -> str | None:
        """A pipeline's tasks pool across users. Other jobs are their user's alone."""
        return None if self.pipeline else self.user


class Tasks(Protocol):
    """The tasks of a job's pipeline or owner, or else everybody's."""

    async def of_recipe(self, names: list[str], alike: Alike | None) -> tuple[History, Labels]:
        """The latest successes and kills, and from before a full window the highest peaks.

        `alike` adds older successes that have a peak, one of its size columns, and its format.
        """

    async def of_pattern(self, pattern: str) -> tuple[History, Labels]:
        """The latest successes and kills. A pipeline's tasks are not among them."""

    async def of_family(self, family: str) -> History:
        """The latest successes and kills for memory."""

    async def family_of(self, recipe: str) -> str | None:
        """That of the recipe's latest task. A source may know more than a name shows."""

    async def namesakes(self, process: str) -> list[str]:
        """The pipeline's recipes that have this `process_name`."""

    async def spans(self, names: list[str]) -> list[Span]:
        """When each of these recipes was in use. Those with no task are left out."""


async def find_history(
    tasks: Tasks, job: Job, aliases: Mapping[str, str], also_asked: Collection[str] = ()
) -> Advisor:
    """By name, then by name pattern, and if that is still too little, the family's too."""
    recipe, question = parse_recipe(job.recipe).canonical, job.question
    target = aliases.get(recipe, recipe)
    names = [target, *(name for name, to in aliases.items() if to == target)]
    if job.pipeline:
        former = await _former_names(tasks, target, also_asked)
        names += [name for name in former if name not in names]

    own, labels = await tasks.of_recipe(names, None)
    alike = Alike(tuple(question.sizes), question.input_format)
    if np.count_nonzero(own["succeeded"]) >= WINDOW and _lacks(own, alike):
        own, labels = await tasks.of_recipe(names, alike)
    family = parse_recipe(target).family
    # The numbers in a recipe's parameters are not sample ids.
    has_ids = job.owner and family == target and "#" in name_pattern(target)
    if has_ids and _too_short(own, question):
        wider, wider_labels = await tasks.of_pattern(name_pattern(target))
        if _prefers_pattern(own, wider):
            own, labels = wider, wider_labels
    relatives = None
    if _too_short(own, question):
        family = await tasks.family_of(target) or family
        relatives = await tasks.of_family(family)
    alias_of = target if target != recipe else None
    return Advisor(recipe, alias_of, family, Past(own, relatives), names=Names(labels))


async def _former_names(tasks: Tasks, recipe: str, also_asked: Collection[str]) -> list[str]:
    namesakes = await tasks.namesakes(process_name(recipe))
    if recipe not in namesakes:
        # One that is asked about beside a new name is still in the pipeline.
        namesakes = [name for name in namesakes if name not in also_asked]
    if namesakes in ([], [recipe]) or len(namesakes) > _MOST_NAMESAKES:
        return []
    return former_names(recipe, await tasks.spans(namesakes))


def _too_short(history: History, question: Question) -> bool:
    return bool(np.count_nonzero(measured(history, "peak")) < question.fewest_tasks)


def _lacks(history: History, alike: Alike) -> bool:
    recent = history["succeeded"] & (history["peak"] > 0) & ~history["older"]
    return bool(np.count_nonzero(recent & alike.among(history)) < POLICY.enough_alike)


def _prefers_pattern(own: History, pattern: History) -> bool:
    """Not if this very name has used far more than its pattern does, which that would hide."""
    if len(pattern) <= len(own):
        return False
    mine, peaks = (one["peak"][one["peak"] > 0] for one in (own, pattern))
    return not (len(mine) and len(peaks) and mine.max() > POLICY.unlike_pattern * np.median(peaks))
