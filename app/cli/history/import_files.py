"""`taskgauge import FILE_OR_DIR...`"""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import httpx
from tqdm import tqdm

from app.cli.client import add_connection_options, connect
from app.model.imports import ProblemCount
from app.sources.common.decoding import BadInput
from app.sources.common.options import Options
from app.sources.common.text import Text
from app.sources.registry import FORMATS, detect
from app.support.errors import UserError
from app.support.tabular import printable

_BLOCK = 2**18
_TEXT_OPTIONS = {
    "recipe": "names the work where the file does not; write --recipe='-a velvet'",
    "recipe_pattern": "a regular expression whose match, or groups, is the recipe",
    "pipeline": "the pipeline that the tasks belong to",
    "account": "who pays for the tasks, where the file does not say",
    "user": "whose tasks they are, where the file does not say",
    "columns": "the comma-separated column names of a table that has no header",
    "timezone": "of times that name none, such as Europe/Berlin (default: UTC)",
    "year": "of the first date in a file that names no year",
    "schedd": "supplies or overrides HTCondor's schedd",
    "cluster": "supplies or overrides the scheduler's cluster",
}
_FLAGS = {
    "force_recipe": "--recipe holds even where the file names the work",
    "keep_arguments": "store HTCondor jobs' arguments",
    "dry_run": "report what would happen, and store nothing",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Formats, gzipped or not: {FORMATS}."
    parser.add_argument("paths", nargs="*", metavar="FILE_OR_DIR", help="default: standard input")
    for name, text in _TEXT_OPTIONS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", help=text)
    parser.add_argument(
        "--map",
        action="append",
        default=[],
        metavar="FIELD=COLUMN",
        help="take a task field from a column or attribute; may be repeated",
    )
    parser.add_argument(
        "--label",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a label for every task; may be repeated",
    )
    parser.add_argument("--basis", choices=("declared", "read"), help="what the sizes measure")
    parser.add_argument("--date-order", choices=("dmy", "mdy"), help="for dates like 01/02/2026")
    for name, text in _FLAGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=text)
    parser.add_argument("--json", action="store_true", help="print each report as a line of JSON")
    add_connection_options(parser)


def run(args: argparse.Namespace) -> int:
    if not args.paths and sys.stdin.isatty():
        raise UserError("Name a file or a directory, or pipe a file in.")
    paths = [path for given in args.paths or ["-"] for path in _files(given, args)]
    reports, failures = [], 0
    with connect(args) as client:
        for path in paths:
            try:
                report = _send(client, path, args)
            except (UserError, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                if len(paths) == 1 or "token" in str(cause):
                    raise UserError(f"{printable(path)}: {cause}") from None
                print(f"taskgauge: {printable(path)}: {cause}", file=sys.stderr)
                failures += 1
                continue
            if report:
                reports.append(report)
                print(json.dumps(report) if args.json else _describe(path, report), flush=True)
    if len(reports) > 1 and not args.json:
        counts = ("tasks", "new", "merged", "unchanged", "skipped", "with_peak", "with_size")
        total = {name: sum(report[name] for report in reports) for name in counts}
        print(f"In all, from {len(reports)} files: {_counts(total)}")
    return 1 if failures else 0


def _files(given: str, args: argparse.Namespace) -> list[str]:
    """Of a directory, only files in a known format, so that nothing else leaves the machine."""
    if given == "-" or not os.path.isdir(given):
        return [given]
    columns = dict(pair.split("=", 1) for pair in args.map if "=" in pair)
    header = tuple(name.strip() for name in args.columns.split(",")) if args.columns else ()
    files = [path for path in sorted(Path(given).rglob("*")) if path.is_file()]
    known = [
        str(path) for path in files if _is_history(path, Options(columns=columns, header=header))
    ]
    if not known:
        raise UserError(f"{printable(given)} holds no file in a format that is read: {FORMATS}.")
    if len(known) < len(files):
        others = sorted(map(printable, set(map(str, files)) - set(known)))
        names = ", ".join(others[:3]) + (", ..." if len(others) > 3 else "")
        print(f"Passed over {len(others)} in no known format: {names}", file=sys.stderr)
    return known


def _is_history(path: Path, options: Options) -> bool:
    try:
        with path.open("rb") as file:
            detect(Text(file, sys.maxsize), options)
    except BadInput:
        return False
    except OSError:
        pass  # sending it will name the cause
    return True


def _send(client: httpx.Client, path: str, args: argparse.Namespace) -> dict[str, Any] | None:
    names = (*_TEXT_OPTIONS, *_FLAGS, "map", "label", "basis", "date_order")
    parameters = {name: value for name in names if (value := getattr(args, name))}
    if path != "-":
        parameters["filename"] = printable(path)[-512:]
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        first = file.read(_BLOCK)
        if path == "-" and not first.strip():  # a scheduler had nothing new to tell
            print("Nothing to import.", file=sys.stderr)
            return None
        size = os.path.getsize(path) if os.path.isfile(path) else None
        with client.stream(
            "POST",
            "/api/v1/imports",
            params=parameters | {"progress": True},
            content=_upload(first, file, size),
            timeout=httpx.Timeout(None, connect=10),
        ) as response:
            report = _follow(response)
    if report.get("state") != "finished":
        raise UserError(report.get("message") or "The service stopped answering. Import it again.")
    return report


def _upload(block: bytes, file: BinaryIO, size: int | None) -> Iterator[bytes]:
    with _bar("Sending", size, unit="B", unit_scale=True) as bar:
        while block:
            yield block
            bar.update(len(block))
            block = file.read(_BLOCK)


def _follow(response: httpx.Response) -> dict[str, Any]:
    report: dict[str, Any] = {}
    with _bar("Storing", 100, bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}") as bar:
        for line in response.iter_lines():
            report = json.loads(line)
            bar.set_postfix_str(f"{report['tasks']:,} tasks", refresh=False)
            bar.update(100 * report["progress"] - bar.n)
    return report


def _bar(name: str, total: int | None, **style: Any) -> tqdm[Any]:
    """Shown only on a terminal, and only for work that takes a while."""
    return tqdm(desc=name, total=total, disable=None, leave=False, delay=0.3, **style)


def _describe(path: str, report: dict[str, Any]) -> str:
    name = "standard input" if path == "-" else printable(path)
    fate = "dry run, nothing stored" if report["dry_run"] else f"import {report['id']}"
    lines = [f"{name} ({report['format']}, {fate})", f"  {_counts(report)}"]
    if report["enriched"]:
        lines.append(f"  {report['enriched']:,} job.assigned events took a cluster from their run")
    lines += [f"  {printable(ProblemCount(**note).describe())}" for note in report["notes"]]
    return "\n".join(lines)


def _counts(report: dict[str, Any]) -> str:
    return (
        "{tasks:,} task{s}: {new:,} new, {merged:,} merged, {unchanged:,} unchanged; "
        "{with_peak:,} with a peak, {with_size:,} with a size; {skipped:,} skipped"
    ).format(s="s" * (report["tasks"] != 1), **report)
