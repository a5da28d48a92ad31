"""The data of `taskgauge demo`: synthetic runs and jobs, and some measured assemblies.

Every figure in this file is made up, and none is evidence about any tool.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from typing import Any, NamedTuple

import httpx

from app.model.task import MIB, digest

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


CHANGED_DAYS_AGO = 30  # from then on, the jobs ask for memory by their input's size
PRICES = {"currency": "EUR", "core_hour": 0.02, "gib_hour": 0.004, "gpu_hour": 1.1}

_DAYS = 90
_FIRST_JOB_ID = 4100


class _Work(NamedTuple):
    recipe: str
    account: str
    base_gib: float
    gib_per_input_gib: float
    hours_per_input_gib: float
    usual_request_gib: int
    cpus: int


_WORK = (
    _Work("assemble", "synthetic-soil-lab", 12, 9, 2.5, 256, 16),
    _Work("call-variants", "synthetic-cancer-lab", 4, 2.5, 1.6, 96, 8),
    _Work("classify-reads", "synthetic-marine-lab", 38, 0.8, 0.9, 128, 8),
    _Work("mark-duplicates", "synthetic-cancer-lab", 1, 2.4, 0.7, 16, 2),
)
LABS = sorted({work.account for work in _WORK})


def synthetic_jobs(now: datetime) -> Iterator[dict[str, Any]]:
    """The same jobs every time, one of each recipe a day, over the 90 days before `now`."""
    chance = random.Random("cluster")
    for day in range(_DAYS):
        for index, work in enumerate(_WORK):
            size_gib = 2 ** chance.uniform(0, 3)
            usual_peak_gib = work.base_gib + work.gib_per_input_gib * size_gib
            peak_gib = usual_peak_gib * chance.lognormvariate(0, 0.06)
            changed = _DAYS - day <= CHANGED_DAYS_AGO
            request_gib = math.ceil(1.25 * usual_peak_gib) if changed else work.usual_request_gib
            hours = work.hours_per_input_gib * size_gib * chance.lognormvariate(0, 0.1)
            finish = now - timedelta(days=_DAYS - day - 0.5, hours=index)
            job_id = _FIRST_JOB_ID + day * len(_WORK) + index
            job = {
                "id": f"synthetic-job-{job_id}",
                "native_id": str(job_id),
                "recipe": work.recipe,
                "account": work.account,
                "user": f"synthetic-user-{index + 1}",
                "queue": "cpu",
                "input_bytes": int(size_gib * _GIB),
                "requested_memory_bytes": request_gib * _GIB,
                "requested_cpus": work.cpus,
                "runtime_seconds": round(hours * 3600),
                "finished_at": finish.isoformat(),
            }
            cores = round(work.cpus * chance.uniform(0.55, 0.9), 1)
            if peak_gib > request_gib:
                yield job | {"status": "out_of_memory"}
            else:
                yield job | {"peak_memory_bytes": int(peak_gib * _GIB), "cpu_cores": cores}


def load_samples(client: httpx.Client) -> None:
    """The client holds a write token, and raises on a refusal."""
    for workflow, tasks in synthetic_runs(datetime.now(UTC)):
        run = client.post("/trace/create", json=workflow).json()["workflowId"]
        killed = sum(task["status"] == "FAILED" for task in tasks)
        progress = {"succeeded": len(tasks) - killed, "failed": killed, "retries": killed}
        client.put(f"/trace/{run}/begin", json={"workflow": workflow})
        client.put(f"/trace/{run}/progress", json={"tasks": tasks})
        client.put(f"/trace/{run}/complete", json={"workflow": workflow, "progress": progress})
    client.post("/api/v1/tasks", json=list(synthetic_jobs(datetime.now(UTC))))
    measured = files("app.demo") / "assemblies.ndjson"
    client.post("/api/v1/tasks", content=measured.read_bytes())
