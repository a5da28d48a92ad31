"""Summaries have each task's requests, its weight in core-hours, and its wait."""

from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    # Answers come from the tasks until the summaries have been built anew.
    op.execute("TRUNCATE summary_period, summary")
    op.execute(
        """
        ALTER TABLE summary
            DROP COLUMN memory_known,
            DROP COLUMN run_seconds,
            ADD COLUMN timed boolean,
            ADD COLUMN asked_cpus float8,
            ADD COLUMN asked_gpus float8,
            ADD COLUMN asked_seconds float8,
            ADD COLUMN original_cpus float8,
            ADD COLUMN original_runtime_seconds float8,
            ADD COLUMN held_hours float8,
            ADD COLUMN weight_hours float8,
            ADD COLUMN wait_seconds_sum float8,
            ADD COLUMN wait_seconds_min float8,
            ADD COLUMN wait_seconds_max float8,
            ADD COLUMN asked_bytes bigint,
            ADD COLUMN original_memory_bytes bigint,
            ADD COLUMN wait_seconds_count integer,
            ADD COLUMN wait_seconds_kills integer,
            ADD COLUMN wait_seconds_bins bytea
        """
    )
