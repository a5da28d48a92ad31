"""The task record, its keys, the GPU block, and the rules by which reports about one task merge."""

from __future__ import annotations

import base64
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from hashlib import blake2b
from itertools import compress, repeat
from operator import attrgetter, is_not, itemgetter
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, inspect
from msgspec.structs import replace


def digest(*parts: str, size: int = 8) -> str:
    text = "\x00".join(parts).encode(errors="surrogatepass")
    return blake2b(text, digest_size=size).hexdigest()


def nextflow_run_id(workspace: str, session_id: str, run_name: str) -> str:
    """16 URL-safe characters, the most that Nextflow's client allows."""
    raw = bytes.fromhex(digest(workspace, session_id, run_name, size=10))
    return base64.b32encode(raw).decode().lower()


def nextflow_task_id(short_hash: str, name: str) -> str:
    """The hash (`ab/cdef12`) alone collides at scale. Tower clients cut names at 255."""
    return f"nextflow:{short_hash}:{digest(name[:255])}"


Status = Literal[
    "pending", "running", "lost", "cancelled", "failed", "timed_out", "out_of_memory", "succeeded"
]
STATUSES: tuple[Status, ...] = get_args(Status)
OPEN_STATUSES: tuple[Status, ...] = ("pending", "running")
# Where a status came from if no source gave one: nothing at all, a sign that the task has ended,
# or the end of its run.
StatusBasis = Literal["default", "end", "run"]
ASSUMED_STATUSES: dict[StatusBasis, Status] = {
    "default": "succeeded",
    "end": "succeeded",
    "run": "cancelled",
}
# Of two statuses of equal rank, the later here holds. An assumed one stands at its basis.
STATUS_ORDER = ("default", "pending", "run", "running", "lost", "end", *STATUSES[3:])
# These were concluded from silence, so whatever a source says next replaces them.
PROVISIONAL = ("lost", "run")

Basis = Literal["declared", "read"]
DEFAULT_SOURCE = "api"

MAX_TEXT = 512
# Indexed text must fit a B-tree entry of about 2,700 bytes.
MAX_TEXT_BYTES = 1024
MAX_PAIRS = 64
MAX_KEY = 128
MIB = 2**20
# A measured peak under this share of the limit refutes a memory kill that was only inferred.
FAR_BELOW_LIMIT = 1 / 3
# A finish outside these bounds comes from a wrong clock.
EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
CLOCK_TOLERANCE = timedelta(minutes=15)

Text = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT)]
# 2**53 is the largest whole number that every JSON client reads exactly.
Amount = Annotated[int, Meta(ge=0, le=2**53)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Seconds = Annotated[float, Meta(ge=0, le=1e10)]
CpuSeconds = Annotated[float, Meta(ge=0, le=1e14)]
Money = Annotated[float, Meta(ge=0, le=1e12)]
Cores = Annotated[float, Meta(ge=0, le=1e7)]
Percent = Annotated[float, Meta(ge=0, le=100)]
Mebibytes = Annotated[int, Meta(ge=0, le=2**27)]
Milliseconds = Annotated[int, Meta(ge=0, le=10**13)]
ExitCode = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Moment = Annotated[datetime, Meta(tz=True)]
Pairs = Annotated[
    dict[Annotated[str, Meta(min_length=1, max_length=MAX_KEY)], Text],
    Meta(min_length=1, max_length=MAX_PAIRS),
]


class Rank(IntEnum):
    """How far a value can be trusted. The higher rank wins a merge."""

    INFERRED = 0
    ROUNDED = 1
    EXACT = 2
    AGENT = 3


class Task(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One report about one attempt at one piece of work. None always means unknown.

    The annotations are the limits. Build one with `app.sources.common.fields.build_task`, which
    enforces them; the constructor does not.
    """

    id: Text
    source: Text | None = None
    recipe: Text | None = None  # canonical
    recipe_as_sent: Text | None = None
    family: Text | None = None
    family_stated: bool = False  # and not the one that the recipe's name gives
    name: Text | None = None
    arguments: Text | None = None  # only when an import asks for them
    labels: Pairs | None = None

    run: Text | None = None
    pipeline: Text | None = None
    pipeline_version: Text | None = None
    user: Text | None = None
    account: Text | None = None  # who pays
    cached: bool | None = None  # true while we know the task only through a cached copy
    stub: bool | None = None

    status: Status | None = None
    status_inferred: bool = False
    status_basis: StatusBasis | None = None
    attempt: Count | None = None
    exit_code: ExitCode | None = None
    submitted_at: Moment | None = None
    started_at: Moment | None = None
    finished_at: Moment | None = None
    clock_suspect: bool = False
    alive_at: Moment | None = None  # when it was last known to be running
    error_action: Text | None = None  # what its runner did about its failure, such as `retry`

    input_bytes: Amount | None = None
    input_basis: Basis | None = None
    input_format: Text | None = None
    input_bases: Amount | None = None
    input_reads: Amount | None = None
    input_estimated: bool = False  # of bases and reads

    peak_memory_bytes: Amount | None = None
    peak_method: Text | None = None
    runtime_seconds: Seconds | None = None
    held_seconds: Seconds | None = None  # how long the allocation was held, staging included
    cpu_cores: Cores | None = None  # mean over the run time
    cpu_seconds: CpuSeconds | None = None
    read_bytes: Amount | None = None
    written_bytes: Amount | None = None

    requested_memory_bytes: Amount | None = None
    allocated_memory_bytes: Amount | None = None  # what the scheduler granted, where it says
    requested_runtime_seconds: Seconds | None = None
    requested_cpus: Cores | None = None
    allocated_cpus: Cores | None = None  # more than asked for, on a whole node or with threads
    requested_gpus: Cores | None = None
    requested_gpu_type: Text | None = None
    used_gpus: Count | None = None  # how many of its cards it used
    # Of a running task: when its GPU figures were taken, and the cards that were idle just then.
    interim_at: Moment | None = None
    idle_gpus: Count | None = None
    idle_since: Moment | None = None
    # What it would have asked for with no advice.
    original_memory_bytes: Amount | None = None
    original_cpus: Cores | None = None
    original_runtime_seconds: Seconds | None = None
    sizing: Text | None = None  # what a runner's plugin found safe to change, or why nothing is
    node_count: Count | None = None
    ntasks: Count | None = None  # a job's parallel tasks, such as MPI ranks
    cost: Money | None = None  # as the runner reckons it
    resource_allocation: Pairs | None = None  # values are JSON text

    executor: Text | None = None
    native_id: Text | None = None  # the executor's own job id
    queue: Text | None = None
    qos: Text | None = None
    site: Text | None = None
    glidein_site: Text | None = None
    machine: Text | None = None
    machine_type: Text | None = None
    price_model: Text | None = None
    spot_interruptions: Count | None = None

    # The keys of Fusion's `gpuMetrics`, in Fusion's units.
    gpu_name: Text | None = None
    gpu_driver: Text | None = None
    gpu_mem: Mebibytes | None = None
    gpu_active_time: Milliseconds | None = None
    gpu_pct: Percent | None = None
    gpu_peak: Percent | None = None
    gpu_pct_mem: Percent | None = None
    gpu_peak_mem: Percent | None = None
    gpu_avg_mem: Mebibytes | None = None
    gpu_peak_mem_used: Mebibytes | None = None
    gpu_avg_mem_bw_util: Percent | None = None
    gpu_peak_mem_bw_util: Percent | None = None
    gpu_extra: Pairs | None = None  # keys that we do not know; values are JSON text

    rank: Rank = Rank.EXACT
    ranks: dict[str, Rank] | None = None  # exceptions to `rank`, by the first field of a slot


FIELDS = Task.__struct_fields__[: Task.__struct_fields__.index("rank")]
GPU_FIELDS = {
    name.removeprefix("gpu_"): name
    for name in FIELDS
    if name.startswith("gpu_") and name != "gpu_extra"
}
# Never null. Each qualifies the value of its slot, and says nothing without it.
FLAGS = tuple(field.name for field in msgspec.structs.fields(Task) if field.default is False)
# These merge key by key.
PAIR_FIELDS = ("labels", "resource_allocation", "gpu_extra")

_FOLLOWERS = {
    "recipe": ("family_stated", "recipe_as_sent", "family"),
    "status": ("status_inferred", "status_basis"),
    "finished_at": ("clock_suspect",),
    "input_bytes": ("input_basis", "input_format"),
    "input_bases": ("input_reads", "input_estimated"),
    "peak_memory_bytes": ("peak_method",),
}
_NOT_LEADERS = {"id", *PAIR_FIELDS, *(name for names in _FOLLOWERS.values() for name in names)}
# A slot is a field with those that move with it. A merge takes each slot whole from one report.
SLOTS = {name: (name, *_FOLLOWERS.get(name, ())) for name in FIELDS if name not in _NOT_LEADERS}
_values_of = {slot: attrgetter(*names) for slot, names in SLOTS.items()}
_SLOT_OF = {name: slot for slot, names in SLOTS.items() for name in names if name not in FLAGS}
_nullable_values = attrgetter(*_SLOT_OF)
# The rank of these also depends on their values.
_QUALIFIED = ("status", "finished_at", "input_bytes", "stub")

# What was measured of a GPU up to some moment. Later figures replace all of these at once.
GPU_USE = (
    *(name for key, name in GPU_FIELDS.items() if key not in ("name", "driver", "mem")),
    *("used_gpus", "idle_gpus", "idle_since", "interim_at"),
)
_gpu_use = attrgetter(*GPU_USE)
_FINAL = datetime.max.replace(tzinfo=UTC)

# What a run says about all its tasks.
RUN_FACTS = ("pipeline", "pipeline_version", "user", "stub")
# A cached copy knows its original's figures, but not which run made them.
CACHED_RANKS = dict.fromkeys(("run", "cached", *RUN_FACTS), Rank.INFERRED)


def fits(text: str) -> bool:
    """Whether text is within a task's limits."""
    return len(text) <= MAX_TEXT and len(text.encode(errors="replace")) <= MAX_TEXT_BYTES


def one_spelling(name: str) -> str:
    """Names that look alike are one: without no-break spaces, and with composed accents."""
    spaced = " ".join(name.split()) if re.search("[\xa0\u2007\u202f]", name) else name
    return unicodedata.normalize("NFC", spaced)


def has_ended(task: Task) -> bool:
    return task.status not in (None, "lost", *OPEN_STATUSES) and task.status_basis != "default"


def gpu_use_as_of(task: Task) -> datetime | None:
    """How late a report's GPU figures are, if it has any. Final ones are later than all others."""
    if _gpu_use(task).count(None) == len(GPU_USE):
        return None
    return task.interim_at or _FINAL


def rank_of(task: Task, slot: str) -> Rank:
    """The rank at which a report holds a slot."""
    if slot == "status" and (
        task.status_inferred or task.status_basis or task.status in (*OPEN_STATUSES, "lost")
    ):
        return Rank.INFERRED
    if slot == "finished_at" and task.clock_suspect:
        return Rank.INFERRED
    if slot == "input_bytes" and task.input_bytes is None:
        return Rank.INFERRED
    rank = task.ranks.get(slot, task.rank) if task.ranks else task.rank
    # A stub is left out of every figure, so no sender may put that beyond correction.
    return min(rank, Rank.EXACT) if slot == "stub" else rank


def slot_ranks(task: Task) -> dict[str, Rank]:
    """The slots that a report says anything about, each with its rank."""
    is_known = map(is_not, _nullable_values(task), repeat(None))
    ranks = dict.fromkeys(compress(_SLOT_OF.values(), is_known), task.rank)
    for slot in ranks.keys() & (*_QUALIFIED, *(task.ranks or ())):
        ranks[slot] = rank_of(task, slot)
    return ranks


def level_of(task: Task, slot: str) -> int:
    """The rank, except that every declared size stands above every read size."""
    declared = slot == "input_bytes" and task.input_basis == "declared"
    return rank_of(task, slot) + (len(Rank) if declared else 0)


def merge(old: Task, new: Task) -> Task:
    """Combine two reports about one task. `app.store.write.upsert` states most of this in SQL.

    The order of the arguments matters only for the `PROVISIONAL` statuses.
    """
    if (before := gpu_use_as_of(old)) and (now := gpu_use_as_of(new)) and before != now:
        old, new = (without(old, GPU_USE), new) if before < now else (old, without(new, GPU_USE))
    merged, ranks = replace(old, rank=Rank.EXACT), slot_ranks(old)
    for slot, rank in slot_ranks(new).items():
        if slot in ranks and _values_of[slot](old) == _values_of[slot](new):
            ranks[slot] = max(ranks[slot], rank)
        elif slot not in ranks or _replaces(old, new, slot):
            ranks[slot] = rank
            for name in SLOTS[slot]:
                setattr(merged, name, getattr(new, name))
    for name in PAIR_FIELDS:
        setattr(merged, name, merge_pairs(getattr(old, name), getattr(new, name)))
    merged.ranks = {slot: rank for slot, rank in ranks.items() if rank != merged.rank} or None
    return merged


def select(task: Task, slots: Iterable[str], rank: Rank | None = None) -> Task:
    """A report with only some of the slots, at their own ranks or at the given one."""
    wanted = set(slots)
    ranks = slot_ranks(task)
    if not wanted.isdisjoint(ranks.keys() & GPU_USE):
        wanted.add("interim_at")
    ranks = {slot: own if rank is None else rank for slot, own in ranks.items() if slot in wanted}
    names = (*(name for slot in ranks for name in SLOTS[slot]), *wanted.intersection(PAIR_FIELDS))
    return Task(id=task.id, ranks=ranks or None, **{name: getattr(task, name) for name in names})


def without(task: Task, slots: Iterable[str]) -> Task:
    names = (name for slot in slots for name in SLOTS.get(slot, (slot,)))
    return replace(task, **{name: False if name in FLAGS else None for name in names})


def with_values(task: Task, rank: Rank, **values: Any) -> Task:
    return replace(task, ranks=(task.ranks or {}) | dict.fromkeys(values, rank), **values)


def merge_pairs(a: dict[str, str] | None, b: dict[str, str] | None) -> dict[str, str] | None:
    """Every key with its larger value. Keeping the first keys bounds growth in any order."""
    if not a or not b:
        return a or b
    keys = sorted(a.keys() | b.keys())[:MAX_PAIRS]
    return {key: max(a.get(key, ""), b.get(key, "")) for key in keys}


def _replaces(old: Task, new: Task, slot: str) -> bool:
    if slot == "status":
        before, now = (task.status_basis or task.status for task in (old, new))
        if before in PROVISIONAL and now not in (*PROVISIONAL, "default", None):
            return True
    return _strength(new, slot) > _strength(old, slot)


def _strength(task: Task, slot: str) -> tuple[Any, ...]:
    values = [getattr(task, name) for name in SLOTS[slot]]
    if slot == "status":
        values[0] = STATUS_ORDER.index(task.status_basis or values[0])
    elif slot == "stub":
        values[0] = not values[0]
    return level_of(task, slot), *((value is not None, value) for value in values)


def _field_types() -> dict[str, inspect.Type]:
    struct = inspect.type_info(Task)
    assert isinstance(struct, inspect.StructType)
    return {
        field.name: field.type.types[0] if isinstance(field.type, inspect.UnionType) else field.type
        for field in struct.fields
    }


FIELD_TYPES = _field_types()


# Listed with a task's fields, but set by the store.
STORE_FIELDS = ("received_at", "import_id", "sent_by", "part_of")
_PLAIN = (*(name for name in FIELDS if not name.startswith("gpu_")), *STORE_FIELDS)
_plain_values = itemgetter(*_PLAIN)


def task_to_wire(row: Mapping[str, Any]) -> dict[str, Any]:
    """Every key is always there, with null for unknown. Only `gpuMetrics` leaves keys out."""
    task = dict(zip(_PLAIN, _plain_values(row), strict=True))
    task["resource_allocation"] = _decoded(row["resource_allocation"]) or None
    measured = {key: row[name] for key, name in GPU_FIELDS.items() if row[name] is not None}
    task["gpuMetrics"] = measured | _decoded(row["gpu_extra"]) or None
    return task


def _decoded(pairs: dict[str, str] | None) -> dict[str, Any]:
    return {key: json.loads(text) for key, text in pairs.items()} if pairs else {}
