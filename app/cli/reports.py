"""Statistics and reports, which the service lays out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from app.cli.client import DEFAULT_SERVICE, Connection, suggest_recipes
from app.cli.options import Confidence, Filters, Format, Strategy, option, size_option, whole_option
from app.cli.output import warn
from app.model.catalog import GROUPS, METRICS
from app.support.errors import UserError

_RANKINGS = ("memory", "cores", "gpu", "cost", "kills", "retries")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Report:
    """The options that every report takes."""

    format: Format = "table"
    service: Connection = DEFAULT_SERVICE
    filters: Filters = field(default_factory=dict)

    def show(self, path: str, **options: Any) -> None:
        parameters = {**self.filters, **options, "format": self.format}
        reply = self.service.call("GET", path, params=parameters)
        print(reply.text, end="\n" if self.format == "json" else "")
        if self.format == "csv" and reply.headers.get("x-truncated") == "true":
            warn("this was cut at --limit.")
        suggest_recipes(self.service, self.filters.get("recipe", ()))


_EVERYTHING = Report()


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
