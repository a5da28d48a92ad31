"""Synthetic Nextflow runs. Every figure here is made up; none is evidence about any tool."""

from __future__ import annotations

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from app.model.ids import digest
from app.model.task import MIB

_GIB = 1024 * MIB
_RUNS = 12
_SAMPLES = 8


class _Process(NamedTuple):
    name: str
    base_gib: float
    gib_per_input_gib: float
    minutes_per_input_gib: float
    requested_gib: int
    cpus: int
    gpu: tuple[str, int, int, int] | None = None  # model, its MiB, MiB used, percent busy


_PIPELINES = {
    "synthetic/rnaseq": (
        _Process("QC:TRIM", 0.4, 0.02, 4, 8, 4),
        _Process("MAP:ALIGN", 9, 0.9, 14, 64, 16),
        _Process("MAP:SORT", 0.8, 1.1, 5, 8, 4),
    ),
    "synthetic/nanopore": (
        _Process("BASECALL", 5, 0.2, 9, 32, 8, ("NVIDIA A100-SXM4-40GB", 40960, 11000, 82)),
        _Process("POLISH", 2, 0.6, 6, 16, 4, ("Tesla T4", 15360, 300, 1)),
    ),
}


class SyntheticRun(NamedTuple):
    workflow: dict[str, Any]
    tasks: list[dict[str, Any]]


def synthetic_runs(now: datetime) -> Iterator[SyntheticRun]:
    """The same runs every time, as Tower payloads, spread over the six days before `now`."""
    for pipeline, processes in _PIPELINES.items():
        for number in range(_RUNS):
            name = f"{pipeline.replace('/', '_')}_{number + 1}"
            chance = random.Random(name)
            start = now - timedelta(hours=12 * (_RUNS - number))
            tasks: list[dict[str, Any]] = []
            for sample in range(_SAMPLES):
                size = int(2 ** chance.uniform(30, 33))
                for process in processes:
                    tasks += _attempts(process, f"{name}_s{sample}", size, start, chance)
            workflow = {
                "sessionId": digest(name),
                "runName": name,
                "userName": "synthetic",
                "manifest": {"name": pipeline, "version": "1.0" if number < _RUNS / 2 else "1.1"},
                "start": start.isoformat(),
                "complete": max(task["complete"] for task in tasks),
                "success": True,
            }
            yield SyntheticRun(workflow, tasks)


def _attempts(
    process: _Process, sample: str, size: int, launch: datetime, chance: random.Random
) -> Iterator[dict[str, Any]]:
    """A task that outgrows its request is killed, and retried with twice as much."""
    gib = process.base_gib + process.gib_per_input_gib * size / _GIB
    peak = int(gib * _GIB * chance.lognormvariate(0, 0.06))
    minutes = process.minutes_per_input_gib * size / _GIB * chance.lognormvariate(0, 0.15)
    start = launch + timedelta(minutes=chance.uniform(1, 90))
    for attempt in (1, 2):
        request = process.requested_gib * _GIB * attempt
        killed = peak > request
        runtime = timedelta(minutes=minutes * (0.6 if killed else 1))
        hash = digest(process.name, sample, str(attempt))
        task: dict[str, Any] = {
            "hash": f"{hash[:2]}/{hash[2:8]}",
            "name": f"{process.name} ({sample} bytes={size} format=fastq.gz)",
            "process": process.name,
            "status": "FAILED" if killed else "COMPLETED",
            "exit": 137 if killed else 0,
            "attempt": attempt,
            "start": start.isoformat(),
            "complete": (start + runtime).isoformat(),
            "realtime": round(runtime.total_seconds() * 1000),
            "memory": request,
            "cpus": process.cpus,
            "queue": "gpu" if process.gpu else "cpu",
        }
        if killed:
            yield task
            start += runtime
            continue
        task |= {"peakRss": peak, "pcpu": round(process.cpus * chance.uniform(35, 70), 1)}
        if process.gpu:
            model, total, used, busy = process.gpu
            block = {"name": model, "mem": total, "pct": round(busy * chance.uniform(0.8, 1.1))}
            block["peak_mem_used"] = round(used * chance.uniform(0.9, 1.1))
            task |= {"accelerator": 1, "gpuMetrics": block}
        yield task
        return
