"""Taking back the values of a report that turned out to be wrong."""

from __future__ import annotations

from typing import Any

from app.model.task import DEFAULT_SOURCE, SLOTS, Task, has_slot, rank_of
from app.store.db.database import Connection
from app.store.write.duplicates import lock_links, unlink
from app.store.write.rows import clear_slots, delete_rows, fetch_rows, to_task, update_rows

_DEFAULTS = {
    "status": "status = 'succeeded', status_basis = 'default'",
    "source": f"source = '{DEFAULT_SOURCE}'",
}


async def retract(
    connection: Connection, workspace: str, outdated: dict[str, tuple[Task, Task | None]]
) -> list[str]:
    """Given each task's old and new report, clear what only the old one said.

    What others reported stays. Returns the ids of the tasks that lost a value.
    """
    await lock_links(connection, workspace)
    emptied, wrong, posted = [], [], []
    for id, row in (await fetch_rows(connection, workspace, outdated, lock=True)).items():
        (old, new), stored = outdated[id], to_task(row)
        held = list(stored.ranks or ())
        ours = [slot for slot in held if _claim(stored, slot) == _claim(old, slot)]
        if new is None and set(held) <= {*ours, "status"}:
            emptied.append(id)
        elif slots := [slot for slot in ours if _claim(new, slot) != _claim(old, slot)]:
            wrong.append((row, slots))
            if new is None and stored.source != "agent":
                posted.append((id, slots))
    await clear_slots(connection, workspace, wrong)
    # What is left was posted, so it gets back the defaults of a post.
    for slot, default in _DEFAULTS.items():
        ids = [(id,) for id, slots in posted if slot in slots]
        await update_rows(connection, workspace, default, ids)
    await unlink(connection, workspace, await delete_rows(connection, workspace, emptied))
    return [row["id"] for row, _ in wrong]


def _claim(task: Task | None, slot: str) -> tuple[int, list[Any]] | None:
    if task is None or not has_slot(task, slot):
        return None
    return rank_of(task, slot), [getattr(task, name) for name in SLOTS[slot]]
