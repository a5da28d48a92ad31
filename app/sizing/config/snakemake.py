"""Advice as a Snakemake profile, whose resources are Python expressions of a job's inputs."""

from __future__ import annotations

import json
import math
from collections.abc import Callable

from app.model.queues import most_memory
from app.model.task import MIB
from app.sizing.config.plan import RETRIES, Options, Plan, RecipePlan, Request, Runner, comments

_MEGABYTE = 10**6  # as Snakemake counts
# Snakemake takes a directory's size to be that of its entry, so there it is unknown, which is 0.
_SIZE = "0 if any(map(__import__('os').path.isdir, input)) else input.size"
_DOUBLING = f"2 ** min(attempt - 1, {RETRIES})"


def write(plan: Plan) -> list[str]:
    settings = plan.options.settings
    notes = [
        *plan.header,
        f"A job that fails is retried up to {RETRIES} times, each at double the request, and with "
        "at least the rule's own.",
        "Save it as DIR/config.yaml and run: snakemake --workflow-profile DIR",
        "Snakemake does not merge the retries, set-resources or set-threads of two profiles. To "
        "keep those of another, give it to taskgauge config as --keep-profile.",
    ]
    if "queue" in settings and not {"memory", "time"} <= settings:
        notes.append(
            "Warning: a profile cannot see the requests of a rule, so the partition is chosen by "
            "the advice. Set memory and time too if a rule asks for more than a partition allows."
        )
    resources, threads = [], []
    for recipe in plan.recipes:
        notes += recipe.notes
        rule = json.dumps(recipe.recipe, ensure_ascii=False)  # YAML would read a bare `on` as true
        if values := _resources(recipe, plan.options, plan.own_memory.get(recipe.recipe, 0)):
            resources.append(f"  {rule}:")
            resources += [f"    {name}: {json.dumps(value)}" for name, value in values.items()]
        if "cpus" in settings and (cpus := recipe.unknown.advice.cpus):
            threads.append(f"  {rule}: {cpus}")
    body = [f"retries: {RETRIES}", "set-resources:", *resources] if resources else []
    body += ["set-threads:", *threads] if threads else []
    return [*comments("#", notes), *(body or ["{}"])]


def _resources(recipe: RecipePlan, options: Options, own: int) -> dict[str, str | int]:
    advice, settings = recipe.unknown.advice, options.settings
    routed = "queue" in settings and recipe.queues
    megabytes = _doubled(
        _by_size(recipe, lambda request: math.ceil((request.memory_bytes or 0) / _MEGABYTE)),
        # Slurm reads `mem_mb` as MiB, so a queue's limit must be counted in those.
        (recipe.most_memory_bytes or 0) // MIB if routed else 0,
    )
    if own:
        megabytes = f"max({megabytes}, {math.ceil(own / _MEGABYTE)} * (attempt > 1))"
    minutes = _doubled(
        _by_size(recipe, lambda request: (request.runtime_seconds or 0) // 60),
        (recipe.most_runtime_seconds or 0) // 60 if routed else 0,
    )
    values: dict[str, str | int] = {}
    if "memory" in settings:
        values["mem_mb"] = megabytes
    if "time" in settings and advice.runtime_seconds:
        values["runtime"] = minutes
    if "gpus" in settings and recipe.gpus:
        values["gpu"] = recipe.gpus
    if routed:
        if "time" not in settings:
            minutes = _by_size(recipe, lambda request: (request.advice.runtime_seconds or 0) // 60)
        values["slurm_partition"] = _partition(recipe, megabytes, minutes)
    return values


def _partition(recipe: RecipePlan, megabytes: str, minutes: str) -> str:
    """The first queue that fits the attempt, and failing that the one with the most memory."""
    choices = []
    for queue in recipe.queues:
        limits = {
            "mb": (queue.memory_bytes or 0) // MIB,
            "minutes": (queue.runtime_seconds or 0) // 60,
            "threads": queue.cpus,
        }
        fits = " and ".join(f"{name} <= {limit}" for name, limit in limits.items() if limit)
        choices.append(f"{queue.target!r} if {fits or True} else ")
    largest = most_memory(recipe.queues)
    return f"(lambda mb, minutes: {''.join(choices)}{largest.target!r})({megabytes}, {minutes})"


def _doubled(amount: str, most: int) -> str:
    return f"min({amount} * {_DOUBLING}, {most})" if most else f"{amount} * {_DOUBLING}"


def _by_size(recipe: RecipePlan, value: Callable[[Request], int]) -> str:
    column = recipe.column(value)
    if not (steps := list(column.steps.items())):
        return str(column.unknown)
    lookup = f"next((amount for limit, amount in {steps} if size <= limit), {column.beyond})"
    return f"(lambda size: {lookup} if size else {column.unknown})({_SIZE})"


# Under the Slurm executor a job also holds two Snakemake processes, which no benchmark counts.
RUNNER = Runner(
    write,
    Options(frozenset({"memory"}), floor_bytes=512 * MIB, overhead_bytes=384 * MIB),
    overrides_requests=True,
    names_are_identifiers=True,
)
