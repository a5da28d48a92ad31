"""Wording and units that the config writers share."""

import math
import re

from app.model.task import MIB
from app.model.units import format_bytes
from app.sizing.recommendation import Recommendation

RETRIES = 3


def describe(advice: Recommendation) -> str:
    name, evidence = comment_safe(advice.recipe), advice.evidence
    if advice.memory_bytes is None or evidence.largest_peak_bytes is None:
        return f"{name}: too little history to advise on memory"
    whose = " of its family" if evidence.family else ""
    peak = format_bytes(evidence.largest_peak_bytes)
    return f"{name}: largest peak {peak} in {evidence.tasks} tasks{whose}"


def comment_safe(text: str) -> str:
    """Safe in any comment. Groovy reads `\\u000a` even there, and HTCondor a final backslash."""
    return re.sub(r"[^\w :.,=+/()-]", "?", text)


def mebibytes(amount: int) -> int:
    return math.ceil(amount / MIB)
