"""When a running task's GPU figures were taken, and which of its cards were idle then."""

from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE task
            ADD COLUMN interim_at timestamptz,
            ADD COLUMN idle_gpus integer,
            ADD COLUMN idle_since timestamptz
        """
    )
