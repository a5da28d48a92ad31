"""A recipe's past tasks as one array: what `store/` reads and `sizing/` learns from."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

WINDOW = 500  # the latest successes that advice looks at
KILL_WINDOW = 100

# Oldest first. NaN is unknown.
History = NDArray[np.void]
_BLANK: dict[str, Any] = {
    "succeeded": True,
    "timed_out": False,  # a task that is neither was killed for memory
    "inferred": False,
    "input_format": "",
    "bytes": None,  # declared
    "bases": None,
    "read_size": None,
    "peak": None,
    "memory_limit": None,
    "runtime": None,
    "time_limit": None,
    "cores": None,
    "gpus": None,
    "gpu_peak": None,
    "gpu_card": None,
    "work": None,  # a number that the attempts at one piece of work share
    "attempt": None,
}
COLUMNS = tuple(_BLANK)
NUMBERS = tuple(name for name in COLUMNS if name != "input_format")
# Text of a fixed width keeps rows quick to copy. A longer format is cut, and so matches no other.
_KINDS: dict[type, str] = {bool: "?", str: "U32"}
_ROW = np.dtype([(name, _KINDS.get(type(blank), "f8")) for name, blank in _BLANK.items()])
_PACKED_ROW = np.dtype([(name, ">f8") for name in NUMBERS])


def make_history(rows: Iterable[tuple[Any, ...]]) -> History:
    """From tuples in the order of `COLUMNS`, with None for unknown."""
    return np.array(list(rows), dtype=_ROW)


def unpack_history(numbers: bytes, formats: list[str]) -> History:
    """From big-endian doubles, row by row in the order of `NUMBERS`."""
    history = np.empty(len(formats), dtype=_ROW)
    history[list(NUMBERS)] = np.frombuffer(numbers, dtype=_PACKED_ROW)
    history["input_format"] = formats
    return history


def make_row(**values: Any) -> tuple[Any, ...]:
    return tuple((_BLANK | values).values())
