"""What a sender leaves out never beats what another states, in any order and by any way in."""

import itertools
import uuid

import pytest

from tests.support.records import upload

KILLED = {"status": "failed", "exit_code": 137, "requested_memory_bytes": 900}
FINISHED = {"finished_at": "2026-03-01T10:00:00Z"}


def in_any_order(api, *reports):
    """A report is an object to post, or a CSV file in which ID stands for the task's id."""
    found = []
    for order in itertools.permutations(reports):
        id = str(uuid.uuid4())
        for report in order * 2:
            if isinstance(report, str):
                upload(api, report.replace("ID", id))
            else:
                api.post_tasks({"id": id, "recipe": "r"} | report)
        found += api.tasks(id=id)
    return found


@pytest.mark.parametrize(
    "addition",
    [{"labels": {"a": "b"}}, {"gpuMetrics": {"pct": 5}}, "id,recipe,input_bytes\nID,r,5\n"],
)
@pytest.mark.parametrize(
    ("report", "status"),
    [
        ({"status": "out_of_memory"}, "out_of_memory"),
        ({"status": "cancelled", "rank": "inferred"}, "cancelled"),
        ({"status": "running"}, "running"),
        ({"exit_code": 1}, "failed"),
        (KILLED, "out_of_memory"),
    ],
)
def test_a_report_without_a_status_leaves_the_status_alone(api, report, status, addition):
    assert {task["status"] for task in in_any_order(api, report, addition)} == {status}


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ({"status": "running"}, FINISHED, "succeeded"),
        ({"status": "running"}, {"exit_code": 0}, "succeeded"),
        (KILLED, FINISHED, "out_of_memory"),
        ({"status": "cancelled"}, {"exit_code": 1}, "cancelled"),
        (KILLED, {"peak_memory_bytes": 10}, "failed"),
        (KILLED, {"peak_memory_bytes": 800}, "out_of_memory"),
        (
            {"status": "out_of_memory", "exit_code": 137},
            KILLED | {"peak_memory_bytes": 1},
            "out_of_memory",
        ),
    ],
)
def test_what_follows_from_figures_yields_to_better_evidence(api, first, second, status):
    assert {task["status"] for task in in_any_order(api, first, second)} == {status}


def test_a_refuted_kill_comes_back_with_a_higher_peak(api):
    for order in itertools.permutations([KILLED, *({"peak_memory_bytes": n} for n in (10, 800))]):
        id = str(uuid.uuid4())
        for report in order:
            api.post_tasks({"id": id, "recipe": "r"} | report)
        assert [task["status"] for task in api.tasks(id=id)] == ["out_of_memory"], order


def test_a_stated_family_beats_the_one_from_the_name(api):
    tasks = in_any_order(api, {"family": "aligners"}, {"labels": {"a": "b"}})
    assert {task["family"] for task in tasks} == {"aligners"}


def test_the_default_source_yields_even_at_the_highest_rank(api):
    tasks = in_any_order(api, {"source": "agave"}, {"rank": "agent"})
    assert {task["source"] for task in tasks} == {"agave"}


def test_a_stated_source_and_mean_beat_the_default_and_the_derived(api):
    stated, derived = {"source": "agave", "cpu_cores": 1}, {"cpu_seconds": 8, "runtime_seconds": 2}
    tasks = in_any_order(api, stated, derived)
    assert {(task["source"], task["cpu_cores"]) for task in tasks} == {("agave", 1)}


def test_a_task_without_a_finish_is_dated_alike_in_either_order(api):
    imported = "id,recipe,started_at\nID,r,2020-01-01T00:00:00Z\n"
    upload(api, imported)
    both = in_any_order(api, imported, {})
    assert {task["id"] for task in api.tasks(**{"from": "1d"})} == {task["id"] for task in both}


def test_identical_rows_under_two_recipes_stay_apart(api):
    rows = "peak_memory_bytes,runtime_seconds\n5,1\n5,1\n"
    first = upload(api, rows, recipe="a")
    assert [upload(api, rows, recipe=recipe)["new"] for recipe in "bab"] == [2, 0, 0]
    assert sorted(task["recipe"] for task in api.tasks()) == ["a", "a", "b", "b"]
    api.delete(f"/api/v1/imports/{first['id']}").raise_for_status()
    assert upload(api, rows, recipe="b")["new"] == 0


def test_a_recipe_given_later_names_rows_that_had_none(api):
    benchmark = "s\th:m:s\tmax_rss\n8\t0:00:08\t5\n"
    upload(api, benchmark)
    assert upload(api, benchmark, recipe="map")["new"] == 0
    assert [task["recipe"] for task in api.tasks()] == ["map"]
