"""`taskgauge recommend`, and the options that describe a job to the advice."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, TypedDict

from cyclopts import Group, Parameter, validators

from app.agent.recommend import NO_ADVICE, PRINTABLE, in_units, input_sizes
from app.cli.client import DEFAULT_SERVICE, Connection, given, suggest_recipes
from app.cli.options import NONE_GIVEN, Confidence, Strategy, option, size_option, whole_option
from app.cli.output import warn
from app.model.units import format_bytes, format_seconds
from app.support.errors import UserError
from app.support.tabular import printable

_OUTPUT = Group("Output", validator=validators.mutually_exclusive)
_LINES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "memory_bytes": ("memory", format_bytes),
    "runtime_seconds": ("run time", format_seconds),
    "cpus": ("cores", str),
    "gpu_memory_bytes": ("GPU memory", format_bytes),
    "queue": ("queue", str),
}


@Parameter(name="*")
class Question(TypedDict, total=False):
    """What is known of the job, and how cautious the advice should be."""

    input: Annotated[
        list[str],
        option(
            "files or directories, sized as `taskgauge run` sizes them",
            consume_multiple=1,
            metavar="PATH",
        ),
    ]
    input_bytes: Annotated[int, size_option("such as 8GB")]
    input_bases: Annotated[int, whole_option("the number of bases in the input")]
    input_format: Annotated[str, option("such as fastq.gz")]
    pipeline: Annotated[str, option("use this pipeline's history, whoever ran it")]
    user: Annotated[str, option("outside a pipeline, use only this user's history")]
    requested_memory: Annotated[int, size_option("what you would otherwise ask for")]
    requested_cpus: Annotated[int, whole_option("likewise, the whole job's cores")]
    requested_runtime: Annotated[float, option("likewise, its time limit", metavar="SECONDS")]
    no_retry: Annotated[bool, option("a kill would end the job, as under plain sbatch")]
    confidence: Confidence
    strategy: Strategy


def as_parameters(question: Question) -> dict[str, Any]:
    """An option given by hand wins over what the files say."""
    stated = given(question)
    stated["requested_memory_bytes"] = stated.pop("requested_memory", None)
    stated["requested_runtime_seconds"] = stated.pop("requested_runtime", None)
    stated["can_retry"] = False if stated.pop("no_retry", None) else None
    if not (paths := stated.pop("input", None)):
        return stated
    if not (sizes := input_sizes(paths)):
        raise UserError("Cannot advise without the size of every --input.")
    return sizes | stated


def recommend(
    *,
    recipe: Annotated[str, option("for example: --recipe='-a velvet'")],
    format: Annotated[Literal["text", "json"], option("default: text", group=_OUTPUT)] = "text",
    print_: Annotated[
        str | None,
        option(
            f"one bare value, for scripts; if there is none, nothing and exit code {NO_ADVICE}",
            choices=tuple(PRINTABLE),
            group=_OUTPUT,
        ),
    ] = None,
    source: Annotated[str | None, option("use only this source's history, such as slurm")] = None,
    question: Question = NONE_GIVEN,
    service: Connection = DEFAULT_SERVICE,
) -> int:
    parameters = {"recipe": recipe, "source": source} | as_parameters(question)
    reply = service.call("GET", "recommendation", params=parameters)
    answer, status = reply.json(), 0
    if print_:
        status = _print_bare(answer, *PRINTABLE[print_])
    else:
        print(reply.text if format == "json" else _as_text(answer))
    if answer["evidence"]["reason"] == "no_history" and not answer["alias_of"]:
        with suppress(UserError):  # a job token may not list recipes
            suggest_recipes(service, [recipe])
    return status


def _print_bare(answer: dict[str, Any], field: str, unit: int | None) -> int:
    if (value := answer[field]) is not None:
        print(in_units(value, unit))
        for warning in answer["evidence"]["warnings"]:
            warn(f"warning: {warning['message']}")
        return 0
    if field.startswith("memory"):
        reason = answer["evidence"]["summary"]
    elif field == "queue":
        reason = answer["queue_reason"]
    else:
        reason = f"Too few tasks have measured {_LINES[field][0]}."
    warn(reason)
    return NO_ADVICE


def _as_text(answer: dict[str, Any]) -> str:
    shown = {
        name: spell(answer[field])
        for field, (name, spell) in _LINES.items()
        if answer[field] is not None
    }
    if "memory" in shown and (nodes := answer["node_count"]) > 1:
        shown["memory"] += (
            f" ({format_bytes(answer['memory_per_node_bytes'])} on each of {nodes} nodes)"
        )
    if others := [name for name in answer["queues"] if name != answer["queue"]]:
        shown["queue"] += f" (also fits {', '.join(others)})"
    if warnings := answer["evidence"]["warnings"]:
        shown["warnings"] = ", ".join(dict.fromkeys(warning["code"] for warning in warnings))
    lines = [f"{name:<11} {text}" for name, text in shown.items()]
    lines.append(printable(answer["evidence"]["summary"]))
    if answer["queue"] is None or answer["memory_bytes"] is None:
        lines.append(answer["queue_reason"])
    return "\n".join(lines)
