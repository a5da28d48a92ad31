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
INSERT INTO public.import_log VALUES ('released', '1a2c29de690ba404', '2026-12-29 16:24:17.808359+00', '{"id": "1a2c29de690ba404", "new": 16, "notes": [{"cause": "times without a zone were taken as UTC; set timezone if not", "count": 1, "field": null, "lines": [], "action": "assumed"}, {"cause": "work with no name has the recipe `unnamed`; set recipe", "count": 16, "field": null, "lines": [], "action": "assumed"}], "state": "finished", "tasks": 16, "format": "htcondor-log", "merged": 0, "deleted": 0, "dry_run": false, "message": null, "skipped": 0, "enriched": 0, "filename": null, "progress": 1, "unchanged": 0, "with_peak": 15, "with_size": 0, "started_at": "2026-12-29T16:24:17.808359Z"}');
INSERT INTO public.job_build VALUES ('released', 1, 0, '[{"id": "htcondor:ap.example.org:1.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "exit_code": 0, "native_id": "1.0", "started_at": "2026-12-25T04:19:48Z", "finished_at": "2026-12-25T04:19:59Z", "peak_method": "scheduler", "held_seconds": 12.0, "submitted_at": "2026-12-25T04:19:43Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 11.0, "peak_memory_bytes": 119611392, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}]');
INSERT INTO public.job_build VALUES ('released', 2, 0, '[{"id": "htcondor:ap.example.org:2.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "exit_code": 0, "native_id": "2.0", "started_at": "2026-12-25T04:19:48Z", "finished_at": "2026-12-25T04:20:00Z", "peak_method": "scheduler", "held_seconds": 13.0, "submitted_at": "2026-12-25T04:19:43Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "requested_gpus": 0.0, "runtime_seconds": 12.0, "peak_memory_bytes": 172101632, "allocated_memory_bytes": 1073741824, "requested_memory_bytes": 1073741824}]');
INSERT INTO public.job_build VALUES ('released', 3, 0, '[{"id": "htcondor:ap.example.org:3.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "exit_code": 0, "native_id": "3.0", "started_at": "2026-12-25T04:19:48Z", "finished_at": "2026-12-25T04:20:01Z", "peak_method": "scheduler", "held_seconds": 14.0, "submitted_at": "2026-12-25T04:19:43Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 13.0, "peak_memory_bytes": 362504192, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}]');
INSERT INTO public.job_build VALUES ('released', 4, 0, '[{"id": "htcondor:ap.example.org:4.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1, "runtime_seconds": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "out_of_memory", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "cpu_cores": 0.16666666666666666, "native_id": "4.0", "started_at": "2026-12-25T04:19:48Z", "cpu_seconds": 1.0, "finished_at": "2026-12-25T04:19:54Z", "peak_method": "scheduler", "held_seconds": 7.0, "submitted_at": "2026-12-25T04:19:43Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 6.0, "peak_memory_bytes": 315756544, "allocated_memory_bytes": 134217728, "requested_memory_bytes": 134217728}]');
INSERT INTO public.job_build VALUES ('released', 5, 0, '[{"id": "htcondor:ap.example.org:5.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "cancelled", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "native_id": "5.0", "started_at": "2026-12-25T04:19:48Z", "finished_at": "2026-12-25T04:20:27Z", "peak_method": "scheduler", "held_seconds": 40.0, "submitted_at": "2026-12-25T04:19:43Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 39.0, "peak_memory_bytes": 77512704, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}]');
INSERT INTO public.job_build VALUES ('released', 6, 0, '[{"id": "htcondor:ap.example.org:6.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "failed", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "exit_code": 3, "native_id": "6.0", "started_at": "2026-12-25T04:19:48Z", "finished_at": "2026-12-25T04:19:58Z", "peak_method": "scheduler", "held_seconds": 11.0, "submitted_at": "2026-12-25T04:19:43Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 98615296, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}]');
INSERT INTO public.job_build VALUES ('released', 7, 0, '[{"id": "htcondor:ap.example.org:7.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "exit_code": 0, "native_id": "7.0", "started_at": "2026-12-25T04:19:48Z", "finished_at": "2026-12-25T04:19:58Z", "peak_method": "scheduler", "held_seconds": 11.0, "submitted_at": "2026-12-25T04:19:43Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 67207168, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}]');
INSERT INTO public.job_build VALUES ('released', 7, 1, '[{"id": "htcondor:ap.example.org:7.1:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "exit_code": 0, "native_id": "7.1", "started_at": "2026-12-25T04:19:49Z", "finished_at": "2026-12-25T04:19:59Z", "peak_method": "scheduler", "held_seconds": 12.0, "submitted_at": "2026-12-25T04:19:43Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 140517376, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}]');
INSERT INTO public.job_build VALUES ('released', 7, 2, '[{"id": "htcondor:ap.example.org:7.2:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "exit_code": 0, "native_id": "7.2", "started_at": "2026-12-25T04:19:57Z", "finished_at": "2026-12-25T04:20:06Z", "peak_method": "scheduler", "held_seconds": 10.0, "submitted_at": "2026-12-25T04:19:43Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 8.0, "peak_memory_bytes": 329256960, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}]');
INSERT INTO public.job_build VALUES ('released', 8, 0, '[{"id": "htcondor:ap.example.org:8.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1, "runtime_seconds": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "out_of_memory", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "cpu_cores": 0.2, "native_id": "8.0", "started_at": "2026-12-25T04:20:07Z", "finished_at": "2026-12-25T04:20:10Z", "peak_method": "scheduler", "held_seconds": 5.0, "submitted_at": "2026-12-25T04:19:44Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 3.0, "peak_memory_bytes": 224403456, "allocated_memory_bytes": 134217728, "requested_memory_bytes": 134217728}, {"id": "htcondor:ap.example.org:8.0:2", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1, "peak_memory_bytes": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 2, "machine": "ap.example.org", "executor": "condor", "exit_code": 0, "native_id": "8.0", "started_at": "2026-12-25T04:20:13Z", "finished_at": "2026-12-25T04:20:26Z", "peak_method": "scheduler", "held_seconds": 14.0, "submitted_at": "2026-12-25T04:19:44Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 13.0, "peak_memory_bytes": 230686720, "allocated_memory_bytes": 1073741824, "requested_memory_bytes": 346030080}]');
INSERT INTO public.job_build VALUES ('released', 9, 0, '[{"id": "htcondor:ap.example.org:9.0:1", "ranks": {"recipe": 0, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "cancelled", "executor": "condor", "native_id": "9.0", "finished_at": "2026-12-25T04:20:27Z", "submitted_at": "2026-12-25T04:19:44Z", "recipe_as_sent": "unnamed"}]');
INSERT INTO public.job_build VALUES ('released', 10, 0, '[{"id": "htcondor:ap.example.org:10.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "cpu_cores": 0.02, "exit_code": 0, "native_id": "10.0", "started_at": "2026-12-25T04:19:59Z", "finished_at": "2026-12-25T04:20:00Z", "peak_method": "scheduler", "held_seconds": 2.0, "submitted_at": "2026-12-25T04:19:44Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 1.0, "peak_memory_bytes": 14716928, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}]');
INSERT INTO public.job_build VALUES ('released', 11, 0, '[{"id": "htcondor:ap.example.org:11.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "failed", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "exit_code": 137, "native_id": "11.0", "started_at": "2026-12-25T04:19:59Z", "finished_at": "2026-12-25T04:20:06Z", "peak_method": "scheduler", "held_seconds": 8.0, "submitted_at": "2026-12-25T04:19:44Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 7.0, "peak_memory_bytes": 88043520, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}]');
INSERT INTO public.job_build VALUES ('released', 12, 0, '[{"id": "htcondor:ap.example.org:12.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "exit_code": 0, "native_id": "12.0", "started_at": "2026-12-25T04:20:02Z", "finished_at": "2026-12-25T04:20:12Z", "peak_method": "scheduler", "held_seconds": 11.0, "submitted_at": "2026-12-25T04:19:44Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 14618624, "allocated_memory_bytes": 1073741824, "requested_memory_bytes": 1073741824}]');
INSERT INTO public.job_build VALUES ('released', 13, 0, '[{"id": "htcondor:ap.example.org:13.0:1", "ranks": {"recipe": 0, "started_at": 1, "finished_at": 1, "submitted_at": 1}, "family": "unnamed", "recipe": "unnamed", "source": "htcondor", "status": "succeeded", "attempt": 1, "machine": "ap.example.org", "executor": "condor", "exit_code": 0, "native_id": "13.0", "started_at": "2026-12-25T04:20:02Z", "finished_at": "2026-12-25T04:20:11Z", "peak_method": "scheduler", "held_seconds": 10.0, "submitted_at": "2026-12-25T04:19:44Z", "recipe_as_sent": "unnamed", "requested_cpus": 1.0, "requested_gpus": 1.0, "runtime_seconds": 9.0, "peak_memory_bytes": 109166592, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}]');
INSERT INTO public.job_event VALUES ('released', '01a7e4befd338711bc7bd9cd', 4, 0, NULL, '1a2c29de690ba404', '{"kind": "evict", "type": "Event", "clock": 1798172394, "order": 1798172394, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "cancelled", "cpu_cores": 0.31, "cpu_seconds": 1.0, "held_seconds": 7.0, "requested_cpus": 1.0, "peak_memory_bytes": 316669952, "allocated_memory_bytes": 134217728, "requested_memory_bytes": 134217728}, "cluster": 4, "version": 1, "suspicion": "over_memory"}');
INSERT INTO public.job_event VALUES ('released', '049e2f16bd478891e1f74094', 5, 0, NULL, '1a2c29de690ba404', '{"kind": "abort", "type": "Event", "clock": 1798172427, "order": 1798172427.001, "schedd": [0, "ap.example.org"], "cluster": 5}');
INSERT INTO public.job_event VALUES ('released', '060430e8c911b3c66975eb94', 13, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 13}');
INSERT INTO public.job_event VALUES ('released', '0bbb2a5c858ca95fdcde9fc3', 8, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172407, "order": 1798172407, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 134217728}, "cluster": 8}');
INSERT INTO public.job_event VALUES ('released', '0d8e82a4cde9f69c891d0354', 10, 0, NULL, '1a2c29de690ba404', '{"kind": "terminate", "type": "Event", "clock": 1798172400, "order": 1798172400.001, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "cpu_cores": 0.02, "exit_code": 0, "held_seconds": 2.0, "requested_cpus": 1.0, "runtime_seconds": 1.0, "peak_memory_bytes": 15728640, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}, "cluster": 10, "version": 1}');
INSERT INTO public.job_event VALUES ('released', '0ed7ea625d75cbad05ca84a1', 7, 2, NULL, '1a2c29de690ba404', '{"kind": "size", "proc": 2, "type": "Event", "clock": 1798172398, "order": 1798172398, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 329256960}, "cluster": 7}');
INSERT INTO public.job_event VALUES ('released', '0ff221e130566c4465cf2ee6', 7, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 7}');
INSERT INTO public.job_event VALUES ('released', '11b2afdfb455698a1aca6c61', 1, 0, NULL, '1a2c29de690ba404', '{"kind": "terminate", "type": "Event", "clock": 1798172399, "order": 1798172399, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 12.0, "requested_cpus": 1.0, "runtime_seconds": 11.0, "peak_memory_bytes": 120586240, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 1, "version": 1}');
INSERT INTO public.job_event VALUES ('released', '1737e5a4e4560eb2d045575e', 10, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172400, "order": 1798172400, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 14716928}, "cluster": 10}');
INSERT INTO public.job_event VALUES ('released', '182432bad1f148a7e599fe1d', 2, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 1073741824}, "cluster": 2}');
INSERT INTO public.job_event VALUES ('released', '1dc6fedf8c320bda0f1deb01', 6, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 268435456}, "cluster": 6}');
INSERT INTO public.job_event VALUES ('released', '223f0366dd50ac5b8251591e', 8, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172408, "order": 1798172408, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 4689920}, "cluster": 8}');
INSERT INTO public.job_event VALUES ('released', '282e8987726eaa372442e467', 4, 0, NULL, '1a2c29de690ba404', '{"kind": "hold", "type": "Event", "clock": 1798172394, "order": 1798172394.001, "schedd": [0, "ap.example.org"], "values": {"status": "out_of_memory"}, "cluster": 4, "version": 1}');
INSERT INTO public.job_event VALUES ('released', '2bfae8d9ed86c57400838e34', 2, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 2}');
INSERT INTO public.job_event VALUES ('released', '2f5cf37c99ea06f3e2601409', 1, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 119611392}, "cluster": 1}');
INSERT INTO public.job_event VALUES ('released', '3224f157ef7582b16608e3fa', 8, 0, NULL, '1a2c29de690ba404', '{"kind": "hold", "type": "Event", "clock": 1798172410, "order": 1798172410.002, "schedd": [0, "ap.example.org"], "values": {"status": "out_of_memory"}, "cluster": 8, "version": 1}');
INSERT INTO public.job_event VALUES ('released', '364a498efc420e3d23df6f64', 7, 1, NULL, '1a2c29de690ba404', '{"kind": "submit", "proc": 1, "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 7}');
INSERT INTO public.job_event VALUES ('released', '373c7d41b434deb5c68ff133', 2, 0, NULL, '1a2c29de690ba404', '{"kind": "terminate", "type": "Event", "clock": 1798172400, "order": 1798172400, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 13.0, "requested_cpus": 1.0, "requested_gpus": 0.0, "runtime_seconds": 12.0, "peak_memory_bytes": 173015040, "allocated_memory_bytes": 1073741824, "requested_memory_bytes": 1073741824}, "cluster": 2, "version": 1}');
INSERT INTO public.job_event VALUES ('released', '3b44f8106b812a9c1d282ba7', 7, 1, NULL, '1a2c29de690ba404', '{"kind": "size", "proc": 1, "type": "Event", "clock": 1798172392, "order": 1798172392, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 140517376}, "cluster": 7}');
INSERT INTO public.job_event VALUES ('released', '3b6e139430ae60315d6a3906', 7, 1, NULL, '1a2c29de690ba404', '{"kind": "terminate", "proc": 1, "type": "Event", "clock": 1798172399, "order": 1798172399, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 12.0, "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 141557760, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}, "cluster": 7, "version": 1}');
INSERT INTO public.job_event VALUES ('released', '85321cdb67b6946aee6cb6a4', 8, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 8}');
INSERT INTO public.job_event VALUES ('released', '3f97f0f17b6d2b061f069da2', 7, 1, NULL, '1a2c29de690ba404', '{"kind": "execute", "proc": 1, "type": "Event", "clock": 1798172389, "order": 1798172389, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 536870912}, "cluster": 7}');
INSERT INTO public.job_event VALUES ('released', '40de477476784269c4313c7c', 12, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 12}');
INSERT INTO public.job_event VALUES ('released', '43aae60177505162ae88f519', 4, 0, NULL, '1a2c29de690ba404', '{"kind": "abort", "type": "Event", "clock": 1798172427, "order": 1798172427, "schedd": [0, "ap.example.org"], "cluster": 4}');
INSERT INTO public.job_event VALUES ('released', '448b8bad3649795218101fc2', 8, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172410, "order": 1798172410, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 224403456}, "cluster": 8}');
INSERT INTO public.job_event VALUES ('released', '45a9ca22cb92a5918cd19947', 5, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 77512704}, "cluster": 5}');
INSERT INTO public.job_event VALUES ('released', '47a371da575fd6ce1d6f0ec3', 2, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 142348288}, "cluster": 2}');
INSERT INTO public.job_event VALUES ('released', '485eac2f4ffbee596f90e162', 1, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 268435456}, "cluster": 1}');
INSERT INTO public.job_event VALUES ('released', '4a2e798365a1c2253fe27e37', 3, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 3}');
INSERT INTO public.job_event VALUES ('released', '4b865757bf8f70401705f4c5', 10, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172399, "order": 1798172399, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 536870912}, "cluster": 10}');
INSERT INTO public.job_event VALUES ('released', '501cff3997fd1cc8cff183e5', 7, 0, NULL, '1a2c29de690ba404', '{"kind": "terminate", "type": "Event", "clock": 1798172398, "order": 1798172398, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 11.0, "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 68157440, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}, "cluster": 7, "version": 1}');
INSERT INTO public.job_event VALUES ('released', '566587ed88d113959f794959', 11, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 11}');
INSERT INTO public.job_event VALUES ('released', '57d08ccc90f8ce5633eb89a9', 2, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172393, "order": 1798172393, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 172101632}, "cluster": 2}');
INSERT INTO public.job_event VALUES ('released', '5bd7a63666b04547e9133cb4', 12, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172410, "order": 1798172410, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 14618624}, "cluster": 12}');
INSERT INTO public.job_event VALUES ('released', '5ddcab2f9ee5f6439be2928e', 6, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 6}');
INSERT INTO public.job_event VALUES ('released', '6201ef279b4b54f7786b2bc5', 6, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172393, "order": 1798172393, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 98615296}, "cluster": 6}');
INSERT INTO public.job_event VALUES ('released', '62731f4fbc47b8289f9d1a94', 11, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172401, "order": 1798172401, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 88043520}, "cluster": 11}');
INSERT INTO public.job_event VALUES ('released', '62f81e9d8b51d038b3a446a5', 4, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 4}');
INSERT INTO public.job_event VALUES ('released', '6351284150558dc046e495a0', 3, 0, NULL, '1a2c29de690ba404', '{"kind": "terminate", "type": "Event", "clock": 1798172401, "order": 1798172401, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 14.0, "requested_cpus": 1.0, "runtime_seconds": 13.0, "peak_memory_bytes": 362807296, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}, "cluster": 3, "version": 1}');
INSERT INTO public.job_event VALUES ('released', '64f6d642672faa54777c4340', 4, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172393, "order": 1798172393, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 315756544}, "cluster": 4}');
INSERT INTO public.job_event VALUES ('released', '6b7e1c6ddb5d28ad477e4ad7', 12, 0, NULL, '1a2c29de690ba404', '{"kind": "terminate", "type": "Event", "clock": 1798172412, "order": 1798172412, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 11.0, "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 14680064, "allocated_memory_bytes": 1073741824, "requested_memory_bytes": 1073741824}, "cluster": 12, "version": 1}');
INSERT INTO public.job_event VALUES ('released', '743aa26fc5871991e654136a', 10, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 10}');
INSERT INTO public.job_event VALUES ('released', '7bfa4d36c9dfbc2287e286c9', 7, 2, NULL, '1a2c29de690ba404', '{"kind": "execute", "proc": 2, "type": "Event", "clock": 1798172397, "order": 1798172397, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 536870912}, "cluster": 7}');
INSERT INTO public.job_event VALUES ('released', '7de695544c1268c7351f39eb', 7, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172393, "order": 1798172393, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 67207168}, "cluster": 7}');
INSERT INTO public.job_event VALUES ('released', '88e5f06f36852f36f9e9747e', 3, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 536870912}, "cluster": 3}');
INSERT INTO public.job_event VALUES ('released', '8e944f158682d05c85a04a37', 8, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172413, "order": 1798172413, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 1073741824}, "cluster": 8}');
INSERT INTO public.job_event VALUES ('released', '8fb0546c8b2acd317acb7618', 5, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 5}');
INSERT INTO public.job_event VALUES ('released', '956e0305aded86818b74df03', 13, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172402, "order": 1798172402, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 268435456}, "cluster": 13}');
INSERT INTO public.job_event VALUES ('released', '95ad246ca36e8521a8ba758f', 8, 0, NULL, '1a2c29de690ba404', '{"kind": "terminate", "type": "Event", "clock": 1798172426, "order": 1798172426, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 14.0, "requested_cpus": 1.0, "runtime_seconds": 13.0, "peak_memory_bytes": 230686720, "allocated_memory_bytes": 1073741824, "requested_memory_bytes": 346030080}, "cluster": 8, "version": 1}');
INSERT INTO public.job_event VALUES ('released', '974d3e38fe8e5367e490b954', 11, 0, NULL, '1a2c29de690ba404', '{"kind": "terminate", "type": "Event", "clock": 1798172406, "order": 1798172406, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "failed", "exit_code": 137, "held_seconds": 8.0, "requested_cpus": 1.0, "runtime_seconds": 7.0, "peak_memory_bytes": 88080384, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 11, "version": 1}');
INSERT INTO public.job_event VALUES ('released', 'a46c7094fa752c3082881893', 7, 2, NULL, '1a2c29de690ba404', '{"kind": "terminate", "proc": 2, "type": "Event", "clock": 1798172406, "order": 1798172406, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 10.0, "requested_cpus": 1.0, "runtime_seconds": 8.0, "peak_memory_bytes": 330301440, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}, "cluster": 7, "version": 1}');
INSERT INTO public.job_event VALUES ('released', 'a5116dff1b3948da0c505651', 1, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 1}');
INSERT INTO public.job_event VALUES ('released', 'a621f8e6a0e7f926c1f4dc07', 7, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 536870912}, "cluster": 7}');
INSERT INTO public.job_event VALUES ('released', 'acd60e5c673cf8bbaf819d91', 12, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172404, "order": 1798172404, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 14577664}, "cluster": 12}');
INSERT INTO public.job_event VALUES ('released', 'ae3af6b18686753509202c04', 5, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 268435456}, "cluster": 5}');
INSERT INTO public.job_event VALUES ('released', 'b00a8666998dca8412ae8217', 8, 0, NULL, '1a2c29de690ba404', '{"kind": "evict", "type": "Event", "clock": 1798172410, "order": 1798172410.001, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "cancelled", "cpu_cores": 0.2, "held_seconds": 5.0, "requested_cpus": 1.0, "peak_memory_bytes": 225443840, "allocated_memory_bytes": 134217728, "requested_memory_bytes": 134217728}, "cluster": 8, "version": 1, "suspicion": "over_memory"}');
INSERT INTO public.job_event VALUES ('released', 'b66302dfca80557670ba6015', 9, 0, NULL, '1a2c29de690ba404', '{"kind": "abort", "type": "Event", "clock": 1798172427, "order": 1798172427, "schedd": [0, "ap.example.org"], "cluster": 9}');
INSERT INTO public.job_event VALUES ('released', 'bb24dd9ce59ebc299931b1d6', 12, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172402, "order": 1798172402, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 1073741824}, "cluster": 12}');
INSERT INTO public.job_event VALUES ('released', 'bc42a67fff9d7e1a976058e5', 7, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 47939584}, "cluster": 7}');
INSERT INTO public.job_event VALUES ('released', 'ce9d4d2294e2877b4c515c9a', 7, 2, NULL, '1a2c29de690ba404', '{"kind": "submit", "proc": 2, "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 7}');
INSERT INTO public.job_event VALUES ('released', 'cfc5e010d9b8781a4bbe567e', 11, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172399, "order": 1798172399, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 268435456}, "cluster": 11}');
INSERT INTO public.job_event VALUES ('released', 'd35954b1e3ea6176e4307895', 4, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 43651072}, "cluster": 4}');
INSERT INTO public.job_event VALUES ('released', 'dbb3d8a0e3dd2ab9c318ae66', 9, 0, NULL, '1a2c29de690ba404', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 9}');
INSERT INTO public.job_event VALUES ('released', 'dceda4e2ad0f5e2b1fbf2108', 7, 1, NULL, '1a2c29de690ba404', '{"kind": "size", "proc": 1, "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 28319744}, "cluster": 7}');
INSERT INTO public.job_event VALUES ('released', 'df611903fcf41d6c31135beb', 3, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172393, "order": 1798172393, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 362504192}, "cluster": 3}');
INSERT INTO public.job_event VALUES ('released', 'e1dc71b6e94b64965e1218fd', 3, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 223555584}, "cluster": 3}');
INSERT INTO public.job_event VALUES ('released', 'e5d8babd7c176303b8c7acb1', 6, 0, NULL, '1a2c29de690ba404', '{"kind": "terminate", "type": "Event", "clock": 1798172398, "order": 1798172398, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "failed", "exit_code": 3, "held_seconds": 11.0, "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 99614720, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 6, "version": 1}');
INSERT INTO public.job_event VALUES ('released', 'e8c210cd2b89ee7a5b38cbd7', 4, 0, NULL, '1a2c29de690ba404', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 134217728}, "cluster": 4}');
INSERT INTO public.job_event VALUES ('released', 'eb6d5e3729b19cab56a87a39', 6, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 53133312}, "cluster": 6}');
INSERT INTO public.job_event VALUES ('released', 'f5a78bb5a6332a2370bb0231', 13, 0, NULL, '1a2c29de690ba404', '{"kind": "size", "type": "Event", "clock": 1798172404, "order": 1798172404, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 109166592}, "cluster": 13}');
INSERT INTO public.job_event VALUES ('released', 'fbe8ba72012dd1a049ca5cc9', 13, 0, NULL, '1a2c29de690ba404', '{"kind": "terminate", "type": "Event", "clock": 1798172411, "order": 1798172411, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 10.0, "requested_cpus": 1.0, "requested_gpus": 1.0, "runtime_seconds": 9.0, "peak_memory_bytes": 110100480, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 13, "version": 1}');
INSERT INTO public.job_event VALUES ('released', 'fd25003c9ab9a682302a1098', 5, 0, NULL, '1a2c29de690ba404', '{"kind": "evict", "type": "Event", "clock": 1798172427, "order": 1798172427, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "cancelled", "held_seconds": 40.0, "requested_cpus": 1.0, "runtime_seconds": 39.0, "peak_memory_bytes": 77594624, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 5, "version": 1}');
INSERT INTO public.last_ingest VALUES ('released', 'api', '2026-12-29 16:24:15.651574+00');
INSERT INTO public.last_ingest VALUES ('released', 'source=api', '2026-12-29 16:24:15.651574+00');
INSERT INTO public.last_ingest VALUES ('released', 'nextflow', '2026-12-29 16:24:17.646576+00');
INSERT INTO public.last_ingest VALUES ('released', 'source=nextflow', '2026-12-29 16:24:17.646576+00');
INSERT INTO public.last_ingest VALUES ('released', 'htcondor', '2026-12-29 16:24:17.829763+00');
INSERT INTO public.last_ingest VALUES ('released', 'source=htcondor', '2026-12-29 16:24:17.829763+00');
INSERT INTO public.prices VALUES ('released', '{"queues": {}, "currency": "EUR", "gib_hour": 1.0, "gpu_hour": null, "core_hour": null, "gpu_models": {}}');
INSERT INTO public.queue VALUES ('released', 'small', 25769803776, NULL, NULL, NULL, false, NULL);
INSERT INTO public.run VALUES ('released', 'ft5yzr6n672y5t2f', 'nextflow', 'succeeded', 'demo_first', 'e0ee7056-c79e-44d0-a9e7-57133bd4765d', 'example/demo', '1.0.0', 'user', '42', '24.10.5', false, false, '2026-12-25 04:23:45.509575+00', '2026-12-25 04:24:08.78255+00', '2026-12-25 04:24:09.038+00', '{"cached": 0, "failed": 2, "aborted": 0, "ignored": 1, "pending": 0, "retries": 1, "running": 0, "submitted": 0, "succeeded": 6}', '2026-12-29 16:24:17.646576+00', '2026-12-29 16:24:17.716283+00', DEFAULT, 'id');
INSERT INTO public.task VALUES ('released', 'job-283', 'api', '-a velvet', '-a velvet', '-a velvet', NULL, NULL, '{"lab": "soil"}', NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, NULL, NULL, NULL, NULL, NULL, false, 8888944, 'declared', 'fasta', 5000030, NULL, false, 152993792, NULL, 5.4, NULL, NULL, NULL, NULL, 25769803776, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'Tesla T4', NULL, 15360, NULL, 75, NULL, NULL, NULL, NULL, 11388, NULL, NULL, NULL, 1688849860488699, 98304, 402665667, '2026-12-29 16:24:15.651574+00', '2026-12-29 16:24:15.651574+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:6c/e0fe58:23e0aab0ee7fb3f7', 'nextflow', 'NATIVE', 'NATIVE', 'NATIVE', 'NATIVE', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 1, NULL, '2026-12-25 04:23:55.16+00', '2026-12-25 04:23:55.173+00', '2026-12-25 04:23:55.206+00', false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, 0.033, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1, NULL, NULL, NULL, 'local', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880128742008225795, 25820149467, 0, '2026-12-29 16:24:17.658894+00', '2026-12-29 16:24:17.664291+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 0.033, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:9d/71872b:16c2ace4dee39457', 'nextflow', 'IGNORED', 'IGNORED', 'IGNORED', 'IGNORED (42)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'failed', false, 1, 3, '2026-12-25 04:23:56.177+00', '2026-12-25 04:23:56.276+00', '2026-12-25 04:23:56.789+00', false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, 0.513, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1, NULL, NULL, NULL, 'local', '24682', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132040543109123, 231978579675, 0, '2026-12-29 16:24:17.664292+00', '2026-12-29 16:24:17.671638+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 0.513, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:68/cade44:4fb22aeecc54741b', 'nextflow', 'FLAKY', 'FLAKY', 'FLAKY', 'FLAKY (échantillon 1)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'out_of_memory', true, 1, 137, '2026-12-25 04:23:56.001+00', '2026-12-25 04:23:56.083+00', '2026-12-25 04:23:57.726+00', false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, 1.643, NULL, NULL, NULL, NULL, 268435456, NULL, NULL, 1, NULL, NULL, NULL, 'local', '24654', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132040543109120, 231978677979, 0, '2026-12-29 16:24:17.664291+00', '2026-12-29 16:24:17.678154+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 1.643, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:d7/015494:d3a246f75c8dc7cd', 'nextflow', 'PREP:ALIGN', 'PREP:ALIGN', 'ALIGN', 'PREP:ALIGN (s3 bytes=12000000)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 1, 0, '2026-12-25 04:23:56.923+00', '2026-12-25 04:23:56.992+00', '2026-12-25 04:24:02.733+00', false, 12000000, 'declared', NULL, NULL, NULL, false, 148905984, 'sampled_hwm', 5.258, 0.063, NULL, 13785380, 1931, 1073741824, NULL, 600, 1, NULL, NULL, NULL, 'local', '24782', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132041450676731, 231984969435, 0, '2026-12-29 16:24:17.664294+00', '2026-12-29 16:24:17.688822+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 5.741, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:67/d7503b:562528b43caa6283', 'nextflow', 'PREP:ALIGN', 'PREP:ALIGN', 'ALIGN', 'PREP:ALIGN (s1 bytes=4000000)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 1, 0, '2026-12-25 04:23:57.86+00', '2026-12-25 04:23:57.932+00', '2026-12-25 04:24:03.99+00', false, 4000000, 'declared', NULL, NULL, NULL, false, 61014016, 'sampled_hwm', 4.805, 0.053, NULL, 5785381, 1930, 1073741824, NULL, 600, 1, NULL, NULL, NULL, 'local', '24911', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132041450676731, 231984969435, 0, '2026-12-29 16:24:17.664293+00', '2026-12-29 16:24:17.695517+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 6.058, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:f9/e9649a:4fb22aeecc54741b', 'nextflow', 'FLAKY', 'FLAKY', 'FLAKY', 'FLAKY (échantillon 1)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 2, 0, '2026-12-25 04:24:04.061+00', '2026-12-25 04:24:04.098+00', '2026-12-25 04:24:05.47+00', false, 101525, 'read', NULL, NULL, NULL, false, 5140480, 'sampled_hwm', 1.038, 0.027000000000000003, NULL, 101525, 185, 536870912, NULL, NULL, 1, NULL, NULL, NULL, 'local', '25642', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132041450676251, 231978677979, 0, '2026-12-29 16:24:17.684164+00', '2026-12-29 16:24:17.699226+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 1.372, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:e1/a7f066:4fea41f450a484b0', 'nextflow', 'PREP:ALIGN', 'PREP:ALIGN', 'ALIGN', 'PREP:ALIGN (s2 bytes=8000000)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 1, 0, '2026-12-25 04:24:02.831+00', '2026-12-25 04:24:02.956+00', '2026-12-25 04:24:07.688+00', false, 8000000, 'declared', NULL, NULL, NULL, false, 104951808, 'sampled_hwm', 4.35, 0.065, NULL, 9785380, 1930, 1073741824, NULL, 600, 1, NULL, NULL, NULL, 'local', '25462', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132041450676731, 231984969435, 0, '2026-12-29 16:24:17.664295+00', '2026-12-29 16:24:17.705167+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 4.732, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:ef/ada7b8:81587f958e285d71', 'nextflow', 'INFER', 'INFER', 'INFER', 'INFER', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 1, 0, '2026-12-25 04:24:08.062+00', '2026-12-25 04:24:08.101+00', '2026-12-25 04:24:08.669+00', false, 101566, 'read', NULL, NULL, NULL, false, NULL, NULL, 0.08, 0.2, NULL, 101566, 229, NULL, NULL, NULL, 1, NULL, NULL, NULL, 'local', '26053', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132041450651675, 231978579675, 0, '2026-12-29 16:24:17.708743+00', '2026-12-29 16:24:17.708743+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 0.568, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:1.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:19:59+00', false, NULL, NULL, NULL, NULL, NULL, false, 119611392, 'scheduler', 11, NULL, NULL, NULL, NULL, 268435456, 268435456, NULL, 1, NULL, NULL, NULL, 'condor', '1.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829763+00', '2026-12-29 16:24:17.829763+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 12, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:10.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:44+00', '2026-12-25 04:19:59+00', '2026-12-25 04:20:00+00', false, NULL, NULL, NULL, NULL, NULL, false, 14716928, 'scheduler', 1, 0.02, NULL, NULL, NULL, 536870912, 536870912, NULL, 1, NULL, NULL, NULL, 'condor', '10.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949814583299, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829775+00', '2026-12-29 16:24:17.829775+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 2, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:11.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'failed', false, 1, 137, '2026-12-25 04:19:44+00', '2026-12-25 04:19:59+00', '2026-12-25 04:20:06+00', false, NULL, NULL, NULL, NULL, NULL, false, 88043520, 'scheduler', 7, NULL, NULL, NULL, NULL, 268435456, 268435456, NULL, 1, NULL, NULL, NULL, 'condor', '11.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829776+00', '2026-12-29 16:24:17.829776+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 8, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:12.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:44+00', '2026-12-25 04:20:02+00', '2026-12-25 04:20:12+00', false, NULL, NULL, NULL, NULL, NULL, false, 14618624, 'scheduler', 10, NULL, NULL, NULL, NULL, 1073741824, 1073741824, NULL, 1, NULL, NULL, NULL, 'condor', '12.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829777+00', '2026-12-29 16:24:17.829777+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 11, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:13.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:44+00', '2026-12-25 04:20:02+00', '2026-12-25 04:20:11+00', false, NULL, NULL, NULL, NULL, NULL, false, 109166592, 'scheduler', 9, NULL, NULL, NULL, NULL, 268435456, 268435456, NULL, 1, 1, NULL, NULL, 'condor', '13.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844657312235520, 13194139533312, '2026-12-29 16:24:17.829778+00', '2026-12-29 16:24:17.829778+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 10, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:2.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:20:00+00', false, NULL, NULL, NULL, NULL, NULL, false, 172101632, 'scheduler', 12, NULL, NULL, NULL, NULL, 1073741824, 1073741824, NULL, 1, 0, NULL, NULL, 'condor', '2.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844657312235520, 13194139533312, '2026-12-29 16:24:17.829764+00', '2026-12-29 16:24:17.829764+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 13, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:3.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:20:01+00', false, NULL, NULL, NULL, NULL, NULL, false, 362504192, 'scheduler', 13, NULL, NULL, NULL, NULL, 536870912, 536870912, NULL, 1, NULL, NULL, NULL, 'condor', '3.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829765+00', '2026-12-29 16:24:17.829765+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 14, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:4.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'out_of_memory', false, 1, NULL, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:19:54+00', false, NULL, NULL, NULL, NULL, NULL, false, 315756544, 'scheduler', 6, 0.16666666666666666, 1, NULL, NULL, 134217728, 134217728, NULL, 1, NULL, NULL, NULL, 'condor', '4.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 237651292151811, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829766+00', '2026-12-29 16:24:17.829766+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 7, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:5.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'cancelled', false, 1, NULL, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:20:27+00', false, NULL, NULL, NULL, NULL, NULL, false, 77512704, 'scheduler', 39, NULL, NULL, NULL, NULL, 268435456, 268435456, NULL, 1, NULL, NULL, NULL, 'condor', '5.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 237651278127107, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829767+00', '2026-12-29 16:24:17.829767+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 40, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:6.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'failed', false, 1, 3, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:19:58+00', false, NULL, NULL, NULL, NULL, NULL, false, 98615296, 'scheduler', 10, NULL, NULL, NULL, NULL, 268435456, 268435456, NULL, 1, NULL, NULL, NULL, 'condor', '6.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829768+00', '2026-12-29 16:24:17.829768+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 11, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:7.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:19:58+00', false, NULL, NULL, NULL, NULL, NULL, false, 67207168, 'scheduler', 10, NULL, NULL, NULL, NULL, 536870912, 536870912, NULL, 1, NULL, NULL, NULL, 'condor', '7.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829769+00', '2026-12-29 16:24:17.829769+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 11, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:7.1:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:49+00', '2026-12-25 04:19:59+00', false, NULL, NULL, NULL, NULL, NULL, false, 140517376, 'scheduler', 10, NULL, NULL, NULL, NULL, 536870912, 536870912, NULL, 1, NULL, NULL, NULL, 'condor', '7.1', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-29 16:24:17.82977+00', '2026-12-29 16:24:17.82977+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 12, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:7.2:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:57+00', '2026-12-25 04:20:06+00', false, NULL, NULL, NULL, NULL, NULL, false, 329256960, 'scheduler', 8, NULL, NULL, NULL, NULL, 536870912, 536870912, NULL, 1, NULL, NULL, NULL, 'condor', '7.2', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829771+00', '2026-12-29 16:24:17.829771+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 10, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:8.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'out_of_memory', false, 1, NULL, '2026-12-25 04:19:44+00', '2026-12-25 04:20:07+00', '2026-12-25 04:20:10+00', false, NULL, NULL, NULL, NULL, NULL, false, 224403456, 'scheduler', 3, 0.2, NULL, NULL, NULL, 134217728, 134217728, NULL, 1, NULL, NULL, NULL, 'condor', '8.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 237651279568899, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829772+00', '2026-12-29 16:24:17.829772+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 5, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:8.0:2', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 2, 0, '2026-12-25 04:19:44+00', '2026-12-25 04:20:13+00', '2026-12-25 04:20:26+00', false, NULL, NULL, NULL, NULL, NULL, false, 230686720, 'scheduler', 13, NULL, NULL, NULL, NULL, 346030080, 1073741824, NULL, 1, NULL, NULL, NULL, 'condor', '8.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949812994051, 844656909582336, 13194139533312, '2026-12-29 16:24:17.829773+00', '2026-12-29 16:24:17.829773+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 14, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:9.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'cancelled', false, NULL, NULL, '2026-12-25 04:19:44+00', NULL, '2026-12-25 04:20:27+00', false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'condor', '9.0', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 211245818970115, 231928233984, 0, '2026-12-29 16:24:17.829774+00', '2026-12-29 16:24:17.829774+00', '1a2c29de690ba404', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.token VALUES ('released', 'id', 'b91cfa76b95240e59b8fe5f726b108099f8178b96c0d36f7c945352a4f8bcdd3', 'fixture', 'admin', false, '2026-12-29 16:24:15.572201+00', NULL, NULL, NULL, NULL, NULL);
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
