"""Wording and units that the config writers share."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable

from app.model.task import MIB
from app.model.units import format_bytes
from app.sizing.config.plan import RecipePlan


def describe(plan: RecipePlan) -> str:
    """What a recipe's requests rest on, in a line that is safe in any comment."""
    name, evidence = comment_safe(plan.recipe), plan.unknown.advice.evidence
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
    warnings = plan.unknown.advice.evidence.warnings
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
