import pytest

from tests.support.advice import GIB, at, define, growing, in_turn, killed, memory, steady, total


def renamed(names, **fields):
    return [
        task | {"recipe": name} for name, task in zip(names, growing("", 12, **fields), strict=True)
    ]


def test_the_backtest_saves_what_live_advice_would_have(api):
    """By name, family, name pattern and former name, and never from a stranger's jobs."""
    tasks = in_turn(
        growing("A:ALIGN", 12)
        + growing("B:ALIGN", 12)
        + renamed([f"call_{n}" for n in range(12)], user="ann")
        + renamed(["call_0"] * 12, user="bo", per_byte=1)
        + renamed(["OLD:SORT"] * 6 + ["NEW:SORT"] * 6, pipeline="rna")
    )
    saved = 0
    for task in tasks:
        keys = "recipe", "input_bytes", "requested_memory_bytes", "user", "pipeline"
        advice = memory(api, **{key: task[key] for key in keys if key in task}) or 32 * GIB
        assert advice > task["peak_memory_bytes"]
        saved += 32 - advice / GIB
        api.post_tasks(task)
    answer = api.json("/api/v1/backtest")
    assert answer["total"]["saved_gib_hours"] == pytest.approx(saved)
    assert sum(row["saved_gib_hours"] for row in answer["rows"]) == pytest.approx(saved)
    assert (answer["total"]["advised"], answer["total"]["requested_gib_hours"]) == (56, 60 * 32)


def test_a_decision_sees_nothing_that_finished_after_it(api):
    together = {"started_at": at(0), "requested_memory_bytes": 8 * GIB, "runtime_seconds": 3600}
    api.post_tasks(
        *(t | {"finished_at": at(1 + n)} for n, t in enumerate(steady("a", 20, GIB, **together)))
    )
    api.post_tasks(*in_turn(steady("b", 20, GIB)))
    assert total(api, recipe="a")["advised"] == total(api, recipe="a")["saved_gib_hours"] == 0
    assert total(api, recipe="b")["advised"] == 19
    assert total(api, recipe="b", see="submit")["advised"] == 0


def test_kills_and_small_queues_are_counted_and_paid_for_beside_the_baseline(api):
    define(api, "small", memory_bytes=24 * GIB)
    define(api, "large", memory_bytes=256 * GIB)
    peaks = [10 * GIB] * 10 + [40 * GIB]
    api.post_tasks(
        *in_turn([{"recipe": "a", "peak_memory_bytes": peak} for peak in peaks], 64 * GIB)
    )
    api.post_tasks(killed("a", GIB))
    got = total(api)
    assert (got["tasks"], got["killed"], got["too_small_queue"], got["out_of_memory"]) == (
        11,
        1,
        1,
        1,
    )
    assert (got["baseline_killed"], got["baseline_too_small_queue"]) == (1, 1)
    # Nine tasks at 11 GiB, and one that took 11, 22 and then 44.
    assert got["baseline_saved_gib_hours"] == pytest.approx(9 * (64 - 11) + (64 - 77))
    assert "killed 1 of 11 tasks" in api.cli("backtest").stdout


def test_undated_tasks_go_in_the_order_stored_and_limit_says_what_it_cut(api):
    api.post_tasks(*steady("a", 10, GIB, runtime_seconds=3600))
    got = total(api)
    assert (got["undated"], got["advised"], got["compared"]) == (10, 7, 0)
    cut = api.json("/api/v1/backtest", limit=4)
    assert (cut["truncated"], cut["total"]["tasks"]) == (True, 4)
    assert total(api, recipe="other")["tasks"] == 0


def test_the_backtest_follows_aliases_and_exclusions(api):
    api.post_tasks(
        *in_turn(steady("old", 5, GIB) + steady("new", 5, GIB) + steady("new", 5, GIB, run="x"))
    )
    api.put("/api/v1/aliases", json={"recipe": "old", "target": "new"})
    api.put("/api/v1/excluded-runs", json={"run": "x"})
    (row,) = api.rows("/api/v1/backtest")
    assert (row["recipe"], row["tasks"], row["advised"]) == ("new", 10, 9)
