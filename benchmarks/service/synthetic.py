"""A large table of synthetic tasks, made in Postgres, which is far quicker than posting them."""

from __future__ import annotations

import time

from tests.harness import sql, taskgauge

PROBE = "PIPE_0:STAGE:PROBE"  # has the same number of tasks in a table of any size
BUSIEST = "PIPE_0:STAGE:TOOL_0"
PIPELINE = "example/pipeline_0"
_PROBE_TASKS = 5000
# A year of runs of 200 tasks. Ten pipelines of skewed popularity have 20 recipes each and a new
# version every quarter. Each of 200 users in 40 accounts runs five of them. There are 12 size
# bands, 1% kills, 2% retries and three queues, and one recipe in 20 uses a GPU. Tasks run for a
# minute to two days: half for under eight minutes, and three hours on average.
_FILL = """
    INSERT INTO task (workspace, id, source, recipe, recipe_as_sent, family, name, run, pipeline,
        pipeline_version, "user", account, cached, stub, status, attempt, exit_code, submitted_at,
        started_at, finished_at, input_bytes, input_basis, peak_memory_bytes, runtime_seconds,
        held_seconds, cpu_cores, read_bytes, written_bytes, requested_memory_bytes,
        requested_runtime_seconds, requested_cpus, executor, native_id, queue, site, machine_type,
        price_model, requested_gpus, gpu_name, gpu_mem, gpu_pct, gpu_peak_mem_used,
        ranks_0, ranks_1, ranks_2, received_at, changed_at)
    SELECT 'default', 'nextflow:' || left(md5(n::text), 26), 'nextflow', recipe, recipe,
        'TOOL_' || tool, recipe || ' (sample_' || n || ')', left(md5((n / 200)::text), 16),
        'example/pipeline_' || pipeline, '1.' || n::bigint * 4 / ($1 + 1), 'user_' || person,
        'lab_' || person / 5, false, false,
        CASE WHEN random() < 0.01 THEN 'out_of_memory' ELSE 'succeeded' END,
        1 + (random() < 0.02)::int, 0, began, began, at, size, 'declared',
        (2e8 + size / 4) * exp(random()), seconds, seconds + 20, 8 * random(), size, size / 2,
        2 ^ 35, 180000, 8, 'awsbatch', md5((-n)::text),
        CASE WHEN gpu THEN 'gpu' WHEN tool % 4 = 0 THEN 'long' ELSE 'batch' END,
        'eu-west-1a', 'm5.4xlarge', 'spot', CASE WHEN gpu THEN 1 END,
        CASE WHEN gpu THEN 'NVIDIA A100' END, CASE WHEN gpu THEN 81920 END,
        CASE WHEN gpu THEN 100 * random() END, CASE WHEN gpu THEN 1000 + 9000 * random() END,
        0, 0, 0, at, at
    FROM (
        SELECT n, 2 ^ (20 + 12 * random()) AS size, 60 * 2880 ^ (random() ^ 2) AS seconds,
            now() - interval '365 days' * (1 - n::float8 / $1) AS at,
            floor(20 * random() ^ 2)::int AS tool, n % ($1 / $2) = 0 AS probe,
            floor(10 * (abs(hashint4(n / 200) % 1000) / 1000.0::float8) ^ 2)::int AS chosen,
            abs(hashint4(-n / 200) % 100) AS draw
        FROM generate_series(1, $1::int) n
    ) drawn,
        LATERAL (SELECT CASE WHEN probe THEN 0 ELSE chosen END AS pipeline, tool = 7 AS gpu,
            2 * draw + chosen % 2 AS person,
            at - (seconds + 20) * interval '1 second' AS began) launched,
        LATERAL (SELECT 'PIPE_' || pipeline || ':STAGE:'
            || CASE WHEN probe THEN 'PROBE' ELSE 'TOOL_' || tool END AS recipe) named
"""
_RUNS = """
    INSERT INTO run (workspace, id, source, status, pipeline, pipeline_version, "user", started_at,
        received_at, seen_at)
    SELECT 'default', run, 'nextflow', 'succeeded', max(pipeline), max(pipeline_version),
        max("user"), min(dated_at), min(dated_at), max(dated_at)
    FROM task GROUP BY run
"""
_QUEUES = """
    INSERT INTO queue (workspace, name, memory_bytes, runtime_seconds, cpus, gpu_memory_bytes)
    VALUES ('default', 'batch', 1.9e9, 600, 4, NULL), ('default', 'long', 25e10, 259200, 64, NULL),
        ('default', 'gpu', 5e11, 86400, 32, 8e10)
"""


def load(url: str, tasks: int) -> None:
    """Into an empty database of this release, or of 0.2.0."""
    indexes = sql(
        url,
        "SELECT indexname, indexdef FROM pg_indexes "
        "WHERE tablename = 'task' AND indexname <> 'task_pkey'",
    )
    sql(url, "DROP INDEX " + ", ".join(name for name, _ in indexes))
    sql(url, _FILL, tasks, min(_PROBE_TASKS, tasks // 10))
    for _, definition in indexes:
        sql(url, f"SET maintenance_work_mem = '1GB'; {definition}", script=True)
    sql(url, _RUNS)
    sql(url, _QUEUES)
    sql(url, "VACUUM ANALYZE")


def fill(url: str, tasks: int) -> None:
    """Migrate an empty database, load it, and summarise it."""
    taskgauge("migrate", database_url=url).check_returncode()
    load(url, tasks)
    began = time.perf_counter()
    taskgauge("summarise", database_url=url).check_returncode()
    seconds = time.perf_counter() - began
    sql(url, "VACUUM ANALYZE summary, summary_period")
    own, added = (
        sum(sql(url, "SELECT pg_total_relation_size($1::text)", name)[0][0] for name in names)
        for names in (["task"], ["summary", "summary_period"])
    )
    print(
        f"{tasks:,} tasks, summarised in {seconds:.0f} s: {own / tasks:.0f} bytes a task, "
        f"and {added / tasks:.0f} ({added / own:.1%}) for summaries",
        flush=True,
    )
