"""Answers that need a server with settings or tables of its own."""

import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import Server, wait_until
from tests.replay import replay

MIB = 2**20


def task(peak=100, **more):
    return {"recipe": "x", "peak_memory_bytes": peak} | more


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat()


def test_a_slow_query_is_cut_and_says_so(database_url, tmp_path):
    with Server(tmp_path / "data", database_url, query_timeout="0.5s") as server:
        api = server.client()
        server.sql("ALTER TABLE task RENAME TO hidden")
        server.sql(
            "CREATE VIEW task AS SELECT hidden.* FROM hidden WHERE (SELECT pg_sleep(9) IS NULL)"
        )
        reply = api.get("/api/v1/stats/runtime")
        assert (reply.status_code, "time limit" in reply.json()["message"]) == (503, True)


def scrape(api, name):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return [sample for family in families for sample in family.samples if sample.name == name]


def test_gauges_show_the_window_and_pass_promtool(database_url, tmp_path, tool):
    with Server(tmp_path / "data", database_url, gauge_interval="0.5s") as server:
        api = server.client()
        replay(api, "run-retry-ignore")
        odd = 'a"b\\c'
        gpu = {"name": "T4", "pct": 50, "peak_mem_used": 3}
        api.post_tasks(
            task(7, recipe=odd, input_bytes=9 * MIB, runtime_seconds=2, gpuMetrics=gpu),
            task(8, recipe=odd, input_bytes=9 * MIB, status="out_of_memory"),
            task(9, recipe=odd, input_bytes=9 * MIB, finished_at=ago(days=8)),
            task(status="running"),
        )
        wait_until(lambda: [s for s in scrape(api, "taskgauge_running_tasks") if s.value == 1])

        def values(name):
            return {s.value for s in scrape(api, f"taskgauge_{name}") if s.labels["recipe"] == odd}

        assert values("peak_memory_bytes") == {7}
        assert values("runtime_seconds") == {2}
        assert values("out_of_memory_tasks") == values("measured_tasks") == {1}
        assert values("gpu_memory_bytes") == {3 * MIB}
        assert values("gpu_utilization_ratio") == {0.5}
        sources = scrape(api, "taskgauge_last_ingest_timestamp_seconds")
        assert {sample.labels["source"] for sample in sources} == {"api", "nextflow"}
        assert api.workspace not in server.client().get("/metrics").text

        text = api.get("/metrics").content
        check = subprocess.run(
            [tool("promtool"), "check", "metrics"], input=text, capture_output=True
        )
        assert (check.returncode, check.stdout + check.stderr) == (0, b"")


@pytest.mark.slow
def test_everything_stays_bounded_with_100_000_recipes(database_url, tmp_path):
    with Server(tmp_path / "data", database_url, gauge_interval="0.5s") as server:
        # The planner's worst case, which every first load passes through: no statistics yet.
        server.sql("ALTER TABLE task SET (autovacuum_enabled = false)")
        api = server.client()
        known = {"pipeline_version": "1", "input_bytes": MIB}
        for start in range(0, 100_000, 10_000):
            api.post_tasks(*(task(recipe=f"r{n}", **known) for n in range(start, start + 10_000)))
        api.post_tasks(task(recipe="r99999", **known))
        answer = api.json("/api/v1/stats/peak-memory")
        assert (len(answer["rows"]), answer["truncated"]) == (10_000, True)
        assert len(api.json("/api/v1/recipes")["rows"]) == 1000
        assert api.rows("/api/v1/waste/versions") == []

        def shown():
            counts = scrape(api, "taskgauge_measured_tasks")
            return counts if any(sample.value == 2 for sample in counts) else None

        recipes = len(wait_until(shown, 120))
        assert 4900 < recipes * 6 <= 5000
        assert scrape(api, "taskgauge_omitted_recipes")[0].value == 100_000 - recipes
