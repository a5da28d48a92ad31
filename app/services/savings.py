"""The savings report: the time before and after a date, or two runs, recipe by recipe."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel, Field

from app.services.errors import Invalid
from app.sizing.savings import Saving, compare
from app.store.db.database import Connection, Database
from app.store.prices import read_prices
from app.store.read import hours, totals
from app.store.read.filters import Filters
from app.store.read.lists import find_runs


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
    ids = await find_runs(connection, filters.workspace, name, filters.only_user)
    if len(ids) != 1:
        cause = "is the name of several runs; give an id" if ids else "is no run's id or name"
        raise Invalid(parameter, f"{cause}. See: taskgauge runs")
    return ids[0]
