"""Asks Slurm's accounting what became of the jobs that Snakemake's Slurm executor submitted."""

import os
import re
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .sender import Task

RUN_ID = re.compile(r"SLURM run ID: (\S+)")
_GRES = re.compile(r"\bgpu(?::([A-Za-z][^:,]*|\d+[A-Za-z][^:,]*))?(?::(\d+))?")
_SUBMITTED = re.compile(r"Job (\d+) has been submitted with SLURM jobid (\d+)")
_ARRAY = re.compile(r"Snakemake IDs ([\d,]+) and SLURM job ID (\d+)\. .* IDs are (\d+)-")
_COLUMNS: tuple[str, ...] = (
    "JobID",
    "State",
    "Start",
    "End",
    "MaxRSS",
    "TotalCPU",
    "NodeList",
    "Partition",
)
_COLUMNS += ("Cluster", "NTasks", "AveRSS")
_KILLS = {"OUT_OF_MEMORY": "out_of_memory", "TIMEOUT": "timed_out"}
_POLL_SECONDS = 10
_MAX_TRIES = 3
_SACCT_SECONDS = 10


def submitted_jobs(message: str) -> dict[int, str]:
    """Slurm's id for each Snakemake job that a line of the executor's log names."""
    if match := _SUBMITTED.match(message):
        return {int(match[1]): match[2]}
    if match := _ARRAY.search(message):
        jobids = enumerate(match[1].split(","), int(match[3]))
        return {int(jobid): f"{match[2]}_{index}" for index, jobid in jobids}
    return {}


def slurm_request(resources: Any, threads: int) -> Task:
    """The whole job's request, as Snakemake's executor passes it to sbatch, which counts MiB."""

    def number(name: str) -> float | None:
        value = resources.get(name)
        return value if isinstance(value, int | float) and value > 0 else None

    gres = _GRES.search(str(resources.get("gres") or ""))
    gpus = number("gpu") or (gres and int(gres[2] or 1) * (number("nodes") or 1))
    nodes = number("nodes") or 1
    tasks = number("tasks") or nodes * (number("tasks_per_node") or 1)
    cpus = tasks * (number("cpus_per_task") or threads)
    mebibytes = cpus * (number("mem_mb_per_cpu") or 0) or nodes * (number("mem_mb") or 0)
    clusters = (resources.get(name) for name in ("cluster", "clusters", "slurm_cluster"))
    cluster = str(next(filter(None, clusters), "")).lower()
    return {
        "requested_memory_bytes": round(mebibytes * 2**20) or None,
        "requested_cpus": cpus,
        "requested_gpus": gpus,
        "requested_gpu_type": resources.get("gpu_model") or (gres and gres[1]),
        "node_count": number("nodes"),
        "ntasks": round(tasks),
        "site": cluster if cluster and "," not in cluster else None,
        "ranks": None,
    }


class Accounting:
    """Adds Slurm's figures to ended jobs, with one `sacct` for many, and passes them on."""

    def __init__(self, send: Callable[[Task], None]) -> None:
        self._send = send
        self._waiting: dict[str, Task] = {}
        self._tries: dict[str, int] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="taskgauge-sacct", daemon=True)
        self._thread.start()

    def add(self, task: Task) -> None:
        self._waiting[task["id"]] = task

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_SACCT_SECONDS)
        for task in list(self._waiting.values()):
            self._send(task)

    def _work(self) -> None:
        while not self._closing.wait(_POLL_SECONDS):
            self._look_up()
        self._look_up()

    def _look_up(self) -> None:
        tasks = list(self._waiting.values())
        jobs = {
            site: read_sacct(_sacct([t["native_id"] for t in tasks if t["site"] == site], site))
            for site in {task["site"] for task in tasks}
        }
        for task in tasks:
            tries = self._tries.pop(task["id"], 0) + 1
            if (figures := jobs[task["site"]].get(task["native_id"])) or tries >= _MAX_TRIES:
                if task["status"] == "succeeded" and figures:
                    figures = figures | {"status": "succeeded"}
                self._send(self._waiting.pop(task["id"]) | (figures or {}))
            else:
                self._tries[task["id"]] = tries


def _sacct(jobs: list[str], cluster: str | None) -> str:
    command = ["sacct", "-nP", "--units=K", "-o", ",".join(_COLUMNS), "-j", ",".join(jobs)]
    command += [f"--clusters={cluster}"] if cluster else []
    environment = os.environ | {"SLURM_TIME_FORMAT": "%s"}
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=_SACCT_SECONDS
        ).stdout
    return ""


def read_sacct(text: str) -> dict[str, Task]:
    """The figures of each job that has ended, from its own line and those of its steps."""
    jobs: dict[str, Task] = {}
    for line in text.splitlines():
        row = dict(zip(_COLUMNS, line.split("|"), strict=False))
        native_id, _, step = row["JobID"].partition(".")
        if len(row) < len(_COLUMNS) or not (row["Start"].isdigit() and row["End"].isdigit()):
            continue
        if not step:
            start, end = int(row["Start"]), int(row["End"])
            jobs[native_id] = {
                "started_at": start,
                "finished_at": end,
                "runtime_seconds": end - start,
                "cpu_seconds": _seconds(row["TotalCPU"]),
                "machine": row["NodeList"],
                "queue": row["Partition"],
                "site": row["Cluster"].lower() or None,
            }
        if (job := jobs.get(native_id)) is None:
            continue
        if row["State"] in _KILLS:  # the kernel may kill a step, and the job then merely fails
            job["status"] = _KILLS[row["State"]]
        # MaxRSS is one rank's. Several ranks need the sum, which is at least that.
        ranks = int(row["NTasks"]) if row["NTasks"].isdigit() else 1
        if peak := max(_bytes(row["MaxRSS"]), _bytes(row["AveRSS"]) * ranks * (ranks > 1)):
            # The largest step is the rule's. The batch step holds only Snakemake.
            peak = max(job.get("peak_memory_bytes", 0), peak)
            job |= {"peak_memory_bytes": peak, "peak_method": "scheduler"}
    return jobs


def _bytes(text: str) -> int:
    size = re.fullmatch(r"(\d+(?:\.\d+)?)K", text)
    return round(float(size[1]) * 1024) if size else 0


def _seconds(text: str) -> float | None:
    """From `[DAYS-][HOURS:]MINUTES:SECONDS`."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)", text)):
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
