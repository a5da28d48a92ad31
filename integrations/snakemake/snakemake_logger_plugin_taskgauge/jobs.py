"""Turns Snakemake's log events into tasks: one for each attempt at a job."""

import csv
import getpass
import json
import re
import signal
import socket
import uuid
from collections import Counter
from contextlib import suppress
from logging import LogRecord
from pathlib import Path
from typing import Any

from .local import Sampler
from .sender import Sender, Task
from .sizing import Sizer, input_bytes, job_key
from .slurm import RUN_ID, Accounting, slurm_request, submitted_jobs

_MIB = 2**20
# These mean something else to sbatch, and the report of that must replace them.
_UNTIL_SUBMITTED = dict.fromkeys(("requested_memory_bytes", "original_memory_bytes"), "rounded")
_NO_OUTPUT = re.compile(r"Job (\d+) +completed successfully, but")
_EXIT = re.compile(r"non-zero exit status (\d+)\.|died with <Signals\.(\w+): \d+>")


class Jobs:
    def __init__(self, started: LogRecord, pipeline: str, sender: Sender, sizer: Sizer) -> None:
        header = vars(started)
        self._common = {
            "source": "snakemake",
            "run": str(header.get("workflow_id") or uuid.uuid4()),
            "pipeline": pipeline,
            "user": header.get("user") or getpass.getuser(),
        }
        self._sender, self._sizer = sender, sizer
        self._sampler = Sampler()
        self._accounting = Accounting(sender.send)
        self._open: dict[int, Task] = {}
        self._on_slurm: dict[int, Task] = {}  # what each job asks for if it goes there
        self._benchmarks: dict[int, str | None] = {}
        self._attempts: Counter[int] = Counter()
        self._exit_codes: dict[int | None, int] = {}  # by thread

    def handle(self, record: LogRecord) -> None:
        fields = vars(record)
        match fields.get("event"):
            case "job_info":
                self._start(fields)
            case "job_finished":
                self._end(fields["job_id"], record.created, {"status": "succeeded"})
            case "error":
                if match := _NO_OUTPUT.search(record.getMessage()):  # no job_error follows this
                    self._end(int(match[1]), record.created, {"status": "failed"})
                # A command's exit code is logged just before its job's failure, by the same thread.
                if match := _EXIT.search(record.getMessage()):
                    code = int(match[1]) if match[1] else 128 + signal.Signals[match[2]]
                    self._exit_codes[record.thread] = code
            case "job_error":
                failure = {
                    "status": "failed",
                    "exit_code": self._exit_codes.pop(record.thread, None),
                }
                self._end(fields["jobid"], record.created, failure)
            case None:
                # Slurm's accounting knows the run by this id alone.
                if match := RUN_ID.match(record.getMessage()):
                    self._common["run"] = match[1]
                for jobid, native_id in submitted_jobs(record.getMessage()).items():
                    if task := self._open.get(jobid):
                        task |= self._on_slurm[jobid] | {
                            "executor": "slurm",
                            "native_id": native_id,
                        }
                        self._sender.send(task)

    def close(self) -> None:
        for jobid in list(self._open):
            self._end(jobid, None, {"status": "cancelled"})
        self._sampler.close()
        self._accounting.close()
        self._sender.close()

    def _start(self, job: dict[str, Any]) -> None:
        jobid, rule, resources = job["jobid"], job["rule_name"], job["resources"]
        # A job that is started again has failed, whether or not an event said so.
        self._end(jobid, job["created"], {"status": "failed"})
        if not job["output"] and not job.get("shellcmd") and not job["log"]:
            return  # a target such as `all`, which runs nothing
        self._attempts[jobid] += 1
        wildcards = ", ".join(f"{key}={value}" for key, value in sorted(job["wildcards"].items()))
        own = self._sizer.own.get(job_key(rule, job["wildcards"]), {})
        self._open[jobid] = self._common | {
            "id": f"snakemake:{self._common['run']}:{jobid}:{self._attempts[jobid]}",
            "recipe": rule,
            "name": (f"{rule} ({wildcards})" if wildcards else rule)[:255],
            "attempt": self._attempts[jobid],
            "status": "running",
            "submitted_at": job["created"],
            "input_bytes": input_bytes(job["input"]),
            "requested_memory_bytes": _amount(resources, "mem_mb", 10**6),
            "ranks": _UNTIL_SUBMITTED,
            "requested_runtime_seconds": _amount(resources, "runtime", 60),
            "requested_gpus": _amount(resources, "gpu", 1),
            "requested_cpus": job["threads"],
            "original_memory_bytes": _amount(own, "mem_mb", 10**6),
            "sizing": self._sizer.verdicts.get(rule),
        }
        self._on_slurm[jobid] = slurm_request(resources, job["threads"])
        if own:
            original = slurm_request(own, job["threads"])["requested_memory_bytes"]
            self._on_slurm[jobid]["original_memory_bytes"] = original
        self._benchmarks[jobid] = job.get("benchmark")
        self._sampler.start(jobid)
        self._sender.send(self._open[jobid])

    def _end(self, jobid: int, moment: float | None, outcome: Task) -> None:
        if (task := self._open.pop(jobid, None)) is None:
            return
        usage, benchmark = self._sampler.stop(jobid), self._benchmarks.pop(jobid)
        del self._on_slurm[jobid]
        task |= outcome | {"finished_at": moment}
        if task["status"] == "succeeded" and benchmark:
            task |= _read_benchmark(benchmark)
        if task.get("executor") == "slurm":
            self._accounting.add(task)
            return
        if usage.peak_bytes:  # so it ran on this machine, and waited in no queue
            task |= {"executor": "local", "machine": socket.gethostname()}
            task |= {"started_at": task["submitted_at"], "peak_method": "sampled_rss"}
            task["peak_memory_bytes"] = max(usage.peak_bytes, task.get("peak_memory_bytes") or 0)
            task.setdefault("cpu_seconds", usage.cpu_seconds)
            task.setdefault("runtime_seconds", moment and moment - task["submitted_at"])
        self._sender.send(task)


def pipeline_name(snakefile: object) -> str:
    folder = Path(str(snakefile)).absolute().parent if snakefile else Path.cwd()
    return (folder.parent if folder.name == "workflow" else folder).name


def _amount(resources: Any, name: str, unit: int) -> int | None:
    value = resources.get(name)
    return round(value * unit) if isinstance(value, int | float) else None


def _read_benchmark(path: str) -> Task:
    """The repeat with the highest peak. It is all there is from executors other than Slurm."""
    with suppress(OSError, ValueError, KeyError, TypeError), open(path, newline="") as file:
        rows = (
            map(json.loads, file)
            if path.endswith(".jsonl")
            else csv.DictReader(file, dialect="excel-tab")
        )
        row = max(rows, key=lambda row: float(row["max_rss"]))
        return {
            "peak_memory_bytes": round(float(row["max_rss"]) * _MIB),
            "peak_method": "sampled_rss",
            "runtime_seconds": float(row["s"]),
            "cpu_seconds": float(row["cpu_time"]),
        }
    return {}
