"""`taskgauge recommend`"""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from app.agent.recommend import NO_ADVICE, PRINTABLE
from app.cli.client import call
from app.cli.options import add_job_options, job_parameters, suggest_recipes
from app.model.units import format_bytes, format_seconds
from app.support.errors import UserError
from app.support.tabular import printable

_LINES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "memory_bytes": ("memory", format_bytes),
    "runtime_seconds": ("run time", format_seconds),
    "cpus": ("cores", str),
    "gpu_memory_bytes": ("GPU memory", format_bytes),
    "queue": ("queue", str),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", required=True, help="for example: --recipe='-a velvet'")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    output.add_argument(
        "--print",
        choices=PRINTABLE,
        help=f"one bare value, for scripts; if there is none, nothing and exit code {NO_ADVICE}",
    )
    parser.add_argument("--source", help="use only this source's history, such as slurm")
    parser.add_argument("--user", help="use only this user's history")
    add_job_options(parser)


def run(args: argparse.Namespace) -> int:
    parameters = {name: getattr(args, name) for name in ("recipe", "source", "user")}
    reply = call(args, "GET", "/api/v1/recommendation", params=parameters | job_parameters(args))
    answer, status = reply.json(), 0
    if args.print:
        status = _print_bare(answer, *PRINTABLE[args.print])
    else:
        print(reply.text if args.format == "json" else _as_text(answer))
    if answer["evidence"]["reason"] == "no_history" and not answer["alias_of"]:
        with suppress(UserError):  # a job token may not list recipes
            suggest_recipes(args, [args.recipe])
    return status


def _print_bare(answer: dict[str, Any], field: str, unit: int | None) -> int:
    if (value := answer[field]) is not None:
        print(math.ceil(value / unit) if unit else value)
        for warning in answer["evidence"].get("warnings", ()):
            print(f"taskgauge: warning: {printable(warning['message'])}", file=sys.stderr)
        return 0
    if field.startswith("memory"):
        reason = answer["evidence"]["summary"]
    elif field == "queue":
        reason = answer["queue_reason"]
    else:
        reason = f"Too few tasks have measured {_LINES[field][0]}."
    print(f"taskgauge: {printable(reason)}", file=sys.stderr)
    return NO_ADVICE


def _as_text(answer: dict[str, Any]) -> str:
    shown = {
        name: spell(answer[field])
        for field, (name, spell) in _LINES.items()
        if answer[field] is not None
    }
    if "memory" in shown and (nodes := answer.get("node_count", 1)) > 1:
        shown["memory"] += (
            f" ({format_bytes(answer['memory_per_node_bytes'])} on each of {nodes} nodes)"
        )
    if others := [name for name in answer["queues"] if name != answer["queue"]]:
        shown["queue"] += f" (also fits {', '.join(others)})"
    if warnings := answer["evidence"].get("warnings"):
        shown["warnings"] = ", ".join(dict.fromkeys(warning["code"] for warning in warnings))
    lines = [f"{name:<11} {text}" for name, text in shown.items()]
    lines.append(printable(answer["evidence"]["summary"]))
    if answer["queue"] is None or answer["memory_bytes"] is None:
        lines.append(answer["queue_reason"])
    return "\n".join(lines)
