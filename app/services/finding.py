"""Finding runs and tasks by what people know of them, and describing them for a page."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from app.model.grant import Grant
from app.model.task import OPEN_STATUSES, STATUSES
from app.services.errors import NotFound
from app.store.advice_config import list_excluded
from app.store.db.database import Connection, Database, QueryTooSlow
from app.store.read import lists, totals
from app.store.read.filters import Filters
from app.store.read.retries import find_retries

RUNS_OFFERED = 50
VALUES_OFFERED = 1000
_VALUES_SEARCHED = 100_000
_RUNS_MATCHED = 1000
_RUNS_NAMED = 3
_RECIPES_OF_RUN = 1_000_000
_MOST_WORDS = 16
_UUID = re.compile(r"([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
# What schedulers print after a job's id: a step, a server, or the waiting tasks of an array.
_AFTER_JOB_ID = re.compile(r"_?\[[^]]*[-,%:].*|\[\].*|\..*")
# A runner's counts that do not overlap, apart from its cached tasks.
_RUNNER_COUNTS = ("succeeded", "failed", "aborted", "running", "submitted", "pending")

_Row = dict[str, Any]


async def find_runs(
    connection: Connection,
    filters: Filters,
    limit: int,
    cursor: str | None = None,
    *,
    counted: bool = False,
) -> lists.Page:
    """Each with a `title`. Snakemake gives a run no name, and a UUID for an id."""
    runs = _editable(await lists.list_runs(connection, filters, limit, cursor, counted=counted))
    for run in runs.rows:
        run["title"] = run["name"] or run["id"]
        if not run["name"] and _UUID.search(run["id"]):
            short = _UUID.sub(r"\1", run["id"])
            run["title"] = f"{run['pipeline']} {short}" if run["pipeline"] else short
    return runs


def _editable(page: lists.Page) -> lists.Page:
    return page._replace(rows=[dict(row.items()) for row in page.rows])


class RunDetails(NamedTuple):
    run: _Row
    namesakes: list[_Row]  # other users' runs with its id
    scope: dict[str, Any]  # the parameters that give its tasks on their own page
    excluded: bool
    is_live: bool
    statuses: dict[str, int]
    cached: int  # listed under other runs
    unreported: int
    recipes: list[_Row]
    listed: Filters
    tasks: lists.Page


async def run_details(
    database: Database,
    viewer: Grant,
    id: str,
    owner: str,
    narrowed: dict[str, list[str]],
    limit: int,
    cursor: str | None,
) -> RunDetails:
    """`narrowed` filters only the list of tasks."""
    async with database.reading() as connection:
        runs = (await find_runs(connection, Filters.of(viewer, {"run": [id]}), _RUNS_MATCHED)).rows
        if not runs:
            raise NotFound(
                f"The workspace {viewer.workspace} has no such run. It may belong to another "
                "workspace; if it has only just started, try again in a moment."
            )
        run = _owned_by(owner, runs)
        namesakes = [other for other in runs if other is not run]
        values = {"run": [id]} | ({"user": [run["owner"]]} if run["owner"] else {})
        not_users = [] if run["owner"] else sorted({r["owner"] for r in namesakes} - {run["user"]})
        filters = Filters.of(viewer, values, not_users=not_users)
        listed = replace(filters, values=values | narrowed)

        statuses = _in_status_order(await totals.count_statuses(connection, filters))
        recipes = await totals.use_by_recipe(connection, filters, _RECIPES_OF_RUN)
        tasks = await _described_tasks(connection, viewer, listed, limit, cursor)
        counts = run["progress"] or {}
        copies = await totals.count_cached(connection, filters) if counts.get("cached") else 0
        excluded = await list_excluded(connection, viewer.workspace)
    launched = sum(counts.get(name, 0) for name in _RUNNER_COUNTS)
    return RunDetails(
        run=run,
        namesakes=namesakes,
        scope=values | {"not_user": not_users},
        excluded=any(row.run == id for row in excluded),
        # A lost run may be heard from again, and some runners never say that a run has ended.
        is_live=run["status"] in ("running", "lost") or any(s in statuses for s in OPEN_STATUSES),
        statuses=statuses,
        cached=max(counts.get("cached", 0) - copies, 0),
        unreported=max(launched + copies - sum(statuses.values()), 0),
        recipes=recipes,
        listed=listed,
        tasks=tasks,
    )


def _owned_by(user: str | None, runs: list[_Row]) -> _Row:
    """Of the runs with one id: that user's own, or else the shared one, or else the latest."""
    return min(runs, key=lambda run: (run["owner"] != user, run["owner"] != ""))


class Search(NamedTuple):
    filters: Filters
    notes: list[str]  # how it was read, where that is not as it was typed
    choices: dict[str, list[str]]  # what the form offers


async def read_search(database: Database, viewer: Grant, typed: Filters) -> Search:
    """A value that is stored as it was typed is kept, so that a link gives exactly its tasks."""
    filters = replace(typed, values=dict(typed.values), words=[], name_words=typed.words)
    values, notes = filters.values, []
    choices: dict[str, list[str]] = {"user": [], "account": []}
    # The tasks are worth showing even where listing all users takes too long.
    with suppress(QueryTooSlow):
        async with database.reading() as connection:
            for name in choices:
                found = await lists.list_values(
                    connection, Filters.of(viewer), name, _VALUES_SEARCHED
                )
                known = [row["value"] for row in found.rows]
                choices[name] = known[:VALUES_OFFERED]
                if len(values.get(name, ())) == 1:
                    values[name] = _spellings(values[name][0], known)
    async with database.reading() as connection:
        latest = await find_runs(connection, Filters.of(viewer), RUNS_OFFERED)
        choices["run"] = list(dict.fromkeys(run["title"] for run in latest.rows))
        if len(values.get("run", ())) == 1:
            values["run"], said = await _runs_meant(connection, viewer, values["run"][0])
            notes += said
        if len(values.get("native_id", ())) == 1 and not filters.job:
            filters, said = await _with_job_meant(connection, viewer, filters)
            notes += said
    return Search(filters, notes, choices)


def _spellings(text: str, known: list[str]) -> list[str]:
    if text in known:
        return [text]
    return [value for value in known if value.casefold() == text.strip().casefold()] or [text]


async def _runs_meant(
    connection: Connection, viewer: Grant, text: str
) -> tuple[list[str], list[str]]:
    """The ids of the runs that match best, and a note that names them."""
    runs = await find_runs(connection, Filters.of(viewer, {"run": [text]}), 1)
    best = runs.rows
    if not best and (words := text.split()[:_MOST_WORDS]):
        runs = await find_runs(connection, Filters.of(viewer, words=words), _RUNS_MATCHED)
        best = [run for run in runs.rows if run["match"] == runs.rows[0]["match"]]
    titles = ", ".join(run["title"] for run in best[:_RUNS_NAMED])
    if len(best) > 1:
        which = "the latest " if len(best) == _RUNS_MATCHED else ""
        more = ", ..." if len(best) > _RUNS_NAMED else "."
        notes = [f"These are the tasks of {which}{len(best):,} runs: {titles}{more}"]
    else:
        notes = [f"These are the tasks of the run {titles}."] if best and titles != text else []
    return [run["id"] for run in best] or [text], notes


async def _with_job_meant(
    connection: Connection, viewer: Grant, filters: Filters
) -> tuple[Filters, list[str]]:
    """Take the job id as `sacct`, `squeue`, `condor_q` or `qstat` prints it."""
    values = dict(filters.values)
    text = values.pop("native_id")[0].strip()
    for job in filter(None, (text, _AFTER_JOB_ID.sub("", text))):
        if (await lists.list_tasks(connection, Filters.of(viewer, job=job), 1)).rows:
            notes = [] if job == text else [f"These are the tasks of job {job}."]
            return replace(filters, values=values, job=job), notes
    raw = text.partition(".")[0]
    if jobs := await lists.jobs_with_raw_id(connection, Filters.of(viewer), raw):
        note = f"{raw} is the raw id of job {' and '.join(jobs)}."
        return replace(filters, values=values | {"native_id": jobs}), [note]
    return filters, []


class FoundTasks(NamedTuple):
    tasks: lists.Page
    counts: dict[str, int] | None = None  # by status; None if that takes too long
    undated: int = 0


async def find_tasks(
    database: Database,
    viewer: Grant,
    filters: Filters,
    metric: str | None,
    limit: int,
    cursor: str | None,
) -> FoundTasks:
    async with database.reading() as connection:
        tasks = await _described_tasks(connection, viewer, filters, limit, cursor, metric)
    # The tasks are worth showing even where adding them all up takes too long.
    with suppress(QueryTooSlow):
        async with database.reading() as connection:
            counts = _in_status_order(await totals.count_statuses(connection, filters, metric))
            return FoundTasks(tasks, counts, await totals.count_undated(connection, filters))
    return FoundTasks(tasks)


async def task_details(database: Database, viewer: Grant, id: str) -> _Row:
    async with database.reading() as connection:
        tasks = await _described_tasks(connection, viewer, Filters.of(viewer, ids=[id]), 1)
    if not tasks.rows:
        raise NotFound(f"The workspace {viewer.workspace} has no such task.")
    task: _Row = tasks.rows[0]
    return task


async def _described_tasks(
    connection: Connection,
    viewer: Grant,
    filters: Filters,
    limit: int,
    cursor: str | None = None,
    metric: str | None = None,
) -> lists.Page:
    """Each with its `title`, `run_name`, `run_owner` and `retry`."""
    tasks = _editable(await lists.list_tasks(connection, filters, limit, cursor, metric))
    retries = await find_retries(connection, Filters.of(viewer), tasks.rows)
    runs: dict[str, list[_Row]] = {}
    if ids := sorted({task["run"] for task in tasks.rows if task["run"]}):
        found = await find_runs(connection, Filters.of(viewer, {"run": ids}), _RUNS_MATCHED)
        for run in found.rows:
            runs.setdefault(run["id"], []).append(run)
    for task in tasks.rows:
        own = runs.get(task["run"]) or [{"title": task["run"], "owner": ""}]
        run = _owned_by(task["user"], own)
        task |= {"title": task_title(task), "retry": retries.get(task["id"])}
        task |= {"run_name": run["title"], "run_owner": run["owner"]}
    return tasks


def task_title(task: Mapping[str, Any]) -> str:
    """Only some sources put the recipe in a task's name. Others give a row's number, or nothing."""
    recipe, name = task["recipe"], task["name"]
    if recipe and name and not name.startswith(recipe):
        return f"{recipe} ({name})"
    return str(name or recipe or task["id"])


def _in_status_order(counts: dict[str, int]) -> dict[str, int]:
    return {name: counts[name] for name in (*reversed(STATUSES), "unknown") if name in counts}
