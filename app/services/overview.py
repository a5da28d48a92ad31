"""What the first page shows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from app.model.grant import Grant
from app.services.finding import find_runs
from app.services.reports import Waste, waste_report
from app.store import activity
from app.store.db.database import Database, QueryTooSlow
from app.store.read import gpus, lists, totals
from app.store.read.filters import Filters
from app.store.read.waste import Sort

_LATEST_RUNS = 5
_PROBLEM_KINDS = 10
_WASTEFUL_RECIPES = 15
_ALL_RECIPES = 1_000_000

_Row = dict[str, Any]


class Arrivals(NamedTuple):
    has_tasks: bool
    runs: list[_Row]
    current: dict[str, int]  # open tasks by status
    stale: int
    idle_tasks: list[_Row]
    # These are the whole workspace's, and so unknown to a token that is bound to a user or account.
    sources: Mapping[str, datetime] | None = None
    problems: Sequence[Any] | None = None
    more_problems: bool = False


async def read_arrivals(database: Database, viewer: Grant, *, all_problems: bool) -> Arrivals:
    everything = Filters.of(viewer)
    async with database.reading() as connection:
        stale = await totals.count_statuses(connection, Filters.of(viewer, subset="stale"))
        arrivals = Arrivals(
            has_tasks=bool((await lists.list_tasks(connection, everything, 1)).rows),
            runs=(await find_runs(connection, everything, _LATEST_RUNS)).rows,
            current=await totals.count_statuses(connection, Filters.of(viewer, subset="current")),
            stale=sum(stale.values()),
            idle_tasks=await gpus.idle_now(connection, everything),
        )
        if not viewer.sees_tasks:
            return arrivals
        limit = activity.KEPT_PROBLEMS if all_problems else _PROBLEM_KINDS
        kinds = await activity.problem_kinds(connection, viewer.workspace, limit + 1)
        return arrivals._replace(
            sources=await activity.last_ingest(connection, viewer.workspace),
            problems=kinds[:limit],
            more_problems=len(kinds) > limit,
        )


class OverviewFindings(NamedTuple):
    statuses: dict[str, int]
    gaps: dict[str, int]
    waste: Waste


async def read_findings(
    database: Database, filters: Filters, sort: Sort
) -> OverviewFindings | None:
    """None if this takes too long, since the rest of the overview is still worth showing."""
    with suppress(QueryTooSlow):
        async with database.reading(replica=True) as connection:
            return OverviewFindings(
                await totals.count_statuses(connection, filters),
                await totals.count_gaps(connection, filters),
                await waste_report(connection, filters, ["recipe"], sort, _WASTEFUL_RECIPES),
            )
    return None


async def read_waste(database: Database, filters: Filters, sort: Sort) -> Waste:
    async with database.reading(replica=True) as connection:
        return await waste_report(connection, filters, ["recipe"], sort, _ALL_RECIPES)
