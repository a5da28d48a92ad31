"""Which digests were mailed, and who wants none."""

from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE digest_mail (
            workspace text COLLATE "C",
            week timestamptz,
            "user" text COLLATE "C",
            findings jsonb NOT NULL,
            PRIMARY KEY (workspace, week, "user")
        )
    """)
    op.execute("""
        CREATE TABLE digest_opt_out (
            workspace text COLLATE "C",
            "user" text COLLATE "C",
            PRIMARY KEY (workspace, "user")
        )
    """)
