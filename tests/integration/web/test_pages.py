"""What the pages say, read from their HTML. All tasks here are synthetic."""

import math
import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.store.read import stats
from app.web import rendering
from tests.support.pages import GIB, NOW, charts, get, links, task, words


def test_the_overview_says_what_the_data_lacks_and_what_was_refused(api):
    api.post_tasks(
        task(input_bytes=1, requested_memory_bytes=GIB),
        task(input_bases=1, peak_memory_bytes=None),
        task(input_bytes=1, input_basis="read", requested_gpus=1),
        task(),
        task(status="out_of_memory", peak_memory_bytes=None),
        task(status="running"),
    )
    assert api.post("/api/v1/tasks", json=task(peak_memory_bytes="lots")).status_code == 422
    text = words(get(api, "/"))
    for expected in (
        "Last data just now",
        "Running now 1 0 pending Succeeded 4 in all Killed for memory 1",
        "No input size 25%",
        "not the input's size 25%",
        "No peak memory 25%",
        "No memory request 75%",
        "no GPU figures 25%",
        "peak_memory_bytes must be a number refused api",
    ):
        assert expected in text
    assert "lots" not in text


def test_the_overviews_period_leaves_out_older_tasks(api):
    api.post_tasks(task(finished_at=str(NOW - timedelta(days=10))))
    assert "Succeeded 1 in this period" in words(get(api, "/?from=30d"))
    assert "No task finished in this period" in words(get(api, "/?from=7d"))
    assert api.get("/?window=7d").headers["location"] == "/?from=7d"


def test_sizes_of_different_kinds_never_share_a_chart(api):
    api.post_tasks(
        task(input_bytes=100, input_bases=7),
        task(input_bytes=200, input_basis="read"),
        task(input_bytes=0),
        task(input_bytes=300, stub=True),
    )
    for axis, sizes in {"declared": [100], "read": [200], "bases": [7], "order": [1, 2, 3]}.items():
        page = get(api, "/recipe", name="A", axis=axis)
        assert charts(page)["Peak memory"]["used"]["x"] == sizes
        assert ("on this axis: 2 tasks" in words(page)) == (axis != "order")


def test_a_recipe_without_sizes_is_drawn_in_order_with_level_advice(api):
    api.post_tasks(*(task(peak_memory_bytes=n * GIB) for n in (3, 1, 2)))
    chart = charts(get(api, "/recipe", name="A"))["Peak memory"]
    assert chart["used"]["y"] == [3 * GIB, GIB, 2 * GIB]
    advice = api.json("/api/v1/recommendation", recipe="A")
    assert chart["advice"]["y"] == [advice["memory_bytes"]] * 2


def test_a_task_from_a_wrong_clock_is_drawn_as_the_oldest(api):
    api.post_tasks(
        task(), task(peak_memory_bytes=2 * GIB, finished_at=str(NOW + timedelta(days=400)))
    )
    assert charts(get(api, "/recipe", name="A"))["Peak memory"]["used"]["y"] == [2 * GIB, GIB]


def test_a_kill_is_drawn_at_its_limit_and_is_no_peak(api):
    limits = {"input_bytes": GIB, "requested_memory_bytes": 4 * GIB}
    limits |= {"requested_runtime_seconds": 60, "runtime_seconds": 61}
    api.post_tasks(task(status="out_of_memory", **limits), task(status="timed_out", **limits))
    page = get(api, "/recipe", name="A")
    drawn = {title: [(s["kind"], s["y"]) for s in c["series"]] for title, c in charts(page).items()}
    for series in drawn.values():
        assert series.pop()[0] == "advice"  # a kill alone gives a lower bound
    assert drawn == {"Peak memory": [("killed", [4 * GIB])], "Run time": [("killed", [60])]}
    assert f"Highest peak {rendering.UNKNOWN}" in words(page)
    assert "Config to paste" not in page


@pytest.mark.parametrize(
    ("view", "question"),
    [
        ({"name": "MAP:SORT", "size": "3g"}, {"input_bytes": 3 * GIB}),
        ({"name": "MAP:SORT", "aim": "0.95"}, {"confidence": 0.95}),
        ({"name": "POLISH", "aim": "least_waste"}, {"strategy": "least_waste"}),
        ({"name": "MAP:SORT", "pipeline": "other"}, {"pipeline": "other"}),
        (
            {"name": "--assemblers velvet", "axis": "bases", "size": "1.5 Mb"},
            {"input_bases": 1500000},
        ),
    ],
)
def test_the_box_gives_the_apis_advice(demo, view, question):
    advice = demo.json("/api/v1/recommendation", recipe=view["name"], **question)
    assert advice["evidence"]["summary"] in words(get(demo, "/recipe", **view))


def test_the_curve_is_the_apis_advice(demo):
    drawn = charts(get(demo, "/recipe", name="BASECALL"))
    size = drawn["Peak memory"]["advice"]["x"][7]
    advice = demo.json("/api/v1/recommendation", recipe="BASECALL", input_bytes=size)
    heights = [chart["advice"]["y"][7] for chart in drawn.values() if "advice" in chart]
    assert heights == [
        advice[key] for key in ("memory_bytes", "runtime_seconds", "gpu_memory_bytes")
    ]


@pytest.mark.parametrize("size", ["lots", "-1", "1,500 MB", "1e9", "99999999999 PB", "<b>"])
def test_a_wrong_size_gets_a_reason_and_no_advice(demo, size):
    page = get(demo, "/recipe", name="MAP:SORT", size=size)
    assert re.search(r"The size (must be|is larger|has a comma)", page)
    assert "should be enough" not in page and "Config to paste" not in page


@pytest.mark.parametrize("axis", ["declared", "bases"])
def test_a_long_history_keeps_its_old_kills_and_highest_peaks(api, axis):
    def sized(size, **fields):
        return task(input_bytes=size, input_bases=size, **fields)

    old = {"finished_at": str(NOW - timedelta(days=100))}
    api.post_tasks(
        sized(GIB, id="highest", peak_memory_bytes=9 * GIB, **old),
        sized(64 * GIB, id="largest", **old),
        sized(GIB, id="killed", status="out_of_memory", requested_memory_bytes=GIB, **old),
        *(sized(GIB + n) for n in range(stats.LATEST + 50)),
    )
    page = get(api, "/recipe", name="A", axis=axis)
    chart = charts(page)["Peak memory"]
    assert len(chart["used"]["ids"]) == stats.LATEST + 2
    assert {"highest", "largest"} <= set(chart["used"]["ids"])
    assert chart["killed"]["ids"] == ["killed"]
    assert "Tasks with a peak 1,052 Highest peak 9 GiB" in words(page)
    assert "show the latest 1,000 tasks" in words(page)


def test_each_band_leads_to_exactly_its_tasks(api):
    api.post_tasks(
        task(id="declared", input_bytes=GIB, pipeline="p"),
        task(id="elsewhere", input_bytes=GIB, pipeline="q"),
        task(id="killed", input_bytes=GIB, pipeline="p", status="out_of_memory"),
        task(id="read", input_bytes=GIB, input_basis="read", pipeline="p"),
        task(id="unsized", pipeline="p"),
    )
    page = get(api, "/recipe", name="A", pipeline="p")
    *bands, _ = links(page.partition('id="bands"')[2], r"/tasks\?")
    listed = [re.findall(r'/task\?[^"]*id=(\w+)', get(api, band)) for band in bands]
    assert listed == [["declared"], ["killed"], ["read"], ["unsized"]]


def test_a_run_pages_through_its_tasks_and_filters_them(api):
    api.post_tasks(*(task(run="r", status=status) for status in ["succeeded"] * 3 + ["failed"]))
    first = get(api, "/runs/r", limit=3)
    assert "Progress 3 succeeded 1 failed" in words(first)
    (following,) = links(first, r"/runs/r\?[^\"]*cursor=")
    assert len(set(links(first + get(api, following), r"/task\?"))) == 4
    assert len(links(get(api, "/runs/r?status=failed"), r"/task\?")) == 1


@pytest.mark.parametrize(
    ("path", "status", "reason"),
    [
        ("/runs/none", 404, "no such run"),
        ("/recipe?name=none", 404, "no task of that recipe"),
        ("/task?id=none", 404, "no such task"),
        ("/nowhere", 404, "no page at this address"),
        ("/recipe", 422, "name is required"),
        ("/?window=year", 422, "window must be"),
        ("/tasks?cursor=x", 422, "cursor must be"),
        ("/tasks?recipy=A", 422, "recipy is not known"),
    ],
)
def test_a_failure_is_a_page_that_names_the_cause(api, path, status, reason):
    assert reason in words(get(api, path, status))


def test_the_api_keeps_its_own_errors(api):
    for path, accept in (("/api/v1/nowhere", "text/html"), ("/nowhere", "*/*")):
        assert api.get(path, headers={"Accept": accept}).json()["status"] == 404


def test_plotly_is_compressed_and_kept_only_under_its_own_fingerprint(demo, stranger):
    (address,) = re.findall(r'src="([^"]*plotly[^"]*)"', get(demo, "/recipe", name="POLISH"))
    reply = stranger.get(address)
    assert reply.num_bytes_downloaded < len(reply.content) / 2
    assert "immutable" in reply.headers["cache-control"]
    other = stranger.get(f"{address}0", headers={"Accept-Encoding": "identity"})
    assert (other.headers["cache-control"], other.content) == ("no-cache", reply.content)
    assert stranger.get("/static/..%2Froutes.py").status_code == 404


_AMOUNTS = st.sampled_from([None, 0, 1, 2**53]) | st.integers(0, 2**53)
_TASKS = st.fixed_dictionaries(
    {
        "status": st.sampled_from(["succeeded"] * 4 + ["out_of_memory", "timed_out", "running"]),
        "runtime_seconds": st.sampled_from([None, 0, 1e-9, 1, 1e10]),
        **dict.fromkeys(
            ("input_bytes", "input_bases", "peak_memory_bytes", "requested_memory_bytes"), _AMOUNTS
        ),
    }
)


@settings(max_examples=25)
@given(st.lists(_TASKS, min_size=1, max_size=8), st.sampled_from(["declared", "bases", "order"]))
def test_any_figures_give_pages_with_every_mark_in_view(server, tasks, axis):
    with server.client() as api:
        api.post_tasks(*(fields | {"recipe": "A", "run": "r"} for fields in tasks))
        for path in ("/", "/recipes", "/runs/r"):
            get(api, path)
        drawn = charts(get(api, "/recipe", name="A", axis=axis, size="1"))
    for chart in drawn.values():
        for side in "xy":
            low, high = chart[side]["range"]
            scale = math.log10 if chart[side]["type"] == "log" else float
            assert all(low < scale(at) < high for one in chart["series"] for at in one[side])


@pytest.mark.parametrize(
    ("spell", "value", "expected"),
    [
        ("percent", 0.004, "<1%"),
        ("percent", 0.996, ">99%"),
        ("number", 0.004, "<0.01"),
        ("number", 99.999, "100"),
        ("number", 0, "0"),
        ("bytes", None, rendering.UNKNOWN),
        ("ago", NOW - timedelta(hours=25), "1 day ago"),
        ("ago", datetime(2999, 1, 2, tzinfo=UTC), "2999-01-02"),
        ("split_name", "MAP:SORT (a:b, a long tag)", ("", "MAP:SORT (a:b, a long tag)")),
        ("split_name", "NFCORE_SAREK:SAREK:FASTQC (a:b)", ("NFCORE_SAREK:SAREK", "FASTQC (a:b)")),
    ],
)
def test_spelling(spell, value, expected):
    assert rendering.FILTERS[spell](value) == expected
