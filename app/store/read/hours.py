"""Reserved and used hours by any grouping, each allocation counted once, however it ended."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from app.store.db.database import Connection
from app.store.read.expressions import RESERVED_HOURS
from app.store.read.filters import KILLED, Filters, Parameters
from app.store.read.groups import group_clauses, group_keys, group_values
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
