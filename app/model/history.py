"""A recipe's past tasks as one array: what `store/` reads and `sizing/` learns from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

WINDOW = 500  # the latest successes that advice looks at
KILL_WINDOW = 100
LOOK_BACK = 2000  # how far past a full window tasks like the question are sought
OLDER_PEAKS = 5  # the highest peaks of each size band that are read from before a full window

# Oldest first. NaN is unknown.
History = NDArray[np.void]
_BLANK: dict[str, Any] = {
    "succeeded": True,
    "timed_out": False,  # a task that is neither was killed for memory
    "inferred": False,
    "older": False,  # one of the OLDER_PEAKS
    "undersampled": False,  # the task was too short for its peak to be sampled more than twice
    "one_node": False,  # the job had several nodes, and its peak may be that of only one
    "page_cache": False,  # the peak is a scheduler's, which can include the page cache
    "input_format": "",
    "bytes": None,  # declared
    "bases": None,
    "read_size": None,
    "peak": None,
    "memory_limit": None,
    "runtime": None,  # how long the allocation was held
    "time_limit": None,
    "cores": None,
    "requested_cores": None,
    # The own request: what the task would have asked for with no advice.
    "own_memory": None,
    "own_runtime": None,
    "own_cores": None,
    "nodes": None,
    "ntasks": None,
    "gpus": None,
    "gpu_peak": None,
    "gpu_card": None,
    "attempt": None,
    # Hashes, which are only compared with each other.
    "work": None,  # shared by the attempts at one piece of work
    "run": 0,  # for a task with no run, its day
    "origin": 0,  # pipeline, source and user
    "label": None,  # the task's index in `Labels`
}
COLUMNS = tuple(name for name in _BLANK if name != "label")
NUMBERS = tuple(name for name in COLUMNS if name != "input_format")
# Text of a fixed width keeps rows quick to copy. A longer format is cut, and so matches no other.
_KINDS: dict[type, str] = {bool: "?", str: "U32"}
_ROW = np.dtype([(name, _KINDS.get(type(blank), "f8")) for name, blank in _BLANK.items()])
# In Postgres's binary form of an array, each element follows its length.
_ELEMENT = np.dtype([("length", ">i4"), ("value", ">f8")])


class Labels(NamedTuple):
    """What a warning may call each task by. Text stays out of the array, which is often copied."""

    id: Sequence[str] = ()
    pipeline: Sequence[str | None] = ()
    source: Sequence[str | None] = ()
    user: Sequence[str | None] = ()


class Alike(NamedTuple):
    """What a task must have in order to be like a question."""

    axes: Sequence[str]  # a size in one of these columns, if there are any
    input_format: str | None


class LikeJobs(NamedTuple):
    """One user's recent Slurm jobs of one name pattern, with the highest of each figure."""

    user: str
    pattern: str
    jobs: int
    peak_bytes: int
    own_memory_bytes: int
    cpus: int


def make_history(rows: Iterable[tuple[Any, ...]]) -> History:
    """From tuples in the order of `COLUMNS`, with None for unknown."""
    return np.array([(*row, index) for index, row in enumerate(rows)], dtype=_ROW)


def unpack_history(numbers: bytes, formats: list[str]) -> History:
    """From Postgres's binary form of an array of doubles, with a row of `NUMBERS` for each task."""
    history = np.empty(len(formats), dtype=_ROW)
    header = len(numbers) - len(formats) * len(NUMBERS) * _ELEMENT.itemsize
    values = np.frombuffer(numbers, _ELEMENT, offset=header)["value"]
    for index, name in enumerate(NUMBERS):
        history[name] = values[index :: len(NUMBERS)]
    history["input_format"] = formats
    history["label"] = np.arange(len(formats))
    return history


def make_row(**values: Any) -> tuple[Any, ...]:
    return tuple(values.get(name, _BLANK[name]) for name in COLUMNS)
