"""The whole answer for one task: what to request, which queue, and why."""

from __future__ import annotations

from typing import NamedTuple

from pydantic import BaseModel, Field

from app.model.queues import Queue
from app.sizing.advice import Past, Rounding, advise, choose_queue
from app.sizing.evidence import Evidence, explain
from app.sizing.history import Question, Strategy


class Recommendation(BaseModel):
    recipe: str = Field(description="In canonical form")
    alias_of: str | None = Field(description="The recipe that an admin made this an alias of")
    strategy: Strategy
    confidence: float = Field(description="With `least_waste`, for run time and GPU memory only")
    memory_bytes: int | None = Field(description="Null when history is too short to say")
    runtime_seconds: int | None
    cpus: int | None
    gpus: int = Field(description="As many as most of the latest tasks held")
    gpu_memory_bytes: int | None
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

    def recommend(self, question: Question) -> Recommendation:
        advice = advise(self.past, question, self.rounding)
        placement = choose_queue(self.queues, advice, question)
        return Recommendation(
            recipe=self.recipe,
            alias_of=self.alias_of,
            strategy=question.strategy,
            confidence=question.confidence,
            memory_bytes=advice.memory.amount,
            runtime_seconds=advice.runtime_seconds,
            cpus=advice.cpus,
            gpus=advice.gpus,
            gpu_memory_bytes=advice.gpu_memory_bytes,
            queue=placement.queue,
            queues=placement.queues,
            queue_reason=placement.reason,
            evidence=explain(advice.memory, question, self.family),
        )
