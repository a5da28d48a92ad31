"""The options that the advice and report commands share."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from app.agent.inputs import Inputs
from app.cli.client import add_connection_options, call
from app.cli.filters import add_filter_options, filter_parameters
from app.cli.output import add_format_option
from app.model.suggestions import did_you_mean
from app.model.units import parse_bytes
from app.support.errors import UserError
from app.support.tabular import printable


def size(text: str) -> int:
    try:
        return parse_bytes(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_mode_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--confidence", type=float, help="from 0.5 to 0.9999 (default: 0.99)")
    parser.add_argument(
        "--strategy",
        choices=("confidence", "least_waste"),
        help="least_waste is for runners that retry a kill at double the memory",
    )


def mode_parameters(args: argparse.Namespace) -> dict[str, Any]:
    return {"confidence": args.confidence, "strategy": args.strategy}


def add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        action="extend",
        nargs="+",
        default=[],
        metavar="PATH",
        help="files or directories, sized as `taskgauge run` sizes them",
    )
    parser.add_argument("--input-bytes", type=size, metavar="SIZE", help="such as 8GB")
    parser.add_argument(
        "--input-bases", type=int, metavar="N", help="the number of bases in the input"
    )
    parser.add_argument("--input-format", metavar="FORMAT", help="such as fastq.gz")
    parser.add_argument("--pipeline", help="use only this pipeline's history")
    parser.add_argument(
        "--requested-memory", type=size, metavar="SIZE", help="what you would otherwise ask for"
    )
    add_mode_options(parser)
    add_connection_options(parser)


def job_parameters(args: argparse.Namespace) -> dict[str, Any]:
    """An option given by hand wins over what the files say."""
    found = _size_files(args.input) if args.input else {}
    sizes = {
        name: found.get(name) if getattr(args, name) is None else getattr(args, name)
        for name in ("input_bytes", "input_bases", "input_format")
    }
    others = {"pipeline": args.pipeline, "requested_memory_bytes": args.requested_memory}
    return sizes | others | mode_parameters(args)


def add_report_options(parser: argparse.ArgumentParser) -> None:
    add_format_option(parser)
    add_connection_options(parser)
    add_filter_options(parser)


def print_report(args: argparse.Namespace, path: str, options: dict[str, Any]) -> int:
    parameters = filter_parameters(args) | options | {"format": args.format}
    reply = call(args, "GET", f"/api/v1/{path}", params=parameters)
    print(reply.text, end="\n" if args.format == "json" else "")
    if args.format == "csv" and reply.headers.get("x-truncated") == "true":
        print("taskgauge: this was cut at --limit.", file=sys.stderr)
    suggest_recipes(args, args.recipe)
    return 0


def suggest_recipes(args: argparse.Namespace, names: list[str] | None) -> None:
    """Say which of these recipes have no tasks, and what may have been meant."""

    def known(**filters: str) -> list[str]:
        reply = call(args, "GET", "/api/v1/values/recipe", params=filters)
        return [row["value"] for row in reply.json()["rows"]]

    for name in names or ():
        if not known(recipe=name):
            hint = did_you_mean(name, {*known(q=name), *known()})
            print(printable(f"taskgauge: No recipe is called `{name}`.{hint}"), file=sys.stderr)


def _size_files(paths: list[str]) -> dict[str, Any]:
    inputs = Inputs(paths)
    inputs.counted.wait()
    if not inputs.fields:
        raise UserError("Cannot advise without the size of every --input.")
    return dict(inputs.fields)
