"""Config for Slurm: `sbatch` flags, and the table that `job_submit.lua` reads."""

from __future__ import annotations

import math
import re

from app.agent.recommend import encode_recipe, naming_flags
from app.model.queues import Queue
from app.model.task import MIB
from app.sizing.config.plan import Options, Plan, RecipePlan, Request, Runner
from app.sizing.config.text import comments, describe, mebibytes

# The job's limit also covers its shell and the agent.
_FLOOR, _OVERHEAD = 128 * MIB, 32 * MIB
TABLE_TITLE = "# taskgauge table 1"


def _sbatch(plan: Plan) -> list[str]:
    """A line for each recipe. No flag needs quotes, so that `sbatch $(...)` works."""
    return [" ".join(_flags(recipe, plan)) for recipe in plan.recipes]


def _flags(recipe: RecipePlan, plan: Plan) -> list[str]:
    naming = naming_flags(recipe.recipe, plan.input_bytes)
    if not recipe.is_advised:
        return naming
    memory, minutes, partition = _limits(recipe, recipe.unknown, plan.options)
    advice, settings = recipe.unknown.advice, plan.options.settings
    values = {
        "mem": memory and f"{memory}M",
        "time": minutes and f"{minutes // 1440}-{minutes // 60 % 24:02}:{minutes % 60:02}:00",
        "cpus-per-task": "cpus" in settings and math.ceil((advice.cpus or 0) / advice.ntasks),
        "gpus": "gpus" in settings and not advice.gpus_assumed and advice.gpus,
        "partition": partition,
    }
    return naming + [f"--{name}={value}" for name, value in values.items() if value]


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


def _table(plan: Plan) -> list[str]:
    """Data and not Lua, so that the controller never runs anything that it has downloaded."""
    lines = [
        TABLE_TITLE,
        *comments("#", plan.header),
        "# RECIPE up-to-bytes|beyond|unknown MIB MINUTES PARTITION",
        "# RECIPE partition MAX_MIB MAX_MINUTES PARTITION MAX_CPUS",
    ]
    for recipe in plan.recipes:
        lines.append(f"# {describe(recipe)}")
        if recipe.is_advised:
            name = encode_recipe(recipe.recipe)
            lines += [
                " ".join(str(cell or "-") for cell in (name, *row)) for row in _rows(recipe, plan)
            ]
    return lines


def _rows(recipe: RecipePlan, plan: Plan) -> list[tuple[str | int | None, ...]]:
    sizes = [(str(limit), request) for limit, request in recipe.steps]
    sizes += [("beyond", recipe.beyond), ("unknown", recipe.unknown)]
    rows: list[tuple[str | int | None, ...]] = [
        (size, *_limits(recipe, request, plan.options)) for size, request in sizes
    ]
    for queue in recipe.queues if "queue" in plan.options.settings else ():
        if name := _partition(queue):
            memory, minutes = (queue.memory_bytes or 0) // MIB, (queue.runtime_seconds or 0) // 60
            rows.append(("partition", memory, minutes, name, queue.cpus))
    return rows


SBATCH = Runner(_sbatch, Options(floor_bytes=_FLOOR, overhead_bytes=_OVERHEAD))
TABLE = Runner(
    _table, Options(frozenset({"memory", "queue"}), _FLOOR, _OVERHEAD), takes_busiest=True
)
