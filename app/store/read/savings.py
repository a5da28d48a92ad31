"""Ended attempts before and after a change, added up by recipe and input size."""

from __future__ import annotations

from datetime import datetime

from app.model.prices import Hours
from app.model.savings import Attempts
from app.store.db.database import Connection
from app.store.read.filters import KILLED, Filters, Parameters
from app.store.summaries.definitions import ATTEMPT_KEYS, ATTEMPTS
from app.store.summaries.rows import summary_rows


async def attempts_around(
    connection: Connection, filters: Filters, change: datetime | str
) -> list[Attempts]:
    """`change` is a time, or the id of the later run.

    Work that was submitted before that time had the earlier requests, whenever it ended.
    """
    parameters = Parameters()
    keys: tuple[str, ...]
    if isinstance(change, str):
        keys, moment = (*ATTEMPT_KEYS, "run"), None
        after, known = f"run = {parameters.add(change)}", "true"
    else:
        keys, moment = ATTEMPT_KEYS, change
        after, known = f"first_submitted >= {parameters.add(change)}", "last_at IS NOT NULL"
    totals = await summary_rows(connection, filters, parameters, keys, (), ATTEMPTS, apart=moment)
    rows = await connection.fetch(
        f"""
        SELECT recipe, {after}, pipeline, size_step, queue, priced_gpu,
            CASE WHEN status = 'succeeded' THEN status WHEN {KILLED} THEN 'killed' ELSE 'other' END,
            memory_known, sum(tasks), coalesce(sum(tasks) FILTER (WHERE retry), 0),
            {", ".join(f"sum({unit}_hours)" for unit in Hours._fields)}
        FROM {totals} WHERE charged AND {known}
            AND recipe IS NOT NULL AND stub IS NOT TRUE AND status NOT IN ('pending', 'running')
        GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
        """,
        *parameters,
    )
    return [Attempts._make((*row[:7], *row[8:10], Hours(*row[10:]))) for row in rows]
