"""Which past tasks a job is advised from, and whose."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from app.model.grant import Grant
from app.model.history import WINDOW, Labels
from app.model.queues import Queue
from app.model.recipes import former_names, parse_recipe, process_name
from app.services.errors import NotAllowed
from app.sizing.history import Past, Question, count_alike, pattern_to_try, prefers_pattern
from app.sizing.memory import too_short
from app.sizing.policy import POLICY
from app.store.advice_config import read_advice_config
from app.store.db.database import Connection
from app.store.read import history as store
from app.store.read.history import Selection

_MOST_NAMESAKES = 20  # processes of one name in a pipeline, among which a move is still sought


class Job(NamedTuple):
    recipe: str
    question: Question = Question()
    pipeline: str | None = None
    source: str | None = None
    user: str | None = None


class Found(NamedTuple):
    """It serves every question that differs from the job's only in its numbers."""

    recipe: str
    alias_of: str | None
    family: str
    past: Past
    labels: Labels


def whose(workspace: str, job: Job, viewer: Grant | None) -> Selection:
    """A pipeline's tasks pool across users. Other jobs are their user's alone, if one is known."""
    bound = viewer.user if viewer else None
    if bound and job.user not in (None, bound):
        raise NotAllowed("A token that is bound to a user can name only that user.")
    user = None if job.pipeline else bound or job.user
    return Selection(
        workspace, job.pipeline, job.source, user, viewer.only_account if viewer else None
    )


class Histories:
    """Reads for the jobs of one request, and what they have in common only once."""

    def __init__(self, workspace: str, jobs: Sequence[Job], viewer: Grant | None) -> None:
        self.queues: list[Queue] = []
        self._workspace, self._viewer = workspace, viewer
        self._recipes = {parse_recipe(job.recipe).canonical for job in jobs}
        self._aliases: dict[str, str] | None = None
        self._processes: dict[str, dict[str, list[str]]] = {}

    async def read(self, connection: Connection, job: Job) -> Found:
        """By name, then by name pattern, and if that is still too little, the family's too."""
        recipe, question = parse_recipe(job.recipe).canonical, job.question
        selection = whose(self._workspace, job, self._viewer)
        if self._aliases is None:
            config = await read_advice_config(connection, self._workspace, [*self._recipes])
            self._aliases, self.queues = config
        target = self._aliases.get(recipe, recipe)
        names = [target, *(name for name, to in self._aliases.items() if to == target)]
        if job.pipeline:
            former = await self._former_names(connection, job.pipeline, target)
            names += [name for name in former if name not in names]

        own, labels = await store.read_recipe(connection, selection, names)
        if own["succeeded"].sum() >= WINDOW and count_alike(own, question) < POLICY.enough_alike:
            wanted = question.sizes, question.input_format
            own, labels = await store.read_recipe(connection, selection, names, wanted)
        family = parse_recipe(target).family
        if (
            selection.user
            and too_short(own, question)
            and (pattern := pattern_to_try(target, family))
        ):
            wider, wider_labels = await store.read_pattern(connection, selection, pattern)
            if prefers_pattern(own, wider):
                own, labels = wider, wider_labels
        past = Past(own)
        if too_short(own, question):
            family = await store.stored_family(connection, selection, target) or family
            past = Past(own, await store.read_family(connection, selection, family))
        return Found(recipe, target if target != recipe else None, family, past, labels)

    async def _former_names(self, connection: Connection, pipeline: str, recipe: str) -> list[str]:
        if pipeline not in self._processes:
            self._processes[pipeline] = defaultdict(list)
            for name in await store.list_processes(connection, self._workspace, pipeline):
                self._processes[pipeline][process_name(name)].append(name)
        namesakes = self._processes[pipeline][process_name(recipe)]
        if recipe not in namesakes:
            # One that is asked about beside a new name is still in the pipeline.
            namesakes = [name for name in namesakes if name not in self._recipes]
        if namesakes in ([], [recipe]) or len(namesakes) > _MOST_NAMESAKES:
            return []
        spans = await store.read_spans(connection, self._workspace, pipeline, namesakes)
        return former_names(recipe, spans)
