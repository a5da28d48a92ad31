"""Step tables, kept for as long as all that they were worked out from stays the same.

Cron and every launch ask for the same tables again, and each costs dozens of forecasts. The history
is still read every time, so a table is never out of date, on any replica.
"""

from __future__ import annotations

from collections import OrderedDict
from hashlib import blake2b

from app.sizing.history import Question
from app.sizing.recommendation import Advisor
from app.sizing.steps import StepTable, step_table

_MOST_STEPS = 10_000  # of about 4 kB each


class StepCache:
    def __init__(self, most_steps: int = _MOST_STEPS) -> None:
        self._tables: OrderedDict[bytes, StepTable] = OrderedDict()  # least recently used first
        self._room = most_steps

    def table(self, advisor: Advisor, question: Question) -> StepTable:
        key = _fingerprint(advisor, question)
        if key in self._tables:
            self._tables.move_to_end(key)
            return self._tables[key]
        table = self._tables[key] = step_table(advisor, question)
        self._room -= _size(table)
        while self._room < 0:
            self._room += _size(self._tables.popitem(last=False)[1])
        return table


def _size(table: StepTable) -> int:
    return len(table.steps) + 2  # and one each for an unknown size and beyond


def _fingerprint(advisor: Advisor, question: Question) -> bytes:
    histories = [one for one in (advisor.past.own, advisor.past.family) if one is not None]
    rest = advisor._asdict() | {"past": [len(history) for history in histories]}
    fingerprint = blake2b(ascii((rest, question)).encode())
    for history in histories:
        fingerprint.update(history.tobytes())
    return fingerprint.digest()
