"""What the Nextflow plugin needs in order to size the tasks of one process."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field

from app.model.grant import Grant
from app.services.advice import Advice, step_tables
from app.sizing.config.nextflow import RUNNER
from app.sizing.config.plan import Request, plan_recipe
from app.sizing.lookup import Job
from app.store.advice_config import list_queues
from app.store.read.filters import Filters
from app.store.read.processes import LATEST, latest_attempts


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


async def advise_process(advice: Advice, job: Job, viewer: Grant) -> ProcessAdvice:
    """The job names a pipeline, whose tasks pool across users. No name or id is given out."""
    (table,) = await step_tables(advice, viewer.workspace, [job], viewer=viewer)
    if table.keep_request:
        return ProcessAdvice()
    filters = Filters(
        viewer.workspace, {"pipeline": [job.pipeline or ""]}, only_account=viewer.only_account
    )
    async with advice.reading(viewer) as connection:
        queues = await list_queues(connection, viewer.workspace)
        attempts = await latest_attempts(connection, filters, table.recipe)
    plan = plan_recipe(table, queues, RUNNER.defaults)
    return ProcessAdvice(
        steps=[_step(*step) for step in plan.steps],
        unknown_size=_step(None, plan.unknown),
        cpus=plan.unknown.advice.cpus,
        queues=[
            ProcessQueue(
                name=queue.target,
                memory_bytes=queue.memory_bytes,
                runtime_seconds=queue.runtime_seconds,
                cpus=queue.cpus,
            )
            for queue in plan.queues
        ],
        tasks=list(_informative(attempts)),
    )


def _step(input_max: int | None, request: Request) -> ProcessStep:
    return ProcessStep(
        input_max=input_max,
        memory_bytes=request.memory_bytes,
        runtime_seconds=request.runtime_seconds,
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
