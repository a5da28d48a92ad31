"""Which task rows count as work, are charged, and give advice. `app.model.links` sets the columns.

Each is a test on one row, so that no query needs a join.
"""

WORK = "duplicate_of IS NULL"
# These submit a new job for each attempt and keep the name. Schedulers keep the job.
RETRY_BY_NAME = ("nextflow", "snakemake")

# One row for each allocation, however many wrapped commands it held.
CHARGED = f"{WORK} AND part_of IS NULL"
HELD_CPUS = "coalesce(allocated_cpus, requested_cpus)"
# A killed task often cannot report its run time, but its runner knows when it began and ended.
HELD_SECONDS = """coalesce(job_held_seconds, held_seconds, runtime_seconds,
    CASE WHEN NOT clock_suspect AND finished_at >= started_at
        THEN extract(epoch FROM finished_at - started_at)::float8 END)"""

# One row for each job and recipe. A request must fit the whole job, so the job's figures hold.
ADVISES = f"{WORK} AND advised_by IS NULL"
ADVICE_STATUS = "coalesce(job_status, status)"
ADVICE_PEAK = "greatest(job_peak_bytes, peak_memory_bytes)"
ADVICE_HELD = "greatest(job_held_seconds, held_seconds)"
