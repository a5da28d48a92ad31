"""From a forecast to a request, by named floors and caps. The one that wins is the explanation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from app.model.history import History
from app.model.queues import SPARE_CORE, Needs, Placement, Queue, place
from app.model.task import MIB
from app.sizing.forecast import Floats
from app.sizing.history import Estimate, Past, Question, Samples, largest, measured, usual
from app.sizing.kills import LowerBound
from app.sizing.policy import POLICY

_LARGEST = 2**53

Rule = Literal[
    "forecast",
    "family",
    "few_tasks",
    "rough_peaks",
    "no_retry",
    "own_request",
    "past_request",
    "filled_limit",
    "outlier",
    "kill",
]


class Rounding(NamedTuple):
    floor: int = 64 * MIB
    step: int = 16 * MIB

    def up(self, amounts: Floats) -> Floats:
        return np.asarray(np.maximum(np.ceil(amounts / self.step) * self.step, self.floor))

    def whole(self, amount: float) -> int:
        return min(max(math.ceil(amount / self.step) * self.step, self.floor), _LARGEST)


class Limit(NamedTuple):
    """An amount of 0 or None does not apply."""

    rule: Rule
    amount: float | None


class AtLeast(Limit):
    pass


class AtMost(Limit):
    pass


class Decision(NamedTuple):
    amount: int | None = None
    rule: Rule | None = None


def decide(limits: Iterable[Limit], rounding: Rounding) -> Decision:
    """Each limit overrules those before it. Only the own request is not rounded."""
    decision = Decision()
    for limit in limits:
        if not limit.amount:
            continue
        exact = limit.rule == "own_request"
        amount = math.ceil(limit.amount) if exact else rounding.whole(limit.amount)
        so_far = decision.amount or 0
        if amount <= so_far if isinstance(limit, AtMost) else amount > so_far:
            decision = Decision(amount, limit.rule)
    return decision


# Why an amount is an estimate, with no confidence claimed.
Doubt = Literal[
    "family", "few_tasks", "only_kills", "far", "test_run", "rough", "unmeasured", "outlier"
]


class MemoryAdvice(NamedTuple):
    amount: int | None
    decided_by: Rule | None = None
    samples: Samples | None = None
    kill: LowerBound | None = None
    doubt: Doubt | None = None
    without_request: int | None = None  # set where the own request is kept


def estimate_memory(
    samples: Samples, sizes: Sequence[int], question: Question, rounding: Rounding
) -> list[Estimate]:
    if question.risks_misses:
        return samples.least_waste(sizes, rounding.up)
    return samples.bounds(sizes, question.confidence, POLICY.memory_pad)


def advise_memory(
    past: Past, question: Question, rounding: Rounding, estimate: Estimate | None = None
) -> MemoryAdvice:
    """A step table gives its own `estimate`, in place of a forecast."""
    earlier = past.latest_request.memory_bytes
    request = question.requested_memory_bytes or earlier
    own, kill = past.samples("peak", question), past.lower_bound("peak", question)
    samples, doubt = _grounds(past, own, question, request)
    if doubt == "only_kills" and kill is None:
        return MemoryAdvice(None, samples=own)

    limits: list[Limit]
    if samples is None:
        estimate, outlier = Estimate(0, 0), 0.0
        limits = [AtLeast("few_tasks", POLICY.rough_factor * largest(past.own, "peak"))]
    else:
        if estimate is None:
            (estimate,) = estimate_memory(samples, [samples.size(question)], question, rounding)
        outlier = _outlier_to_cover(samples, question)
        limits = _from_samples(past, samples, estimate.amount, question, doubt, request)
    is_like = own is None or not own.is_larger(question)
    is_meant = question.requested_memory_bytes or is_like or _is_fixed(past, "own_memory")
    # A retry that needed more has shown that like work outgrows the limit that killed it.
    outgrown = kill.limit if kill and kill.is_measured and not doubt else 0
    fits = is_meant and request > outgrown and _suffices(request, own, estimate, question, doubt)
    fitted = earlier > max(request, outgrown) and is_like
    fitted = fitted and _suffices(earlier, own, estimate, question, doubt)
    limits += [
        AtLeast("no_retry", 0 if question.can_retry else POLICY.no_retry_memory * request),
        AtLeast("own_request", request if doubt not in (None, "few_tasks") else 0),
        AtMost("filled_limit", None if doubt or own is None else _filled_limit(own, question)),
        AtMost("past_request", earlier if fitted else None),
        AtMost("own_request", request if fits else None),
        AtLeast("outlier", outlier),
        *kill_limits(kill, request, question),
    ]
    amount, rule = decide(limits, rounding)
    without = None
    if rule == "own_request":
        without = decide((one for one in limits if one.rule != rule), rounding).amount
    doubt = doubt or ("outlier" if outlier else None)
    return MemoryAdvice(amount, rule, samples or own, kill, doubt, without)


def kill_limits(kill: LowerBound | None, request: float, question: Question) -> list[Limit]:
    """Work that was killed below its own request goes back to it before it goes above it."""
    if kill is None:
        return []
    is_untried = not kill.is_measured and request > kill.limit
    if is_untried and (kill.ask >= request or not question.can_retry):
        return [AtLeast("own_request", request)]
    return [AtLeast("kill", kill.ask + 1)]


def _grounds(
    past: Past, own: Samples | None, question: Question, request: float
) -> tuple[Samples | None, Doubt | None]:
    """The tasks to forecast from, and why they may mislead."""
    if own is not None and (len(own.values) >= question.fewest_tasks or request):
        return own, _doubt(own, question, request)
    family = past.family.samples("peak", question) if past.family else None
    if family is None or family.rough or len(family.values) < question.fewest_tasks:
        return None, "only_kills"
    # Another recipe and a far larger input would be one guess on top of another.
    return (family, "family") if family.growth(question) <= POLICY.unlike else (None, "only_kills")


def _doubt(samples: Samples, question: Question, request: float) -> Doubt | None:
    if samples.rough:
        return "unmeasured" if np.median(samples.values) < POLICY.startup_peak else "rough"
    if samples.growth(question) > POLICY.far:
        return "far"
    if samples.axis is None and _is_test_run(samples, question, request):
        return "test_run"
    return "few_tasks" if len(samples.values) < question.fewest_tasks else None


def _is_test_run(samples: Samples, question: Question, request: float) -> bool:
    """With no sizes to compare, whether the history looks like a trial and the question not."""
    rows, peak = samples.rows, samples.largest
    size = largest(rows, samples.size_column) if samples.size_column else math.nan
    if samples.size_column == "read_size" and (question.input_bytes or 0) > POLICY.far * size:
        return True
    seconds = largest(rows, "runtime") or math.nan
    if size >= POLICY.real_input or seconds >= POLICY.real_seconds:
        return False
    small = size < POLICY.test_input or seconds < POLICY.test_seconds
    # A test profile caps requests, so a real run asks for more than any of its tasks did.
    capped = seconds > 0 and request > POLICY.unlike * largest(rows, "own_memory") > 0
    generous = request >= max(POLICY.test_request, POLICY.wild * peak)
    return bool(generous and (capped or (small and peak < POLICY.test_peak)))


def _from_samples(
    past: Past,
    samples: Samples,
    forecast: float,
    question: Question,
    doubt: Doubt | None,
    request: float,
) -> list[Limit]:
    limits: list[Limit] = [AtLeast("forecast", forecast)]
    if not question.can_retry:
        limits.append(AtLeast("no_retry", POLICY.no_retry_factor * forecast))
    if doubt == "family":
        factor = 1 if question.risks_misses else POLICY.family_factor
        limits = [AtLeast("family", factor * max(forecast, largest(past.own, "peak") + 1))]
    elif doubt == "rough":
        limits.append(AtLeast("rough_peaks", POLICY.rough_factor * forecast))
    elif doubt == "unmeasured" and not request:
        limits.append(AtLeast("rough_peaks", POLICY.unmeasured_memory))
    elif doubt == "few_tasks" and not (question.can_retry and samples.runs_agree):
        # Half of the way, in ratio, from the request to what the tasks used.
        expected = samples.largest * samples.growth(question)
        limits.append(AtLeast("few_tasks", math.sqrt(expected * request)))
    return limits


def _is_fixed(past: Past, column: str) -> bool:
    """If not, requests go by the input, and those of history say nothing about a larger one."""
    return len(set(past.latest_requests(column))) < POLICY.fewest_tasks


def _suffices(
    request: float, own: Samples | None, estimate: Estimate, question: Question, doubt: Doubt | None
) -> bool:
    """Whether nothing about this very work shows that it needs more than this request."""
    if own is None:
        return True
    # Growth often levels off past the sizes seen, and whoever chose the request may know that.
    if doubt and len(own.values) < POLICY.many_tasks:
        return own.largest <= request
    return own.fitted(request, "own_memory") and not own.outgrow(request, estimate, question)


def _filled_limit(samples: Samples, question: Question) -> float | None:
    """Where peaks fill any limit, the highest that an input of this size has succeeded under."""
    if not samples.fills_limit:
        return None
    limits, sizes = samples.rows["memory_limit"], samples.sizes
    next_up = sizes[sizes >= min(samples.size(question), sizes.max())].min()
    enough = np.where(np.isnan(limits), samples.values, limits)[sizes <= next_up].max()
    return float(enough) * samples.growth(question)


def _outlier_to_cover(samples: Samples, question: Question) -> float:
    """A peak above all others that may be real, and that is not rare enough to risk. Or 0."""
    tasks, outliers = len(samples.values), samples.outliers
    if not len(outliers) or question.risks_misses or tasks * (1 - question.confidence) >= 1:
        return 0
    peaks, limits = outliers["peak"], outliers["memory_limit"]
    possible = (peaks <= limits) | (np.isnan(limits) & (tasks < POLICY.many_tasks))
    high = peaks[possible & (peaks > POLICY.unlike * samples.largest)]
    return float((1 + POLICY.like) * high.max(initial=0))


class CoreAdvice(NamedTuple):
    cpus: int | None = None
    own: int | None = None
    slowdown: float | None = None  # the run time on `cpus`, over that on `own`
    is_measured: bool = False  # tasks have run on that few, so the history's times include it

    @property
    def time_factor(self) -> float:
        """By which the history's run times are too short for these cores."""
        return 1 if self.is_measured else self.slowdown or 1


def advise_cores(past: Past, question: Question, *, keep: bool, fewest: int) -> CoreAdvice:
    """The fewest cores that cover the work's use and do not slow it too much."""
    own = past.own_request(question).cpus or None
    rows = past.own
    tasks = rows.compress(rows["succeeded"] & ~rows["older"] & (rows["cores"] >= 0))
    if len(tasks) < POLICY.fewest_tasks:
        return CoreAdvice(own=own)
    wanted = max(_in_use(tasks), fewest)
    if own is None:
        return CoreAdvice(wanted)
    times = past.samples("runtime", question)
    # Counts that were tried, and doublings between them, keep the search short on any machine.
    tried = tasks["requested_cores"][tasks["requested_cores"] > wanted].astype(int).tolist()
    for count in [] if keep else sorted({*tried, *(wanted << n for n in range(own.bit_length()))}):
        if count >= own:
            break
        seen = _measured_slowdown(times, count, own) if times else None
        slowdown = seen or _modelled_slowdown(tasks, count, own)
        if slowdown <= POLICY.most_slowdown:
            return CoreAdvice(count, own, round(slowdown, 2), seen is not None)
    return CoreAdvice(own, own, 1.0)


def _in_use(tasks: History) -> int:
    """Mean use falls with the cores given, so following it would shrink them round after round.

    A task that kept more than half of its cores busy therefore keeps them.
    """
    used, given = tasks["cores"], tasks["requested_cores"]
    keeps = (used > 1 + SPARE_CORE) & (2 * used > given)
    wanted = np.sort(np.where(keeps, given, used - SPARE_CORE))
    return max(1, math.ceil(wanted[math.ceil(POLICY.cores_rank * len(wanted)) - 1]))


def _measured_slowdown(times: Samples, count: int, own: int) -> float | None:
    """From run times at like sizes, on about as few cores and on about as many."""
    given = times.rows["requested_cores"]
    few = (given <= count) & (given >= count / POLICY.unlike)
    many = given >= max(count + 1, own / POLICY.unlike)
    if min(few.sum(), many.sum()) < POLICY.fewest_tasks:
        return None
    levels = []
    for side, target in ((few, count), (many, own)):
        away = np.where(side, np.abs(given - target), np.inf)
        nearest = away <= np.sort(away)[POLICY.fewest_tasks - 1]
        levels.append(np.median(times.errors[nearest]))
    return max(1.0, math.exp(levels[0] - levels[1]))


def _modelled_slowdown(tasks: History, count: int, own: int) -> float:
    """Mean use hides bursts, so lie between even use and Amdahl's law, where bursts are widest."""
    given = np.where(tasks["requested_cores"] > 0, tasks["requested_cores"], own)
    used = np.clip(tasks["cores"], 1, given)
    serial = np.where(given > 1, (given / used - 1) / np.maximum(given - 1, 1), 1)
    amdahl = (serial + (1 - serial) / count) / (serial + (1 - serial) / own)
    return float(np.median(amdahl) ** POLICY.burst_share)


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

    @property
    def parts(self) -> int:
        """The parallel tasks, of which each node has at least one."""
        return max(self.ntasks, self.node_count)


def advise(
    past: Past, question: Question, rounding: Rounding, *, memory_only: bool = False
) -> Advice:
    """Time, cores and GPU memory cost as much again as memory, so a caller can do without them."""
    memory = advise_memory(past, question, rounding)
    if memory.doubt == "family" and not len(past.own) and past.family is not None:
        past = past.family
    latest = past.own[-POLICY.latest_tasks :]
    gpus = usual(
        np.where(np.isnan(latest["gpus"]), latest["gpu_peak"] > 0, latest["gpus"]).tolist()
    )
    nodes, ntasks = (max(1, usual(latest[name].tolist())) for name in ("nodes", "ntasks"))
    advice = Advice(memory, gpus=gpus, node_count=nodes, ntasks=ntasks)
    if memory_only:
        return advice
    # Slower feeding idles a GPU, which costs more than cores. On several nodes, use may be one's.
    keep = gpus > 0 or nodes > 1 or memory.doubt in _OTHER_WORK
    cores = advise_cores(past, question, keep=keep, fewest=ntasks)
    if cores.cpus != cores.own and (
        memory.doubt == "test_run" or _would_time_out(past, question, cores)
    ):
        cores = CoreAdvice(cores.own, cores.own, cores.own and 1.0)
    cards = past.own["gpu_card"][past.own["succeeded"] & (past.own["gpu_card"] > 0)]
    return advice._replace(
        runtime_seconds=advise_runtime(past, question, cores, memory.doubt),
        cores=cores,
        gpu_memory_bytes=advise_gpu_memory(past, question, rounding),
        smallest_gpu_bytes=int(cards.min()) if len(cards) else None,
        seen=Needs(
            memory_bytes=largest(past.own, "peak"),
            runtime_seconds=largest(past.own, "runtime"),
            gpu_memory_bytes=largest(past.own, "gpu_peak"),
        ),
    )


def choose_queue(queues: Sequence[Queue], advice: Advice, question: Question) -> Placement:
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
    request, slowdown = past.own_request(question).runtime_seconds, cores.time_factor
    kill = past.lower_bound("runtime", question)
    anchored = bool(request) and not question.can_retry
    limits: list[Limit] = []
    if doubt == "test_run":
        limits.append(AtLeast("own_request", request))
    elif np.count_nonzero(measured(past.own, "runtime")) < POLICY.fewest_tasks:
        limits.append(AtLeast("own_request", request if kill else 0))
    elif anchored and not question.sizes:
        # Jobs that share a name are often unlike, and only their limits tell them apart.
        limits.append(AtLeast("no_retry", _careful_runtime(past.own, request, slowdown)))
        limits.append(AtLeast("own_request", request if doubt in _OTHER_WORK else 0))
        limits.append(AtMost("own_request", request))
    elif (samples := past.samples("runtime", question)) is not None:
        sizes = [samples.size(question)]
        (estimate,) = samples.bounds(sizes, question.confidence, POLICY.runtime_pad)
        is_meant = question.requested_runtime_seconds or not samples.is_larger(question)
        fits = (
            (is_meant or _is_fixed(past, "own_runtime"))
            and samples.fitted(request, "own_runtime")
            and not samples.outgrow(request, estimate, question)
        )
        forecast = slowdown * estimate.amount
        limits = [
            AtLeast("forecast", forecast),
            AtLeast("no_retry", 0 if question.can_retry else POLICY.no_retry_factor * forecast),
            AtLeast("no_retry", _careful_runtime(past.own, request, slowdown) if anchored else 0),
            AtLeast("own_request", request if doubt in _OTHER_WORK else 0),
            AtMost("own_request", request if fits or doubt == "family" else None),
        ]
    limits += kill_limits(kill, request, question)
    # Some jobs run until they are stopped, and a longer limit is a longer wait in the queue.
    if kill and anchored and not _has_just_timed_out(past.own, request):
        limits.append(AtMost("own_request", request))
    return decide(limits, MINUTES).amount


def _careful_runtime(history: History, request: float, slowdown: float) -> float:
    """A limit is its user's own estimate, so it is cut only as far as jobs that had it show.

    Each such job allows a little more, and none of them, nor of the latest, may have come near.
    """
    ran = history["runtime"] >= 0
    limits = np.where(history["own_runtime"] > 0, history["own_runtime"], request)[ran]
    shares, same = history["runtime"][ran] / limits, limits == request
    used = max(shares[same].max(initial=0), shares[-POLICY.latest_tasks :].max())
    cut = POLICY.cut_for_each_job * (np.count_nonzero(same) - POLICY.many_tasks)
    least = max(1 - cut, POLICY.no_retry_runtime)
    needed = POLICY.no_retry_time_factor * slowdown * used * request + POLICY.runtime_pad
    return float(min(max(needed, least * request), request))


def _has_just_timed_out(history: History, request: float) -> bool:
    """Whether the latest job ran out of this very limit, or of one that is not known."""
    latest = history[-1]
    return bool(latest["timed_out"] and not abs(latest["own_runtime"] - request) > 0)


def _would_time_out(past: Past, question: Question, cores: CoreAdvice) -> bool:
    """Whether fewer cores would take the longest task past the time that the work asks for."""
    request = past.own_request(question).runtime_seconds
    longest = POLICY.no_retry_factor * cores.time_factor * largest(past.own, "runtime")
    return bool(cores.own and (0 < request < longest or past.lower_bound("runtime", question)))


def advise_gpu_memory(past: Past, question: Question, rounding: Rounding) -> int | None:
    samples = past.samples("gpu_peak", question)
    if samples is None or len(samples.values) < POLICY.fewest_tasks:
        return None
    ((forecast, low),) = samples.bounds(
        [samples.size(question)], question.confidence, POLICY.memory_pad
    )
    # Some frameworks fill whatever card they get, so a margin on top would always call for a
    # larger one. Cards of one model differ by a few megabytes.
    cards = samples.rows["gpu_card"]
    enough = cards[(1 + POLICY.same_limit) * cards >= max(samples.values.max(), low)]
    return int(enough.min(initial=rounding.whole(forecast)))
