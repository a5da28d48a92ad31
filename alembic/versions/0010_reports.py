"""The reports behind tasks, a run for each user's token, and one kind of last ingest.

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
        # A row named either a way in or, after `source=`, its tasks' source. Now it names both.
        'ALTER TABLE last_ingest ADD COLUMN way_in text COLLATE "C"',
        "ALTER TABLE last_ingest DROP CONSTRAINT last_ingest_pkey",
        """
        UPDATE last_ingest SET way_in = source, source = CASE
            WHEN source IN ('table', 'tasks') THEN 'file'
            WHEN source IN ('weblog', 'nextflow-trace', 'nextflow-report', 'seqera') THEN 'nextflow'
            ELSE source END
        WHERE source NOT LIKE 'source=%'
        """,
        "UPDATE last_ingest SET way_in = '', source = substr(source, 8) WHERE way_in IS NULL",
        "ALTER TABLE last_ingest ADD PRIMARY KEY (workspace, way_in, source)",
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
