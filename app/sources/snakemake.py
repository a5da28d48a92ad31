"""Snakemake's benchmark files: plain and extended, TSV and JSONL. Each repeat is a task."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from app.model import peaks
from app.model.batch import Problem
from app.model.task import MIB, Rank, Task
from app.sources.common.columns import MISSING, Cells, Column, read_columns
from app.sources.common.fields import build_task
from app.sources.common.jobs import gpu_type, gres_gpus
from app.sources.common.json_records import Record
from app.sources.common.options import Options, Skip, read_each
from app.sources.common.table import Layout, Row, RowIds, Table

# Dictionaries are Python's repr, which can hold objects, so they are searched and not parsed.
_ENTRY = re.compile(r"""\b(\w*)\W?['"]: '?(\d{1,20}(?:\.\d{1,30})?(?:e-?\d\d?)?)'?(?=[,}])""")
_GRES = re.compile(r"(?:'gres': '|--gres[= ])([\w.:,-]{1,1000})")
_GPU_MODEL = re.compile(r"'gpu_model': '([\w.-]+)'")
_WILDCARD = re.compile(r"'(\w{1,100})': '([^']{0,200})'")

# A process this small that waits this long with this little CPU runs its work elsewhere.
_LAUNCHER_BYTES, _LAUNCHER_SECONDS, _LAUNCHER_CORES = 128 * MIB, 60, 0.001
_LAUNCHER = Problem(
    "max_rss",
    "is taken as a lower bound: the job used almost no CPU, so probably only its container's "
    "launcher was measured",
    "assumed",
)


def is_header(columns: list[str]) -> bool:
    return "s" in columns and ("max_rss" in columns or "h:m:s" in columns)


def is_record(value: dict[str, Any]) -> bool:
    return is_header(list(value))


def read_table(table: Table, options: Options) -> Iterator[Task | Problem]:
    cells = Cells(options, table.separator)
    yield from _read(table.rows(Layout(is_header)), cells)
    yield from cells.unread(table.columns)


def read_jsonl(records: Iterator[Record | Problem], options: Options) -> Iterator[Task | Problem]:
    return _read(records, Cells(options))


def _read(rows: Iterator[Row | Record | Problem], cells: Cells) -> Iterator[Task | Problem]:
    ids = RowIds()
    columns = [
        Column("h:m:s", "runtime_seconds", cells.seconds),
        Column("s", "runtime_seconds", cells.seconds),
        Column("max_pss", "peak_memory_bytes", partial(cells.size, unit=MIB)),
        Column("max_rss", "peak_memory_bytes", partial(cells.size, unit=MIB)),
        Column("cpu_time", "cpu_seconds", cells.seconds),
        Column("mean_load", "mean_load", cells.number),
        Column("threads", "requested_cpus", cells.number),
        *cells.mapped,
    ]

    def read(row: Row | Record, problems: list[Problem]) -> Task:
        given = {name: cell for name, cell in row.cells.items() if cell.lower() not in MISSING}
        values = _extended(given) | read_columns(columns, given, problems)
        if "runtime_seconds" not in values:
            raise Skip("the row has no run time in its column s")
        values |= {"id": ids.next(given), "source": "snakemake", "rank": Rank.ROUNDED}
        if "status" not in values:  # Snakemake keeps no benchmark of a failed job
            values |= {"status": "succeeded", "status_basis": "end"}
        _judge_usage(values, problems)
        rule = values.get("recipe") or given.get("rule_name")
        cells.options.name_work(values, rule, cells.options.filename)
        return build_task(values, problems)

    return read_each(rows, read)


def _judge_usage(values: dict[str, Any], problems: list[Problem]) -> None:
    """Take a CPU time of 0 for unknown, as 5.31 wrote it for every job, and spot a launcher."""
    load, cpu = values.pop("mean_load", None), values.pop("cpu_seconds", None)
    if cpu:
        values["cpu_seconds"] = cpu
    elif cpu is None and load:
        values.setdefault("cpu_cores", load / 100)
    seconds, peak = values["runtime_seconds"], values.get("peak_memory_bytes") or 0
    idle = cpu and seconds >= _LAUNCHER_SECONDS and cpu < seconds * _LAUNCHER_CORES
    if idle and 0 < peak < _LAUNCHER_BYTES:
        values["peak_method"] = peaks.PARTIAL
        del values["cpu_seconds"]
        problems.append(_LAUNCHER)
    values.setdefault("peak_method", peaks.SAMPLED_RSS)


def _extended(cells: dict[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    if wildcards := _WILDCARD.findall(cells.get("wildcards", "")):
        spelled = ", ".join(f"{key}={value}" for key, value in sorted(wildcards))
        values["name"] = f"{cells.get('rule_name', '')} ({spelled})".lstrip()
    if sizes := _entries(cells.get("input_size_mb", "")):
        values["input_bytes"] = round(sum(size for _, size in sizes) * MIB)
    resources = dict(_entries(cells.get("resources", "")))
    if "mem_mib" in resources:
        values["requested_memory_bytes"] = round(resources["mem_mib"] * MIB)
    elif "mem_mb" in resources:
        values["requested_memory_bytes"] = round(resources["mem_mb"] * 10**6)
    if "mem_mb_per_cpu" in resources:  # the Slurm executor prefers it, and sbatch reads MiB
        cores = resources.get("cpus_per_task") or resources.get("_cores", 1)
        tasks = resources.get("tasks") or 1
        values["requested_memory_bytes"] = round(resources["mem_mb_per_cpu"] * cores * tasks * MIB)
    if "runtime" in resources:
        values["requested_runtime_seconds"] = resources["runtime"] * 60
    return values | _gpus(cells.get("resources", ""), resources)


def _gpus(text: str, resources: dict[str, float]) -> dict[str, Any]:
    """`gpu` is a count for the job, and `gres` one for each node."""
    count, model = resources.get("gpu", resources.get("nvidia_gpu")), _GPU_MODEL.search(text)
    if count:
        return {"requested_gpus": count, "requested_gpu_type": model and model[1]}
    gres, nodes = _GRES.search(text), round(resources.get("nodes", 1))
    models = {name: each * nodes for name, each in gres_gpus(gres[1] if gres else "").items()}
    return {"requested_gpus": sum(models.values()) or count, "requested_gpu_type": gpu_type(models)}


def _entries(text: str) -> list[tuple[str, float]]:
    return [(key, float(number)) for key, number in _ENTRY.findall(text)]
