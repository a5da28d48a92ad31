"""The task table: the fields of `app.model.task.Task`, and what the store adds."""

from datetime import datetime

from sqlalchemy import Index, text
from sqlmodel import SQLModel

from app.store.tables.columns import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    JSONB,
    SMALLINT,
    TEXT,
    TIME,
    computed,
    key,
    optional,
    required,
)

_COUNTED = "status IN ('succeeded', 'out_of_memory') AND stub IS NOT TRUE AND duplicate_of IS NULL"
_DATED_AT = """
    CASE WHEN clock_suspect THEN '-infinity'
         WHEN finished_at IS NOT NULL THEN finished_at
         WHEN import_id IS NULL THEN received_at
         WHEN coalesce(started_at, submitted_at) <= received_at
             THEN coalesce(started_at, submitted_at)
         ELSE '-infinity' END
"""


def _band(column: str) -> str:
    """floor(log2(column)), without the rounding of floats; -1 for a size of 0."""
    return f"CASE WHEN {column} = 0 THEN -1 ELSE 64 - position(B'1' IN {column}::bit(64)) END"


def _partial(name: str, columns: str, where: str, include: str = "") -> Index:
    return Index(
        name,
        "workspace",
        *columns.split(),
        postgresql_where=text(where),
        postgresql_include=include.split(),
    )


class TaskRow(SQLModel, table=True):
    __tablename__ = "task"
    __table_args__ = (
        # Answers the main question from the index alone, already in percentile order.
        _partial(
            "task_samples",
            "recipe input_band peak_memory_bytes",
            _COUNTED,
            include="status dated_at runtime_seconds",
        ),
        Index("task_by_date", "workspace", "dated_at", "received_at"),
        Index("task_by_recipe", "workspace", "recipe", "dated_at", "received_at"),
        _partial("task_by_family", "family dated_at received_at", _COUNTED),
        _partial("task_by_run", "run dated_at received_at", "run IS NOT NULL"),
        _partial("task_open", "status", "status IN ('pending', 'running')"),
        _partial("task_gpu", "recipe", "gpu_peak_mem_used IS NOT NULL OR gpu_pct IS NOT NULL"),
    )

    workspace: str = key()
    id: str = key()
    source: str | None = optional(TEXT)
    recipe: str | None = optional(TEXT)
    recipe_as_sent: str | None = optional(TEXT)
    family: str | None = optional(TEXT)
    name: str | None = optional(TEXT)
    arguments: str | None = optional(TEXT)
    labels: dict[str, str] | None = optional(JSONB)
    run: str | None = optional(TEXT)
    pipeline: str | None = optional(TEXT)
    pipeline_version: str | None = optional(TEXT)
    user: str | None = optional(TEXT)
    cached: bool | None = optional(BOOLEAN)
    stub: bool | None = optional(BOOLEAN)
    status: str | None = optional(TEXT)
    status_inferred: bool = required(BOOLEAN, "false")
    attempt: int | None = optional(INTEGER)
    exit_code: int | None = optional(INTEGER)
    submitted_at: datetime | None = optional(TIME)
    started_at: datetime | None = optional(TIME)
    finished_at: datetime | None = optional(TIME)
    clock_suspect: bool = required(BOOLEAN, "false")
    input_bytes: int | None = optional(BIGINT)
    input_basis: str | None = optional(TEXT)
    input_format: str | None = optional(TEXT)
    input_bases: int | None = optional(BIGINT)
    input_reads: int | None = optional(BIGINT)
    input_estimated: bool = required(BOOLEAN, "false")
    peak_memory_bytes: int | None = optional(BIGINT)
    peak_method: str | None = optional(TEXT)
    runtime_seconds: float | None = optional(DOUBLE)
    cpu_cores: float | None = optional(DOUBLE)
    cpu_seconds: float | None = optional(DOUBLE)
    read_bytes: int | None = optional(BIGINT)
    written_bytes: int | None = optional(BIGINT)
    requested_memory_bytes: int | None = optional(BIGINT)
    allocated_memory_bytes: int | None = optional(BIGINT)
    requested_runtime_seconds: float | None = optional(DOUBLE)
    requested_cpus: float | None = optional(DOUBLE)
    requested_gpus: float | None = optional(DOUBLE)
    requested_gpu_type: str | None = optional(TEXT)
    resource_allocation: dict[str, str] | None = optional(JSONB)
    executor: str | None = optional(TEXT)
    native_id: str | None = optional(TEXT)
    queue: str | None = optional(TEXT)
    site: str | None = optional(TEXT)
    glidein_site: str | None = optional(TEXT)
    machine: str | None = optional(TEXT)
    machine_type: str | None = optional(TEXT)
    price_model: str | None = optional(TEXT)
    spot_interruptions: int | None = optional(INTEGER)
    gpu_name: str | None = optional(TEXT)
    gpu_driver: str | None = optional(TEXT)
    gpu_mem: int | None = optional(INTEGER)
    gpu_active_time: int | None = optional(BIGINT)
    gpu_pct: float | None = optional(DOUBLE)
    gpu_peak: float | None = optional(DOUBLE)
    gpu_pct_mem: float | None = optional(DOUBLE)
    gpu_peak_mem: float | None = optional(DOUBLE)
    gpu_avg_mem: int | None = optional(INTEGER)
    gpu_peak_mem_used: int | None = optional(INTEGER)
    gpu_avg_mem_bw_util: float | None = optional(DOUBLE)
    gpu_peak_mem_bw_util: float | None = optional(DOUBLE)
    gpu_extra: dict[str, str] | None = optional(JSONB)

    # The rank of each value, packed by `app.store.tables.ranks`.
    ranks_0: int = required(BIGINT)
    ranks_1: int = required(BIGINT)
    ranks_2: int = required(BIGINT)
    # First arrival. Tasks of one batch are a microsecond apart, which keeps a file's order.
    received_at: datetime = required(TIME)
    changed_at: datetime = required(TIME)
    import_id: str | None = optional(TEXT)  # the import that created the row
    duplicate_of: str | None = optional(TEXT)  # the task that counts for this work instead
    # For windows and for order. Undated history and wrong clocks sort before everything else.
    dated_at: datetime = computed(TIME, _DATED_AT)
    # Read sizes are 100 bands up, so that grouping by this never pools them with declared ones.
    input_band: int | None = computed(
        SMALLINT, f"{_band('input_bytes')} + CASE WHEN input_basis = 'read' THEN 100 ELSE 0 END"
    )
    bases_band: int | None = computed(SMALLINT, _band("input_bases"))
