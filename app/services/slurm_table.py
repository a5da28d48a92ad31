"""The table from which Slurm's controller advises, with a row for each user and name pattern."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from app.model.grant import Grant
from app.services.advice import Advice, step_tables
from app.services.histories import Job
from app.sizing.config.plan import plan_recipe
from app.sizing.config.slurm import SBATCH, table_head, table_row
from app.sizing.history import Question
from app.store.advice_config import list_queues
from app.store.read.like_jobs import busiest_like_jobs

_RECENT = timedelta(days=90)
_MOST_ROWS = 20_000  # each costs a forecast, and cron asks every hour
_BATCH = 100


async def write_table(
    advice: Advice, viewer: Grant, confidence: float, min_memory_bytes: int | None
) -> str:
    workspace, since = viewer.workspace, datetime.now(UTC) - _RECENT
    async with advice.reading(viewer, replica=True) as connection:
        queues = await list_queues(connection, workspace)
        busiest = await busiest_like_jobs(connection, workspace, since, _MOST_ROWS)
    question = Question(confidence=confidence, can_retry=False)
    options = replace(SBATCH.defaults, floor_bytes=min_memory_bytes or SBATCH.defaults.floor_bytes)
    wanted = [Job(jobs.pattern, question, user=jobs.user) for jobs in busiest]
    rows = []
    # In batches, since a step table holds far more than its row.
    for start in range(0, len(busiest), _BATCH):
        tables = await step_tables(advice, workspace, wanted[start : start + _BATCH], viewer=viewer)
        for jobs, table in zip(busiest[start : start + _BATCH], tables, strict=True):
            if row := table_row(jobs, plan_recipe(table, [], options), options):
                rows.append(row)
    # The controller finds a row by binary search.
    return "".join(f"{line}\n" for line in [*table_head(queues), *sorted(rows)])
