"""The savings report. All tasks here are synthetic."""

import json

import pytest

from tests.support.pages import GIB, get, words

CHANGE = "2026-03-01"
BEFORE, AFTER = "2026-02-10T00:00:00Z", "2026-03-10T00:00:00Z"


def hour(when, request_gib, size_gib=1, **fields):
    usual = {"recipe": "A", "finished_at": when, "runtime_seconds": 3600, "requested_cpus": 2}
    sizes = {"requested_memory_bytes": request_gib * GIB, "input_bytes": size_gib * GIB}
    return usual | sizes | fields


def figures(row, names):
    return [row[name] for name in names.split()]


def test_a_smaller_request_saves_hours_and_money_less_what_its_kills_cost(api):
    api.post_tasks(
        *[hour(BEFORE, 16)] * 3,
        *[hour(AFTER, 4)] * 4,
        hour(AFTER, 4, status="out_of_memory", input_bytes=None),
        hour(AFTER, 8, attempt=2),
    )
    assert api.json("/api/v1/savings", since=CHANGE)["total"]["saved_cost"] is None
    api.put("/api/v1/prices", json={"currency": "EUR", "gib_hour": 1, "core_hour": 3})
    report = api.json("/api/v1/savings", since=CHANGE)
    assert report["rows"] == [report["total"] | {"recipe": "A"}]
    names = "expected_gib_hours reserved_gib_hours saved_gib_hours saved_core_hours saved_cost"
    assert figures(report["total"], names) == pytest.approx([80, 28, 52, -2, 46])
    assert figures(report["total"], "before_kills after_kills after_retries") == [0, 1, 1]
    assert "GiB-hours saved 52 65% less Money saved 46.00 EUR" in words(
        get(api, "/savings", since=CHANGE)
    )


def test_smaller_inputs_and_less_work_are_no_saving(api):
    def work(when, small, large):
        return [hour(when, 2, 1)] * small + [hour(when, 64, 32)] * large

    api.post_tasks(*work(BEFORE, 3, 30), *work(AFTER, 9, 1), hour(AFTER, 1, 0))
    total = api.json("/api/v1/savings", since=CHANGE)["total"]
    assert figures(total, "saved_gib_hours compared_tasks uncompared_tasks") == [0, 10, 1]


def test_the_kills_of_new_work_are_no_change_in_the_total(api):
    api.post_tasks(
        hour(BEFORE, 8), hour(AFTER, 4), hour(AFTER, 4, recipe="new", status="timed_out")
    )
    report = api.json("/api/v1/savings", since=CHANGE)
    assert figures(report["total"], "after_tasks after_kills") == [1, 0]
    assert [row["after_kills"] for row in report["rows"]] == [0, 1]


def test_a_job_that_was_submitted_before_the_date_had_the_earlier_request(api):
    api.post_tasks(*[hour(AFTER, 16, submitted_at=BEFORE)] * 3, *[hour(AFTER, 20)] * 3)
    assert api.json("/api/v1/savings", since=CHANGE)["total"]["saved_gib_hours"] == -12
    assert "GiB-hours added 12 25% more" in words(get(api, "/savings", since=CHANGE))


def test_it_says_where_there_is_too_little_to_compare(api):
    def both(recipe, count=3, **later):
        return [hour(BEFORE, 8, recipe=recipe)] * 3 + [
            hour(AFTER, 4, recipe=recipe, **later)
        ] * count

    api.post_tasks(
        *both("few", 2),
        *both("larger", size_gib=9),
        *both("read", input_basis="read"),
        *both("other pipeline", pipeline="p"),
        *both("untimed", runtime_seconds=None),
    )
    api.post("/api/v1/imports", content="recipe,peak_memory_bytes\nA,5\n").raise_for_status()
    report = api.json("/api/v1/savings", since=CHANGE)
    assert {row["recipe"]: row["note"] for row in report["rows"]} == {
        "few": "under 3 successes after",
        **dict.fromkeys(("larger", "read", "other pipeline"), "unlike sizes or pipelines"),
        "untimed": "no request or time after",
    }
    assert (report["total"]["saved_gib_hours"], report["undated"]) == (None, 1)
    assert "too little to compare" in api.cli("savings", "--since", CHANGE).stdout


def test_tasks_that_state_their_original_request_need_no_date_and_have_their_days_prices(api):
    assert "give a date or two runs" in api.cli("savings").stdout
    api.put("/api/v1/prices", json={"currency": "EUR", "gib_hour": 1})
    api.put("/api/v1/prices", json={"currency": "EUR", "gib_hour": 2, "valid_from": CHANGE})
    advised = (hour(when, 4, original_memory_bytes=16 * GIB) for when in (BEFORE, AFTER))
    api.post_tasks(*advised, hour(AFTER, 1), hour(AFTER, 1, recipe="other"))
    [row] = api.rows("/api/v1/savings")
    assert figures(row, "compared_tasks saved_gib_hours saved_cost") == [2, 24, 36]
    assert "GiB-hours saved 24 75% less" in words(get(api, "/savings"))


def test_two_real_runs_with_equal_requests_save_nothing(api, shared):
    for name in ("rnaseq-a", "rnaseq-b"):
        tasks = json.loads((shared / f"data/nextflow/platform-tasks/{name}.json").read_text())[
            "tasks"
        ]
        api.post_tasks(
            *(
                {"recipe": task["process"], "run": name, "runtime_seconds": task["realtime"] / 1000}
                | {"requested_memory_bytes": task["memory"], "requested_cpus": task["cpus"]}
                | {"input_bytes": task["rchar"], "input_basis": "read"}
                for task in tasks
                if task["status"] == "COMPLETED"
            )
        )
    total = api.json("/api/v1/savings", before_run="rnaseq-a", after_run="rnaseq-b")["total"]
    assert figures(total, "saved_gib_hours saved_core_hours") == [0, 0]
    assert total["compared_tasks"] > 200


def test_two_runs_are_compared_by_id_or_name(api):
    api.put("/trace/r2/begin", json={"workflow": {"runName": "tuned"}}).raise_for_status()
    runs = {"r1": 16, "r2": 4, "r3": 100}
    api.post_tasks(*(hour(BEFORE, gib, run=run) for run, gib in runs.items() for _ in range(3)))
    table = api.cli("savings", "--before-run", "r1", "--after-run", "tuned").stdout
    assert table.splitlines()[1].split()[:4] == ["A", "3", "36.00", "75.0%"]


def test_the_filters_tell_runs_of_one_name_apart(api):
    for pipeline, gib in (("p", 4), ("q", 8)):
        for name, asked in (("before", 16), ("after", gib)):
            run = pipeline + name
            api.put(f"/trace/{run}/begin", json={"workflow": {"runName": name}}).raise_for_status()
            api.post_tasks(*[hour(BEFORE, asked, run=run, pipeline=pipeline)] * 3)
    runs = {"before_run": "before", "after_run": "after"}
    for pipeline, saved in (("p", 36), ("q", 24)):
        total = api.json("/api/v1/savings", **runs, pipeline=pipeline)["total"]
        assert total["saved_gib_hours"] == saved
    assert "several runs" in api.get("/api/v1/savings", params=runs).json()["detail"]


def test_saved_hours_with_no_price_are_named(api):
    api.post_tasks(*[hour(AFTER, 4, original_memory_bytes=16 * GIB, queue=q) for q in "aab"])
    assert api.json("/api/v1/savings")["uncharged"] == []
    prices = {"currency": "EUR", "gpu_hour": 1, "queues": {"b": {"gib_hour": 2}}}
    api.put("/api/v1/prices", json=prices).raise_for_status()
    report = api.json("/api/v1/savings")
    assert figures(report["total"], "saved_cost unpriced_saved_gib_hours") == [24, 24]
    [gap] = report["uncharged"]  # no cores were saved, so their price would change nothing
    assert figures(gap, "cause unit queue hours") == ["no_price", "gib", "a", 24]
    note = "24.00 saved GiB-hours have no price (a)."
    assert note in api.get("/api/v1/savings", params={"format": "table"}).text
    assert note in words(get(api, "/savings"))


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"after_run": "r"}, "Give either since"),
        ({"since": "30d", "before_run": "r"}, "Give either since"),
        ({"since": "soon"}, "since must be"),
        ({"before_run": "r", "after_run": "typo"}, "after_run is no run"),
        ({"before_run": "r", "after_run": "r"}, "another run"),
    ],
)
def test_a_wrong_question_names_its_cause(api, parameters, cause):
    api.post_tasks(hour(BEFORE, 1, run="r"))
    reply = api.get("/api/v1/savings", params=parameters)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text
    for name, label in {"since": "the date", "after_run": "the later run"}.items():
        cause = cause.replace(name, label)
    assert cause.lower() in words(get(api, "/savings", 422, **parameters)).lower()
