"""The rank of every value of a task, packed into three integers.

A level is that many 1 bits in a row. The higher of two levels is then their bitwise OR, for all
slots at once, and a missing value has no bits.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from app.model.task import SLOTS, Rank, Task, has_slot, level_of

# This is a storage format: add a slot only at the end of a word.
_WORDS = (
    """status input_bytes input_bases peak_memory_bytes runtime_seconds cpu_cores cpu_seconds
    read_bytes written_bytes submitted_at started_at finished_at exit_code attempt source recipe
    name arguments run""",
    """pipeline pipeline_version user cached stub requested_memory_bytes allocated_memory_bytes
    requested_runtime_seconds requested_cpus requested_gpus requested_gpu_type executor native_id
    queue site glidein_site machine machine_type price_model spot_interruptions""",
    """gpu_name gpu_driver gpu_mem gpu_active_time gpu_pct gpu_peak gpu_pct_mem gpu_peak_mem
    gpu_avg_mem gpu_peak_mem_used gpu_avg_mem_bw_util gpu_peak_mem_bw_util""",
)
COLUMNS = tuple(f"ranks_{word}" for word in range(len(_WORDS)))


class Place(NamedTuple):
    word: int
    shift: int
    mask: int


def _places() -> dict[str, Place]:
    places = {}
    for word, slots in enumerate(_WORDS):
        shift = 0
        for slot in slots.split():
            width = 7 if slot == "input_bytes" else 3
            places[slot] = Place(word, shift, (2**width - 1) << shift)
            shift += width
    return places


PLACES = _places()
_packed: dict[tuple[Any, ...], tuple[int, ...]] = {}


def pack(task: Task, values: tuple[Any, ...]) -> tuple[int, ...]:
    """Pack the ranks of a task, given as a tuple too. Tasks come in few shapes, so remember."""
    shape = (
        tuple(map(type, values)),
        task.rank,
        task.ranks and tuple(task.ranks.items()),
        task.status,
        task.status_inferred,
        task.clock_suspect,
        task.input_basis,
    )
    if (words := _packed.get(shape)) is None:
        if len(_packed) > 4096:
            _packed.clear()
        bits = [0] * len(COLUMNS)
        for slot, place in PLACES.items():
            if has_slot(task, slot):
                bits[place.word] |= (2 ** level_of(task, slot) - 1) << place.shift
        words = _packed[shape] = tuple(bits)
    return words


def unpack(row: Mapping[str, Any]) -> dict[str, Rank]:
    """The rank of each value that a stored task has."""
    return {
        slot: Rank((row[COLUMNS[place.word]] & place.mask).bit_count() % len(Rank))
        for slot, place in PLACES.items()
        if any(row[name] is not None for name in SLOTS[slot] if name not in _FLAGS)
    }


_FLAGS = ("status_inferred", "clock_suspect", "input_estimated")
