"""Store batches. Writing one twice, late or out of order gives the same rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

from app.model.batch import Batch
from app.model.task import CLOCK_TOLERANCE, EARLIEST, merge
from app.store.activity import record_ingest, record_problems
from app.store.db.database import Connection
from app.store.write.duplicates import link_duplicates, lock_links_of
from app.store.write.identity import Resolved, needs_lookup, resolve
from app.store.write.rows import update_rows
from app.store.write.runs import Runs, backfill_run_fields, copy_run_fields, upsert_runs
from app.store.write.senders import apply_binding
from app.store.write.upsert import Arrival, upsert_tasks

_TICK = timedelta(microseconds=1)


class Written(NamedTuple):
    """Ids of a batch's tasks. Those in no set were already stored with the same values."""

    new: set[str]
    changed: set[str]
    refused: frozenset[str] = frozenset()  # another user's, to a token that is bound to one


async def write_batches(connection: Connection, sent: Sequence[Batch]) -> list[Written]:
    """Write in the caller's transaction. Locks go in one order: links, runs, tasks, the rest."""
    await lock_links_of(connection, sent)
    batches = [await apply_binding(connection, batch) for batch in sent]
    runs = await upsert_runs(connection, batches)

    reports: list[Arrival] = []
    undecided: defaultdict[str, list[Arrival]] = defaultdict(list)
    for batch in batches:
        for arrival in _arrivals(batch, runs):
            (undecided[batch.workspace] if needs_lookup(arrival) else reports).append(arrival)
        reports += await backfill_run_fields(connection, batch, runs)
    resolved: dict[str, Resolved] = {}
    for workspace in sorted(undecided):
        resolved[workspace] = await resolve(connection, workspace, undecided[workspace])
        reports += resolved[workspace].arrivals

    arrivals = _one_for_each_row(reports)
    is_new = await upsert_tasks(connection, arrivals) if arrivals else {}
    for workspace, result in resolved.items():
        larger = "job_peak_bytes = greatest(job_peak_bytes, $3)"
        await update_rows(connection, workspace, larger, result.job_peaks.items())
    # An import links even what it did not change, which mends what release 0.1.0 missed.
    await link_duplicates(connection, (a for a in arrivals if a.import_id or a[:2] in is_new))
    await record_problems(connection, batches)
    await record_ingest(connection, batches)

    results = []
    for whole, batch in zip(sent, batches, strict=True):
        written = Written(set(), set())
        moved = resolved[batch.workspace].moved if batch.workspace in resolved else {}
        for task in batch.tasks:
            # Of two batches with one task, the first gets the credit.
            if (
                new := is_new.pop((batch.workspace, moved.get(task.id, task.id)), None)
            ) is not None:
                (written.new if new else written.changed).add(task.id)
        if len(batch.tasks) < len(whole.tasks):
            refused = {task.id for task in whole.tasks} - {task.id for task in batch.tasks}
            written = written._replace(refused=frozenset(refused))
        results.append(written)
    return results


def _arrivals(batch: Batch, runs: Runs) -> Iterable[Arrival]:
    moment = batch.received_at
    for task in batch.tasks:
        if task.run is not None:
            copy_run_fields(task, runs[batch.workspace, task.run])
            task.user = batch.user or task.user
        # The source went by this machine's clock, which may be behind Postgres's.
        if task.clock_suspect and task.finished_at:
            task.clock_suspect = not EARLIEST <= task.finished_at <= moment + CLOCK_TOLERANCE
        yield Arrival(batch.workspace, task.id, task, moment, batch.import_id, batch.sent_by)
        moment += _TICK


def _one_for_each_row(reports: Iterable[Arrival]) -> list[Arrival]:
    """Merged, and sorted by key."""
    merged: dict[tuple[str, str], Arrival] = {}
    for arrival in reports:
        if (earlier := merged.setdefault(arrival[:2], arrival)) is not arrival:
            merged[arrival[:2]] = earlier._replace(task=merge(earlier.task, arrival.task))
    return sorted(merged.values())
