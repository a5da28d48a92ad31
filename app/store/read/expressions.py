"""What a task counts for, reserved and used, as expressions on one row of the task table.

None needs a join, since `app.model.resolve` has put what related records say into the row.
"""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import get_args

import sqlalchemy as sa
from sqlalchemy import func

from app.model import catalog
from app.model.findings import Scheduler
from app.model.task import MIB
from app.store import tables
from app.store.db.orm import Expression, constant
from app.store.tables import BIGINT, DOUBLE, task_table

task = task_table.c
ZERO: Expression = sa.literal_column("0")
SECOND: Expression = sa.literal_column("interval '1 second'")


def double(number: float) -> Expression:
    """Postgres converts any other spelling each time that it plans, wherever it stands."""
    return sa.literal_column(f"float8 '{number}'", DOUBLE)


def flushed(value: Expression) -> Expression:
    """Turns a vanishingly small number into 0. In Postgres, an underflow is an error."""
    return sa.cast(value, DOUBLE) + double(1e-30) - double(1e-30)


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
NOT_A_RUNNERS = func.coalesce(task.source, "").not_in(RETRY_BY_NAME)
# A scheduler's own record, or a command that was measured inside a job and is in no pipeline.
_IS_JOB = task.source.in_(get_args(Scheduler)) | (
    task.executor.in_((*get_args(Scheduler), "condor")) & task.pipeline.is_(None) & NOT_A_RUNNERS
)
# The recipe, with no sample id from a job's name.
WORK_NAME = constant(sa.case((_IS_JOB, NAME_PATTERN), else_=task.recipe))

# asyncpg turns these into -infinity and infinity.
UNDATED = datetime.min.replace(tzinfo=UTC)
FOREVER = datetime.max.replace(tzinfo=UTC)
DAY = timedelta(days=1)
NO_DATE: Expression = sa.literal_column("'-infinity'")
DATE = constant(func.nullif(task.dated_at, NO_DATE))
NEWEST_FIRST = (task.dated_at.desc(), task.received_at.desc())

_HAS_WAIT = (task.started_at >= task.submitted_at) & ~task.clock_suspect
_WAIT_SECONDS = constant(sa.case((_HAS_WAIT, seconds_in(task.started_at - task.submitted_at))))
_VALUES = {**dict(task.items()), "wait_seconds": _WAIT_SECONDS}
# What each statistic is taken of.
METRIC_VALUES: dict[str, Expression] = {
    name: _VALUES[metric.column] for name, metric in catalog.METRICS.items()
}
# The tasks that it describes. A job's wait is over before anything can go wrong with it.
METRIC_SAMPLES = {
    name: constant((NOT_STUB if name == "wait" else SAMPLE) & value.is_not(None))
    for name, value in METRIC_VALUES.items()
}
# The kills that are counted beside it. A kill says nothing about a GPU that was never measured.
METRIC_KILLS = {
    name: OUT_OF_MEMORY & value.is_not(None) if name.startswith(("gpu-", "wait")) else OUT_OF_MEMORY
    for name, value in METRIC_VALUES.items()
}

# What a scheduler would kill at.
MEMORY_LIMIT = constant(func.greatest(task.requested_memory_bytes, task.allocated_memory_bytes))
HELD_BYTES = func.coalesce(task.allocated_memory_bytes, task.requested_memory_bytes)
HELD_CPUS = func.coalesce(task.allocated_cpus, task.requested_cpus)
# Spelled as in the index task_gpu.
REPORTS_GPU = task.gpu_pct.is_not(None) | task.gpu_peak_mem_used.is_not(None)
HAS_GPU_PEAK = constant(REPORTS_GPU & (task.gpu_peak_mem_used > 0))
# A task that used a GPU held it, even if it does not say that it asked. Seeing one is not enough.
_COUNTED_GPUS = [func.nullif(task.requested_gpus, double(0)), func.nullif(task.used_gpus, 0)]
_USED_A_GPU = func.greatest(task.gpu_pct, task.gpu_peak, task.gpu_peak_mem_used) > double(0)
GPU_ASSUMED = func.coalesce(*_COUNTED_GPUS).is_(None) & _USED_A_GPU
HELD_GPUS = func.coalesce(*_COUNTED_GPUS, sa.case((_USED_A_GPU, double(1)), else_=double(0)))
# The scheduler's record settles the type, whereas any job can claim a card's name.
PRICED_GPU = func.coalesce(task.requested_gpu_type, task.gpu_name)
# Slurm prints 0 for a MIG slice, which has no utilisation. Earlier releases stored that.
_IS_SLICE = func.coalesce(task.requested_gpu_type, "").regexp_match(r"\dg\.\d+gb")
_IDLE_BELOW = double(catalog.IDLE_GPU_PERCENT)
_IS_BUSY = task.gpu_pct >= _IDLE_BELOW
# Figures from well before the end cannot show that a task stayed idle.
_ENDED_UNSEEN = task.finished_at - task.started_at < double(20) * (
    task.finished_at - task.interim_at
)
# The mean utilisation. Where only the highest is known, a low one stands for it.
_LOW_PEAK = sa.case(((task.gpu_peak < _IDLE_BELOW) & ~_IS_SLICE, task.gpu_peak))
_GPU_PERCENT = sa.case(
    (_IS_BUSY | _ENDED_UNSEEN.is_not(True), func.coalesce(task.gpu_pct, _LOW_PEAK))
)
_USE = sa.case((_IS_BUSY, "busy"), (_GPU_PERCENT.is_(None), "unmeasured"), else_="idle")
GPU_USE = constant(sa.case((double(0) < HELD_GPUS, _USE)))
GPU_USES = {use: constant(GPU_USE.in_([use])) for use in ("idle", "busy", "unmeasured")}

HELD_SECONDS: Expression = sa.literal_column(tables.HELD_SECONDS, DOUBLE)
# Running, or lost while it ran. It is charged from its start until it was last known to run.
UNFINISHED = constant(
    (task.alive_at > task.started_at)
    & task.finished_at.is_(None)
    & sa.case((OPEN, task.status == "running"), else_=HELD_SECONDS.is_(None))
)
HELD_HOURS = constant(flushed(HELD_SECONDS) / double(3600))
_RUN_HOURS = func.least(flushed(task.runtime_seconds) / double(3600), HELD_HOURS, type_=DOUBLE)

# Cores, GiB and GPUs, by the units of `app.model.prices.Hours`.
RESERVED: dict[str, Expression] = {
    "core": flushed(HELD_CPUS),
    "gib": sa.cast(HELD_BYTES, DOUBLE) / double(2**30),
    "gpu": func.nullif(flushed(HELD_GPUS), double(0), type_=DOUBLE),
}
RESERVED_HOURS = {unit: constant(amount * HELD_HOURS) for unit, amount in RESERVED.items()}
# Cores and GPUs work only while the command runs. The peak must be reserved throughout.
USED_HOURS = {
    "core": constant(flushed(task.cpu_cores) * _RUN_HOURS),
    "gib": constant(sa.cast(task.peak_memory_bytes, DOUBLE) / double(2**30) * HELD_HOURS),
    "gpu": constant(RESERVED["gpu"] * flushed(_GPU_PERCENT) / double(100) * _RUN_HOURS),
}
ASSUMED_GPU_HOURS = constant(sa.case((GPU_ASSUMED, HELD_HOURS)))
# Of cards that were held and never used.
SPARE_GPU_HOURS = constant(
    func.float8larger(RESERVED["gpu"] - task.used_gpus, 0, type_=DOUBLE) * HELD_HOURS
)

# Tasks with the same text here have inputs of like size, which differ by at most 41%.
_BYTES_STEP = size_step(task.input_bytes, 2)
SIZE_STEP = sa.case(
    (task.input_basis == "declared", func.concat(_BYTES_STEP, " ", task.input_format)),
    (task.input_bases.is_not(None), func.concat("bases ", size_step(task.input_bases, 2))),
    (task.input_basis == "read", func.concat("read ", _BYTES_STEP)),
)
