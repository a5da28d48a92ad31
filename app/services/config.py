"""Config for a runner or scheduler, and the step tables from which it is written."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from app.model.grant import Grant
from app.model.recipes import did_you_mean, process_name
from app.services.advice import Advice, step_tables, whose
from app.services.errors import Invalid, NotFound
from app.sizing.config.plan import Options, Plan, Runner, plan_recipe
from app.sizing.config.selection import RUNNERS, ConfigRequest, Language, make_plan
from app.sizing.config.slurm import SBATCH, table_head, table_row
from app.sizing.history import Question
from app.sizing.lookup import Job
from app.sizing.recommendation import Recommendation
from app.sizing.steps import StepTable
from app.store.advice_config import list_queues
from app.store.db.database import Connection
from app.store.read.history import Selection, StoredTasks, busiest_like_jobs
from app.store.read.processes import own_memory_and_verdicts
from app.store.read.stats import busiest_recipes

MAX_RECIPES = 1000
_ADVICE_ALONE = Runner(lambda _: [], Options())


class Config(NamedTuple):
    text: str
    plan: Plan  # what the text holds and leaves out
    request: ConfigRequest


async def write_config(
    advice: Advice, viewer: Grant, language: Language, request: ConfigRequest
) -> Config:
    runner = RUNNERS[language]
    memory_only = request.options(runner).settings == {"memory"}
    tables = await _tables(advice, viewer, runner, request, memory_only=memory_only)
    if request.is_offer and tables[0].queues:
        request = request._replace(settings=("memory", "queue"))
    processes = None
    if runner.overrides_requests:
        filters = _selection(viewer, request).filters
        recipes = [table.unknown.recipe for table in tables]
        async with advice.reading(viewer) as connection:
            processes = await own_memory_and_verdicts(connection, filters, recipes)
    plan = await asyncio.to_thread(make_plan, runner, tables, request, processes)
    lines = await asyncio.to_thread(runner.write, plan)
    return Config("".join(f"{line}\n" for line in lines), plan, request)


async def plan_config(
    advice: Advice, viewer: Grant, language: Language | None, request: ConfigRequest
) -> Plan:
    """Without a language, the plan has no runner's floor or overhead."""
    runner = RUNNERS[language] if language else _ADVICE_ALONE
    tables = await _tables(advice, viewer, runner, request, memory_only=False)
    return await asyncio.to_thread(make_plan, runner, tables, request)


async def _tables(
    advice: Advice, viewer: Grant, runner: Runner, request: ConfigRequest, *, memory_only: bool
) -> list[StepTable]:
    """At least one."""
    recipes = request.questions or request.recipes or await _all_recipes(advice, viewer, request)
    jobs = []
    for recipe in sorted(set(recipes)):
        question = request.questions.get(recipe, request.question)
        question = replace(question, can_retry=question.can_retry and runner.can_retry)
        jobs.append(Job(recipe, question, request.pipeline, user=request.user))
    tables = await step_tables(advice, viewer, jobs, memory_only=memory_only)
    for table in tables if request.recipes else ():
        if not _has_history(table.unknown, runner):
            await _check_known(advice, viewer, table.unknown.recipe, request)
    return tables


def _selection(viewer: Grant, request: ConfigRequest) -> Selection:
    return whose(viewer, Job("", pipeline=request.pipeline, user=request.user))


async def _all_recipes(advice: Advice, viewer: Grant, request: ConfigRequest) -> list[str]:
    selection = _selection(viewer, request)._replace(source=request.source)
    if not (_may_list(viewer, selection) or request.pipeline_source):
        raise Invalid("recipe", "or pipeline must be named, since a job token lists nobody's jobs")
    async with advice.reading(viewer, replica=True) as connection:
        recipes, count = await _known_recipes(connection, viewer, selection, request)
    if count > MAX_RECIPES:
        cause = f"must be named, or narrowed with pipeline: there are more than {MAX_RECIPES}"
        raise Invalid("recipe", cause)
    if not recipes:
        listed = _listed(viewer, selection)
        message = f"No finished tasks{_whom(listed)} match, so there is nothing to configure."
        if listed != selection:
            message += " To use others' runs, name the recipes or give --pipeline-dir."
        raise NotFound(message)
    return recipes


def _may_list(viewer: Grant, selection: Selection) -> bool:
    """Every user of a cluster may hold an unbound job token."""
    return bool(selection.pipeline or viewer.user or viewer.allows("read"))


def _listed(viewer: Grant, selection: Selection) -> Selection:
    """A pipeline's figures pool across users, but a bound token is told only its user's names."""
    return selection._replace(user=viewer.user or selection.user)


async def _known_recipes(
    connection: Connection, viewer: Grant, selection: Selection, request: ConfigRequest
) -> tuple[list[str], int]:
    """The names that the caller may be told, and how many there are."""
    listed, may_list = _listed(viewer, selection), _may_list(viewer, selection)
    recipes: list[str] = []
    count = 0
    if may_list:
        recipes, count = await busiest_recipes(connection, listed.filters, MAX_RECIPES)
    if (listed != selection or not may_list) and request.pipeline_source:
        # Whoever has the pipeline's source knows the names of its processes.
        pooled, _ = await busiest_recipes(connection, selection.filters, MAX_RECIPES)
        defined = set(request.pipeline_source.defined)
        recipes += [name for name in pooled if process_name(name) in defined]
    return recipes, count


def _whom(selection: Selection) -> str:
    bounds = {"pipeline": selection.pipeline, "user": selection.user, "account": selection.account}
    named = " and ".join(f"the {kind} {name}" for kind, name in bounds.items() if name)
    return named and f" of {named}"


def _has_history(advice: Recommendation, runner: Runner) -> bool:
    """A scheduler's job with new parameters can be sized by its family. A process cannot."""
    evidence = advice.evidence
    is_enough = not runner.overrides_requests if evidence.family else evidence.tasks > 0
    return is_enough or advice.alias_of is not None


async def _check_known(advice: Advice, viewer: Grant, recipe: str, request: ConfigRequest) -> None:
    """A mistyped name would otherwise give config that does nothing, in silence."""
    selection = _selection(viewer, request)
    async with advice.reading(viewer) as connection:
        if await StoredTasks(connection, selection).family_of(recipe):
            return
        known, _ = await _known_recipes(connection, viewer, selection, request)
    suggestion = await asyncio.to_thread(did_you_mean, recipe, known)
    whom = _whom(selection)
    raise NotFound(f"No task{whom} has been recorded with the recipe `{recipe}`.{suggestion}")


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
    options = SBATCH.defaults.with_floor(min_memory_bytes or None)
    rows = []
    # In batches, since a step table holds far more than its row.
    for start in range(0, len(busiest), _BATCH):
        batch = busiest[start : start + _BATCH]
        wanted = [Job(jobs.pattern, question, user=jobs.user) for jobs in batch]
        tables = await step_tables(advice, viewer, wanted, memory_only=True)
        for jobs, table in zip(batch, tables, strict=True):
            # The controller chooses the queue itself.
            if row := table_row(jobs, plan_recipe(replace(table, queues=()), options), options):
                rows.append(row)
    # The controller finds a row by binary search.
    return "".join(f"{line}\n" for line in [*table_head(queues), *sorted(rows)])
