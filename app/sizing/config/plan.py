"""From step tables to what a runner should request, and the wording that config writers share."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple, TypeVar, get_args

from app.model.queues import Needs, Queue, fitting
from app.model.task import MIB
from app.model.units import format_bytes
from app.sizing.policy import POLICY
from app.sizing.recommendation import Amounts, Evidence
from app.sizing.steps import BySize, StepTable

Setting = Literal["memory", "time", "cpus", "gpus", "queue"]
T = TypeVar("T")

RETRIES = POLICY.retries  # each at double the last request


@dataclass(frozen=True)
class Options:
    """What to write, and what the runner needs on top of a task's own memory."""

    settings: frozenset[Setting] = frozenset(get_args(Setting))
    floor_bytes: int = 0
    overhead_bytes: int = 0
    attempt: int = 1  # for a scheduler that cannot count attempts itself
    own_bytes: int | None = None  # the own request, which holds the runner's overhead already

    def with_floor(self, floor_bytes: int | None) -> Options:
        return self if floor_bytes is None else replace(self, floor_bytes=floor_bytes)

    def memory(self, advised: int) -> int:
        """In whole MiB, with the overhead and the floor, and doubled for each earlier attempt."""
        first = max(advised + self.overhead_bytes, self.floor_bytes)
        if self.own_bytes and advised <= self.own_bytes:
            first = min(first, self.own_bytes)
        return -(-first // MIB) * MIB << (self.attempt - 1)


class Request(NamedTuple):
    """What a job asks for. Cores, GPUs and the figures per node are in `advice`."""

    memory_bytes: int | None
    runtime_seconds: int | None
    queue: Queue | None
    advice: Amounts


@dataclass(frozen=True)
class RecipePlan(BySize[Request]):
    recipe: str
    queues: list[Queue]  # those with the GPUs that it needs, smallest first
    evidence: Evidence  # of the whole history
    is_advised: bool  # if not, a scheduler's job keeps its own request

    @property
    def rests_on_own_tasks(self) -> bool:
        return self.is_advised and not self.evidence.family

    @property
    def gpus(self) -> int:
        """0 unless a task has stated the count."""
        return 0 if self.unknown.advice.gpus_assumed else self.unknown.advice.gpus

    @property
    def memory_range(self) -> tuple[int, int]:
        """The least and the most that a first attempt needs, before any queue caps it."""
        amounts = [request.memory_bytes or 0 for request in self.values]
        return min(amounts), max(amounts)

    def column(self, value: Callable[[Request], T]) -> BySize[T]:
        """One figure of each request. It has no steps if all are the same."""
        steps = {limit: value(request) for limit, request in _merged(self.steps, value).items()}
        column = BySize(steps, value(self.unknown), value(self.beyond))
        return column if len(set(column.values)) > 1 else replace(column, steps={})

    @property
    def most_memory_bytes(self) -> int | None:
        """What the largest queue can give. A scheduler refuses a retry that asks for more."""
        return _highest([queue.memory_bytes for queue in self.queues])

    @property
    def most_runtime_seconds(self) -> int | None:
        return _highest([queue.runtime_seconds for queue in self.queues])

    @property
    def notes(self) -> list[str]:
        """What the requests rest on, and any warnings, in lines that are safe in any comment."""
        warnings = [f"Warning: {comment_safe(one.message)}" for one in self.evidence.warnings]
        return [_describe(self), *warnings]


class Plan(NamedTuple):
    recipes: list[RecipePlan]
    options: Options
    header: list[str]  # sentences that are safe in any comment
    input_bytes: int | None  # if the caller gave a size, each recipe has one request, for it
    own_memory: Mapping[str, int]  # by recipe, where history knows its own request
    left_out: Mapping[str, str]  # the reason, by recipe
    nameable: list[str]  # those that would not be left out if the user named them


class Runner(NamedTuple):
    write: Callable[[Plan], list[str]]  # the lines of the file
    defaults: Options
    # Its config replaces requests that a pipeline already makes, which beat advice that is unsure.
    # It resizes a recipe only if its command is known not to read the request, or the user says so.
    overrides_requests: bool = False
    can_retry: bool = True  # if not, a kill ends the job
    names_are_identifiers: bool = False


def plan_recipe(table: StepTable, options: Options) -> RecipePlan:
    options = replace(options, own_bytes=options.own_bytes or round(table.own.memory_bytes))
    steps = {limit: _request(advice, table, options) for limit, advice in table.steps.items()}
    unknown, evidence = _request(table.unknown, table, options), table.unknown.evidence
    is_timed = "time" in options.settings
    # A job with new parameters can be sized by its family.
    is_weak = table.keep_request and not evidence.family
    return RecipePlan(
        # The floor can make steps equal.
        steps=_merged(steps, lambda r: (r.memory_bytes, r.queue, is_timed and r.runtime_seconds)),
        unknown=unknown,
        beyond=_request(table.beyond, table, options),
        recipe=table.unknown.recipe,
        queues=fitting(table.queues, _gpu_needs(table.unknown)),
        evidence=evidence,
        is_advised=bool(unknown.memory_bytes) and not is_weak,
    )


def _merged(steps: dict[int, Request], key: Callable[[Request], object]) -> dict[int, Request]:
    """Of neighbours with the same key, the last stands for all."""
    return dict(list(alike)[-1] for _, alike in groupby(steps.items(), lambda step: key(step[1])))


def _request(advice: Amounts, table: StepTable, options: Options) -> Request:
    memory = options.memory(advice.memory_bytes) if advice.memory_bytes else None
    seconds = advice.runtime_seconds
    generous = seconds and _time_limit(seconds, table)
    if memory is None:
        queues = [queue for queue in table.queues if queue.name == advice.queue]
    else:
        per_node = options.memory(advice.memory_per_node_bytes or 0)
        needs = _gpu_needs(advice)._replace(
            memory_bytes=per_node, runtime_seconds=seconds, cpus=advice.cpus
        )
        queues = fitting(table.queues, needs)
        if "time" in options.settings:
            queues = fitting(queues, Needs(runtime_seconds=generous)) or queues
    queue = queues[0] if queues else None
    if generous and queue and queue.runtime_seconds and "queue" in options.settings:
        generous = min(generous, queue.runtime_seconds)
    return Request(memory, generous, queue, advice)


def _time_limit(advised: int, table: StepTable) -> int:
    """Generous, but the margin is no reason to go above the own limit."""
    generous = POLICY.limit_factor * advised + POLICY.limit_pad
    if advised > (own := math.ceil(table.own.runtime_seconds)):
        return generous
    # With no retry, advice that starts from the own limit has its margin already.
    return min(generous, own) if table.can_retry else advised


def _highest(limits: list[int | None]) -> int | None:
    return None if None in limits else max(filter(None, limits), default=None)


def _gpu_needs(advice: Amounts) -> Needs:
    return Needs(gpu_memory_bytes=advice.gpu_memory_bytes, gpu=True) if advice.gpus else Needs()


def _describe(plan: RecipePlan) -> str:
    name, evidence = comment_safe(plan.recipe), plan.evidence
    if plan.unknown.memory_bytes is None or evidence.largest_peak_bytes is None:
        return f"{name}: too little history to advise on memory"
    whose = " of its family" if evidence.family else ""
    peak = format_bytes(evidence.largest_peak_bytes)
    text = f"{name}: largest peak {peak} in {evidence.tasks} tasks{whose}"
    if not plan.steps and not evidence.size_used:
        return f"{text}. Too few have a declared input size, so one number serves every input"
    if evidence.input_unit == "bytes" and evidence.input_max is not None:
        sizes = dict.fromkeys(map(format_bytes, (evidence.input_min or 0, evidence.input_max)))
        return f"{text}, with inputs of {' to '.join(sizes)}"
    return text


def comments(marker: str, sentences: Iterable[str]) -> list[str]:
    """Each sentence starts a line, and is wrapped between words."""
    return [
        f"{marker} {line}"
        for sentence in sentences
        for line in textwrap.wrap(
            sentence, 110, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
    ]


def comment_safe(text: str) -> str:
    """Safe in any comment. Groovy reads `\\u000a` even there, and HTCondor a final backslash."""
    return re.sub(r"[^\w :;.,=+/()%*-]", "?", text.replace("`", "").replace("'", ""))


def mebibytes(amount: int) -> int:
    return math.ceil(amount / MIB)
