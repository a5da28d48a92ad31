"""Config for a runner or scheduler, and the step tables from which it is written."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from app.model.grant import Grant
from app.model.recipes import did_you_mean, process_name
from app.services.advice import Advice, step_tables, whose
from app.services.errors import Invalid, NotFound
from app.sizing.config.plan import Options, Plan, Runner, Setting, plan_recipe
from app.sizing.config.selection import (
    RUNNERS,
    Choice,
    Language,
    PipelineSource,
    Process,
    make_plan,
)
from app.sizing.config.slurm import SBATCH, table_head, table_row
from app.sizing.history import Question
from app.sizing.lookup import Job
from app.sizing.steps import StepTable
from app.store.advice_config import list_queues
from app.store.db.database import Connection
from app.store.read.filters import Filters
from app.store.read.history import Selection, StoredTasks, busiest_like_jobs
from app.store.read.processes import own_memory_and_verdicts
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
    user: str | None = None
    # In place of `recipes`, each with a question of its own. These may be new to the service.
    questions: Mapping[str, Question] | None = None
    vouched: bool = True  # whoever named the recipes takes them to be safe to resize

    def job(self, recipe: str) -> Job:
        question = (self.questions or {}).get(recipe, self.question)
        return Job(recipe, question, self.pipeline, user=self.user)


class Config(NamedTuple):
    text: str
    plan: Plan  # what the text holds and leaves out
    request: ConfigRequest


async def write_config(
    advice: Advice, workspace: str, language: Language, request: ConfigRequest
) -> str:
    return (await _write(advice, workspace, language, request)).text


async def offer_config(
    advice: Advice, workspace: str, language: Language, request: ConfigRequest
) -> Config:
    """For a page. It routes to any queues, and nobody has vouched for the recipes that it names."""
    defaults = RUNNERS[language].defaults.settings
    async with advice.reading(request.viewer) as connection:
        if "queue" not in defaults and await list_queues(connection, workspace):
            request = request._replace(settings=(*sorted(defaults), "queue"))
    return await _write(advice, workspace, language, request._replace(vouched=False))


async def _write(
    advice: Advice, workspace: str, language: Language, request: ConfigRequest
) -> Config:
    runner = RUNNERS[language]
    plan = await _plan(advice, workspace, runner, request, is_written=True)
    lines = await asyncio.to_thread(runner.write, plan)
    return Config("".join(f"{line}\n" for line in lines), plan, request)


async def plan_config(
    advice: Advice, workspace: str, language: Language | None, request: ConfigRequest
) -> Plan:
    """Without a language, the plan has no runner's floor or overhead."""
    return await _plan(advice, workspace, RUNNERS[language] if language else _ADVICE_ALONE, request)


def _options(runner: Runner, request: ConfigRequest) -> Options:
    options = replace(runner.defaults, attempt=request.attempt)
    if request.settings:
        options = replace(options, settings=frozenset(request.settings))
    if request.min_memory_bytes is not None:
        options = replace(options, floor_bytes=request.min_memory_bytes)
    return options


async def _plan(
    advice: Advice,
    workspace: str,
    runner: Runner,
    request: ConfigRequest,
    *,
    is_written: bool = False,
) -> Plan:
    selection, options = (
        whose(workspace, request.job(""), request.viewer),
        _options(runner, request),
    )
    checks_commands = is_written and runner.needs_checked_commands
    if not runner.can_retry:
        request = request._replace(question=replace(request.question, can_retry=False))
    named = request.questions or request.recipes
    recipes = named or await _all_recipes(advice, selection, request)
    jobs = [request.job(recipe) for recipe in sorted(set(recipes))]
    memory_only = is_written and options.settings == {"memory"}
    tables = await step_tables(
        advice, workspace, jobs, viewer=request.viewer, memory_only=memory_only
    )
    if request.question.sizes and runner.overrides_requests:
        tables = list(map(_keep_request_if_far, tables))
    for table in tables if request.recipes else ():
        await _check_known(advice, selection, table, runner, request)
    filters = _filters(selection)
    async with advice.reading(request.viewer) as connection:
        queues = await list_queues(connection, workspace)
        processes = None
        if checks_commands:
            found = await own_memory_and_verdicts(connection, filters, [t.recipe for t in tables])
            processes = {name: Process(*facts) for name, facts in found.items()}
    choice = Choice(
        request.question,
        request.pipeline,
        named=bool(named) and (request.vouched or not checks_commands),
        skip=request.skip,
        source=request.pipeline_source,
        processes=processes,
    )
    return await asyncio.to_thread(make_plan, runner, tables, queues, options, choice)


def _keep_request_if_far(table: StepTable) -> StepTable:
    """A pipeline's own request is a better guess than ours for an input far beyond any seen."""
    is_far = any(warning.code == "beyond_history" for warning in table.unknown.evidence.warnings)
    return table._replace(keep_request=table.keep_request or is_far)


def _filters(selection: Selection) -> Filters:
    given = {"pipeline": selection.pipeline, "source": selection.source}
    values = {key: [text] for key, text in given.items() if text}
    return Filters(
        selection.workspace, values, only_user=selection.user, only_account=selection.account
    )


async def _all_recipes(advice: Advice, selection: Selection, request: ConfigRequest) -> list[str]:
    if not (_may_list(selection, request) or request.pipeline_source):
        raise Invalid("recipe", "or pipeline must be named, since a job token lists nobody's jobs")
    async with advice.reading(request.viewer, replica=True) as connection:
        recipes, count = await _known_recipes(
            connection, selection._replace(source=request.source), request
        )
    if count > MAX_RECIPES:
        cause = f"must be named, or narrowed with pipeline: there are more than {MAX_RECIPES}"
        raise Invalid("recipe", cause)
    if not recipes:
        listed = _listed(selection, request)
        message = f"No finished tasks{_whom(listed)} match, so there is nothing to configure."
        if listed != selection:
            message += " To use others' runs, name the recipes or give --pipeline-dir."
        raise NotFound(message)
    return recipes


def _may_list(selection: Selection, request: ConfigRequest) -> bool:
    """Every user of a cluster may hold an unbound job token."""
    viewer = request.viewer
    return bool(selection.pipeline or not viewer or viewer.user or viewer.allows("read"))


def _listed(selection: Selection, request: ConfigRequest) -> Selection:
    """A pipeline's figures pool across users, but a bound token is told only its user's names."""
    return selection._replace(user=(request.viewer and request.viewer.user) or selection.user)


async def _known_recipes(
    connection: Connection, selection: Selection, request: ConfigRequest
) -> tuple[list[str], int]:
    """The names that the caller may be told, and how many there are."""
    listed, may_list = _listed(selection, request), _may_list(selection, request)
    recipes: list[str] = []
    count = 0
    if may_list:
        recipes, count = await busiest_recipes(connection, _filters(listed), MAX_RECIPES)
    if (listed != selection or not may_list) and request.pipeline_source:
        # Whoever has the pipeline's source knows the names of its processes.
        pooled, _ = await busiest_recipes(connection, _filters(selection), MAX_RECIPES)
        defined = set(request.pipeline_source.defined)
        recipes += [name for name in pooled if process_name(name) in defined]
    return recipes, count


def _whom(selection: Selection) -> str:
    bounds = {"pipeline": selection.pipeline, "user": selection.user, "account": selection.account}
    named = " and ".join(f"the {kind} {name}" for kind, name in bounds.items() if name)
    return named and f" of {named}"


async def _check_known(
    advice: Advice, selection: Selection, table: StepTable, runner: Runner, request: ConfigRequest
) -> None:
    """A mistyped name would otherwise give config that does nothing, in silence."""
    unknown = table.unknown
    # A scheduler's job with new parameters can be sized by its family. A process cannot.
    stands_in = unknown.evidence.family and not runner.overrides_requests
    if unknown.alias_of or stands_in or (unknown.evidence.tasks and not unknown.evidence.family):
        return
    async with advice.reading(request.viewer) as connection:
        if await StoredTasks(connection, selection).family_of(table.recipe):
            return
        known, _ = await _known_recipes(connection, selection, request)
    suggestion = await asyncio.to_thread(did_you_mean, table.recipe, known)
    whom = _whom(selection)
    raise NotFound(f"No task{whom} has been recorded with the recipe `{table.recipe}`.{suggestion}")


_RECENT = timedelta(days=90)
_MOST_ROWS = 20_000  # each costs a forecast, and cron asks every hour
_BATCH = 100


async def write_table(
    advice: Advice, viewer: Grant, confidence: float, min_memory_bytes: int | None
) -> str:
    workspace, since = viewer.workspace, datetime.now(UTC) - _RECENT
    async with advice.reading(viewer, replica=True) as connection:
        queues = await list_queues(connection, workspace)
        busiest = await busiest_like_jobs(connection, workspace, since, _MOST_ROWS)
    question = Question(confidence=confidence, can_retry=False)
    options = replace(SBATCH.defaults, floor_bytes=min_memory_bytes or SBATCH.defaults.floor_bytes)
    wanted = [Job(jobs.pattern, question, user=jobs.user) for jobs in busiest]
    rows = []
    # In batches, since a step table holds far more than its row.
    for start in range(0, len(busiest), _BATCH):
        tables = await step_tables(
            advice, workspace, wanted[start : start + _BATCH], viewer=viewer, memory_only=True
        )
        for jobs, table in zip(busiest[start : start + _BATCH], tables, strict=True):
            if row := table_row(jobs, plan_recipe(table, [], options), options):
                rows.append(row)
    # The controller finds a row by binary search.
    return "".join(f"{line}\n" for line in [*table_head(queues), *sorted(rows)])
