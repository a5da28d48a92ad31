"""Which runner a config is for, which recipes it covers, and the header that says why."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from app.model.queues import Queue
from app.model.recipes import process_name, why_memory_must_stay
from app.model.units import format_bytes
from app.sizing.config import htcondor, nextflow, slurm, snakemake
from app.sizing.config.plan import (
    Options,
    Plan,
    RecipePlan,
    Runner,
    Setting,
    comment_safe,
    plan_recipe,
)
from app.sizing.history import Question
from app.sizing.steps import StepTable

Language = Literal["nextflow", "snakemake", "htcondor", "sbatch"]
RUNNERS: dict[Language, Runner] = {
    "nextflow": nextflow.RUNNER,
    "snakemake": snakemake.RUNNER,
    "htcondor": htcondor.RUNNER,
    "sbatch": slurm.SBATCH,
}
# By recipe, its own memory request and the plugin's verdicts, as in the task field `sizing`.
Processes = Mapping[str, tuple[int | None, Sequence[str]]]


class PipelineSource(NamedTuple):
    """What `taskgauge config` found in a pipeline's directory, by the names of processes."""

    reads_memory: Sequence[str] = ()
    aliased: Sequence[str] = ()
    defined: Sequence[str] = ()


class ConfigRequest(NamedTuple):
    """With no recipes named, it covers every recipe of `pipeline` and `source`."""

    recipes: Sequence[str] = ()
    question: Question = Question()
    pipeline: str | None = None
    source: str | None = None
    user: str | None = None
    settings: Sequence[Setting] = ()
    min_memory_bytes: int | None = None
    attempt: int = 1
    skip: Sequence[str] = ()
    pipeline_source: PipelineSource | None = None
    # In place of `recipes`, each with a question of its own. These may be new to the service.
    questions: Mapping[str, Question] = {}
    # A page's config routes to any queues, and nobody has vouched for the recipes that it names.
    is_offer: bool = False

    @property
    def is_named(self) -> bool:
        """Whoever names recipes takes them to be safe to resize."""
        return bool(self.recipes or self.questions) and not self.is_offer

    def options(self, runner: Runner) -> Options:
        settings = frozenset(self.settings) or runner.defaults.settings
        options = replace(runner.defaults, settings=settings, attempt=self.attempt)
        return options.with_floor(self.min_memory_bytes)


def make_plan(
    runner: Runner,
    tables: Sequence[StepTable],
    request: ConfigRequest,
    processes: Processes | None = None,
) -> Plan:
    """With `processes`, a recipe is kept only if its command is known to be safe, or is named."""
    by_name, options = {table.unknown.recipe: table for table in tables}, request.options(runner)
    own = {name: size for name, (size, _) in (processes or {}).items() if size}
    if stated := request.question.requested_memory_bytes:
        own = dict.fromkeys(by_name, stated)
    reasons = {
        name: _why_left_out(table, runner, request, processes) for name, table in by_name.items()
    }
    left_out = {name: reason for name, reason in reasons.items() if reason}
    if runner.overrides_requests and not request.is_named:
        # Nextflow would apply the block of a top-level `B` to `A:B` as well.
        for name in list(left_out):
            if (short := process_name(name)) in by_name:
                left_out.setdefault(short, f"its config would also reach {name}")
    kept = [
        plan_recipe(table, replace(options, own_bytes=own.get(name)))
        for name, table in by_name.items()
        if name not in left_out
    ]
    is_checked = request.pipeline_source is not None or not (request.is_named or processes is None)
    header = [
        *_grounds(kept, options, request),
        *_warnings(runner, kept, tables[0].queues, options, is_checked),
        *(
            f"Warning: skip={pattern} matches no recipe."
            for pattern in request.skip
            if not any(matches(name, pattern) for name in by_name)
        ),
        *(f"{name}: left as it is, because {reason}." for name, reason in left_out.items()),
    ]
    named = request._replace(recipes=list(left_out), is_offer=False)
    nameable = [name for name in left_out if not _why_left_out(by_name[name], runner, named, None)]
    header = list(map(comment_safe, header))
    return Plan(kept, options, header, request.question.input_bytes, own, left_out, nameable)


def matches(recipe: str, pattern: str) -> bool:
    """`*` or `.*` is any text, and `|` separates choices. A process's workflows may be left out.

    A full regular expression from a request could take the server minutes to match.
    """
    globs = (re.sub(r"^\^|\$$", "", one).replace(".*", "*") for one in pattern.split("|"))
    names = (recipe, process_name(recipe))
    return pattern in names or any(fnmatchcase(name, glob) for glob in globs for name in names)


def _why_left_out(
    table: StepTable, runner: Runner, request: ConfigRequest, processes: Processes | None
) -> str | None:
    recipe, evidence, source = table.unknown.recipe, table.unknown.evidence, request.pipeline_source
    if any(matches(recipe, pattern) for pattern in request.skip):
        return "it matches skip"
    if not runner.overrides_requests:
        return None
    if runner.names_are_identifiers and not recipe.isidentifier():
        return "no rule can have that name"
    must_check = processes is not None and not request.is_named
    _, verdicts = processes[recipe] if processes else (None, ())
    if must_check and (reason := why_memory_must_stay(verdicts)):
        return f"{reason}. Name it with --recipe to resize it"
    if table.unknown.memory_bytes is None or evidence.family:
        return "it has too little history"
    # A pipeline's own request is a better guess than ours for an input far beyond any seen.
    is_far = any(warning.code == "beyond_history" for warning in evidence.warnings)
    if table.keep_request or (is_far and request.question.sizes):
        return f"its history says too little. {evidence.summary.rstrip('.')}"
    if source and not request.is_named:
        if process_name(recipe) in source.reads_memory:
            return "its command reads its memory request. Name it with --recipe to resize it"
        if recipe in source.aliased:
            return "its config would also reach its aliases. Name it with --recipe to resize it"
    is_found = source and process_name(recipe) in source.defined
    if must_check and not (verdicts or is_found):
        remedy = "Give its pipeline's source as --pipeline-dir, or name it with --recipe"
        return f"nobody has checked whether less memory changes its results. {remedy}"
    return None


def _grounds(
    recipes: Sequence[RecipePlan], options: Options, request: ConfigRequest
) -> Iterator[str]:
    question = request.question
    tasks = sum(one.unknown.advice.evidence.tasks for one in recipes)
    count = "1 recipe" if len(recipes) == 1 else f"{len(recipes)} recipes"
    scope = f" in the pipeline {request.pipeline}" if request.pipeline else ""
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
    is_checked: bool,
) -> Iterator[str]:
    if runner.overrides_requests and "memory" in options.settings and not is_checked:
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
