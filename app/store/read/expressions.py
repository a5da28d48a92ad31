"""What a task reserved and used, as SQL on one row of the task table."""

from collections.abc import Iterable

from app.model.catalog import IDLE_GPU_PERCENT
from app.store.read.work import HELD_CPUS, HELD_SECONDS


def flushed(value: str) -> str:
    """Turns a vanishingly small number into 0. In Postgres, an underflow is an error."""
    return f"({value} + 1e-30::float8 - 1e-30::float8)"


HOURS = f"({flushed(HELD_SECONDS)} / 3600)"
_RUN_HOURS = f"least({flushed('runtime_seconds')} / 3600, {HOURS})"

GIB = f"(coalesce(allocated_memory_bytes, requested_memory_bytes) / {2**30}::float8)"
# A task that reports on a GPU held one, even if it does not say that it asked.
GPUS = "coalesce(requested_gpus, (gpu_pct IS NOT NULL OR gpu_peak_mem_used IS NOT NULL)::int)"
# A scheduler names only the type that was asked for.
PRICED_GPU = "coalesce(gpu_name, requested_gpu_type)"

RESERVED_HOURS = {
    "core": f"({flushed(HELD_CPUS)} * {HOURS})",
    "gib": f"({GIB} * {HOURS})",
    "gpu": f"(nullif({flushed(GPUS)}, 0) * {HOURS})",
}
# Cores and GPUs work only while the command runs. The peak must be reserved throughout.
USED_HOURS = {
    "core": f"({flushed('cpu_cores')} * {_RUN_HOURS})",
    "gib": f"(peak_memory_bytes / {2**30}::float8 * {HOURS})",
    "gpu": f"(nullif({flushed(GPUS)}, 0) * {flushed('gpu_pct')} / 100 * {_RUN_HOURS})",
}

# What capacity compares with a machine's memory. `width_bucket` counts the limits that a value
# reaches, so a need that must be at most a limit is negated, and so are the limits.
MEMORY_NEEDS = {
    "peak_class": "CASE WHEN status = 'succeeded' THEN -peak_memory_bytes END",
    "request_class": "-requested_memory_bytes",
    "kill_class": """CASE WHEN status = 'out_of_memory'
        THEN greatest(requested_memory_bytes, allocated_memory_bytes, peak_memory_bytes) END""",
}
# Summaries know which of these sizes a task fits: the powers of two, and those halfway between.
COMMON_MEMORIES = sorted(step * 2**power for step in (2, 3) for power in range(29, 41))


def memory_limits(name: str, memories: Iterable[int]) -> list[int]:
    return sorted({memory if name == "kill_class" else -memory for memory in memories})


def limits_reached(value: str, limits: list[int]) -> str:
    return f"width_bucket(({value})::float8, ARRAY{limits}::float8[])"


GPU_USES = {
    "idle": f"{GPUS} > 0 AND gpu_pct < {IDLE_GPU_PERCENT}",
    "busy": f"{GPUS} > 0 AND gpu_pct >= {IDLE_GPU_PERCENT}",
    "unmeasured": f"{GPUS} > 0 AND gpu_pct IS NULL",
}
# A task that never started, or that its runner aborted along with the run, has no run time.
FAILED = "status IN ('failed', 'lost') OR status = 'cancelled' AND runtime_seconds > 0"
