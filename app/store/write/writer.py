"""Store batches. Writing one twice, late or out of order gives the same rows."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from app.model.batch import Batch
from app.model.task import merge
from app.store.activity import record_ingest, record_problems
from app.store.db.database import Connection
from app.store.write.duplicates import link_duplicates
from app.store.write.runs import backfill_run_fields, copy_run_fields, upsert_runs
from app.store.write.upsert import Arrival, upsert_tasks

_TICK = timedelta(microseconds=1)


class Written(NamedTuple):
    """Ids of a batch's tasks. Those in neither set were already stored with the same values."""

    new: set[str]
    changed: set[str]


async def write_batches(connection: Connection, batches: Sequence[Batch]) -> list[Written]:
    """Write inside the caller's transaction. Locks go in one order: runs, tasks, the rest."""
    runs = await upsert_runs(connection, batches)
    arrivals: dict[tuple[str, str], Arrival] = {}
    for batch in batches:
        workspace, moment = batch.workspace, batch.received_at
        for task in (*batch.tasks, *await backfill_run_fields(connection, batch, runs)):
            if task.run is not None:
                copy_run_fields(task, runs[workspace, task.run])
            key = workspace, task.id
            if (earlier := arrivals.get(key)) is None:
                arrivals[key] = Arrival(
                    workspace, task.id, task, moment, batch.import_id, batch.sent_by
                )
            else:
                arrivals[key] = earlier._replace(task=merge(earlier.task, task))
            moment += _TICK

    is_new = await upsert_tasks(connection, sorted(arrivals.values())) if arrivals else {}
    await link_duplicates(connection, [arrivals[key] for key in is_new])
    await record_problems(connection, batches)
    await record_ingest(connection, batches)

    results = []
    for batch in batches:
        written = Written(set(), set())
        for task in batch.tasks:
            # Of two batches with one task, the first gets the credit.
            if (new := is_new.pop((batch.workspace, task.id), None)) is not None:
                (written.new if new else written.changed).add(task.id)
        results.append(written)
    return results
