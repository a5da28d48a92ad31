"""A digest that is being sent, as distinct from one that was."""

from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.execute("ALTER TABLE digest_mail ADD COLUMN claimed_at timestamptz")
