"""Reserved and used hours by any grouping, each allocation counted once, however it ended."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from app.model.prices import Hours
from app.model.savings import Attempts
from app.store.db.database import Connection
from app.store.read.expressions import RESERVED_HOURS
from app.store.read.filters import (
    KILLED,
    Filters,
    Parameters,
    group_clauses,
    group_keys,
    group_values,
)
from app.store.summaries.definitions import ATTEMPT_KEYS, ATTEMPTS
from app.store.summaries.rows import ENDED, summary_rows

UNITS = tuple(RESERVED_HOURS)
# Conditions on summary rows. A retry may also have been killed, or have failed.
OUTCOMES = {"killed": KILLED, "failed": "failed > 0", "retry": "retry"}


def count_where(condition: str, measure: str = "tasks") -> str:
    return f"coalesce(sum({measure}) FILTER (WHERE {condition}), 0)"


def sum_where(condition: str, amount: str) -> str:
    """0 where there is no such task, and null where there are some but none has the figures."""
    return (
        f"CASE WHEN bool_or({condition}) THEN sum({amount}) FILTER (WHERE {condition}) ELSE 0 END"
    )


FIGURES = {
    "tasks": "sum(tasks)",
    "succeeded": count_where("status = 'succeeded'"),
    "kills": count_where(KILLED),
    "failures": "sum(failed)",
    "retries": count_where("retry"),
    "untimed_tasks": "sum(untimed)",
    "runner_cost": "sum(runner_cost)",
}
for _unit in UNITS:
    FIGURES[f"reserved_{_unit}_hours"] = f"sum({_unit}_hours)"
    for _kind in ("measured", "used", "unused"):
        FIGURES[f"{_kind}_{_unit}_hours"] = f"sum({_unit}_hours_{_kind})"
    for _kind, _condition in OUTCOMES.items():
        FIGURES[f"{_kind}_{_unit}_hours"] = sum_where(_condition, f"{_unit}_hours")


async def query_hours(
    connection: Connection, filters: Filters, group_by: Sequence[str], limit: int | None = None
) -> list[dict[str, Any]]:
    """Rows in the order of their keys, with the keys of `group_by` and then of `FIGURES`.

    `measured` hours are the reserved hours whose use is known, and `unused` is a part of those.
    Hours are null where no task has the figures. `group_by` may also name `priced_gpu`.
    """
    parameters = Parameters()
    groups, positions = group_clauses(group_by, parameters)
    keys = ("status", "charged", "retry")
    totals = await summary_rows(connection, filters, parameters, keys, group_by)
    rows = await connection.fetch(
        f"""
        SELECT {groups} {", ".join(FIGURES.values())} FROM {totals} WHERE charged AND {ENDED}
        {f"GROUP BY {positions} ORDER BY {positions}" if positions else "HAVING count(*) > 0"}
        LIMIT {parameters.add(limit)}
        """,
        *parameters,
    )
    return named_rows(rows, group_by, list(FIGURES))


def named_rows(
    rows: Sequence[Any], group_by: Sequence[str], figures: Sequence[str]
) -> list[dict[str, Any]]:
    keys = [*group_keys(group_by), *figures]
    return [
        dict(zip(keys, (*group_values(group_by, row), *row[len(group_by) :]), strict=True))
        for row in rows
    ]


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
