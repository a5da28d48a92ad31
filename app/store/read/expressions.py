"""What a task reserved and used, as SQL on one row of the task table."""

from __future__ import annotations

from app.model.catalog import IDLE_GPU_PERCENT

WORK = "duplicate_of IS NULL"
# These submit a new job for each attempt and keep the name. Schedulers keep the job.
RETRY_BY_NAME = ("nextflow", "snakemake")

# One row for each allocation, however many wrapped commands it held.
CHARGED = f"{WORK} AND part_of IS NULL"
HELD_CPUS = "coalesce(allocated_cpus, requested_cpus)"
# A killed task often cannot report its run time, but its runner knows when it began and ended.
HELD_SECONDS = """coalesce(job_held_seconds, held_seconds, runtime_seconds,
    CASE WHEN NOT clock_suspect AND finished_at >= started_at
        THEN extract(epoch FROM finished_at - started_at)::float8 END)"""

# One row for each job and recipe. A request must fit the whole job, so the job's figures hold.
ADVISES = f"{WORK} AND advised_by IS NULL"
ADVICE_STATUS = "coalesce(job_status, status)"
ADVICE_PEAK = "greatest(job_peak_bytes, peak_memory_bytes)"
ADVICE_HELD = "greatest(job_held_seconds, held_seconds)"


def flushed(value: str) -> str:
    """Turns a vanishingly small number into 0. In Postgres, an underflow is an error."""
    return f"({value} + 1e-30::float8 - 1e-30::float8)"


HOURS = f"({flushed(HELD_SECONDS)} / 3600)"
_RUN_HOURS = f"least({flushed('runtime_seconds')} / 3600, {HOURS})"

# What a scheduler would kill at.
MEMORY_LIMIT = "greatest(requested_memory_bytes, allocated_memory_bytes)"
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


def _step(column: str) -> str:
    """Steps of half a doubling, so that sizes in one step differ by at most 41%."""
    return f"floor(2 * ln({column} + 1::float8) / ln(2))"


# Tasks with the same text here have inputs of like size.
SIZE_STEP = f"""
    CASE WHEN input_basis = 'declared' THEN concat({_step("input_bytes")}, ' ', input_format)
         WHEN input_bases IS NOT NULL THEN concat('bases ', {_step("input_bases")})
         WHEN input_basis = 'read' THEN concat('read ', {_step("input_bytes")}) END
"""

GPU_USES = {
    "idle": f"{GPUS} > 0 AND gpu_pct < {IDLE_GPU_PERCENT}",
    "busy": f"{GPUS} > 0 AND gpu_pct >= {IDLE_GPU_PERCENT}",
    "unmeasured": f"{GPUS} > 0 AND gpu_pct IS NULL",
}
# A task that never started, or that its runner aborted along with the run, has no run time.
FAILED = "status IN ('failed', 'lost') OR status = 'cancelled' AND runtime_seconds > 0"
