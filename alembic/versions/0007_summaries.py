"""Summaries. The service fills them in the background."""

from alembic import op

revision = "0007"
down_revision = "0006"

STATEMENTS = """
CREATE TABLE changed_day (
    workspace text COLLATE "C" NOT NULL,
    day timestamptz NOT NULL,
    id bigint NOT NULL,
    PRIMARY KEY (workspace, day, id)
);
CREATE TABLE summary_period (
    workspace text COLLATE "C" NOT NULL,
    summary text COLLATE "C" NOT NULL,
    span text COLLATE "C" NOT NULL,
    start_at timestamptz NOT NULL,
    end_at timestamptz NOT NULL,
    PRIMARY KEY (workspace, summary, span, start_at)
);
CREATE TABLE summary (
    workspace text COLLATE "C" NOT NULL,
    summary text COLLATE "C" NOT NULL,
    span text COLLATE "C" NOT NULL,
    dated_at timestamptz NOT NULL,
    number integer NOT NULL,
    pipeline text COLLATE "C",
    source text COLLATE "C",
    queue text COLLATE "C",
    status text COLLATE "C",
    stub boolean,
    charged boolean,
    retry boolean,
    gpu_name text COLLATE "C",
    priced_gpu text COLLATE "C",
    gpu_use text COLLATE "C",
    recipe text COLLATE "C",
    family text COLLATE "C",
    input_format text COLLATE "C",
    pipeline_version text COLLATE "C",
    gpu_card_mib integer,
    "user" text COLLATE "C",
    account text COLLATE "C",
    input_band smallint,
    bases_band smallint,
    size_step text COLLATE "C",
    memory_known boolean,
    fit_class bigint,
    tasks integer,
    failed integer,
    untimed integer,
    unmeasured integer,
    with_peak integer,
    with_size integer,
    no_size integer,
    read_size integer,
    no_request integer,
    no_gpu_figures integer,
    max_peak bigint,
    max_gpu_peak integer,
    first_at timestamptz,
    last_at timestamptz,
    runner_cost float8,
    core_hours float8,
    core_hours_measured float8,
    core_hours_used float8,
    core_hours_unused float8,
    gib_hours float8,
    gib_hours_measured float8,
    gib_hours_used float8,
    gib_hours_unused float8,
    gpu_hours float8,
    gpu_hours_measured float8,
    gpu_hours_used float8,
    gpu_hours_unused float8,
    changed timestamptz,
    run_seconds float8,
    first_submitted timestamptz,
    peak_memory_bytes_count integer,
    peak_memory_bytes_kills integer,
    peak_memory_bytes_sum float8,
    peak_memory_bytes_min float8,
    peak_memory_bytes_max float8,
    peak_memory_bytes_bins bytea,
    runtime_seconds_count integer,
    runtime_seconds_kills integer,
    runtime_seconds_sum float8,
    runtime_seconds_min float8,
    runtime_seconds_max float8,
    runtime_seconds_bins bytea,
    cpu_cores_count integer,
    cpu_cores_kills integer,
    cpu_cores_sum float8,
    cpu_cores_min float8,
    cpu_cores_max float8,
    cpu_cores_bins bytea,
    gpu_peak_mem_used_count integer,
    gpu_peak_mem_used_kills integer,
    gpu_peak_mem_used_sum float8,
    gpu_peak_mem_used_min float8,
    gpu_peak_mem_used_max float8,
    gpu_peak_mem_used_bins bytea,
    gpu_pct_count integer,
    gpu_pct_kills integer,
    gpu_pct_sum float8,
    gpu_pct_min float8,
    gpu_pct_max float8,
    gpu_pct_bins bytea,
    PRIMARY KEY (workspace, summary, span, dated_at, number)
)
"""


def upgrade() -> None:
    for statement in STATEMENTS.split(";\n"):
        op.execute(statement)
