"""`taskgauge import FILE_OR_DIR...`"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal, TypedDict

import httpx
from cyclopts import Parameter
from rich.progress import Progress

from app.cli.client import DEFAULT_SERVICE, Connection, Refused
from app.cli.options import NONE_GIVEN, option
from app.cli.output import progress, warn
from app.model.imports import ProblemCount
from app.sources.common.decoding import BadInput
from app.sources.common.options import Options
from app.sources.common.text import Text
from app.sources.registry import FORMATS, detect
from app.support.errors import UserError
from app.support.tabular import printable

_BLOCK = 2**18


@Parameter(name="*")
class ImportOptions(TypedDict, total=False):
    """Each is sent as the query parameter of its name."""

    recipe: Annotated[
        str, option("names the work where the file does not; write --recipe='-a velvet'")
    ]
    recipe_pattern: Annotated[
        str, option("a regular expression whose match, or groups, is the recipe")
    ]
    pipeline: Annotated[str, option("the pipeline that the tasks belong to")]
    account: Annotated[str, option("who pays for the tasks, where the file does not say")]
    user: Annotated[str, option("whose tasks they are, where the file does not say")]
    columns: Annotated[
        str, option("the comma-separated column names of a table that has no header")
    ]
    timezone: Annotated[
        str, option("of times that name none, such as Europe/Berlin (default: UTC)")
    ]
    year: Annotated[str, option("of the first date in a file that names no year")]
    schedd: Annotated[str, option("supplies or overrides HTCondor's schedd")]
    cluster: Annotated[str, option("supplies or overrides the scheduler's cluster")]
    encoding: Annotated[
        str, option("of a file that is not UTF-8, such as windows-1252", metavar="NAME")
    ]
    map: Annotated[
        list[str],
        option(
            "take a task field from a column or attribute; may be repeated", metavar="FIELD=COLUMN"
        ),
    ]
    label: Annotated[
        list[str], option("a label for every task; may be repeated", metavar="KEY=VALUE")
    ]
    basis: Annotated[Literal["declared", "read"], option("what the sizes measure")]
    date_order: Annotated[Literal["dmy", "mdy"], option("for dates like 01/02/2026")]
    force_recipe: Annotated[bool, option("--recipe holds even where the file names the work")]
    keep_arguments: Annotated[bool, option("store HTCondor jobs' arguments")]
    dry_run: Annotated[bool, option("report what would happen, and store nothing")]


def import_files(
    *file_or_dir: Annotated[str, option("default: standard input")],
    options: ImportOptions = NONE_GIVEN,
    json_: Annotated[bool, option("print each report as a line of JSON")] = False,
    service: Connection = DEFAULT_SERVICE,
) -> int:
    if not file_or_dir and sys.stdin.isatty():
        raise UserError("Name a file or a directory, or pipe a file in.")
    paths = [path for given in file_or_dir or ["-"] for path in _files(given, options)]
    reports, failures = [], 0
    with service.connect() as client:
        for path in paths:
            try:
                report = _send(client, path, options)
            except (UserError, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                warn(f"{path}: {cause}")
                if _refuses_every_file(error):
                    return 1
                failures += 1
                continue
            if report:
                reports.append(report)
                print(json.dumps(report) if json_ else _describe(path, report), flush=True)
    if len(reports) > 1 and not json_:
        counts = ("tasks", "new", "merged", "unchanged", "skipped", "with_peak", "with_size")
        total = {name: sum(report[name] for report in reports) for name in counts}
        print(f"In all, from {len(reports)} files: {_counts(total)}")
    return 1 if failures else 0


import_files.__doc__ = f"Formats, gzipped or not: {FORMATS}."


def _refuses_every_file(error: Exception) -> bool:
    return isinstance(error, Refused) and (error.status == 401 or error.code == "wrong_scope")


def _files(given: str, options: ImportOptions) -> list[str]:
    """Of a directory, only files in a known format, so that nothing else leaves the machine."""
    if given == "-" or not os.path.isdir(given):
        return [given]
    columns = dict(pair.split("=", 1) for pair in options.get("map", ()) if "=" in pair)
    listed = options.get("columns")
    header = tuple(name.strip() for name in listed.split(",")) if listed else ()
    files = [path for path in sorted(Path(given).rglob("*")) if path.is_file()]
    reading = Options(columns=columns, header=header, encoding=options.get("encoding"))
    try:
        reading.check()
    except BadInput as error:
        raise UserError(str(error)) from None
    known = [str(path) for path in files if _is_history(path, reading)]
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
            detect(Text(file, sys.maxsize, options.encoding), options)
    except BadInput:
        return False
    except OSError:
        pass  # sending it will name the cause
    return True


def _send(client: httpx.Client, path: str, options: ImportOptions) -> dict[str, Any] | None:
    parameters: dict[str, Any] = {name: value for name, value in options.items() if value}
    if path != "-":
        parameters["filename"] = printable(path)[-512:]
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        first = file.read(_BLOCK)
        if path == "-" and not first.strip():  # a scheduler had nothing new to tell
            print("Nothing to import.", file=sys.stderr)
            return None
        size = os.path.getsize(path) if os.path.isfile(path) else None
        with (
            progress("{task.fields[note]}") as bars,
            client.stream(
                "POST",
                "/api/v1/imports",
                params=parameters | {"progress": True},
                content=_upload(first, file, size, bars),
                timeout=httpx.Timeout(None, connect=10),
            ) as response,
        ):
            report = _follow(response, bars)
    if report.get("state") != "finished":
        raise UserError(report.get("message") or "The service stopped answering. Import it again.")
    return report


def _upload(block: bytes, file: BinaryIO, size: int | None, bars: Progress) -> Iterator[bytes]:
    bar = bars.add_task("Sending", total=size, note="")
    while block:
        yield block
        bars.advance(bar, len(block))
        block = file.read(_BLOCK)


def _follow(response: httpx.Response, bars: Progress) -> dict[str, Any]:
    report: dict[str, Any] = {}
    bar = bars.add_task("Storing", total=1, note="")
    for line in response.iter_lines():
        report = json.loads(line)
        bars.update(bar, completed=report["progress"], note=f"{report['tasks']:,} tasks")
    return report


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
