"""Each workspace's prices."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.execute(
        'CREATE TABLE prices (workspace text COLLATE "C" PRIMARY KEY, prices jsonb NOT NULL)'
    )
