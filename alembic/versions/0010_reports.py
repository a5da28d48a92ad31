"""The reports that tasks are derived from, and a run of its own for each user's token.

No task is rewritten: a row with no `digest` stands for its own report.
"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for statement in (
        """
        CREATE TABLE report (
            workspace text COLLATE "C",
            key text COLLATE "C",
            reports text COLLATE "C" NOT NULL,
            PRIMARY KEY (workspace, key)
        )
        """,
        """
        CREATE TABLE import_part (
            workspace text COLLATE "C",
            import_id text COLLATE "C",
            first_key text COLLATE "C",
            keys jsonb NOT NULL,
            PRIMARY KEY (workspace, import_id, first_key)
        )
        """,
        "DROP TABLE import_overlap",
        "ALTER TABLE task ADD COLUMN digest bigint",
        "ALTER TABLE job_event ADD COLUMN sender jsonb, ADD COLUMN later_imports jsonb",
        """ALTER TABLE run ADD COLUMN owner text COLLATE "C" NOT NULL DEFAULT ''""",
        "ALTER TABLE run DROP CONSTRAINT run_pkey",
        "ALTER TABLE run ADD PRIMARY KEY (workspace, id, owner)",
    ):
        op.execute(statement)
    # Not a join, since on Citus the tokens are on the coordinator and the runs are not.
    connection = op.get_bind()
    bound = """
        SELECT workspace, jsonb_object_agg(id, "user")::text FROM token
        WHERE "user" IS NOT NULL GROUP BY workspace
    """
    own = """
        UPDATE run SET owner = "user"
        WHERE workspace = :workspace AND "user" = CAST(CAST(:users AS text) AS jsonb) ->> sent_by
    """
    for workspace, users in connection.execute(sa.text(bound)).all():
        connection.execute(sa.text(own), {"workspace": workspace, "users": users})
