"""Which runner a config is for, which recipes it covers, and the header that says why."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from app.model.queues import Queue
from app.model.recipes import why_memory_must_stay
from app.model.units import format_bytes
from app.sizing.config import htcondor, nextflow, slurm, snakemake
from app.sizing.config.plan import Options, Plan, RecipePlan, Runner, comment_safe, plan_recipe
from app.sizing.history import Question
from app.sizing.steps import StepTable

Language = Literal["nextflow", "snakemake", "htcondor", "sbatch"]
RUNNERS: dict[Language, Runner] = {
    "nextflow": nextflow.RUNNER,
    "snakemake": snakemake.RUNNER,
    "htcondor": htcondor.RUNNER,
    "sbatch": slurm.SBATCH,
}


class PipelineSource(NamedTuple):
    """What `taskgauge config` found in a pipeline's directory, by the names of processes."""

    reads_memory: Sequence[str] = ()
    aliased: Sequence[str] = ()
    defined: Sequence[str] = ()


class Process(NamedTuple):
    """What a process's latest tasks say, apart from what they used."""

    own_memory_bytes: int | None
    verdicts: Sequence[str]  # the plugin's, as in the task field `sizing`


class Choice(NamedTuple):
    """What the caller asked for, apart from the `Options`."""

    question: Question = Question()
    pipeline: str | None = None
    named: bool = False  # the recipes were named one by one
    skip: Sequence[str] = ()
    source: PipelineSource | None = None
    processes: Mapping[str, Process] | None = None  # if given, each command must be known as safe


def make_plan(
    runner: Runner,
    tables: Sequence[StepTable],
    queues: Sequence[Queue],
    options: Options,
    choice: Choice,
) -> Plan:
    own = {name: size for name, (size, _) in (choice.processes or {}).items() if size}
    if stated := choice.question.requested_memory_bytes:
        own = {table.recipe: stated for table in tables}
    recipes = {
        table.recipe: plan_recipe(table, queues, replace(options, own_bytes=own.get(table.recipe)))
        for table in tables
    }
    reasons = {table.recipe: _why_left_out(table, runner, choice) for table in tables}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    if runner.overrides_requests and not choice.named:
        # Nextflow would apply the block of a top-level `B` to `A:B` as well.
        for name in list(left_out):
            if (short := _short_name(name)) in recipes:
                left_out.setdefault(short, f"its config would also reach {name}")
    kept = [one for name, one in recipes.items() if name not in left_out]
    header = [
        *_grounds(kept, options, choice),
        *_warnings(runner, kept, queues, options, choice),
        *(
            f"Warning: skip={pattern} matches no recipe."
            for pattern in choice.skip
            if not any(matches(name, pattern) for name in recipes)
        ),
        *(f"{name}: left as it is, because {reason}." for name, reason in left_out.items()),
    ]
    header = list(map(comment_safe, header))
    return Plan(kept, options, header, choice.question.input_bytes, own, left_out)


def matches(recipe: str, pattern: str) -> bool:
    """`*` or `.*` is any text, and `|` separates choices. A process's workflows may be left out.

    A full regular expression from a request could take the server minutes to match.
    """
    globs = (re.sub(r"^\^|\$$", "", one).replace(".*", "*") for one in pattern.split("|"))
    names = (recipe, _short_name(recipe))
    return pattern in names or any(fnmatchcase(name, glob) for glob in globs for name in names)


def _short_name(recipe: str) -> str:
    return recipe.rpartition(":")[2]


def _why_left_out(table: StepTable, runner: Runner, choice: Choice) -> str | None:
    if any(matches(table.recipe, pattern) for pattern in choice.skip):
        return "it matches skip"
    if not runner.overrides_requests:
        return None
    if runner.names_are_identifiers and not table.recipe.isidentifier():
        return "no rule can have that name"
    must_check = choice.processes is not None and not choice.named
    verdicts = choice.processes[table.recipe].verdicts if choice.processes else ()
    if must_check and (reason := why_memory_must_stay(verdicts)):
        return f"{reason}. Name it with --recipe to resize it"
    evidence = table.unknown.evidence
    if table.unknown.memory_bytes is None or evidence.family:
        return "it has too little history"
    if table.keep_request:
        return f"its history says too little. {evidence.summary.rstrip('.')}"
    if choice.source and not choice.named:
        if _short_name(table.recipe) in choice.source.reads_memory:
            return "its command reads its memory request. Name it with --recipe to resize it"
        if table.recipe in choice.source.aliased:
            return "its config would also reach its aliases. Name it with --recipe to resize it"
    is_found = choice.source and _short_name(table.recipe) in choice.source.defined
    if must_check and not (verdicts or is_found):
        remedy = "Give its pipeline's source as --pipeline-dir, or name it with --recipe"
        return f"nobody has checked whether less memory changes its results. {remedy}"
    return None


def _grounds(recipes: Sequence[RecipePlan], options: Options, choice: Choice) -> Iterator[str]:
    question = choice.question
    tasks = sum(one.unknown.advice.evidence.tasks for one in recipes)
    count = "1 recipe" if len(recipes) == 1 else f"{len(recipes)} recipes"
    scope = f" in the pipeline {choice.pipeline}" if choice.pipeline else ""
    yield f"Written by taskgauge from {tasks} past tasks of {count}{scope}."
    if question.strategy == "least_waste":
        yield "First attempts aim to waste least, so some will be killed and retried."
    else:
        yield f"A first attempt should be enough {question.confidence * 100:g}% of the time."
    if question.sizes:
        size = question.input_bytes
        given = f"{question.input_bases} bases" if size is None else format_bytes(size)
        yield f"Every request is for an input of {given}, whatever the real input is."
    if options.overhead_bytes:
        overhead, floor = map(format_bytes, (options.overhead_bytes, options.floor_bytes))
        yield f"Memory includes {overhead} for the runner, and is at least {floor}."
    yield "To see how such config would have fared on past runs: taskgauge backtest --as config"


def _warnings(
    runner: Runner,
    recipes: Sequence[RecipePlan],
    queues: Sequence[Queue],
    options: Options,
    choice: Choice,
) -> Iterator[str]:
    unchecked = choice.source is None and (choice.named or choice.processes is None)
    if runner.overrides_requests and "memory" in options.settings and unchecked:
        yield (
            "WARNING: less memory can change the results of a command that reads its request "
            "(task.memory in Nextflow, resources.mem_mb in Snakemake). The pipeline was not "
            "checked for these. Give its directory as --pipeline-dir, or use --skip."
        )
    if "queue" not in options.settings:
        if queues:
            yield "Queues are defined. To route each task to one, add queue to --set."
        return
    if not queues and runner.overrides_requests:
        yield "Warning: no queues are defined, so none is set. See: taskgauge queue set"
    for one in recipes if queues else ():
        if one.unknown.queue is None and one.unknown.memory_bytes:
            yield f"Warning: no queue fits the largest inputs of {one.recipe}."
