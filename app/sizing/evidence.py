"""Why the memory advice is what it is, in figures and in one sentence."""

from __future__ import annotations

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from app.model.task import Basis
from app.model.units import format_bases, format_bytes
from app.sizing.cores import CoreAdvice
from app.sizing.decision import Rule
from app.sizing.history import Axis, Question, Samples
from app.sizing.memory import MemoryAdvice
from app.sizing.warnings import AdviceWarning, Names, count_tasks, find_warnings


class Evidence(BaseModel):
    summary: str = Field(description="One plain sentence, which includes each warning.")
    reason: Literal["no_history", "too_little_history"] | None = Field(
        None, description="Why `memory_bytes` is null."
    )
    decided_by: Rule | None = Field(
        None, description="Which floor, cap or forecast gave `memory_bytes`. More may be added."
    )
    confident: bool = Field(
        False, description="False: `memory_bytes` is only an estimate, and a warning says why."
    )
    warnings: list[AdviceWarning] = Field([], description="Reasons to doubt the advice.")
    tasks: int = Field(0, description="Tasks with a peak that the advice rests on.")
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


def explain(
    advice: MemoryAdvice, question: Question, family: str, names: Names | None = None
) -> Evidence:
    evidence = Evidence(
        summary="",
        decided_by=advice.decided_by,
        confident=advice.amount is not None and advice.doubt is None,
        warnings=find_warnings(advice, question, names or Names()),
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
        clauses = [_claim(advice, question) + _grounds(evidence), *_caveats(evidence, question)]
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
    evidence.tasks = len(samples.values)
    evidence.largest_peak_bytes = round(samples.largest)
    cpus = np.fmax.reduce(np.fmax(samples.rows["own_cores"], samples.rows["requested_cores"]))
    evidence.most_requested_cpus = None if np.isnan(cpus) else round(cpus)
    evidence.input_format = question.input_format if samples.same_format else None
    evidence.memory_changed = samples.changed
    evidence.size_used = samples.axis is not None
    evidence.may_include_page_cache = samples.has_page_cache
    if samples.size_range is None:
        return
    evidence.input_min, evidence.input_max = smallest, largest = samples.size_range
    evidence.input_unit = "bases" if samples.size_column == "bases" else "bytes"
    evidence.input_basis = "read" if samples.size_column == "read_size" else "declared"
    evidence.size_explains_memory = samples.size_explains
    inside = smallest <= samples.size(question) <= largest
    evidence.extrapolation = evidence.size_used and not inside


def _shortage(evidence: Evidence, question: Question) -> str:
    if not evidence.tasks:
        return "No succeeded task of this recipe has a measured peak yet"
    return (
        f"Only {count_tasks(evidence.tasks)} of this recipe succeeded with a measured peak, "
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
    grounds = f", going by {count_tasks(evidence.tasks)}"
    if evidence.family:
        grounds += f" of the family {evidence.family}"
    if evidence.size_used and evidence.input_min is not None and evidence.input_max is not None:
        spell = format_bases if evidence.input_unit == "bases" else format_bytes
        ends = dict.fromkeys(map(spell, (evidence.input_min, evidence.input_max)))
        grounds += f" with inputs of {' to '.join(ends)}"
    return grounds


def _caveats(evidence: Evidence, question: Question) -> list[str]:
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
    if evidence.without_request_bytes and evidence.confident:
        ours = format_bytes(evidence.without_request_bytes)
        caveats.append(f"without that request the advice would be {ours}")
    return caveats


def _why_no_size(evidence: Evidence, question: Question) -> str:
    if not question.sizes:
        return "no input size was given"
    if evidence.input_basis == "read":
        return "their sizes are bytes read, not file sizes"
    return f"too few have a size in {' or '.join(question.sizes)}"
