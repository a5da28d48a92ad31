"""The whole answer for one task: what to request, which queue, and why."""

from __future__ import annotations

import math
from typing import NamedTuple

from pydantic import BaseModel, Field

from app.model.queues import Queue
from app.sizing.advice import Advice, advise, choose_queue
from app.sizing.decision import Rounding
from app.sizing.evidence import Evidence, explain, explain_cores
from app.sizing.history import Past, Question, Strategy
from app.sizing.warnings import Names


class Recommendation(BaseModel):
    recipe: str = Field(description="In canonical form")
    alias_of: str | None = Field(description="The recipe that an admin made this an alias of")
    strategy: Strategy
    confidence: float = Field(description="With `least_waste`, for run time and GPU memory only")
    memory_bytes: int | None = Field(
        description="For the whole job. Null when history is too short to say"
    )
    memory_per_node_bytes: int | None = Field(description="What `sbatch --mem` takes")
    memory_per_task_bytes: int | None = Field(description="For each of `ntasks`")
    runtime_seconds: int | None = Field(description="How long to hold the allocation")
    cpus: int | None = Field(description="For the whole job. Never above the own request")
    expected_slowdown: float | None = Field(
        description="The run time on `cpus`, as a multiple of that on the own request"
    )
    cpus_reason: str | None = Field(description="Set when `cpus` is below the own request")
    node_count: int = Field(description="As many as most of the latest jobs had")
    ntasks: int = Field(description="As many parallel tasks as most of the latest jobs had")
    gpus: int = Field(description="As many as most of the latest tasks held")
    gpus_assumed: bool = Field(description="No task stated that count, so config leaves it out")
    gpu_memory_bytes: int | None
    smallest_gpu_bytes: int | None = Field(description="The smallest card that has been enough")
    queue: str | None = Field(description="The smallest that fits, or else the default or null")
    queues: list[str] = Field(description="Every queue that fits, smallest first")
    queue_reason: str
    evidence: Evidence


class Advisor(NamedTuple):
    """All that was read for one recipe. It answers for any size with no further reading."""

    recipe: str
    alias_of: str | None
    family: str
    past: Past
    queues: list[Queue]
    rounding: Rounding
    names: Names = Names()

    def recommend(self, question: Question) -> Recommendation:
        return self.describe(advise(self.past, question, self.rounding), question)

    def describe(self, advice: Advice, question: Question) -> Recommendation:
        placement, memory = choose_queue(self.queues, advice, question), advice.memory.amount
        # A node's share is set by the node that gets the most tasks.
        tasks = max(advice.ntasks, advice.node_count)
        node_share = math.ceil(tasks / advice.node_count) / tasks
        return Recommendation(
            recipe=self.recipe,
            alias_of=self.alias_of,
            strategy=question.strategy,
            confidence=question.confidence,
            memory_bytes=memory,
            memory_per_node_bytes=memory and math.ceil(memory * node_share),
            memory_per_task_bytes=memory and math.ceil(memory / tasks),
            runtime_seconds=advice.runtime_seconds,
            cpus=advice.cores.cpus,
            expected_slowdown=advice.cores.slowdown,
            cpus_reason=explain_cores(advice.cores),
            node_count=advice.node_count,
            ntasks=advice.ntasks,
            gpus=advice.gpus,
            gpus_assumed=advice.gpus > 0 and advice.gpus not in self.past.own["gpus"],
            smallest_gpu_bytes=advice.smallest_gpu_bytes,
            gpu_memory_bytes=advice.gpu_memory_bytes,
            queue=placement.queue,
            queues=placement.queues,
            queue_reason=placement.reason,
            evidence=explain(advice.memory, question, self.family, self.names),
        )
