"""What was reserved and not used, and the findings that go with it. Hours are run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from app.model.task import MIB
from app.store.db.database import Connection
from app.store.read.filters import KILLED, Filters, Parameters, where
from app.store.read.stats import group_expression

IDLE_PERCENT = 5
CHANGE_RATIO = 1.25
_FEWEST_TASKS = 3
_CARD_HEADROOM = 1.1
_CARDS_GIB = [8, 12, 16, 24, 32, 40, 48, 80, 96, 141]

Sort = Literal["memory", "cores", "gpu"]
_UNITS = {"memory": "gib", "cores": "core", "gpu": "gpu"}

# A killed task often cannot report its run time, but its runner knows when it began and ended.
_ELAPSED = """
    CASE WHEN NOT clock_suspect AND finished_at >= started_at THEN finished_at - started_at END
"""
_HOURS = f"coalesce(runtime_seconds, extract(epoch FROM {_ELAPSED})::float8) / 3600"
_GIB = f"coalesce(allocated_memory_bytes, requested_memory_bytes) / {2**30}::float8"
_PEAK_GIB = f"peak_memory_bytes / {2**30}::float8"
# A task that reports on a GPU held one, even if it does not say that it asked.
_GPUS = "coalesce(requested_gpus, (gpu_pct IS NOT NULL OR gpu_peak_mem_used IS NOT NULL)::int)"
_SUCCEEDED = "status = 'succeeded'"
_FAILED = "status IN ('failed', 'cancelled', 'lost')"
_IDLE = f"{_GPUS} > 0 AND gpu_pct < {IDLE_PERCENT}"
_UNMEASURED_GPU = f"{_GPUS} > 0 AND gpu_pct IS NULL"


def _count(condition: str) -> str:
    return f"count(*) FILTER (WHERE {condition})"


def _hours(amount: str, condition: str = "true") -> str:
    """Null, not 0, where no task has the figures."""
    return f"sum(({amount}) * {_HOURS}) FILTER (WHERE {condition})"


def _cost(amount: str, condition: str) -> str:
    """0 where there is no such task, and null where there are some but none has the figures."""
    return f"CASE WHEN bool_or({condition}) THEN {_hours(amount, condition)} ELSE 0 END"


def _unused(reserved: str, used: str) -> str:
    known = f"{_SUCCEEDED} AND {reserved} IS NOT NULL AND {used} IS NOT NULL"
    return _hours(f"greatest({reserved} - {used}, 0)", known)


FIGURES = {
    "tasks": "count(*)",
    "reserved_gib_hours": _hours(_GIB, f"{_SUCCEEDED} AND peak_memory_bytes IS NOT NULL"),
    "unused_gib_hours": _unused(_GIB, _PEAK_GIB),
    "unmeasured_tasks": _count(f"{_SUCCEEDED} AND {_GIB} + {_PEAK_GIB} + {_HOURS} IS NULL"),
    "reserved_core_hours": _hours("requested_cpus", f"{_SUCCEEDED} AND cpu_cores IS NOT NULL"),
    "unused_core_hours": _unused("requested_cpus", "cpu_cores"),
    "reserved_gpu_hours": _cost(_GPUS, f"{_GPUS} > 0"),
    "unused_gpu_hours": _hours(f"{_GPUS} * (1 - gpu_pct / 100)", f"{_GPUS} > 0"),
    "idle_gpu_tasks": _count(_IDLE),
    "idle_gpu_hours": _cost(_GPUS, _IDLE),
    "unmeasured_gpu_tasks": _count(_UNMEASURED_GPU),
    "unmeasured_gpu_hours": _cost(_GPUS, _UNMEASURED_GPU),
    "kills": _count(KILLED),
    "killed_gib_hours": _cost(_GIB, KILLED),
    "killed_core_hours": _cost("requested_cpus", KILLED),
    "failures": _count(_FAILED),
    "failed_gib_hours": _cost(_GIB, _FAILED),
    "failed_core_hours": _cost("requested_cpus", _FAILED),
    "retries": _count("attempt > 1"),
    "retry_gib_hours": _cost(_GIB, "attempt > 1"),
    "retry_core_hours": _cost("requested_cpus", "attempt > 1"),
}


async def query_waste(
    connection: Connection,
    filters: Filters,
    group_by: Sequence[str] = ("recipe",),
    sort: Sort = "memory",
    limit: int = 100,
) -> list[dict[str, Any]]:
    """Rows with the keys of `group_by` and then of `FIGURES`, most wasteful first."""
    parameters = Parameters()
    groups = [group_expression(name, parameters) for name in group_by]
    positions = [str(n + 1) for n in range(len(groups))]
    figures = [f"{expression} AS {name}" for name, expression in FIGURES.items()]
    order = [f"{kind}_{_UNITS[sort]}_hours DESC NULLS LAST" for kind in ("unused", "reserved")]
    rows = await connection.fetch(
        f"""
        SELECT {", ".join(groups + figures)} FROM task
        WHERE {where(filters, parameters)} AND stub IS NOT TRUE
            AND status NOT IN ('pending', 'running')
        {f"GROUP BY {', '.join(positions)}" if groups else "HAVING count(*) > 0"}
        ORDER BY {", ".join([*order, "tasks DESC", *positions])}
        LIMIT {limit:d}
        """,
        *parameters,
    )
    return [dict(zip((*group_by, *FIGURES), row, strict=True)) for row in rows]


async def smaller_cards(
    connection: Connection, filters: Filters, limit: int = 100
) -> list[dict[str, Any]]:
    """Recipes whose highest GPU peak, on any card, would leave room on a smaller one."""
    parameters = Parameters()
    rows = await connection.fetch(
        f"""
        WITH held AS (
            SELECT recipe, gpu_name, gpu_mem, count(*) AS tasks, {_hours(_GPUS)} AS gpu_hours,
                max(max(gpu_peak_mem_used)) OVER (PARTITION BY recipe) AS peak
            FROM task WHERE {where(filters, parameters)} AND {_SUCCEEDED} AND stub IS NOT TRUE
                AND gpu_peak_mem_used > 0
            GROUP BY recipe, gpu_name, gpu_mem
        )
        SELECT recipe, gpu_name AS gpu_model, gpu_mem::bigint * {MIB} AS card_bytes, tasks,
            gpu_hours, peak::bigint * {MIB} AS peak_bytes,
            fit.mib::bigint * {MIB} AS smaller_card_bytes
        FROM held, LATERAL (
            SELECT min(gib * 1024) AS mib FROM unnest({parameters.add(_CARDS_GIB)}::int[]) gib
            WHERE gib * 1024 >= peak * {_CARD_HEADROOM}
        ) fit
        WHERE tasks >= {_FEWEST_TASKS} AND fit.mib * {_CARD_HEADROOM} < gpu_mem
        ORDER BY gpu_hours DESC NULLS LAST, recipe, gpu_name, gpu_mem LIMIT {limit:d}
        """,
        *parameters,
    )
    return [dict(row) for row in rows]


async def version_changes(
    connection: Connection, filters: Filters, limit: int = 100
) -> list[dict[str, Any]]:
    """Recipes whose median peak moved from one pipeline version to the next, at like sizes.

    Sizes are alike within a quarter of a doubling, 19%, so that memory in proportion to size
    cannot by itself reach `CHANGE_RATIO`.
    """
    parameters = Parameters()
    # Windows, not joins, which turn quadratic until Postgres has analysed a new workspace.
    rows = await connection.fetch(
        f"""
        WITH bins AS (
            SELECT coalesce(pipeline, '') AS pipeline, recipe, pipeline_version AS version,
                CASE WHEN input_bases IS NOT NULL THEN 'bases'
                     ELSE concat(input_basis, ' ', input_format) END AS axis,
                floor(4 * ln(coalesce(input_bases, input_bytes) + 1::float8) / ln(2)) AS bin,
                count(*) AS tasks, min(dated_at) AS dated, min(received_at) AS received,
                percentile_disc(0.5) WITHIN GROUP (ORDER BY peak_memory_bytes)::float8 AS peak
            FROM task WHERE {where(filters, parameters)} AND {_SUCCEEDED} AND stub IS NOT TRUE
                AND pipeline_version IS NOT NULL AND peak_memory_bytes IS NOT NULL
                AND input_basis IS NOT NULL AND recipe IS NOT NULL
            GROUP BY 1, 2, 3, 4, 5
        ), versions AS (
            SELECT *, min(dated) OVER own AS first_dated, min(received) OVER own AS first_received
            FROM bins WINDOW own AS (PARTITION BY pipeline, recipe, version)
        ), steps AS (
            SELECT *, dense_rank() OVER (
                PARTITION BY pipeline, recipe ORDER BY first_dated, first_received, version
            ) AS step
            FROM versions
        ), pairs AS (
            SELECT pipeline, recipe, lag(version) OVER alike AS previous, version,
                lag(peak) OVER alike AS before, peak AS after,
                least(lag(tasks) OVER alike, tasks) AS tasks, step - lag(step) OVER alike AS apart
            FROM steps WHERE bin IS NOT NULL
            WINDOW alike AS (PARTITION BY pipeline, recipe, axis, bin ORDER BY step)
        ), changes AS (
            SELECT pipeline, recipe, previous, version, sum(tasks)::bigint AS tasks,
                exp(sum(tasks * ln(before)) / sum(tasks)) AS before,
                exp(sum(tasks * ln(after)) / sum(tasks)) AS after
            FROM pairs WHERE apart = 1 GROUP BY 1, 2, 3, 4
        )
        SELECT nullif(pipeline, '') AS pipeline, recipe, previous AS from_version,
            version AS to_version, tasks, round(before)::bigint AS from_peak_bytes,
            round(after)::bigint AS to_peak_bytes, after / before AS ratio
        FROM changes
        WHERE tasks >= {_FEWEST_TASKS} AND abs(ln(after / before)) >= ln({CHANGE_RATIO})
        ORDER BY abs(after - before) DESC, 1, 2, 3 LIMIT {limit:d}
        """,
        *parameters,
    )
    return [dict(row) for row in rows]
