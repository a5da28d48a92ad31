"""What a token's binding to a user and an account does to the reports that it sends."""

from __future__ import annotations

import msgspec

from app.model.batch import Batch, Problem, Run
from app.model.task import Rank, Task
from app.store.db.database import Connection
from app.store.db.planner import IN_WORKSPACE
from app.store.write.rows import fetch_rows

NOT_YOURS = "belongs to a user other than the token's"


async def apply_binding(connection: Connection, batch: Batch) -> Batch:
    """The batch with the token's user and account, less what it says of other users' work."""
    if batch.user is None and batch.account is None:
        return batch
    tasks = [_bound(task, batch) for task in batch.tasks]
    if batch.user is None:
        return msgspec.structs.replace(batch, tasks=tasks)

    stored = await fetch_rows(connection, batch.workspace, (t.id for t in tasks), 'id, "user"')
    refused = {id for id, row in stored.items() if row["user"] not in (None, batch.user)}
    implied = {task.run for task in tasks} - {run.id for run in batch.runs}
    runs = [*batch.runs, *(Run(id=id, source=batch.source) for id in implied if id)]
    owners = await connection.fetchmany(
        f'SELECT id, "user" FROM run WHERE {IN_WORKSPACE} AND id = $2',
        [(batch.workspace, run.id) for run in runs],
    )
    foreign = {id for id, user in owners if user not in (None, batch.user)}
    problems = [Problem("id", NOT_YOURS, "refused", task=id) for id in sorted(refused)]
    problems += (
        Problem("run", NOT_YOURS, "refused", run=r.id) for r in batch.runs if r.id in foreign
    )
    return msgspec.structs.replace(
        batch,
        tasks=[task for task in tasks if task.id not in refused],
        runs=[msgspec.structs.replace(r, user=batch.user) for r in runs if r.id not in foreign],
        problems=[*problems, *batch.problems],
    )


def _bound(task: Task, batch: Batch) -> Task:
    task = msgspec.structs.replace(task, ranks=dict(task.ranks or {}))
    assert task.ranks is not None
    if batch.user:
        task.user, task.ranks["user"] = batch.user, Rank.AGENT
    if batch.account and not task.account:
        task.account, task.ranks["account"] = batch.account, Rank.INFERRED
    return task
