"""The past tasks that advice learns from. A recommendation reads a bounded number, by index."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection
from typing import Any

from app.model.history import COLUMNS, KILL_WINDOW, NUMBERS, WINDOW, History, unpack_history
from app.model.task import MIB
from app.store.db.database import Connection
from app.store.read.filters import COUNTED, KILLED, Filters, Parameters, where

# How far past the window to look for tasks like the question, when the window has too few.
LOOK_BACK = 2000
_CHUNK = 1000

_DECLARED = "input_basis = 'declared'"
_EXPRESSIONS = {
    "succeeded": "(status = 'succeeded')::int",
    "timed_out": "(status = 'timed_out')::int",
    "inferred": "status_inferred::int",
    "input_format": "coalesce(input_format, '')",
    "bytes": f"CASE WHEN {_DECLARED} THEN input_bytes END",
    "bases": "input_bases",
    "read_size": "CASE WHEN input_basis = 'read' THEN input_bytes END",
    "peak": "peak_memory_bytes",
    "memory_limit": "greatest(requested_memory_bytes, allocated_memory_bytes)",
    "runtime": "runtime_seconds",
    "time_limit": "requested_runtime_seconds",
    "cores": "cpu_cores",
    "gpus": "requested_gpus",
    "gpu_peak": f"gpu_peak_mem_used::bigint * {MIB}",
    "gpu_card": f"gpu_mem::bigint * {MIB}",
    # Nextflow gives each attempt a new job and keeps the name; schedulers keep the job.
    "work": """hashtext(coalesce(run, import_id, '') ||
        CASE WHEN source = 'nextflow' THEN name ELSE coalesce(native_id, name) END)""",
    "attempt": "attempt",
}
_SELECTED = ", ".join(f"{_EXPRESSIONS[name]} AS {name}" for name in COLUMNS)
_PACKED = " || ".join(f"float8send(coalesce({name}::float8, 'NaN'))" for name in NUMBERS)


async def stream_replay(
    connection: Connection, filters: Filters, see: str, limit: int
) -> AsyncIterator[list[tuple[Any, ...]]]:
    """The latest tasks, newest first and in chunks, as `app.sizing.backtest.replay` takes them."""
    parameters = Parameters()
    started = "started_at, finished_at - make_interval(secs => runtime_seconds), submitted_at"
    decided = started if see == "start" else f"submitted_at, {started}"
    cursor = await connection.cursor(
        f"""
        SELECT recipe, family, requested_memory_bytes, extract(epoch FROM dated_at)::float8,
            CASE WHEN finished_at IS NOT NULL AND NOT clock_suspect
                THEN extract(epoch FROM least(coalesce({decided}), finished_at))::float8 END,
            {_SELECTED}
        FROM task WHERE {where(filters, parameters)} AND recipe IS NOT NULL
            AND {_usable(filters.workspace, None, parameters)}
            AND (status = 'succeeded' OR {KILLED})
        ORDER BY dated_at DESC, received_at DESC LIMIT {limit:d}
        """,
        *parameters,
    )
    while rows := await cursor.fetch(_CHUNK):
        yield [tuple(row) for row in rows]


async def read_recipe(
    connection: Connection,
    workspace: str,
    pipeline: str | None,
    names: list[str],
    older_with: tuple[Collection[str], str | None] | None = None,
) -> History:
    """`older_with` adds older successes that have one of these size columns, and this format."""
    parameters = Parameters()
    usable = _usable(workspace, pipeline, parameters)
    # One ordered index scan for each name; `= ANY` would sort all of their tasks.
    mine = [f"{usable} AND recipe = {parameters.add(name)}" for name in names]
    successes = [f"{one} AND status = 'succeeded'" for one in mine]
    parts = [_latest(successes, WINDOW), _latest([f"{m} AND {KILLED}" for m in mine], KILL_WINDOW)]
    if older_with:
        older = _latest(successes, LOOK_BACK, skip=WINDOW)
        parts.append(f"SELECT * FROM ({older}) older WHERE {_alike(*older_with, parameters)}")
    return await _fetch(connection, parts, parameters)


async def read_family(
    connection: Connection, workspace: str, pipeline: str | None, family: str
) -> History:
    parameters = Parameters()
    condition = f"{_usable(workspace, pipeline, parameters)} AND {COUNTED}"
    part = _latest([f"{condition} AND family = {parameters.add(family)}"], WINDOW)
    return await _fetch(connection, [part], parameters)


async def stored_family(connection: Connection, workspace: str, recipe: str) -> str | None:
    """A source may know a family that the recipe's name does not show."""
    family: str | None = await connection.fetchval(
        """
        SELECT family FROM task WHERE workspace = $1 AND recipe = $2
        ORDER BY dated_at DESC, received_at DESC LIMIT 1
        """,
        workspace,
        recipe,
    )
    return family


def _usable(workspace: str, pipeline: str | None, parameters: Parameters) -> str:
    mine = f"workspace = {parameters.add(workspace)}"
    return f"""
        {mine} AND stub IS NOT TRUE AND duplicate_of IS NULL
        AND (run IS NULL OR run NOT IN (SELECT run FROM excluded_run WHERE {mine}))
        {f"AND pipeline = {parameters.add(pipeline)}" if pipeline else ""}
    """


def _alike(axes: Collection[str], input_format: str | None, parameters: Parameters) -> str:
    terms = ["peak IS NOT NULL"]
    if axes:
        terms.append(f"coalesce({', '.join(axes)}) IS NOT NULL")
    if input_format:
        terms.append(f"input_format = {parameters.add(input_format)}")
    return " AND ".join(terms)


def _latest(conditions: list[str], count: int, skip: int = 0) -> str:
    newest = "ORDER BY dated_at DESC, received_at DESC"
    scans = " UNION ALL ".join(
        f"(SELECT {_SELECTED}, dated_at, received_at FROM task WHERE {condition} "
        f"{newest} LIMIT {count + skip})"
        for condition in conditions
    )
    return f"SELECT * FROM ({scans}) found {newest} LIMIT {count} OFFSET {skip}"


async def _fetch(connection: Connection, parts: list[str], parameters: Parameters) -> History:
    """The numbers come as one block of doubles: as Python objects they cost as much as a fit."""
    ((numbers, formats),) = await connection.fetch(
        f"""
        SELECT string_agg({_PACKED}, ''), array_agg(input_format) FROM (
            SELECT * FROM (({") UNION ALL (".join(parts)})) parts ORDER BY dated_at, received_at
        ) ordered
        """,
        *parameters,
    )
    return unpack_history(numbers or b"", formats or [])
