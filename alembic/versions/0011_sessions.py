"""Sessions are rows that hold only hashes, in place of cookies signed with a stored secret."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.execute(
        """
        CREATE TABLE session (
            workspace text COLLATE "C",
            hash text COLLATE "C",
            token_id text COLLATE "C",
            token_proof text COLLATE "C",
            "user" text COLLATE "C",
            expires_at timestamptz NOT NULL,
            PRIMARY KEY (workspace, hash)
        )
        """
    )
    op.execute("DROP TABLE session_secret")
