"""Asks Slurm's accounting what became of the jobs that Snakemake's Slurm executor submitted."""

import os
import re
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress

from .sender import Task

_SUBMITTED = re.compile(r"Job (\d+) has been submitted with SLURM jobid (\d+)")
_ARRAY = re.compile(r"Snakemake IDs ([\d,]+) and SLURM job ID (\d+)\. .* IDs are (\d+)-")
_COLUMNS = ("JobID", "State", "Start", "End", "MaxRSS", "TotalCPU", "NodeList", "Partition")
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
        jobs = read_sacct(_sacct([task["native_id"] for task in tasks])) if tasks else {}
        for task in tasks:
            tries = self._tries.pop(task["id"], 0) + 1
            if (figures := jobs.get(task["native_id"])) or tries >= _MAX_TRIES:
                if task["status"] == "succeeded" and figures:
                    figures = figures | {"status": "succeeded"}
                self._send(self._waiting.pop(task["id"]) | (figures or {}))
            else:
                self._tries[task["id"]] = tries


def _sacct(jobs: list[str]) -> str:
    command = ["sacct", "-nP", "--units=K", "-o", ",".join(_COLUMNS), "-j", ",".join(jobs)]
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
            }
        if (job := jobs.get(native_id)) is None:
            continue
        if row["State"] in _KILLS:  # the kernel may kill a step, and the job then merely fails
            job["status"] = _KILLS[row["State"]]
        if size := re.fullmatch(r"(\d+(?:\.\d+)?)K", row["MaxRSS"]):
            # The largest step is the rule's. The batch step holds only Snakemake.
            peak = max(job.get("peak_memory_bytes", 0), round(float(size[1]) * 1024))
            job |= {"peak_memory_bytes": peak, "peak_method": "scheduler"}
    return jobs


def _seconds(text: str) -> float | None:
    """From `[DAYS-][HOURS:]MINUTES:SECONDS`."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)", text)):
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
