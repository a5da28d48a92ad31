"""A queue's name in its scheduler."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute('ALTER TABLE queue ADD COLUMN scheduler_name text COLLATE "C"')
