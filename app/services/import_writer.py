"""Storing the chunks of one import in short transactions, each together with its counts."""

from __future__ import annotations

import asyncio
import copy
import pickle
import tempfile
from array import array
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

import msgspec
import numpy as np

from app.model.batch import Batch, Run
from app.model.grant import Grant
from app.model.imports import INTERRUPTED, ImportReport
from app.model.reports import Sender
from app.model.task import Task
from app.services import htcondor_jobs
from app.services.errors import Conflict, Refusal
from app.sources.common.decoding import BadInput, TooLarge
from app.sources.common.options import UNNAMED, Options, assumed, skipped
from app.sources.htcondor.events import Event, Located
from app.sources.registry import Chunk
from app.store import import_log
from app.store.db.database import Connection, Database, DatabaseAway, QueryTooSlow, transact
from app.store.write.job_events import JobId, lock_events
from app.store.write.writer import Written, write_batches

T = TypeVar("T")

MAX_UNRESOLVED = 200_000  # MLDAG runs, and events with no cluster, in one file

_JOBS_AT_ONCE = 250
_NO_NAME = assumed(None, f"work with no name has the recipe `{UNNAMED}`; set recipe")


class Connections:
    """The share of the bulk pool that all imports together may use. It leaves one for others."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._free = asyncio.Semaphore(2)
        self._held = asyncio.Lock()

    async def transact(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        async with self._free:
            return await transact(self.database, work)

    @asynccontextmanager
    async def rolled_back(self) -> AsyncIterator[Connection]:
        """One long transaction at a time, whose changes are thrown away."""
        async with self._held, self._free, self.database.bulk() as connection:
            await connection.execute("SAVEPOINT dry_run")
            yield connection
            await connection.execute("ROLLBACK TO dry_run")


class ImportWriter:
    def __init__(
        self,
        connections: Connections,
        options: Options,
        grant: Grant,
        scratch: Path,
        *,
        dry_run: bool,
    ) -> None:
        self.report = ImportReport(id=None, dry_run=dry_run, format="", filename=options.filename)
        self.begun = asyncio.get_running_loop().create_future()
        self._connections, self._database = connections, connections.database
        self._workspace = grant.workspace
        self._sender = Sender(grant.id, grant.user, grant.account, grant.is_trusted)
        self._id, self._source = "dry-run", ""
        self._moment = self._database.now()
        self._jobs = array("q")  # cluster and proc in one number
        self._runs: set[str] = set()
        self._unresolved: dict[str, int] = {}  # the line of each event that names no cluster
        # A dry run keeps events here until the file is read, so that it holds no connection yet.
        self._scratch = scratch
        self._parked: IO[bytes] | None = None
        self._connection: Connection | None = None

    async def write(self, chunks: AsyncIterator[Chunk]) -> None:
        first = await self._first_with_records(chunks)
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._logged())
            self.begun.set_result(None)
            chunk: Chunk | None = first
            while chunk:
                await self._store(chunk, stack)
                chunk = await anext(chunks, None)
            if self._parked:
                self._connection = await stack.enter_async_context(self._connections.rolled_back())
                self._parked.seek(0)
                with suppress(EOFError):
                    while True:
                        await self._store_events(pickle.load(self._parked))
            await self._rebuild_all()

    async def _first_with_records(self, chunks: AsyncIterator[Chunk]) -> Chunk:
        """Refuse a file that has records but gives no task, before anything is logged."""
        runs: list[Run] = []
        async for chunk in chunks:
            self.report.format, self._source = chunk.format, chunk.source
            runs = chunk.runs = runs + chunk.runs
            if chunk.tasks or chunk.events:
                return chunk
            for problem in chunk.notes:
                self.report.add(problem)
            chunk.notes = []
        if not self.report.skipped:
            return chunk
        causes = [note for note in self.report.notes if note.action == "skipped"]
        reasons = "; ".join(note.describe() for note in causes[:3])
        name = f"{self.report.filename or 'the file'} ({self.report.format})"
        raise BadInput(f"No task could be read from {name}: {reasons}.")

    @asynccontextmanager
    async def _logged(self) -> AsyncIterator[None]:
        """Keep the stored report's state true, however the import ends."""
        report, heartbeat = self.report, None
        report.started_at = self._database.now()
        try:
            if not report.dry_run:
                self._id = report.id = import_log.new_import_id()
                await self._connections.transact(
                    lambda c: import_log.save_report(c, self._workspace, report)
                )
                heartbeat = asyncio.create_task(self._beat())
            yield
            await self._update(
                state="finished", progress=1, notes=report.notes, skipped=report.skipped
            )
        except BaseException as error:
            message = str(error) if isinstance(error, BadInput | Refusal) else INTERRUPTED
            report.state, report.message = "failed", message
            # Not the counts: after a commit that got no answer, only the stored ones are right.
            with suppress(DatabaseAway, QueryTooSlow):
                await self._update(state="failed", message=message)
            raise
        finally:
            if heartbeat:
                heartbeat.cancel()

    async def _update(self, **changes: object) -> None:
        if self.report.id:
            await self._connections.transact(
                lambda c: import_log.update_running(c, self._workspace, self._id, changes)
            )
        for name, value in changes.items():
            setattr(self.report, name, value)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(import_log.HEARTBEAT_SECONDS)
            with suppress(DatabaseAway, QueryTooSlow):
                async with self._database.control() as connection:
                    beat = {"heartbeat": self._database.now()}
                    await import_log.update_running(
                        connection, self._workspace, self._id, beat, wait=False
                    )

    async def _store(self, chunk: Chunk, stack: AsyncExitStack) -> None:
        for problem in chunk.notes:
            self.report.add(problem)
        if chunk.tasks or chunk.runs:
            await self._step(lambda c, report: self._write(c, report, chunk.tasks, chunk.runs))
        if events := self._note_events(chunk.events):
            if self.report.dry_run:
                if self._parked is None:
                    file = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
                    self._parked = stack.enter_context(file)
                pickle.dump(events, self._parked)
            else:
                await self._store_events(events)
        self.report.progress = chunk.share_read / (2 if self._jobs or self._runs else 1)

    def _note_events(self, found: Sequence[Located]) -> list[Event]:
        events = [located.event for located in found]
        self._add_jobs({(e.cluster, e.proc) for e in events if e.cluster is not None})
        self._runs.update(event.run for event in events if event.run)
        for located in found:
            if located.event.cluster is None:
                self._unresolved.setdefault(
                    htcondor_jobs.event_id(located.event, self._sender), located.line
                )
        if len(self._runs) + len(self._unresolved) > MAX_UNRESOLVED:
            raise TooLarge(
                f"The file has more than the limit of {MAX_UNRESOLVED} runs and events without a "
                "cluster_id. Split it."
            )
        return events

    async def _store_events(self, events: list[Event]) -> None:
        await self._step(
            lambda c, _: htcondor_jobs.add_events(
                c, self._workspace, self._id, self._sender, events
            ),
            keep=True,
        )

    async def _rebuild_all(self) -> None:
        """Rebuild jobs after all events are stored, so that each job is counted once."""
        for run in sorted(self._runs):
            await self._step(partial(self._assign_clusters, run), keep=True)
        # Not np.unique, whose hashing would hold the event loop for most of a second.
        packed = await asyncio.to_thread(np.sort, np.frombuffer(self._jobs, dtype=np.int64))
        packed = packed[np.diff(packed, prepend=-1) != 0]
        for start in range(0, len(packed), _JOBS_AT_ONCE):
            numbers = packed[start : start + _JOBS_AT_ONCE].tolist()
            await self._step(partial(self._rebuild, [divmod(number, 2**32) for number in numbers]))
            self.report.progress = 0.5 + start / len(packed) / 2

    async def _assign_clusters(
        self, run: str, connection: Connection, report: ImportReport
    ) -> None:
        await self._lock(connection)
        assignments = await htcondor_jobs.assign_clusters(connection, self._workspace, run)
        if assignments is None:
            cause = f"a run has more than the limit of {htcondor_jobs.MAX_RUN_EVENTS} events"
            report.add(skipped(None, cause))
        for assignment in assignments or ():
            line = self._unresolved.get(assignment.id)
            if line or assignment.now != assignment.before:
                self._add_jobs(assignment.jobs)
            if isinstance(assignment.now, int):
                news = bool(line) or assignment.before is None
                report.enriched += news and assignment.kind == "assigned"
            elif line:
                what = "job.assigned" if assignment.kind == "assigned" else "a job's result"
                report.add(skipped(line, f"{what} has no cluster_id and {assignment.now}"))

    async def _rebuild(
        self, jobs: list[JobId], connection: Connection, report: ImportReport
    ) -> None:
        await self._lock(connection)
        rebuilt = await htcondor_jobs.rebuild_jobs(
            connection, self._workspace, jobs, self._database.now(), self._sender
        )
        _count(report, rebuilt.tasks, rebuilt.written)
        for cluster, proc in rebuilt.too_long:
            cause = f"job {cluster}.{proc} has more than {htcondor_jobs.MAX_JOB_EVENTS} events"
            report.add(skipped(None, cause))

    async def _write(
        self,
        connection: Connection,
        report: ImportReport,
        tasks: list[Task],
        runs: list[Run],
    ) -> None:
        # Later chunks get later times even if the clock steps back, which keeps the file's order.
        moment = max(self._moment, self._database.now())
        self._moment = moment + timedelta(microseconds=len(tasks))
        batch = Batch(
            workspace=self._workspace,
            source=self._source,
            tasks=tasks,
            runs=runs,
            import_id=self._id,
            file=f"{report.format} {report.filename or ''}",
            sent_by=self._sender.token,
            user=self._sender.user,
            account=self._sender.account,
            trusted=self._sender.trusted,
            received_at=moment,
        )
        (written,) = await write_batches(connection, [batch], lock=True)
        if tasks:
            await import_log.add_part(connection, self._workspace, self._id, [t.id for t in tasks])
        _count(report, tasks, written)

    async def _step(
        self, work: Callable[[Connection, ImportReport], Awaitable[None]], *, keep: bool = False
    ) -> None:
        """Run one transaction. The report takes on the step's counts only if it commits.

        A dry run rolls tasks back at once, so that no runner waits for their locks. It keeps
        events (`keep`) until its end.
        """

        async def attempt(connection: Connection) -> ImportReport:
            report = copy.deepcopy(self.report)
            if report.dry_run:
                await connection.execute("SAVEPOINT step")
                await work(connection, report)
                await connection.execute(("" if keep else "ROLLBACK TO step;") + "RELEASE step")
                return report
            await work(connection, report)
            counts = msgspec.structs.asdict(report)
            if not await import_log.update_running(connection, self._workspace, self._id, counts):
                raise Conflict("The import was undone or pruned while it ran.")
            return report

        await self._database.wait_for_idle()
        held = self._connection
        report = await (attempt(held) if held else self._connections.transact(attempt))
        for name, value in msgspec.structs.asdict(report).items():
            setattr(self.report, name, value)

    async def _lock(self, connection: Connection) -> None:
        if not self.report.dry_run:
            await lock_events(connection, self._workspace)

    def _add_jobs(self, jobs: Iterable[JobId]) -> None:
        self._jobs.extend(cluster * 2**32 + proc for cluster, proc in jobs)


def _count(report: ImportReport, tasks: list[Task], written: Written) -> None:
    distinct = {task.id: task for task in tasks if task.id not in written.refused}.values()
    for problem in written.problems:
        report.add(problem)
    report.tasks += len(written.tasks)
    report.new += len(written.new)
    report.merged += len(written.changed)
    report.unchanged = report.tasks - report.new - report.merged
    for task in distinct:
        report.with_peak += task.peak_memory_bytes is not None
        report.with_size += task.input_basis is not None
        if task.recipe == UNNAMED:
            report.add(_NO_NAME)
