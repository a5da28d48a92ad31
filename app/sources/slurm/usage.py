"""What a Slurm job asked for, was given and used, in each spelling that sacct has had."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, NamedTuple

from app.model import peaks
from app.model.batch import Problem
from app.model.task import MIB
from app.sources.common.columns import Cells, Column, Values, read_columns
from app.sources.common.fields import rough
from app.sources.common.jobs import gpu_type, gres_gpus

Tres = dict[str, float]

_GPU = "gres/gpu"
_MIG_SLICE = re.compile(r"\dg\.\d+gb", re.IGNORECASE)
_CPU_TIME = re.compile(r"(?:^|,)cpu=([\d-]+:[\d:.]+)")
# Slurm marks a request for each core by the top bit of its MiB, which sacct has at times printed.
_PER_CORE_FLAGS = (2**63, 2**31)
_FLAGGED = re.compile(r"(\d{7,19})([MG])[cn]?")


class Resources:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        counts = ("reqcpus", "ncpus", "alloccpus", "reqnodes", "nnodes", "allocnodes", "ntasks")
        # Before 17.11, memory in these lists was a bare number of MiB.
        requested = partial(self.tres, memory_unit=MIB)
        self._columns = [
            *(Column(name, name, self.count) for name in counts),
            *(Column(name, name, requested) for name in ("reqtres", "alloctres")),
            *(Column(name, name, _gres) for name in ("reqgres", "allocgres")),
        ]
        self._names = ("reqmem", *(column.name for column in self._columns))
        # A cluster's jobs have few different requests.
        self._remembered = lru_cache(1024)(self._read_cells)

    def read(self, row: Mapping[str, str], problems: list[Problem]) -> Mapping[str, Any]:
        """Task fields for the whole job, or for the whole step if the row is one."""
        values, found = self._remembered(*map(row.get, self._names))
        problems += found
        return values

    def _read_cells(self, *cells: str | None) -> tuple[Values, list[Problem]]:
        row = {name: cell for name, cell in zip(self._names, cells, strict=True) if cell}
        problems: list[Problem] = []
        found = read_columns(self._columns, row, problems)
        asked, granted = found.get("reqtres", {}), found.get("alloctres", {})
        allocated_cpus = found.get("alloccpus") or found.get("ncpus") or granted.get("cpu")
        cpus = found.get("reqcpus") or asked.get("cpu") or allocated_cpus
        nodes = found.get("allocnodes") or found.get("nnodes") or granted.get("node")
        nodes = nodes or found.get("reqnodes") or asked.get("node")

        def memory(text: str) -> float:
            """Before 21.08, ReqMem ended in `c` for each core or `n` for each node."""
            if each := _flagged_per_core(text):
                return each * (allocated_cpus or cpus or 1)
            times = {"c": allocated_cpus or cpus, "n": nodes}.get(text[-1]) or 1
            return round(self._cells.size(text.rstrip("cn"), MIB) * times)

        requested = read_columns([Column("reqmem", "ReqMem", memory)], row, problems)
        per_node = {key: count * (nodes or 1) for key, count in found.get("reqgres", {}).items()}
        lists = (granted, found.get("allocgres", {}), asked, per_node)
        # A size that is still this large has the flag, but was rounded past recovery.
        sizes = (requested.get("ReqMem"), asked.get("mem"))
        size = next((size for size in sizes if size and size < min(_PER_CORE_FLAGS) * MIB), None)
        # The request spells a model as its user does, but only the allocation shows a mixture.
        models = [_gpu_models(tres) for tres in (asked, per_node, *lists)]
        mixed = (each for each in models[2:] if each and "=" in each)
        values = {
            "requested_memory_bytes": size,
            "allocated_memory_bytes": granted.get("mem"),
            "requested_cpus": cpus,
            "allocated_cpus": allocated_cpus or None,
            "requested_gpus": next(filter(None, map(_gpu_count, lists)), None),
            "requested_gpu_type": next(mixed, None) or next(filter(None, models), None),
            "node_count": nodes or None,
            "ntasks": found.get("ntasks") or None,
        }
        return values, problems

    def count(self, text: str) -> float:
        """Slurm writes 2048 cores as `2K`, and a range of nodes as `1-4`."""
        try:
            return self._cells.size(text.partition("-")[0])
        except ValueError:
            raise ValueError("must be a count such as 8 or 2K") from None

    def tres(self, text: str, memory_unit: int = 1) -> Tres:
        """The entries that are read of a list such as `cpu=4,mem=32G,gres/gpu:a100=2`."""
        pairs = (part.strip().partition("=") for part in text.split(","))
        return {
            key: self._cells.size(value, memory_unit if key == "mem" else 1)
            for key, _, value in pairs
            if key in ("cpu", "mem", "node") or key.startswith(_GPU)
            if ":" not in value  # in a list of usage, `cpu` is a duration
        }


def _gres(text: str) -> Tres:
    """ReqGRES and AllocGRES, which 20.11 removed, as the TRES entries that replaced them."""
    return {f"{_GPU}:{model}" if model else _GPU: n for model, n in gres_gpus(text).items()}


def _flagged_per_core(text: str) -> int | None:
    """The bytes for each core, if ReqMem has the flag."""
    if not (match := _FLAGGED.fullmatch(text)):
        return None
    mebibytes = int(match[1]) * (1024 if match[2] == "G" else 1)
    return next(((mebibytes - flag) * MIB for flag in _PER_CORE_FLAGS if mebibytes > flag), None)


def _gpu_models(tres: Tres) -> str | None:
    return gpu_type({key.partition(":")[2]: n for key, n in tres.items() if f"{_GPU}:" in key})


def _gpu_count(tres: Tres) -> float:
    """A site may track the total, each model, or both."""
    return tres.get(_GPU) or sum(n for key, n in tres.items() if key.startswith(f"{_GPU}:"))


# What a Slurm job used, worked out from the rows of its steps.
#
# sacct's `Max` figures are those of a step's largest task, and its `Ave` figures the mean over the
# step's tasks. Neither is what the job needed.


_USAGE_LISTS = ("TRESUsageInTot", "TRESUsageInMax", "TRESUsageInAve")
_READ_LATER = (
    *("state", "start", "end", "elapsed", "elapsedraw", "maxrss", "totalcpu", "tresusageintot"),
    *("alloccpus", "ncpus", "allocnodes", "nnodes", "alloctres", "allocgres"),
)
_TASKS_UNKNOWN = Problem(
    "NTasks",
    "is missing, and MaxRSS is only a step's largest task, so peaks may be too low; "
    "add NTasks and TRESUsageInTot to sacct's format",
    "assumed",
)
_CARDS_AVERAGED = Problem(
    "gres/gpumem", "is a sum over several GPUs, and was divided evenly among them", "assumed"
)


class JobStep(NamedTuple):
    name: str  # `batch`, `extern` or a number; empty for usage on the job's own row
    row: Mapping[str, str]
    figures: dict[str, Any]

    @property
    def tasks(self) -> float | None:
        """Only srun starts more than one task, and its steps are numbered."""
        return self.figures.get("NTasks") or (None if self.name[:1].isdigit() else 1)

    def of_largest_task(self, key: str) -> float:
        lists = (self.figures.get(name, {}) for name in ("TRESUsageInMax", "TRESUsageInAve"))
        return next(filter(None, (tres.get(key) for tres in lists)), 0)

    def of_all_tasks(self, key: str) -> float:
        total: float = self.figures.get("TRESUsageInTot", {}).get(key, 0)
        return total


class _Peak(NamedTuple):
    bytes: float
    method: str = peaks.SCHEDULER
    exact: bool = False


class StepReader:
    def __init__(self, cells: Cells, resources: Resources) -> None:
        self._cells, self._resources = cells, resources
        self._times = [
            Column("start", "started_at", cells.time),
            Column("end", "finished_at", cells.time),
            *(Column(name, "elapsed", cells.seconds) for name in ("elapsedraw", "elapsed")),
        ]
        self._columns = [
            Column("maxrss", "MaxRSS", cells.size),
            Column("averss", "AveRSS", cells.size),
            Column("ntasks", "NTasks", resources.count),
            Column("maxdiskread", "read_bytes", cells.size),
            Column("maxdiskwrite", "written_bytes", cells.size),
            *(Column(name.lower(), name, resources.tres) for name in _USAGE_LISTS),
        ]
        self._names = {column.name for column in self._columns}

    def read(self, name: str, row: Mapping[str, str], problems: list[Problem]) -> JobStep | None:
        """None for a job's own row, unless it has usage."""
        if not name and self._names.isdisjoint(row):
            return None
        kept = {column: row[column] for column in _READ_LATER if column in row}
        figures = read_columns(self._columns, row, problems)
        return JobStep(name, kept, figures) if name or figures else None

    def add_usage(self, steps: list[JobStep], job: Values, problems: list[Problem]) -> None:
        for name in ("read_bytes", "written_bytes"):
            if sizes := [step.figures[name] for step in steps if name in step.figures]:
                job[name] = round(sum(sizes))
        if not job["ntasks"] and all(step.tasks for step in steps):
            job["ntasks"] = max((step.figures.get("NTasks", 0) for step in steps), default=0)
        measured = [(step, self._step_peak(step, job, problems)) for step in steps]
        if measured := [(step, peak) for step, peak in measured if peak.bytes]:
            peak = self._job_peak(measured, job)
            job |= {"peak_memory_bytes": round(peak.bytes), "peak_method": peak.method}
            job["ranks"] |= {} if peak.exact else rough("peak_memory_bytes")
        if any(not step.figures.keys().isdisjoint(_USAGE_LISTS) for step in steps):
            self._add_gpu_use(steps, job, problems)
            job["stepcpu"] = self._cpu_of_steps(steps)

    def _cpu_of_steps(self, steps: list[JobStep]) -> float:
        """Slurm 25.05 prints a TotalCPU of zero for a step, and leaves it out of the job's."""
        stated = listed = 0.0
        for step in steps:
            with suppress(ValueError):
                if step.name and (total := self._cells.seconds(step.row.get("totalcpu", "0"))):
                    stated += total
                elif time := _CPU_TIME.search(step.row.get("tresusageintot", "")):
                    listed += self._cells.seconds(time[1])
        return stated + listed if listed else 0

    def _step_peak(self, step: JobStep, job: Values, problems: list[Problem]) -> _Peak:
        mean = step.figures.get("AveRSS") or step.figures.get("TRESUsageInAve", {}).get("mem")
        largest = step.figures.get("MaxRSS") or step.of_largest_task("mem") or mean or 0
        total = step.of_all_tasks("mem")
        exact = "." not in step.row.get("maxrss", ".")
        if step.tasks == 1:
            return _Peak(largest or total, exact=exact)
        if total := total or (mean or largest) * (step.tasks or 0):
            return _Peak(total, peaks.SUMMED) if total > largest else _Peak(largest, exact=exact)
        own = self._resources.read(step.row, [])
        cores = own["allocated_cpus"] or job["allocated_cpus"]
        if largest and cores != 1 and _TASKS_UNKNOWN not in problems:
            problems.append(_TASKS_UNKNOWN)
        if (own["node_count"] or job["node_count"] or 1) > 1:  # there is a task on each node
            return _Peak(largest, peaks.PARTIAL)
        return _Peak(largest, exact=exact)

    def _job_peak(self, measured: list[tuple[JobStep, _Peak]], job: Values) -> _Peak:
        largest, highest = max(measured, key=lambda pair: pair[1])
        numbered = [(step, peak) for step, peak in measured if step.name[:1].isdigit()]
        together = self._side_by_side(numbered)
        # Under Snakemake's executor, the batch step is a Snakemake that waits for the rule's step.
        if "run" in job:
            together += sum(peak.bytes for step, peak in measured if step.name == "batch")
        if any(peak.method == peaks.PARTIAL for _, peak in measured):
            return _Peak(max(together, highest.bytes), peaks.PARTIAL)
        if together > highest.bytes:
            return _Peak(together, peaks.SUMMED)
        return highest._replace(method=peaks.PARTIAL) if _misses_nodes(largest, job) else highest

    def _side_by_side(self, measured: list[tuple[JobStep, _Peak]]) -> float:
        """The highest sum of the peaks of steps that ran at one moment, as after `srun ... &`."""
        changes: list[tuple[datetime, float]] = []
        start = None
        for step, peak in measured if len(measured) > 1 else ():
            # Steps are numbered in the order in which they start.
            times = read_columns(self._times, step.row, []) | {"submitted_at": start}
            if self._cells.options.timezone:
                texts = (step.row.get(name, "") for name in ("start", "end"))
                self._cells.settle_times(times, texts, times.get("elapsed"))
            start, end = times.get("started_at"), times.get("finished_at")
            if start and end and start < end:
                changes += [(start, peak.bytes), (end, -peak.bytes)]
        highest, held = max((peak.bytes for _, peak in measured), default=0), 0.0
        for _, change in sorted(changes):  # within one second, ends come before starts
            held += change
            highest = max(highest, held)
        return highest

    def _add_gpu_use(self, steps: list[JobStep], job: Values, problems: list[Problem]) -> None:
        """Slurm sums a task's figures over its cards; ours are for one card."""
        memories, percents, every_node = [], [], False
        for step in steps:
            memory, percent = map(step.of_largest_task, ("gres/gpumem", "gres/gpuutil"))
            tasks = step.figures.get("NTasks") or 1
            if not (memory or percent):
                memory, percent = map(step.of_all_tasks, ("gres/gpumem", "gres/gpuutil"))
                tasks = 1
            if memory or percent:
                cards = max(math.ceil(self._gpus(step, job) / tasks), math.ceil(percent / 100), 1)
                memories.append((int(memory / cards // MIB), cards))
                percents.append(round(percent / cards, 4))
                every_node = every_node or not _misses_nodes(step, job)
        if not memories:
            return
        memory, cards = max(memories)
        job["gpu_peak_mem_used"] = memory or None
        lists = (tres for step in steps for tres in step.figures.values() if isinstance(tres, dict))
        # The driver gives no utilisation for a MIG slice, and Slurm then prints 0.
        is_blank = not max(percents) and _MIG_SLICE.search(job["requested_gpu_type"] or "")
        if every_node and not is_blank and any("gres/gpuutil" in tres for tres in lists):
            job["gpu_peak"] = max(percents)
        if cards > 1:
            job["ranks"] |= rough("gpu_peak_mem_used", "gpu_peak")
            problems.append(_CARDS_AVERAGED)

    def _gpus(self, step: JobStep, job: Values) -> float:
        """The step's own count, or else its nodes' share of the job's."""
        own, nodes = self._resources.read(step.row, []), job["node_count"] or 1
        step_nodes = own["node_count"] or (1 if step.name == "batch" else nodes)
        gpus: float = own["requested_gpus"] or (job["requested_gpus"] or 0) * step_nodes / nodes
        return gpus


def _misses_nodes(step: JobStep, job: Values) -> bool:
    """A job's script runs on its first node, and what it starts elsewhere may go unmeasured."""
    return step.name in ("batch", "interactive") and (job["node_count"] or 1) > 1
