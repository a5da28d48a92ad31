"""A running task's GPU figures, and summaries of GPUs that were assumed or never used."""

from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE task
            ADD COLUMN interim_at timestamptz,
            ADD COLUMN idle_gpus integer,
            ADD COLUMN idle_since timestamptz
        """
    )
    # Answers come from the tasks until the summaries have been built anew.
    op.execute("TRUNCATE summary_period, summary")
    op.execute(
        """
        ALTER TABLE summary
            ADD COLUMN gpu_hours_assumed float8,
            ADD COLUMN gpu_hours_spare float8,
            DROP COLUMN gpu_card_mib,
            DROP COLUMN max_gpu_peak
        """
    )
