"""Measures the jobs that run on this machine, so that rules need no `benchmark:`."""

import os
import re
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

import psutil

_HIGH_WATER = re.compile(r"^VmHWM:\s+(\d+) kB", re.MULTILINE)
_QUICK_SECONDS = 10  # for so long after a job starts, sampling is frequent


@dataclass
class Usage:
    peak_bytes: int = 0
    cpu_seconds: float = 0


class Sampler:
    def __init__(self) -> None:
        self._usage: dict[int, Usage] = {}
        self._newest = 0.0
        self._wake = threading.Event()
        self._closed = False
        threading.Thread(target=self._work, name="taskgauge-sampler", daemon=True).start()

    def start(self, jobid: int) -> None:
        self._usage[jobid] = Usage()
        self._newest = time.monotonic()
        self._wake.set()

    def stop(self, jobid: int) -> Usage:
        return self._usage.pop(jobid, Usage())

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def _work(self) -> None:
        while not self._closed:
            began = time.thread_time()
            for jobid, children in _children_by_job().items():
                if usage := self._usage.get(jobid):
                    _sample(children, usage)
            pause = 0.1 if time.monotonic() - self._newest < _QUICK_SECONDS else 1
            # Snakemake's scheduler shares the interpreter, and keeps nine tenths of it.
            time.sleep(9 * (time.thread_time() - began))
            self._wake.wait(pause)
            self._wake.clear()


def _children_by_job() -> dict[int, list[int]]:
    """The local executor runs each job on a thread, and Linux lists the children of each thread.

    No log event names a job's process, so the job is read from the thread's stack.
    """
    frames, found = sys._current_frames(), {}
    for thread in threading.enumerate():
        if (jobid := _job_of(frames.get(thread.ident or 0))) is not None:
            found[jobid] = list(filter(_has_started, _children(os.getpid(), thread.native_id)))
    return found


def _job_of(frame: FrameType | None) -> int | None:
    while frame and frame.f_code.co_name != "cached_or_run":
        frame = frame.f_back
    return getattr(frame.f_locals.get("job"), "jobid", None) if frame else None


def _has_started(pid: int) -> bool:
    """Between fork and exec, a child is a copy of Snakemake and shows Snakemake's memory."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes() != Path("/proc/self/cmdline").read_bytes()
    return False


def _children(pid: int, thread: int | None) -> list[int]:
    with suppress(OSError):
        return list(map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split()))
    return []


def _sample(pids: list[int], usage: Usage) -> None:
    """A process's own high-water mark catches a spike between two samples."""
    resident = highest = 0
    cpu_seconds = 0.0
    while pids:
        with suppress(OSError, psutil.Error):
            process = psutil.Process(pids.pop())
            for thread in os.listdir(f"/proc/{process.pid}/task"):
                pids += _children(process.pid, int(thread))
            resident += process.memory_info().rss
            cpu_seconds += sum(process.cpu_times()[:4])
            if mark := _HIGH_WATER.search(Path(f"/proc/{process.pid}/status").read_text()):
                highest = max(highest, int(mark[1]) * 1024)
    usage.peak_bytes = max(usage.peak_bytes, resident, highest)
    usage.cpu_seconds = max(usage.cpu_seconds, cpu_seconds)
