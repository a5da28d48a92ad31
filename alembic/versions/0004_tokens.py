"""A token's user, account, expiry and last use, and the secret that signs page sessions."""

from alembic import op

revision = "0004"
down_revision = "0003"

STATEMENTS = """
ALTER TABLE token
    ADD COLUMN "user" text COLLATE "C",
    ADD COLUMN account text COLLATE "C",
    ADD COLUMN expires_at timestamptz,
    ADD COLUMN last_used_at timestamptz;
CREATE TABLE session_secret (
    workspace text COLLATE "C" PRIMARY KEY,
    secret text COLLATE "C" NOT NULL
)
"""


def upgrade() -> None:
    for statement in STATEMENTS.split(";\n"):
        op.execute(statement)
