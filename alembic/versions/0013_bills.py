"""Prices have dates, and summaries have the quality of service and what cannot be charged."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.execute("ALTER TABLE prices ADD COLUMN valid_from timestamptz NOT NULL DEFAULT '-infinity'")
    op.execute("ALTER TABLE prices DROP CONSTRAINT prices_pkey")
    op.execute("ALTER TABLE prices ADD CONSTRAINT prices_pkey PRIMARY KEY (workspace, valid_from)")
    # Answers come from the tasks until the summaries have been built anew.
    op.execute("TRUNCATE summary_period, summary")
    op.execute(
        """
        ALTER TABLE summary
            ADD COLUMN qos text COLLATE "C",
            ADD COLUMN without_cpus integer,
            ADD COLUMN without_memory integer,
            DROP COLUMN changed
        """
    )
