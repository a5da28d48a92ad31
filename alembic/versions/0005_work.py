"""More task fields, who sent each record, and the links between a job and its commands."""

from alembic import op

revision = "0005"
down_revision = "0004"

# Columns with no default or a constant one change only the catalog, so no table is rewritten.
STATEMENTS = """
ALTER TABLE task
    ADD COLUMN account text COLLATE "C",
    ADD COLUMN cost double precision,
    ADD COLUMN held_seconds double precision,
    ADD COLUMN node_count integer,
    ADD COLUMN ntasks integer,
    ADD COLUMN allocated_cpus double precision,
    ADD COLUMN status_basis text COLLATE "C",
    ADD COLUMN family_stated boolean NOT NULL DEFAULT false,
    ADD COLUMN sent_by text COLLATE "C",
    ADD COLUMN was_dated_at timestamptz,
    ADD COLUMN part_of text COLLATE "C",
    ADD COLUMN advised_by text COLLATE "C",
    ADD COLUMN job_status text COLLATE "C",
    ADD COLUMN job_peak_bytes bigint,
    ADD COLUMN job_held_seconds double precision;
ALTER TABLE run ADD COLUMN sent_by text COLLATE "C";
CREATE TABLE run_backfill (
    workspace text COLLATE "C",
    run text COLLATE "C",
    requests bigint NOT NULL,
    PRIMARY KEY (workspace, run)
);
CREATE TABLE import_overlap (
    workspace text COLLATE "C",
    import_id text COLLATE "C",
    later_id text COLLATE "C",
    tasks bigint NOT NULL,
    PRIMARY KEY (workspace, import_id, later_id)
)
"""


def upgrade() -> None:
    for statement in STATEMENTS.split(";\n"):
        op.execute(statement)
