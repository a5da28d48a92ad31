"""From questions to recommendations and step tables, for routes and pages alike."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from hashlib import sha256

from cachetools import LRUCache

from app.model.grant import Grant
from app.model.recipes import parse_recipe
from app.services.errors import NotAllowed
from app.services.sharing import Coalescer, Turns
from app.settings import Settings
from app.sizing.decision import Rounding
from app.sizing.history import Question, with_size
from app.sizing.lookup import Job, find_history
from app.sizing.recommendation import Advisor, Names, Recommendation
from app.sizing.steps import StepTable, step_table
from app.store.advice_config import read_advice_config
from app.store.db.database import Connection, Database
from app.store.read.history import Selection, StoredTasks

_READS_OF_A_TOKEN = 2  # half of the default pool
_READS_AT_ONCE = 16  # histories in one transaction
_MOST_STEPS = 10_000  # in the cache, of about 2 kB each


class Advice:
    """What all questions to one replica share."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self.rounding = Rounding(settings.advice_floor_bytes, settings.advice_step_bytes)
        self.step_cache = StepCache()
        self.coalescer = Coalescer()  # for equal requests
        self._database = database
        self._turns = Turns(_READS_OF_A_TOKEN)

    @asynccontextmanager
    async def reading(self, viewer: Grant, *, replica: bool = False) -> AsyncIterator[Connection]:
        """However much one token asks, it waits behind itself and not in front of others."""
        async with self._turns.of(viewer.id), self._database.reading(replica=replica) as connection:
            yield connection


async def recommend(advice: Advice, viewer: Grant, jobs: Sequence[Job]) -> list[Recommendation]:
    """Answers in the order of `jobs`. Those that differ only in their numbers share one read.

    Warnings name only the tasks that `viewer` may see.
    """
    alike: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index, (recipe, question, *narrowing) in enumerate(jobs):
        key = recipe, *narrowing, question.input_format, question.fewest_tasks, *question.sizes
        alike[key].append(index)
    groups, answers = iter(alike.values()), {}
    firsts = [jobs[indices[0]] for indices in alike.values()]
    async for advisor in _read_advisors(advice, viewer, firsts):
        for index in next(groups):
            answers[index] = advisor.recommend(jobs[index].question)
            await asyncio.sleep(0)  # a long batch must not hold up ingest
    return [answers[index] for index in range(len(jobs))]


async def step_tables(
    advice: Advice, viewer: Grant, jobs: Sequence[Job], *, memory_only: bool = False
) -> list[StepTable]:
    """In the order of `jobs`. A job that has a size gets one request, for that size."""
    sized = [
        job if job.question.sizes else job._replace(question=with_size(job.question, "bytes", 0))
        for job in jobs
    ]
    tables: list[StepTable] = []
    async for advisor in _read_advisors(advice, viewer, sized):
        tables.append(advice.step_cache.table(advisor, jobs[len(tables)].question, memory_only))
        await asyncio.sleep(0)
    return tables


def whose(viewer: Grant, job: Job) -> Selection:
    """A token that is bound to a user implies that user."""
    if viewer.user and job.user not in (None, viewer.user):
        raise NotAllowed("A token that is bound to a user can name only that user.")
    owner = job._replace(user=viewer.user or job.user).owner
    return Selection(viewer.workspace, job.pipeline, job.source, owner, viewer.only_account)


async def _read_advisors(
    advice: Advice, viewer: Grant, jobs: Sequence[Job]
) -> AsyncIterator[Advisor]:
    """No connection is held while the caller works with an advisor."""
    recipes = [parse_recipe(job.recipe).canonical for job in jobs]
    wanted = [(job, name, whose(viewer, job)) for job, name in zip(jobs, recipes, strict=True)]
    for start in range(0, len(jobs), _READS_AT_ONCE):
        batch, expected = wanted[start : start + _READS_AT_ONCE], defaultdict(list)
        for _, recipe, selection in batch:
            expected[selection].append(recipe)
        # The primary, because advice for a retry must know of the kill a moment ago.
        async with advice.reading(viewer) as connection:
            if not start:
                aliases, queues = await read_advice_config(connection, viewer.workspace, recipes)
            tasks = {one: StoredTasks(connection, one, names) for one, names in expected.items()}
            found = [
                await find_history(tasks[one], job._replace(user=one.user), aliases, recipes)
                for job, _, one in batch
            ]
        for advisor in found:
            names = Names(advisor.names.labels, viewer.sees_tasks, viewer.user)
            yield advisor._replace(queues=queues, rounding=advice.rounding, names=names)


class StepCache:
    """Cron and every launch ask for the same tables again, and each costs dozens of forecasts.

    The history is still read every time, and is part of the key, so a table is never out of date.
    """

    def __init__(self, most_steps: int = _MOST_STEPS) -> None:
        self._tables = LRUCache[bytes, StepTable](most_steps, lambda table: len(table.values))

    def table(self, advisor: Advisor, question: Question, memory_only: bool = False) -> StepTable:
        pasts = filter(None, (advisor.past, advisor.past.family))
        histories = [past.own for past in pasts]
        rest = advisor._asdict() | {"past": [len(history) for history in histories]}
        fingerprint = sha256(ascii((rest, question, memory_only)).encode())
        for history in histories:
            fingerprint.update(history.tobytes())
        if (key := fingerprint.digest()) not in self._tables:
            self._tables[key] = step_table(advisor, question, memory_only=memory_only)
        return self._tables[key]
