"""Running one command and describing it as a task."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Union

from app.agent.delivery import new_id
from app.agent.gpu import GpuSampler, Grant, report_seconds
from app.agent.inputs import Inputs
from app.agent.memory import (
    REMOTE_LAUNCHERS,
    KillCounter,
    MemorySampler,
    Tree,
    all_pids,
    descends_from,
)
from app.agent.schedulers import SCONTROL_SECONDS, SchedulerJob, find_job, granted_gpus
from app.agent.supervisor import Exit, Supervisor, SupervisorError
from app.agent.system import Fields, in_background, known, utc_text, warn

PathLike = Union[str, "os.PathLike[str]"]

# The most that sizing the inputs holds the job up, before it and after it.
_LISTING_SECONDS = 1.0
_COUNTING_SECONDS = 3.0
_ANNOUNCE_AFTER_SECONDS = 2.0


class Measurement(NamedTuple):
    returncode: int  # negative after a signal, as in `subprocess`
    task: Fields  # ready for `report`


class Monitor:
    """Runs and measures one command. `given` holds the fields that the caller set."""

    def __init__(self, command: Sequence[str], inputs: Iterable[str], given: Fields) -> None:
        self.supervisor = Supervisor()
        self._command = command
        self._given = known(given)
        self._own_id = new_id()
        self._job = SchedulerJob(None, {})
        self._job_found = in_background(self._find_job, "read the scheduler's job")
        self._inputs = Inputs(inputs)
        self._done = threading.Event()

    def run(
        self,
        env: Mapping[str, str],
        announce: Callable[[Fields], None] | None = None,
        **options: Any,
    ) -> tuple[Exit, Fields]:
        """Run the command to its end. Raises `SupervisorError` if it was never started."""
        gpu = None
        try:
            self._inputs.listed.wait(_LISTING_SECONDS)
            kills, unrelated = KillCounter(), all_pids()
            started = time.time()
            root = self.supervisor.start(self._command, env, **options)
            memory = MemorySampler(Tree(root, unrelated))
            gpu = GpuSampler(lambda pid: descends_from(pid, root), self._grant(env))
            if announce:
                in_background(lambda: self._announce(announce), "report the start")
                in_background(lambda: self._report_gpu(announce, gpu, started), "report GPU use")
            result, sampled = self._wait(memory)
        finally:
            self._done.set()
            self.supervisor.close()
            finished = time.time()
            gpu_use = gpu.finish() if gpu else {}
        measured: Fields = {"started_at": utc_text(started), "finished_at": utc_text(finished)}
        try:
            ranks = _add_outcome(measured, result, kills)
            if self.supervisor.stop_requested:  # it may have exited with 0 at a time limit
                ranks["status"] = "inferred"
            if result.runtime_seconds is not None and not result.start_errno:
                measured["runtime_seconds"] = round(result.runtime_seconds, 3)
                measured |= gpu_use
                measured |= self._usage(result, memory) if sampled else {}
        except Exception as error:
            warn(f"could not measure the command: {type(error).__name__}: {error}")
            ranks = {}
        self._inputs.counted.wait(_COUNTING_SECONDS)
        self._job_found.wait(max(0, started + SCONTROL_SECONDS - time.time()))
        if not self._inputs.listed.is_set():
            warn("input size is unknown: the inputs took too long to list")
        return result, self._task(measured, ranks)

    def _find_job(self) -> None:
        self._job = find_job(os.environ, claim="id" not in self._given)

    def _grant(self, env: Mapping[str, str]) -> Grant:
        count = self._given.get("requested_gpus")
        return Grant(
            count if isinstance(count, int) else granted_gpus(os.environ),
            env.get("CUDA_VISIBLE_DEVICES"),
        )

    def _wait(self, memory: MemorySampler) -> tuple[Exit, bool]:
        result = None
        try:
            pause = 0.01
            while (result := self.supervisor.wait(pause)) is None:
                pause = memory.sample()
            memory.scan()  # detached processes may still be there
        except Exception as error:
            warn(f"could not sample memory: {type(error).__name__}: {error}")
            while result is None:
                result = self.supervisor.wait(60)
            return result, False
        return result, True

    def _usage(self, result: Exit, memory: MemorySampler) -> Fields:
        program = os.path.basename(self._command[0])
        if launcher := (program if program in REMOTE_LAUNCHERS else memory.remote_launcher):
            warn(f"memory and CPU are unknown: {launcher} runs its work elsewhere; wrap inside it")
            return {}
        peak, method = memory.peak(result.max_rss_bytes)
        return {
            "peak_memory_bytes": peak,
            "peak_method": method,
            "cpu_seconds": round(result.cpu_seconds or 0, 3),
        }

    def _announce(self, announce: Callable[[Fields], None]) -> None:
        """Report the input size early, in case the scheduler kills the agent with the job."""
        self._job_found.wait()
        if self._job.id and not self._done.wait(_ANNOUNCE_AFTER_SECONDS):
            self._inputs.counted.wait()
            announce(self._task({"status": "running"}, {}))

    def _report_gpu(
        self, announce: Callable[[Fields], None], gpu: GpuSampler, started: float
    ) -> None:
        self._job_found.wait()
        while not gpu.stopped.wait(report_seconds()):
            if use := gpu.interim():
                task = self._task({"status": "running", "started_at": utc_text(started)} | use, {})
                # Until they are counted, the inputs' format is a guess from their names.
                unsure = () if self._inputs.counted.is_set() else self._inputs.fields
                announce({name: value for name, value in task.items() if name not in unsure})

    def _task(self, measured: Fields, ranks: dict[str, str]) -> Fields:
        # The scheduler's own history knows these better, so an import may correct them.
        context = {
            "recipe": os.path.basename(self._command[0]).strip() or "unknown",
            "machine": os.uname().nodename,
        } | self._job.fields
        context = {
            name: _storable(value) if isinstance(value, str) else value
            for name, value in known(context).items()
        }
        ranks = dict.fromkeys(context, "inferred") | ranks
        task = {"id": self._job.id or self._own_id, "source": "agent", "rank": "agent"}
        if self._job.is_distributed and "peak_method" in measured:
            # Under the job's id, one node's peak must not pass for the whole job's.
            measured = measured | {"peak_method": "partial"}
        if self._job.is_distributed:
            measured = measured | {"used_gpus": None}  # the job has more than these
        weaker = {name: rank for name, rank in ranks.items() if name not in self._given}
        parts = context | self._inputs.fields | measured | self._given
        return known(task | parts | {"ranks": weaker})


def _storable(text: str) -> str:
    return text.encode(errors="replace")[:512].decode(errors="ignore")


def _add_outcome(task: Fields, result: Exit, kills: KillCounter) -> dict[str, str]:
    """Add status and exit code, and return lower ranks for what a scheduler may correct."""
    code = result.returncode
    task["exit_code"] = code if code >= 0 else 128 - code
    task["status"] = "failed" if code else "succeeded"
    if not code or result.start_errno:
        return {}
    ranks = {}
    was_killed = task["exit_code"] == 128 + signal.SIGKILL
    saw_kill = kills.saw_kill()
    if saw_kill:
        task["status"] = "out_of_memory"
        # The control group may hold other work too, so the victim may have been another's.
        task["status_inferred"] = not was_killed
        task["allocated_memory_bytes"] = kills.limit_bytes()
        ranks["allocated_memory_bytes"] = "inferred"
    elif was_killed and saw_kill is False:
        task["status_inferred"] = False  # keeps the service from guessing from exit code 137
    # Only the scheduler knows whether a signal meant a time limit, a cancellation or memory.
    if task["exit_code"] > 128 and not saw_kill:
        ranks["status"] = "inferred"
    return ranks


def measure(
    command: Sequence[PathLike],
    *,
    recipe: str | None = None,
    inputs: Iterable[PathLike] | PathLike = (),
    cwd: PathLike | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Any = None,
    stdout: Any = None,
    stderr: Any = None,
    **fields: Any,
) -> Measurement:
    """Run a command as `subprocess.call` would, and measure it. Nothing is sent.

    Relative inputs are taken from `cwd`. Further keywords (`id`, `labels`) are task fields.
    """
    if isinstance(command, (str, bytes)) or not command:
        raise ValueError("command must be a list, such as ['sh', '-c', 'sort reads > sorted']")
    if subprocess.PIPE in (stdin, stdout, stderr):
        raise ValueError("nothing would serve a PIPE while the command runs; pass a file")
    words = [os.fspath(word) for word in command]
    if any("\x00" in word for word in words):
        raise ValueError("the command holds a null byte")
    named = [inputs] if isinstance(inputs, (str, os.PathLike)) else inputs
    paths = [os.path.join(cwd or "", path) for path in named]
    options: Fields = {"cwd": cwd, "stdin": stdin, "stdout": stdout, "stderr": stderr}
    monitor = Monitor(words, paths, {"recipe": recipe, **fields})
    try:
        result, task = monitor.run(os.environ if env is None else env, **options)
    except SupervisorError as error:
        warn(f"running the command unmeasured: {error}")
        code = subprocess.call(words, env=env, **options)
        status = "failed" if code else "succeeded"
        return Measurement(code, {"recipe": recipe or words[0], "status": status, **fields})
    if result.start_errno:
        raise OSError(result.start_errno, os.strerror(result.start_errno), words[0])
    return Measurement(result.returncode, task)
