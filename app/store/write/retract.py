"""Taking back values that a report stated, which a merge never does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from app.model.task import SLOTS, Task, has_slot, rank_of
from app.store.db.database import Connection
from app.store.db.planner import IN_WORKSPACE
from app.store.tables import ranks


async def retract(
    connection: Connection, workspace: str, outdated: dict[str, tuple[Task, Task | None]]
) -> list[str]:
    """Given each task's old and new report, clear what only the old one said.

    What others reported stays. Returns the ids of the tasks that lost a value.
    """
    rows = await connection.fetch(
        f"""
        SELECT t.* FROM unnest($2::text[]) AS wanted (id), LATERAL (
            SELECT * FROM task WHERE {IN_WORKSPACE} AND id = wanted.id FOR UPDATE) t
        """,
        workspace,
        sorted(outdated),
    )
    emptied: list[str] = []
    by_slots: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for row in map(dict, rows):
        old, new = outdated[row["id"]]
        held = ranks.unpack(row)
        ours = [s for s in held if (held[s], [row[name] for name in SLOTS[s]]) == _claim(old, s)]
        if new is None and held.keys() <= {*ours, "status"}:
            emptied.append(row["id"])
        elif wrong := tuple(slot for slot in ours if _claim(new, slot) != _claim(old, slot)):
            by_slots[wrong].append(row["id"])
    one_task = f"WHERE {IN_WORKSPACE} AND id = $2"
    await connection.executemany(f"DELETE FROM task {one_task}", [(workspace, i) for i in emptied])
    for slots, ids in by_slots.items():
        statement = f"UPDATE task SET {_clearing(slots)} {one_task}"
        await connection.executemany(statement, [(workspace, id) for id in ids])
    return [id for ids in by_slots.values() for id in ids]


def _claim(task: Task | None, slot: str) -> tuple[int, list[Any]] | None:
    if task is None or not has_slot(task, slot):
        return None
    return rank_of(task, slot), [getattr(task, name) for name in SLOTS[slot]]


def _clearing(slots: Iterable[str]) -> str:
    assignments = []
    masks = dict.fromkeys(ranks.COLUMNS, 0)
    for slot in slots:
        masks[ranks.BITS[slot].column] |= ranks.BITS[slot].mask
        assignments += [f'"{name}" = DEFAULT' for name in SLOTS[slot]]
    assignments += [f"{column} = {column} & ~ {mask}::bigint" for column, mask in masks.items()]
    return ", ".join(assignments)
