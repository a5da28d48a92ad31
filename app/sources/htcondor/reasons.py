"""What a hold, an eviction or a removal says about why HTCondor stopped an attempt.

Some codes settle it. Under a policy's code the subcode is the site's own choice and the reason is
free text, often the whole policy expression. A reason that names memory is therefore only a
suspicion, which the attempt's figures must confirm.
"""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from app.model.task import Status, Task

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
