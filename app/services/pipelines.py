"""A pipeline's processes: what each costs and saves, and what the plugin needs to size one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from app.model.grant import Grant
from app.services.advice import Advice, step_tables, whose
from app.services.config import Config, write_config
from app.services.errors import Invalid, NotFound
from app.services.reports import Savings, UsageReport, savings_report, usage_report
from app.sizing.config.plan import RecipePlan, plan_recipe
from app.sizing.config.selection import RUNNERS, ConfigRequest
from app.sizing.lookup import Job
from app.store.db.database import Database
from app.store.read import totals
from app.store.read.filters import Filters
from app.store.read.hours import query_hours
from app.store.read.processes import LATEST, latest_attempts

PipelineRunner = Literal["nextflow", "snakemake"]

_ALL_RECIPES = 10_000


class ProcessRow(NamedTuple):
    recipe: str | None
    tasks: int
    cost: float | None
    reserved_core_hours: float | None
    reserved_gib_hours: float | None
    unused_gib_hours: float | None
    sizing: Literal["sized", "ready", "left alone"]  # sized: some of its tasks ran on advice
    reason: str | None  # why the config leaves it alone
    own_memory_bytes: int | None
    least_config_bytes: int | None
    most_config_bytes: int | None
    expected_saved_share: float | None  # of the memory of its latest tasks, under the config
    saved_gib_hours: float | None
    saved_cost: float | None


class PipelineReport(NamedTuple):
    runner: PipelineRunner
    rows: list[ProcessRow]  # the dearest first
    usage: UsageReport
    savings: Savings
    config: Config | None
    no_config: str | None  # why there is none


async def pipeline_report(
    database: Database,
    advice: Advice,
    viewer: Grant,
    name: str,
    filters: Filters,
    runner: PipelineRunner | None,
) -> PipelineReport:
    """`filters` narrow the figures. The config is always from the pipeline's whole history."""
    whole = Filters.of(viewer, {"pipeline": [name]})
    async with database.reading(replica=True) as connection:
        if not await totals.count_statuses(connection, whole):
            raise NotFound(f"The workspace {viewer.workspace} has no task of that pipeline.")
        usage = await usage_report(connection, filters, ["recipe"])
        sources = {row["source"] for row in await query_hours(connection, whole, ["source"])}
    runner = runner or ("snakemake" if "snakemake" in sources else "nextflow")
    savings = await savings_report(database, filters, None, _ALL_RECIPES)
    config, no_config = None, None
    try:
        request = ConfigRequest(pipeline=name, is_offer=True)
        config = await write_config(advice, viewer, runner, request)
    except NotFound:
        no_config = "No task of this pipeline has finished yet."
    except Invalid:
        no_config = "This pipeline has too many recipes for one config. Open one of them."

    plans = {one.recipe: one for one in config.plan.recipes} if config else {}
    saved = {row.recipe: row for row in savings.rows}
    rows = []
    for used in sorted(usage.rows, key=by_cost):
        recipe = used["recipe"]
        plan, saving = plans.get(recipe), saved.get(recipe)
        least, most, share = None, None, None
        if plan:
            least, most = (min(one, plan.most_memory_bytes or one) for one in plan.memory_range)
            async with advice.reading(viewer, replica=True) as connection:
                share = _expected_share(plan, await latest_attempts(connection, filters, recipe))
        rows.append(
            ProcessRow(
                **{name: used[name] for name in ProcessRow._fields if name in used},
                sizing="sized" if saving else "ready" if plan else "left alone",
                reason=None if plan else _why_left_alone(recipe, config),
                own_memory_bytes=config.plan.own_memory.get(recipe) if config else None,
                least_config_bytes=least,
                most_config_bytes=most,
                expected_saved_share=share,
                saved_gib_hours=saving.saved_gib_hours if saving else None,
                saved_cost=saving.saved_cost if saving else None,
            )
        )
    return PipelineReport(runner, rows, usage, savings, config, no_config)


def by_cost(row: dict[str, Any]) -> tuple[float, float]:
    """A sort key for rows of usage. Without prices, core-hours decide."""
    return -(row["cost"] or 0), -(row["reserved_core_hours"] or 0)


def _why_left_alone(recipe: str | None, config: Config | None) -> str:
    if recipe is None:
        return "its tasks have no recipe"
    if config is None:
        return "there is no config"
    return config.plan.left_out.get(recipe, "none of its tasks has finished").partition(". ")[0]


def _expected_share(plan: RecipePlan, attempts: Sequence[dict[str, Any]]) -> float | None:
    """As if these successes had run as long on the config's request, and none had been killed."""
    own = advised = 0.0
    for one in attempts:
        memory = one["original_memory_bytes"] or one["memory_bytes"]
        if one["status"] == "succeeded" and memory and (seconds := one["runtime_seconds"]):
            own += memory * seconds
            advised += (plan.at(one["input_bytes"]).memory_bytes or memory) * seconds
    return 1 - advised / own if own else None


class ProcessStep(BaseModel):
    input_max: int | None = Field(description="In declared bytes, inclusive")
    memory_bytes: int | None
    runtime_seconds: int | None = Field(description="A generous time limit")


class ProcessQueue(BaseModel):
    name: str = Field(description="As the scheduler knows it")
    memory_bytes: int | None
    runtime_seconds: int | None
    cpus: int | None


class PastAttempt(BaseModel):
    succeeded: bool
    timed_out: bool
    input_bytes: int | None
    memory_bytes: int | None
    original_memory_bytes: int | None
    cpus: float | None
    original_cpus: float | None
    runtime_seconds: float | None


class ProcessAdvice(BaseModel):
    steps: list[ProcessStep] = Field([], description="A larger input keeps its own request")
    unknown_size: ProcessStep | None = Field(
        None, description="Without steps, for any input. Null: history says too little"
    )
    cpus: int | None = None
    queues: list[ProcessQueue] = Field([], description="Those with its GPUs, smallest first")
    tasks: list[PastAttempt] = Field(
        [], description=f"Of the latest {LATEST}, the successes, and failures that advice caused"
    )


async def advise_process(advice: Advice, viewer: Grant, job: Job) -> ProcessAdvice:
    """The job names a pipeline, whose tasks pool across users. No name or id is given out."""
    (table,) = await step_tables(advice, viewer, [job])
    if table.keep_request:
        return ProcessAdvice()
    plan = plan_recipe(table, RUNNERS["nextflow"].defaults)
    async with advice.reading(viewer) as connection:
        attempts = await latest_attempts(connection, whose(viewer, job).filters, plan.recipe)
    return ProcessAdvice(
        steps=[ProcessStep(input_max=limit, **one._asdict()) for limit, one in plan.steps.items()],
        unknown_size=ProcessStep(input_max=None, **plan.unknown._asdict()),
        cpus=plan.unknown.advice.cpus,
        queues=[ProcessQueue(**queue._asdict() | {"name": queue.target}) for queue in plan.queues],
        tasks=list(_informative(attempts)),
    )


def _informative(attempts: Sequence[dict[str, Any]]) -> Iterator[PastAttempt]:
    """A task that also failed on its own request says nothing against advice."""
    failed_anyway = {
        (one["run"], one["name"])
        for one in attempts
        if one["status"] == "failed" and one["original_cpus"] is None
    }
    for one in attempts:
        succeeded, advised = one["status"] == "succeeded", one["original_cpus"] is not None
        if succeeded or (advised and (one["run"], one["name"]) not in failed_anyway):
            yield PastAttempt(succeeded=succeeded, timed_out=one["status"] == "timed_out", **one)
