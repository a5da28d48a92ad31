"""From step tables to what a runner should request, and the wording that config writers share."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple, get_args

from app.model.queues import Queue, smallest_first
from app.model.task import MIB
from app.model.units import format_bytes
from app.sizing.policy import POLICY
from app.sizing.queues import Needs, shortfalls
from app.sizing.recommendation import Amounts, Evidence
from app.sizing.steps import StepTable

Setting = Literal["memory", "time", "cpus", "gpus", "queue"]
ALL_SETTINGS: frozenset[Setting] = frozenset(get_args(Setting))

RETRIES = POLICY.retries  # each at double the last request


@dataclass(frozen=True)
class Options:
    """What to write, and what the runner needs on top of a task's own memory."""

    settings: frozenset[Setting] = ALL_SETTINGS
    floor_bytes: int = 0
    overhead_bytes: int = 0
    attempt: int = 1  # for a scheduler that cannot count attempts itself
    own_bytes: int | None = None  # the own request, which holds the runner's overhead already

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


class Step(NamedTuple):
    input_max: int  # declared bytes, inclusive
    request: Request


class RecipePlan(NamedTuple):
    """Without steps, `unknown` and `beyond` are the same, and hold for any input."""

    recipe: str
    steps: list[Step]
    unknown: Request  # for an input whose size cannot be told
    beyond: Request  # for an input past the last step
    queues: list[Queue]  # those with the GPUs that it needs, smallest first
    evidence: Evidence  # of the whole history
    is_advised: bool = True  # if not, a scheduler's job keeps its own request

    def at(self, size: int | None) -> Request:
        if size is None:
            return self.unknown
        return next((request for limit, request in self.steps if size <= limit), self.beyond)

    @property
    def memory_range(self) -> tuple[int, int]:
        """The least and the most that a first attempt needs, before any queue caps it."""
        requests = [*(step.request for step in self.steps), self.unknown, self.beyond]
        amounts = [request.memory_bytes or 0 for request in requests]
        return min(amounts), max(amounts)

    def column(self, value: Callable[[Request], int]) -> tuple[list[tuple[int, int]], int, int]:
        """One figure by step, for an unknown size and beyond. No steps if all are the same."""
        unknown, beyond = value(self.unknown), value(self.beyond)
        runs = groupby(self.steps, lambda step: value(step.request))
        steps = [(list(run)[-1].input_max, amount) for amount, run in runs]
        varies = {unknown, *(amount for _, amount in steps)} != {beyond}
        return steps if varies else [], unknown, beyond

    @property
    def most_memory_bytes(self) -> int | None:
        """What the largest queue can give. A scheduler refuses a retry that asks for more."""
        return _highest([queue.memory_bytes for queue in self.queues])

    @property
    def most_runtime_seconds(self) -> int | None:
        return _highest([queue.runtime_seconds for queue in self.queues])


class Plan(NamedTuple):
    recipes: list[RecipePlan]
    options: Options
    header: list[str]  # sentences that are safe in any comment
    input_bytes: int | None = None  # if the caller gave a size, each recipe has one request, for it
    own_memory: Mapping[str, int] = {}  # by recipe, where history knows its own request
    left_out: Mapping[str, str] = {}  # the reason, by recipe


class Runner(NamedTuple):
    write: Callable[[Plan], list[str]]  # the lines of the file
    defaults: Options
    # Its config replaces requests that a pipeline already makes, which beat advice that is unsure.
    overrides_requests: bool = False
    # It resizes a recipe only if its command is known not to read the request, or the user says so.
    needs_checked_commands: bool = False
    can_retry: bool = True  # if not, a kill ends the job
    names_are_identifiers: bool = False


def plan_recipe(table: StepTable, queues: Sequence[Queue], options: Options) -> RecipePlan:
    options = replace(options, own_bytes=options.own_bytes or round(table.own.memory_bytes))
    steps: list[Step] = []
    for input_max, advice in table.steps:
        request = _request(advice, table, queues, options)
        if steps and _same(steps[-1].request, request, options):
            steps.pop()  # the floor has made them equal
        steps.append(Step(input_max, request))
    unknown, beyond = (
        _request(one, table, queues, options) for one in (table.unknown, table.beyond)
    )
    gpu = _needs(table.unknown)._replace(cpus=None)
    usable = [queue for queue in smallest_first(queues) if not shortfalls(queue, gpu)]
    # A job with new parameters can be sized by its family.
    is_weak = table.keep_request and not table.unknown.evidence.family
    is_advised = bool(unknown.memory_bytes) and not is_weak
    return RecipePlan(
        table.recipe, steps, unknown, beyond, usable, table.unknown.evidence, is_advised
    )


def _request(
    advice: Amounts, table: StepTable, queues: Sequence[Queue], options: Options
) -> Request:
    memory = options.memory(advice.memory_bytes) if advice.memory_bytes else None
    seconds = advice.runtime_seconds
    generous = seconds and _time_limit(seconds, table)
    if memory is None:
        queue = next((queue for queue in queues if queue.name == advice.queue), None)
    else:
        nodes = advice.node_count or 1
        per_node = options.memory(advice.memory_per_node_bytes or 0) if nodes > 1 else memory
        needs = _needs(advice)._replace(memory_bytes=per_node, runtime_seconds=seconds)
        fitting = [queue for queue in smallest_first(queues) if not shortfalls(queue, needs)]
        limit = generous if "time" in options.settings else None
        roomy = [queue for queue in fitting if not shortfalls(queue, Needs(runtime_seconds=limit))]
        queue = next(iter(roomy or fitting), None)
    if generous and queue and queue.runtime_seconds and "queue" in options.settings:
        generous = min(generous, queue.runtime_seconds)
    return Request(memory, generous, queue, advice)


def _time_limit(advised: int, table: StepTable) -> int:
    """Generous, but the margin is no reason to go above the own limit."""
    generous, own = (
        POLICY.limit_factor * advised + POLICY.limit_pad,
        math.ceil(table.own.runtime_seconds),
    )
    if advised > own:
        return generous
    # With no retry, advice that starts from the own limit has its margin already.
    return min(generous, own) if table.can_retry else advised


def _highest(limits: list[int | None]) -> int | None:
    return None if None in limits else max(filter(None, limits), default=None)


def _needs(advice: Amounts) -> Needs:
    gpu_memory = advice.gpu_memory_bytes if advice.gpus else None
    return Needs(cpus=advice.cpus, gpu_memory_bytes=gpu_memory, gpu=advice.gpus > 0)


def _same(one: Request, other: Request, options: Options) -> bool:
    same_time = one.runtime_seconds == other.runtime_seconds or "time" not in options.settings
    return same_time and (one.memory_bytes, one.queue) == (other.memory_bytes, other.queue)


def describe(plan: RecipePlan) -> str:
    """What a recipe's requests rest on, in a line that is safe in any comment."""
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


def doubts(plan: RecipePlan) -> list[str]:
    warnings = plan.evidence.warnings
    return [f"Warning: {comment_safe(warning.message)}" for warning in warnings]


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
