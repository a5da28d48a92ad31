"""The past tasks that advice learns from. A recommendation reads a bounded number, by index."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import func
from sqlmodel import col

from app.model import catalog, peaks
from app.model.history import (
    COLUMNS,
    KILL_WINDOW,
    LOOK_BACK,
    NUMBERS,
    OLDER_PEAKS,
    WINDOW,
    Alike,
    History,
    Labels,
    LikeJobs,
    unpack_history,
)
from app.model.recipes import ID_IN_NAME, Span, name_pattern, process_name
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

_PEAKS_TO_STEP_OVER = 200  # in each band, when looking for those of one pipeline or user
_CHUNK = 1000
_MOST_PROCESSES = 2000  # of one pipeline, among which a moved one's former names are sought
_NEWEST = "ORDER BY dated_at DESC, received_at DESC"
_MOMENT = "date_part('epoch', CASE WHEN dated_at > '-infinity' THEN dated_at ELSE received_at END)"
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
    "run": f"coalesce(hashtext(run), floor({_MOMENT} / 86400))",
    "origin": """hashtext(coalesce(pipeline, '') || '/' || coalesce(source, '') || '/'
        || coalesce("user", ''))""",
}
_NUMBERS = ", ".join(f"coalesce(({_EXPRESSIONS[name]})::float8, 'NaN')" for name in NUMBERS)
_LABELS = ", ".join(f'array_agg("{name}")' for name in Labels._fields)
_ANSWER = f"""array_send(array_agg(ARRAY[{_NUMBERS}])),
    array_agg({_EXPRESSIONS["input_format"]}), {_LABELS}"""
# Planning costs as much as reading, so each scan takes only these and the answer is made once.
_NEEDED = ", ".join(f'"{name}"' for name in task.keys() if re.search(rf"\b{name}\b", _ANSWER))  # noqa: SIM118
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

    @property
    def filters(self) -> Filters:
        given = {"pipeline": self.pipeline, "source": self.source}
        values = {key: [text] for key, text in given.items() if text}
        return Filters(self.workspace, values, only_user=self.user, only_account=self.account)


class StoredTasks:
    """The `Tasks` of app.sizing.lookup, which says what each method reads.

    `expected` are the recipes that will be asked for. A pipeline's are read in one statement,
    since planning it costs more than running it. No recipe is read twice.
    """

    def __init__(
        self, connection: Connection, selection: Selection, expected: Sequence[str] = ()
    ) -> None:
        self._connection, self._selection = connection, selection
        self._expected = sorted(set(expected)) if selection.pipeline else []
        self._found: dict[tuple[object, ...], tuple[History, Labels]] = {}
        self._processes: dict[str, list[str]] | None = None

    async def of_recipe(self, names: list[str], alike: Alike | None) -> tuple[History, Labels]:
        if len(self._expected) > 1 and not self._found:
            await self._read_expected()
        if (key := (*names, alike)) not in self._found:
            parameters = Parameters()
            recipes = [parameters.add(name) for name in names]
            named = [_is_named(name, self._selection, parameters) for name in names]
            query = self._query(recipes, named, alike, parameters)
            self._found[key] = await self._fetch(query, parameters)
        return self._found[key]

    async def _read_expected(self) -> None:
        parameters = Parameters()
        each = self._query(["wanted"], ["recipe = wanted"], None, parameters)
        wanted = f"unnest({parameters.add(self._expected)}::text[]) wanted"
        query = f"SELECT wanted, found.* FROM {wanted}, LATERAL ({each}) found"
        for name, *columns in await self._connection.fetch(query, *parameters):
            self._found[name, None] = _unpack(*columns)

    def _query(
        self, recipes: list[str], named: list[str], alike: Alike | None, parameters: Parameters
    ) -> str:
        """One ordered index scan for each name, where `= ANY` would sort all of their tasks."""
        usable = _usable(self._selection, parameters)
        workspace = f"workspace = {parameters.add(self._selection.workspace)}"
        successes = [f"{usable} AND {one} AND status = 'succeeded'" for one in named]
        parts = [_latest([f"{usable} AND {one} AND {_KILLED}" for one in named], KILL_WINDOW)]
        parts += (_older_peaks(f"{workspace} AND recipe = {one}", usable) for one in recipes)
        if alike:
            older = _latest(successes, LOOK_BACK, skip=WINDOW)
            parts.append(f"SELECT * FROM ({older}) task WHERE {_is_alike(alike, parameters)}")
        return _history_query(_latest(successes, WINDOW), *parts)

    async def of_pattern(self, pattern: str) -> tuple[History, Labels]:
        parameters = Parameters()
        jobs = f"{_usable(self._selection, parameters)} AND pipeline IS NULL"
        jobs += f" AND {NAME_PATTERN} = {parameters.add(pattern)}"
        kills = _latest([f"{jobs} AND {_KILLED}"], KILL_WINDOW)
        recent = _latest([f"{jobs} AND status = 'succeeded'"], WINDOW)
        return await self._fetch(_history_query(recent, kills), parameters)

    async def of_family(self, family: str) -> History:
        parameters = Parameters()
        condition = f"{_usable(self._selection, parameters)} AND {_COUNTED}"
        recent = _latest([f"{condition} AND family = {parameters.add(family)}"], WINDOW)
        return (await self._fetch(_history_query(recent), parameters))[0]

    async def family_of(self, recipe: str) -> str | None:
        parameters, selection = Parameters(), self._selection
        named = f"{_selected(selection, parameters)} AND {_is_named(recipe, selection, parameters)}"
        query = f"SELECT coalesce(family, recipe) FROM task WHERE {named} {_NEWEST} LIMIT 1"
        family: str | None = await self._connection.fetchval(query, *parameters)
        return family

    async def namesakes(self, process: str) -> list[str]:
        """It skips through the index task_by_pipeline from name to name."""
        workspace, pipeline = self._selection[:2]
        following = """
            SELECT recipe FROM task WHERE workspace = $1 AND pipeline = $2 AND recipe > found
            ORDER BY recipe LIMIT 1
        """
        query = f"""
            WITH RECURSIVE names (found) AS (
                SELECT '' COLLATE "C"
                UNION ALL SELECT ({following}) FROM names WHERE found IS NOT NULL
            )
            SELECT found FROM names WHERE found > '' LIMIT {_MOST_PROCESSES}
        """
        if self._processes is None:
            self._processes = defaultdict(list)
            for (name,) in await self._connection.fetch(query, workspace, pipeline):
                self._processes[process_name(name)].append(name)
        return self._processes[process]

    async def spans(self, names: list[str]) -> list[Span]:
        tasks = f"""
            SELECT {_MOMENT} AS at, run FROM task
            WHERE workspace = $1 AND pipeline = $2 AND recipe = wanted
        """
        query = f"""
            SELECT wanted, first.at, first.run, last.at, last.run FROM unnest($3::text[]) wanted,
                LATERAL ({tasks} ORDER BY dated_at, received_at LIMIT 1) first,
                LATERAL ({tasks} {_NEWEST} LIMIT 1) last
        """
        rows = await self._connection.fetch(query, *self._selection[:2], names)
        return [Span(*row) for row in rows]

    async def _fetch(self, query: str, parameters: Parameters) -> tuple[History, Labels]:
        (row,) = await self._connection.fetch(query, *parameters)
        return _unpack(*row)


def _history_query(recent: str, *others: str) -> str:
    """The numbers come as one block of doubles: as Python objects they cost as much as a fit."""
    parts = " UNION ALL ".join(f"({part})" for part in ("TABLE recent", *others))
    ordered = f"SELECT * FROM ({parts}) parts ORDER BY dated_at, received_at"
    return f"WITH recent AS ({recent}) SELECT {_ANSWER} FROM ({ordered}) task"


def _unpack(
    numbers: bytes | None, formats: list[str] | None, *labels: Any
) -> tuple[History, Labels]:
    return unpack_history(numbers or b"", formats or []), Labels(*(one or () for one in labels))


async def stream_replay(
    connection: Connection, filters: Filters, see: str, limit: int
) -> AsyncIterator[list[tuple[Any, ...]]]:
    """The latest tasks, newest first and in chunks: a backtest's `Entry`, then `COLUMNS`."""
    started = "started_at, finished_at - make_interval(secs => runtime_seconds), submitted_at"
    decided = started if see == "start" else f"submitted_at, {started}"
    columns = f"""
        recipe, family, source, pipeline, "user", run, queue, requested_memory_bytes,
        date_part('epoch', dated_at),
        CASE WHEN finished_at IS NOT NULL AND NOT clock_suspect
            THEN date_part('epoch', least(coalesce({decided}), finished_at)) END,
        {orm.sql(expressions.PRICED_GPU)}, qos,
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


def _is_alike(alike: Alike, parameters: Parameters) -> str:
    terms = [f"{_EXPRESSIONS['peak']} IS NOT NULL"]
    if alike.axes:
        terms.append(
            f"coalesce({', '.join(_EXPRESSIONS[axis] for axis in alike.axes)}) IS NOT NULL"
        )
    if alike.input_format:
        terms.append(f"input_format = {parameters.add(alike.input_format)}")
    return " AND ".join(terms)


def _latest(conditions: list[str], count: int, skip: int = 0) -> str:
    scans = [
        f"SELECT {_NEEDED}, 0 AS older FROM task WHERE {condition} {_NEWEST} LIMIT {count + skip}"
        for condition in conditions
    ]
    if len(scans) == 1 and not skip:
        return scans[0]
    found = " UNION ALL ".join(f"({scan})" for scan in scans)
    return f"SELECT * FROM ({found}) found {_NEWEST} LIMIT {count} OFFSET {skip}"


def _older_peaks(recipe: str, usable: str) -> str:
    """Walks the index task_samples from band to band, and so reads little however old they are."""
    indexed = f"{recipe} AND {_COUNTED}"

    def highest(band: str) -> str:
        return f"""
            SELECT {_NEEDED}, 1 AS older FROM (
                SELECT * FROM task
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
