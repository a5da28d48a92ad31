"""Keeping up the links between records of the same work. `app.model.links` has the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import reduce

from asyncpg import Record

from app.model.batch import Batch
from app.model.benchmarks import Timed, pair
from app.model.links import Links, job_number, link, role_of
from app.model.task import Rank, Task, merge
from app.store.db.database import Connection
from app.store.db.planner import IN_WORKSPACE
from app.store.write.rows import to_task, update_rows
from app.store.write.upsert import Arrival, upsert_tasks

# A new command is compared with at most this many others, so that a long loop is not quadratic.
_OTHER_RECORDS = 200
_SET_LINKS = ", ".join(f"{name} = ${n}" for n, name in enumerate(Links._fields, 3))
# The range takes in PBS's `number.server`. It is narrowed to the same job in Python.
# The order is there to make the planner choose the index on job ids, even in a small table.
_OF_NUMBER = f"""(
    SELECT * FROM task WHERE {IN_WORKSPACE}
        AND native_id >= job.number AND native_id < job.number || '/'
    ORDER BY native_id) same"""
_RELATED = f"""
    SELECT t.* FROM unnest($2::text[]) AS job (number),
        LATERAL (
            SELECT count(*) > 1 OR bool_or(num_nonnulls({", ".join(Links._fields)}) > 0) AS related
            FROM {_OF_NUMBER}) g,
        LATERAL (
            SELECT * FROM {_OF_NUMBER} WHERE g.related
            ORDER BY coalesce(part_of, duplicate_of) IS NOT NULL AND source = 'agent', id
            LIMIT $3) t
"""
_OF_RULE = f"{IN_WORKSPACE} AND recipe = $2"
_BENCHMARKS = f"{_OF_RULE} AND dated_at = '-infinity' AND source = 'snakemake'"


async def lock_links(connection: Connection, workspace: str, *, shared: bool = False) -> None:
    """Take this before any row lock. Of two writers of one job, the later then sees the earlier.

    Launchers cannot be duplicates of each other, so their writers share the lock.
    """
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    await connection.execute(f"SELECT {function}(3, hashtext($1))", workspace)


async def lock_links_of(connection: Connection, batches: Sequence[Batch]) -> None:
    shared: dict[str, bool] = {}
    for batch in batches:
        for task in batch.tasks:
            if role := role_of(task) or _rule_of(task):
                shared[batch.workspace] = role == "launcher" and shared.get(batch.workspace, True)
    for workspace in sorted(shared):
        await lock_links(connection, workspace, shared=shared[workspace])


async def link_duplicates(connection: Connection, written: Iterable[Arrival]) -> None:
    """Bring up to date the links of everything that relates to the tasks just written."""
    by_workspace: defaultdict[str, list[Task]] = defaultdict(list)
    for arrival in written:
        if role_of(arrival.task) or _rule_of(arrival.task):
            by_workspace[arrival.workspace].append(arrival.task)
    for workspace, tasks in sorted(by_workspace.items()):
        only_commands = all(task.source == "agent" for task in tasks)
        await _relink(connection, workspace, tasks, only_commands)
        for rule in sorted(set(filter(None, map(_rule_of, tasks)))):
            await _pair_benchmarks(connection, workspace, rule)


async def unlink(connection: Connection, workspace: str, deleted: Sequence[Record]) -> None:
    """Let work count again, and be charged again, once the record that stood for it is gone."""
    names = ("id", "source", "recipe", "name", "executor", "native_id")
    tasks = [Task(**{name: row[name] for name in names}) for row in deleted]
    await _relink(connection, workspace, tasks, False)
    gone = {task.id for task in tasks}
    for rule in sorted(
        {_rule_of(task) or "" for task in tasks if task.source != "snakemake"} - {""}
    ):
        hidden = await connection.fetch(
            f"SELECT id, duplicate_of FROM task WHERE {_BENCHMARKS}", workspace, rule
        )
        orphans = [(id,) for id, job in hidden if job in gone]
        await update_rows(connection, workspace, "duplicate_of = NULL", orphans)


async def _relink(
    connection: Connection, workspace: str, tasks: Sequence[Task], only_commands: bool
) -> None:
    numbers = {job_number(task.native_id or "") for task in tasks if role_of(task)}
    if not numbers:
        return
    limit = len(tasks) + _OTHER_RECORDS if only_commands else 2**62
    jobs: defaultdict[str, dict[str, Record]] = defaultdict(dict)
    for row in await connection.fetch(_RELATED, workspace, sorted(numbers), limit):
        if (number := job_number(row["native_id"])) in numbers:
            jobs[number][row["id"]] = row
    changes: list[tuple[object, ...]] = []
    reports: defaultdict[str, list[Task]] = defaultdict(list)
    for rows in jobs.values():
        stored = {id: Links(*(row[name] for name in Links._fields)) for id, row in rows.items()}
        linked = link(map(to_task, rows.values()), stored)
        changes += [(id, *links) for id, links in linked.links.items() if links != stored[id]]
        for report in linked.reports:
            reports[report.id].append(report)
    await update_rows(connection, workspace, _SET_LINKS, changes)
    await _merge(connection, workspace, (reduce(merge, own) for own in reports.values()))


def _rule_of(task: Task) -> str | None:
    """The rule of a Snakemake benchmark, or of a Slurm job that Snakemake submitted."""
    if task.source == "snakemake":
        return None if task.native_id else task.recipe
    is_rule = task.source == "slurm" and (task.name or "").startswith(f"rule_{task.recipe}")
    return task.recipe if is_rule else None


async def _pair_benchmarks(connection: Connection, workspace: str, rule: str) -> None:
    """The job counts: it is dated, and its peak includes what Snakemake itself takes."""
    benchmarks = await connection.fetch(
        f"""
        SELECT id, runtime_seconds, name, input_bytes FROM task WHERE {_BENCHMARKS}
            AND duplicate_of IS NULL AND native_id IS NULL AND runtime_seconds IS NOT NULL
            AND EXISTS (SELECT FROM task WHERE {_OF_RULE} AND source = 'slurm')
        """,
        workspace,
        rule,
    )
    if not benchmarks:
        return
    jobs = await connection.fetch(
        f"""
        SELECT runtime_seconds, id, name FROM task
        WHERE {_OF_RULE} AND source = 'slurm' AND status = 'succeeded' AND runtime_seconds >= 0
            AND starts_with(name, 'rule_' || $2) AND id NOT IN (
                SELECT duplicate_of FROM task WHERE {_BENCHMARKS} AND duplicate_of IS NOT NULL)
        """,
        workspace,
        rule,
    )
    timed = (Timed(row["runtime_seconds"], row["id"], row["name"]) for row in benchmarks)
    pairs = pair(rule, timed, (Timed(*row) for row in jobs))
    await update_rows(connection, workspace, "duplicate_of = $3", pairs.items())
    sizes = (
        Task(
            id=pairs[row["id"]],
            input_bytes=row["input_bytes"],
            input_basis="declared",
            rank=Rank.INFERRED,
        )
        for row in benchmarks
        if row["id"] in pairs and row["input_bytes"] is not None
    )
    await _merge(connection, workspace, sizes)


async def _merge(connection: Connection, workspace: str, reports: Iterable[Task]) -> None:
    now = datetime.now(UTC)
    if arrivals := sorted(Arrival(workspace, task.id, task, now) for task in reports):
        await upsert_tasks(connection, arrivals)
