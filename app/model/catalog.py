"""The metrics, dimensions and filters. The API, the CLI and the pages derive theirs from here."""

from __future__ import annotations

from typing import Any, NamedTuple

from app.model.task import MIB, Basis, Status

KILLED: tuple[Status, ...] = ("out_of_memory", "timed_out")
IDLE_GPU_PERCENT = 5  # a GPU that was used less than this, on average, was idle


class Metric(NamedTuple):
    title: str
    column: str
    unit: str
    scale: int = 1  # from the column's unit to `unit`


class Filter(NamedTuple):
    description: str
    kind: Any = list  # a list takes alternatives
    example: Any = None


METRICS = {
    "peak-memory": Metric("Peak memory", "peak_memory_bytes", "bytes"),
    "runtime": Metric("Run time", "runtime_seconds", "seconds"),
    "wait": Metric("Wait", "wait_seconds", "seconds"),
    "cpu": Metric("Cores used", "cpu_cores", "cores"),
    "gpu-memory": Metric("GPU memory", "gpu_peak_mem_used", "bytes", MIB),
    "gpu-utilization": Metric("GPU utilisation", "gpu_pct", "percent"),
}

# What users filter and group by, with a description of each.
_DIMENSIONS = {
    "recipe": "What was run, in any spelling",
    "family": "A recipe without its parameters or workflow prefix",
    "name_pattern": "A recipe with `#` for each of its numbers and UUIDs, such as `align_#`",
    "input_format": "Such as `fastq.gz`",
    "pipeline": "The pipeline's name",
    "pipeline_version": "The pipeline's version",
    "run": "A run's id",
    "source": "Where the record came from, such as `nextflow` or `slurm`",
    "queue": "The queue or partition that the task ran in",
    "qos": "Slurm's quality of service",
    "site": "The cluster, site or cloud zone",
    "glidein_site": "HTCondor's glidein site",
    "machine": "The host that the task ran on",
    "machine_type": "Such as `m5.4xlarge`",
    "executor": "Such as `slurm` or `awsbatch`",
    "status": "Such as `succeeded` or `out_of_memory`",
    "user": "Who ran it",
    "gpu_model": "The GPU's name",
    "account": "Who pays, such as a lab or project",
    "native_id": "The scheduler's job id",
    "sent_by": "The id of the token that first sent the task",
}
# The task column behind each.
DIMENSIONS = {name: name for name in _DIMENSIONS}
DIMENSIONS |= {"gpu_model": "gpu_name", "name_pattern": "recipe"}
SIZES = ("input_size", "input_bases")
PERIODS = ("day", "week", "month")
GROUPS = (*(name for name in DIMENSIONS if name != "status"), *SIZES, *PERIODS)
LABEL_PREFIX = "label."

_WINDOW = "An ISO time, epoch milliseconds, `now`, or a span before now such as `30d`"
_RUN_DIMENSIONS = ("run", "pipeline", "pipeline_version", "user", "source", "status")
RUN_FILTERS = {
    "from": Filter(_WINDOW, str, "30d"),
    "to": Filter(f"{_WINDOW}; not included", str),
    **{name: Filter(_DIMENSIONS[name]) for name in _RUN_DIMENSIONS},
}
FILTERS = RUN_FILTERS | {
    **{name: Filter(description) for name, description in _DIMENSIONS.items()},
    "q": Filter("Words that are all part of the recipe's name, in any case", str, "star align"),
    "id": Filter("A task's id"),
    "job": Filter("A job's id, or an array's for all its jobs", str),
    "input_size": Filter("A band, such as `8-16 MiB` or `unknown`"),
    "input_basis": Filter("Size filters mean `declared` unless this says `read`", Basis),
    "input_min": Filter("The smallest input: bytes, or a size such as `8MiB`", str),
    "input_max": Filter("Inputs must be smaller than this", str),
    "input_bases": Filter("A band, such as `4.19-8.39 Mb` or `unknown`"),
    "bases_min": Filter("The fewest bases", int),
    "bases_max": Filter("Inputs must have fewer bases than this", int),
    "gpu": Filter("`idle`, `busy`, `unmeasured`, or a test on a `gpuMetrics` key such as `pct<5`"),
    "label": Filter("`name:value` or `name=value`"),
    "day": Filter("Such as `2026-12-01`", str),
    "week": Filter("Any day of a week that starts on Monday", str),
    "month": Filter("Such as `2026-12`", str),
}
