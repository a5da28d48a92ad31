"""Importing a file: save the upload, parse it, and store it in short transactions."""

from __future__ import annotations

import asyncio
import tempfile
from array import array
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import numpy as np

from app.model.batch import Batch
from app.model.imports import Report
from app.services import htcondor_jobs
from app.services.import_worker import read_upload
from app.settings import Settings
from app.sources.common.decoding import BadInput, TooLarge
from app.sources.common.options import UNNAMED, Options, assumed, skipped
from app.sources.htcondor.events import Located
from app.sources.registry import Chunk
from app.store.db.database import Connection, Database, DatabaseAway
from app.store.db.retry import transact
from app.store.import_log import new_import_id, save_report
from app.store.write.duplicates import link_duplicates
from app.store.write.job_events import JobId, lock_events
from app.store.write.upsert import Arrival
from app.store.write.writer import Written, write_batches

T = TypeVar("T")

MAX_UNRESOLVED = 200_000  # MLDAG runs, and events with no cluster, in one file

_LARGE_BYTES = 2**20
_JOBS_AT_ONCE = 250
_NO_NAME = assumed(None, f"work with no name has the recipe `{UNNAMED}`; set recipe")


class NoRoom(Exception):
    """The upload cannot be saved to disk."""


class Imports:
    """Runs one large and one small import at a time, since each holds a database connection."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._large, self._small = asyncio.Lock(), asyncio.Lock()

    async def run(
        self, body: AsyncIterator[bytes], options: Options, *, dry_run: bool
    ) -> AsyncGenerator[Report, None]:
        """Yield the report as it grows. What was stored before a failure stays until undone."""
        if not self._database.up:
            raise DatabaseAway("Postgres is not answering")
        # The file has no name on disk, so nothing of it outlives the request.
        with tempfile.TemporaryFile(dir=self._settings.data_dir, buffering=0) as file:
            try:
                async for block in body:
                    await asyncio.to_thread(file.write, block)
            except OSError:
                raise NoRoom from None
            chunks = read_upload(file, options, self._settings.max_import_bytes)
            reports = _store(self._database, chunks, options, dry_run=dry_run)
            lock = self._large if file.tell() > _LARGE_BYTES else self._small
            async with lock, aclosing(chunks), aclosing(reports):
                async for report in reports:
                    yield report


async def _store(
    database: Database, chunks: AsyncIterator[Chunk], options: Options, *, dry_run: bool
) -> AsyncGenerator[Report, None]:
    chunk: Chunk | None = await anext(chunks)
    assert chunk is not None
    id = None if dry_run else new_import_id()
    report = Report(id=id, dry_run=dry_run, format=chunk.format, filename=options.filename)
    async with AsyncExitStack() as stack:
        dry_run_connection = None
        if dry_run:
            dry_run_connection = await stack.enter_async_context(database.bulk())
            await dry_run_connection.execute("SAVEPOINT dry_run")
        importer = _Importer(database, options.workspace, report, dry_run_connection)
        await importer.save()
        try:
            while chunk is not None:
                await importer.take(chunk)
                yield report
                chunk = await anext(chunks, None)
            async for _ in importer.rebuild():
                yield report
        except BaseException as error:
            report.state = "failed"
            report.message = str(error) if isinstance(error, BadInput) else "It was interrupted."
            with suppress(DatabaseAway):
                await asyncio.shield(importer.save())
            raise
        if dry_run_connection:
            await dry_run_connection.execute("ROLLBACK TO dry_run")
    report.state, report.progress = "finished", 1
    await importer.save()
    yield report


class _Importer:
    def __init__(
        self,
        database: Database,
        workspace: str,
        report: Report,
        dry_run_connection: Connection | None,
    ) -> None:
        self._database, self._workspace, self._report = database, workspace, report
        self._dry_run = dry_run_connection
        self._id = report.id or "dry-run"
        self._source = ""
        self._moment = datetime.now(UTC)
        self._jobs = array("q")  # cluster and proc in one number
        self._runs: set[str] = set()
        self._unresolved: dict[str, int] = {}  # the line of each event that names no cluster

    async def save(self) -> None:
        if self._report.id:
            await transact(self._database, lambda c: save_report(c, self._workspace, self._report))

    async def take(self, chunk: Chunk) -> None:
        self._source = chunk.source
        for problem in chunk.notes:
            self._report.add(problem)
        if chunk.tasks or chunk.runs:
            batch = self._batch()
            batch.tasks, batch.runs = chunk.tasks, chunk.runs
            self._count(batch, await self._step(lambda c: _write(c, batch), keep=False))
        if chunk.events:
            await self._add_events(chunk.events)
        self._report.progress = chunk.share_read / (2 if self._jobs or self._runs else 1)

    async def _add_events(self, found: Sequence[Located]) -> None:
        new = [located.event for located in found]
        self._add_jobs({(e.cluster, e.proc) for e in new if e.cluster is not None})
        self._runs.update(event.run for event in new if event.run)
        for located in found:
            if located.event.cluster is None:
                self._unresolved.setdefault(htcondor_jobs.event_id(located.event), located.line)
        if len(self._runs) + len(self._unresolved) > MAX_UNRESOLVED:
            raise TooLarge(
                f"The file has more than the limit of {MAX_UNRESOLVED} runs and events without a "
                "cluster_id. Split it."
            )
        await self._step(
            lambda c: htcondor_jobs.add_events(c, self._workspace, self._id, new), keep=True
        )

    async def rebuild(self) -> AsyncIterator[None]:
        """Rebuild jobs after all events are stored, so that each job is counted once."""
        for run in sorted(self._runs):
            await self._assign_clusters(run)
            yield
        # Not np.unique, whose hashing would hold the event loop for most of a second.
        packed = await asyncio.to_thread(np.sort, np.frombuffer(self._jobs, dtype=np.int64))
        packed = packed[np.diff(packed, prepend=-1) != 0]
        for start in range(0, len(packed), _JOBS_AT_ONCE):
            numbers = packed[start : start + _JOBS_AT_ONCE].tolist()
            await self._rebuild([divmod(number, 2**32) for number in numbers])
            self._report.progress = 0.5 + start / len(packed) / 2
            yield

    async def _assign_clusters(self, run: str) -> None:
        async def work(connection: Connection) -> list[htcondor_jobs.Assignment] | None:
            await self._lock(connection)
            return await htcondor_jobs.assign_clusters(connection, self._workspace, run)

        if (assignments := await self._step(work, keep=True)) is None:
            cause = f"a run has more than the limit of {htcondor_jobs.MAX_RUN_EVENTS} events"
            self._report.add(skipped(None, cause))
        for assignment in assignments or ():
            line = self._unresolved.get(assignment.id)
            if line or assignment.now != assignment.before:
                self._add_jobs(assignment.jobs)
            if isinstance(assignment.now, int):
                news = bool(line) or assignment.before is None
                self._report.enriched += news and assignment.kind == "assigned"
            elif line:
                what = "job.assigned" if assignment.kind == "assigned" else "a job's result"
                self._report.add(skipped(line, f"{what} has no cluster_id and {assignment.now}"))

    async def _rebuild(self, jobs: list[JobId]) -> None:
        batch = self._batch()

        async def work(connection: Connection) -> tuple[Written, list[JobId]]:
            await self._lock(connection)
            rebuilt = await htcondor_jobs.rebuild_jobs(connection, self._workspace, jobs)
            batch.tasks = [task for tasks in rebuilt.tasks.values() for task in tasks]
            written = await _write(connection, batch)
            written.new.difference_update(rebuilt.revised)
            written.changed.update(rebuilt.revised)
            return written, rebuilt.too_long

        written, too_long = await self._step(work, keep=False)
        self._count(batch, written)
        for cluster, proc in too_long:
            cause = f"job {cluster}.{proc} has more than {htcondor_jobs.MAX_JOB_EVENTS} events"
            self._report.add(skipped(None, cause))

    async def _step(self, work: Callable[[Connection], Awaitable[T]], *, keep: bool) -> T:
        """A dry run rolls tasks back at once, so that no runner waits for their locks."""
        await self._database.wait_for_idle()
        if self._dry_run is None:
            return await transact(self._database, work)
        await self._dry_run.execute("SAVEPOINT step")
        result = await work(self._dry_run)
        await self._dry_run.execute("RELEASE step" if keep else "ROLLBACK TO step; RELEASE step")
        return result

    async def _lock(self, connection: Connection) -> None:
        if self._dry_run is None:
            await lock_events(connection, self._workspace)

    def _add_jobs(self, jobs: Iterable[JobId]) -> None:
        self._jobs.extend(cluster * 2**32 + proc for cluster, proc in jobs)

    def _batch(self) -> Batch:
        self._moment = max(self._moment, datetime.now(UTC))
        return Batch(
            workspace=self._workspace,
            source=self._source,
            import_id=self._id,
            received_at=self._moment,
        )

    def _count(self, batch: Batch, written: Written) -> None:
        # Later chunks get later times even if the clock steps back, which keeps the file's order.
        self._moment += timedelta(microseconds=len(batch.tasks))
        report, tasks = self._report, {task.id: task for task in batch.tasks}.values()
        report.tasks += len(tasks)
        report.new += len(written.new)
        report.merged += len(written.changed)
        report.unchanged = report.tasks - report.new - report.merged
        for task in tasks:
            report.with_peak += task.peak_memory_bytes is not None
            report.with_size += task.input_basis is not None
            if task.recipe == UNNAMED:
                report.add(_NO_NAME)


async def _write(connection: Connection, batch: Batch) -> Written:
    (written,) = await write_batches(connection, [batch])
    # The writer links what changed. A link that it missed in a race is made up for here.
    linked = written.new | written.changed
    rest = [task for task in batch.tasks if task.native_id and task.id not in linked]
    await link_duplicates(
        connection, [Arrival(batch.workspace, t.id, t, batch.received_at, None) for t in rest]
    )
    return written
