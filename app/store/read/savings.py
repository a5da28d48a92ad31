"""Ended attempts before and after a change, added up by recipe and input size."""

from __future__ import annotations

from datetime import datetime

from app.model.prices import Hours
from app.model.savings import Attempts
from app.store.db.database import Connection
from app.store.read.expressions import PRICED_GPU, RESERVED_HOURS
from app.store.read.filters import DATED, KILLED, Filters, Parameters, where
from app.store.read.work import CHARGED


def _step(column: str) -> str:
    """Steps of half a doubling, so that sizes in one step differ by at most 41%."""
    return f"floor(2 * ln({column} + 1::float8) / ln(2))"


_SIZE = f"""
    CASE WHEN input_basis = 'declared' THEN concat({_step("input_bytes")}, ' ', input_format)
         WHEN input_bases IS NOT NULL THEN concat('bases ', {_step("input_bases")})
         WHEN input_basis = 'read' THEN concat('read ', {_step("input_bytes")}) END
"""


async def attempts_around(
    connection: Connection, filters: Filters, change: datetime | str
) -> list[Attempts]:
    """`change` is a time, or the id of the later run.

    Work that was submitted before that time had the earlier requests, whenever it ended.
    """
    parameters = Parameters()
    if isinstance(change, str):
        after, known = f"run = {parameters.add(change)}", "true"
    else:
        after, known = (
            f"least(submitted_at, started_at, dated_at) >= {parameters.add(change)}",
            DATED,
        )
    rows = await connection.fetch(
        f"""
        SELECT recipe, {after}, pipeline, {_SIZE}, queue, {PRICED_GPU},
            CASE WHEN status = 'succeeded' THEN status WHEN {KILLED} THEN 'killed' ELSE 'other' END,
            {RESERVED_HOURS["gib"]} IS NULL,
            count(*), count(*) FILTER (WHERE attempt > 1),
            {", ".join(f"sum({RESERVED_HOURS[unit]})" for unit in Hours._fields)}
        FROM task WHERE {where(filters, parameters)} AND {CHARGED} AND {known}
            AND recipe IS NOT NULL AND stub IS NOT TRUE AND status NOT IN ('pending', 'running')
        GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
        """,
        *parameters,
    )
    return [Attempts._make((*row[:7], *row[8:10], Hours(*row[10:]))) for row in rows]
