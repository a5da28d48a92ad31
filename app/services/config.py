"""Config for a runner or scheduler, and the step tables from which it is written."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from app.model.grant import Grant
from app.model.suggestions import did_you_mean
from app.services.advice import Advice, Job, step_tables
from app.services.errors import Invalid, NotFound
from app.sizing.config.plan import Options, Plan, Runner, Setting
from app.sizing.config.runners import RUNNERS, Language
from app.sizing.config.selection import Choice, PipelineSource, make_plan
from app.sizing.history import Question
from app.sizing.steps import StepTable
from app.store.advice_config import list_queues
from app.store.read.filters import Filters
from app.store.read.lists import has_tasks
from app.store.read.stats import busiest_recipes

MAX_RECIPES = 1000
_ADVICE_ALONE = Runner(lambda _: [], Options())


class ConfigRequest(NamedTuple):
    """With no recipes named, it covers every recipe of `pipeline` and `source`."""

    recipes: Sequence[str] = ()
    question: Question = Question()
    pipeline: str | None = None
    source: str | None = None
    settings: Sequence[Setting] = ()
    min_memory_bytes: int | None = None
    attempt: int = 1
    skip: Sequence[str] = ()
    pipeline_source: PipelineSource | None = None
    viewer: Grant | None = None  # without one, warnings name no task or pipeline

    @property
    def user(self) -> str | None:
        return self.viewer.user if self.viewer else None

    @property
    def only_account(self) -> str | None:
        return self.viewer.only_account if self.viewer else None


async def write_config(
    advice: Advice, workspace: str, language: Language, request: ConfigRequest
) -> str:
    plan = await plan_config(advice, workspace, language, request)
    lines = await asyncio.to_thread(RUNNERS[language].write, plan)
    return "".join(f"{line}\n" for line in lines)


async def plan_config(
    advice: Advice, workspace: str, language: Language | None, request: ConfigRequest
) -> Plan:
    """Without a language, the plan has no runner's floor or overhead."""
    runner = RUNNERS[language] if language else _ADVICE_ALONE
    options = replace(runner.defaults, attempt=request.attempt)
    if request.settings:
        options = replace(options, settings=frozenset(request.settings))
    if request.min_memory_bytes is not None:
        options = replace(options, floor_bytes=request.min_memory_bytes)

    recipes = request.recipes or await _all_recipes(advice, workspace, request, runner)
    jobs = [Job(recipe, request.question, request.pipeline) for recipe in sorted(set(recipes))]
    tables = await step_tables(advice, workspace, jobs, viewer=request.viewer)
    if request.question.sizes and runner.overrides_requests:
        tables = list(map(_keep_request_if_far, tables))
    for table in tables if request.recipes else ():
        await _check_known(advice, workspace, table, runner, request)
    async with advice.reading(request.viewer) as connection:
        queues = await list_queues(connection, workspace)
    choice = Choice(
        request.question,
        request.pipeline,
        named=bool(request.recipes),
        skip=request.skip,
        source=request.pipeline_source,
    )
    return await asyncio.to_thread(make_plan, runner, tables, queues, options, choice)


def _keep_request_if_far(table: StepTable) -> StepTable:
    """A pipeline's own request is a better guess than ours for an input far beyond any seen."""
    is_far = any(warning.code == "beyond_history" for warning in table.unknown.evidence.warnings)
    return table._replace(keep_request=table.keep_request or is_far)


async def _all_recipes(
    advice: Advice, workspace: str, request: ConfigRequest, runner: Runner
) -> list[str]:
    given = {"pipeline": request.pipeline, "source": request.source}
    values = {key: [text] for key, text in given.items() if text}
    # A token that is bound to a user lists only that user's recipes, but a pipeline is shared.
    filters = Filters(workspace, values, only_user=None if request.pipeline else request.user)
    filters = replace(filters, only_account=request.only_account)
    async with advice.reading(request.viewer, replica=True) as connection:
        recipes, count = await busiest_recipes(connection, filters, MAX_RECIPES)
    if count > MAX_RECIPES and not runner.takes_busiest:
        cause = f"must be named, or narrowed with pipeline: there are more than {MAX_RECIPES}"
        raise Invalid("recipe", cause)
    if not recipes:
        raise NotFound("No finished tasks match, so there is nothing to configure.")
    return recipes


async def _check_known(
    advice: Advice, workspace: str, table: StepTable, runner: Runner, request: ConfigRequest
) -> None:
    """A mistyped name would otherwise give config that does nothing, in silence."""
    unknown = table.unknown
    # A scheduler's job with new parameters can be sized by its family. A process cannot.
    stands_in = unknown.evidence.family and not runner.overrides_requests
    if unknown.alias_of or stands_in or (unknown.evidence.tasks and not unknown.evidence.family):
        return
    async with advice.reading(request.viewer) as connection:
        if await has_tasks(connection, workspace, table.recipe):
            return
        known, _ = await busiest_recipes(
            connection,
            Filters(workspace, only_user=request.user, only_account=request.only_account),
            MAX_RECIPES,
        )
    suggestion = await asyncio.to_thread(did_you_mean, table.recipe, known)
    raise NotFound(f"No task of the recipe `{table.recipe}` has been recorded.{suggestion}")
