"""Which row each report belongs to, where that depends on what is already stored."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec
from asyncpg import Record

from app.model import commands
from app.model.ids import digest
from app.model.links import JOB_PREFIXES
from app.model.task import PAIR_FIELDS, SLOTS, Rank, Task, has_slot, rank_of
from app.store.db.database import Connection
from app.store.tables import ranks
from app.store.write.rows import clear_slots, delete_rows, fetch_rows, to_task, update_rows
from app.store.write.upsert import Arrival

_OUTLINE = f"id, source, recipe, started_at, import_id, sent_by, {ranks.BITS['recipe'].column}"
# Release 0.1.0 misread some of their files. HTCondor's are corrected by rebuilding the job.
_MISREAD_SOURCES = ("slurm", "snakemake", "nextflow")


class Resolved(msgspec.Struct):
    arrivals: list[Arrival] = []
    moved: dict[str, str] = {}  # the row of each report that did not go to its own id
    job_peaks: dict[str, int] = {}  # the scheduler's peak, where the agent's is the one shown


def needs_lookup(arrival: Arrival) -> bool:
    return arrival.import_id is not None or arrival.id.startswith(JOB_PREFIXES)


async def resolve(connection: Connection, workspace: str, arrivals: Sequence[Arrival]) -> Resolved:
    """Give each arrival the id of its row, and take back stored values that it corrects."""
    ids = (id for arrival in arrivals for id in _possible_ids(arrival))
    stored = await fetch_rows(connection, workspace, ids, _OUTLINE)
    result = Resolved()
    by_row: defaultdict[str, list[Arrival]] = defaultdict(list)
    for arrival in arrivals:
        if (id := _row_id(arrival, stored)) != arrival.id:
            result.moved[arrival.id] = id
            arrival = arrival._replace(id=id)
        by_row[id].append(arrival)
    await _record_overlaps(connection, workspace, by_row, stored)
    await _correct(connection, workspace, by_row, stored)

    wrapped = {id for id, own in by_row.items() if _is_wrapped(id, own, stored)}
    rows = await fetch_rows(connection, workspace, wrapped & stored.keys())
    for id, own in by_row.items():
        if id in wrapped:
            apart = commands.command_id(id) in stored
            await _sort_out(connection, own, rows.get(id), apart, result)
        else:
            result.arrivals += own
    return result


def _possible_ids(arrival: Arrival) -> list[str]:
    ids = [arrival.id, arrival.task.former_id]
    if arrival.id.startswith("row:"):
        ids.append(_id_with_recipe(arrival))
    elif arrival.task.source == "agent":
        ids.append(commands.command_id(arrival.id))
    return list(filter(None, ids))


def _id_with_recipe(arrival: Arrival) -> str:
    return f"{arrival.id}:{digest(arrival.task.recipe or '')}"


def _row_id(arrival: Arrival, stored: dict[str, Record]) -> str:
    task = arrival.task
    if (former := stored.get(task.former_id or "")) and former["started_at"] == task.started_at:
        return str(former["id"])
    # Rows without ids are known by their content, which leaves out a recipe given by option.
    if arrival.id.startswith("row:") and rank_of(task, "recipe") > Rank.INFERRED:
        bits, row = ranks.BITS["recipe"], stored.get(arrival.id)
        is_other = row and row[bits.column] & bits.mask and row["recipe"] != task.recipe
        if is_other or _id_with_recipe(arrival) in stored:
            return _id_with_recipe(arrival)
    return arrival.id


async def _record_overlaps(
    connection: Connection,
    workspace: str,
    by_row: dict[str, list[Arrival]],
    stored: dict[str, Record],
) -> None:
    """So that undoing an import can say what it takes from later ones."""
    overlaps = Counter(
        (stored[id]["import_id"], own[0].import_id)
        for id, own in by_row.items()
        # HTCondor's jobs are rebuilt from the events of the other imports.
        if id in stored and own[0].task.source != "htcondor"
    )
    if rows := [(workspace, a, b, n) for (a, b), n in overlaps.items() if a and b and a != b]:
        await connection.executemany(
            """
            INSERT INTO import_overlap AS t (workspace, import_id, later_id, tasks)
            VALUES ($1, $2, $3, $4)
            ON CONFLICT (workspace, import_id, later_id)
            DO UPDATE SET tasks = t.tasks + excluded.tasks
            """,
            sorted(rows),
        )


async def _correct(
    connection: Connection,
    workspace: str,
    by_row: dict[str, list[Arrival]],
    stored: dict[str, Record],
) -> None:
    """Once, an import replaces what release 0.1.0 imported from the same kind of file."""
    again = {
        id: arrival
        for id, (arrival, *_) in by_row.items()
        if (row := stored.get(id)) and row["import_id"] and not row["sent_by"]
        if arrival.import_id and arrival.sent_by and commands.has_ended(arrival.task)
        if row["source"] == arrival.task.source and row["source"] in _MISREAD_SOURCES
    }
    rows = await fetch_rows(connection, workspace, again, lock=True)
    wrong = ((row, _misread(to_task(row), again[id].task)) for id, row in rows.items())
    await clear_slots(connection, workspace, wrong)
    senders = ((id, arrival.sent_by) for id, arrival in again.items())
    await update_rows(connection, workspace, "sent_by = $3", senders)


def _misread(old: Task, new: Task) -> list[str]:
    slots = [slot for slot in ("cpu_seconds", "cpu_cores") if getattr(old, slot) == 0]
    for slot, names in SLOTS.items():
        if has_slot(new, slot) and any(getattr(old, n) != getattr(new, n) for n in names):
            # A rounded trace must not replace an exact one. Other sources have one kind of file.
            lenient = old.source != "nextflow" and rank_of(new, slot) == Rank.ROUNDED
            is_size = slot == "input_bytes" and old.input_basis != new.input_basis
            if rank_of(old, slot) <= rank_of(new, slot) + lenient and not is_size:
                slots.append(slot)
    return list(dict.fromkeys(slots))


def _is_wrapped(id: str, arrivals: list[Arrival], stored: dict[str, Record]) -> bool:
    sources = [arrival.task.source for arrival in arrivals]
    sources += [stored[id]["source"]] if id in stored else []
    return id.startswith(JOB_PREFIXES) and "agent" in sources


async def _sort_out(
    connection: Connection,
    arrivals: list[Arrival],
    row: Record | None,
    apart: bool,
    result: Resolved,
) -> None:
    """Reports under the id of a job whose first command was wrapped, and that id's row."""
    workspace, id = arrivals[0].workspace, arrivals[0].id
    before = [to_task(row)] if row else []
    job, command = commands.accounts_of([*before, *(arrival.task for arrival in arrivals)])
    assert command is not None
    if apart or (job and commands.job_did_more(job, command)):
        await _write_apart(connection, arrivals, row, job, command, result)
        return
    if job and commands.overrules(job, command):
        if row and before[0].source == "agent" and before[0].status != job.status:
            await clear_slots(connection, workspace, [(row, ["status"])])
        others = {*SLOTS, *PAIR_FIELDS} - {"status"}
        arrivals = [
            a if a.task.status == job.status else a._replace(task=commands.select(a.task, others))
            for a in arrivals
        ]
    if job and (peak := commands.needed_peak(job)) and peak > (command.peak_memory_bytes or peak):
        result.job_peaks[id] = peak
    result.arrivals += arrivals


async def _write_apart(
    connection: Connection,
    arrivals: list[Arrival],
    row: Record | None,
    job: Task | None,
    command: Task,
    result: Resolved,
) -> None:
    workspace, id = arrivals[0].workspace, arrivals[0].id
    # Each new row is traced to whoever first sent its part.
    origins = {arrival.task.source == "agent": arrival for arrival in reversed(arrivals)}
    if True in origins:
        result.moved[id] = commands.command_id(id)
    if row:
        first = Arrival(
            workspace, id, command, row["received_at"], row["import_id"], row["sent_by"]
        )
        origins = {True: first, False: first} | origins
        if row["source"] == "agent":
            origins[True] = first._replace(import_id=None)
            await delete_rows(connection, workspace, [id])
    if job:
        job, command = commands.separate(job, command)
        result.arrivals.append(origins.get(False, arrivals[0])._replace(task=job))
    command = msgspec.structs.replace(command, id=commands.command_id(id))
    result.arrivals.append(origins[True]._replace(id=command.id, task=command))
