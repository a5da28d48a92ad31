"""The person who gets a read token's view by signing in."""

from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.execute('ALTER TABLE token ADD COLUMN holder text COLLATE "C"')
