"""The cleaned event that is stored, and the rules that ads, logs and MLDAG files share."""

from __future__ import annotations

import re
from datetime import datetime
from enum import IntEnum
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

import msgspec

from app.model.batch import Problem
from app.model.task import Status, Task
from app.model.units import EPOCH
from app.sources.common.fields import build_task
from app.sources.common.options import Options

# What a hold, an eviction or a removal says about why HTCondor stopped an attempt.
#
# Some codes settle it. Under a policy's code the subcode is the site's own choice and the reason is
# free text, often the whole policy expression. A reason that names memory is therefore only a
# suspicion, which the attempt's figures must confirm.


# Stored in events.
Suspicion = Literal["over_memory", "memory", "memory_or_time"]

_POLICY_CODES = (None, 0, 3, 21, 26)
_MEMORY = re.compile(r"(?<![a-z])(memory|oom)(?![a-z])|memoryusage|residentsetsize")
_NOT_THE_CAUSE = re.compile(r"@\S+|<\S+>|(gpus?|cuda)[ _]?(out of )?memory(usage)?")
_TOO_MUCH = re.compile(
    r"exceed|excessive|\b(over|above|beyond|oom|limit)\b|(more|greater|higher|larger) than|too much"
    r"|out of|insufficient|not enough|>"
)
_TOO_LITTLE = re.compile(r"\bunder|\bbelow|less than|too little|wast|unused|over-?request|<")
_TIME = re.compile(
    r"exceed.{0,40}(duration|(run|wall)[ _-]?(clock)? ?time)|(run|wall)[ _-]?time (limit|exceeded)"
    r"|time limit|(ran|running) (for )?(too long|longer than|more than)"
    r"|jobcurrentstart|remotewallclocktime|jobstatus ==? 2 && .{0,30}enteredcurrentstatus"
)
_OTHER_LIMITS = re.compile(r"disk|cpususage|numjobstarts|jobruncount|numshadowstarts")

# Shares of the memory limit. The last sample that reached the schedd can be older than the hold.
_CONFIRMS: dict[Suspicion, float] = {"over_memory": 0.5, "memory": 0.95, "memory_or_time": 0.95}


class Verdict(NamedTuple):
    status: Status | None = None
    suspicion: Suspicion | None = None


def judge(code: float | None, subcode: float | None, reason: str | None) -> Verdict:
    """A status where code or reason settles that it was memory or time, or else a suspicion."""
    if (code == 34 and subcode in (None, 0, 102)) or (code == 21 and subcode == 102):
        return Verdict("out_of_memory")
    if code in (46, 47):
        return Verdict("timed_out")
    if not reason or code not in _POLICY_CODES:
        return Verdict()
    text = _NOT_THE_CAUSE.sub("", reason[:4096].lower())
    other = _OTHER_LIMITS.search(text)
    time = _TIME.search(text) and not other
    if not _MEMORY.search(text):
        return Verdict("timed_out" if time else None)
    if time:
        return Verdict(suspicion="memory_or_time")
    plain = _TOO_MUCH.search(text) and not (other or "||" in text or _TOO_LITTLE.search(text))
    return Verdict(suspicion="over_memory" if plain else "memory")


def confirm(suspicion: Suspicion, task: Task) -> Status | None:
    """The status that the attempt's figures bear out, if any."""
    limit = task.requested_memory_bytes or task.allocated_memory_bytes
    if not (limit and task.peak_memory_bytes):
        return "out_of_memory" if suspicion == "over_memory" else None
    if task.peak_memory_bytes >= limit * _CONFIRMS[suspicion]:
        return "out_of_memory"
    return "timed_out" if suspicion == "memory_or_time" else None


# The event that is stored.


MAX_ID = 2**31 - 1
# Raise this when the readers conclude something else from the same record. See `rebuild`.
READER_VERSION = 2

Kind = Literal[
    "ad",
    "submit",
    "execute",
    "size",
    "suspend",
    "resume",
    "evict",  # any stop that is not the program's own exit
    "hold",
    "terminate",
    "abort",
    "assigned",  # MLDAG's view from inside the job
    "usage",
    "result",
]

_COUNTER = re.compile(r"(?:[_.:-]|(?<!\d))\d+(?![A-Za-z\d])")
_DAG_BATCH = re.compile(r"\+\d+$")


class Naming(IntEnum):
    """Where a recipe or a schedd's name came from. The highest among a job's events holds."""

    GUESS = 0  # the command; the submit host's alias
    OPTION = 1
    NODE = 2
    BATCH = 3
    AD = 4  # `+Recipe`; the name in GlobalJobId
    FORCED = 5


class Event(msgspec.Struct, kw_only=True, omit_defaults=True, tag=True):
    """One statement about a job. Its JSON is stored, so fields may be added but not changed."""

    kind: Kind
    cluster: int | None = None  # None in MLDAG events that take their cluster from their run
    proc: int = 0
    schedd: tuple[Naming, str] | None = None
    recipe: tuple[Naming, str] | None = None
    run: str | None = None
    node: str | None = None
    execution: int | None = None  # that an ad describes: 0 for none, None for "the last"
    clock: int | None = None  # the schedd's wall clock, in seconds as if it were UTC
    offset: int | None = None  # of that clock from UTC, where it is known
    year_guessed: bool = False
    order: float | None = None  # the clock, nudged so that a log's events keep their order
    written: float | None = None  # MLDAG's `ts`
    values: dict[str, Any] = {}  # task fields, `ranks` among them
    suspicion: Suspicion | None = None  # what a policy stopped it for, if its figures agree
    version: int = 0  # of the reader that made it


class Located(msgspec.Struct, tag=True):
    line: int
    event: Event


def cleaned(line: int, event: Event, options: Options, problems: list[Problem]) -> Located:
    """Apply the import's options, and validate every value as a task's."""
    if options.schedd:
        event.schedd = (Naming.FORCED, options.schedd)
    if event.schedd:
        host = _text(event.schedd[1].rpartition("@")[2].lower()[:255], problems)
        event.schedd = (event.schedd[0], host) if host else None
    if options.recipe and (options.force_recipe or not event.recipe or not event.recipe[0]):
        event.recipe = (Naming.FORCED if options.force_recipe else Naming.OPTION, options.recipe)
    if event.recipe:
        name = _text(event.recipe[1], problems)
        event.recipe = (event.recipe[0], name) if name else None
    event.run, event.node = _text(event.run, problems), _text(event.node, problems)
    values = {name: value for name, value in event.values.items() if value is not None}
    if options.pipeline:
        values["pipeline"] = options.pipeline
    if values or options.account or options.user or options.labels:
        task = build_task(values | {"id": "event"}, problems)
        options.add_defaults(task)
        values = msgspec.to_builtins(task)
        del values["id"]
    event.values, event.version = values, READER_VERSION
    return Located(line, event)


def _text(text: str | None, problems: list[Problem]) -> str | None:
    if text is None or (text.isascii() and text.isprintable() and len(text) < 256):
        return text.strip() or None if text else None
    return build_task({"id": "event", "name": text}, problems).name


def name_recipe(
    options: Options,
    *,
    recipe: str | None = None,
    batch: str | None = None,
    node: str | None = None,
    command: str | None = None,
    arguments: str | None = None,
) -> tuple[Naming, str] | None:
    program = PurePosixPath(command.replace("\\", "/")).name if command else None
    line = " ".join(filter(None, (program, arguments)))
    if matched := options.match_recipe(arguments, line, batch, node):
        return Naming.FORCED, matched
    if recipe:
        return Naming.AD, recipe
    # DAGMan gives all its nodes the batch name `file.dag+cluster`, which says less than theirs.
    if batch and not (node and _DAG_BATCH.search(batch)):
        return Naming.BATCH, _DAG_BATCH.sub("", batch) or batch
    if node:
        return Naming.NODE, _COUNTER.sub("", node[:512]).strip("_.:-") or node
    return (Naming.GUESS, program) if program else None


def exit_values(code: float | None, signal: float | None) -> dict[str, Any]:
    exit_code = 128 + signal if signal else code
    return {"status": "succeeded" if exit_code == 0 else "failed", "exit_code": exit_code}


def gpu_percent(usage: float | None, count: float | None) -> float | None:
    """HTCondor counts one busy GPU as 1.0; ours is the mean over the job's devices."""
    if usage is None or not count:
        return None
    percent = round(100 * usage / count, 4)
    return 100.0 if 100 < percent <= 110 else percent


def run_seconds(reported: float | None, elapsed: float | None) -> float | None:
    """The program's own time, unless that covers only the stretch since a self-checkpoint."""
    if reported is None or elapsed is None:
        return elapsed if reported is None else reported
    return elapsed if elapsed - reported > max(900, elapsed / 10) else reported


def leave_out_suspension(values: dict[str, Any], seconds: float | None) -> None:
    """HTCondor's own times include it. It is left out here, as for every other scheduler."""
    for name in ("runtime_seconds", "held_seconds"):
        if seconds and 0 < seconds <= (values.get(name) or 0):
            values[name] -= seconds


def scaled(value: float | None, unit: float = 1) -> int | None:
    return None if value is None else round(value * unit)


def clock_of(local: datetime, options: Options) -> tuple[int, int | None]:
    """A wall-clock time as a number, and its offset from UTC if the import names a zone."""
    clock = int((local.replace(tzinfo=EPOCH.tzinfo) - EPOCH).total_seconds())
    offset = local.replace(tzinfo=options.zone).utcoffset() if options.timezone else None
    return clock, None if offset is None else int(offset.total_seconds())
