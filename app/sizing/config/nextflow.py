"""Advice as a Nextflow config file, which both of its config parsers read.

The strict parser allows no functions or variables outside a closure, so each closure is whole in
itself. A process's block can therefore be copied or deleted alone.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from textwrap import indent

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

MAX_FILES = 10_000  # the head node walks the inputs, and must not be held up by a large directory

# Sets `bytes` to the size of the task's inputs, or to 0 if that cannot be told. `delegate` holds
# the inputs but is undocumented. A size in the tag is what taskgauge recorded, so it wins. It is
# read last, because a tag fails if it uses a variable that the script has yet to set.
_MEASURE_INPUTS = f"""\
def bytes = 0L
try {{
    def files = delegate.findAll {{ k, _v -> k != 'task' }}.values().flatten()
        .collect {{ v -> v instanceof Map ? v.values() : v }}.flatten()
        .findAll {{ v -> v instanceof java.nio.file.Path }}
        .collectMany {{ p ->
            java.nio.file.Files.walk(p.toRealPath(), java.nio.file.FileVisitOption.FOLLOW_LINKS)
                .withCloseable {{ found -> found.limit({MAX_FILES + 1}).toList() }}
        }}.toSet()
    if( files.size() <= {MAX_FILES} )
        bytes = files.sum(0L) {{ f -> f.isFile() ? f.size() : 0L }}
    def tagged = "${{task.tag}}".find(/(?<![\\w-])bytes=\\d+(?![\\w.]| [KMGTP]i?B)/)
    bytes = tagged ? tagged.drop(6).toLong() : bytes
}}
catch( Throwable _unknown ) {{
}}"""

# A selector's `errorStrategy` would replace the pipeline's or the site's. Within a task, the one
# that applies can be kept and consulted. 2147483647 is Nextflow's "no exit code".
_RETRY = f"""\
if( !task.containsKey('again') ) {{
    task.put('again', {{ -> task.belowOwn || task.exitStatus in [130, 137, 140, 143, 247, 50005, 2147483647] }})
    task.put('ownStrategy', task.getRawValue('errorStrategy'))
    task.put('ownRetries', task.getRawValue('maxRetries'))
    task.put('errorStrategy', {{ -> task.again && task.attempt <= {RETRIES} ? 'retry' : task.ownStrategy }})
    task.put('maxRetries', {{ -> task.again ? Math.max({RETRIES}, (task.ownRetries ?: 1) as int) : task.ownRetries }})
}}"""  # noqa: E501
_DOUBLING = f"(1L << Math.min(task.attempt - 1, {RETRIES}))"


def write(plan: Plan) -> list[str]:
    usage = "Use it as the last config file: nextflow run PIPELINE -c THIS_FILE"
    retries = (
        "A task that fails on less than its own request is retried with at least that request. "
        f"One that is killed is retried up to {RETRIES} times, each at double the request. "
        "Other failures keep their own errorStrategy, and resourceLimits still cap every request."
    )
    header = [*plan.header, retries, usage]
    if "time" in plan.options.settings:
        header.append("Warning: on the local executor, a task that outruns its time ends the run.")
    lines = [*comments("//", header), "", "process {"]
    for recipe in plan.recipes:
        notes = recipe.notes
        if is_top_level(recipe.recipe):
            notes.append(
                "Warning: Nextflow also applies this block to aliases of the process, and to its "
                "copies in subworkflows. They get the request for an input beyond the table."
            )
        body = "\n".join(_directives(recipe, plan.options, plan.own_memory.get(recipe.recipe)))
        block = f"withName: '^{_escape(recipe.recipe)}$' {{\n{indent(body, '    ')}\n}}"
        lines += indent("\n".join([*comments("//", notes), block]), "    ").split("\n")
    return [*lines, "}"]


def is_top_level(recipe: str) -> bool:
    """Nextflow matches a selector against a process's own name too, whatever it is included as."""
    return ":" not in recipe


def _closure(directive: str, *parts: str) -> str:
    body = indent("\n".join(filter(None, parts)), "    ")
    return f"{directive} = {{\n{body}\n}}"


def quote(text: str) -> str:
    """A Groovy string in which nothing is interpolated."""
    units = text.encode("utf-16-be").hex(" ", 2).split()
    escaped = (
        letter if " " <= (letter := chr(int(unit, 16))) <= "~" else f"\\u{unit}" for unit in units
    )
    return "'" + "".join(f"\\{part}" if part in "\\'" else part for part in escaped) + "'"


def _directives(recipe: RecipePlan, options: Options, own_bytes: int | None) -> Iterable[str]:
    advice, settings = recipe.unknown.advice, options.settings
    routed = "queue" in settings and recipe.queues
    retry = _RETRY
    if "memory" in settings:
        mib = _by_size(recipe, "mib", lambda request: mebibytes(request.memory_bytes or 0))
        amount = f"mib * {_DOUBLING}"
        if own_bytes:
            mib += f"\ndef own = {mebibytes(own_bytes)}L  // its own request, from history"
            mib += "\ntask.put('belowOwn', task.attempt == 1 && mib < own)"
            amount = f"Math.max({amount}, own * Math.min(task.attempt - 1, 1))"
        if routed and (most := recipe.most_memory_bytes):
            amount = f"Math.min({amount}, {most // MIB}L)"
        yield _closure("memory", retry, mib, f"return 1.MB * {_grouped(amount)}")
        retry = ""
    if "time" in settings and advice.runtime_seconds:
        amount = f"minutes * {_DOUBLING}"
        if routed and (most := recipe.most_runtime_seconds):
            amount = f"Math.min({amount}, {most // 60}L)"
        minutes = _by_size(recipe, "minutes", lambda request: (request.runtime_seconds or 0) // 60)
        yield _closure("time", retry, minutes, f"return 1.m * {_grouped(amount)}")
    if "cpus" in settings and advice.cpus:
        yield f"cpus = {advice.cpus}"
    if "gpus" in settings and recipe.gpus:
        yield f"accelerator = {recipe.gpus}"
    if routed:
        yield _queue(recipe)


def _grouped(amount: str) -> str:
    return amount if amount.startswith("Math.") else f"({amount})"


def _queue(recipe: RecipePlan) -> str:
    """Chosen by what the task finally requests, so that a retry moves to a larger queue."""
    limits = ", ".join(
        f"[{quote(queue.target)}, {queue.memory_bytes or 0}L, {queue.runtime_seconds or 0}L, "
        f"{queue.cpus or 0}]"
        for queue in recipe.queues
    )
    timed = any(queue.runtime_seconds for queue in recipe.queues)
    return _closure(
        "queue",
        _by_size(recipe, "seconds", lambda one: (timed and one.advice.runtime_seconds) or 0),
        f"def queues = [{limits}]  // name, bytes, seconds, cores; 0 is no limit",
        "def needs = [null, task.memory?.toBytes() ?: 0, task.time?.toSeconds() ?: seconds, task.cpus]",  # noqa: E501
        "def fitting = queues.find { q -> (1..3).every { i -> !q[i] || needs[i] <= q[i] } }",
        "return (fitting ?: queues.max { q -> q[1] ?: Long.MAX_VALUE })[0]",
    )


def _by_size(recipe: RecipePlan, name: str, value: Callable[[Request], int]) -> str:
    """Groovy that sets the variable `name` to the value for the task's inputs."""
    column = recipe.column(value)
    unknown, beyond = column.unknown, column.beyond
    if not column.steps:
        return f"def {name} = {unknown}"
    table = ", ".join(f"[{limit}L, {amount}]" for limit, amount in column.steps.items())
    lines = [
        _MEASURE_INPUTS,
        f"def steps = [{table}]  // input bytes up to, {name}",
        f"def {name} = bytes == 0 ? {unknown} : steps.find {{ s -> bytes <= s[0] }}?.last() ?: {beyond}",  # noqa: E501
    ]
    if is_top_level(recipe.recipe):
        lines.append(
            f"if( task.process && task.process != {quote(recipe.recipe)} ) {name} = {beyond}"
        )
    return "\n".join(lines)


def _escape(recipe: str) -> str:
    """A selector is a Java regular expression inside a Groovy string.

    With anchors it differs from a pipeline's own selector, into whose block Nextflow would merge
    it, and where a later pattern of the pipeline would win.
    """
    return re.sub(r"[^A-Za-z0-9_: -]", lambda match: rf"\\x{{{ord(match[0]):x}}}", recipe)


# Under 1 GiB, the common `-Xmx${task.memory.toGiga()}g` becomes `-Xmx0g`. The overhead is for the
# task's wrapper and container runtime, which the job holds and `peakRss` leaves out.
RUNNER = Runner(
    write,
    Options(frozenset({"memory"}), floor_bytes=1024 * MIB, overhead_bytes=64 * MIB),
    overrides_requests=True,
)
