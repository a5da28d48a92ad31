SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.merge_pairs(a jsonb, b jsonb) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    IF a IS NULL OR b IS NULL OR a @> b THEN
        RETURN coalesce(a, b);
    END IF;
    RETURN (
        SELECT jsonb_object_agg(key, value) FROM (
            SELECT key, max(value COLLATE "C") AS value
            FROM (SELECT * FROM jsonb_each_text(a) UNION ALL SELECT * FROM jsonb_each_text(b)) pair
            GROUP BY key ORDER BY key COLLATE "C" LIMIT 64
        ) kept
    );
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.changed_day (
    workspace text NOT NULL COLLATE pg_catalog."C",
    day timestamp with time zone NOT NULL,
    id bigint NOT NULL
);
CREATE TABLE public.excluded_run (
    workspace text NOT NULL COLLATE pg_catalog."C",
    run text NOT NULL COLLATE pg_catalog."C",
    reason text COLLATE pg_catalog."C",
    excluded_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.import_log (
    workspace text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    started_at timestamp with time zone NOT NULL,
    report jsonb NOT NULL
);
CREATE TABLE public.import_overlap (
    workspace text NOT NULL COLLATE pg_catalog."C",
    import_id text NOT NULL COLLATE pg_catalog."C",
    later_id text NOT NULL COLLATE pg_catalog."C",
    tasks bigint NOT NULL
);
CREATE TABLE public.job_build (
    workspace text NOT NULL COLLATE pg_catalog."C",
    cluster integer NOT NULL,
    proc integer NOT NULL,
    tasks jsonb NOT NULL
);
CREATE TABLE public.job_event (
    workspace text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    cluster integer,
    proc integer NOT NULL,
    run text COLLATE pg_catalog."C",
    import_id text NOT NULL COLLATE pg_catalog."C",
    event jsonb NOT NULL
);
CREATE TABLE public.last_ingest (
    workspace text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    seen_at timestamp with time zone NOT NULL
);
CREATE TABLE public.prices (
    workspace text NOT NULL COLLATE pg_catalog."C",
    prices jsonb NOT NULL
);
CREATE TABLE public.problem (
    workspace text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    action text NOT NULL COLLATE pg_catalog."C",
    field text NOT NULL COLLATE pg_catalog."C",
    cause text NOT NULL COLLATE pg_catalog."C",
    task text COLLATE pg_catalog."C",
    run text COLLATE pg_catalog."C",
    seen_at timestamp with time zone NOT NULL
);
CREATE TABLE public.pull_checkpoint (
    workspace text NOT NULL COLLATE pg_catalog."C",
    origin text NOT NULL COLLATE pg_catalog."C",
    state jsonb NOT NULL
);
CREATE TABLE public.queue (
    workspace text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    memory_bytes bigint,
    runtime_seconds bigint,
    cpus integer,
    gpu_memory_bytes bigint,
    is_default boolean DEFAULT false NOT NULL,
    scheduler_name text COLLATE pg_catalog."C"
);
CREATE TABLE public.recipe_alias (
    workspace text NOT NULL COLLATE pg_catalog."C",
    recipe text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.run (
    workspace text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    status text COLLATE pg_catalog."C",
    name text COLLATE pg_catalog."C",
    session_id text COLLATE pg_catalog."C",
    pipeline text COLLATE pg_catalog."C",
    pipeline_version text COLLATE pg_catalog."C",
    "user" text COLLATE pg_catalog."C",
    workspace_label text COLLATE pg_catalog."C",
    runner_version text COLLATE pg_catalog."C",
    stub boolean,
    resumed boolean,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    reported_at timestamp with time zone,
    progress jsonb,
    received_at timestamp with time zone NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    dated_at timestamp with time zone GENERATED ALWAYS AS (LEAST(started_at, received_at)) STORED,
    sent_by text COLLATE pg_catalog."C"
);
CREATE TABLE public.run_backfill (
    workspace text NOT NULL COLLATE pg_catalog."C",
    run text NOT NULL COLLATE pg_catalog."C",
    requests bigint NOT NULL
);
CREATE TABLE public.session_secret (
    workspace text NOT NULL COLLATE pg_catalog."C",
    secret text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.summary (
    workspace text NOT NULL COLLATE pg_catalog."C",
    summary text NOT NULL COLLATE pg_catalog."C",
    span text NOT NULL COLLATE pg_catalog."C",
    dated_at timestamp with time zone NOT NULL,
    number integer NOT NULL,
    pipeline text COLLATE pg_catalog."C",
    source text COLLATE pg_catalog."C",
    queue text COLLATE pg_catalog."C",
    status text COLLATE pg_catalog."C",
    stub boolean,
    charged boolean,
    retry boolean,
    gpu_name text COLLATE pg_catalog."C",
    priced_gpu text COLLATE pg_catalog."C",
    gpu_use text COLLATE pg_catalog."C",
    recipe text COLLATE pg_catalog."C",
    family text COLLATE pg_catalog."C",
    input_format text COLLATE pg_catalog."C",
    pipeline_version text COLLATE pg_catalog."C",
    gpu_card_mib integer,
    "user" text COLLATE pg_catalog."C",
    account text COLLATE pg_catalog."C",
    input_band smallint,
    bases_band smallint,
    size_step text COLLATE pg_catalog."C",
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
    first_at timestamp with time zone,
    last_at timestamp with time zone,
    runner_cost double precision,
    core_hours double precision,
    core_hours_measured double precision,
    core_hours_used double precision,
    core_hours_unused double precision,
    gib_hours double precision,
    gib_hours_measured double precision,
    gib_hours_used double precision,
    gib_hours_unused double precision,
    gpu_hours double precision,
    gpu_hours_measured double precision,
    gpu_hours_used double precision,
    gpu_hours_unused double precision,
    changed timestamp with time zone,
    run_seconds double precision,
    first_submitted timestamp with time zone,
    peak_memory_bytes_count integer,
    peak_memory_bytes_kills integer,
    peak_memory_bytes_sum double precision,
    peak_memory_bytes_min double precision,
    peak_memory_bytes_max double precision,
    peak_memory_bytes_bins bytea,
    runtime_seconds_count integer,
    runtime_seconds_kills integer,
    runtime_seconds_sum double precision,
    runtime_seconds_min double precision,
    runtime_seconds_max double precision,
    runtime_seconds_bins bytea,
    cpu_cores_count integer,
    cpu_cores_kills integer,
    cpu_cores_sum double precision,
    cpu_cores_min double precision,
    cpu_cores_max double precision,
    cpu_cores_bins bytea,
    gpu_peak_mem_used_count integer,
    gpu_peak_mem_used_kills integer,
    gpu_peak_mem_used_sum double precision,
    gpu_peak_mem_used_min double precision,
    gpu_peak_mem_used_max double precision,
    gpu_peak_mem_used_bins bytea,
    gpu_pct_count integer,
    gpu_pct_kills integer,
    gpu_pct_sum double precision,
    gpu_pct_min double precision,
    gpu_pct_max double precision,
    gpu_pct_bins bytea
);
CREATE TABLE public.summary_period (
    workspace text NOT NULL COLLATE pg_catalog."C",
    summary text NOT NULL COLLATE pg_catalog."C",
    span text NOT NULL COLLATE pg_catalog."C",
    start_at timestamp with time zone NOT NULL,
    end_at timestamp with time zone NOT NULL
);
CREATE TABLE public.task (
    workspace text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    source text COLLATE pg_catalog."C",
    recipe text COLLATE pg_catalog."C",
    recipe_as_sent text COLLATE pg_catalog."C",
    family text COLLATE pg_catalog."C",
    name text COLLATE pg_catalog."C",
    arguments text COLLATE pg_catalog."C",
    labels jsonb,
    run text COLLATE pg_catalog."C",
    pipeline text COLLATE pg_catalog."C",
    pipeline_version text COLLATE pg_catalog."C",
    "user" text COLLATE pg_catalog."C",
    cached boolean,
    stub boolean,
    status text COLLATE pg_catalog."C",
    status_inferred boolean DEFAULT false NOT NULL,
    attempt integer,
    exit_code integer,
    submitted_at timestamp with time zone,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    clock_suspect boolean DEFAULT false NOT NULL,
    input_bytes bigint,
    input_basis text COLLATE pg_catalog."C",
    input_format text COLLATE pg_catalog."C",
    input_bases bigint,
    input_reads bigint,
    input_estimated boolean DEFAULT false NOT NULL,
    peak_memory_bytes bigint,
    peak_method text COLLATE pg_catalog."C",
    runtime_seconds double precision,
    cpu_cores double precision,
    cpu_seconds double precision,
    read_bytes bigint,
    written_bytes bigint,
    requested_memory_bytes bigint,
    allocated_memory_bytes bigint,
    requested_runtime_seconds double precision,
    requested_cpus double precision,
    requested_gpus double precision,
    requested_gpu_type text COLLATE pg_catalog."C",
    resource_allocation jsonb,
    executor text COLLATE pg_catalog."C",
    native_id text COLLATE pg_catalog."C",
    queue text COLLATE pg_catalog."C",
    site text COLLATE pg_catalog."C",
    glidein_site text COLLATE pg_catalog."C",
    machine text COLLATE pg_catalog."C",
    machine_type text COLLATE pg_catalog."C",
    price_model text COLLATE pg_catalog."C",
    spot_interruptions integer,
    gpu_name text COLLATE pg_catalog."C",
    gpu_driver text COLLATE pg_catalog."C",
    gpu_mem integer,
    gpu_active_time bigint,
    gpu_pct double precision,
    gpu_peak double precision,
    gpu_pct_mem double precision,
    gpu_peak_mem double precision,
    gpu_avg_mem integer,
    gpu_peak_mem_used integer,
    gpu_avg_mem_bw_util double precision,
    gpu_peak_mem_bw_util double precision,
    gpu_extra jsonb,
    ranks_0 bigint NOT NULL,
    ranks_1 bigint NOT NULL,
    ranks_2 bigint NOT NULL,
    received_at timestamp with time zone NOT NULL,
    changed_at timestamp with time zone NOT NULL,
    import_id text COLLATE pg_catalog."C",
    duplicate_of text COLLATE pg_catalog."C",
    dated_at timestamp with time zone GENERATED ALWAYS AS (
CASE
    WHEN clock_suspect THEN '-infinity'::timestamp with time zone
    WHEN (finished_at IS NOT NULL) THEN finished_at
    WHEN (import_id IS NULL) THEN received_at
    WHEN (COALESCE(started_at, submitted_at) <= received_at) THEN COALESCE(started_at, submitted_at)
    ELSE '-infinity'::timestamp with time zone
END) STORED,
    input_band smallint GENERATED ALWAYS AS ((
CASE
    WHEN (input_bytes = 0) THEN '-1'::integer
    ELSE (64 - POSITION(('1'::"bit") IN ((input_bytes)::bit(64))))
END +
CASE
    WHEN (input_basis = 'read'::text) THEN 100
    ELSE 0
END)) STORED,
    bases_band smallint GENERATED ALWAYS AS (
CASE
    WHEN (input_bases = 0) THEN '-1'::integer
    ELSE (64 - POSITION(('1'::"bit") IN ((input_bases)::bit(64))))
END) STORED,
    account text COLLATE pg_catalog."C",
    cost double precision,
    held_seconds double precision,
    node_count integer,
    ntasks integer,
    allocated_cpus double precision,
    status_basis text COLLATE pg_catalog."C",
    family_stated boolean DEFAULT false NOT NULL,
    sent_by text COLLATE pg_catalog."C",
    was_dated_at timestamp with time zone,
    part_of text COLLATE pg_catalog."C",
    advised_by text COLLATE pg_catalog."C",
    job_status text COLLATE pg_catalog."C",
    job_peak_bytes bigint,
    job_held_seconds double precision
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_insert_scale_factor='0.02');
CREATE TABLE public.token (
    workspace text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    root boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    revoked_at timestamp with time zone,
    "user" text COLLATE pg_catalog."C",
    account text COLLATE pg_catalog."C",
    expires_at timestamp with time zone,
    last_used_at timestamp with time zone
);
INSERT INTO public.alembic_version VALUES ('0009');
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 6259020841255602362);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 4627184514063899369);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 7595097834474271513);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 8638662387336539250);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 2059885737930346959);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 5994550839939883073);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 687368190136330224);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 7675919915023111065);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 7020467819139167741);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 8177577937653060111);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 6359370466157416359);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 1984879807566028099);
INSERT INTO public.changed_day VALUES ('linked', '-infinity', 3459629325937920978);
INSERT INTO public.changed_day VALUES ('linked', '-infinity', 7050085070901652742);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 1273864181296149823);
INSERT INTO public.changed_day VALUES ('linked', '-infinity', 4266052418342018244);
INSERT INTO public.changed_day VALUES ('linked', '-infinity', 6403090122801944135);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 3631242092509033864);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 6235449905559906345);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 8844278515606397509);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 3574832453716572619);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 3868704504715618881);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 4700765019524344324);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 6140007746490119834);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 1612345762684115279);
INSERT INTO public.changed_day VALUES ('linked', '2026-03-01 00:00:00+00', 256568068834296663);
INSERT INTO public.import_log VALUES ('linked', '1a2cb1cde4adced5', '2026-12-31 07:59:56.490393+00', '{"id": "1a2cb1cde4adced5", "new": 14, "notes": [{"cause": "times without a zone were taken as UTC; set timezone if not", "count": 1, "field": null, "lines": [], "action": "assumed"}], "state": "finished", "tasks": 15, "format": "slurm", "merged": 1, "deleted": 0, "dry_run": false, "message": null, "skipped": 0, "enriched": 0, "filename": "cron.psv", "progress": 1, "unchanged": 0, "with_peak": 13, "with_size": 0, "started_at": "2026-12-31T07:59:56.490393Z"}');
INSERT INTO public.import_log VALUES ('linked', '1a2cb1cdf867f8f1', '2026-12-31 07:59:56.806544+00', '{"id": "1a2cb1cdf867f8f1", "new": 2, "notes": [{"cause": "times without a zone were taken as UTC; set timezone if not", "count": 1, "field": null, "lines": [], "action": "assumed"}], "state": "finished", "tasks": 2, "format": "slurm", "merged": 0, "deleted": 0, "dry_run": false, "message": null, "skipped": 0, "enriched": 0, "filename": "wrong.psv", "progress": 1, "unchanged": 0, "with_peak": 2, "with_size": 0, "started_at": "2026-12-31T07:59:56.806544Z"}');
INSERT INTO public.import_log VALUES ('linked', '1a2cb1cdebbacba7', '2026-12-31 07:59:56.603798+00', '{"id": "1a2cb1cdebbacba7", "new": 1, "notes": [{"cause": "times without a zone were taken as UTC; set timezone if not", "count": 1, "field": null, "lines": [], "action": "assumed"}], "state": "finished", "tasks": 2, "format": "slurm", "merged": 0, "deleted": 0, "dry_run": false, "message": null, "skipped": 0, "enriched": 0, "filename": "overlap.psv", "progress": 1, "unchanged": 1, "with_peak": 2, "with_size": 0, "started_at": "2026-12-31T07:59:56.603798Z"}');
INSERT INTO public.import_log VALUES ('linked', '1a2cb1cdf33fd16e', '2026-12-31 07:59:56.72342+00', '{"id": "1a2cb1cdf33fd16e", "new": 5, "notes": [{"cause": "times without a zone were taken as UTC; set timezone if not", "count": 1, "field": null, "lines": [], "action": "assumed"}, {"cause": "work with no name has the recipe `unnamed`; set recipe", "count": 5, "field": null, "lines": [], "action": "assumed"}], "state": "finished", "tasks": 5, "format": "htcondor-log", "merged": 0, "deleted": 0, "dry_run": false, "message": null, "skipped": 0, "enriched": 0, "filename": "pool.log", "progress": 1, "unchanged": 0, "with_peak": 5, "with_size": 0, "started_at": "2026-12-31T07:59:56.723420Z"}');
INSERT INTO public.import_log VALUES ('linked', '1a2cb1cdeea4d9fc', '2026-12-31 07:59:56.650585+00', '{"id": "1a2cb1cdeea4d9fc", "new": 3, "notes": [{"cause": "was left out; to use it, map input_bytes=input_size_mb", "count": 1, "field": "input_size_mb", "lines": [], "action": "assumed"}], "state": "finished", "tasks": 3, "format": "snakemake", "merged": 0, "deleted": 0, "dry_run": false, "message": null, "skipped": 0, "enriched": 0, "filename": "map.tsv", "progress": 1, "unchanged": 0, "with_peak": 3, "with_size": 3, "started_at": "2026-12-31T07:59:56.650585Z"}');
INSERT INTO public.import_log VALUES ('linked', '1a2cb1cdf14620f9', '2026-12-31 07:59:56.692538+00', '{"id": "1a2cb1cdf14620f9", "new": 1, "notes": [], "state": "finished", "tasks": 1, "format": "snakemake", "merged": 0, "deleted": 0, "dry_run": false, "message": null, "skipped": 0, "enriched": 0, "filename": "index.tsv", "progress": 1, "unchanged": 0, "with_peak": 1, "with_size": 0, "started_at": "2026-12-31T07:59:56.692538Z"}');
INSERT INTO public.import_log VALUES ('linked', '1a2cb1cdf6ed054a', '2026-12-31 07:59:56.782158+00', '{"id": "1a2cb1cdf6ed054a", "new": 1, "notes": [{"cause": "times without a zone were taken as UTC; set timezone if not", "count": 1, "field": null, "lines": [], "action": "assumed"}], "state": "finished", "tasks": 1, "format": "slurm", "merged": 0, "deleted": 0, "dry_run": false, "message": null, "skipped": 0, "enriched": 0, "filename": "kept.psv", "progress": 1, "unchanged": 0, "with_peak": 1, "with_size": 0, "started_at": "2026-12-31T07:59:56.782158Z"}');
INSERT INTO public.import_log VALUES ('linked', '1a2cb1cdfb5045ce', '2026-12-31 07:59:56.853155+00', '{"id": "1a2cb1cdfb5045ce", "new": 1, "notes": [{"cause": "times without a zone were taken as UTC; set timezone if not", "count": 1, "field": null, "lines": [], "action": "assumed"}], "state": "undone", "tasks": 1, "format": "slurm", "merged": 0, "deleted": 1, "dry_run": false, "message": null, "skipped": 0, "enriched": 0, "filename": "undone.psv", "progress": 1.0, "unchanged": 0, "with_peak": 1, "with_size": 0, "started_at": "2026-12-31T07:59:56.853155Z"}');
INSERT INTO public.import_overlap VALUES ('linked', '1a2cb1cde4adced5', '1a2cb1cdebbacba7', 1);
INSERT INTO public.job_build VALUES ('linked', 31, 0, '[{"id": "htcondor:ap.example.org:31.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "held_seconds": 1, "submitted_at": 1, "runtime_seconds": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 1, "machine": "node.example.org", "executor": "condor", "cpu_cores": 1.0, "exit_code": 0, "native_id": "31.0", "started_at": "2026-03-01T10:00:10Z", "finished_at": "2026-03-01T10:01:50Z", "peak_method": "scheduler", "held_seconds": 100.0, "submitted_at": "2026-03-01T10:00:00Z", "recipe_as_sent": "unnamed", "requested_cpus": 4.0, "runtime_seconds": 100.0, "peak_memory_bytes": 104857600, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}]');
INSERT INTO public.job_build VALUES ('linked', 32, 0, '[{"id": "htcondor:ap.example.org:32.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "held_seconds": 1, "submitted_at": 1, "runtime_seconds": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "out_of_memory", "attempt": 1, "machine": "node.example.org", "executor": "condor", "native_id": "32.0", "started_at": "2026-03-01T10:00:10Z", "finished_at": "2026-03-01T10:00:40Z", "peak_method": "scheduler", "held_seconds": 30.0, "submitted_at": "2026-03-01T10:00:00Z", "recipe_as_sent": "unnamed", "requested_cpus": 4.0, "runtime_seconds": 30.0, "peak_memory_bytes": 104857600, "allocated_memory_bytes": 268435456}, {"id": "htcondor:ap.example.org:32.0:2", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "held_seconds": 1, "submitted_at": 1, "runtime_seconds": 1, "peak_memory_bytes": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 2, "machine": "node.example.org", "executor": "condor", "cpu_cores": 1.0, "exit_code": 0, "native_id": "32.0", "started_at": "2026-03-01T10:01:00Z", "finished_at": "2026-03-01T10:01:50Z", "peak_method": "scheduler", "held_seconds": 50.0, "submitted_at": "2026-03-01T10:00:00Z", "recipe_as_sent": "unnamed", "requested_cpus": 4.0, "runtime_seconds": 50.0, "peak_memory_bytes": 104857600, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}]');
INSERT INTO public.job_build VALUES ('linked', 33, 0, '[{"id": "htcondor:ap.example.org:33.0:1", "ranks": {"recipe": 0, "started_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "running", "attempt": 1, "machine": "node.example.org", "executor": "condor", "native_id": "33.0", "started_at": "2026-03-01T10:00:10Z", "peak_method": "scheduler", "submitted_at": "2026-03-01T10:00:00Z", "recipe_as_sent": "unnamed", "peak_memory_bytes": 104857600, "allocated_memory_bytes": 268435456}]');
INSERT INTO public.job_build VALUES ('linked', 34, 0, '[{"id": "htcondor:ap.example.org:34.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "held_seconds": 1, "submitted_at": 1, "runtime_seconds": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 1, "machine": "node.example.org", "executor": "condor", "cpu_cores": 1.0, "exit_code": 0, "native_id": "34.0", "started_at": "2026-03-01T10:00:10Z", "finished_at": "2026-03-01T10:01:50Z", "peak_method": "scheduler", "held_seconds": 100.0, "submitted_at": "2026-03-01T10:00:00Z", "recipe_as_sent": "unnamed", "requested_cpus": 4.0, "runtime_seconds": 100.0, "peak_memory_bytes": 104857600, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}]');
INSERT INTO public.job_event VALUES ('linked', '022af4421732f0b9eb61abeb', 32, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "terminate", "type": "Event", "clock": 1772359310, "order": 1772359310, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "cpu_cores": 1.0, "exit_code": 0, "requested_cpus": 4.0, "peak_memory_bytes": 104857600, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}, "cluster": 32, "version": 1}');
INSERT INTO public.job_event VALUES ('linked', '03a4f1a653fa559290c4c227', 34, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "size", "type": "Event", "clock": 1772359220, "order": 1772359220, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 104857600}, "cluster": 34}');
INSERT INTO public.job_event VALUES ('linked', '1116ed368d75697c9e38c222', 32, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "hold", "type": "Event", "clock": 1772359240, "order": 1772359240, "schedd": [0, "ap.example.org"], "values": {"status": "out_of_memory"}, "cluster": 32, "version": 1}');
INSERT INTO public.job_event VALUES ('linked', '16d7455535e017f40e7c1a2f', 31, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "size", "type": "Event", "clock": 1772359220, "order": 1772359220, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 104857600}, "cluster": 31}');
INSERT INTO public.job_event VALUES ('linked', '1a4d15ce5e7917ddb07fecde', 33, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "size", "type": "Event", "clock": 1772359220, "order": 1772359220, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 104857600}, "cluster": 33}');
INSERT INTO public.job_event VALUES ('linked', '20c9e4f7a3c36dc57280a12e', 31, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "execute", "type": "Event", "clock": 1772359210, "order": 1772359210, "schedd": [0, "ap.example.org"], "values": {"machine": "node.example.org", "allocated_memory_bytes": 268435456}, "cluster": 31}');
INSERT INTO public.job_event VALUES ('linked', '281822811831f9ad241cba8c', 34, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "terminate", "type": "Event", "clock": 1772359310, "order": 1772359310, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "cpu_cores": 1.0, "exit_code": 0, "requested_cpus": 4.0, "peak_memory_bytes": 104857600, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 34, "version": 1}');
INSERT INTO public.job_event VALUES ('linked', '35b762a6124acdefbcd088e8', 34, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "submit", "type": "Event", "clock": 1772359200, "order": 1772359200, "schedd": [0, "ap.example.org"], "cluster": 34}');
INSERT INTO public.job_event VALUES ('linked', '3c2d662073a2b9de0c6b2867', 32, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "execute", "type": "Event", "clock": 1772359210, "order": 1772359210, "schedd": [0, "ap.example.org"], "values": {"machine": "node.example.org", "allocated_memory_bytes": 268435456}, "cluster": 32}');
INSERT INTO public.job_event VALUES ('linked', '3de84ae02b77ef14abf094e3', 34, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "execute", "type": "Event", "clock": 1772359210, "order": 1772359210, "schedd": [0, "ap.example.org"], "values": {"machine": "node.example.org", "allocated_memory_bytes": 268435456}, "cluster": 34}');
INSERT INTO public.job_event VALUES ('linked', '75c11b09e154805ac2741ba0', 33, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "submit", "type": "Event", "clock": 1772359200, "order": 1772359200, "schedd": [0, "ap.example.org"], "cluster": 33}');
INSERT INTO public.job_event VALUES ('linked', '81d9bf4b01f7af0150ea7716', 31, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "submit", "type": "Event", "clock": 1772359200, "order": 1772359200, "schedd": [0, "ap.example.org"], "cluster": 31}');
INSERT INTO public.job_event VALUES ('linked', '824a5fc69bcc5eee0f58cb41', 33, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "execute", "type": "Event", "clock": 1772359210, "order": 1772359210, "schedd": [0, "ap.example.org"], "values": {"machine": "node.example.org", "allocated_memory_bytes": 268435456}, "cluster": 33}');
INSERT INTO public.job_event VALUES ('linked', '94343f609e519c894691b6f7', 32, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "execute", "type": "Event", "clock": 1772359260, "order": 1772359260, "schedd": [0, "ap.example.org"], "values": {"machine": "node.example.org", "allocated_memory_bytes": 536870912}, "cluster": 32}');
INSERT INTO public.job_event VALUES ('linked', 'a22024d1676b651b494a62b9', 32, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "submit", "type": "Event", "clock": 1772359200, "order": 1772359200, "schedd": [0, "ap.example.org"], "cluster": 32}');
INSERT INTO public.job_event VALUES ('linked', 'b62fd8690cb1340809e769a9', 31, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "terminate", "type": "Event", "clock": 1772359310, "order": 1772359310, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "cpu_cores": 1.0, "exit_code": 0, "requested_cpus": 4.0, "peak_memory_bytes": 104857600, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 31, "version": 1}');
INSERT INTO public.job_event VALUES ('linked', 'b774a98a0bdb4346c0544707', 32, 0, NULL, '1a2cb1cdf33fd16e', '{"kind": "size", "type": "Event", "clock": 1772359220, "order": 1772359220, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 104857600}, "cluster": 32}');
INSERT INTO public.last_ingest VALUES ('linked', 'nextflow', '2026-12-31 07:59:56.161578+00');
INSERT INTO public.last_ingest VALUES ('linked', 'source=nextflow', '2026-12-31 07:59:56.161578+00');
INSERT INTO public.last_ingest VALUES ('linked', 'api', '2026-12-31 07:59:56.322934+00');
INSERT INTO public.last_ingest VALUES ('linked', 'source=snakemake', '2026-12-31 07:59:56.322934+00');
INSERT INTO public.last_ingest VALUES ('linked', 'source=agent', '2026-12-31 07:59:56.338755+00');
INSERT INTO public.last_ingest VALUES ('linked', 'slurm', '2026-12-31 07:59:56.500218+00');
INSERT INTO public.last_ingest VALUES ('linked', 'source=slurm', '2026-12-31 07:59:56.500218+00');
INSERT INTO public.last_ingest VALUES ('linked', 'snakemake', '2026-12-31 07:59:56.66062+00');
INSERT INTO public.last_ingest VALUES ('linked', 'htcondor', '2026-12-31 07:59:56.753413+00');
INSERT INTO public.last_ingest VALUES ('linked', 'source=htcondor', '2026-12-31 07:59:56.753413+00');
INSERT INTO public.prices VALUES ('linked', '{"queues": {}, "currency": "EUR", "gib_hour": 0.004, "gpu_hour": null, "core_hour": 0.02, "gpu_models": {}}');
INSERT INTO public.run VALUES ('linked', 'pbda32nu6h3sqis4', 'nextflow', 'succeeded', 'nightly', 'ada-1', 'main.nf', NULL, 'ada', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-31 07:59:56.161578+00', '2026-12-31 07:59:56.262203+00', DEFAULT, '941df98cd7f8');
INSERT INTO public.run VALUES ('linked', '4kmi2y4zb3mh6mbx', 'nextflow', 'succeeded', 'weekly', 'bob-1', 'main.nf', NULL, 'bob', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-31 07:59:56.275527+00', '2026-12-31 07:59:56.311769+00', DEFAULT, 'da5873efe86a');
INSERT INTO public.run VALUES ('linked', 'bob-smk', 'api', NULL, NULL, NULL, NULL, NULL, 'bob', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-31 07:59:56.322934+00', '2026-12-31 07:59:56.322934+00', DEFAULT, 'da5873efe86a');
INSERT INTO public.run VALUES ('linked', '5f9f1031-a8bc-41be-b0fe-7bf19c532457', 'slurm', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-31 07:59:56.500218+00', '2026-12-31 07:59:56.500218+00', DEFAULT, 'b41b99b9248c');
INSERT INTO public.task VALUES ('linked', 'nextflow:ab/000004:b44ad9f9c57e6894', 'nextflow', 'A:ALIGN', 'A:ALIGN', 'ALIGN', 'A:ALIGN (4)', NULL, NULL, 'pbda32nu6h3sqis4', 'main.nf', NULL, 'ada', false, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:02:10+00', false, NULL, NULL, NULL, NULL, NULL, false, 314572800, 'sampled_hwm', 130, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '4', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880105652264067075, 231978665923, 0, '2026-12-31 07:59:56.225755+00', '2026-12-31 07:59:56.225755+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 130, NULL, NULL, NULL, NULL, false, '941df98cd7f8', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'nextflow:ab/000006:c2d4ffa8cb882390', 'nextflow', 'A:ALIGN', 'A:ALIGN', 'ALIGN', 'A:ALIGN (6)', NULL, NULL, 'pbda32nu6h3sqis4', 'main.nf', NULL, 'ada', false, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:02:50+00', false, NULL, NULL, NULL, NULL, NULL, false, 314572800, 'sampled_hwm', 170, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '6', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880105652264067075, 231978665923, 0, '2026-12-31 07:59:56.225756+00', '2026-12-31 07:59:56.225756+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 170, NULL, NULL, NULL, NULL, false, '941df98cd7f8', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'agent:14-align', 'agent', 'align', 'align', 'align', NULL, NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, 1, 0, NULL, '2026-03-01 10:01:45+00', '2026-03-01 10:04:55+00', false, 1000, 'declared', NULL, NULL, NULL, false, 503316480, NULL, 190, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '14', NULL, 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4442009796862975, 448, 0, '2026-12-31 07:59:56.338758+00', '2026-12-31 07:59:56.338758+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, NULL, NULL, NULL, NULL, NULL, false, '941df98cd7f8', NULL, 'slurm:core:14:2026-03-01T10:00:00', NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'agent:15-align', 'agent', 'align', 'align', 'align', NULL, NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, 1, 0, NULL, '2026-03-01 10:00:15+00', '2026-03-01 10:00:35+00', false, 1000, 'declared', NULL, NULL, NULL, false, 503316480, NULL, 20, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '15', NULL, 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4442009796862975, 448, 0, '2026-12-31 07:59:56.33876+00', '2026-12-31 07:59:56.33876+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, NULL, NULL, NULL, NULL, NULL, false, '941df98cd7f8', NULL, 'slurm:core:15:2026-03-01T10:00:00', NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:21:2026-03-01T10:00:00', 'slurm', 'map', 'map', 'map', 'rule_map_wildcards_a', NULL, NULL, '5f9f1031-a8bc-41be-b0fe-7bf19c532457', NULL, NULL, 'bob', NULL, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:10:20+00', false, 16777216, 'declared', NULL, NULL, NULL, false, 340787200, 'scheduler', 620, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '21', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880105338731323515, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.50023+00', '2026-12-31 07:59:56.671782+00', '1a2cb1cde4adced5', NULL, DEFAULT, DEFAULT, DEFAULT, 'marine', NULL, 620, NULL, NULL, 4, NULL, false, 'b41b99b9248c', '2026-03-01 10:10:20+00', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:15:2026-03-01T10:00:00', 'agent', 'trim', 'trim', 'trim', NULL, NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, 1, 0, NULL, '2026-03-01 10:00:00+00', '2026-03-01 10:00:10+00', false, 1000, 'declared', NULL, NULL, NULL, false, 62914560, NULL, 10, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '15', NULL, 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4442009796862975, 448, 0, '2026-12-31 07:59:56.338759+00', '2026-12-31 07:59:56.338759+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, NULL, NULL, NULL, NULL, NULL, false, '941df98cd7f8', NULL, NULL, NULL, NULL, NULL, 35);
INSERT INTO public.task VALUES ('linked', 'slurm:core:22:2026-03-01T10:00:00', 'slurm', 'map', 'map', 'map', 'rule_map_wildcards_b', NULL, NULL, '5f9f1031-a8bc-41be-b0fe-7bf19c532457', NULL, NULL, 'bob', NULL, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:11:40+00', false, 18874368, 'declared', NULL, NULL, NULL, false, 340787200, 'scheduler', 700, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '22', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880105338731323515, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.500231+00', '2026-12-31 07:59:56.671782+00', '1a2cb1cde4adced5', NULL, DEFAULT, DEFAULT, DEFAULT, 'marine', NULL, 700, NULL, NULL, 4, NULL, false, 'b41b99b9248c', '2026-03-01 10:11:40+00', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:13:2026-03-01T10:00:00', 'slurm', 'wrap', 'wrap', 'wrap', 'wrap', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, 1, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:10:00+00', false, 1000, 'declared', NULL, NULL, NULL, false, 838860800, 'scheduler', 600, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '13', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 15414210276188283, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.500227+00', '2026-12-31 07:59:56.500227+00', '1a2cb1cde4adced5', NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 600, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:14:2026-03-01T10:00:00', 'slurm', 'steps', 'steps', 'steps', 'steps', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, 1, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:05:00+00', false, 1000, 'declared', NULL, NULL, NULL, false, 524288000, 'scheduler', 300, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '14', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 15414210276188283, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.500228+00', '2026-12-31 07:59:56.500228+00', '1a2cb1cde4adced5', NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 300, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:16:2026-03-01T10:00:00', 'slurm', 'long', 'long', 'long', 'long', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'running', false, NULL, NULL, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', NULL, false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '16', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 14284874395418624, 15075385639104, 6755605599485952, '2026-12-31 07:59:56.500229+00', '2026-12-31 07:59:56.500229+00', '1a2cb1cde4adced5', NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, NULL, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:24:2026-03-01T10:00:00', 'slurm', 'index', 'index', 'index', 'rule_index', NULL, NULL, '5f9f1031-a8bc-41be-b0fe-7bf19c532457', NULL, NULL, 'bob', NULL, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:01:30+00', false, NULL, NULL, NULL, NULL, NULL, false, 340787200, 'scheduler', 90, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '24', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880105338731323395, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.500232+00', '2026-12-31 07:59:56.500232+00', '1a2cb1cde4adced5', NULL, DEFAULT, DEFAULT, DEFAULT, 'marine', NULL, 90, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'nextflow:ab/000022:304b3f698cebec5d', 'nextflow', 'B:CALL', 'B:CALL', 'CALL', 'B:CALL (1)', NULL, NULL, '4kmi2y4zb3mh6mbx', 'main.nf', NULL, 'bob', false, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:01:45+00', false, NULL, NULL, NULL, NULL, NULL, false, 314572800, 'sampled_hwm', 105, NULL, NULL, NULL, NULL, 943718400, 268435456, NULL, 4, NULL, NULL, NULL, 'condor', '34.0', NULL, NULL, NULL, 'node.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880105652264067075, 231978665923, 13194139533312, '2026-12-31 07:59:56.296409+00', '2026-12-31 07:59:56.76567+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'marine', NULL, 100, NULL, NULL, NULL, NULL, false, 'da5873efe86a', '2026-03-01 10:01:45+00', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:12:2026-03-01T10:00:00', 'agent', 'qc', 'qc', 'qc', 'qc', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, 1, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:01:35+00', false, 1000, 'declared', NULL, NULL, NULL, false, 293601280, NULL, 95, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '12', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 17952810826458111, 15075385639360, 6768799739019264, '2026-12-31 07:59:56.500226+00', '2026-12-31 07:59:56.824909+00', '1a2cb1cde4adced5', NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 100, NULL, NULL, 4, NULL, false, 'b41b99b9248c', '2026-03-01 10:01:40+00', NULL, NULL, NULL, 329252864, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:5:2026-03-01T10:00:00', 'slurm', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN_(5)', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:02:30+00', false, NULL, NULL, NULL, NULL, NULL, false, 419430400, 'scheduler', 150, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '5', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 15414210276188163, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.500222+00', '2026-12-31 07:59:56.500222+00', '1a2cb1cde4adced5', NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 150, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:11:2026-03-01T10:00:00', 'agent', 'qc', 'qc', 'qc', 'qc', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, 1, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:01:35+00', false, 1000, 'declared', NULL, NULL, NULL, false, 293601280, NULL, 95, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '11', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 17952810826458111, 15075385639360, 6768799739019264, '2026-12-31 07:59:56.338755+00', '2026-12-31 07:59:56.500226+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 100, NULL, NULL, 4, NULL, false, '941df98cd7f8', '2026-03-01 10:01:35+00', NULL, NULL, NULL, 329252864, NULL);
INSERT INTO public.task VALUES ('linked', 'agent:slurm:core:13:2026-03-01T10:00:00', 'agent', 'qc', 'qc', 'qc', NULL, NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, 1, 0, NULL, '2026-03-01 10:00:00+00', '2026-03-01 10:00:20+00', false, 1000, 'declared', NULL, NULL, NULL, false, 50331648, NULL, 20, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '13', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4442009796862975, 448, 0, '2026-12-31 07:59:56.338756+00', '2026-12-31 07:59:56.338756+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, NULL, NULL, NULL, NULL, NULL, false, '941df98cd7f8', NULL, 'slurm:core:13:2026-03-01T10:00:00', NULL, NULL, 838860800, 600);
INSERT INTO public.task VALUES ('linked', 'agent:slurm:core:14:2026-03-01T10:00:00', 'agent', 'trim', 'trim', 'trim', NULL, NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, 1, 0, NULL, '2026-03-01 10:00:00+00', '2026-03-01 10:01:40+00', false, 1000, 'declared', NULL, NULL, NULL, false, 62914560, NULL, 100, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '14', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4442009796862975, 448, 0, '2026-12-31 07:59:56.338757+00', '2026-12-31 07:59:56.338757+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, NULL, NULL, NULL, NULL, NULL, false, '941df98cd7f8', NULL, 'slurm:core:14:2026-03-01T10:00:00', NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:1:2026-03-01T10:00:00', 'slurm', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN_(1)', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:01:40+00', false, NULL, NULL, NULL, NULL, NULL, false, 419430400, 'scheduler', 100, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '1', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 15414210276188163, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.500219+00', '2026-12-31 07:59:56.500219+00', '1a2cb1cde4adced5', 'nextflow:ab/000001:e0948a39f04330ed', DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 100, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:2:2026-03-01T10:00:00', 'slurm', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN_(2)', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'out_of_memory', false, NULL, NULL, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:00:50+00', false, NULL, NULL, NULL, NULL, NULL, false, 933232640, 'scheduler', 50, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '2', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 15410911741304835, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.50022+00', '2026-12-31 07:59:56.50022+00', '1a2cb1cde4adced5', 'nextflow:ab/000002:5ff38075f75d7baf', DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 50, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:3:2026-03-01T10:00:00', 'slurm', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN_(3)', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'cancelled', false, NULL, NULL, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:00:30+00', false, NULL, NULL, NULL, NULL, NULL, false, 104857600, 'scheduler', 30, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '3', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 15410911741304835, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.500218+00', '2026-12-31 07:59:56.500218+00', '1a2cb1cde4adced5', 'nextflow:ab/000003:3d0d28d3eca228e4', DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 30, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:3:2026-03-01T10:00:40', 'slurm', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN_(3)', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:40+00', '2026-03-01 10:00:40+00', '2026-03-01 10:01:50+00', false, NULL, NULL, NULL, NULL, NULL, false, 419430400, 'scheduler', 70, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '3', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 15414210276188163, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.500221+00', '2026-12-31 07:59:56.500221+00', '1a2cb1cde4adced5', 'nextflow:ab/000003:3d0d28d3eca228e4', DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 70, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:6:2026-03-01T10:00:00', 'slurm', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN', 'nf-A_ALIGN_(6)', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'running', false, NULL, NULL, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', NULL, false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '6', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 14284874395418624, 15075385639104, 6755605599485952, '2026-12-31 07:59:56.500223+00', '2026-12-31 07:59:56.500223+00', '1a2cb1cde4adced5', 'nextflow:ab/000006:c2d4ffa8cb882390', DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, NULL, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:7:2026-03-01T10:00:00', 'slurm', 'sort', 'sort', 'sort', 'rule_sort', NULL, NULL, '5f9f1031-a8bc-41be-b0fe-7bf19c532457', NULL, NULL, 'bob', NULL, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:00:44+00', false, NULL, NULL, NULL, NULL, NULL, false, 340787200, 'scheduler', 44, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '7', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880105338731323395, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.500224+00', '2026-12-31 07:59:56.500224+00', '1a2cb1cde4adced5', 'snakemake:sort-7', DEFAULT, DEFAULT, DEFAULT, 'marine', NULL, 44, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'nextflow:ab/000001:e0948a39f04330ed', 'nextflow', 'A:ALIGN', 'A:ALIGN', 'ALIGN', 'A:ALIGN (1)', NULL, NULL, 'pbda32nu6h3sqis4', 'main.nf', NULL, 'ada', false, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:01:30+00', false, NULL, NULL, NULL, NULL, NULL, false, 314572800, 'sampled_hwm', 90, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '1', 'std', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880105652264067075, 231978665923, 13194139533312, '2026-12-31 07:59:56.225752+00', '2026-12-31 07:59:56.572274+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 100, NULL, NULL, 4, NULL, false, '941df98cd7f8', '2026-03-01 10:01:30+00', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'nextflow:ab/000002:5ff38075f75d7baf', 'nextflow', 'A:ALIGN', 'A:ALIGN', 'ALIGN', 'A:ALIGN (2)', NULL, NULL, 'pbda32nu6h3sqis4', 'main.nf', NULL, 'ada', false, NULL, 'out_of_memory', false, NULL, 1, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:00:45+00', false, NULL, NULL, NULL, NULL, NULL, false, 933232640, 'scheduler', 45, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '2', 'std', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880105652264042499, 231978665923, 13194139533312, '2026-12-31 07:59:56.225753+00', '2026-12-31 07:59:56.572274+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 50, NULL, NULL, 4, NULL, false, '941df98cd7f8', '2026-03-01 10:00:45+00', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'nextflow:ab/000003:3d0d28d3eca228e4', 'nextflow', 'A:ALIGN', 'A:ALIGN', 'ALIGN', 'A:ALIGN (3)', NULL, NULL, 'pbda32nu6h3sqis4', 'main.nf', NULL, 'ada', false, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:01:05+00', false, NULL, NULL, NULL, NULL, NULL, false, 314572800, 'sampled_hwm', 65, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '3', 'std', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880105652264067075, 231978665923, 13194139533312, '2026-12-31 07:59:56.225754+00', '2026-12-31 07:59:56.572274+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 100, NULL, NULL, 4, NULL, false, '941df98cd7f8', '2026-03-01 10:01:05+00', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'snakemake:sort-7', 'snakemake', 'sort', 'sort', 'sort', NULL, NULL, NULL, 'bob-smk', NULL, NULL, 'bob', NULL, NULL, 'succeeded', false, NULL, NULL, NULL, NULL, '2026-03-01 10:00:44+00', false, NULL, NULL, NULL, NULL, NULL, false, 209715200, NULL, 40, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '7', 'std', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 866591496865013763, 231928234432, 13194139533312, '2026-12-31 07:59:56.322934+00', '2026-12-31 07:59:56.572274+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, 'marine', NULL, 44, NULL, NULL, 4, NULL, false, 'da5873efe86a', '2026-03-01 10:00:44+00', NULL, NULL, NULL, 340787200, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:17:2026-03-01T10:00:00', 'slurm', 'late', 'late', 'late', 'late', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:01:20+00', false, NULL, NULL, NULL, NULL, NULL, false, 419430400, 'scheduler', 80, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '17', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 15414210276188163, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.607496+00', '2026-12-31 07:59:56.607496+00', '1a2cb1cdebbacba7', NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 80, NULL, NULL, 4, NULL, false, 'b41b99b9248c', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'row:b9208e1cd7307a8c9b4da23d:1', 'snakemake', 'map', 'map', 'map', 'map (sample=c)', NULL, NULL, NULL, NULL, NULL, 'bob', NULL, NULL, 'succeeded', false, NULL, NULL, NULL, NULL, NULL, false, 14680064, 'declared', NULL, NULL, NULL, false, 199229440, 'sampled_rss', 500, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 5136918325043448, 448, 0, '2026-12-31 07:59:56.660622+00', '2026-12-31 07:59:56.660622+00', '1a2cb1cdeea4d9fc', NULL, DEFAULT, DEFAULT, DEFAULT, 'marine', NULL, NULL, NULL, NULL, NULL, 'end', false, 'da5873efe86a', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'row:18544da333764e952d445683:1', 'snakemake', 'map', 'map', 'map', 'map (sample=a)', NULL, NULL, NULL, NULL, NULL, 'bob', NULL, NULL, 'succeeded', false, NULL, NULL, NULL, NULL, NULL, false, 16777216, 'declared', NULL, NULL, NULL, false, 209715200, 'sampled_rss', 600, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 5136918325043448, 448, 0, '2026-12-31 07:59:56.66062+00', '2026-12-31 07:59:56.66062+00', '1a2cb1cdeea4d9fc', 'slurm:core:21:2026-03-01T10:00:00', DEFAULT, DEFAULT, DEFAULT, 'marine', NULL, NULL, NULL, NULL, NULL, 'end', false, 'da5873efe86a', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'row:bf40124b77e364430fc99789:1', 'snakemake', 'map', 'map', 'map', 'map (sample=b)', NULL, NULL, NULL, NULL, NULL, 'bob', NULL, NULL, 'succeeded', false, NULL, NULL, NULL, NULL, NULL, false, 18874368, 'declared', NULL, NULL, NULL, false, 220200960, 'sampled_rss', 690, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 5136918325043448, 448, 0, '2026-12-31 07:59:56.660621+00', '2026-12-31 07:59:56.660621+00', '1a2cb1cdeea4d9fc', 'slurm:core:22:2026-03-01T10:00:00', DEFAULT, DEFAULT, DEFAULT, 'marine', NULL, NULL, NULL, NULL, NULL, 'end', false, 'da5873efe86a', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'row:93aeb0a2aee13c77d5cc1ed8:1', 'snakemake', 'index', 'index', 'index', NULL, NULL, NULL, NULL, NULL, NULL, 'bob', NULL, NULL, 'succeeded', false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, false, 125829120, 'sampled_rss', 80, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 633318697672704, 448, 0, '2026-12-31 07:59:56.699572+00', '2026-12-31 07:59:56.699572+00', '1a2cb1cdf14620f9', 'slurm:core:24:2026-03-01T10:00:00', DEFAULT, DEFAULT, DEFAULT, 'marine', NULL, NULL, NULL, NULL, NULL, 'end', false, 'da5873efe86a', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'htcondor:ap.example.org:31.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:10+00', '2026-03-01 10:01:50+00', false, NULL, NULL, NULL, NULL, NULL, false, 104857600, 'scheduler', 100, 1, NULL, NULL, NULL, 268435456, 268435456, NULL, 4, NULL, NULL, NULL, 'condor', '31.0', NULL, NULL, NULL, 'node.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949814452227, 844656909582336, 4398046511104, '2026-12-31 07:59:56.753413+00', '2026-12-31 07:59:56.753413+00', '1a2cb1cdf33fd16e', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 100, NULL, NULL, NULL, NULL, false, '3034818cd97f', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'htcondor:ap.example.org:32.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'out_of_memory', false, 1, NULL, '2026-03-01 10:00:00+00', '2026-03-01 10:00:10+00', '2026-03-01 10:00:40+00', false, NULL, NULL, NULL, NULL, NULL, false, 104857600, 'scheduler', 30, NULL, NULL, NULL, NULL, NULL, 268435456, NULL, 4, NULL, NULL, NULL, 'condor', '32.0', NULL, NULL, NULL, 'node.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 237651277996035, 844656909484032, 4398046511104, '2026-12-31 07:59:56.753414+00', '2026-12-31 07:59:56.753414+00', '1a2cb1cdf33fd16e', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 30, NULL, NULL, NULL, NULL, false, '3034818cd97f', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'htcondor:ap.example.org:32.0:2', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 2, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:01:00+00', '2026-03-01 10:01:50+00', false, NULL, NULL, NULL, NULL, NULL, false, 104857600, 'scheduler', 50, 1, NULL, NULL, NULL, 536870912, 536870912, NULL, 4, NULL, NULL, NULL, 'condor', '32.0', NULL, NULL, NULL, 'node.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949814435843, 844656909582336, 4398046511104, '2026-12-31 07:59:56.753415+00', '2026-12-31 07:59:56.753415+00', '1a2cb1cdf33fd16e', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 50, NULL, NULL, NULL, NULL, false, '3034818cd97f', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'htcondor:ap.example.org:33.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'running', false, 1, NULL, '2026-03-01 10:00:00+00', '2026-03-01 10:00:10+00', NULL, false, NULL, NULL, NULL, NULL, NULL, false, 104857600, 'scheduler', NULL, NULL, NULL, NULL, NULL, NULL, 268435456, NULL, NULL, NULL, NULL, NULL, 'condor', '33.0', NULL, NULL, NULL, 'node.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 237513838977024, 844656859152384, 0, '2026-12-31 07:59:56.753416+00', '2026-12-31 07:59:56.753416+00', '1a2cb1cdf33fd16e', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, '3034818cd97f', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'htcondor:ap.example.org:34.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:10+00', '2026-03-01 10:01:50+00', false, NULL, NULL, NULL, NULL, NULL, false, 104857600, 'scheduler', 100, 1, NULL, NULL, NULL, 268435456, 268435456, NULL, 4, NULL, NULL, NULL, 'condor', '34.0', NULL, NULL, NULL, 'node.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949814452227, 844656909582336, 4398046511104, '2026-12-31 07:59:56.753417+00', '2026-12-31 07:59:56.753417+00', '1a2cb1cdf33fd16e', 'nextflow:ab/000022:304b3f698cebec5d', DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 100, NULL, NULL, NULL, NULL, false, '3034818cd97f', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:41:2026-03-01T10:00:00', 'slurm', 'kept', 'kept', 'kept', 'kept', NULL, NULL, NULL, NULL, NULL, 'bob', NULL, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:01:50+00', false, NULL, NULL, NULL, NULL, NULL, false, 419430400, 'scheduler', 110, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '41', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 15414210276188163, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.787517+00', '2026-12-31 07:59:56.787517+00', '1a2cb1cdf6ed054a', NULL, DEFAULT, DEFAULT, DEFAULT, 'marine', NULL, 110, NULL, NULL, 4, NULL, false, '3034818cd97f', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:42:2026-03-01T10:00:00', 'slurm', 'wrong', 'wrong', 'wrong', 'wrong', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:02:00+00', false, NULL, NULL, NULL, NULL, NULL, false, 419430400, 'scheduler', 120, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '42', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 15414210276188163, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.811496+00', '2026-12-31 07:59:56.811496+00', '1a2cb1cdf867f8f1', NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 120, NULL, NULL, 4, NULL, false, '3034818cd97f', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('linked', 'slurm:core:43:2026-03-01T10:00:00', 'slurm', 'wrong', 'wrong', 'wrong', 'wrong', NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'succeeded', false, NULL, 0, '2026-03-01 10:00:00+00', '2026-03-01 10:00:00+00', '2026-03-01 10:02:10+00', false, NULL, NULL, NULL, NULL, NULL, false, 419430400, 'scheduler', 130, NULL, NULL, NULL, NULL, 943718400, NULL, NULL, 4, NULL, NULL, NULL, 'slurm', '43', 'std', 'core', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 15414210276188163, 15075385639104, 6768799739019264, '2026-12-31 07:59:56.811497+00', '2026-12-31 07:59:56.811497+00', '1a2cb1cdf867f8f1', NULL, DEFAULT, DEFAULT, DEFAULT, 'soil', NULL, 130, NULL, NULL, 4, NULL, false, '3034818cd97f', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.token VALUES ('linked', '2df094d03c08', '2df094d03c08f7d6b9d8ac0ccff3cbeb7427275dafe18b3c21ac3501955401d9', '', 'admin', false, '2026-12-31 07:59:55.954265+00', NULL, NULL, NULL, NULL, '2026-12-31 07:59:55.981851+00');
INSERT INTO public.token VALUES ('linked', '3034818cd97f', '3034818cd97f993b4beffd63b3cdcf082eb18423d81cae456d2db10c432bb5e3', 'writer', 'write', false, '2026-12-31 07:59:56.034443+00', NULL, NULL, NULL, NULL, '2026-12-31 07:59:56.717321+00');
INSERT INTO public.token VALUES ('linked', '941df98cd7f8', '941df98cd7f88142396b63aa43c03d72aaa3457a82511eb0c6a92a9b202ec1a1', 'ada', 'job', false, '2026-12-31 07:59:56.056248+00', NULL, 'ada', 'soil', NULL, '2026-12-31 07:59:56.160889+00');
INSERT INTO public.token VALUES ('linked', '98027ef44828', '98027ef44828955ab05e24f596b060779f9cd511eb2cc8894a7f7c5d1d814f69', 'admin', 'admin', false, '2026-12-31 07:59:55.986747+00', NULL, NULL, NULL, NULL, '2026-12-31 07:59:56.905911+00');
INSERT INTO public.token VALUES ('linked', 'a6b82ee78153', 'a6b82ee78153bf5012792cacaa0713b1bf41e3b3a598c9f8e17715c1602afeac', 'bob reads', 'read', false, '2026-12-31 07:59:56.105274+00', NULL, 'bob', NULL, NULL, '2026-12-31 07:59:57.113849+00');
INSERT INTO public.token VALUES ('linked', 'b41b99b9248c', 'b41b99b9248c4b2a0478530d61d1e07b14561712055a5da4ea0caf41149e314a', 'cron', 'job', false, '2026-12-31 07:59:56.007976+00', NULL, NULL, NULL, NULL, '2026-12-31 07:59:56.355981+00');
INSERT INTO public.token VALUES ('linked', 'da5873efe86a', 'da5873efe86a47776d19d0438abe738fc32bacb8003eead1626bf30ec69b59a5', 'bob', 'job', false, '2026-12-31 07:59:56.082924+00', NULL, 'bob', 'marine', NULL, '2026-12-31 07:59:56.275028+00');
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.changed_day
    ADD CONSTRAINT changed_day_pkey PRIMARY KEY (workspace, day, id);
ALTER TABLE ONLY public.excluded_run
    ADD CONSTRAINT excluded_run_pkey PRIMARY KEY (workspace, run);
ALTER TABLE ONLY public.import_log
    ADD CONSTRAINT import_log_pkey PRIMARY KEY (workspace, id);
ALTER TABLE ONLY public.import_overlap
    ADD CONSTRAINT import_overlap_pkey PRIMARY KEY (workspace, import_id, later_id);
ALTER TABLE ONLY public.job_build
    ADD CONSTRAINT job_build_pkey PRIMARY KEY (workspace, cluster, proc);
ALTER TABLE ONLY public.job_event
    ADD CONSTRAINT job_event_pkey PRIMARY KEY (workspace, id);
ALTER TABLE ONLY public.last_ingest
    ADD CONSTRAINT last_ingest_pkey PRIMARY KEY (workspace, source);
ALTER TABLE ONLY public.prices
    ADD CONSTRAINT prices_pkey PRIMARY KEY (workspace);
ALTER TABLE ONLY public.problem
    ADD CONSTRAINT problem_pkey PRIMARY KEY (workspace, id);
ALTER TABLE ONLY public.pull_checkpoint
    ADD CONSTRAINT pull_checkpoint_pkey PRIMARY KEY (workspace, origin);
ALTER TABLE ONLY public.queue
    ADD CONSTRAINT queue_pkey PRIMARY KEY (workspace, name);
ALTER TABLE ONLY public.recipe_alias
    ADD CONSTRAINT recipe_alias_pkey PRIMARY KEY (workspace, recipe);
ALTER TABLE ONLY public.run_backfill
    ADD CONSTRAINT run_backfill_pkey PRIMARY KEY (workspace, run);
ALTER TABLE ONLY public.run
    ADD CONSTRAINT run_pkey PRIMARY KEY (workspace, id);
ALTER TABLE ONLY public.session_secret
    ADD CONSTRAINT session_secret_pkey PRIMARY KEY (workspace);
ALTER TABLE ONLY public.summary_period
    ADD CONSTRAINT summary_period_pkey PRIMARY KEY (workspace, summary, span, start_at);
ALTER TABLE ONLY public.summary
    ADD CONSTRAINT summary_pkey PRIMARY KEY (workspace, summary, span, dated_at, number);
ALTER TABLE ONLY public.task
    ADD CONSTRAINT task_pkey PRIMARY KEY (workspace, id);
ALTER TABLE ONLY public.token
    ADD CONSTRAINT token_pkey PRIMARY KEY (workspace, id);
CREATE INDEX import_by_date ON public.import_log USING btree (workspace, started_at, id);
CREATE INDEX job_event_by_import ON public.job_event USING btree (workspace, import_id);
CREATE INDEX job_event_by_job ON public.job_event USING btree (workspace, cluster, proc);
CREATE INDEX job_event_by_run ON public.job_event USING btree (workspace, run) WHERE (run IS NOT NULL);
CREATE INDEX run_by_date ON public.run USING btree (workspace, dated_at, id);
CREATE INDEX run_running ON public.run USING btree (workspace) WHERE (status = 'running'::text);
CREATE INDEX task_by_date ON public.task USING btree (workspace, dated_at, received_at);
CREATE INDEX task_by_family ON public.task USING btree (workspace, family, dated_at, received_at) WHERE ((status = ANY (ARRAY['succeeded'::text, 'out_of_memory'::text])) AND (stub IS NOT TRUE) AND (duplicate_of IS NULL));
CREATE INDEX task_by_import ON public.task USING btree (workspace, import_id) WHERE (import_id IS NOT NULL);
CREATE INDEX task_by_job ON public.task USING btree (workspace, native_id) WHERE (native_id IS NOT NULL);
CREATE INDEX task_by_recipe ON public.task USING btree (workspace, recipe, dated_at, received_at);
CREATE INDEX task_by_run ON public.task USING btree (workspace, run, dated_at, received_at) WHERE (run IS NOT NULL);
CREATE INDEX task_gpu ON public.task USING btree (workspace, recipe) WHERE ((gpu_peak_mem_used IS NOT NULL) OR (gpu_pct IS NOT NULL));
CREATE INDEX task_kills ON public.task USING btree (workspace, recipe, dated_at, received_at) WHERE (status = ANY (ARRAY['out_of_memory'::text, 'timed_out'::text]));
CREATE INDEX task_open ON public.task USING btree (workspace, status) WHERE (status = ANY (ARRAY['pending'::text, 'running'::text]));
CREATE INDEX task_samples ON public.task USING btree (workspace, recipe, input_band, peak_memory_bytes) INCLUDE (status, dated_at, runtime_seconds) WHERE ((status = ANY (ARRAY['succeeded'::text, 'out_of_memory'::text])) AND (stub IS NOT TRUE) AND (duplicate_of IS NULL));
