"""What the digest tells a user, and the week's tasks that it rests on."""

from __future__ import annotations

from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from app.model.prices import Hours
from app.model.task import digest

Kind = Literal["memory", "cores", "gpu", "memory_kills", "time_kills"]
Scheduler = Literal["slurm", "pbs", "lsf", "sge", "htcondor"]


class Example(NamedTuple):
    """The task that lost most."""

    id: str
    job_id: str | None
    recipe: str
    source: str | None
    executor: str | None
    node_count: int | None
    ntasks: int | None
    memory_bytes: int | None
    cpus: int | None
    runtime_seconds: float | None


class Loss(NamedTuple):
    """What one kind of fault cost one user's work, in the tasks that have its latest request."""

    kind: Kind
    user: str
    pipeline: str | None
    name: str  # a recipe or a name pattern
    request: float
    tasks: int  # that have the fault
    among: int  # that could have had it
    most_used: float | None
    hours: Hours
    cost: float | None
    example: Example

    @property
    def key(self) -> str:
        return digest(self.kind, self.pipeline or "", self.name)


class Finding(BaseModel):
    key: str = Field(description="The same for the same kind of finding about the same work")
    kind: Kind
    name: str = Field(description="A recipe, or a name pattern")
    pipeline: str | None
    tasks: int
    core_hours: float | None = Field(description="Hours are those unused, or those lost to kills")
    gib_hours: float | None
    gpu_hours: float | None
    cost: float | None = Field(description="Of those hours; null without prices")
    example_task: str
    example_job: str | None = Field(description="The scheduler's id of that task")
    title: str
    summary: str = Field(description="What happened and what it cost, in sentences")
    action: str = Field(description="What to do, which leads up to `line`")
    line: str | None = Field(description="To paste. Null where no one line is right")
    repeated: bool = Field(False, description="Mailed in one of the four weeks before")


class Digest(BaseModel):
    user: str
    findings: list[Finding] = Field(description="New ones first, and then by cost")
    opted_out: bool = False
    mailed: bool = Field(False, description="In `week`")


class Digests(BaseModel):
    since: datetime
    until: datetime
    week: datetime = Field(description="The start of the calendar week that `until` is in")
    currency: str | None
    service_url: str
    rows: list[Digest] = Field(description="Only users who have findings")
