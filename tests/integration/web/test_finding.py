"""The pages find tasks, and say what they leave out. All tasks here are synthetic."""

import re
from datetime import timedelta

import pytest

from app.store.read import stats
from tests.support.pages import GIB, NOW, charts, get, links, task, words


def test_tasks_are_named_by_recipe_and_run_and_counted(api):
    api.post_tasks(
        task(name="1", run="r1", user="ada"),
        task(name="A (x)", status="failed", user="ada"),
        task(user="bob"),
    )
    text = words(get(api, "/tasks", user="ada"))
    assert "2 tasks 1 succeeded 1 failed" in text
    assert "A (1) run r1" in text and "A (x)" in text and "A (A" not in text


def test_a_filter_with_no_field_survives_a_search(api):
    api.post_tasks(task(pipeline="p"))
    assert '<input type="hidden" name="pipeline" value="p">' in get(api, "/tasks", pipeline="p")


def test_an_empty_filter_is_not_taken_for_an_empty_workspace(api):
    api.post_tasks(task(run="r"))
    assert "No runs match" in words(get(api, "/runs", user="nobody"))
    assert "No recipe matches" in words(get(api, "/recipes", q="nothing"))
    assert "No tasks match" in words(get(api, "/tasks", native_id="1"))


def attempts(name, *endings):
    return [
        task(
            name=name,
            run="r",
            attempt=number,
            status=status,
            requested_memory_bytes=gib * GIB,
            peak_memory_bytes=round(3.9 * GIB) if status == "succeeded" else None,
        )
        for number, (status, gib) in enumerate(endings, 1)
    ]


def test_a_run_shows_a_recipes_highest_kill_rather_than_a_low_share(api):
    kills = (("out_of_memory", gib) for gib in (4, 8, 16))
    api.post_tasks(*attempts("A (big)", *kills), *attempts("A (small)", ("succeeded", 4)))
    text = words(get(api, "/runs/r"))
    assert "A over 16 GiB 16 GiB killed at this limit" in text
    assert "24%" not in text and "a retry succeeded" not in text


@pytest.mark.parametrize("path", ["/runs/r", "/tasks"])
def test_a_kill_that_a_retry_made_good_says_so(api, path):
    api.post_tasks(
        *attempts("A (1)", ("out_of_memory", 2), ("succeeded", 4)),
        *attempts("A (2)", ("out_of_memory", 2)),
    )
    assert words(get(api, path)).count("a retry succeeded") == 1


def test_gpu_shares_leave_unmeasured_hours_and_other_recipes_out(api):
    held = {"requested_gpus": 1, "runtime_seconds": 3600}
    api.post_tasks(
        task(gpuMetrics={"pct": 0}, **held),
        task(gpuMetrics={"pct": 80}, **held),
        task(**held),
        task(recipe="NO_GPU", runtime_seconds=3600),
    )
    text = words(get(api, "/", sort="gpu"))
    assert "A 1.2 2 60% 1 3" in text and "NO_GPU" not in text
    page = get(api, "/recipe", name="A")
    chart = charts(page)["GPU utilisation"]
    assert (chart["idle"]["y"], chart["used"]["y"]) == ([0], [80])
    assert "1 kept a GPU busy 1 left a GPU idle 1 held a GPU that was not measured" in words(page)
    for address in links(page, r'/tasks\?[^"]*gpu='):
        assert len(links(get(api, address), r"/task\?")) == 1


def test_pages_say_what_they_leave_out(api):
    api.post_tasks(task(), task(status="out_of_memory", peak_memory_bytes=None))
    api.post("/api/v1/imports", content="recipe,peak_memory_bytes\nA,5\n").raise_for_status()
    for field in (
        f"{name}_bytes"
        for name in (
            "read",
            "written",
            "input",
            "peak_memory",
            "requested_memory",
            "allocated_memory",
        )
    ):
        for wrong in ("lots", -1):
            assert api.post("/api/v1/tasks", json=task(**{field: wrong})).status_code == 422
    overview = words(get(api, "/?from=7d"))
    assert "This period leaves out 1 task with no date" in overview
    assert "the latest 10 kinds, and there are more" in overview
    assert "for lack of a date: 1 task" in words(get(api, "/tasks", **{"from": "7d"}))
    assert "the limit is unknown: 1 kill" in words(get(api, "/recipe", name="A"))


def test_the_pipeline_filter_offers_pipelines_that_are_not_drawn(api):
    old = task(pipeline="old", peak_memory_bytes=1, finished_at=str(NOW - timedelta(days=9)))
    api.post_tasks(old, *[task(pipeline="new")] * stats.LATEST)
    for chosen in ({}, {"pipeline": "new"}):
        assert '<option value="old"' in get(api, "/recipe", name="A", **chosen)


@pytest.mark.parametrize(
    ("size", "shown"),
    [
        (".5 GB", "512 MiB."),
        ("1,5 GB", "1.5 GiB."),
        ("30", "30 B. A number with no unit means bytes"),
    ],
)
def test_the_advice_box_shows_how_it_read_the_size(demo, size, shown):
    assert f"For an input of {shown}" in words(get(demo, "/recipe", name="MAP:SORT", size=size))


def test_the_box_shows_every_warning(demo):
    advice = demo.json("/api/v1/recommendation", recipe="MAP:SORT", input_bytes=900 * GIB)
    text = words(get(demo, "/recipe", name="MAP:SORT", size="900 GB"))
    assert advice["evidence"]["warnings"]
    for warning in advice["evidence"]["warnings"]:
        assert warning["message"].lower().rstrip(".") in text.lower()


def test_the_overview_names_the_import_that_dropped_values_and_its_source_is_a_filter(api):
    content = "recipe,peak_memory_bytes\nA,5\nA,lots\nA,many\n"
    api.post("/api/v1/imports?filename=march.csv", content=content).raise_for_status()
    page = get(api, "/")
    assert re.search(r"peak_memory_bytes must .* 2 dropped \S+ march.csv", words(page))
    (source,) = links(page, r"/tasks\?source=")
    assert len(links(get(api, source), r"/task\?")) == 3
