"""Config for Slurm: `sbatch` flags, and the table that `job_submit.lua` reads."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import replace

from app.agent.sbatch import SLURM_FLOOR_BYTES, SLURM_OVERHEAD_BYTES
from app.agent.slurm_job import slurm_time
from app.model.history import LikeJobs
from app.model.queues import Queue
from app.model.task import MIB
from app.sizing.config.plan import Options, Plan, RecipePlan, Request, Runner, mebibytes

TABLE_TITLE = "# taskgauge table 2"


def _sbatch(plan: Plan) -> list[str]:
    """A line for each recipe. No flag needs quotes, so that `sbatch $(...)` works."""
    return [" ".join(_flags(recipe, plan.options)) for recipe in plan.recipes]


def _flags(recipe: RecipePlan, options: Options) -> list[str]:
    if not recipe.is_advised:
        # Run times and timeouts need no peak, so they still count where there is none.
        known = {"time"} if recipe.evidence.reason else set()
        options = replace(options, settings=options.settings & known)
    memory, minutes, partition = _limits(recipe, recipe.unknown, options)
    advice, settings = recipe.unknown.advice, options.settings
    values = {
        "mem": memory and f"{memory}M",
        "time": minutes and slurm_time(minutes),
        "cpus-per-task": "cpus" in settings and math.ceil((advice.cpus or 0) / advice.ntasks),
        "gpus": "gpus" in settings and recipe.gpus,
        "partition": partition,
    }
    return [f"--{name}={value}" for name, value in values.items() if value]


def _limits(
    recipe: RecipePlan, request: Request, options: Options
) -> tuple[int | None, int | None, str | None]:
    """MiB for each node, minutes and the partition: those that are known and were asked for."""
    memory, queue, advice = request.memory_bytes or 0, request.queue, request.advice
    if advice.node_count > 1 and advice.memory_per_node_bytes:
        memory = options.memory(advice.memory_per_node_bytes)
    most = recipe.most_memory_bytes
    if "queue" not in options.settings:
        queue = None
    elif most and memory > most:  # Slurm would refuse the job
        memory = most // MIB * MIB
        queue = next(queue for queue in reversed(recipe.queues) if queue.memory_bytes == most)
    seconds = request.runtime_seconds if "time" in options.settings else None
    if seconds and queue:
        seconds = min(seconds, queue.runtime_seconds or seconds)
    return (
        mebibytes(memory) if "memory" in options.settings else None,
        seconds and max(1, seconds // 60),
        _partition(queue) if queue else None,
    )


def _partition(queue: Queue) -> str | None:
    """None for a name that a shell would split or expand. Such a queue needs a scheduler name."""
    return queue.target if re.fullmatch(r"[\w.,+:=@-]+", queue.target, re.ASCII) else None


def table_head(queues: Iterable[Queue]) -> list[str]:
    """The table is data and not Lua, so that the controller never runs what it has downloaded."""
    lines = [TABLE_TITLE]
    for queue in queues:
        if (name := _partition(queue)) and not queue.gpu_memory_bytes:
            mib, minutes = (queue.memory_bytes or 0) // MIB, (queue.runtime_seconds or 0) // 60
            lines.append(f"#queue {name} {mib} {minutes} {queue.cpus or 0}")
    return lines


def table_row(jobs: LikeJobs, recipe: RecipePlan, options: Options) -> str | None:
    """`USER PATTERN JOBS PEAK_MIB OWN_MIB CORES NODES MIB [UP_TO_BYTES:MIB...]`

    Each `MIB` is for one node, and the first is for an input of unknown size.
    """
    if not recipe.rests_on_own_tasks:
        return None

    def mib(request: Request) -> int | None:
        return _limits(recipe, request, options)[0]

    cells = (
        *(_encode(jobs.user), _encode(jobs.pattern), jobs.jobs),
        *(mebibytes(jobs.peak_bytes), mebibytes(jobs.own_memory_bytes), jobs.cpus),
        *(recipe.unknown.advice.node_count, mib(recipe.unknown)),
        *(f"{limit}:{mib(request)}" for limit, request in recipe.steps.items()),
    )
    return " ".join(map(str, cells))


def _encode(text: str) -> str:
    """As one word whose characters all sort after the `#` of the table's head."""
    return re.sub(rb"[^\w.-]", lambda match: b"%%%02X" % match[0][0], text.encode()).decode()


SBATCH = Runner(
    _sbatch,
    Options(frozenset({"memory"}), SLURM_FLOOR_BYTES, SLURM_OVERHEAD_BYTES),
    can_retry=False,
)
