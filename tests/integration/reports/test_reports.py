"""Capacity and waste, against sums small enough to do by hand."""

import csv
import io

import pytest

from tests.support.advice import GIB, MIB, at, define, growing, killed, steady


def task(recipe, peak_gib, hours, **fields):
    sizes = {"peak_memory_bytes": peak_gib * GIB, "runtime_seconds": hours * 3600}
    return {"recipe": recipe} | sizes | fields


def assert_has(row, **expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_capacity_counts_jobs_and_hours_that_fit_and_keeps_the_unknown_apart(api):
    api.post_tasks(
        task("a", 24, 1, requested_memory_bytes=64 * GIB),
        task("a", 2, 2),
        task("a", 30, 6),
        killed("a", 24 * GIB, runtime_seconds=3600),
        killed("a", 8 * GIB),
        {"recipe": "a"},
        task("a", 1, 9, stub=True),
    )
    small, large = api.rows("/api/v1/capacity", memory=["24GB", 64 * GIB])
    assert_has(small, tasks=4, task_share=0.5, hour_share=0.3, asked_for_more=1, unknown_tasks=2)
    assert_has(large, tasks=3, task_share=1, hour_share=1, unknown_tasks=3)
    assert "50.0%" in api.cli("capacity", "24GB").stdout
    assert api.rows("/api/v1/capacity", recipe="none")[0]["task_share"] is None
    assert api.get("/api/v1/capacity", params={"memory": "big"}).status_code == 422


def test_capacity_of_the_queues_takes_all_their_limits(api):
    define(api, "short", memory_bytes=24 * GIB, runtime_seconds=3600, cpus=2)
    define(api, "gpu", gpu_memory_bytes=16 * GIB)
    api.post_tasks(task("a", 1, 1, cpu_cores=2.1), task("a", 1, 2), task("a", 1, 1, cpu_cores=4))
    api.post_tasks(*(task("a", 1, 1, gpuMetrics={"peak_mem_used": mib}) for mib in (8000, 30000)))
    rows = api.rows("/api/v1/capacity")
    assert [(row["queue"], row["fitting_tasks"]) for row in rows] == [("short", 1), ("gpu", 4)]


@pytest.fixture
def wasteful(api):
    soil = {"user": "u1", "labels": {"lab": "soil"}, "requested_cpus": 8, "cpu_cores": 2}
    api.post_tasks(
        task("align", 2, 2, requested_memory_bytes=10 * GIB, attempt=2, **soil),
        task("align", 12, 1, requested_memory_bytes=10 * GIB, **soil),
        killed("align", 5 * GIB, started_at=at(0), finished_at=at(0.5), **soil),
        task("align", 1, 1, status="failed", requested_memory_bytes=3 * GIB, **soil),
        task("align", 1, 9, status="running", requested_memory_bytes=99 * GIB),
        task("align", 1, 9, stub=True, requested_memory_bytes=99 * GIB),
        {"recipe": "align", "requested_memory_bytes": 99 * GIB, "runtime_seconds": 3600},
        task("=train", 1, 1, requested_gpus=2, gpuMetrics={"pct": 75}),
        task("=train", 1, 3, requested_gpus=1, gpuMetrics={"pct": 0}),
        task("=train", 1, 5, requested_gpus=1, gpuMetrics=None),
    )
    return api


def test_waste_sums_what_was_unused_and_what_kills_and_retries_cost(wasteful):
    align, train = wasteful.rows("/api/v1/waste")
    assert_has(align, tasks=5, measured_gib_hours=33, unused_gib_hours=18, unmeasured_tasks=2)
    assert_has(align, unused_core_hours=27, kills=1, killed_gib_hours=2.5, killed_core_hours=4)
    assert_has(align, failures=1, failed_gib_hours=3, retries=1, retry_gib_hours=20)
    assert (train["unused_gib_hours"], train["unmeasured_tasks"]) == (None, 3)


def test_idle_gpus_are_apart_from_those_not_measured(wasteful):
    train = wasteful.rows("/api/v1/waste", sort="gpu")[0]
    assert_has(train, reserved_gpu_hours=10, unused_gpu_hours=3.5)
    assert_has(train, idle_gpu_tasks=1, idle_gpu_hours=3)
    assert_has(train, unmeasured_gpu_tasks=1, unmeasured_gpu_hours=5)


def test_waste_is_grouped_cut_and_formatted_as_asked(wasteful):
    row = wasteful.rows("/api/v1/waste", group_by="user,label.lab")[0]
    assert (row["user"], row["label.lab"], row["unused_gib_hours"]) == ("u1", "soil", 18)
    assert wasteful.rows("/api/v1/waste", group_by="none")[0]["tasks"] == 8
    assert wasteful.json("/api/v1/waste", limit=1)["truncated"]
    rows = list(csv.DictReader(io.StringIO(wasteful.cli("waste", "--format", "csv").stdout)))
    assert [(r["recipe"], r["unused_gib_hours"]) for r in rows] == [
        ("align", "18.0"),
        ("'=train", ""),
    ]
    assert "idle_gpu_hours" in wasteful.cli("waste", "gpu", "--group-by", "pipeline").stdout
    assert wasteful.get("/api/v1/waste", params={"group_by": "input_size"}).status_code == 422


def test_a_smaller_card_must_hold_the_recipes_highest_peak_on_any_card(api):
    def on(recipe, card, used, count=3):
        gpu = {"name": f"card {card}", "mem": card, "peak_mem_used": used}
        return steady(recipe, count, GIB, gpuMetrics=gpu)

    api.post_tasks(*on("light", 81920, 11000), *on("full", 81920, 70000), *on("snug", 15360, 12000))
    api.post_tasks(*on("mixed", 40960, 1000), *on("mixed", 81920, 60000, 1))
    (row,) = api.rows("/api/v1/waste/cards")
    assert (row["recipe"], row["peak_bytes"]) == ("light", 11000 * MIB)
    assert row["smaller_card_bytes"] == 12 * GIB


def test_a_change_between_versions_is_judged_at_like_sizes(api):
    old = {"pipeline": "p", "pipeline_version": "1.9", "finished_at": at(0)}
    new = {"pipeline": "p", "pipeline_version": "1.10", "finished_at": at(9)}
    api.post_tasks(
        *steady("grew", 5, GIB, input_bytes=MIB, **old), *growing("bigger inputs", **old)
    )
    api.post_tasks(*steady("grew", 5, 2 * GIB, input_bytes=MIB, **new))
    api.post_tasks(*(t for t in growing("bigger inputs", **new) if t["input_bytes"] > 3 * GIB))
    (row,) = api.rows("/api/v1/waste/versions")
    assert (row["recipe"], row["from_version"], row["to_version"]) == ("grew", "1.9", "1.10")
    assert row["ratio"] == pytest.approx(2)
    assert "2.00" in api.cli("waste", "versions").stdout


def test_a_version_is_compared_only_with_the_one_before_it(api):
    for day, (version, size, peak) in enumerate([("c", MIB, 1), ("a", GIB, 2), ("b", MIB, 4)]):
        told = {"pipeline_version": version, "input_bytes": size, "finished_at": at(day)}
        api.post_tasks(*steady("x", 5, peak * GIB, **told))
    assert api.rows("/api/v1/waste/versions") == []

    api.post_tasks(*steady("x", 4, GIB, pipeline_version="b", input_bytes=GIB, finished_at=at(3)))
    (row,) = api.rows("/api/v1/waste/versions")
    assert (row["from_version"], row["to_version"], row["tasks"]) == ("a", "b", 4)
    assert row["ratio"] == pytest.approx(0.5)


def test_versions_are_not_reported_backwards_or_for_noise(api):
    def version(recipe, name, peak, **when):
        return steady(recipe, 3, peak, input_bytes=MIB, pipeline_version=name, **when)

    # The newer version's history arrives first, and the older one was last run later.
    api.post_tasks(*version("grew", "2.0", 2 * GIB, finished_at=at(0)))
    api.post_tasks(*version("grew", "1.0", GIB, finished_at=at(9)))
    api.post_tasks(*version("tiny", "1.0", 2 * MIB), *version("tiny", "2.0", 11 * MIB))
    undated = {"finished_at": "2999-01-01T00:00:00Z"}
    api.post_tasks(*version("unclear", "main", GIB), *version("unclear", "fix", 9 * GIB, **undated))
    answer = api.json("/api/v1/waste/versions")
    assert [(r["recipe"], r["from_version"], round(r["ratio"])) for r in answer["rows"]] == [
        ("grew", "1.0", 2)
    ]
    assert answer["unordered_versions"] == 1
    assert "leaves out 1 versions" in api.cli("waste", "versions").stdout


def test_hours_are_reserved_for_as_long_as_the_allocation_was_held(api):
    asked = {"requested_memory_bytes": 4 * GIB, "requested_cpus": 2, "cpu_cores": 2}
    api.post_tasks(task("staged", 1, 1, held_seconds=3 * 3600, **asked))
    (row,) = api.rows("/api/v1/waste")
    assert_has(row, reserved_gib_hours=12, unused_gib_hours=9)
    assert_has(row, reserved_core_hours=6, unused_core_hours=4)


def test_tasks_cancelled_before_they_ran_are_no_failures(api):
    asked = {"recipe": "x", "status": "cancelled", "requested_memory_bytes": GIB}
    api.post_tasks(asked, asked | {"started_at": at(0)}, asked | {"runtime_seconds": 7200})
    assert_has(api.rows("/api/v1/waste")[0], tasks=3, failures=1, failed_gib_hours=2)


def test_the_gpu_share_is_of_the_measured_hours_and_ranks_only_gpu_users(wasteful):
    (train,) = wasteful.rows("/api/v1/waste", sort="gpu")
    assert_has(train, measured_gpu_hours=5, unused_gpu_share=0.7)
    assert [len(wasteful.tasks(gpu=use)) for use in ("idle", "busy", "unmeasured")] == [1, 1, 1]


def test_waste_is_priced_by_queue_and_gpu_and_ranked_by_money(api):
    big = {"requested_memory_bytes": 10 * GIB}
    api.post_tasks(
        task("roomy", 1, 10, **big),
        task("dear", 5, 1, queue="himem", attempt=2, **big),
        killed("dear", 5 * GIB, runtime_seconds=3600, queue="himem"),
        killed("dies", 20 * GIB, runtime_seconds=3600),
        task("train", 1, 2, requested_gpus=1, requested_gpu_type="a100", gpuMetrics={"pct": 25}),
    )

    def ranked(sort):
        return [row["recipe"] for row in api.rows("/api/v1/waste", sort=sort)]

    answer = api.json("/api/v1/waste", sort="cost")
    assert answer["currency"] is None
    assert {row[name] for row in answer["rows"] for name in row if name.endswith("cost")} == {None}
    assert (ranked("cost")[0], ranked("kills")[0], ranked("retries")[0]) == (
        "roomy",
        "dies",
        "dear",
    )

    prices = {"currency": "EUR", "gib_hour": 1, "gpu_hour": 5, "gpu_models": {"A100": 100}}
    api.put("/api/v1/prices", json=prices | {"queues": {"himem": {"gib_hour": 20}}})
    train, dear, roomy, dies = api.rows("/api/v1/waste", sort="cost")
    assert_has(train, cost=200, unused_cost=150, killed_cost=0)
    assert_has(dear, cost=300, unused_cost=100, killed_cost=100, retry_cost=200)
    assert (roomy["unused_cost"], dies["unused_cost"], ranked("kills")[0]) == (90, None, "dear")
    assert "Money is in EUR" in api.cli("waste", "kills").stdout


@pytest.mark.parametrize("report", ["waste", "waste/cards", "waste/versions", "capacity"])
def test_a_report_says_what_its_time_window_left_out(api, report):
    api.post_tasks(task("x", 1, 1), task("x", 1, 1, finished_at="2999-01-01T00:00:00Z"))
    assert api.json(f"/api/v1/{report}")["undated"] == 0
    assert api.json(f"/api/v1/{report}", **{"from": "1d"})["undated"] == 1
    assert "leaves out 1 tasks" in api.cli(*report.split("/"), "--from", "1d").stdout
