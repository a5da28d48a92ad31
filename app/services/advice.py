"""From questions to recommendations, for routes and pages alike."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from app.model.history import WINDOW
from app.model.recipes import parse_recipe
from app.services.service import Service
from app.settings import Settings
from app.sizing.advice import Past, Rounding, too_short
from app.sizing.history import ENOUGH_ALIKE, Question, count_alike
from app.sizing.recommendation import Advisor, Recommendation
from app.store.advice_config import read_advice_config
from app.store.read.history import read_family, read_recipe, stored_family


class Job(NamedTuple):
    recipe: str
    question: Question = Question()
    pipeline: str | None = None


def rounding_of(settings: Settings) -> Rounding:
    return Rounding(settings.advice_floor_bytes, settings.advice_step_bytes)


async def recommend(service: Service, workspace: str, jobs: Sequence[Job]) -> list[Recommendation]:
    """Answers in the order of `jobs`. Those that differ only in their numbers share one read."""
    alike: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index, (recipe, question, pipeline) in enumerate(jobs):
        key = recipe, pipeline, question.input_format, question.strategy, *question.sizes
        alike[key].append(index)
    answers = {}
    for indices in alike.values():
        advisor = await read_advisor(service, workspace, jobs[indices[0]])
        for index in indices:
            answers[index] = advisor.recommend(jobs[index].question)
            await asyncio.sleep(0)  # a long batch must not hold up ingest
    return [answers[index] for index in range(len(jobs))]


async def read_advisor(service: Service, workspace: str, job: Job) -> Advisor:
    """The result serves every question that differs from the job's only in its numbers."""
    recipe, question = parse_recipe(job.recipe).canonical, job.question
    # The primary, because advice for a retry must know of the kill a moment ago.
    async with service.database.reading() as connection:
        target, aliases, queues = await read_advice_config(connection, workspace, recipe)
        scope, names = (connection, workspace, job.pipeline), [target, *aliases]
        own = await read_recipe(*scope, names)
        if own["succeeded"].sum() >= WINDOW and count_alike(own, question) < ENOUGH_ALIKE:
            own = await read_recipe(*scope, names, (question.sizes, question.input_format))
        family, past = parse_recipe(target).family, Past(own)
        if too_short(own, question):
            family = await stored_family(connection, workspace, target) or family
            past = Past(own, await read_family(*scope, family))
    alias_of = target if target != recipe else None
    return Advisor(recipe, alias_of, family, past, queues, rounding_of(service.settings))
