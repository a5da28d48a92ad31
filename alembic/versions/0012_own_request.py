"""A task's own request, its quality of service, and what its runner knows of it."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE task
            ADD COLUMN original_memory_bytes bigint,
            ADD COLUMN original_cpus float8,
            ADD COLUMN original_runtime_seconds float8,
            ADD COLUMN qos text COLLATE "C",
            ADD COLUMN error_action text COLLATE "C",
            ADD COLUMN sizing text COLLATE "C",
            ADD COLUMN used_gpus integer,
            ADD COLUMN alive_at timestamptz,
            ADD COLUMN ranks_3 bigint NOT NULL DEFAULT 0
        """
    )
