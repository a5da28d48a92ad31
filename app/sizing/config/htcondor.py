"""Config for HTCondor: lines for a submit file, whose expressions follow the input size."""

from __future__ import annotations

from collections.abc import Callable

from app.agent.recommend import classad_string, naming_lines
from app.model.queues import Needs, fitting, most_memory
from app.model.task import MIB
from app.sizing.config.plan import (
    RETRIES,
    Options,
    Plan,
    RecipePlan,
    Request,
    Runner,
    comments,
    mebibytes,
)
from app.sizing.recommendation import Amounts

# The two attributes that an import reads, in its order. The second is rounded down to whole MiB,
# and is 0 for inputs on a shared file system.
_SIZE = (
    f"InputBytes ?: (TransferInputSizeMB > 0 ? (TransferInputSizeMB + 1) * {MIB} - 1 : undefined)"
)
# Holds by the starter, by the machine's policy and by the pool's. A user's own do not count.
_KILLS = " + ".join(
    f"(NumHoldsByReason.{reason} ?: 0)"
    for reason in ("JobOutOfResources", "StartdHeldJob", "SystemPolicy")
)
_HELD_FOR_MEMORY = (
    "HoldReasonCode == 34 && HoldReasonSubCode != 104"  # 104 is disk
    " || HoldReasonCode == 21 && HoldReasonSubCode == 102"
    " || HoldReasonCode == 26 && MemoryUsage > MemoryProvisioned"  # a pool picks its own subcodes
)
# GlobalMemoryMb leaves out the driver's reserve, which nvidia-smi counts: 2% of an L4.
_USABLE_SHARE_OF_CARD = 0.9


def _write(plan: Plan) -> list[str]:
    lines = comments("#", plan.header)
    for recipe in plan.recipes:
        lines += ["", *comments("#", recipe.notes)]
        lines += naming_lines(recipe.recipe, plan.input_bytes)
        commands = _commands(recipe, plan) if recipe.is_advised else {}
        lines += [f"{name} = {value}" for name, value in commands.items() if value]
    return lines


def _commands(recipe: RecipePlan, plan: Plan) -> dict[str, object]:
    settings, advice = plan.options.settings, recipe.unknown.advice
    commands: dict[str, object] = {"MY.TaskgaugeBytes": recipe.steps and _SIZE}
    if "memory" in settings:
        own = mebibytes(plan.own_memory.get(recipe.recipe, 0))
        doubling = f"pow(2, min({{TaskgaugeKills, {RETRIES}}}) - 1)"
        again = f"max({{{own}, 2 * TaskgaugeMemory}}) * {doubling}"
        request = f"TaskgaugeKills > 0 ? {again} : TaskgaugeMemory"
        if "queue" in settings and recipe.most_memory_bytes:  # or the job would be idle for ever
            request = f"min({{{request}, {max(own, recipe.most_memory_bytes // MIB)}}})"
        commands |= {
            "MY.TaskgaugeMemory": _by_size(recipe, lambda one: mebibytes(one.memory_bytes or 0)),
            "MY.TaskgaugeOwnMemory": own,
            "MY.TaskgaugeKills": _KILLS,
            "request_memory": request,
            # The macro keeps a rule that the submit file has already set.
            "periodic_release": f"TaskgaugeKills <= {RETRIES} && ({_HELD_FOR_MEMORY})"
            " || ($(periodic_release:false))",
        }
    if "queue" in settings:
        commands["MY.TaskgaugeQueue"] = _queue(recipe, doubles="memory" in settings)
    if "cpus" in settings:
        commands["request_cpus"] = advice.cpus
    if "time" in settings:
        commands["allowed_execute_duration"] = _by_size(recipe, lambda one: one.runtime_seconds)
    if "gpus" in settings and recipe.gpus:
        commands |= {"request_gpus": recipe.gpus, "require_gpus": _gpu_requirement(advice)}
    return commands


def _by_size(recipe: RecipePlan, value_of: Callable[[Request], object]) -> str | None:
    """An expression for a value of the job's step. None if some size has no value."""
    column = recipe.column(value_of)
    if not all(column.values):
        return None
    if not column.steps:
        return str(column.unknown)
    cases = [f"TaskgaugeBytes <= {limit} ? {value}" for limit, value in column.steps.items()]
    if column.steps[max(column.steps)] == column.beyond:
        cases.pop()
    unknown = f"isUndefined(TaskgaugeBytes) ? {column.unknown}"
    return " : ".join([unknown, *cases, str(column.beyond)])


def _queue(recipe: RecipePlan, doubles: bool) -> str | None:
    """After a kill, the smallest queue that holds the doubled request and the longest run."""
    advice = recipe.unknown.advice
    needs = Needs(runtime_seconds=advice.runtime_seconds, cpus=advice.cpus)
    if not (queues := fitting(recipe.queues, needs) or recipe.queues):
        return None
    largest = most_memory(queues)
    first = _by_size(recipe, lambda one: classad_string((one.queue or largest).target))
    retry = "".join(
        f"RequestMemory <= {(queue.memory_bytes or 0) // MIB} ? {classad_string(queue.target)} : "
        for queue in queues[: queues.index(largest)]
    ) + classad_string(largest.target)
    return f"TaskgaugeKills > 0 ? ({retry}) : ({first})" if doubles else first


def _gpu_requirement(advice: Amounts) -> str | None:
    if not advice.gpu_memory_bytes:
        return None
    least = advice.gpu_memory_bytes
    if advice.smallest_gpu_bytes:
        least = min(least, int(advice.smallest_gpu_bytes * _USABLE_SHARE_OF_CARD))
    return f"GlobalMemoryMb >= {mebibytes(least)}"


RUNNER = Runner(
    _write, Options(frozenset({"memory"}), floor_bytes=128 * MIB, overhead_bytes=32 * MIB)
)
