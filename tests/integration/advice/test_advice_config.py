"""Queues, aliases and excluded runs."""

import pytest

from tests.support.advice import GIB, ask, define, killed, memory, steady


@pytest.fixture
def cluster(api):
    define(api, "gpu", memory_bytes=64 * GIB, gpu_memory_bytes=16 * GIB)
    define(api, "large", memory_bytes=256 * GIB)
    define(api, "small", memory_bytes=24 * GIB, runtime_seconds=3600, cpus=8)
    return api


@pytest.mark.parametrize(
    ("peak", "fields", "queues"),
    [
        (GIB, {}, ["small", "large", "gpu"]),
        (100 * GIB, {}, ["large"]),
        (GIB, {"runtime_seconds": 7200}, ["large", "gpu"]),
        (GIB, {"cpu_cores": 12}, ["large", "gpu"]),
        (GIB, {"gpuMetrics": {"peak_mem_used": 8000}}, ["gpu"]),
        (GIB, {"requested_gpus": 1}, ["gpu"]),
    ],
)
def test_the_smallest_queue_that_fits_is_named_with_all_that_would(cluster, peak, fields, queues):
    cluster.post_tasks(*steady("tool", 20, peak, **fields))
    answer = ask(cluster, "tool")
    assert (answer["queue"], answer["queues"]) == (queues[0], queues)


def test_a_job_that_fits_no_queue_is_told_what_is_lacking(cluster):
    cluster.post_tasks(*steady("huge", 20, 300 * GIB))
    answer = ask(cluster, "huge")
    assert (answer["queue"], answer["queues"]) == (None, [])
    assert "No queue fits" in answer["queue_reason"] and "of memory" in answer["queue_reason"]


def test_an_unknown_recipe_goes_to_the_default_queue_unless_that_is_known_to_be_short(cluster):
    assert ask(cluster, "new")["queues"] == ["large"]
    define(cluster, "large", memory_bytes=256 * GIB, default=True)
    define(cluster, "small", memory_bytes=24 * GIB, default=True)
    assert [row["name"] for row in cluster.rows("/api/v1/queues") if row["default"]] == ["small"]
    assert ask(cluster, "new")["queue"] == "small"
    assert ask(cluster, "new", requested_memory_bytes=30 * GIB)["queue"] == "large"
    cluster.post_tasks(killed("new", 24 * GIB))
    assert ask(cluster, "new")["queue"] == "large"
    cluster.post_tasks(*steady("seen once", 1, 30 * GIB))
    assert ask(cluster, "seen once")["queue"] == "large"


def test_only_admins_steer_and_only_their_own_workspace(cluster, server):
    with server.client("read", cluster.workspace) as reader:
        for path in ("queues/small", "aliases", "excluded-runs"):
            assert reader.put(f"/api/v1/{path}", json={}).status_code == 403
            assert reader.delete(f"/api/v1/{path}").status_code == 403
        assert len(reader.rows("/api/v1/queues")) == 3
    with server.client() as stranger:
        assert stranger.delete("/api/v1/queues/small").status_code == 404
        assert ask(stranger, "tool")["queue"] is None


def test_queues_from_the_command_line(api):
    api.cli("queue", "set", "small", "--memory", "24GB", "--time", "12h", "--default")
    (row,) = api.rows("/api/v1/queues")
    assert (row["memory_bytes"], row["runtime_seconds"], row["default"]) == (24 * GIB, 43200, True)
    assert "give a unit" in api.cli("queue", "set", "other", "--memory", "24000").stderr
    assert api.cli("queue", "delete", "small").stdout == "No queues are defined.\n"


def alias(api, recipe, target):
    return api.put("/api/v1/aliases", json={"recipe": recipe, "target": target})


def test_an_alias_pools_history_for_both_names_and_can_be_undone(api):
    api.post_tasks(*steady("-a velvet", 10, 4 * GIB), *steady("renamed", 2, 4 * GIB))
    assert api.cli("alias", "set", "--", "-p velvet", "renamed").returncode == 0
    old, new = ask(api, "-a velvet"), ask(api, "renamed")
    assert (old["alias_of"], old["evidence"]["tasks"]) == ("renamed", 12)
    assert new["memory_bytes"] == old["memory_bytes"]
    assert [row["count"] for row in api.stats()] == [10, 2]
    api.cli("alias", "delete", "--", "-a velvet")
    assert memory(api, "renamed") is None


def test_chains_of_aliases_are_flattened_and_loops_refused(api):
    for recipe, target in ("ab", "bc", "da"):
        alias(api, recipe, target)
    assert api.rows("/api/v1/aliases") == [{"recipe": name, "target": "c"} for name in "abd"]
    assert alias(api, "c", "a").status_code == alias(api, "e", "e").status_code == 409
    statuses = [alias(api, f"old{n}", "c").status_code for n in range(18)]
    assert statuses == [200] * 17 + [409]


def test_an_excluded_run_leaves_advice_but_not_the_statistics(api):
    api.post_tasks(*steady("tool", 10, GIB), *steady("tool", 3, 50 * GIB, run="debug/1"))
    api.post_tasks(killed("tool", 60 * GIB, run="debug/1"))
    assert "a leak" in api.cli("exclude", "add", "debug/1", "--reason", "a leak").stdout
    assert memory(api, "tool") < 2 * GIB
    assert api.stats()[0]["count"] == 13
    api.cli("exclude", "delete", "debug/1")
    assert memory(api, "tool") > 60 * GIB
    assert api.put("/api/v1/excluded-runs", json={"run": "mistyped"}).status_code == 404


def test_a_run_can_be_excluded_by_its_name(api):
    workflow = {"sessionId": "s", "runName": "brave_test"}
    run = api.post("/trace/create", json=workflow).json()["workflowId"]
    api.put(f"/trace/{run}/begin", json={"workflow": workflow})
    assert api.put("/api/v1/excluded-runs", json={"run": "brave_test"}).json()["run"] == run
    assert api.delete("/api/v1/excluded-runs", params={"run": "brave_test"}).status_code == 200
