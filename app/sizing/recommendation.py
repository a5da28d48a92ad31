"""The whole answer for one task: what to request, which queue, and why."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from app.model.history import History, Labels
from app.model.queues import Queue
from app.model.task import Basis
from app.model.units import format_bases, format_bytes
from app.sizing import decision
from app.sizing.decision import Advice, CoreAdvice, Doubt, MemoryAdvice, Rounding, Rule
from app.sizing.history import Axis, Past, Question, Samples, Strategy

Code = Literal[
    "mixed_history", "outlier", "beyond_history", "rough_peaks", "little_history", "recent_fall"
]
_MOST_NAMED = 4
_TOO_SHORT = "The tasks were too short to be sampled more than twice, or only partly measured"
_DOUBTS: dict[Doubt, tuple[Code, str]] = {
    "family": ("little_history", "This recipe has too few tasks of its own."),
    "few_tasks": ("little_history", "Too few tasks have succeeded to go far from the request."),
    "only_kills": ("little_history", "Kills show only a lower bound, so it may need far more."),
    "test_run": ("beyond_history", "The history looks like a test run, not like real inputs."),
    "rough": ("rough_peaks", f"{_TOO_SHORT}, so the margin is wide."),
    "unmeasured": ("rough_peaks", f"{_TOO_SHORT}, so the need is unknown."),
}


class AdviceWarning(BaseModel):
    code: Code = Field(description="More codes may be added")
    message: str = Field(description="One sentence")


class Names(NamedTuple):
    """What warnings may name. Advice draws on everybody's tasks, but not everybody may see them."""

    labels: Labels = Labels()
    everyone: bool = True
    user: str | None = None  # whose tasks may be named, if not everyone's

    def of(self, rows: History, key: str) -> list[str | None]:
        """One of `Labels` for each row that may be named."""
        values, users = getattr(self.labels, key), self.labels.user
        indices = rows["label"].astype(int) if values else ()
        return [
            values[i] for i in indices if self.everyone or (self.user and users[i] == self.user)
        ]


def _warnings(advice: MemoryAdvice, question: Question, names: Names) -> Iterator[tuple[Code, str]]:
    if advice.doubt in _DOUBTS:
        yield _DOUBTS[advice.doubt]
    if (samples := advice.samples) is None or advice.doubt == "family":
        return
    if advice.doubt == "far":
        times = f"{samples.growth(question):,.0f} times"
        yield "beyond_history", f"The input is {times} the largest seen, too far to be sure."
    if samples.rows["one_node"].any():
        yield "rough_peaks", "A peak may be that of one node, so every node is given as much."
    elif samples.fills_limit:
        cause = "as the page cache does" if samples.rows["page_cache"].any() else "as a heap does"
        yield "rough_peaks", f"Peaks fill any limit, {cause}, so the need may be lower."
    if samples.mixed is not None:
        yield "mixed_history", _mixed(samples, names)
    elif samples.before_fall is not None:
        yield "recent_fall", "The latest tasks used far less, but in too few runs to rely on."
    for index in range(len(samples.outliers)):
        yield "outlier", _outlier(samples, index, names, covered=advice.doubt == "outlier")


def _mixed(samples: Samples, names: Names) -> str:
    """Says which parameter tells the origins apart, and its values."""
    opening = "Unlike work shares this name, and the advice covers the heaviest"
    # The first task of each origin stands for it, with the heaviest origins first.
    _, firsts = np.unique(samples.rows["origin"], return_index=True)
    assert samples.mixed is not None
    heavy, light = (samples.rows[firsts[samples.mixed[firsts] == side]] for side in (True, False))
    everyone = Names(names.labels)
    for key in ("pipeline", "source", "user"):
        if set(everyone.of(light, key)) - set(everyone.of(heavy, key)):
            choices = [
                one for one in dict.fromkeys(names.of(heavy, key) + names.of(light, key)) if one
            ]
            listed = ", ".join(choices[:_MOST_NAMED]) + (", ..." * (len(choices) > _MOST_NAMED))
            return f"{opening}, so name a {key}{listed and f' ({listed})'} for a tighter answer."
    return f"{opening}, so name a pipeline, source or user for a tighter answer."


def _outlier(samples: Samples, index: int, names: Names, *, covered: bool) -> str:
    row, ids = samples.outliers[index], names.of(samples.outliers[index : index + 1], "id")
    task = f"Task {ids[0]}" if ids else "One task"
    figures = f"a peak of {format_bytes(row['peak'])}"
    if samples.axis:
        spell = format_bases if samples.axis == "bases" else format_bytes
        figures += f" for an input of {spell(row[samples.axis])}"
    outcome = "is covered in case it is real" if covered else "is left out"
    return f"{task}, with {figures}, is far from all others and {outcome}."


def _tasks(count: int) -> str:
    return "1 task" if count == 1 else f"{count} tasks"


class StepEvidence(BaseModel):
    decided_by: Rule | None = Field(
        None, description="Which floor, cap or forecast gave `memory_bytes`. More may be added."
    )
    confident: bool = Field(False, description="False: `memory_bytes` is only an estimate.")
    tasks: int = Field(0, description="Tasks with a peak that the advice rests on.")


class Evidence(StepEvidence):
    summary: str = Field(description="One plain sentence, which includes each warning.")
    reason: Literal["no_history", "too_little_history"] | None = Field(
        None, description="Why `memory_bytes` is null."
    )
    warnings: list[AdviceWarning] = Field([], description="Reasons to doubt the advice.")
    family: str | None = Field(None, description="Set when the advice fell back to the family.")
    input_min: int | None = None
    input_max: int | None = None
    input_unit: Axis | None = None
    input_basis: Basis | None = None
    input_format: str | None = Field(None, description="Set when only that format was used.")
    size_used: bool = Field(False, description="False: the advice holds for any size seen.")
    size_explains_memory: bool | None = Field(None, description="Null if history cannot tell.")
    extrapolation: bool = Field(False, description="The input is outside the sizes seen.")
    largest_peak_bytes: int | None = None
    most_requested_cpus: int | None = Field(None, description="Of the tasks that it rests on.")
    killed_at_bytes: int | None = Field(
        None, description="The highest limit that killed a task of this size or less."
    )
    may_include_page_cache: bool = Field(
        False, description="Some peaks are a scheduler's, which can count cached files."
    )
    memory_changed: bool = Field(False, description="Tasks before a change were left out.")
    without_request_bytes: int | None = Field(
        None, description="Set when your own request is kept: the advice without it."
    )


def step_evidence(advice: MemoryAdvice) -> StepEvidence:
    return StepEvidence(
        decided_by=advice.decided_by,
        confident=advice.amount is not None and advice.doubt is None,
        tasks=len(advice.samples.values) if advice.samples else 0,
    )


def explain(advice: MemoryAdvice, question: Question, family: str, names: Names) -> Evidence:
    warnings = _warnings(advice, question, names) if advice.amount else ()
    evidence = Evidence(
        summary="",
        **dict(step_evidence(advice)),
        warnings=[AdviceWarning(code=code, message=message) for code, message in warnings],
        family=family if advice.doubt == "family" else None,
        killed_at_bytes=round(advice.kill.limit) if advice.kill else None,
        without_request_bytes=advice.without_request,
    )
    if advice.samples is not None:
        _describe(evidence, advice.samples, question)
    if advice.amount is None:
        evidence.reason = "too_little_history" if evidence.tasks else "no_history"
        clauses = [_shortage(evidence, question)]
    else:
        clauses = [
            _claim(advice, question) + _grounds(evidence),
            *_caveats(evidence, question, advice.amount),
        ]
    if evidence.killed_at_bytes:
        clauses.append(f"a task was killed at {format_bytes(evidence.killed_at_bytes)}")
    clauses += (one.message[0].lower() + one.message[1:-1] for one in evidence.warnings)
    evidence.summary = "; ".join(clauses) + "."
    return evidence


def explain_cores(cores: CoreAdvice) -> str | None:
    if cores.slowdown is None or cores.cpus == cores.own:
        return None
    longer = f"about {cores.slowdown - 1:.0%} slower" if cores.slowdown > 1 else "no slower"
    grounds = "tasks that ran on that few" if cores.is_measured else "its mean use of them"
    return f"With {cores.cpus} of its {cores.own} cores it should be {longer}, going by {grounds}."


def _describe(evidence: Evidence, samples: Samples, question: Question) -> None:
    evidence.largest_peak_bytes = round(samples.largest)
    cpus = np.fmax.reduce(np.fmax(samples.rows["own_cores"], samples.rows["requested_cores"]))
    evidence.most_requested_cpus = None if np.isnan(cpus) else round(cpus)
    evidence.input_format = question.input_format if samples.same_format else None
    evidence.memory_changed = samples.changed
    evidence.size_used = samples.axis is not None
    evidence.may_include_page_cache = bool(samples.rows["page_cache"].any())
    if samples.size_column is None:
        return
    sizes = samples.rows[samples.size_column]
    smallest, largest = round(np.fmin.reduce(sizes)), round(np.fmax.reduce(sizes))
    evidence.input_min, evidence.input_max = smallest, largest
    evidence.input_unit = "bases" if samples.size_column == "bases" else "bytes"
    evidence.input_basis = "read" if samples.size_column == "read_size" else "declared"
    evidence.size_explains_memory = samples.size_explains
    inside = smallest <= samples.size(question) <= largest
    evidence.extrapolation = evidence.size_used and not inside


def _shortage(evidence: Evidence, question: Question) -> str:
    if not evidence.tasks:
        return "No succeeded task of this recipe has a measured peak yet"
    return (
        f"Only {_tasks(evidence.tasks)} of this recipe succeeded with a measured peak, "
        f"and advice needs {question.fewest_tasks}, or your own request to start from"
    )


def _claim(advice: MemoryAdvice, question: Question) -> str:
    amount = format_bytes(advice.amount or 0)
    if advice.decided_by == "own_request":
        return f"Keep the request of {amount}"
    if advice.doubt:
        return f"{amount} is a rough figure"
    if advice.decided_by in ("filled_limit", "past_request"):
        return f"{amount} should be enough"
    if not question.can_retry:
        return f"{amount} should be enough, with a wide margin since a kill would end the job"
    if question.risks_misses:
        return f"{amount} should waste least if a miss is retried at double"
    return f"{amount} should be enough {question.confidence * 100:g}% of the time"


def _grounds(evidence: Evidence) -> str:
    if not evidence.tasks:
        return ""
    grounds = f", going by {_tasks(evidence.tasks)}"
    if evidence.family:
        grounds += f" of the family {evidence.family}"
    if evidence.size_used and evidence.input_min is not None and evidence.input_max is not None:
        spell = format_bases if evidence.input_unit == "bases" else format_bytes
        ends = dict.fromkeys(map(spell, (evidence.input_min, evidence.input_max)))
        grounds += f" with inputs of {' to '.join(ends)}"
    return grounds


def _caveats(evidence: Evidence, question: Question, amount: int) -> list[str]:
    if not evidence.tasks:
        return []
    caveats = []
    if not evidence.size_used:
        caveats.append(f"{_why_no_size(evidence, question)}, so all peaks count regardless of size")
    elif evidence.size_explains_memory is False:
        caveats.append("input size does not explain memory")
    if evidence.extrapolation:
        caveats.append("this input is outside that range, so this is an extrapolation")
    if question.input_format and not evidence.input_format:
        caveats.append(f"too few are known to be {question.input_format}, so all formats count")
    if evidence.may_include_page_cache:
        caveats.append("a scheduler measured the peaks, so they may include the page cache")
    if evidence.memory_changed:
        caveats.append("memory use has changed, so older tasks are left out")
    if evidence.confident and evidence.without_request_bytes not in (None, amount):
        ours = format_bytes(evidence.without_request_bytes or 0)
        caveats.append(f"without that request the advice would be {ours}")
    return caveats


def _why_no_size(evidence: Evidence, question: Question) -> str:
    if not question.sizes:
        return "no input size was given"
    if evidence.input_basis == "read":
        return "their sizes are bytes read, not file sizes"
    return f"too few have a size in {' or '.join(question.sizes)}"


class Amounts(BaseModel):
    """What config needs of a recommendation. A step table has dozens, so they come without text."""

    memory_bytes: int | None = Field(
        description="For the whole job. Null when history is too short to say"
    )
    memory_per_node_bytes: int | None = Field(description="What `sbatch --mem` takes")
    runtime_seconds: int | None = Field(description="How long to hold the allocation")
    cpus: int | None = Field(description="For the whole job. Never above the own request")
    node_count: int = Field(description="As many as most of the latest jobs had")
    ntasks: int = Field(description="As many parallel tasks as most of the latest jobs had")
    gpus: int = Field(description="As many as most of the latest tasks held")
    gpus_assumed: bool = Field(description="No task stated that count, so config leaves it out")
    gpu_memory_bytes: int | None
    smallest_gpu_bytes: int | None = Field(description="The smallest card that has been enough")
    queue: str | None = Field(description="The smallest that fits, or else the default or null")
    evidence: StepEvidence


class Recommendation(Amounts):
    recipe: str = Field(description="In canonical form")
    alias_of: str | None = Field(description="The recipe that an admin made this an alias of")
    strategy: Strategy
    confidence: float = Field(description="With `least_waste`, for run time and GPU memory only")
    memory_per_task_bytes: int | None = Field(description="For each of `ntasks`")
    expected_slowdown: float | None = Field(
        description="The run time on `cpus`, as a multiple of that on the own request"
    )
    cpus_reason: str | None = Field(description="Set when `cpus` is below the own request")
    queues: list[str] = Field(description="Every queue that fits, smallest first")
    queue_reason: str
    evidence: Evidence


class Advisor(NamedTuple):
    """All that was read for one recipe. It serves questions that differ only in their numbers."""

    recipe: str
    alias_of: str | None
    family: str
    past: Past
    queues: Sequence[Queue] = ()
    rounding: Rounding = Rounding()
    names: Names = Names()

    def recommend(self, question: Question) -> Recommendation:
        return self.describe(decision.advise(self.past, question, self.rounding), question)

    def describe(self, advice: Advice, question: Question) -> Recommendation:
        placement = decision.choose_queue(self.queues, advice, question)
        memory = advice.memory.amount
        evidence = explain(advice.memory, question, self.family, self.names)
        return Recommendation(
            **dict(self.amounts(advice, placement.queue)) | {"evidence": evidence},
            recipe=self.recipe,
            alias_of=self.alias_of,
            strategy=question.strategy,
            confidence=question.confidence,
            memory_per_task_bytes=memory and math.ceil(memory / advice.parts),
            expected_slowdown=advice.cores.slowdown,
            cpus_reason=explain_cores(advice.cores),
            queues=placement.queues,
            queue_reason=placement.reason,
        )

    def amounts(self, advice: Advice, queue: str | None) -> Amounts:
        # A node's share is set by the node that gets the most tasks.
        memory, node_share = advice.memory.amount, math.ceil(advice.parts / advice.node_count)
        return Amounts(
            memory_bytes=memory,
            memory_per_node_bytes=memory and math.ceil(memory * node_share / advice.parts),
            runtime_seconds=advice.runtime_seconds,
            cpus=advice.cores.cpus,
            node_count=advice.node_count,
            ntasks=advice.ntasks,
            gpus=advice.gpus,
            gpus_assumed=advice.gpus > 0 and advice.gpus not in self.past.own["gpus"],
            smallest_gpu_bytes=advice.smallest_gpu_bytes,
            gpu_memory_bytes=advice.gpu_memory_bytes,
            queue=queue,
            evidence=step_evidence(advice.memory),
        )
