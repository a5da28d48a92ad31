"""What a task counts for, reserved and used, as expressions on one row of the task table.

None needs a join, since `app.model.resolve` has put what related records say into the row.
"""

from __future__ import annotations

import sqlalchemy as sa
from sqlalchemy import func

from app.model import catalog
from app.model.task import MIB
from app.store import tables
from app.store.db.orm import Expression, constant
from app.store.tables import BIGINT, DOUBLE, INTEGER, task_table

task = task_table.c


def flushed(value: Expression) -> Expression:
    """Turns a vanishingly small number into 0. In Postgres, an underflow is an error."""
    return sa.cast(value, DOUBLE) + 1e-30 - 1e-30


def ln(value: Expression | float) -> Expression:
    return func.ln(sa.cast(value, DOUBLE), type_=DOUBLE)


def seconds_in(interval: Expression) -> Expression:
    return func.date_part("epoch", interval, type_=DOUBLE)


def mib_in_bytes(mib: Expression) -> Expression:
    return sa.cast(mib, BIGINT) * MIB


def size_step(size: Expression, steps_per_doubling: int) -> Expression:
    return func.floor(steps_per_doubling * ln(size + 1) / ln(2))


# Summaries have `status` and `stub` too, so these hold for their rows as well.
SUCCEEDED = constant(task.status == "succeeded")
OUT_OF_MEMORY = constant(task.status == "out_of_memory")
KILLED = constant(task.status.in_(catalog.KILLED))
OPEN = constant(task.status.in_(("pending", "running")))  # as in the index task_open
ENDED = constant(OPEN.is_not(True))
NOT_STUB = constant(task.stub.is_not(True))
SAMPLE = constant(SUCCEEDED & NOT_STUB)
SAMPLE_OR_KILL = constant(task.status.in_(("succeeded", "out_of_memory")) & NOT_STUB)

WORK = constant(task.duplicate_of.is_(None))
# Tasks that statistics and advice may use. Spelled as in the partial indexes, which need that.
COUNTED = constant(SAMPLE_OR_KILL & WORK)
# One row for each allocation, however many wrapped commands it held.
CHARGED = constant(WORK & task.part_of.is_(None))
# A task that never started, or that its runner aborted along with the run, has no run time.
FAILED = task.status.in_(("failed", "lost")) | (
    (task.status == "cancelled") & (task.runtime_seconds > 0)
)
# These submit a new job for each attempt and keep the name. Schedulers keep the job.
RETRY_BY_NAME = ("nextflow", "snakemake")

# One row for each job and recipe. A request must fit the whole job, so the job's figures hold.
ADVISES = constant(WORK & task.advised_by.is_(None))
ADVICE_STATUS = func.coalesce(task.job_status, task.status)
ADVICE_PEAK = func.greatest(task.job_peak_bytes, task.peak_memory_bytes)
ADVICE_HELD = func.greatest(task.job_held_seconds, task.held_seconds)

NAME_PATTERN: Expression = sa.literal_column(tables.NAME_PATTERN, tables.TEXT)

NO_DATE: Expression = sa.literal_column("'-infinity'")
DATED = constant(task.dated_at > NO_DATE)
DATE = constant(func.nullif(task.dated_at, NO_DATE))
NEWEST_FIRST = (task.dated_at.desc(), task.received_at.desc())

# What each statistic is taken of.
METRIC_VALUES: dict[str, Expression] = {
    name: task[metric.column] for name, metric in catalog.METRICS.items()
}
# The kills that are counted beside it. A kill says nothing about a GPU that was never measured.
METRIC_KILLS = {
    name: OUT_OF_MEMORY & value.is_not(None) if name.startswith("gpu-") else OUT_OF_MEMORY
    for name, value in METRIC_VALUES.items()
}

# What a scheduler would kill at.
MEMORY_LIMIT = constant(func.greatest(task.requested_memory_bytes, task.allocated_memory_bytes))
HELD_BYTES = func.coalesce(task.allocated_memory_bytes, task.requested_memory_bytes)
HELD_CPUS = func.coalesce(task.allocated_cpus, task.requested_cpus)
# A task that reports on a GPU held one, even if it does not say that it asked.
REPORTS_GPU = task.gpu_pct.is_not(None) | task.gpu_peak_mem_used.is_not(None)
HELD_GPUS = func.coalesce(task.requested_gpus, sa.cast(REPORTS_GPU, INTEGER))
# The scheduler's record settles the type, whereas any job can claim a card's name.
PRICED_GPU = func.coalesce(task.requested_gpu_type, task.gpu_name)
GPU_USES = {
    "idle": constant((HELD_GPUS > 0) & (task.gpu_pct < catalog.IDLE_GPU_PERCENT)),
    "busy": constant((HELD_GPUS > 0) & (task.gpu_pct >= catalog.IDLE_GPU_PERCENT)),
    "unmeasured": constant((HELD_GPUS > 0) & task.gpu_pct.is_(None)),
}

HELD_SECONDS: Expression = sa.literal_column(tables.HELD_SECONDS, DOUBLE)
# Running, or lost while it ran. It is charged from its start until it was last known to run.
UNFINISHED = constant(
    (task.alive_at > task.started_at)
    & task.finished_at.is_(None)
    & sa.case((OPEN, task.status == "running"), else_=HELD_SECONDS.is_(None))
)
HELD_HOURS = constant(flushed(HELD_SECONDS) / 3600)
_RUN_HOURS = func.least(flushed(task.runtime_seconds) / 3600, HELD_HOURS, type_=DOUBLE)

# Cores, GiB and GPUs, by the units of `app.model.prices.Hours`.
RESERVED: dict[str, Expression] = {
    "core": flushed(HELD_CPUS),
    "gib": sa.cast(HELD_BYTES, DOUBLE) / 2**30,
    "gpu": func.nullif(flushed(HELD_GPUS), 0, type_=DOUBLE),
}
RESERVED_HOURS = {unit: constant(amount * HELD_HOURS) for unit, amount in RESERVED.items()}
# Cores and GPUs work only while the command runs. The peak must be reserved throughout.
USED_HOURS = {
    "core": constant(flushed(task.cpu_cores) * _RUN_HOURS),
    "gib": constant(sa.cast(task.peak_memory_bytes, DOUBLE) / 2**30 * HELD_HOURS),
    "gpu": constant(RESERVED["gpu"] * flushed(task.gpu_pct) / 100 * _RUN_HOURS),
}

# Tasks with the same text here have inputs of like size, which differ by at most 41%.
_BYTES_STEP = size_step(task.input_bytes, 2)
SIZE_STEP = sa.case(
    (task.input_basis == "declared", func.concat(_BYTES_STEP, " ", task.input_format)),
    (task.input_bases.is_not(None), func.concat("bases ", size_step(task.input_bases, 2))),
    (task.input_basis == "read", func.concat("read ", _BYTES_STEP)),
)
