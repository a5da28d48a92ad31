"""The commands that export, review and delete what was recorded."""

from __future__ import annotations

import gzip
import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from cyclopts import Group, validators

from app.cli.client import DEFAULT_SERVICE, Connection
from app.cli.options import NONE_GIVEN, Filters, Format, option, whole_option
from app.cli.output import print_rows, to_second
from app.support.errors import UserError
from app.support.tabular import Formatter

Latest = Annotated[int, whole_option("how many to show", show_default=True)]
DryRun = Annotated[bool, option("count, and delete nothing")]

_WHAT = Group("What to delete", validator=validators.LimitedChoice(min=1, max=1))
_IMPORT_COLUMNS: dict[str, Formatter] = {
    "id": str,
    "started_at": to_second,
    **dict.fromkeys(("state", "format", "new", "merged", "skipped", "filename"), str),
}
_PROBLEM_COLUMNS: dict[str, Formatter] = {
    "seen_at": to_second,
    **dict.fromkeys(("source", "action", "count", "field", "cause", "task", "filename"), str),
}


def export(
    *,
    format: Annotated[
        Literal["ndjson", "csv"] | None, option("default: by the file's name, or ndjson")
    ] = None,
    output: Annotated[
        Path | None, option("a file, gzipped if it ends in .gz (default: print)", alias="-o")
    ] = None,
    service: Connection = DEFAULT_SERVICE,
    filters: Filters = NONE_GIVEN,
) -> None:
    by_name = "csv" if output and ".csv" in output.suffixes else "ndjson"
    parameters = {name: value for name, value in filters.items() if value}
    parameters["format"] = format or by_name
    with (
        service.connect() as client,
        client.stream("GET", "/api/v1/export", params=parameters) as got,
    ):
        if output:
            _save(got.iter_bytes(), output)
        else:
            sys.stdout.buffer.writelines(got.iter_bytes())


def problems(
    *, limit: Latest = 50, format: Format = "table", service: Connection = DEFAULT_SERVICE
) -> None:
    rows = service.rows("problems", limit=limit)
    print_rows(format, rows, _PROBLEM_COLUMNS, "Nothing was dropped, repaired or refused.")


def list_imports(
    *, limit: Latest = 50, format: Format = "table", service: Connection = DEFAULT_SERVICE
) -> None:
    """Show the latest imports."""
    rows = service.rows("imports", limit=limit)
    print_rows(format, rows, _IMPORT_COLUMNS, "Nothing was imported.")


def undo_import(
    id: Annotated[str, option("as `list` shows it")],
    /,
    *,
    dry_run: DryRun = False,
    service: Connection = DEFAULT_SERVICE,
) -> None:
    """Take back what an import said."""
    path = f"imports/{quote(id, safe='')}"
    undone = service.call("DELETE", path, params={"dry_run": dry_run}, timeout=None).json()
    noun = "task" if undone["deleted"] == 1 else "tasks"
    done = "Undoing import {} would delete" if dry_run else "Undid import {}: deleted"
    print(f"{done.format(undone['id'])} {undone['deleted']:,} {noun}.")
    for later, count in undone["later_imports"].items():
        print(f"Import {later} also has {count:,} of its tasks, which stay.")


IMPORTS = {"list": list_imports, "undo": undo_import}


def prune(
    *,
    before: Annotated[
        str | None, option("a time, or an age such as 365d", alias="--older-than", group=_WHAT)
    ] = None,
    id: Annotated[str | None, option("one task's id", group=_WHAT)] = None,
    run: Annotated[str | None, option("a run's id", group=_WHAT)] = None,
    recipe: Annotated[str | None, option("all tasks of this recipe", group=_WHAT)] = None,
    user: Annotated[str | None, option("all tasks and runs of this user", group=_WHAT)] = None,
    dry_run: DryRun = False,
    yes: Annotated[bool, option("do not ask, even at a terminal", alias="-y")] = False,
    service: Connection = DEFAULT_SERVICE,
) -> int:
    selection = {"before": before, "id": id, "run": run, "recipe": recipe, "user": user}
    if dry_run or (not yes and sys.stdin and sys.stdin.isatty()):
        found = service.call("DELETE", "tasks", params=selection | {"dry_run": True}).json()
        if dry_run:
            print(f"Would delete {_describe(found)}.")
            return 0
        if (found["tasks"] or found["runs"]) and not _confirmed(found):
            print("Nothing was deleted.", file=sys.stderr)
            return 1
        # An age would have moved on while the user read the question.
        selection["before"] = found.get("before")
    print(f"Deleted {_describe(service.call('DELETE', 'tasks', params=selection).json())}.")
    return 0


def _describe(found: dict[str, Any]) -> str:
    counts = f"{found['tasks']} tasks and {found['runs']} runs"
    if "before" not in found:
        return counts
    return f"{counts} from before {datetime.fromisoformat(found['before']):%Y-%m-%d %H:%M:%S %Z}"


def _confirmed(found: dict[str, Any]) -> bool:
    print(f"Delete {_describe(found)} for good? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _save(blocks: Iterable[bytes], path: Path) -> None:
    """An export that breaks off leaves no file that looks whole, and an older one as it was."""
    special = path.exists() and not path.is_file()
    partial = path if special else path.with_name(f"{path.name}.partial")
    try:
        with gzip.open(partial, "wb", 6) if path.suffix == ".gz" else partial.open("wb") as file:
            file.writelines(blocks)
        if not special:
            partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if not special and partial.is_file():
            partial.unlink()
