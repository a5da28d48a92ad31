"""Every task, oldest first, a page to a transaction so that a slow reader holds nothing."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from typing import Any

from app.store.db.database import Database
from app.store.read.filters import Filters, Parameters, where

_PAGE = 500


async def export_pages(database: Database, filters: Filters) -> AsyncIterator[Sequence[Any]]:
    """At least one page. With no filter, tasks that are counted under another come too."""
    last = None
    while True:
        parameters = Parameters()
        if filters == Filters(filters.workspace):
            condition = f"workspace = {parameters.add(filters.workspace)}"
        else:
            condition = where(filters, parameters)
        if last is not None:
            after = f"coalesce({parameters.add(last['sort_date'])}::timestamptz, '-infinity'), "
            after += parameters.add(last["received_at"])
            condition += f" AND (dated_at, received_at) >= ({after})"
            after += f", {parameters.add(last['id'])}"
            condition += f" AND (dated_at, received_at, id) > ({after})"
        async with database.bulk(deadline=120) as connection:
            # Just after a large import the planner may think the table small, and sort it all.
            await connection.execute("SET LOCAL enable_sort = off")
            rows = await connection.fetch(
                f"""
                SELECT *, nullif(dated_at, '-infinity') AS sort_date FROM task WHERE {condition}
                ORDER BY dated_at, received_at, id LIMIT {_PAGE}
                """,
                *parameters,
            )
        yield rows
        if len(rows) < _PAGE:
            return
        last = rows[-1]
