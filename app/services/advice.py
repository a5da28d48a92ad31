"""From questions to recommendations and step tables, for routes and pages alike."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from hashlib import blake2b

from cachetools import LRUCache

from app.model.grant import Grant
from app.services.histories import Histories, Job
from app.services.sharing import Coalescer, Turns
from app.settings import Settings
from app.sizing.decision import Rounding
from app.sizing.history import Question, with_size
from app.sizing.recommendation import Advisor, Recommendation
from app.sizing.steps import StepTable, one_size_table, step_table
from app.sizing.warnings import Names
from app.store.db.database import Connection, Database

_READS_OF_A_TOKEN = 2  # half of the default pool
_MOST_STEPS = 10_000  # in the cache, of about 4 kB each


class Advice:
    """What all questions to one replica share."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self.rounding = Rounding(settings.advice_floor_bytes, settings.advice_step_bytes)
        self.step_cache = StepCache()
        self.coalescer = Coalescer()
        self._database = database
        self._turns = Turns(_READS_OF_A_TOKEN)

    @asynccontextmanager
    async def reading(
        self, viewer: Grant | None, *, replica: bool = False
    ) -> AsyncIterator[Connection]:
        """However much one token asks, it waits behind itself and not in front of others."""
        async with (
            self._turns.of(viewer and viewer.id),
            self._database.reading(replica=replica) as connection,
        ):
            yield connection


async def recommend(
    advice: Advice, workspace: str, jobs: Sequence[Job], *, viewer: Grant | None = None
) -> list[Recommendation]:
    """Answers in the order of `jobs`. Those that differ only in their numbers share one read.

    Warnings name only the tasks that `viewer` may see, and so none without one.
    """
    key = "recommend", workspace, viewer, *jobs
    return await advice.coalescer.run(key, lambda: _recommend(advice, workspace, jobs, viewer))


async def _recommend(
    advice: Advice, workspace: str, jobs: Sequence[Job], viewer: Grant | None
) -> list[Recommendation]:
    histories = Histories(workspace, jobs, viewer)
    alike: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index, (recipe, question, *narrowing) in enumerate(jobs):
        key = recipe, *narrowing, question.input_format, question.strategy, *question.sizes
        alike[key].append(index)
    answers = {}
    for indices in alike.values():
        advisor = await _read_advisor(advice, histories, jobs[indices[0]], viewer)
        for index in indices:
            answers[index] = advisor.recommend(jobs[index].question)
            await asyncio.sleep(0)  # a long batch must not hold up ingest
    return [answers[index] for index in range(len(jobs))]


async def step_tables(
    advice: Advice, workspace: str, jobs: Sequence[Job], *, viewer: Grant | None = None
) -> list[StepTable]:
    """In the order of `jobs`. A job that has a size gets one request, for that size."""
    histories, tables = Histories(workspace, jobs, viewer), []
    for job in jobs:
        if job.question.sizes:
            advisor = await _read_advisor(advice, histories, job, viewer)
            tables.append(one_size_table(advisor, job.question))
        else:
            sized = job._replace(question=with_size(job.question, "bytes", 0))
            advisor = await _read_advisor(advice, histories, sized, viewer)
            tables.append(advice.step_cache.table(advisor, job.question))
    return tables


async def _read_advisor(
    advice: Advice, histories: Histories, job: Job, viewer: Grant | None
) -> Advisor:
    # The primary, because advice for a retry must know of the kill a moment ago.
    async with advice.reading(viewer) as connection:
        recipe, alias_of, family, past, labels = await histories.read(connection, job)
    names = Names(labels, viewer.sees_tasks, viewer.user) if viewer else Names(labels, False)
    return Advisor(recipe, alias_of, family, past, histories.queues, advice.rounding, names)


class StepCache:
    """Cron and every launch ask for the same tables again, and each costs dozens of forecasts.

    The history is still read every time, and is part of the key, so a table is never out of date.
    """

    def __init__(self, most_steps: int = _MOST_STEPS) -> None:
        self._tables = LRUCache[bytes, StepTable](most_steps, _size)

    def table(self, advisor: Advisor, question: Question) -> StepTable:
        key = _fingerprint(advisor, question)
        if key not in self._tables:
            self._tables[key] = step_table(advisor, question)
        return self._tables[key]


def _size(table: StepTable) -> int:
    return len(table.steps) + 2  # and one each for an unknown size and beyond


def _fingerprint(advisor: Advisor, question: Question) -> bytes:
    histories = [one for one in (advisor.past.own, advisor.past.family) if one is not None]
    rest = advisor._asdict() | {"past": [len(history) for history in histories]}
    fingerprint = blake2b(ascii((rest, question)).encode())
    for history in histories:
        fingerprint.update(history.tobytes())
    return fingerprint.digest()
