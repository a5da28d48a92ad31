"""The metrics, dimensions and filters. The API, the CLI and the pages derive theirs from here."""

from __future__ import annotations

from typing import Any, NamedTuple

from app.model.task import MIB, Basis, Status

KILLED: tuple[Status, ...] = ("out_of_memory", "timed_out")


class Metric(NamedTuple):
    title: str
    column: str
    unit: str
    scale: int = 1  # from the column's unit to `unit`


class Filter(NamedTuple):
    description: str | None = None
    kind: Any = list  # a list takes alternatives
    example: Any = None


METRICS = {
    "peak-memory": Metric("Peak memory", "peak_memory_bytes", "bytes"),
    "runtime": Metric("Run time", "runtime_seconds", "seconds"),
    "cpu": Metric("Cores used", "cpu_cores", "cores"),
    "gpu-memory": Metric("GPU memory", "gpu_peak_mem_used", "bytes", MIB),
    "gpu-utilization": Metric("GPU utilisation", "gpu_pct", "percent"),
}

_SAME_NAME = """
    recipe family input_format pipeline pipeline_version run source queue site glidein_site machine
    machine_type executor status user
"""
# The task field behind each name that users filter and group by.
DIMENSIONS = {name: name for name in _SAME_NAME.split()} | {"gpu_model": "gpu_name"}
SIZES = ("input_size", "input_bases")
PERIODS = ("day", "week", "month")
GROUPS = (*(name for name in DIMENSIONS if name != "status"), *SIZES, *PERIODS)
LABEL_PREFIX = "label."

_WINDOW = "An ISO time, epoch milliseconds, `now`, or a span before now such as `30d`"
RUN_FILTERS = {
    "from": Filter(_WINDOW, str, "30d"),
    "to": Filter(f"{_WINDOW}; not included", str),
    **dict.fromkeys(("run", "pipeline", "pipeline_version", "user", "source", "status"), Filter()),
}
FILTERS = RUN_FILTERS | {
    "id": Filter(),
    "recipe": Filter("In any spelling", example=["-a velvet"]),
    **dict.fromkeys(("family", "input_format"), Filter()),
    "input_size": Filter("A band, such as `8-16 MiB` or `unknown`"),
    "input_basis": Filter("Size filters mean `declared` unless this says otherwise", Basis),
    "input_min": Filter("Bytes, or a size such as `8MiB`", str),
    "input_max": Filter("Not included", str),
    "input_bases": Filter("A band, such as `4.19-8.39 Mb` or `unknown`"),
    "bases_min": Filter(None, int),
    "bases_max": Filter("Not included", int),
}
FILTERS |= {name: Filter() for name in DIMENSIONS if name not in FILTERS} | {
    "gpu": Filter("A test on any `gpuMetrics` key, such as `pct<5`"),
    "label": Filter("`name:value` or `name=value`"),
    "day": Filter("A UTC day, such as `2026-12-01`", str),
    "week": Filter("Any day of a week that starts on Monday", str),
    "month": Filter("Such as `2026-12`", str),
}
