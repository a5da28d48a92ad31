"""A pipeline's processes: what each costs, whether it is sized, and what that saves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from app.model.grant import Grant
from app.services.advice import Advice
from app.services.config import Config, ConfigRequest, offer_config
from app.services.errors import Invalid, NotFound
from app.services.reports import Savings, UsageReport, savings_report, usage_report
from app.sizing.config.plan import RecipePlan
from app.store.db.database import Database
from app.store.read import totals
from app.store.read.filters import Filters
from app.store.read.hours import query_hours
from app.store.read.processes import latest_attempts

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
        request = ConfigRequest(pipeline=name, viewer=viewer)
        config = await offer_config(advice, viewer.workspace, runner, request)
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
