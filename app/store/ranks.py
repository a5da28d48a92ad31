"""The rank of every value of a task, packed into the integer columns `ranks_0`, `ranks_1`, ...

Rank n is stored as n 1 bits. The higher of two ranks is then their bitwise OR, for all slots at
once, and a missing value has no bits.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from app.model.task import FLAGS, SLOTS, Rank, Task, level_of, slot_ranks

# The order and the width are a stored format. Append a new slot to the list. When a column is
# full, the next one begins by itself, and the schema test asks for its migration.
_SLOT_ORDER = """
    status input_bytes input_bases peak_memory_bytes runtime_seconds cpu_cores cpu_seconds
    read_bytes written_bytes submitted_at started_at finished_at exit_code attempt source recipe
    name arguments run pipeline pipeline_version user cached stub requested_memory_bytes
    allocated_memory_bytes requested_runtime_seconds requested_cpus requested_gpus
    requested_gpu_type executor native_id queue site glidein_site machine machine_type price_model
    spot_interruptions gpu_name gpu_driver gpu_mem gpu_active_time gpu_pct gpu_peak gpu_pct_mem
    gpu_peak_mem gpu_avg_mem gpu_peak_mem_used gpu_avg_mem_bw_util gpu_peak_mem_bw_util
    account cost held_seconds node_count ntasks allocated_cpus original_memory_bytes original_cpus
    original_runtime_seconds qos error_action sizing used_gpus alive_at interim_at idle_gpus
    idle_since
"""
_COLUMN_WIDTH = 61


class Bits(NamedTuple):
    column: str
    shift: int
    mask: int


def _layout() -> Iterator[tuple[str, Bits]]:
    column = shift = 0
    for slot in _SLOT_ORDER.split():
        width = 7 if slot == "input_bytes" else 3
        if shift + width > _COLUMN_WIDTH:
            column, shift = column + 1, 0
        yield slot, Bits(f"ranks_{column}", shift, (2**width - 1) << shift)
        shift += width


BITS = dict(_layout())
COLUMNS = tuple(dict.fromkeys(bits.column for bits in BITS.values()))
# What a rank depends on, besides `ranks` and which fields have values.
_qualifiers = attrgetter("rank", "status", "status_inferred", "clock_suspect", "input_basis")
_packed_by_shape: dict[tuple[object, ...], tuple[int, ...]] = {}
_MOST_SHAPES = 4096


def pack(task: Task, fields: str, values: Iterable[Any]) -> tuple[int, ...]:
    """`values` are those of the `fields` that it may have. Tasks have few shapes, so are cached."""
    shape = fields, *map(type, values), *_qualifiers(task), *(task.ranks or {}).items()
    if (packed := _packed_by_shape.get(shape)) is None:
        columns = dict.fromkeys(COLUMNS, 0)
        for slot in slot_ranks(task):
            columns[BITS[slot].column] |= (2 ** level_of(task, slot) - 1) << BITS[slot].shift
        if len(_packed_by_shape) > _MOST_SHAPES:
            _packed_by_shape.clear()
        packed = _packed_by_shape[shape] = tuple(columns.values())
    return packed


def unpack(row: Mapping[str, Any]) -> dict[str, Rank]:
    """The rank of each value that a stored task has."""
    return {
        slot: Rank((row[bits.column] & bits.mask).bit_count() % len(Rank))
        for slot, bits in BITS.items()
        if any(row[name] is not None for name in SLOTS[slot] if name not in FLAGS)
    }
