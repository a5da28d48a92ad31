"""The usage, waste and savings reports, for routes and pages alike."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from app.model import calendar
from app.model.catalog import PERIODS
from app.model.prices import (
    PRICE_KEYS,
    Hours,
    PriceHistory,
    Share,
    Unpriced,
    cost_of,
    sum_known,
    unpriced,
)
from app.services.errors import Invalid
from app.sizing.savings import Saving, compare
from app.store.db.database import Connection, Database
from app.store.prices import read_price_history
from app.store.read import totals
from app.store.read.filters import Filters, group_keys
from app.store.read.hours import attempts_around, query_hours
from app.store.read.lists import run_ids_of
from app.store.read.waste import Sort, query_waste


class UsageRow(BaseModel):
    """The keys of the grouping come first. A figure is null where no task has it."""

    model_config = ConfigDict(extra="allow")

    tasks: int = Field(description="That ended in the period, in any way. A job counts once")
    reserved_core_hours: float | None = Field(description="Held in the period, by running jobs too")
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
    tasks_without_cpus: int = Field(description="Their cores are unknown, and so not charged")
    tasks_without_memory: int = Field(description="Likewise for their memory")
    unpriced_core_hours: float | None = Field(description="Reserved, where no price applies")
    unpriced_gib_hours: float | None
    unpriced_gpu_hours: float | None
    assumed_gpu_hours: float | None = Field(description="Of tasks with no count, taken to hold one")


@dataclass
class Uncharged:
    cause: Literal["no_time", "no_request", "no_price"]
    unit: Annotated[str | None, Field(description="`core`, `gib` or `gpu`")] = None
    queue: str | None = None
    gpu_model: str | None = None
    tasks: Annotated[int | None, Field(description="Where the time or request is unknown")] = None
    hours: Annotated[float | None, Field(description="Where no price applies")] = None


USAGE_FIGURES = tuple(UsageRow.model_fields)
_COUNTS = [name for name, field in UsageRow.model_fields.items() if field.annotation is int]
_UNITS = {"core": "core", "gib": "GiB", "gpu": "GPU"}
_REQUESTS = {"core": "cpus", "gib": "memory"}
_UNKNOWN = {
    None: ", since their time is unknown",
    "core": " for cores, since their request is unknown",
    "gib": " for memory, since their request is unknown",
}
_MOST_NAMED = 5


class UsageReport(NamedTuple):
    undated: int
    currency: str | None
    uncharged: list[Uncharged]
    total: dict[str, Any]
    rows: list[dict[str, Any]]

    def notes(self) -> list[str]:
        """What the report leaves out, in sentences."""
        notes = [f"Money is in {self.currency}." if self.currency else "No prices are set."]
        if self.total["runner_cost"] is not None:
            notes.append("The runners' own cost is in their currency, and is no part of the cost.")
        for one in self.uncharged:
            if one.tasks:
                notes.append(f"{one.tasks:,} tasks are not charged{_UNKNOWN[one.unit]}.")
        notes += _unpriced_notes(self.uncharged)
        notes += assumed_gpu_notes([self.total])
        if self.undated:
            notes.append(f"The period leaves out {self.undated:,} tasks with no date.")
        return notes


def _unpriced_notes(uncharged: Sequence[Uncharged], kind: str = "") -> list[str]:
    notes = []
    for unit, name in _UNITS.items():
        if own := [one for one in uncharged if one.hours and one.unit == unit]:
            names = (" in ".join(filter(None, (one.gpu_model, one.queue))) for one in own)
            places = list(filter(None, names))
            more = " and elsewhere" if len(places) > _MOST_NAMED else ""
            where = f" ({', '.join(places[:_MOST_NAMED])}{more})" if places else ""
            amount = sum(one.hours or 0 for one in own)
            notes.append(f"{amount:z,.2f} {kind}{name}-hours have no price{where}.")
    return notes


def assumed_gpu_notes(rows: list[dict[str, Any]]) -> list[str]:
    hours = sum(row["assumed_gpu_hours"] or 0 for row in rows)
    note = f"{hours:,.2f} GPU-hours are of tasks with no count, taken to hold one GPU."
    return [note] if hours else []


async def usage_report(
    connection: Connection, filters: Filters, group_by: Sequence[str]
) -> UsageReport:
    """Rows are in the order of their keys."""
    prices = await read_price_history(connection, filters.workspace)
    groups = list(dict.fromkeys([*group_by, *prices.keys])) if prices else group_by
    parts = await query_hours(connection, filters, groups, prices.changes if prices else ())
    uncharged = _price(parts, prices) if prices else []
    keys, rows = group_keys(group_by), defaultdict(list)
    for part in parts:
        rows[tuple(part[key] for key in keys)].append(part)
    summed = [dict(zip(keys, group, strict=True)) | _sum(own) for group, own in rows.items()]
    total = _sum(summed)
    if untimed := total["untimed_tasks"]:
        uncharged.insert(0, Uncharged(cause="no_time", tasks=untimed))
    return UsageReport(
        undated=await totals.count_undated(connection, filters),
        currency=prices.currency if prices else None,
        uncharged=uncharged,
        total=total,
        rows=summed,
    )


def _price(parts: list[dict[str, Any]], prices: PriceHistory) -> list[Uncharged]:
    """Adds money and unpriced hours to each part, and returns what the money leaves out."""

    @cache
    def shares_at(index: int, *place: str | None) -> list[Share]:
        return prices.lists[index].shares(*place)

    unknown: Counter[str] = Counter()
    gaps: list[Unpriced] = []
    for part in parts:
        shares = shares_at(part["price_index"], *map(part.get, PRICE_KEYS))
        reserved, unused = (
            Hours._make(part[f"{kind}_{unit}_hours"] for unit in Hours._fields)
            for kind in ("reserved", "unused")
        )
        part |= {"cost": cost_of(reserved, shares), "unused_cost": cost_of(unused, shares)}
        for unit, price, *_ in shares:
            if price and unit in _REQUESTS:
                unknown[unit] += part[f"tasks_without_{_REQUESTS[unit]}"]
        for gap in unpriced(reserved, shares, part.get("queue")):
            name = f"unpriced_{gap.unit}_hours"
            part[name] = part.get(name, 0) + gap.hours
            gaps.append(gap)
    return [
        *(Uncharged(cause="no_request", unit=unit, tasks=n) for unit, n in unknown.items() if n),
        *_by_place(gaps),
    ]


def _by_place(gaps: Iterable[Unpriced]) -> list[Uncharged]:
    """The largest first."""
    sums: defaultdict[tuple[str, str | None, str | None], float] = defaultdict(float)
    for gap in gaps:
        sums[gap.unit, gap.queue, gap.gpu_model] += gap.hours
    return [
        Uncharged(cause="no_price", unit=unit, queue=queue, gpu_model=model, hours=amount)
        for (unit, queue, model), amount in sorted(sums.items(), key=lambda item: -abs(item[1]))
        if amount
    ]


def _sum(parts: list[dict[str, Any]]) -> dict[str, Any]:
    if not parts:
        return dict.fromkeys(USAGE_FIGURES) | dict.fromkeys(_COUNTS, 0)
    columns = zip(*(map(part.get, USAGE_FIGURES) for part in parts), strict=True)
    return dict(zip(USAGE_FIGURES, map(sum_known, columns), strict=True))


def add_periods(rows: list[dict[str, Any]], filters: Filters) -> list[str]:
    """Says in each row which time it covers, since a file outlives its query. Names the columns."""
    columns, zone = ["period_start", "period_end"], calendar.zone()
    for row in rows:
        own = [calendar.named_bounds(name, row[name]) for name in PERIODS if row.get(name)]
        starts, ends = zip((filters.since, filters.until), *own, strict=True)
        limits = max(filter(None, starts), default=None), min(filter(None, ends), default=None)
        row |= {name: at and at.astimezone(zone) for name, at in zip(columns, limits, strict=True)}
    return columns


class Waste(NamedTuple):
    truncated: bool
    undated: int
    currency: str | None
    uncharged: list[Uncharged]
    rows: list[dict[str, Any]]

    def notes(self) -> list[str]:
        """What the money leaves out, in sentences."""
        return _unpriced_notes(self.uncharged)


async def waste_report(
    connection: Connection, filters: Filters, group_by: Sequence[str], sort: Sort, limit: int
) -> Waste:
    prices = await read_price_history(connection, filters.workspace)
    parts, uncharged = [], []
    if prices and prices.keys:  # or else all hours have a price, and the same one
        parts = await query_hours(connection, filters, prices.keys, prices.changes)
        uncharged = [one for one in _price(parts, prices) if one.cause == "no_price"]
    rows = await query_waste(connection, filters, group_by, sort, limit + 1, prices, parts)
    return Waste(
        truncated=len(rows) > limit,
        undated=await totals.count_undated(connection, filters),
        currency=prices.currency if prices else None,
        uncharged=uncharged,
        rows=rows[:limit],
    )


class TwoRuns(NamedTuple):
    """Each by its id or its name."""

    before_run: str
    after_run: str


class Savings(BaseModel):
    truncated: bool
    undated: int = Field(description="Tasks that are on neither side, for lack of a date")
    currency: str | None
    uncharged: list[Uncharged] = Field(description="The saved hours that have no price")
    total: Saving = Field(description="Of all compared recipes, also past `limit`")
    rows: list[Saving] = Field(description="The largest saving first")

    def notes(self) -> list[str]:
        """What the report rests on and what it leaves out, in sentences."""
        compared, left_out = self.total.compared_tasks, self.total.uncompared_tasks
        notes = [f"This compares {compared:,} tasks with what they would have asked for before."]
        if not self.rows:
            notes.append(
                "For tasks that do not state their original request, give a date or two runs."
            )
        if left_out:
            notes.append(f"Another {left_out:,} had too little to compare with, and are left out.")
        notes += _unpriced_notes(self.uncharged, "saved ")
        if self.undated:
            notes.append(f"{self.undated:,} tasks have no date, and are on neither side.")
        if self.truncated:
            notes.append(f"The total covers more recipes than the {len(self.rows)} listed.")
        return notes


async def savings_report(
    database: Database, filters: Filters, change: datetime | TwoRuns | None, limit: int
) -> Savings:
    async with database.reading(replica=True) as connection:
        prices = await read_price_history(connection, filters.workspace)
        dates = prices.changes if prices else ()
        if isinstance(change, TwoRuns):
            before, after = [
                await _run_id(connection, filters, *named) for named in change._asdict().items()
            ]
            if before == after:
                raise Invalid("after_run", "must be another run than before_run")
            filters = replace(filters, values=filters.values | {"run": [before, after]})
            attempts, undated = await attempts_around(connection, filters, after, dates), 0
        else:
            attempts = await attempts_around(connection, filters, change, dates)
            undated = await totals.count_undated(
                connection, replace(filters, since=change or filters.since)
            )
    total, rows, gaps = await asyncio.to_thread(compare, attempts, prices)
    rows = [row for row in rows if change or row.after_tasks]
    return Savings(
        truncated=len(rows) > limit,
        undated=undated,
        currency=prices.currency if prices else None,
        uncharged=_by_place(gaps),
        total=total,
        rows=rows[:limit],
    )


async def _run_id(connection: Connection, filters: Filters, parameter: str, name: str) -> str:
    ids = await run_ids_of(connection, filters, name)
    if len(ids) != 1:
        cause = "is the name of several runs; give an id" if ids else "is no run's id or name"
        raise Invalid(parameter, f"{cause}. See: taskgauge runs")
    return ids[0]
