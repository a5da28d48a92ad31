"""The evidence: what each sender said under one key. `app.model.resolve` derives tasks from it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec
from msgspec.structs import replace

from app.model.batch import Batch, Problem
from app.model.task import Rank, Task, has_ended, merge, rank_of, with_values, without

JOB_PREFIXES = ("slurm:", "htcondor:", "lsf:", "pbs:", "sge:")
COMMAND_PREFIX = "agent:"
MAX_REPORTS = 100  # that differ, from one sender under one key
MAX_IMPORTS = 50  # that are remembered to have brought one report

NOT_YOURS = "belongs to a user other than the token's"
TOO_MANY_REPORTS = f"has more than the limit of {MAX_REPORTS} different reports from one token"
_NOT_YOUR_ACCOUNT = "is not the token's; only the scheduler's record can charge another account"

# The ids of a key's further tasks: a job's first command, an attempt, a later job with the same
# number, a row under another recipe.
_DERIVED_ID = re.compile(
    rf"{COMMAND_PREFIX}((?:{'|'.join(JOB_PREFIXES)}).*)|(.*)#(?:attempt-\d+|job-[\d-]{{10}})"
    r"|(row:\w+:\d+):\w+",
    re.S,
)

# Not sent as such: a row from before its reports were kept, an attempt that was rebuilt from
# HTCondor's events, or the input size that a benchmark lends to its job.
Kind = Literal["sent", "row", "events", "benchmark"]


class Sender(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    token: str | None = None  # its id
    user: str | None = None  # that the token is bound to
    account: str | None = None
    trusted: bool = False  # it may send the scheduler's record

    @property
    def standing(self) -> int:
        return 2 if self.trusted else 0 if self.user else 1


class Report(msgspec.Struct, omit_defaults=True, gc=False):
    """Its JSON is stored, so fields may be added but not changed."""

    task: Task
    sender: Sender
    received_at: datetime
    imports: tuple[str, ...] = ()  # all that brought it; none if it came live
    file: str | None = None  # their format and file name
    release: str | None = None  # that read the file
    kind: Kind = "sent"


def sender_of(batch: Batch) -> Sender:
    return Sender(batch.sent_by, batch.user, batch.account, batch.trusted)


def key_of(id: str) -> str:
    """The id under which a task's reports are kept."""
    match = ("#" in id or id.startswith((COMMAND_PREFIX, "row:"))) and _DERIVED_ID.fullmatch(id)
    return key_of(match[match.lastindex or 0]) if match else id


def progress(task: Task) -> int:
    """How late a view of its task this is."""
    return 2 if has_ended(task) else int(task.status != "pending")


def bind(task: Task, sender: Sender, problems: list[Problem]) -> Task:
    """The task with its token's user and account. A user's token charges no other account."""
    if sender.user:
        if task.account not in (None, sender.account):
            if rank_of(task, "account") > Rank.INFERRED:
                problems.append(Problem("account", _NOT_YOUR_ACCOUNT, "refused", task=task.id))
            task = without(task, ["account"])
        task = with_values(task, Rank.AGENT, user=sender.user)
    if sender.account and not task.account:
        task = with_values(task, Rank.INFERRED, account=sender.account)
    return task


def add(reports: list[Report], new: Report) -> Report | None:
    """File a report among those of its key. Returns the one that holds it, or None if refused.

    What one sender says of a task is merged, live or within one import, since none of it can be
    taken back alone. Imports that say the same share a report.
    """
    for old in reports:
        same_way = old.imports[-1:] == new.imports
        if same_way and old.sender == new.sender and _subject(old) == _subject(new):
            if old.task == new.task:
                return old
            reports[:] = [r for r in reports if r is not old]
            if earlier := old.imports[:-1]:
                reports.append(replace(old, imports=earlier))
            new = replace(new, task=merge(old.task, new.task), received_at=old.received_at)
            break
    own = [report for report in reports if report.sender == new.sender]
    for old in own if new.imports else ():
        if (old.task, old.file, old.release) == (new.task, new.file, new.release):
            shared = replace(old, imports=remembered((*old.imports, *new.imports)))
            reports[:] = [shared if r is old else r for r in reports]
            return shared
    if len(own) >= MAX_REPORTS:
        # Regular imports see a long job many times, and each view outdates the one before.
        if not (views := [report for report in own if not has_ended(report.task)]):
            return None
        reports.remove(min(views, key=lambda report: report.received_at))
    reports.append(new)
    return new


def remembered(imports: Sequence[str]) -> tuple[str, ...]:
    """The first import made the task, and the latest are the likeliest to be undone."""
    return (*imports[:1], *imports[1:][1 - MAX_IMPORTS :])


def without_import(reports: list[Report], import_id: str) -> list[Report]:
    return [
        replace(report, imports=tuple(id for id in report.imports if id != import_id))
        for report in reports
        if report.imports != (import_id,)
    ]


def _subject(report: Report) -> tuple[object, ...]:
    task = report.task
    # Of a job, the stage decides whose word holds, and `app.model.pieces` needs each start.
    stage = progress(task) if task.id.startswith(JOB_PREFIXES) else None
    started = task.started_at if stage and task.source in ("slurm", "lsf", "pbs", "sge") else None
    return report.kind, task.id, task.source, task.attempt, stage, started
