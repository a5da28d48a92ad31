"""The usage report: what was reserved and used, and what it cost, by any grouping."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from app.model.prices import Hours, Prices
from app.store.db.database import Connection
from app.store.prices import read_prices
from app.store.read import totals
from app.store.read.filters import Filters, group_keys
from app.store.read.hours import query_hours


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


FIGURES = tuple(UsageRow.model_fields)


class Usage(NamedTuple):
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


async def usage_report(connection: Connection, filters: Filters, group_by: Sequence[str]) -> Usage:
    """Rows are in the order of their keys."""
    prices = await read_prices(connection, filters.workspace)
    # Only where a price differs by them, since each multiplies the rows.
    priced_by = ["queue"] if prices and prices.queues else []
    priced_by += ["priced_gpu"] if prices and prices.gpu_models else []
    parts = await query_hours(connection, filters, list(dict.fromkeys([*group_by, *priced_by])))
    keys = group_keys(group_by)
    total = dict.fromkeys(FIGURES) | {"tasks": 0, "untimed_tasks": 0}
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for part in parts:
        part |= {
            "cost": _cost(part, "reserved", prices),
            "unused_cost": _cost(part, "unused", prices),
        }
        group = {key: part[key] for key in keys}
        row = rows.setdefault(tuple(group.values()), group | dict.fromkeys(FIGURES))
        for sums in (row, total):
            sums |= {n: (sums[n] or 0) + part[n] for n in FIGURES if part[n] is not None}
    undated = await totals.count_undated(connection, filters)
    return Usage(undated, prices.currency if prices else None, total, list(rows.values()))


def _cost(part: dict[str, Any], kind: str, prices: Prices | None) -> float | None:
    hours = Hours._make(part[f"{kind}_{unit}_hours"] for unit in Hours._fields)
    return prices.cost(hours, part.get("queue"), part.get("priced_gpu")) if prices else None
