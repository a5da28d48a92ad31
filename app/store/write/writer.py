"""Store batches. Writing one twice, late or out of order gives the same rows.

A task that can relate to no other is merged straight into its row. Every other report is kept,
and its task is derived.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

import msgspec
from asyncpg import Record
from msgspec.structs import replace

from app.model import links
from app.model.batch import Batch, Problem
from app.model.reports import (
    JOB_PREFIXES,
    NOT_YOURS,
    TOO_MANY_REPORTS,
    Report,
    add,
    bind,
    key_of,
    sender_of,
)
from app.model.runs import Runs, with_run
from app.model.task import CLOCK_TOLERANCE, EARLIEST, Task, merge
from app.store.activity import record_ingest, record_problems
from app.store.db.database import Connection
from app.store.write import runs
from app.store.write.benchmarks import pair_benchmarks
from app.store.write.reports import Entry, lock_reports, revise
from app.store.write.rows import fetch_rows
from app.store.write.upsert import MERGEABLE, upsert_tasks
from app.support.version import VERSION

_TICK = timedelta(microseconds=1)


class LockNeeded(Exception):
    """Some tasks turned out to be derived ones. Roll back, and write again with `lock`."""


class Written(msgspec.Struct):
    """What became of a batch's tasks, by the ids of their rows."""

    tasks: set[str] = set()
    new: set[str] = set()
    changed: set[str] = set()
    refused: dict[str, str] = {}  # why, by the id as sent
    problems: list[Problem] = []


Filed = list[tuple[Report, Written]]


async def write_batches(
    connection: Connection, batches: Sequence[Batch], *, lock: bool = False
) -> list[Written]:
    """Write in the caller's transaction. Locks go in one order: reports, runs, tasks, the rest."""
    results = [Written() for _ in batches]
    kept: defaultdict[str, Filed] = defaultdict(list)
    direct: defaultdict[str, Filed] = defaultdict(list)
    for batch, written in zip(batches, results, strict=True):
        for report in _reports(batch, written.problems):
            (kept if _is_kept(report) else direct)[batch.workspace].append((report, written))
    workspaces = sorted({batch.workspace for batch in batches})
    for workspace in workspaces:
        if lock or kept[workspace]:
            await lock_reports(connection, workspace)
    known = await runs.upsert_runs(connection, batches)

    problems: list[Batch] = []
    for workspace in workspaces:
        own = [batch for batch in batches if batch.workspace == workspace]
        missed = await _merge(connection, workspace, direct[workspace], known[workspace])
        stale = await runs.stale_tasks(connection, own, known[workspace])
        if not (kept[workspace] or missed or stale):
            continue
        if not kept[workspace] and not await lock_reports(connection, workspace, wait=False):
            raise LockNeeded
        refusals = await file_reports(connection, workspace, kept[workspace] + missed, stale)
        problems.append(replace(own[0], problems=refusals))
    for batch, written in zip(batches, results, strict=True):
        # An import lists its own problems.
        found = [] if batch.import_id else written.problems
        problems.append(replace(batch, problems=[*found, *batch.problems]))
    await record_problems(connection, problems)
    await record_ingest(connection, batches)
    return results


async def file_reports(
    connection: Connection,
    workspace: str,
    filed: Filed,
    others: Iterable[str] = (),
    outdated: Iterable[str] = (),
) -> list[Problem]:
    """Keep reports, and derive their tasks and some others. Returns refusals of earlier reports.

    Under the `outdated` ids, what was rebuilt from events before is withdrawn.
    """
    by_key: defaultdict[str, Filed] = defaultdict(list)
    for pair in filed:
        by_key[key_of(pair[0].task.id)].append(pair)
    withdrawn, full = set(outdated), set[int]()

    def change(key: str, reports: list[Report], known: Runs) -> list[Report]:
        if key in withdrawn:
            for new, _ in by_key.get(key, ()):
                new.received_at = min(r.received_at for r in (new, *reports) if r.imports)
            reports = [r for r in reports if not _is_rebuilt(r, bool(by_key.get(key)))]
        full.update(id(new) for new, _ in by_key.get(key, ()) if not add(reports, new))
        return reports

    arriving: dict[str, Sequence[Task]] = dict.fromkeys(map(key_of, (*others, *withdrawn)), ())
    arriving |= {key: [report.task for report, _ in own] for key, own in by_key.items()}
    entries = await revise(connection, workspace, arriving, change)
    await pair_benchmarks(connection, workspace, entries)
    refusals = []
    for key, own in by_key.items():
        entry = entries[key]
        for report, written in own:
            cause = TOO_MANY_REPORTS if id(report) in full else _credit(entry, report, written)
            if cause:
                written.refused[report.task.id] = cause
                written.problems.append(Problem("id", cause, "refused", task=report.task.id))
        if len(entry.reports) > 1:
            heard = {report.sender for report, _ in own}
            heard.update(report.sender for row in entry.rows for report in row.reports)
            unheard = (report.task.id for report in entry.reports if report.sender not in heard)
            refusals += [Problem("id", NOT_YOURS, "refused", task=id) for id in unheard]
    return refusals


async def continue_backfill(
    connection: Connection, waiting: Record, cursor: runs.Cursor
) -> runs.Cursor | None:
    """Pass a run's facts to some of its tasks, and return where the next step begins."""
    workspace = waiting["workspace"]
    await lock_reports(connection, workspace)
    stale, following = await runs.next_stale_tasks(connection, waiting, cursor)
    await file_reports(connection, workspace, [], stale)
    return following


def _reports(batch: Batch, problems: list[Problem]) -> Iterator[Report]:
    sender, moment = sender_of(batch), batch.received_at
    imports, release = ((batch.import_id,), VERSION) if batch.import_id else ((), None)
    for task in batch.tasks:
        # The source went by this machine's clock, which may be behind Postgres's.
        if task.clock_suspect and task.finished_at:
            task.clock_suspect = not EARLIEST <= task.finished_at <= moment + CLOCK_TOLERANCE
        yield Report(bind(task, sender, problems), sender, moment, imports, batch.file, release)
        moment += _TICK


def _is_kept(report: Report) -> bool:
    task = report.task
    if report.imports or report.sender.user or task.interim_at:
        return True
    # These runners give each attempt an id of its own.
    is_retry = task.attempt not in (None, 1) and not task.id.startswith(("nextflow:", "snakemake:"))
    names_job = task.id.startswith(JOB_PREFIXES) or links.role_of(task) is not None
    return is_retry or names_job or key_of(task.id) != task.id


def _is_rebuilt(report: Report, is_built_again: bool) -> bool:
    """A row from before reports were kept stays while its attempt does, for what others added."""
    was_row = report.kind == "row" and report.task.source == "htcondor"
    return report.kind == "events" or (was_row and not is_built_again)


def _credit(entry: Entry, report: Report, written: Written) -> str | None:
    """Count the row that a report went into, or say why there is none."""
    if entry.is_crowded:
        return links.TOO_MANY_RELATED
    rows = entry.rows
    if len(entry.reports) > 1:
        rows = [row for row in rows if any(_is_like(report, other) for other in row.reports)]
    if not rows:
        return NOT_YOURS
    written.tasks.add(id := rows[0].task.id)
    if id in entry.written and id not in written.new:
        grew = len(entry.rows) > len(entry.stored)
        (written.new if grew and id not in entry.stored else written.changed).add(id)
    return None


def _is_like(a: Report, b: Report) -> bool:
    return a is b or (a.sender == b.sender and _names(a.task) == _names(b.task))


def _names(task: Task) -> tuple[object, ...]:
    return task.id, task.source, task.attempt, task.id.startswith("row:") and task.recipe


async def _merge(connection: Connection, workspace: str, filed: Filed, known: Runs) -> Filed:
    """Merge reports into their rows. Returns those whose rows must be derived instead."""
    merged: dict[str, Report] = {}
    for report, _ in filed:
        task = report.task
        if task.run and (run := known.get((task.run, ""))):
            task = with_run(task, run)
        if earlier := merged.get(task.id):
            earlier.task = merge(earlier.task, task)
        else:
            merged[task.id] = replace(report, task=task)
    is_new = await upsert_tasks(connection, workspace, [merged[id] for id in sorted(merged)])
    unchanged = await fetch_rows(connection, workspace, merged.keys() - is_new, f"id, {MERGEABLE}")
    missed = {id for id, is_mergeable in unchanged.values() if not is_mergeable}
    for report, written in filed:
        written.tasks.add(id := report.task.id)
        if id in is_new:  # of two batches with one task, the first gets the credit
            (written.new if is_new.pop(id) else written.changed).add(id)
    return [pair for pair in filed if pair[0].task.id in missed]
