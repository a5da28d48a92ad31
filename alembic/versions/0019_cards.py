"""A summary of the tasks that used a GPU's memory, for finding smaller cards."""

from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    # Only the new summary fills these, so the others stay as they are.
    op.execute(
        """
        ALTER TABLE summary
            ADD COLUMN gpu_mem integer,
            ADD COLUMN max_gpu_peak integer,
            ADD COLUMN max_runtime float8
        """
    )
