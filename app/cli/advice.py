"""What admins tell the advice: queues, aliases and excluded runs."""

from __future__ import annotations

from typing import Annotated
from urllib.parse import quote

from app.cli.client import DEFAULT_SERVICE, Connection
from app.cli.options import Format, memory_option, option, whole_option
from app.cli.output import print_rows
from app.model.units import parse_span

QueueName = Annotated[str, option("such as small")]
Recipe = Annotated[str, option("put -- before a recipe that starts with a dash")]
Run = Annotated[str, option("its id or its name")]


def _seconds(text: str) -> int:
    return round(parse_span(text).total_seconds())


def set_queue(
    name: QueueName,
    /,
    *,
    memory: Annotated[int | None, memory_option("such as 24GB")] = None,
    time: Annotated[int | None, option("such as 12h or 7d", _seconds, metavar="SPAN")] = None,
    cpus: Annotated[int | None, whole_option("the most cores that a job can have")] = None,
    gpu_memory: Annotated[int | None, memory_option("default: no GPUs")] = None,
    default: Annotated[bool, option("takes the jobs that have too little history")] = False,
    scheduler_name: Annotated[
        str | None,
        option("what generated config calls it, such as a Slurm partition (default: its name)"),
    ] = None,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
) -> None:
    """Define a queue, or replace all its limits."""
    limits: dict[str, object] = {"memory_bytes": memory, "runtime_seconds": time, "cpus": cpus}
    limits |= {"gpu_memory_bytes": gpu_memory, "default": default}
    limits |= {"scheduler_name": scheduler_name} if scheduler_name else {}
    service.call("PUT", f"queues/{quote(name, safe='')}", json=limits)
    list_queues(format=format, service=service)


def delete_queue(
    name: QueueName, /, *, format: Format = "table", service: Connection = DEFAULT_SERVICE
) -> None:
    """Remove a queue."""
    service.call("DELETE", f"queues/{quote(name, safe='')}")
    list_queues(format=format, service=service)


def list_queues(*, format: Format = "table", service: Connection = DEFAULT_SERVICE) -> None:
    """Show them, smallest first."""
    rows, empty = service.rows("queues"), "No queues are defined."
    columns = "name memory_bytes runtime_seconds cpus gpu_memory_bytes default scheduler_name"
    print_rows(format, rows, columns, empty, default=lambda default: "yes" if default else "")


def set_alias(
    recipe: Recipe,
    target: Annotated[str, option("the recipe to treat it as")],
    /,
    *,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
) -> None:
    """Pool two recipes' history in advice for either."""
    service.call("PUT", "aliases", json={"recipe": recipe, "target": target})
    list_aliases(format=format, service=service)


def delete_alias(
    recipe: Recipe, /, *, format: Format = "table", service: Connection = DEFAULT_SERVICE
) -> None:
    """Give a recipe its own advice again."""
    service.call("DELETE", "aliases", params={"recipe": recipe})
    list_aliases(format=format, service=service)


def list_aliases(*, format: Format = "table", service: Connection = DEFAULT_SERVICE) -> None:
    """Show the aliases."""
    print_rows(format, service.rows("aliases"), "recipe target", "There are no aliases.")


def exclude_run(
    run: Run,
    /,
    *,
    reason: Annotated[str | None, option("a note for other admins")] = None,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
) -> None:
    """Keep a run out of advice; no task is deleted."""
    service.call("PUT", "excluded-runs", json={"run": run, "reason": reason or None})
    list_excluded(format=format, service=service)


def include_run(
    run: Run, /, *, format: Format = "table", service: Connection = DEFAULT_SERVICE
) -> None:
    """Let advice use a run again."""
    service.call("DELETE", "excluded-runs", params={"run": run})
    list_excluded(format=format, service=service)


def list_excluded(*, format: Format = "table", service: Connection = DEFAULT_SERVICE) -> None:
    """Show the excluded runs."""
    print_rows(format, service.rows("excluded-runs"), "run reason", "No run is excluded.")


QUEUE = {"set": set_queue, "delete": delete_queue, "list": list_queues}
ALIAS = {"set": set_alias, "delete": delete_alias, "list": list_aliases}
EXCLUDE = {"add": exclude_run, "delete": include_run, "list": list_excluded}
