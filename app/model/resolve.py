"""From the reports under one key to its tasks. `app.model.links` then relates tasks to each other.

The agent reports a job's first command under the job's own id, and so does the scheduler. Usually
they describe the same work and merge. Where the job did clearly more, each is a task.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import reduce
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from app.model.catalog import KILLED
from app.model.peaks import PARTIAL
from app.model.pieces import by_job, job_suffix, join_pieces
from app.model.reports import COMMAND_PREFIX, JOB_PREFIXES, Report, key_of, progress
from app.model.runs import Runs, with_run
from app.model.task import (
    FAR_BELOW_LIMIT,
    MIB,
    PAIR_FIELDS,
    SLOTS,
    Rank,
    Task,
    digest,
    has_ended,
    merge,
    rank_of,
    select,
    slot_ranks,
    without,
)

# Either clock may be local time taken as UTC, so two can be this far apart.
ZONES = 15 * 3600

KILL_CODES = (130, 137)  # the exit codes from which sources infer a kill for memory

# A job also holds its shell and the agent, and takes time to start and to end.
_MORE = 1.25
_MORE_BYTES = 128 * MIB
_MORE_SECONDS = 60
# Under cgroup v2 a scheduler's peak includes the page cache, which grows to fill the limit.
_FILLS_LIMIT = 0.9

_GRANTED = {"requested_memory_bytes": "allocated_memory_bytes", "requested_cpus": "allocated_cpus"}
ALLOCATION = (
    *("queue", *_GRANTED, *_GRANTED.values(), "requested_gpus", "requested_gpu_type"),
    *("node_count", "ntasks", "qos"),
)
SETTLED = (
    *("user", "account", "site", "machine", "held_seconds", "requested_runtime_seconds"),
    *ALLOCATION,
)
_IDENTITY = ("executor", "native_id")
# What is true of a job is true of the commands in it, and the reverse.
_SHARED = (
    *(slot for slot in SETTLED if slot not in ("held_seconds", "allocated_cpus")),
    *(*_IDENTITY, "run", "pipeline", "attempt", "recipe", "glidein_site"),
)
_FOR_THE_JOB = ("input_bytes", "input_bases", "gpu_name", "gpu_mem", "gpu_peak_mem_used", "labels")
_EVERYTHING = frozenset((*SLOTS, *PAIR_FIELDS))


class Links(NamedTuple):
    """The columns of a task's row that tie it to others."""

    duplicate_of: str | None = None  # the task that counts for this work instead
    part_of: str | None = None  # the task that is charged for the allocation
    advised_by: str | None = None  # the task that stands for this one's job in advice
    # The whole job's figures, which advice uses in place of the row's own.
    job_status: str | None = None  # only a kill
    job_peak_bytes: int | None = None
    job_held_seconds: float | None = None


class Row(msgspec.Struct, gc=False):
    """A task, and where it came from."""

    task: Task
    reports: list[Report]  # in order of arrival
    record: Task | None = None  # of a job: what others than the agent said
    links: Links = Links()

    @property
    def standing(self) -> int:
        return max(r.sender.standing for r in self.reports if r.kind != "benchmark")

    def origin(self) -> tuple[datetime, str | None, str | None]:
        """When it arrived, the import that made it, and the token that first sent it.

        Without a finish time, a task that is ever reported live is dated by that report.
        """
        sent = [report for report in self.reports if report.kind != "benchmark"]
        first = sent[0]
        if self.task.finished_at is None:
            first = next((report for report in sent if not report.imports), first)
        return first.received_at, first.imports[0] if first.imports else None, sent[0].sender.token


def resolve(key: str, reports: Sequence[Report], runs: Runs) -> list[Row]:
    """Reports that are in no row were refused, as another user's."""
    heard = _heard(sorted(reports, key=attrgetter("received_at")), runs)
    if all(report.kind == "benchmark" for report in heard):
        return []
    is_job, first = key.startswith(JOB_PREFIXES), heard[0].task
    if len(heard) == 1 and first.id == key and not (is_job and first.source == "agent"):
        rows = [Row(first, heard, first if is_job else None)]  # the usual case, and a quick one
    elif is_job:
        rows = [row for id, own in by_job(key, heard).items() for row in _job(id, own)]
    else:
        rows = _variants(key, heard)
    for row in rows:
        if run := row.task.run:
            for owner in sorted({"", *(report.sender.user or "" for report in row.reports)}):
                if known := runs.get((run, owner)):
                    # The end of a run says nothing about a job that its scheduler reports.
                    facts = replace(known, status=None) if row.record else known
                    row.task = with_run(row.task, facts)
        if row.record and row.task.stub and not row.record.stub:
            row.task = without(row.task, ["stub"])
    return rows


def settle(task: Task, record: Task, slots: Sequence[str] = SETTLED) -> Task:
    """The task with the record's word on whose job it was, who pays, and what was held when."""
    values = {slot: value for slot in slots if (value := getattr(record, slot)) is not None}
    ranks = (task.ranks or {}) | {slot: min(rank_of(record, slot), Rank.EXACT) for slot in values}
    task = replace(task, ranks=ranks, **values)
    for requested, granted in _GRANTED.items():
        if granted not in values and (getattr(task, granted) or 0) < values.get(requested, 0):
            setattr(task, granted, None)
    if "held_seconds" in values:
        # Hours are counted back from the end, and a quality of service may be free.
        if record.finished_at and not record.clock_suspect:
            task.finished_at, task.clock_suspect = record.finished_at, False
            ranks["finished_at"] = rank_of(record, "finished_at")
        task.qos = record.qos
    elif "held_seconds" in slots and record.alive_at and record.started_at:
        task.started_at, task.alive_at = record.started_at, record.alive_at
    return task


def needed_peak(job: Task) -> int | None:
    """The scheduler's peak for a job, unless it may be only the page cache."""
    peak, limit = job.peak_memory_bytes, job.allocated_memory_bytes or job.requested_memory_bytes
    if peak and limit and peak >= _FILLS_LIMIT * limit and job.status != "out_of_memory":
        return None
    return peak


def checked_kill(task: Task) -> Task:
    """Sources check an inferred kill within one report, but its peak may come in another.

    A refuted kill stays marked as inferred, so that a higher peak can bring it back.
    """
    if not (task.status_inferred and task.status in ("out_of_memory", "failed")):
        return task
    peak, limit = task.peak_memory_bytes, task.allocated_memory_bytes or task.requested_memory_bytes
    is_sure = rank_of(task, "peak_memory_bytes") >= Rank.EXACT and task.peak_method != PARTIAL
    if peak is None or not (limit and is_sure and task.exit_code in KILL_CODES):
        return task
    return replace(task, status="failed" if peak < limit * FAR_BELOW_LIMIT else "out_of_memory")


def possible_ids(key: str, tasks: Iterable[Task]) -> set[str]:
    """Every id that a task of this key can have, given these reports."""
    if key.startswith(JOB_PREFIXES):
        ids = {key, *(id for task in tasks for id in (task.id, key + job_suffix(task)))}
        return ids | {COMMAND_PREFIX + id for id in ids if id.startswith(key)}
    return {key, *(id for task in tasks for id in (task.id, key + _variant(task)[1]))}


def _heard(reports: list[Report], runs: Runs) -> list[Report]:
    """Leave out what users' tokens said about work that is not theirs."""
    if not any(report.sender.user for report in reports):
        return reports
    unbound = [report for report in reports if not report.sender.user]
    claims = []
    for report in unbound:
        run = runs.get((report.task.run or "", ""))
        if user := report.task.user or (run and run.user):
            claims.append((_authority(report.task, report), rank_of(report.task, "user"), user))
    if claims:
        owner: str | None = max(claims)[2]
    elif any(has_ended(report.task) and report.task.source != "agent" for report in unbound):
        owner = None
    else:
        owner = next(report.sender.user for report in reports if report.sender.user)
    return [report for report in reports if report.sender.user in (None, owner)]


def _variants(key: str, reports: list[Report]) -> list[Row]:
    """Of the attempts or recipes under one id, one keeps the id and the others get a suffix."""
    stated = [variant for r in reports if r.task.id == key and (variant := _variant(r.task))[1]]
    first = min(stated, key=lambda variant: variant[0], default=(0, ""))[1]
    by_id: defaultdict[str, list[Report]] = defaultdict(list)
    for report in reports:
        suffix = _variant(report.task)[1] if report.task.id == key else ""
        by_id[report.task.id + ("" if suffix == first else suffix)].append(report)
    return [
        Row(replace(reduce(merge, (task for task, _ in _statements(own))), id=id), own)
        for id, own in sorted(by_id.items())
    ]


def _variant(task: Task) -> tuple[int, str]:
    """Its place among the variants of its id, and its suffix."""
    # Rows without ids are known by their content, which leaves out a recipe given by option.
    if task.id.startswith("row:"):
        is_stated = task.recipe and rank_of(task, "recipe") > Rank.INFERRED
        return 0, f":{digest(task.recipe or '')}" if is_stated else ""
    return (0, "") if task.attempt is None else (task.attempt, f"#attempt-{task.attempt}")


def _statements(reports: Sequence[Report]) -> Iterator[tuple[Task, Report]]:
    """What each report still says, now that a later release may have read its file again."""
    for report in reports:
        again = [other.task for other in reports if _rereads(other, report)]
        for task in parts(report.task):
            if not again or task.source == "agent":
                yield task, report
            elif report.kind == "row":
                # A row may also hold what others said, which the file cannot have known.
                better = (slot for slot in SLOTS if rank_of(task, slot) > again[0].rank)
                sizes = ("input_bytes", "input_bases") * (task.input_basis == "declared")
                yield select(task, (*better, *sizes, *PAIR_FIELDS)), report


def _rereads(new: Report, old: Report) -> bool:
    if not (old.imports and new.release) or new.release == old.release:
        return False
    same_file = new.file == old.file or (new.kind, old.kind) == ("events", "row")
    return (
        same_file
        and _version(new.release) > _version(old.release or "")
        and new.sender.standing >= old.sender.standing
        and progress(new.task) >= progress(old.task)
    )


def _version(release: str) -> list[int]:
    return [int(part) for part in release.split(".") if part.isdigit()]


def parts(task: Task) -> list[Task]:
    """Take apart a stored or exported task that merges the agent's word with the scheduler's.

    The agent only measures or infers, so values of the ranks in between are not its own.
    """
    if task.source != "agent" or not task.id.startswith(JOB_PREFIXES):
        return [task]
    stated = [slot for slot, rank in slot_ranks(task).items() if rank in (Rank.ROUNDED, Rank.EXACT)]
    if not stated or "source" in stated:
        return [task]
    job = replace(select(task, stated), source=task.id.partition(":")[0])
    whose = select(task, (*_IDENTITY, "user", "site"), Rank.INFERRED)
    return [job, merge(select(task, _EVERYTHING.difference(stated)), whose)]


def _authority(task: Task, report: Report) -> tuple[bool, ...]:
    """Which word on a job holds. Once it runs, its queue and allocation are no longer wishes."""
    is_accounting = f"{task.source}:" in JOB_PREFIXES and task.id.startswith(JOB_PREFIXES)
    return (
        is_accounting and task.status != "pending",
        is_accounting and report.sender.trusted,
        is_accounting,
        report.sender.user is None,
        has_ended(task),
    )


def _record(views: list[tuple[Task, Report]]) -> Task:
    """All that is said of a job, with the settled values from whoever has the most authority."""
    if len(views) == 1:
        return views[0][0]
    views = _with_pieces_joined(views)
    ranked = sorted(((_authority(*view), view[0]) for view in views), key=lambda view: view[0])
    if ranked[-1][0][0]:
        ranked = [(a, without(t, ALLOCATION) if t.status == "pending" else t) for a, t in ranked]
    record = reduce(merge, (task for _, task in ranked))
    for _, equals in groupby(ranked, key=lambda view: view[0]):
        word = reduce(merge, (task for _, task in equals))
        record = settle(record, word, (*SETTLED, *_IDENTITY))
    return replace(record, stub=word.stub)


def _with_pieces_joined(views: list[tuple[Task, Report]]) -> list[tuple[Task, Report]]:
    """Only among senders of one standing, so that none can lengthen a better one's record."""
    joined: list[tuple[Task, Report]] = []
    for standing in sorted({report.sender.standing for _, report in views}):
        tasks, reports = zip(*(v for v in views if v[1].sender.standing == standing), strict=True)
        joined += zip(join_pieces(tasks), reports, strict=True)
    return joined


def _job(key: str, reports: list[Report]) -> list[Row]:
    is_command = [_is_command(report.task) for report in reports]
    views, commands = [], []
    for task, report in _statements(reports):
        if _is_command(task):
            commands.append(task)
        else:
            views.append((task if task.id == key else replace(task, id=key), report))
    record = _record(views) if views else None
    if not commands:
        assert record
        return [Row(record, reports, record)]
    command = reduce(merge, commands)
    is_apart = any(task.id != key for task in commands)
    if record is None:
        return [Row(replace(command, id=COMMAND_PREFIX * is_apart + key), reports)]
    if is_apart or _job_did_more(record, command):
        job = merge(record, select(command, (*_SHARED, *_FOR_THE_JOB), Rank.INFERRED))
        gaps = _SHARED - slot_ranks(command).keys()
        command = merge(command, select(record, gaps, Rank.INFERRED))
        command = settle(command, record, ("user", "account", *_IDENTITY))
        said = [report for _, report in views]
        own = [report for report, is_own in zip(reports, is_command, strict=True) if is_own]
        others = [report for report in reports if report in said or report not in own]
        return [
            Row(settle(job, record, (*SETTLED, *_IDENTITY)), others, record),
            Row(replace(command, id=COMMAND_PREFIX + key), own),
        ]
    peak = needed_peak(record)
    links = Links(
        job_peak_bytes=peak if (peak or 0) > (command.peak_memory_bytes or 2**63) else None
    )
    if _overrules(record, command):
        command = without(command, ["status"])
    merged = settle(merge(record, command), record, (*SETTLED, *_IDENTITY))
    return [Row(merged, reports, record, links)]


def _is_command(task: Task) -> bool:
    return task.source == "agent" or task.id.partition("#job-")[0] != key_of(task.id)


def _job_did_more(job: Task, command: Task) -> bool:
    if not (has_ended(job) and has_ended(command)):
        return False
    stopped = command.status in KILLED or rank_of(command, "status") == Rank.INFERRED
    if job.status in (*KILLED, "cancelled") and stopped and not command.status_basis:
        return False  # what ended the job ended the command
    if not job.status_basis and (job.status == "succeeded") != (command.status == "succeeded"):
        return True
    return _exceeds(job.runtime_seconds, command.runtime_seconds, _MORE_SECONDS) or _exceeds(
        needed_peak(job), command.peak_memory_bytes, _MORE_BYTES
    )


def _overrules(job: Task, command: Task) -> bool:
    """Whether the job's status replaces the command's. Only the agent may know why it failed."""
    explained = (job.status, command.status) == ("failed", "out_of_memory")
    differs = has_ended(command) and job.status != command.status
    return has_ended(job) and not job.status_basis and differs and not explained


def _exceeds(whole: float | None, part: float | None, margin: float) -> bool:
    return whole is not None and part is not None and whole > _MORE * part + margin
