"""The commands that take filters: lists, statistics, reports and the export."""

from __future__ import annotations

import gzip
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from app.cli.client import DEFAULT_SERVICE, Connection, suggest_recipes
from app.cli.options import (
    NONE_GIVEN,
    Confidence,
    Format,
    Strategy,
    option,
    options_from,
    size_option,
    whole_option,
)
from app.cli.output import print_rows, warn
from app.model.catalog import FILTERS, GROUPS, METRICS, RUN_FILTERS, Filter
from app.support.errors import UserError

_RANKINGS = ("memory", "cores", "gpu", "cost", "kills", "retries")
_FILTER_GROUP = Group(
    "Filters",
    help="Repeat one to give alternatives. For example: --from 30d --status failed --status lost",
)


def _filter_options(filters: Mapping[str, Filter]) -> Any:
    hints = {
        name: Annotated[
            list[str] if each.kind is list else str,
            option(each.description.replace("`", ""), metavar="X"),
        ]
        for name, each in filters.items()
    }
    return options_from(hints, group=_FILTER_GROUP)


if TYPE_CHECKING:
    Filters = Mapping[str, Any]
    RunFilters = Mapping[str, Any]
else:
    Filters, RunFilters = _filter_options(FILTERS), _filter_options(RUN_FILTERS)

Limit = Annotated[int, whole_option("the most rows, or 0 for all", show_default=True)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Report:
    """The options that every report takes."""

    format: Format = "table"
    service: Connection = DEFAULT_SERVICE
    filters: Filters = field(default_factory=dict)

    def show(self, path: str, **options: Any) -> None:
        """The service lays it out."""
        parameters = {**self.filters, **options, "format": self.format}
        reply = self.service.call("GET", path, params=parameters)
        print(reply.text, end="\n" if self.format == "json" else "")
        if self.format == "csv" and reply.headers.get("x-truncated") == "true":
            warn("this was cut at --limit.")
        suggest_recipes(self.service, self.filters.get("recipe", ()))


_EVERYTHING = Report()


def recipes(
    *words: Annotated[str, option("parts of a recipe's name, in any case")],
    group_by: Annotated[
        Literal["recipe", "name_pattern"], option("name_pattern joins names that differ in numbers")
    ] = "recipe",
    limit: Limit = 1000,
    report: Report = _EVERYTHING,
) -> None:
    phrase = " ".join(words)
    query = {**report.filters, "group_by": group_by} | ({"q": phrase} if phrase else {})
    rows = report.service.paged_rows("recipes", query, limit)
    columns = "recipe tasks succeeded out_of_memory max_peak_memory_bytes last_task_at"
    print_rows(report.format, rows, columns, "No recipes match.")
    if not rows:
        suggest_recipes(report.service, [phrase] if phrase else report.filters.get("recipe", ()))


def runs(
    *,
    limit: Limit = 50,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
    filters: RunFilters = NONE_GIVEN,
) -> None:
    rows = service.paged_rows("runs", filters, limit)
    print_rows(format, rows, "id name status tasks started_at pipeline user", "No runs match.")


def tasks(*, limit: Limit = 50, report: Report = _EVERYTHING) -> None:
    rows = report.service.paged_rows("tasks", report.filters, limit)
    columns = (
        "recipe status input_bytes peak_memory_bytes requested_memory_bytes runtime_seconds "
        "native_id finished_at user id"
    )
    print_rows(report.format, rows, columns, "No tasks match.")
    if not rows:
        suggest_recipes(report.service, report.filters.get("recipe", ()))


def stats(
    metric: Annotated[
        str, option("what to describe", choices=tuple(METRICS), show_default=True)
    ] = "peak-memory",
    /,
    *,
    group_by: Annotated[
        str | None,
        option(
            f"none, or any of {', '.join(GROUPS)}, label.NAME "
            "(default: recipe,input_size; for wait, queue)",
            metavar="NAMES",
        ),
    ] = None,
    limit: Annotated[int | None, whole_option("the most rows to show")] = None,
    exact: Annotated[
        bool | None,
        option(
            "--no-exact allows percentiles that are up to 1% off, which is much quicker",
            negative="--no-exact",
        ),
    ] = None,
    report: Report = _EVERYTHING,
) -> None:
    report.show(f"stats/{metric}", group_by=group_by, limit=limit, exact=exact)


def capacity(
    *memory: Annotated[
        str, option("sizes such as 24GB (default: each queue, or else usual sizes)")
    ],
    report: Report = _EVERYTHING,
) -> None:
    report.show("capacity", memory=memory)


def waste(
    view: Annotated[
        str,
        option(
            "what to rank by (default: memory); cost: the price of all that was unused; "
            "kills, retries: what those cost; idle: running tasks with idle GPUs; "
            "cards: recipes that would fit a smaller GPU; models: how GPU models compare; "
            "versions: recipes whose memory changed between pipeline versions",
            choices=(*_RANKINGS, "idle", "cards", "models", "versions"),
        ),
    ] = "memory",
    /,
    *,
    group_by: Annotated[
        str | None, option("recipe (the default), user, account, label.NAME, none")
    ] = None,
    limit: Annotated[int | None, whole_option("the most rows to show (default: 100)")] = None,
    report: Report = _EVERYTHING,
) -> None:
    if view in _RANKINGS:
        report.show("waste", sort=view, group_by=group_by, limit=limit)
    elif group_by:
        raise UserError(f"The view {view} has no grouping; use filters, not --group-by.")
    else:
        report.show(f"waste/{view}", limit=limit)


def usage(
    *,
    group_by: Annotated[
        str | None,
        option("account (the default), user, pipeline, month, label.NAME, none, or a list of them"),
    ] = None,
    limit: Annotated[int | None, whole_option("the most rows to show (default: 1000)")] = None,
    report: Report = _EVERYTHING,
) -> None:
    report.show("usage", group_by=group_by, limit=limit)


def savings(
    *,
    since: Annotated[
        str | None,
        option(
            "when the requests changed, such as 2026-12-01 or 30d; tasks that state their "
            "original request need no date"
        ),
    ] = None,
    before_run: Annotated[str | None, option("a run's name or id, instead of a date")] = None,
    after_run: Annotated[str | None, option("the run to compare with --before-run")] = None,
    limit: Annotated[int | None, whole_option("the most recipes to show (default: 100)")] = None,
    report: Report = _EVERYTHING,
) -> None:
    report.show("savings", since=since, before_run=before_run, after_run=after_run, limit=limit)


def backtest(
    *,
    confidence: Confidence = None,
    strategy: Strategy = None,
    as_: Annotated[
        Literal["advice", "config"] | None,
        option("score advice asked for each task (the default), or config made before each run"),
    ] = None,
    min_memory: Annotated[
        int | None, size_option("with --as config, the floor in place of each runner's own")
    ] = None,
    see: Annotated[
        Literal["start", "submit"] | None,
        option("a decision sees the tasks that had finished by this moment (default: start)"),
    ] = None,
    limit: Annotated[
        int | None, whole_option("how many of the latest tasks (default: 20000)")
    ] = None,
    report: Report = _EVERYTHING,
) -> None:
    options = {"as": as_, "min_memory_bytes": min_memory, "see": see, "limit": limit}
    report.show("backtest", confidence=confidence, strategy=strategy, **options)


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
