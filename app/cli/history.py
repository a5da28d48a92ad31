"""The commands that review how tasks arrived, and that take them back or delete them."""

from __future__ import annotations

import sys
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import quote

from cyclopts import Group, validators

from app.cli.client import DEFAULT_SERVICE, Connection
from app.cli.options import Format, option, whole_option
from app.cli.output import print_rows, to_second

Latest = Annotated[int, whole_option("how many to show", show_default=True)]
DryRun = Annotated[bool, option("count, and delete nothing")]

_WHAT = Group("What to delete", validator=validators.LimitedChoice(min=1, max=1))


def problems(
    *, limit: Latest = 50, format: Format = "table", service: Connection = DEFAULT_SERVICE
) -> None:
    rows = service.rows("problems", limit=limit)
    columns = "seen_at source action count field cause task filename"
    empty = "Nothing was dropped, repaired or refused."
    print_rows(format, rows, columns, empty, seen_at=to_second)


def list_imports(
    *, limit: Latest = 50, format: Format = "table", service: Connection = DEFAULT_SERVICE
) -> None:
    """Show the latest imports."""
    rows = service.rows("imports", limit=limit)
    columns = "id started_at state format new merged skipped filename"
    print_rows(format, rows, columns, "Nothing was imported.", started_at=to_second)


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
