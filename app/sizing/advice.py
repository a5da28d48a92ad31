"""What to request for one task, from its recipe's history."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from app.model.queues import Queue
from app.sizing.cores import CoreAdvice, advise_cores
from app.sizing.decision import AtLeast, AtMost, Limit, Rounding, decide
from app.sizing.history import Past, Question, largest, usual
from app.sizing.memory import Doubt, MemoryAdvice, advise_memory, kill_limits
from app.sizing.policy import POLICY
from app.sizing.queues import Needs, Placement, place

MINUTES = Rounding(floor=60, step=60)
# With these, the history may be of other work than the question's, and lowers nothing.
_OTHER_WORK: tuple[Doubt, ...] = ("family", "test_run", "far")


class Advice(NamedTuple):
    """Memory and cores are the whole job's, over all of its nodes."""

    memory: MemoryAdvice
    runtime_seconds: int | None = None
    cores: CoreAdvice = CoreAdvice()
    gpu_memory_bytes: int | None = None
    gpus: int = 0
    node_count: int = 1
    ntasks: int = 1
    smallest_gpu_bytes: int | None = None
    seen: Needs = Needs()  # the most that the recipe has used, for where there is no advice


def advise(past: Past, question: Question, rounding: Rounding) -> Advice:
    memory = advise_memory(past, question, rounding)
    if memory.doubt == "family" and not len(past.own) and past.family is not None:
        past = Past(past.family)
    latest = past.own[-POLICY.latest_tasks :]
    gpus = usual(np.where(np.isnan(latest["gpus"]), latest["gpu_peak"] > 0, latest["gpus"]))
    nodes, ntasks = max(1, usual(latest["nodes"])), max(1, usual(latest["ntasks"]))
    # Slower feeding idles a GPU, which costs more than cores. On several nodes, use may be one's.
    keep = gpus > 0 or nodes > 1 or memory.doubt in _OTHER_WORK
    cores = advise_cores(past, question, keep=keep, fewest=ntasks)
    if cores.cpus != cores.own and _would_time_out(past, question, cores):
        cores = advise_cores(past, question, keep=True, fewest=ntasks)
    cards = past.own["gpu_card"][past.own["succeeded"] & (past.own["gpu_card"] > 0)]
    return Advice(
        memory=memory,
        runtime_seconds=advise_runtime(past, question, cores, memory.doubt),
        cores=cores,
        gpu_memory_bytes=advise_gpu_memory(past, question, rounding),
        gpus=gpus,
        node_count=nodes,
        ntasks=ntasks,
        smallest_gpu_bytes=int(cards.min()) if len(cards) else None,
        seen=Needs(
            memory_bytes=largest(past.own, "peak"),
            runtime_seconds=largest(past.own, "runtime"),
            gpu_memory_bytes=largest(past.own, "gpu_peak"),
        ),
    )


def choose_queue(queues: list[Queue], advice: Advice, question: Question) -> Placement:
    """A queue's limits are one machine's, so a job is placed by its share on each node."""
    memory, seen, nodes = advice.memory.amount, advice.seen, advice.node_count
    total = memory or max(question.requested_memory_bytes or 0, seen.memory_bytes or 0)
    gpu_memory = advice.gpu_memory_bytes or seen.gpu_memory_bytes
    needs = Needs(
        memory_bytes=total / nodes,
        runtime_seconds=advice.runtime_seconds or seen.runtime_seconds,
        cpus=advice.cores.cpus and advice.cores.cpus / nodes,
        gpu_memory_bytes=gpu_memory if advice.gpus else None,
        gpu=advice.gpus > 0,
    )
    measured = memory is not None and advice.memory.doubt != "only_kills"
    return place(queues, needs, advised=measured)


def advise_runtime(
    past: Past, question: Question, cores: CoreAdvice, doubt: Doubt | None
) -> int | None:
    """Always at a confidence: few runners retry a task that ran out of time."""
    request = question.requested_runtime_seconds or past.own_request.runtime_seconds
    samples, kill = past.samples("runtime", question), past.lower_bound("runtime", question)
    limits: list[Limit] = []
    if samples is not None and len(samples.values) >= POLICY.fewest_tasks:
        forecast, low = samples.bound(question, POLICY.runtime_pad)
        forecast *= 1 if cores.is_measured else cores.slowdown or 1
        # Asking for more time than ever before is the only sign that this job is a longer one.
        share = 1 if request > largest(past.own, "own_runtime") > 0 else POLICY.no_retry_runtime
        careful = max(POLICY.no_retry_factor * forecast, share * request)
        meant = question.requested_runtime_seconds or samples.growth(question) <= 1 + POLICY.like
        fits = meant and samples.fitted(request, "own_runtime") and low <= request
        limits = [
            AtLeast("forecast", forecast),
            AtLeast("no_retry", 0 if question.can_retry else careful),
            AtLeast("own_request", request if doubt in _OTHER_WORK else 0),
            AtMost("own_request", request if fits or doubt == "family" else None),
        ]
    elif kill:
        limits = [AtLeast("own_request", request)]
    limits += kill_limits(kill, request, question)
    # Some jobs run until they are stopped, and a longer limit is a longer wait in the queue.
    is_recent = past.own["timed_out"][-POLICY.fewest_tasks :].any()
    if kill and not (kill.is_measured or is_recent or question.can_retry):
        limits.append(AtMost("own_request", request))
    return decide(limits, MINUTES).amount


def _would_time_out(past: Past, question: Question, cores: CoreAdvice) -> bool:
    """Whether fewer cores would take the longest task past the time that the work asks for."""
    request = question.requested_runtime_seconds or past.own_request.runtime_seconds
    slowdown = 1 if cores.is_measured else cores.slowdown or 1
    longest = POLICY.no_retry_factor * slowdown * largest(past.own, "runtime")
    return bool(cores.own and (0 < request < longest or past.lower_bound("runtime", question)))


def advise_gpu_memory(past: Past, question: Question, rounding: Rounding) -> int | None:
    samples = past.samples("gpu_peak", question)
    if samples is None or len(samples.values) < POLICY.fewest_tasks:
        return None
    forecast, low = samples.bound(question, POLICY.memory_pad)
    # Some frameworks fill whatever card they get, so a margin on top would always call for a
    # larger one. Cards of one model differ by a few megabytes.
    cards = samples.rows["gpu_card"]
    enough = cards[1.01 * cards >= max(samples.values.max(), low)]
    return int(enough.min(initial=rounding.whole(forecast)))
