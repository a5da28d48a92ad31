"""The usage, waste and savings reports, for routes and pages alike."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from app.model.prices import Hours, Prices
from app.services.errors import Invalid
from app.sizing.savings import Saving, compare
from app.store.db.database import Connection, Database
from app.store.prices import read_prices
from app.store.read import hours, totals
from app.store.read.filters import Filters, group_keys
from app.store.read.hours import query_hours
from app.store.read.lists import find_runs
from app.store.read.waste import Sort, query_waste


class UsageRow(BaseModel):
    """The keys of the grouping come first. A figure is null where no task has it."""

    model_config = ConfigDict(extra="allow")

    tasks: int = Field(description="That have ended, in any way. A job counts once")
    reserved_core_hours: float | None = Field(description="For as long as they were held")
    used_core_hours: float | None = Field(description="By the tasks whose use was measured")
    unused_core_hours: float | None = Field(description="Likewise")
    reserved_gib_hours: float | None
    used_gib_hours: float | None = Field(description="The peak, for as long as memory was held")
    unused_gib_hours: float | None
    reserved_gpu_hours: float | None
    used_gpu_hours: float | None
    unused_gpu_hours: float | None
    cost: float | None = Field(description="Of what was reserved; null with no prices")
    unused_cost: float | None = Field(description="The part of `cost` that was measured as unused")
    runner_cost: float | None = Field(description="As runners report it, in their own currency")
    untimed_tasks: int = Field(description="Not charged, since their time is unknown")


USAGE_FIGURES = tuple(UsageRow.model_fields)


class UsageReport(NamedTuple):
    undated: int
    currency: str | None
    total: dict[str, Any]
    rows: list[dict[str, Any]]

    def notes(self) -> list[str]:
        """What the report leaves out, in sentences."""
        notes = [f"Money is in {self.currency}." if self.currency else "No prices are set."]
        if self.total["runner_cost"] is not None:
            notes.append("The runners' own cost is in their currency, and is no part of the cost.")
        if untimed := self.total["untimed_tasks"]:
            notes.append(f"{untimed:,} tasks are not charged, since their time is unknown.")
        if self.undated:
            notes.append(f"The period leaves out {self.undated:,} tasks with no date.")
        return notes


async def usage_report(
    connection: Connection, filters: Filters, group_by: Sequence[str]
) -> UsageReport:
    """Rows are in the order of their keys."""
    prices = await read_prices(connection, filters.workspace)
    # Only where a price differs by them, since each multiplies the rows.
    priced_by = ["queue"] if prices and prices.queues else []
    priced_by += ["priced_gpu"] if prices and prices.gpu_models else []
    parts = await query_hours(connection, filters, list(dict.fromkeys([*group_by, *priced_by])))
    keys = group_keys(group_by)
    total = dict.fromkeys(USAGE_FIGURES) | {"tasks": 0, "untimed_tasks": 0}
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for part in parts:
        part |= {
            "cost": _cost(part, "reserved", prices),
            "unused_cost": _cost(part, "unused", prices),
        }
        group = {key: part[key] for key in keys}
        row = rows.setdefault(tuple(group.values()), group | dict.fromkeys(USAGE_FIGURES))
        for sums in (row, total):
            sums |= {n: (sums[n] or 0) + part[n] for n in USAGE_FIGURES if part[n] is not None}
    undated = await totals.count_undated(connection, filters)
    return UsageReport(undated, prices.currency if prices else None, total, list(rows.values()))


def _cost(part: dict[str, Any], kind: str, prices: Prices | None) -> float | None:
    hours = Hours._make(part[f"{kind}_{unit}_hours"] for unit in Hours._fields)
    return prices.cost(hours, part.get("queue"), part.get("priced_gpu")) if prices else None


class Waste(NamedTuple):
    truncated: bool
    undated: int
    currency: str | None
    rows: list[dict[str, Any]]


async def waste_report(
    connection: Connection, filters: Filters, group_by: Sequence[str], sort: Sort, limit: int
) -> Waste:
    prices = await read_prices(connection, filters.workspace)
    rows = await query_waste(connection, filters, group_by, sort, limit + 1, prices)
    undated = await totals.count_undated(connection, filters)
    return Waste(len(rows) > limit, undated, prices.currency if prices else None, rows[:limit])


class TwoRuns(NamedTuple):
    """Each by its id or its name."""

    before_run: str
    after_run: str


class Savings(BaseModel):
    truncated: bool
    undated: int = Field(description="Tasks that are on neither side, for lack of a date")
    currency: str | None
    total: Saving = Field(description="Of all recipes that ran on both sides, also past `limit`")
    rows: list[Saving] = Field(description="The largest saving first")

    def notes(self) -> list[str]:
        """What the report rests on and what it leaves out, in sentences."""
        compared, left_out = self.total.compared_tasks, self.total.uncompared_tasks
        notes = [f"This compares {compared:,} later tasks with earlier ones of like size."]
        if left_out:
            notes.append(f"Another {left_out:,} had too little to compare with, and are left out.")
        if self.undated:
            notes.append(f"{self.undated:,} tasks have no date, and are on neither side.")
        if self.truncated:
            notes.append(f"The total covers more recipes than the {len(self.rows)} listed.")
        return notes


async def savings_report(
    database: Database, filters: Filters, change: datetime | TwoRuns, limit: int
) -> Savings:
    async with database.reading(replica=True) as connection:
        prices = await read_prices(connection, filters.workspace)
        if isinstance(change, TwoRuns):
            before, after = [
                await _run_id(connection, filters, *named) for named in change._asdict().items()
            ]
            if before == after:
                raise Invalid("after_run", "must be another run than before_run")
            filters = replace(filters, values=filters.values | {"run": [before, after]})
            attempts, undated = await hours.attempts_around(connection, filters, after), 0
        else:
            attempts = await hours.attempts_around(connection, filters, change)
            undated = await totals.count_undated(connection, replace(filters, since=change))
    total, rows = await asyncio.to_thread(compare, attempts, prices)
    return Savings(
        truncated=len(rows) > limit,
        undated=undated,
        currency=prices.currency if prices else None,
        total=total,
        rows=rows[:limit],
    )


async def _run_id(connection: Connection, filters: Filters, parameter: str, name: str) -> str:
    ids = await find_runs(connection, filters, name)
    if len(ids) != 1:
        cause = "is the name of several runs; give an id" if ids else "is no run's id or name"
        raise Invalid(parameter, f"{cause}. See: taskgauge runs")
    return ids[0]
