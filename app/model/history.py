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
_FLAGS = (
    "succeeded",
    "timed_out",  # a task that is neither was killed for memory
    "inferred",
    "older",  # one of the OLDER_PEAKS
    "undersampled",  # the task was too short for its peak to be sampled more than twice
    "one_node",  # the job had several nodes, and its peak may be that of only one
    "page_cache",  # the peak is a scheduler's, which can include the page cache
)
_FIGURES = (
    *("bytes", "bases", "read_size"),  # `bytes` are declared
    *("peak", "memory_limit"),
    *("runtime", "time_limit"),  # `runtime` is how long the allocation was held
    *("cores", "requested_cores"),
    *("own_memory", "own_runtime", "own_cores"),  # what it would have asked for with no advice
    *("nodes", "ntasks", "attempt"),
    *("gpus", "gpu_peak", "gpu_card"),
    # Hashes, which are only compared with each other.
    "work",  # shared by the attempts at one piece of work
    "run",  # for a task with no run, its day
    "origin",  # pipeline, source and user
)
NUMBERS = (*_FLAGS, *_FIGURES)
COLUMNS = (*NUMBERS, "input_format")
_ROW = np.dtype(
    [(name, "?") for name in _FLAGS]
    + [(name, "f8") for name in _FIGURES]
    # Text of a fixed width keeps rows quick to copy. A longer format is cut, and matches no other.
    + [("input_format", "U32")]
    + [("label", "f8")]  # the task's index in `Labels`
)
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

    axes: tuple[str, ...]  # a size in one of these columns, if there are any
    input_format: str | None

    def among(self, history: History) -> NDArray[np.bool_]:
        """Those that also have a peak."""
        alike = history["peak"] >= 0
        if self.axes:
            alike &= np.any([history[axis] >= 0 for axis in self.axes], axis=0)
        if self.input_format:
            alike &= history["input_format"] == self.input_format
        return alike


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
