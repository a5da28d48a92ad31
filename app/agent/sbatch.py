"""`sbatch`: submit a job with advice on its memory. In any doubt, its own request stands."""

from __future__ import annotations

import argparse
import math
import os
import re
import sys
import time
from collections.abc import Iterable

from app.agent.delivery import RequestFailed, Service, deliver, json_answer
from app.agent.inputs import Inputs
from app.agent.recommend import SIZE_FIELDS, add_question_options, ask_service, login_name
from app.agent.schedulers import slurm_minutes
from app.agent.slurm_job import Sbatch, SbatchOptions, TestedJob, slurm_time
from app.agent.system import MIB, Fields, known, parse_int, read_text, warn

# A job's limit also covers its shell and the agent.
SLURM_FLOOR_BYTES = 128 * MIB
SLURM_OVERHEAD_BYTES = 32 * MIB
# As in the sizing policy, which the agent cannot import. A test holds them equal.
LIMIT_FACTOR = 2
LIMIT_PAD_SECONDS = 15 * 60
_SBATCH_ATTEMPTS = 4
_SBATCH_SETTINGS = ("memory", "time", "cpus", "queue")
_ACCOUNTING_SECONDS = 60
# Tells the controller's Lua to leave a job alone. sbatch passes SLURM_* even with --export=NONE.
_OPT_OUT = {"SLURM_TASKGAUGE": "off"}
_SUBMITTED = re.compile(r"(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?")


def add_sbatch_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--recipe", help="default: the job's name")
    add_question_options(parser)
    add("--input-bytes", type=int, metavar="N", help="the inputs' size, if they are not at hand")
    add("--set", type=_settings, default=["memory"], help=f"of {','.join(_SBATCH_SETTINGS)}")
    add("--retry", action="store_true", help="wait, and submit the job again after a kill")
    # Python and the site's settings add variables, which the job must not inherit.
    add("--environment", required=True, metavar="FILE", help="the job's, as `env -0` prints it")
    add("words", nargs="*", metavar="-- SBATCH_ARGUMENT")


def _settings(text: str) -> list[str]:
    if not set(names := text.split(",")) <= set(_SBATCH_SETTINGS):
        raise argparse.ArgumentTypeError(f"choose among {','.join(_SBATCH_SETTINGS)}")
    return names


def run_sbatch(arguments: argparse.Namespace, service: Service) -> int:
    pairs = (item.partition("=") for item in read_text(arguments.environment).split("\0") if item)
    sbatch = Sbatch(arguments.words, {name: value for name, _, value in pairs} | _OPT_OUT)
    try:
        if sbatch.own is None or "uid" in sbatch.options:
            process = sbatch.start({})
            _submitted_job(process.stdout or ())
            return process.wait()
        return _Submission(sbatch, sbatch.own, arguments, service).run()
    except FileNotFoundError:
        warn("sbatch is not on the PATH")
        return 127
    except KeyboardInterrupt:
        return 130


class _Submission:
    def __init__(
        self, sbatch: Sbatch, own: TestedJob, arguments: argparse.Namespace, service: Service
    ) -> None:
        self._sbatch, self._own, self._arguments, self._service = sbatch, own, arguments, service
        self._memory = sbatch.memory_of(own)
        self._minutes = slurm_minutes(own.options.get("time"))
        # An array would run again whole.
        self._can_retry = arguments.retry and "array" not in own.options
        inputs = Inputs(arguments.input)
        inputs.counted.wait()
        sizes = known({"input_bytes": arguments.input_bytes})
        self._inputs = inputs.fields | sizes | ({"input_basis": "declared"} if sizes else {})
        self._work = {
            "recipe": arguments.recipe,
            "pipeline": arguments.pipeline,
            "user": login_name(),
        }

    def run(self) -> int:
        try:
            changes = self._advised()
        except (RequestFailed, KeyError) as error:
            warn(f"no advice, so the job's own request stands: {error}")
            changes = {}
        if changes:
            warn(f"submitting with {_spelled(changes)}")
        for attempt in range(1, _SBATCH_ATTEMPTS + 1):
            waiting = ["--parsable", "--wait"] if self._arguments.retry else []
            process = self._sbatch.start(changes, *waiting)
            if job := _submitted_job(process.stdout or ()):
                self._record(*job, changes)
            code = process.wait()
            if not (code and job and self._can_retry) or attempt == _SBATCH_ATTEMPTS:
                break
            if (following := self._after(self._states(*job), changes)) is None:
                break
            changes = following
            request = _spelled(changes) or "its own request"
            warn(f"job {job[0]} was killed; trying again with {request}")
        return code

    def _advised(self) -> SbatchOptions:
        own, memory, wanted = self._own, self._memory, self._arguments.set
        recipe = self._arguments.recipe or self._sbatch.name
        if memory is None or recipe is None:
            return {}
        question = self._work | {name: self._inputs.get(name) for name in SIZE_FIELDS}
        question |= {
            "recipe": recipe,
            "confidence": self._arguments.confidence,
            "requested_memory_bytes": memory.mib * memory.shares * MIB,
            "requested_cpus": own.cpus,
            "requested_runtime_seconds": self._minutes and self._minutes * 60,
            "can_retry": "true" if self._can_retry else "false",
        }
        advice = json_answer(*ask_service(self._service, "recommendation", question))
        # Memory grows with ranks and threads in ways that smaller jobs do not show.
        most_cpus = advice["evidence"]["most_requested_cpus"] or own.cpus
        if not advice["memory_bytes"] or advice["node_count"] != own.nodes or own.cpus > most_cpus:
            return {}
        changes: SbatchOptions = {}
        cpus, need = own.cpus, memory.mib * memory.shares
        if "time" in wanted and (minutes := self._shorter_time(question, advice)):
            changes["time"] = slurm_time(minutes)
        if "cpus" in wanted and advice["cpus"] and "cpus-per-task" in own.options:
            tasks = max(1, own.cpus // int(own.options["cpus-per-task"]))
            if (each := math.ceil(advice["cpus"] / tasks)) * tasks < own.cpus:
                changes["cpus-per-task"], cpus = str(each), each * tasks
        if "memory" in wanted and advice["memory_bytes"] != need * MIB:
            per_node = advice["memory_per_node_bytes"] + SLURM_OVERHEAD_BYTES
            advised = math.ceil(max(per_node, SLURM_FLOOR_BYTES) / MIB) * own.nodes
            need = min(advised, need) if advice["memory_bytes"] < need * MIB else advised
        mib = math.ceil(need / (cpus if memory.option == "mem-per-cpu" else memory.shares))
        if mib != memory.mib:
            changes[memory.option] = f"{mib}M"
        return self._accepted(changes, cpus, need) or {}

    def _shorter_time(self, question: Fields, advice: Fields) -> int | None:
        """As generous as in config: twice the time that it needs, and a quarter of an hour.

        Advice for a job with no retry is at least half of its own limit, so that is not doubled.
        """
        if not (advice["runtime_seconds"] and self._minutes):
            return None
        need = advice
        if not self._can_retry:
            question = question | {"can_retry": "true"}
            need = json_answer(*ask_service(self._service, "recommendation", question))
        generous = LIMIT_FACTOR * need["runtime_seconds"] + LIMIT_PAD_SECONDS
        seconds = max(generous, advice["runtime_seconds"])
        least = slurm_minutes(self._own.options.get("time-min")) or 0
        minutes: int = max(math.ceil(seconds / 60), least)
        return minutes if minutes < self._minutes else None

    def _accepted(self, changes: SbatchOptions, cpus: int, mib: int) -> SbatchOptions | None:
        """The changes, in the first partition where Slurm would run them on the same cores.

        Under MaxMemPerCPU, another amount of memory can bring another number of cores.
        """
        places = [{"partition": name} for name in self._partitions(mib)]
        for choice in (changes | place for place in [*places, {}]):
            job = self._sbatch.test(choice) if choice else self._own
            if job and (job.cpus, job.nodes) == (cpus, self._own.nodes):
                return choice
        return None

    def _partitions(self, mib: int) -> list[str]:
        """Those of the queues that hold the job, smallest first, if it is now in one of them."""
        own = self._own
        # Without a time limit of its own, a job would get the other partition's.
        if "queue" not in self._arguments.set or not self._minutes or "clusters" in own.options:
            return []
        try:
            queues = json_answer(*ask_service(self._service, "queues", {}))["rows"]
        except RequestFailed as error:
            warn(f"the job stays in its partition: {error}")
            return []
        by_name = {queue["scheduler_name"] or queue["name"]: queue for queue in queues}
        needs = {
            "memory_bytes": mib * MIB / own.nodes,
            "runtime_seconds": self._minutes * 60,
            "cpus": own.cpus / own.nodes,
        }
        now = by_name.get(own.options.get("partition", own.partition))
        return [
            name
            for name, queue in by_name.items()
            if now
            and queue["gpu_memory_bytes"] == now["gpu_memory_bytes"]
            and all(need <= (queue[limit] or need) for limit, need in needs.items())
            and self._sbatch.admits(name, own, self._minutes)
        ]

    def _after(self, states: str, changes: SbatchOptions) -> SbatchOptions | None:
        """What follows a kill: the own request, and only then more. None if nothing does."""
        if "TIMEOUT" in states and changes.keys() & {"time", "cpus-per-task"}:
            return {}
        if "OUT_OF_MEMORY" not in states or (memory := self._memory) is None:
            return None
        mib = parse_int(changes.get(memory.option, "").rstrip("M")) or memory.mib
        if mib < memory.mib or "cpus-per-task" in changes:
            return {}
        more = {memory.option: f"{2 * mib}M"}
        return self._accepted(more, self._own.cpus, 2 * mib * memory.shares)

    def _states(self, job: str, cluster: str | None) -> str:
        """Of the job and its steps. The accounting can lag behind the end of a job."""
        command = ("sacct", "--noheader", "--parsable2", "--format=State", f"--jobs={job}")
        for _ in range(_ACCOUNTING_SECONDS):
            states = self._sbatch.ask(*command, cluster=cluster)
            if states and not re.search("PENDING|RUNNING", states):
                break
            time.sleep(1)
        return states

    def _record(self, job: str, cluster: str | None, changes: SbatchOptions) -> None:
        """Send what the accounting will not know, under the id that it will give the job."""
        memory = self._memory
        if "array" in self._own.options:
            return  # its tasks have no ids yet
        fields: Fields = {}
        if memory and memory.option in changes:
            fields["original_memory_bytes"] = memory.mib * memory.shares * MIB
        if "cpus-per-task" in changes:
            fields["original_cpus"] = self._own.cpus
        if self._minutes and "time" in changes:
            fields["original_runtime_seconds"] = self._minutes * 60
        if not (fields or self._inputs or self._work["recipe"] or self._work["pipeline"]):
            return
        shown = self._sbatch.ask("scontrol", "show", "job", job, cluster=cluster)
        submitted = re.search(r"^ +SubmitTime=(\S+)", shown, re.MULTILINE)
        if cluster is None:
            config = self._sbatch.ask("scontrol", "show", "config")
            cluster = "".join(re.findall(r"^ClusterName += (\S+)", config, re.MULTILINE))
        if not (submitted and cluster):
            warn(f"scontrol does not show job {job}, so only the accounting will record it")
            return
        fields |= {"id": f"slurm:{cluster.lower()}:{job}:{submitted[1]}", "native_id": job}
        fields |= {"source": "slurm", "executor": "slurm", "status": "pending", "rank": "agent"}
        deliver(known(fields | self._work | self._inputs), self._service)


def _submitted_job(output: Iterable[bytes]) -> tuple[str, str | None] | None:
    """Pass on what sbatch prints until it names the job, and give the job's id and cluster."""
    for line in output:
        sys.stdout.buffer.write(line)
        sys.stdout.flush()
        if match := _SUBMITTED.fullmatch(os.fsdecode(line).strip()):
            return match[1], match[2]
    return None


def _spelled(changes: SbatchOptions) -> str:
    return " ".join(f"--{name}={value}" for name, value in changes.items())
