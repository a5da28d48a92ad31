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
CREATE TABLE public.digest_mail (
    workspace text NOT NULL COLLATE pg_catalog."C",
    week timestamp with time zone NOT NULL,
    "user" text NOT NULL COLLATE pg_catalog."C",
    findings jsonb NOT NULL,
    claimed_at timestamp with time zone
);
CREATE TABLE public.digest_opt_out (
    workspace text NOT NULL COLLATE pg_catalog."C",
    "user" text NOT NULL COLLATE pg_catalog."C"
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
CREATE TABLE public.import_part (
    workspace text NOT NULL COLLATE pg_catalog."C",
    import_id text NOT NULL COLLATE pg_catalog."C",
    first_key text NOT NULL COLLATE pg_catalog."C",
    keys jsonb NOT NULL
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
    event jsonb NOT NULL,
    sender jsonb,
    later_imports jsonb
);
CREATE TABLE public.last_ingest (
    workspace text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    seen_at timestamp with time zone NOT NULL,
    way_in text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.prices (
    workspace text NOT NULL COLLATE pg_catalog."C",
    prices jsonb NOT NULL,
    valid_from timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL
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
CREATE TABLE public.report (
    workspace text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    reports text NOT NULL COLLATE pg_catalog."C"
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
    sent_by text COLLATE pg_catalog."C",
    owner text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.run_backfill (
    workspace text NOT NULL COLLATE pg_catalog."C",
    run text NOT NULL COLLATE pg_catalog."C",
    requests bigint NOT NULL
);
CREATE TABLE public.session (
    workspace text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C",
    token_id text COLLATE pg_catalog."C",
    token_proof text COLLATE pg_catalog."C",
    "user" text COLLATE pg_catalog."C",
    expires_at timestamp with time zone NOT NULL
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
    "user" text COLLATE pg_catalog."C",
    account text COLLATE pg_catalog."C",
    input_band smallint,
    bases_band smallint,
    size_step text COLLATE pg_catalog."C",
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
    gpu_pct_bins bytea,
    qos text COLLATE pg_catalog."C",
    without_cpus integer,
    without_memory integer,
    gpu_hours_assumed double precision,
    gpu_hours_spare double precision,
    timed boolean,
    asked_cpus double precision,
    asked_gpus double precision,
    asked_seconds double precision,
    original_cpus double precision,
    original_runtime_seconds double precision,
    held_hours double precision,
    weight_hours double precision,
    wait_seconds_sum double precision,
    wait_seconds_min double precision,
    wait_seconds_max double precision,
    asked_bytes bigint,
    original_memory_bytes bigint,
    wait_seconds_count integer,
    wait_seconds_kills integer,
    wait_seconds_bins bytea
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
    job_held_seconds double precision,
    digest bigint,
    original_memory_bytes bigint,
    original_cpus double precision,
    original_runtime_seconds double precision,
    qos text COLLATE pg_catalog."C",
    error_action text COLLATE pg_catalog."C",
    sizing text COLLATE pg_catalog."C",
    used_gpus integer,
    alive_at timestamp with time zone,
    ranks_3 bigint DEFAULT 0 NOT NULL,
    interim_at timestamp with time zone,
    idle_gpus integer,
    idle_since timestamp with time zone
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
    last_used_at timestamp with time zone,
    holder text COLLATE pg_catalog."C"
);
INSERT INTO public.alembic_version VALUES ('0018');
INSERT INTO public.changed_day VALUES ('released', '2026-12-25 00:00:00+00', 2585537461687012999);
INSERT INTO public.changed_day VALUES ('released', '2026-12-25 00:00:00+00', 8413741503355296999);
INSERT INTO public.changed_day VALUES ('released', '2026-12-25 00:00:00+00', 157972856113765757);
INSERT INTO public.changed_day VALUES ('released', '2026-12-25 00:00:00+00', 9142865375653439331);
INSERT INTO public.changed_day VALUES ('released', '2026-12-25 00:00:00+00', 485032076153461309);
INSERT INTO public.changed_day VALUES ('released', '2026-12-25 00:00:00+00', 2817628000363989426);
INSERT INTO public.changed_day VALUES ('released', '2026-12-25 00:00:00+00', 5493755863820188921);
INSERT INTO public.changed_day VALUES ('released', '2026-12-25 00:00:00+00', 373027759684749234);
INSERT INTO public.changed_day VALUES ('released', '2026-12-25 00:00:00+00', 271576749307311066);
INSERT INTO public.import_log VALUES ('released', '1a2cc4c41fd84c7f', '2026-12-31 13:31:19.421563+00', '{"id": "1a2cc4c41fd84c7f", "new": 16, "notes": [{"cause": "times without a zone were taken as UTC; set timezone if not", "count": 1, "field": null, "lines": [], "action": "assumed"}, {"cause": "work with no name has the recipe `unnamed`; set recipe", "count": 16, "field": null, "lines": [], "action": "assumed"}], "state": "finished", "tasks": 16, "format": "htcondor-log", "merged": 0, "deleted": 0, "dry_run": false, "message": null, "skipped": 0, "enriched": 0, "filename": null, "progress": 1, "unchanged": 0, "with_peak": 15, "with_size": 0, "started_at": "2026-12-31T13:31:19.421563Z"}');
INSERT INTO public.job_build VALUES ('released', 1, 0, '[{"id": "htcondor:ap.example.org:1.0:1"}]');
INSERT INTO public.job_build VALUES ('released', 2, 0, '[{"id": "htcondor:ap.example.org:2.0:1"}]');
INSERT INTO public.job_build VALUES ('released', 3, 0, '[{"id": "htcondor:ap.example.org:3.0:1"}]');
INSERT INTO public.job_build VALUES ('released', 4, 0, '[{"id": "htcondor:ap.example.org:4.0:1"}]');
INSERT INTO public.job_build VALUES ('released', 5, 0, '[{"id": "htcondor:ap.example.org:5.0:1"}]');
INSERT INTO public.job_build VALUES ('released', 6, 0, '[{"id": "htcondor:ap.example.org:6.0:1"}]');
INSERT INTO public.job_build VALUES ('released', 7, 0, '[{"id": "htcondor:ap.example.org:7.0:1"}]');
INSERT INTO public.job_build VALUES ('released', 7, 1, '[{"id": "htcondor:ap.example.org:7.1:1"}]');
INSERT INTO public.job_build VALUES ('released', 7, 2, '[{"id": "htcondor:ap.example.org:7.2:1"}]');
INSERT INTO public.job_build VALUES ('released', 8, 0, '[{"id": "htcondor:ap.example.org:8.0:1"}, {"id": "htcondor:ap.example.org:8.0:2"}]');
INSERT INTO public.job_build VALUES ('released', 9, 0, '[{"id": "htcondor:ap.example.org:9.0:1"}]');
INSERT INTO public.job_build VALUES ('released', 10, 0, '[{"id": "htcondor:ap.example.org:10.0:1"}]');
INSERT INTO public.job_build VALUES ('released', 11, 0, '[{"id": "htcondor:ap.example.org:11.0:1"}]');
INSERT INTO public.job_build VALUES ('released', 12, 0, '[{"id": "htcondor:ap.example.org:12.0:1"}]');
INSERT INTO public.job_build VALUES ('released', 13, 0, '[{"id": "htcondor:ap.example.org:13.0:1"}]');
INSERT INTO public.job_event VALUES ('released', '0156acd94cc3484f8486b517', 8, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172407, "order": 1798172407, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 134217728}, "cluster": 8, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '0573dacc3d9e3f3675097fc3', 7, 1, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "proc": 1, "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 28319744}, "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '06a6fd711ff6ea6d03ee15c8', 8, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 8, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '08a25447ceacf0dcd24f4b51', 2, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 2, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '0957deccadc4fe9e4b9c41bd', 4, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "abort", "type": "Event", "clock": 1798172427, "order": 1798172427, "schedd": [0, "ap.example.org"], "cluster": 4, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '0ff207b5d7d05fd797e92980', 7, 1, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "proc": 1, "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '10fbbe65080acdb080099787', 11, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 11, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '15a761373146cf53111cfb45', 6, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172393, "order": 1798172393, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 98615296}, "cluster": 6, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '1c2a4784f4ba6cc30b10dc32', 2, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "type": "Event", "clock": 1798172400, "order": 1798172400, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 13.0, "requested_cpus": 1.0, "requested_gpus": 0.0, "runtime_seconds": 12.0, "peak_memory_bytes": 173015040, "allocated_memory_bytes": 1073741824, "requested_memory_bytes": 1073741824}, "cluster": 2, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '1eb5f977a703347ce77e9947', 5, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "evict", "type": "Event", "clock": 1798172427, "order": 1798172427, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "cancelled", "held_seconds": 40.0, "requested_cpus": 1.0, "runtime_seconds": 39.0, "peak_memory_bytes": 77594624, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 5, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '2b7a4a821805ca882af2204b', 5, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 5, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '2e17c01c454eaa619f869ab4', 7, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '31fe2e3260742dad31010627', 7, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 536870912}, "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '34e2b4adc560ee5be647c6da', 8, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "hold", "type": "Event", "clock": 1798172410, "order": 1798172410.002, "schedd": [0, "ap.example.org"], "values": {"status": "out_of_memory"}, "cluster": 8, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '38d9fe03cbd2947a2f837173', 6, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 53133312}, "cluster": 6, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '38f6e7155339e8d9d89c9c5a', 9, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "abort", "type": "Event", "clock": 1798172427, "order": 1798172427, "schedd": [0, "ap.example.org"], "cluster": 9, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '3b50cdbbf62dea2ff9fcd33b', 6, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 268435456}, "cluster": 6, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '3ca158888ebf3c3ffb236b75', 4, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 4, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '45d296daa6e67547f784cd70', 4, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "hold", "type": "Event", "clock": 1798172394, "order": 1798172394.001, "schedd": [0, "ap.example.org"], "values": {"status": "out_of_memory"}, "cluster": 4, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '480165a2fd861ed43b4f9119', 9, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 9, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '8966d0592054984b28f9d772', 2, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 142348288}, "cluster": 2, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '4e187521900b2905dd92d7cd', 10, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "type": "Event", "clock": 1798172400, "order": 1798172400.001, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "cpu_cores": 0.02, "exit_code": 0, "held_seconds": 2.0, "requested_cpus": 1.0, "runtime_seconds": 1.0, "peak_memory_bytes": 15728640, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}, "cluster": 10, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '4e87f873ff17f83a83e146c5', 11, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172399, "order": 1798172399, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 268435456}, "cluster": 11, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '4ee1f73f7f07709ef38c4b82', 8, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "evict", "type": "Event", "clock": 1798172410, "order": 1798172410.001, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "cancelled", "cpu_cores": 0.2, "held_seconds": 5.0, "requested_cpus": 1.0, "peak_memory_bytes": 225443840, "allocated_memory_bytes": 134217728, "requested_memory_bytes": 134217728}, "cluster": 8, "version": 2, "suspicion": "over_memory"}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '504dcc95e9b3f1b37cdd9b7a', 7, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "type": "Event", "clock": 1798172398, "order": 1798172398, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 11.0, "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 68157440, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}, "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '50bcf2b1930044566b10a508', 10, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172399, "order": 1798172399, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 536870912}, "cluster": 10, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '511ab7d4b3c44a6c53a20400', 8, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172413, "order": 1798172413, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 1073741824}, "cluster": 8, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '5ab39919d47941d4ea204e86', 7, 2, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "proc": 2, "type": "Event", "clock": 1798172398, "order": 1798172398, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 329256960}, "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '67645c35d9a924385b56a348', 1, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 1, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '73faf47d4560d45beed797a2', 3, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 3, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '75a31d1faaa576f59f5e6d7a', 12, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172404, "order": 1798172404, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 14577664}, "cluster": 12, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '791920c2ce3dcf75739adea0', 10, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172400, "order": 1798172400, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 14716928}, "cluster": 10, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '7caaff7f457f926c5bef6fb3', 7, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 47939584}, "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '7d0bf8f49b2dc89070c01e29', 1, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 119611392}, "cluster": 1, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '7deca9a7aaea952fbc0a4af3', 4, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172393, "order": 1798172393, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 315756544}, "cluster": 4, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '8146fec54f565b47e7fc4ffc', 13, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "type": "Event", "clock": 1798172411, "order": 1798172411, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 10.0, "requested_cpus": 1.0, "requested_gpus": 1.0, "runtime_seconds": 9.0, "peak_memory_bytes": 110100480, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 13, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '84e183e7ff4f2d2d0bd27790', 13, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172404, "order": 1798172404, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 109166592}, "cluster": 13, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '855da706373640172b20f22d', 11, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172401, "order": 1798172401, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 88043520}, "cluster": 11, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '87c07f9a19da3b2752815841', 13, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 13, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '8c062f4141144c9d812fc18d', 8, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "type": "Event", "clock": 1798172426, "order": 1798172426, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 14.0, "requested_cpus": 1.0, "runtime_seconds": 13.0, "peak_memory_bytes": 230686720, "allocated_memory_bytes": 1073741824, "requested_memory_bytes": 346030080}, "cluster": 8, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '8f37ac2acf126b26a4dac85e', 3, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 223555584}, "cluster": 3, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '90a8e2af17846ad2b6039698', 7, 1, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "proc": 1, "type": "Event", "clock": 1798172399, "order": 1798172399, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 12.0, "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 141557760, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}, "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '929f91cda510eb9864b936eb', 12, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172410, "order": 1798172410, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 14618624}, "cluster": 12, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '92d6226f772fb494e38b4eaa', 7, 2, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "proc": 2, "type": "Event", "clock": 1798172397, "order": 1798172397, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 536870912}, "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', '9fe12da83c749cf00a609bdd', 4, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 43651072}, "cluster": 4, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'a0ea673dfd30c72f562e8050', 5, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "abort", "type": "Event", "clock": 1798172427, "order": 1798172427.001, "schedd": [0, "ap.example.org"], "cluster": 5, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'a0f6dc0c1b6042a8c63660d8', 12, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 12, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'a3dead20c32b3fdf7d724179', 6, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "type": "Event", "clock": 1798172398, "order": 1798172398, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "failed", "exit_code": 3, "held_seconds": 11.0, "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 99614720, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 6, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'a4160734b12c40f0ef10cabe', 8, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172410, "order": 1798172410, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 224403456}, "cluster": 8, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'a4f291e82f5e905ba82593b2', 8, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172408, "order": 1798172408, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 4689920}, "cluster": 8, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'a52cc4e234f62fa74bd37b31', 4, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "evict", "type": "Event", "clock": 1798172394, "order": 1798172394, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "cancelled", "cpu_cores": 0.31, "cpu_seconds": 1.0, "held_seconds": 7.0, "requested_cpus": 1.0, "peak_memory_bytes": 316669952, "allocated_memory_bytes": 134217728, "requested_memory_bytes": 134217728}, "cluster": 4, "version": 2, "suspicion": "over_memory"}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'a6991b5a5c4482b029f84069', 6, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 6, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'a866b644172565177c2e20e2', 7, 1, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "proc": 1, "type": "Event", "clock": 1798172389, "order": 1798172389, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 536870912}, "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'a9347b17fffd6cdf86535c3b', 3, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "type": "Event", "clock": 1798172401, "order": 1798172401, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 14.0, "requested_cpus": 1.0, "runtime_seconds": 13.0, "peak_memory_bytes": 362807296, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}, "cluster": 3, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'acb9f2b4000bf55da1f640af', 5, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172390, "order": 1798172390, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 77512704}, "cluster": 5, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'b0c8de5a268a347e585d70d6', 1, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "type": "Event", "clock": 1798172399, "order": 1798172399, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 12.0, "requested_cpus": 1.0, "runtime_seconds": 11.0, "peak_memory_bytes": 120586240, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 1, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'b1f947ff7e4a6dd9141c9de9', 7, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172393, "order": 1798172393, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 67207168}, "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'b5bc18123ff00e70faf001cc', 4, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 134217728}, "cluster": 4, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'bfd4f92cecb53cc02a775b3c', 11, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "type": "Event", "clock": 1798172406, "order": 1798172406, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "failed", "exit_code": 137, "held_seconds": 8.0, "requested_cpus": 1.0, "runtime_seconds": 7.0, "peak_memory_bytes": 88080384, "allocated_memory_bytes": 268435456, "requested_memory_bytes": 268435456}, "cluster": 11, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'c1f3dbcdc09309e4df2a9226', 12, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "type": "Event", "clock": 1798172412, "order": 1798172412, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 11.0, "requested_cpus": 1.0, "runtime_seconds": 10.0, "peak_memory_bytes": 14680064, "allocated_memory_bytes": 1073741824, "requested_memory_bytes": 1073741824}, "cluster": 12, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'c2491c6b4fc2392fc16cd390', 1, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 268435456}, "cluster": 1, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'c62295d702cfcf664b1011ee', 5, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 268435456}, "cluster": 5, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'd0cd08cacaf63a42afe8a67e', 7, 2, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "proc": 2, "type": "Event", "clock": 1798172383, "order": 1798172383, "schedd": [0, "ap.example.org"], "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'd3786fe1d04567b7d5eee64d', 10, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "submit", "type": "Event", "clock": 1798172384, "order": 1798172384, "schedd": [0, "ap.example.org"], "cluster": 10, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'd600363e87771fe4de70b3dc', 7, 1, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "proc": 1, "type": "Event", "clock": 1798172392, "order": 1798172392, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 140517376}, "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'd668d27a3c1a3f245e51dff5', 7, 2, NULL, '1a2cc4c41fd84c7f', '{"kind": "terminate", "proc": 2, "type": "Event", "clock": 1798172406, "order": 1798172406, "schedd": [0, "ap.example.org"], "values": {"ranks": {"peak_memory_bytes": 1}, "status": "succeeded", "exit_code": 0, "held_seconds": 10.0, "requested_cpus": 1.0, "runtime_seconds": 8.0, "peak_memory_bytes": 330301440, "allocated_memory_bytes": 536870912, "requested_memory_bytes": 536870912}, "cluster": 7, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'd750c8a27b76ad34a0c76471', 13, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172402, "order": 1798172402, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 268435456}, "cluster": 13, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'ddae6dcc73e11acba333c374', 3, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172393, "order": 1798172393, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 362504192}, "cluster": 3, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'e4b151f29b49d3b450a80027', 3, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 536870912}, "cluster": 3, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'f19ad56648a68e7b484cb14d', 2, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "size", "type": "Event", "clock": 1798172393, "order": 1798172393, "schedd": [0, "ap.example.org"], "values": {"peak_memory_bytes": 172101632}, "cluster": 2, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'f3bebffcea7f46c4b0ba465b', 12, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172402, "order": 1798172402, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 1073741824}, "cluster": 12, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.job_event VALUES ('released', 'ff404a54facb14545ce1e951', 2, 0, NULL, '1a2cc4c41fd84c7f', '{"kind": "execute", "type": "Event", "clock": 1798172388, "order": 1798172388, "schedd": [0, "ap.example.org"], "values": {"machine": "ap.example.org", "allocated_memory_bytes": 1073741824}, "cluster": 2, "version": 2}', '{"token": "id", "trusted": true}', NULL);
INSERT INTO public.last_ingest VALUES ('released', 'api', '2026-12-31 13:31:18.288423+00', 'api');
INSERT INTO public.last_ingest VALUES ('released', 'nextflow', '2026-12-31 13:31:19.117048+00', 'nextflow');
INSERT INTO public.last_ingest VALUES ('released', 'htcondor', '2026-12-31 13:31:19.450474+00', 'htcondor');
INSERT INTO public.prices VALUES ('released', '{"qos": {}, "queues": {}, "currency": "EUR", "gib_hour": 1.0, "gpu_hour": null, "core_hour": null, "gpu_models": {}}', '-infinity');
INSERT INTO public.queue VALUES ('released', 'small', 25769803776, NULL, NULL, NULL, false, NULL);
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:1.0:1', '[{"task":{"id":"htcondor:ap.example.org:1.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"succeeded","attempt":1,"exit_code":0,"submitted_at":"2026-12-25T04:19:43Z","started_at":"2026-12-25T04:19:48Z","finished_at":"2026-12-25T04:19:59Z","peak_memory_bytes":119611392,"peak_method":"scheduler","runtime_seconds":11.0,"held_seconds":12.0,"requested_memory_bytes":268435456,"allocated_memory_bytes":268435456,"requested_cpus":1.0,"executor":"condor","native_id":"1.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450474Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:2.0:1', '[{"task":{"id":"htcondor:ap.example.org:2.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"succeeded","attempt":1,"exit_code":0,"submitted_at":"2026-12-25T04:19:43Z","started_at":"2026-12-25T04:19:48Z","finished_at":"2026-12-25T04:20:00Z","peak_memory_bytes":172101632,"peak_method":"scheduler","runtime_seconds":12.0,"held_seconds":13.0,"requested_memory_bytes":1073741824,"allocated_memory_bytes":1073741824,"requested_cpus":1.0,"requested_gpus":0.0,"executor":"condor","native_id":"2.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450475Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:3.0:1', '[{"task":{"id":"htcondor:ap.example.org:3.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"succeeded","attempt":1,"exit_code":0,"submitted_at":"2026-12-25T04:19:43Z","started_at":"2026-12-25T04:19:48Z","finished_at":"2026-12-25T04:20:01Z","peak_memory_bytes":362504192,"peak_method":"scheduler","runtime_seconds":13.0,"held_seconds":14.0,"requested_memory_bytes":536870912,"allocated_memory_bytes":536870912,"requested_cpus":1.0,"executor":"condor","native_id":"3.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450476Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:4.0:1', '[{"task":{"id":"htcondor:ap.example.org:4.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"out_of_memory","attempt":1,"submitted_at":"2026-12-25T04:19:43Z","started_at":"2026-12-25T04:19:48Z","finished_at":"2026-12-25T04:19:54Z","peak_memory_bytes":315756544,"peak_method":"scheduler","runtime_seconds":6.0,"held_seconds":7.0,"cpu_cores":0.16666666666666666,"cpu_seconds":1.0,"requested_memory_bytes":134217728,"allocated_memory_bytes":134217728,"requested_cpus":1.0,"executor":"condor","native_id":"4.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"runtime_seconds":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450477Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:5.0:1', '[{"task":{"id":"htcondor:ap.example.org:5.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"cancelled","attempt":1,"submitted_at":"2026-12-25T04:19:43Z","started_at":"2026-12-25T04:19:48Z","finished_at":"2026-12-25T04:20:27Z","peak_memory_bytes":77512704,"peak_method":"scheduler","runtime_seconds":39.0,"held_seconds":40.0,"requested_memory_bytes":268435456,"allocated_memory_bytes":268435456,"requested_cpus":1.0,"executor":"condor","native_id":"5.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450478Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:6.0:1', '[{"task":{"id":"htcondor:ap.example.org:6.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"failed","attempt":1,"exit_code":3,"submitted_at":"2026-12-25T04:19:43Z","started_at":"2026-12-25T04:19:48Z","finished_at":"2026-12-25T04:19:58Z","peak_memory_bytes":98615296,"peak_method":"scheduler","runtime_seconds":10.0,"held_seconds":11.0,"requested_memory_bytes":268435456,"allocated_memory_bytes":268435456,"requested_cpus":1.0,"executor":"condor","native_id":"6.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450479Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:7.0:1', '[{"task":{"id":"htcondor:ap.example.org:7.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"succeeded","attempt":1,"exit_code":0,"submitted_at":"2026-12-25T04:19:43Z","started_at":"2026-12-25T04:19:48Z","finished_at":"2026-12-25T04:19:58Z","peak_memory_bytes":67207168,"peak_method":"scheduler","runtime_seconds":10.0,"held_seconds":11.0,"requested_memory_bytes":536870912,"allocated_memory_bytes":536870912,"requested_cpus":1.0,"executor":"condor","native_id":"7.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450480Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:7.1:1', '[{"task":{"id":"htcondor:ap.example.org:7.1:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"succeeded","attempt":1,"exit_code":0,"submitted_at":"2026-12-25T04:19:43Z","started_at":"2026-12-25T04:19:49Z","finished_at":"2026-12-25T04:19:59Z","peak_memory_bytes":140517376,"peak_method":"scheduler","runtime_seconds":10.0,"held_seconds":12.0,"requested_memory_bytes":536870912,"allocated_memory_bytes":536870912,"requested_cpus":1.0,"executor":"condor","native_id":"7.1","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450481Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:7.2:1', '[{"task":{"id":"htcondor:ap.example.org:7.2:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"succeeded","attempt":1,"exit_code":0,"submitted_at":"2026-12-25T04:19:43Z","started_at":"2026-12-25T04:19:57Z","finished_at":"2026-12-25T04:20:06Z","peak_memory_bytes":329256960,"peak_method":"scheduler","runtime_seconds":8.0,"held_seconds":10.0,"requested_memory_bytes":536870912,"allocated_memory_bytes":536870912,"requested_cpus":1.0,"executor":"condor","native_id":"7.2","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450482Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:8.0:1', '[{"task":{"id":"htcondor:ap.example.org:8.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"out_of_memory","attempt":1,"submitted_at":"2026-12-25T04:19:44Z","started_at":"2026-12-25T04:20:07Z","finished_at":"2026-12-25T04:20:10Z","peak_memory_bytes":224403456,"peak_method":"scheduler","runtime_seconds":3.0,"held_seconds":5.0,"cpu_cores":0.2,"requested_memory_bytes":134217728,"allocated_memory_bytes":134217728,"requested_cpus":1.0,"executor":"condor","native_id":"8.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"runtime_seconds":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450483Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:8.0:2', '[{"task":{"id":"htcondor:ap.example.org:8.0:2","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"succeeded","attempt":2,"exit_code":0,"submitted_at":"2026-12-25T04:19:44Z","started_at":"2026-12-25T04:20:13Z","finished_at":"2026-12-25T04:20:26Z","peak_memory_bytes":230686720,"peak_method":"scheduler","runtime_seconds":13.0,"held_seconds":14.0,"requested_memory_bytes":346030080,"allocated_memory_bytes":1073741824,"requested_cpus":1.0,"executor":"condor","native_id":"8.0","machine":"ap.example.org","ranks":{"peak_memory_bytes":1,"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450484Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:9.0:1', '[{"task":{"id":"htcondor:ap.example.org:9.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"cancelled","submitted_at":"2026-12-25T04:19:44Z","finished_at":"2026-12-25T04:20:27Z","executor":"condor","native_id":"9.0","ranks":{"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450485Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:10.0:1', '[{"task":{"id":"htcondor:ap.example.org:10.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"succeeded","attempt":1,"exit_code":0,"submitted_at":"2026-12-25T04:19:44Z","started_at":"2026-12-25T04:19:59Z","finished_at":"2026-12-25T04:20:00Z","peak_memory_bytes":14716928,"peak_method":"scheduler","runtime_seconds":1.0,"held_seconds":2.0,"cpu_cores":0.02,"requested_memory_bytes":536870912,"allocated_memory_bytes":536870912,"requested_cpus":1.0,"executor":"condor","native_id":"10.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450486Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:11.0:1', '[{"task":{"id":"htcondor:ap.example.org:11.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"failed","attempt":1,"exit_code":137,"submitted_at":"2026-12-25T04:19:44Z","started_at":"2026-12-25T04:19:59Z","finished_at":"2026-12-25T04:20:06Z","peak_memory_bytes":88043520,"peak_method":"scheduler","runtime_seconds":7.0,"held_seconds":8.0,"requested_memory_bytes":268435456,"allocated_memory_bytes":268435456,"requested_cpus":1.0,"executor":"condor","native_id":"11.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450487Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:12.0:1', '[{"task":{"id":"htcondor:ap.example.org:12.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"succeeded","attempt":1,"exit_code":0,"submitted_at":"2026-12-25T04:19:44Z","started_at":"2026-12-25T04:20:02Z","finished_at":"2026-12-25T04:20:12Z","peak_memory_bytes":14618624,"peak_method":"scheduler","runtime_seconds":10.0,"held_seconds":11.0,"requested_memory_bytes":1073741824,"allocated_memory_bytes":1073741824,"requested_cpus":1.0,"executor":"condor","native_id":"12.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450488Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.report VALUES ('released', 'htcondor:ap.example.org:13.0:1', '[{"task":{"id":"htcondor:ap.example.org:13.0:1","source":"htcondor","recipe":"unnamed","recipe_as_sent":"unnamed","family":"unnamed","status":"succeeded","attempt":1,"exit_code":0,"submitted_at":"2026-12-25T04:19:44Z","started_at":"2026-12-25T04:20:02Z","finished_at":"2026-12-25T04:20:11Z","peak_memory_bytes":109166592,"peak_method":"scheduler","runtime_seconds":9.0,"held_seconds":10.0,"requested_memory_bytes":268435456,"allocated_memory_bytes":268435456,"requested_cpus":1.0,"requested_gpus":1.0,"executor":"condor","native_id":"13.0","machine":"ap.example.org","ranks":{"started_at":1,"finished_at":1,"submitted_at":1,"recipe":0}},"sender":{"token":"id","trusted":true},"received_at":"2026-12-31T13:31:19.450489Z","imports":["1a2cc4c41fd84c7f"],"release":"0.3.0","kind":"events"}]');
INSERT INTO public.run VALUES ('released', 'ft5yzr6n672y5t2f', 'nextflow', 'succeeded', 'demo_first', 'e0ee7056-c79e-44d0-a9e7-57133bd4765d', 'example/demo', '1.0.0', 'user', '42', '24.10.5', false, false, '2026-12-25 04:23:45.509575+00', '2026-12-25 04:24:08.78255+00', '2026-12-25 04:24:09.038+00', '{"cached": 0, "failed": 2, "aborted": 0, "ignored": 1, "pending": 0, "retries": 1, "running": 0, "submitted": 0, "succeeded": 6}', '2026-12-31 13:31:19.117048+00', '2026-12-31 13:31:19.26024+00', DEFAULT, 'id', '');
INSERT INTO public.task VALUES ('released', 'job-283', 'api', '-a velvet', '-a velvet', '-a velvet', NULL, NULL, '{"lab": "soil"}', NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, NULL, NULL, NULL, NULL, NULL, false, 8888944, 'declared', 'fasta', 5000030, NULL, false, 152993792, NULL, 5.4, NULL, NULL, NULL, NULL, 25769803776, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'Tesla T4', NULL, 15360, NULL, 75, NULL, NULL, NULL, NULL, 11388, NULL, NULL, NULL, 1688849860488699, 98304, 402665667, '2026-12-31 13:31:18.288423+00', '2026-12-31 13:31:18.288423+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'ddd62b9d-e307-45de-a209-8290ed7c4f7f', 'api', 'train', 'train', 'train', NULL, NULL, NULL, NULL, NULL, NULL, 'ada', NULL, NULL, 'running', false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1, NULL, NULL, NULL, '1', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1688849860263936, 206561083584, 0, '2026-12-31 13:31:18.345035+00', '2026-12-31 13:31:18.345035+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-31 13:31:18.343316+00', 57507840, '2026-12-31 13:31:18.343316+00', 1, '2026-12-31 12:31:18.343316+00');
INSERT INTO public.task VALUES ('released', 'nextflow:6c/e0fe58:23e0aab0ee7fb3f7', 'nextflow', 'NATIVE', 'NATIVE', 'NATIVE', 'NATIVE', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 1, NULL, '2026-12-25 04:23:55.16+00', '2026-12-25 04:23:55.173+00', '2026-12-25 04:23:55.206+00', false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, 0.033, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1, NULL, NULL, NULL, 'local', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880128742008225795, 25820149339, 0, '2026-12-31 13:31:19.137429+00', '2026-12-31 13:31:19.152098+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 0.033, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:9d/71872b:16c2ace4dee39457', 'nextflow', 'IGNORED', 'IGNORED', 'IGNORED', 'IGNORED (42)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'failed', false, 1, 3, '2026-12-25 04:23:56.177+00', '2026-12-25 04:23:56.276+00', '2026-12-25 04:23:56.789+00', false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, 0.513, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1, NULL, NULL, NULL, 'local', '24682', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132040543109123, 231978579547, 0, '2026-12-31 13:31:19.152099+00', '2026-12-31 13:31:19.164089+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 0.513, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'ignore', NULL, NULL, NULL, 192, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:68/cade44:4fb22aeecc54741b', 'nextflow', 'FLAKY', 'FLAKY', 'FLAKY', 'FLAKY (échantillon 1)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'out_of_memory', true, 1, 137, '2026-12-25 04:23:56.001+00', '2026-12-25 04:23:56.083+00', '2026-12-25 04:23:57.726+00', false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, 1.643, NULL, NULL, NULL, NULL, 268435456, NULL, NULL, 1, NULL, NULL, NULL, 'local', '24654', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132040543109120, 231978677851, 0, '2026-12-31 13:31:19.152098+00', '2026-12-31 13:31:19.17899+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 1.643, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'retry', NULL, NULL, NULL, 192, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:d7/015494:d3a246f75c8dc7cd', 'nextflow', 'PREP:ALIGN', 'PREP:ALIGN', 'ALIGN', 'PREP:ALIGN (s3 bytes=12000000)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 1, 0, '2026-12-25 04:23:56.923+00', '2026-12-25 04:23:56.992+00', '2026-12-25 04:24:02.733+00', false, 12000000, 'declared', NULL, NULL, NULL, false, 148905984, 'sampled_hwm', 5.258, 0.063, NULL, 13785380, 1931, 1073741824, NULL, 600, 1, NULL, NULL, NULL, 'local', '24782', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132041450676731, 231984969307, 0, '2026-12-31 13:31:19.152101+00', '2026-12-31 13:31:19.198933+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 5.741, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:67/d7503b:562528b43caa6283', 'nextflow', 'PREP:ALIGN', 'PREP:ALIGN', 'ALIGN', 'PREP:ALIGN (s1 bytes=4000000)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 1, 0, '2026-12-25 04:23:57.86+00', '2026-12-25 04:23:57.932+00', '2026-12-25 04:24:03.99+00', false, 4000000, 'declared', NULL, NULL, NULL, false, 61014016, 'sampled_hwm', 4.805, 0.053, NULL, 5785381, 1930, 1073741824, NULL, 600, 1, NULL, NULL, NULL, 'local', '24911', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132041450676731, 231984969307, 0, '2026-12-31 13:31:19.1521+00', '2026-12-31 13:31:19.214856+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 6.058, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:f9/e9649a:4fb22aeecc54741b', 'nextflow', 'FLAKY', 'FLAKY', 'FLAKY', 'FLAKY (échantillon 1)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 2, 0, '2026-12-25 04:24:04.061+00', '2026-12-25 04:24:04.098+00', '2026-12-25 04:24:05.47+00', false, 101525, 'read', NULL, NULL, NULL, false, 5140480, 'sampled_hwm', 1.038, 0.027000000000000003, NULL, 101525, 185, 536870912, NULL, NULL, 1, NULL, NULL, NULL, 'local', '25642', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132041450676251, 231978677851, 0, '2026-12-31 13:31:19.188061+00', '2026-12-31 13:31:19.223776+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 1.372, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:e1/a7f066:4fea41f450a484b0', 'nextflow', 'PREP:ALIGN', 'PREP:ALIGN', 'ALIGN', 'PREP:ALIGN (s2 bytes=8000000)', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 1, 0, '2026-12-25 04:24:02.831+00', '2026-12-25 04:24:02.956+00', '2026-12-25 04:24:07.688+00', false, 8000000, 'declared', NULL, NULL, NULL, false, 104951808, 'sampled_hwm', 4.35, 0.065, NULL, 9785380, 1930, 1073741824, NULL, 600, 1, NULL, NULL, NULL, 'local', '25462', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132041450676731, 231984969307, 0, '2026-12-31 13:31:19.152102+00', '2026-12-31 13:31:19.236602+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 4.732, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'nextflow:ef/ada7b8:81587f958e285d71', 'nextflow', 'INFER', 'INFER', 'INFER', 'INFER', NULL, NULL, 'ft5yzr6n672y5t2f', 'example/demo', '1.0.0', 'user', false, false, 'succeeded', false, 1, 0, '2026-12-25 04:24:08.062+00', '2026-12-25 04:24:08.101+00', '2026-12-25 04:24:08.669+00', false, 101566, 'read', NULL, NULL, NULL, false, NULL, NULL, 0.08, 0.2, NULL, 101566, 229, NULL, NULL, NULL, 1, NULL, NULL, NULL, 'local', '26053', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 880132041450651675, 231978579547, 0, '2026-12-31 13:31:19.247252+00', '2026-12-31 13:31:19.247252+00', NULL, NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 0.568, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:1.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:19:59+00', false, NULL, NULL, NULL, NULL, NULL, false, 119611392, 'scheduler', 11, NULL, NULL, NULL, NULL, 268435456, 268435456, NULL, 1, NULL, NULL, NULL, 'condor', '1.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450474+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 12, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, -860990768017011705, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:2.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:20:00+00', false, NULL, NULL, NULL, NULL, NULL, false, 172101632, 'scheduler', 12, NULL, NULL, NULL, NULL, 1073741824, 1073741824, NULL, 1, 0, NULL, NULL, 'condor', '2.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844657312235520, 13194139533312, '2026-12-31 13:31:19.450475+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 13, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, -5868170391560241247, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:3.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:20:01+00', false, NULL, NULL, NULL, NULL, NULL, false, 362504192, 'scheduler', 13, NULL, NULL, NULL, NULL, 536870912, 536870912, NULL, 1, NULL, NULL, NULL, 'condor', '3.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450476+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 14, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, -280513145029689945, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:4.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'out_of_memory', false, 1, NULL, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:19:54+00', false, NULL, NULL, NULL, NULL, NULL, false, 315756544, 'scheduler', 6, 0.16666666666666666, 1, NULL, NULL, 134217728, 134217728, NULL, 1, NULL, NULL, NULL, 'condor', '4.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 237651292151811, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450477+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 7, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, 7251772712735698666, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:5.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'cancelled', false, 1, NULL, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:20:27+00', false, NULL, NULL, NULL, NULL, NULL, false, 77512704, 'scheduler', 39, NULL, NULL, NULL, NULL, 268435456, 268435456, NULL, 1, NULL, NULL, NULL, 'condor', '5.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 237651278127107, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450478+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 40, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, 8639024818230583898, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:6.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'failed', false, 1, 3, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:19:58+00', false, NULL, NULL, NULL, NULL, NULL, false, 98615296, 'scheduler', 10, NULL, NULL, NULL, NULL, 268435456, 268435456, NULL, 1, NULL, NULL, NULL, 'condor', '6.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450479+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 11, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, 716677067469594128, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:7.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:48+00', '2026-12-25 04:19:58+00', false, NULL, NULL, NULL, NULL, NULL, false, 67207168, 'scheduler', 10, NULL, NULL, NULL, NULL, 536870912, 536870912, NULL, 1, NULL, NULL, NULL, 'condor', '7.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-31 13:31:19.45048+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 11, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, -3713195723774147990, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:7.1:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:49+00', '2026-12-25 04:19:59+00', false, NULL, NULL, NULL, NULL, NULL, false, 140517376, 'scheduler', 10, NULL, NULL, NULL, NULL, 536870912, 536870912, NULL, 1, NULL, NULL, NULL, 'condor', '7.1', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450481+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 12, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, -4560237061977025897, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:7.2:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:43+00', '2026-12-25 04:19:57+00', '2026-12-25 04:20:06+00', false, NULL, NULL, NULL, NULL, NULL, false, 329256960, 'scheduler', 8, NULL, NULL, NULL, NULL, 536870912, 536870912, NULL, 1, NULL, NULL, NULL, 'condor', '7.2', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450482+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 10, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, -939875215322026092, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:8.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'out_of_memory', false, 1, NULL, '2026-12-25 04:19:44+00', '2026-12-25 04:20:07+00', '2026-12-25 04:20:10+00', false, NULL, NULL, NULL, NULL, NULL, false, 224403456, 'scheduler', 3, 0.2, NULL, NULL, NULL, 134217728, 134217728, NULL, 1, NULL, NULL, NULL, 'condor', '8.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 237651279568899, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450483+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 5, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, 3194222050364663468, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:8.0:2', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 2, 0, '2026-12-25 04:19:44+00', '2026-12-25 04:20:13+00', '2026-12-25 04:20:26+00', false, NULL, NULL, NULL, NULL, NULL, false, 230686720, 'scheduler', 13, NULL, NULL, NULL, NULL, 346030080, 1073741824, NULL, 1, NULL, NULL, NULL, 'condor', '8.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949812994051, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450484+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 14, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, 4065702975968548296, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:9.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'cancelled', false, NULL, NULL, '2026-12-25 04:19:44+00', NULL, '2026-12-25 04:20:27+00', false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'condor', '9.0', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 211245818970115, 231928233984, 0, '2026-12-31 13:31:19.450485+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, -6990813501819927159, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:10.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:44+00', '2026-12-25 04:19:59+00', '2026-12-25 04:20:00+00', false, NULL, NULL, NULL, NULL, NULL, false, 14716928, 'scheduler', 1, 0.02, NULL, NULL, NULL, 536870912, 536870912, NULL, 1, NULL, NULL, NULL, 'condor', '10.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949814583299, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450486+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 2, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, -8806036980669336508, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:11.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'failed', false, 1, 137, '2026-12-25 04:19:44+00', '2026-12-25 04:19:59+00', '2026-12-25 04:20:06+00', false, NULL, NULL, NULL, NULL, NULL, false, 88043520, 'scheduler', 7, NULL, NULL, NULL, NULL, 268435456, 268435456, NULL, 1, NULL, NULL, NULL, 'condor', '11.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450487+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 8, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, -6272509729020763084, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:12.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:44+00', '2026-12-25 04:20:02+00', '2026-12-25 04:20:12+00', false, NULL, NULL, NULL, NULL, NULL, false, 14618624, 'scheduler', 10, NULL, NULL, NULL, NULL, 1073741824, 1073741824, NULL, 1, NULL, NULL, NULL, 'condor', '12.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844656909582336, 13194139533312, '2026-12-31 13:31:19.450488+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 11, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, -4180055546666838954, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.task VALUES ('released', 'htcondor:ap.example.org:13.0:1', 'htcondor', 'unnamed', 'unnamed', 'unnamed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', false, 1, 0, '2026-12-25 04:19:44+00', '2026-12-25 04:20:02+00', '2026-12-25 04:20:11+00', false, NULL, NULL, NULL, NULL, NULL, false, 109166592, 'scheduler', 9, NULL, NULL, NULL, NULL, 268435456, 268435456, NULL, 1, 1, NULL, NULL, 'condor', '13.0', NULL, NULL, NULL, 'ap.example.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 240949813010435, 844657312235520, 13194139533312, '2026-12-31 13:31:19.450489+00', '2026-12-31 13:31:19.464703+00', '1a2cc4c41fd84c7f', NULL, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, 10, NULL, NULL, NULL, NULL, false, 'id', NULL, NULL, NULL, NULL, NULL, NULL, -5681027894638666074, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.token VALUES ('released', 'id', 'b91cfa76b95240e59b8fe5f726b108099f8178b96c0d36f7c945352a4f8bcdd3', 'fixture', 'admin', false, '2026-12-31 13:31:18.077017+00', NULL, NULL, NULL, NULL, NULL, NULL);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.changed_day
    ADD CONSTRAINT changed_day_pkey PRIMARY KEY (workspace, day, id);
ALTER TABLE ONLY public.digest_mail
    ADD CONSTRAINT digest_mail_pkey PRIMARY KEY (workspace, week, "user");
ALTER TABLE ONLY public.digest_opt_out
    ADD CONSTRAINT digest_opt_out_pkey PRIMARY KEY (workspace, "user");
ALTER TABLE ONLY public.excluded_run
    ADD CONSTRAINT excluded_run_pkey PRIMARY KEY (workspace, run);
ALTER TABLE ONLY public.import_log
    ADD CONSTRAINT import_log_pkey PRIMARY KEY (workspace, id);
ALTER TABLE ONLY public.import_part
    ADD CONSTRAINT import_part_pkey PRIMARY KEY (workspace, import_id, first_key);
ALTER TABLE ONLY public.job_build
    ADD CONSTRAINT job_build_pkey PRIMARY KEY (workspace, cluster, proc);
ALTER TABLE ONLY public.job_event
    ADD CONSTRAINT job_event_pkey PRIMARY KEY (workspace, id);
ALTER TABLE ONLY public.last_ingest
    ADD CONSTRAINT last_ingest_pkey PRIMARY KEY (workspace, way_in, source);
ALTER TABLE ONLY public.prices
    ADD CONSTRAINT prices_pkey PRIMARY KEY (workspace, valid_from);
ALTER TABLE ONLY public.problem
    ADD CONSTRAINT problem_pkey PRIMARY KEY (workspace, id);
ALTER TABLE ONLY public.pull_checkpoint
    ADD CONSTRAINT pull_checkpoint_pkey PRIMARY KEY (workspace, origin);
ALTER TABLE ONLY public.queue
    ADD CONSTRAINT queue_pkey PRIMARY KEY (workspace, name);
ALTER TABLE ONLY public.recipe_alias
    ADD CONSTRAINT recipe_alias_pkey PRIMARY KEY (workspace, recipe);
ALTER TABLE ONLY public.report
    ADD CONSTRAINT report_pkey PRIMARY KEY (workspace, key);
ALTER TABLE ONLY public.run_backfill
    ADD CONSTRAINT run_backfill_pkey PRIMARY KEY (workspace, run);
ALTER TABLE ONLY public.run
    ADD CONSTRAINT run_pkey PRIMARY KEY (workspace, id, owner);
ALTER TABLE ONLY public.session
    ADD CONSTRAINT session_pkey PRIMARY KEY (workspace, hash);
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
CREATE INDEX task_by_job_time ON public.task USING btree (workspace, native_id, GREATEST(submitted_at, started_at, finished_at), LEAST(submitted_at, started_at, finished_at)) WHERE (native_id IS NOT NULL);
CREATE INDEX task_by_length ON public.task USING btree (workspace, width_bucket(COALESCE(job_held_seconds, held_seconds, runtime_seconds,
CASE
    WHEN ((NOT clock_suspect) AND (finished_at >= started_at)) THEN (EXTRACT(epoch FROM (finished_at - started_at)))::double precision
    ELSE NULL::double precision
END), '{3600,14400,57600,230400,921600,3686400,14745600,58982400,235929600,943718400,3774873600,15099494400,60397977600,241591910400}'::double precision[]), dated_at) WHERE (COALESCE(job_held_seconds, held_seconds, runtime_seconds,
CASE
    WHEN ((NOT clock_suspect) AND (finished_at >= started_at)) THEN (EXTRACT(epoch FROM (finished_at - started_at)))::double precision
    ELSE NULL::double precision
END) >= (3600)::double precision);
CREATE INDEX task_by_pipeline ON public.task USING btree (workspace, pipeline, recipe, dated_at, received_at) WHERE (pipeline IS NOT NULL);
CREATE INDEX task_by_recipe ON public.task USING btree (workspace, recipe, dated_at, received_at);
CREATE INDEX task_by_user ON public.task USING btree (workspace, "user", regexp_replace(recipe, '[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9]+'::text, '#'::text, 'g'::text), dated_at, received_at);
CREATE INDEX task_gpu ON public.task USING btree (workspace, recipe) WHERE ((gpu_peak_mem_used IS NOT NULL) OR (gpu_pct IS NOT NULL));
CREATE INDEX task_in_run ON public.task USING btree (workspace, run, dated_at, received_at) INCLUDE (duplicate_of, "user") WHERE (run IS NOT NULL);
CREATE INDEX task_kills ON public.task USING btree (workspace, recipe, dated_at, received_at) WHERE (status = ANY (ARRAY['out_of_memory'::text, 'timed_out'::text]));
CREATE INDEX task_kills_by_user ON public.task USING btree (workspace, "user", regexp_replace(recipe, '[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9]+'::text, '#'::text, 'g'::text), dated_at, received_at) WHERE (status = ANY (ARRAY['out_of_memory'::text, 'timed_out'::text]));
CREATE INDEX task_open ON public.task USING btree (workspace, status) WHERE (status = ANY (ARRAY['pending'::text, 'running'::text]));
CREATE INDEX task_samples ON public.task USING btree (workspace, recipe, input_band, peak_memory_bytes) INCLUDE (status, dated_at, runtime_seconds) WHERE ((status = ANY (ARRAY['succeeded'::text, 'out_of_memory'::text])) AND (stub IS NOT TRUE) AND (duplicate_of IS NULL));
CREATE INDEX task_unfinished ON public.task USING btree (workspace, alive_at) WHERE ((alive_at IS NOT NULL) AND (finished_at IS NULL));
