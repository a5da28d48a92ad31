"""The checkpoints from which pulls go on."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute(
        """
        CREATE TABLE pull_checkpoint (
            workspace text COLLATE "C",
            origin text COLLATE "C",
            state jsonb NOT NULL,
            PRIMARY KEY (workspace, origin)
        )
        """
    )
