"""`taskgauge recommend`"""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable
from typing import Any

from app.cli.client import call
from app.cli.options import add_job_options, job_parameters
from app.model.task import MIB
from app.model.units import format_bytes, format_seconds
from app.support.tabular import printable

NO_ADVICE = 3
# What `--print` takes: the answer's field, and the unit to round up to.
_VALUES = {
    "memory_bytes": ("memory_bytes", 1),
    "memory_mib": ("memory_bytes", MIB),
    "runtime_seconds": ("runtime_seconds", 1),
    "runtime_minutes": ("runtime_seconds", 60),
    "cpus": ("cpus", 1),
    "gpu_memory_bytes": ("gpu_memory_bytes", 1),
    "gpu_memory_mib": ("gpu_memory_bytes", MIB),
    "queue": ("queue", None),
}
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
    output.add_argument("--format", choices=("text", "json"), default="text")
    output.add_argument(
        "--print",
        choices=_VALUES,
        help=f"one bare value, for scripts; if there is none, nothing and exit code {NO_ADVICE}",
    )
    add_job_options(parser)


def run(args: argparse.Namespace) -> int:
    parameters = {"recipe": args.recipe} | job_parameters(args)
    reply = call(args, "GET", "/api/v1/recommendation", params=parameters)
    if args.print:
        return _print_bare(reply.json(), *_VALUES[args.print])
    print(reply.text if args.format == "json" else _as_text(reply.json()))
    return 0


def _print_bare(answer: dict[str, Any], field: str, unit: int | None) -> int:
    if (value := answer[field]) is not None:
        print(math.ceil(value / unit) if unit else value)
        return 0
    reasons = {"queue": answer["queue_reason"], "memory_bytes": answer["evidence"]["summary"]}
    reason = reasons.get(field, f"Too few tasks have measured {_LINES[field][0]}.")
    print(f"taskgauge: {printable(reason)}", file=sys.stderr)
    return NO_ADVICE


def _as_text(answer: dict[str, Any]) -> str:
    lines = [
        f"{name:<11} {spell(answer[field])}"
        for field, (name, spell) in _LINES.items()
        if answer[field] is not None
    ]
    if others := [name for name in answer["queues"] if name != answer["queue"]]:
        lines[-1] += f" (also fits {', '.join(others)})"
    lines.append(printable(answer["evidence"]["summary"]))
    if answer["queue"] is None or answer["memory_bytes"] is None:
        lines.append(answer["queue_reason"])
    return "\n".join(lines)
