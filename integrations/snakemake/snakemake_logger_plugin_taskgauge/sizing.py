"""Lowers each job's memory by the size of its inputs, and gives a failed job its own request back.

Snakemake has no interface for this, so three properties of its `Job` class are wrapped.
"""

import inspect
import math
import os
import re
import stat
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .sender import Service, warn

REFRESH_SECONDS = 60
_FIRST_ANSWER_SECONDS = 5
_ANNOTATION = re.compile(r" \((?:update|before update|access: \w+)\)$")
# Any use of `resources` but a folder of that name, or one resource by a name other than memory's.
_READS_MEMORY = re.compile(
    r"""resources\b(?!/|(?:\.(?:get\()?|\$|\[+)\s*['"]?(?!mem|get\b|items|values|_)\w+)|SLURM_MEM"""
)
_AMOUNTS = ("mem_mb", "mem_mib", "mem_mb_per_cpu")

JobKey = tuple[str, tuple[tuple[str, str], ...]]


def job_key(rule: str, wildcards: Mapping[str, str]) -> JobKey:
    return rule, tuple(sorted(wildcards.items()))


def input_bytes(paths: Iterable[str]) -> int | None:
    """As `input.size` counts them, which cannot tell the size of a directory."""
    try:
        found = [os.stat(_ANNOTATION.sub("", path)) for path in paths]
    except OSError:
        return None  # in remote storage, or not there yet
    if not found or not all(stat.S_ISREG(file.st_mode) for file in found):
        return None
    return sum(file.st_size for file in found)


def why_left_alone(rule: Any) -> str | None:
    """Less memory could change the result of a rule that reads its request."""
    if rule.wrapper or rule.cwl:
        return "its code is elsewhere"
    if any(callable(one) and _takes_resources(one) for one in rule.params):
        return "its params read its resources"
    code = rule.shellcmd or (rule.run_func_src if rule.is_run else "")
    if path := rule.script or rule.notebook:
        with suppress(OSError, TypeError):
            code = Path(str(rule.basedir), path).read_text(errors="replace")
    if not isinstance(code, str) or not code:
        return "its code could not be read"
    body = re.sub(r"def __rule_\w+\(.*", "", code)  # whose arguments are every rule's
    return "its command reads its memory request" if _READS_MEMORY.search(body) else None


def _takes_resources(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(one.name == "resources" or one.kind is one.VAR_KEYWORD for one in parameters)


class Sizer:
    def __init__(self, service: Service) -> None:
        self.own: dict[JobKey, dict[str, Any]] = {}  # the resources of each job that was lowered
        self.verdicts: dict[str, str] = {}  # by rule, as a task's `sizing`
        self._service = service
        self._steps: dict[str, list[dict[str, Any]]] = {}
        self._unknown: dict[str, int] = {}
        self._decided: dict[JobKey, Any] = {}  # the resources that each job was last given
        self._restored: set[JobKey] = set()
        self._answered, self._closing = threading.Event(), threading.Event()
        self._broken = False

    def wrap_jobs(self) -> None:
        try:
            self._wrap()
        except Exception as error:
            self._give_up(error)

    def follow(self, pipeline: str) -> None:
        threading.Thread(target=self._refresh, args=[pipeline], daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        if self.own:
            again = f"{len(self._restored)} ran again with their own request"
            warn(f"{len(self.own)} jobs asked for less memory, and {again}")

    def _wrap(self) -> None:
        from snakemake.jobs import Job

        resources, attempt, restart_times = Job.resources, Job.attempt, Job.restart_times
        for slot in ("_resources", "_params_and_resources_resetted"):
            getattr(Job, slot)

        def sized(job: Any) -> Any:
            own = resources.fget(job)
            try:
                return self._resources(job, own)
            except Exception as error:
                self._give_up(error)
                return own

        def restarts(job: Any) -> int:
            allowed: int = restart_times.fget(job)
            return max(allowed, job.attempt) if self._is_lowered(job) else allowed

        def count_attempt(job: Any, number: int) -> None:
            """The attempt on less memory was ours, so it uses none of the workflow's retries."""
            if self._is_lowered(job):
                self._restored.add(job_key(job.rule.name, job.wildcards_dict))
                number, job._scheduler_resources = job.attempt, None
            attempt.fset(job, number)

        Job.resources, Job.restart_times = property(sized), property(restarts)
        Job.attempt = property(attempt.fget, count_attempt)

    def _is_lowered(self, job: Any) -> bool:
        key = job_key(job.rule.name, job.wildcards_dict)
        return key in self.own and key not in self._restored

    def _resources(self, job: Any, own: Any) -> Any:
        """Snakemake works them out afresh once a job's inputs exist, and for each attempt."""
        key = job_key(job.rule.name, job.wildcards_dict)
        is_settled = self._decided.get(key) is own or key in self._restored
        if self._broken or is_settled or not job._params_and_resources_resetted:
            return own
        self._decided[key] = own
        rule = job.rule.name
        if rule not in self.verdicts:
            reason = why_left_alone(job.rule)
            self.verdicts[rule] = f"left alone: {reason}" if reason else "memory"
        values = dict(own.items())
        is_plain = not (job.group or values.get("mpi") or values.get("nodes", 1) != 1)
        if self.verdicts[rule] != "memory" or not is_plain or job.attempt > 1:
            return own
        megabytes = values.get("mem_mb")
        if per_cpu := values.get("mem_mb_per_cpu"):
            megabytes = per_cpu * values.get("tasks", 1) * values.get("cpus_per_task", own._cores)
        advised = self._advice(rule, input_bytes(job.input))
        if not (advised and isinstance(megabytes, int | float) and advised < megabytes * 10**6):
            return own
        share = advised / (megabytes * 10**6)
        lowered = {
            name: math.ceil(round(values[name] * share, 6))
            for name in _AMOUNTS
            if isinstance(values.get(name), int | float)
        }
        if "mem" in values and "mem_mb" in lowered:
            lowered["mem"] = f"{lowered['mem_mb']} MB"  # type: ignore[assignment]
        self.own[key] = values
        job._resources = self._decided[key] = type(own)(fromdict=values | lowered)
        job._scheduler_resources = None
        return job._resources

    def _advice(self, rule: str, size: int | None) -> int | None:
        self._answered.wait(_FIRST_ANSWER_SECONDS)
        self._answered.set()  # a silent service is waited for once
        steps = self._steps.get(rule, [])[:-1]  # past the last step, the own request is safer
        if size is None or not steps:
            return self._unknown.get(rule)
        return next((step["memory_bytes"] for step in steps if size <= step["input_max"]), None)

    def _refresh(self, pipeline: str) -> None:
        """A long run learns from its own first jobs. With no answer, own requests stand."""
        question = {"language": "snakemake", "source": "snakemake", "pipeline": pipeline}
        while not self._closing.is_set():
            with suppress(Exception):
                answer = self._service.call("size-steps", question | {"pipeline_checked": "true"})
                steps: dict[str, list[dict[str, Any]]] = {}
                for row in answer["rows"]:
                    steps.setdefault(row["recipe"], []).append(row)
                self._unknown = {
                    row["recipe"]: row["memory_bytes"] for row in answer["unknown_size"]
                }
                self._steps = steps
            self._answered.set()
            self._closing.wait(REFRESH_SECONDS)

    def _give_up(self, error: Exception) -> None:
        if not self._broken:
            warn(f"this Snakemake is not as the plugin expects, so no job is sized: {error!r}")
        self._broken = True
