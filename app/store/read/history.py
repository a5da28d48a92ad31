"""The past tasks that advice learns from. A recommendation reads a bounded number, by index."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import func
from sqlmodel import col

from app.model import catalog, peaks
from app.model.history import (
    COLUMNS,
    KILL_WINDOW,
    NUMBERS,
    OLDER_PEAKS,
    WINDOW,
    History,
    Labels,
    LikeJobs,
    unpack_history,
)
from app.model.recipes import ID_IN_NAME, Span, name_pattern
from app.model.task import MIB
from app.store.db import orm
from app.store.db.database import Connection
from app.store.read import expressions
from app.store.read.expressions import (
    ADVICE_PEAK,
    COUNTED,
    NEWEST_FIRST,
    OUT_OF_MEMORY,
    RETRY_BY_NAME,
    SUCCEEDED,
    task,
)
from app.store.read.filters import Filters, select_tasks
from app.store.tables import NAME_PATTERN, ExcludedRunRow

# How far past the window to look for tasks like the question, when the window has too few.
LOOK_BACK = 2000
_PEAKS_TO_STEP_OVER = 200  # in each band, when looking for those of one pipeline or user
_CHUNK = 1000
_MOST_PROCESSES = 2000  # of one pipeline, among which a moved one's former names are sought
_NEWEST = "ORDER BY dated_at DESC, received_at DESC"
_COUNTED = orm.sql(expressions.COUNTED)
_KILLED = orm.sql(expressions.KILLED)
_STATUS = orm.sql(expressions.ADVICE_STATUS)

# By each runner's defaults, a task shorter than this is sampled twice at most. Tasks that 0.1.0
# stored have no method, so their source stands for it.
_UNDERSAMPLED = f"""
    peak_method = '{peaks.PARTIAL}' OR runtime_seconds < CASE
        WHEN peak_method NOT IN {tuple(sorted(peaks.SAMPLED))} THEN 0
        WHEN source = 'htcondor' THEN 10
        WHEN peak_method IN {peaks.SAMPLED_HWM, peaks.SAMPLED_RSS} THEN 3
        WHEN peak_method IS NOT NULL OR source = 'slurm' THEN 60
        WHEN source IN ('nextflow', 'snakemake') THEN 3 END
"""
_EXPRESSIONS = {
    "succeeded": f"({_STATUS} = 'succeeded')::int",
    "timed_out": f"({_STATUS} = 'timed_out')::int",
    "inferred": "(status_inferred AND job_status IS NULL)::int",
    "older": "older",
    "undersampled": f"coalesce({_UNDERSAMPLED}, false)::int",
    "one_node": f"""coalesce(node_count > 1
        AND (peak_method <> '{peaks.SUMMED}' OR ntasks < node_count), false)::int""",
    "page_cache": f"coalesce(peak_method IN {peaks.SCHEDULER, peaks.SUMMED}, false)::int",
    "input_format": "coalesce(input_format, '')",
    "bytes": "CASE WHEN input_basis = 'declared' THEN input_bytes END",
    "bases": "input_bases",
    "read_size": "CASE WHEN input_basis = 'read' THEN input_bytes END",
    "peak": orm.sql(expressions.ADVICE_PEAK),
    "memory_limit": orm.sql(expressions.MEMORY_LIMIT),
    "runtime": f"greatest({orm.sql(expressions.ADVICE_HELD)}, runtime_seconds)",
    "time_limit": "requested_runtime_seconds",
    "cores": "cpu_cores",
    "requested_cores": "coalesce(requested_cpus, allocated_cpus)",
    "own_memory": "coalesce(original_memory_bytes, requested_memory_bytes)",
    "own_runtime": "coalesce(original_runtime_seconds, requested_runtime_seconds)",
    "own_cores": "coalesce(original_cpus, requested_cpus)",
    "nodes": "node_count",
    "ntasks": "ntasks",
    "gpus": "requested_gpus",
    "gpu_peak": f"gpu_peak_mem_used::bigint * {MIB}",
    "gpu_card": f"gpu_mem::bigint * {MIB}",
    # The Nextflow plugin repeats a failure on advice under the same number. This orders the two.
    "attempt": "attempt - CASE WHEN source = 'nextflow' AND original_cpus > 0 THEN 0.5 ELSE 0 END",
    "work": f"""hashtext(coalesce(run, import_id, '') ||
        CASE WHEN source IN {RETRY_BY_NAME} THEN name ELSE coalesce(native_id, name) END)""",
    "run": """coalesce(hashtext(run), floor(date_part('epoch',
        CASE WHEN dated_at > '-infinity' THEN dated_at ELSE received_at END) / 86400))""",
    "origin": """hashtext(coalesce(pipeline, '') || '/' || coalesce(source, '') || '/'
        || coalesce("user", ''))""",
}
_NUMBERS = ", ".join(f"coalesce(({_EXPRESSIONS[name]})::float8, 'NaN')" for name in NUMBERS)
_ROW = f"""ARRAY[{_NUMBERS}] AS numbers, {_EXPRESSIONS["input_format"]} AS input_format,
    id, pipeline, source, "user", dated_at, received_at"""
# A job's verdict can turn a command's success into an end that says nothing about its needs.
_INFORMATIVE = task.job_status.is_(None) | task.job_status.in_(("succeeded", *catalog.KILLED))
_USABLE = orm.constant(expressions.NOT_STUB & expressions.ADVISES & _INFORMATIVE)


class Parameters(list[Any]):
    """The arguments of one statement. Users' values reach its SQL only through here."""

    def add(self, value: Any) -> str:
        self.append(value)
        return f"${len(self)}"


class Selection(NamedTuple):
    """Whose tasks to learn from. None is anyone's."""

    workspace: str
    pipeline: str | None = None
    source: str | None = None
    user: str | None = None
    account: str | None = None


async def read_recipe(
    connection: Connection,
    selection: Selection,
    names: list[str],
    older_with: tuple[Collection[str], str | None] | None = None,
) -> tuple[History, Labels]:
    """The latest successes and kills, and from before a full window the highest peaks.

    `older_with` adds older successes that have one of these size columns, and this format.
    """
    parameters = Parameters()
    usable = _usable(selection, parameters)
    workspace = parameters.add(selection.workspace)
    recipes = [f"workspace = {workspace} AND recipe = {parameters.add(name)}" for name in names]
    # One ordered index scan for each name; `= ANY` would sort all of their tasks.
    named = [f"{usable} AND {_is_named(name, selection, parameters)}" for name in names]
    successes = [f"{condition} AND status = 'succeeded'" for condition in named]
    kills = [f"{condition} AND {_KILLED}" for condition in named]
    parts = ["TABLE recent", _latest(kills, KILL_WINDOW)]
    parts += (_older_peaks(recipe, usable) for recipe in recipes)
    if older_with:
        alike = _alike(*older_with, parameters)
        parts.append(_latest(successes, LOOK_BACK, skip=WINDOW, then=alike))
    return await _fetch(connection, _latest(successes, WINDOW), parts, parameters)


async def read_pattern(
    connection: Connection, selection: Selection, pattern: str
) -> tuple[History, Labels]:
    """The latest successes and kills of one user's jobs. A pipeline's tasks are not among them."""
    parameters = Parameters()
    jobs = f"{_usable(selection, parameters)} AND pipeline IS NULL"
    jobs += f" AND {NAME_PATTERN} = {parameters.add(pattern)}"
    parts = ["TABLE recent", _latest([f"{jobs} AND {_KILLED}"], KILL_WINDOW)]
    recent = _latest([f"{jobs} AND status = 'succeeded'"], WINDOW)
    return await _fetch(connection, recent, parts, parameters)


async def list_processes(connection: Connection, workspace: str, pipeline: str) -> list[str]:
    """A pipeline's recipes. It skips through the index task_by_pipeline from name to name."""
    following = """
        SELECT recipe FROM task WHERE workspace = $1 AND pipeline = $2 AND recipe > found
        ORDER BY recipe LIMIT 1
    """
    rows = await connection.fetch(
        f"""
        WITH RECURSIVE names (found) AS (
            SELECT '' COLLATE "C" UNION ALL SELECT ({following}) FROM names WHERE found IS NOT NULL
        )
        SELECT found FROM names WHERE found > '' LIMIT {_MOST_PROCESSES}
        """,
        workspace,
        pipeline,
    )
    return [row["found"] for row in rows]


async def read_spans(
    connection: Connection, workspace: str, pipeline: str, names: list[str]
) -> list[Span]:
    """When each of these recipes of a pipeline was in use. Those with no task are left out."""
    tasks = """
        SELECT dated_at, received_at, run FROM task
        WHERE workspace = $1 AND pipeline = $2 AND recipe = wanted
    """
    rows = await connection.fetch(
        f"""
        SELECT wanted AS name, first.run AS first_run, last.run AS last_run,
            CASE WHEN isfinite(first.dated_at) THEN first.dated_at ELSE first.received_at END
                AS first_at,
            CASE WHEN isfinite(last.dated_at) THEN last.dated_at ELSE last.received_at END
                AS last_at
        FROM unnest($3::text[]) wanted,
            LATERAL ({tasks} ORDER BY dated_at, received_at LIMIT 1) first,
            LATERAL ({tasks} {_NEWEST} LIMIT 1) last
        """,
        workspace,
        pipeline,
        names,
    )
    return [Span(**row) for row in rows]


async def read_family(connection: Connection, selection: Selection, family: str) -> History:
    parameters = Parameters()
    condition = f"{_usable(selection, parameters)} AND {_COUNTED}"
    recent = _latest([f"{condition} AND family = {parameters.add(family)}"], WINDOW)
    return (await _fetch(connection, recent, ["TABLE recent"], parameters))[0]


async def stored_family(connection: Connection, selection: Selection, recipe: str) -> str | None:
    """That of the recipe's latest task, if it has any. A source may know more than a name shows."""
    parameters = Parameters()
    named = f"{_selected(selection, parameters)} AND {_is_named(recipe, selection, parameters)}"
    family: str | None = await connection.fetchval(
        f"SELECT coalesce(family, recipe) FROM task WHERE {named} {_NEWEST} LIMIT 1", *parameters
    )
    return family


async def stream_replay(
    connection: Connection, filters: Filters, see: str, limit: int
) -> AsyncIterator[list[tuple[Any, ...]]]:
    """The latest tasks, newest first and in chunks: a backtest's `Entry`, then `COLUMNS`."""
    started = "started_at, finished_at - make_interval(secs => runtime_seconds), submitted_at"
    decided = started if see == "start" else f"submitted_at, {started}"
    columns = f"""
        recipe, family, source, pipeline, "user", queue, requested_memory_bytes,
        date_part('epoch', dated_at),
        CASE WHEN finished_at IS NOT NULL AND NOT clock_suspect
            THEN date_part('epoch', least(coalesce({decided}), finished_at)) END,
        {", ".join((_EXPRESSIONS | {"older": "0"})[name] for name in COLUMNS)}
    """
    excluded = sa.select(col(ExcludedRunRow.run)).filter_by(workspace=filters.workspace)
    query = select_tasks(filters, sa.literal_column(columns)).where(
        task.recipe.is_not(None),
        expressions.SUCCEEDED | expressions.KILLED,
        _USABLE,
        task.run.is_(None) | task.run.not_in(excluded),
    )
    cursor = await connection.cursor(*orm.arguments(query.order_by(*NEWEST_FIRST).limit(limit)))
    while rows := await cursor.fetch(_CHUNK):
        yield [tuple(row) for row in rows]


def _selected(selection: Selection, parameters: Parameters) -> str:
    given = {name: value for name, value in selection._asdict().items() if value is not None}
    return " AND ".join(f'"{name}" = {parameters.add(value)}' for name, value in given.items())


def _usable(selection: Selection, parameters: Parameters) -> str:
    workspace = parameters.add(selection.workspace)
    excluded = f"SELECT run FROM excluded_run WHERE workspace = {workspace}"
    not_excluded = f"(run IS NULL OR run NOT IN ({excluded}))"
    return f"{_selected(selection, parameters)} AND {orm.sql(_USABLE)} AND {not_excluded}"


def _is_named(name: str, selection: Selection, parameters: Parameters) -> str:
    """Strangers may have run `job.sh` a million times. The index task_by_user steps over none."""
    value = parameters.add(name)
    if selection.user is None or name_pattern(name) != name:
        return f"recipe = {value}"
    # In another collation, the name's equality cannot lead the planner to task_by_recipe.
    return f'{NAME_PATTERN} = {value} AND recipe = {value}::text COLLATE "POSIX"'


def _alike(axes: Collection[str], input_format: str | None, parameters: Parameters) -> str:
    def value(column: str) -> str:
        return f"numbers[{NUMBERS.index(column) + 1}] <> 'NaN'"

    terms = [value("peak")]
    if axes:
        terms.append(f"({' OR '.join(map(value, axes))})")
    if input_format:
        terms.append(f"input_format = {parameters.add(input_format)}")
    return " AND ".join(terms)


def _latest(conditions: list[str], count: int, skip: int = 0, then: str = "true") -> str:
    scans = " UNION ALL ".join(
        f"(SELECT {_ROW} FROM task, (SELECT 0 AS older) flag WHERE {condition} "
        f"{_NEWEST} LIMIT {count + skip})"
        for condition in conditions
    )
    latest = f"SELECT * FROM ({scans}) found {_NEWEST} LIMIT {count} OFFSET {skip}"
    return f"SELECT * FROM ({latest}) latest WHERE {then}"


def _older_peaks(recipe: str, usable: str) -> str:
    """Walks the index task_samples from band to band, and so reads little however old they are."""
    indexed = f"{recipe} AND {_COUNTED}"

    def highest(band: str) -> str:
        return f"""
            SELECT {_ROW} FROM (
                SELECT *, 1 AS older FROM task
                WHERE {indexed} AND input_band {band} AND peak_memory_bytes IS NOT NULL
                ORDER BY input_band DESC, peak_memory_bytes DESC LIMIT {_PEAKS_TO_STEP_OVER}
            ) task WHERE status = 'succeeded' AND {usable} LIMIT {OLDER_PEAKS}
        """

    return f"""
        WITH RECURSIVE bands (band) AS (
            SELECT (-2)::smallint UNION ALL SELECT (
                SELECT input_band FROM task WHERE {indexed} AND input_band > band
                ORDER BY input_band LIMIT 1
            ) FROM bands WHERE band IS NOT NULL
        )
        SELECT * FROM (
            SELECT peaks.* FROM bands, LATERAL ({highest("= band")}) peaks
            UNION ALL ({highest("IS NULL")})
        ) peaks
        WHERE (SELECT count(*) FROM recent) = {WINDOW} AND (dated_at, received_at) < (
            SELECT dated_at, received_at FROM recent ORDER BY dated_at, received_at LIMIT 1
        )
    """


async def _fetch(
    connection: Connection, recent: str, parts: list[str], parameters: Parameters
) -> tuple[History, Labels]:
    """The numbers come as one block of doubles: as Python objects they cost as much as a fit."""
    ((numbers, formats, *labels),) = await connection.fetch(
        f"""
        WITH recent AS ({recent})
        SELECT array_send(array_agg(numbers)), array_agg(input_format),
            array_agg(id), array_agg(pipeline), array_agg(source), array_agg("user")
        FROM (
            SELECT * FROM (({") UNION ALL (".join(parts)})) parts ORDER BY dated_at, received_at
        ) ordered
        """,
        *parameters,
    )
    return unpack_history(numbers or b"", formats or []), Labels(*(one or () for one in labels))


async def busiest_like_jobs(
    connection: Connection, workspace: str, since: datetime, limit: int
) -> list[LikeJobs]:
    """Work that no runner submitted and that used less than it asked for.

    Work whose latest job was killed for memory is left out, so that the next has its own request.
    """
    pattern = func.regexp_replace(task.recipe, ID_IN_NAME, "#", "g").label("pattern")
    jobs, peak = func.count().filter(SUCCEEDED), func.max(ADVICE_PEAK).filter(SUCCEEDED)
    own = func.max(func.coalesce(task.original_memory_bytes, task.requested_memory_bytes))
    cpus = func.max(func.coalesce(task.original_cpus, task.requested_cpus, task.allocated_cpus, 1))
    last_kill = func.max(task.dated_at).filter(OUT_OF_MEMORY)
    last_start = func.max(func.coalesce(task.submitted_at, task.dated_at)).filter(SUCCEEDED)
    filters = Filters(workspace, {"executor": ["slurm"]}, since=since)
    rows = await orm.execute(
        connection,
        select_tasks(filters, task.user, pattern, jobs, peak, own, sa.cast(cpus, sa.Integer))
        .where(COUNTED, task.run.is_(None), task.user.is_not(None), task.recipe.is_not(None))
        .group_by(task.user, sa.column("pattern"))
        .having(peak < own, last_kill.is_(None) | (last_kill < last_start))
        .order_by(jobs.desc(), task.user, sa.column("pattern"))
        .limit(limit),
    )
    return [LikeJobs(*row) for row in rows]
