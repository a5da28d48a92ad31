"""From questions to recommendations, for routes and pages alike."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from app.services.service import Service
from app.settings import Settings
from app.sizing.advice import Rounding
from app.sizing.history import Question
from app.sizing.recommendation import Recommendation
from app.store.read.history import read_advisor


class Job(NamedTuple):
    recipe: str
    question: Question = Question()
    pipeline: str | None = None


def rounding_of(settings: Settings) -> Rounding:
    return Rounding(settings.advice_floor_bytes, settings.advice_step_bytes)


async def recommend(service: Service, workspace: str, jobs: Sequence[Job]) -> list[Recommendation]:
    """Answers in the order of `jobs`. Those that differ only in their numbers share one read."""
    alike: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for place, (recipe, question, pipeline) in enumerate(jobs):
        key = recipe, pipeline, question.input_format, question.strategy, *question.sizes
        alike[key].append(place)
    answers = {}
    for places in alike.values():
        recipe, question, pipeline = jobs[places[0]]
        # The primary, because advice for a retry must know of the kill a moment ago.
        async with service.database.reading() as connection:
            advisor = await read_advisor(
                connection, workspace, recipe, pipeline, question, rounding_of(service.settings)
            )
        for place in places:
            answers[place] = advisor.recommend(jobs[place].question)
            await asyncio.sleep(0)  # a long batch must not hold up ingest
    return [answers[place] for place in range(len(jobs))]
