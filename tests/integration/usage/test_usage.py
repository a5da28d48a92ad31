"""Prices and the usage report. All tasks here are synthetic."""

import csv
import json

import pytest

from tests.harness import wait_until
from tests.support import job_files
from tests.support.pages import get, words

GIB = 2**30
PRICES = {"currency": "EUR", "core_hour": 0.5, "gib_hour": 0.25, "gpu_hour": 10}


def job(account="soil", **fields):
    """Two hours in 8 GiB and 4 cores, of which it used a quarter: 4 + 4 at `PRICES`."""
    usual = {"recipe": "A", "account": account, "finished_at": "2026-03-10T12:00:00Z"}
    usual |= {"runtime_seconds": 7200, "requested_memory_bytes": 8 * GIB, "requested_cpus": 4}
    return usual | {"peak_memory_bytes": 2 * GIB, "cpu_cores": 1} | fields


def set_prices(api, **more):
    api.put("/api/v1/prices", json=PRICES | more).raise_for_status()


def costs(api, key="account", **parameters):
    return {r[key]: r["cost"] for r in api.rows("/api/v1/usage", group_by=key, **parameters)}


def test_without_prices_money_is_null_and_hours_are_known(api):
    api.post_tasks(job())
    report = api.json("/api/v1/usage")
    (row,) = report["rows"]
    assert (report["currency"], row["cost"], row["unused_cost"], row["runner_cost"]) == (None,) * 4
    hours = [
        row[f"{kind}_{unit}_hours"] for unit in ("core", "gib") for kind in ("reserved", "used")
    ]
    assert hours == [8, 2, 16, 4]
    assert api.get("/api/v1/prices").status_code == 404


def test_what_was_reserved_is_charged_however_the_task_ended(api):
    set_prices(api)
    endings = ("succeeded", "failed", "out_of_memory", "timed_out", "cancelled")
    api.post_tasks(
        *(job(status=status) for status in endings),
        job("staged", held_seconds=3 * 3600),
        job("running", status="running"),
        job("untimed", runtime_seconds=None),
        job(None),
    )
    assert costs(api) == {"soil": 40, "staged": 12, "untimed": None, None: 8}
    total = api.json("/api/v1/usage", limit=1)["total"]
    assert (total["cost"], total["untimed_tasks"]) == (60, 1)
    assert "1 tasks are not charged" in api.cli("usage").stdout


def test_a_queue_and_a_gpu_model_have_their_own_prices(api):
    queues = {"cheap": {"core_hour": 0}, "gpu": {"gpu_hour": 20}}
    set_prices(api, queues=queues, gpu_models={"a100": 30, "A10": 1, "A100 80GB": 40})
    gpu = {"requested_gpus": 1, "queue": "gpu"}
    api.post_tasks(
        job("cheap", queue="cheap"),
        job("by queue", **gpu, gpuMetrics={"name": "Tesla T4"}),
        job("by model", **gpu, gpuMetrics={"name": "NVIDIA A100-SXM4-40GB"}),
        job("by longer name", **gpu, gpuMetrics={"name": "NVIDIA A100 80GB PCIe"}),
        job("by requested type", requested_gpus=2, requested_gpu_type="a100"),
    )
    expected = {"cheap": 4, "by queue": 48, "by model": 68, "by longer name": 88}
    assert costs(api) == expected | {"by requested type": 128}
    (waste,) = api.rows("/api/v1/waste")
    assert waste["cost"] == costs(api, "recipe")["A"] == 336


def test_a_qos_wins_each_gpu_model_has_its_price_and_names_match_in_any_case(api):
    free = dict.fromkeys(("core_hour", "gib_hour", "gpu_hour"), 0)
    set_prices(api, qos={"Free": free}, queues={"BIG": {"core_hour": 1}}, gpu_models={"A100": 30})
    a100 = {"requested_gpus": 1, "requested_gpu_type": "a100"}
    api.post_tasks(
        job("free", qos="FREE", queue="big", **a100),
        job("queue", qos="normal", queue="Big"),
        job("mixed", requested_gpus=3, requested_gpu_type="a100=2,v100=1"),
        job("claimed", **a100, gpuMetrics={"name": "Tesla T4"}),
    )
    expected = {"free": 0, "queue": 12, "mixed": 8 + 2 * (60 + 10), "claimed": 68}
    assert costs(api) == pytest.approx(expected)
    waste = api.rows("/api/v1/waste", group_by="account")
    assert {row["account"]: row["cost"] for row in waste} == pytest.approx(expected)


def test_what_could_not_be_charged_is_counted_and_named(api):
    set_prices(api, gpu_hour=None, gpu_models={"a100": 30})
    api.post_tasks(
        job(queue="gpu", requested_gpus=4, requested_gpu_type="a100=3,v100=1"),
        job(requested_cpus=None),
        job(requested_cpus=None, requested_memory_bytes=None),
        job(runtime_seconds=None, requested_cpus=None),
    )
    report = api.json("/api/v1/usage")
    assert [[value for value in one.values() if value] for one in report["uncharged"]] == [
        ["no_time", 1],
        ["no_request", "core", 2],
        ["no_request", "gib", 1],
        ["no_price", "gpu", "gpu", "v100", 2],
    ]
    assert (report["total"]["cost"], report["total"]["unpriced_gpu_hours"]) == (8 + 180 + 4, 2)
    note = "2.00 GPU-hours have no price (v100 in gpu)."
    assert note in api.cli("usage").stdout
    waste = api.json("/api/v1/waste")
    assert waste["uncharged"] == report["uncharged"][-1:]
    for name in ("cost", "unpriced_core_hours", "unpriced_gib_hours", "unpriced_gpu_hours"):
        assert waste["rows"][0][name] == report["total"][name]
    assert note in api.get("/api/v1/waste", params={"format": "table"}).text
    assert note in words(get(api, "/", sort="cost"))


def test_new_prices_leave_the_past_as_it_was_billed(api):
    set_prices(api)
    api.post_tasks(job("before"), job("across", finished_at="2026-04-15T01:00:00Z"))
    set_prices(api, core_hour=100)
    set_prices(api, core_hour=100)
    assert costs(api) == {"before": 8, "across": 8}
    set_prices(api, core_hour=1.5, valid_from="2026-04-15")
    assert costs(api) == {"before": 8, "across": 4 + 8}
    assert api.rows("/api/v1/waste")[0]["cost"] == 20
    listed = [(row["valid_from"], row["core_hour"]) for row in api.rows("/api/v1/prices/history")]
    assert listed[:2] == [(None, 0.5), ("2026-04-15T00:00:00+00:00", 1.5)]
    assert (len(listed), api.json("/api/v1/prices")["core_hour"]) == (3, 100)

    other = api.put("/api/v1/prices", json=PRICES | {"currency": "USD"})
    assert (other.status_code, "must be EUR" in other.text) == (422, True)
    for date, status in (("", 422), ("2026-04-16", 404), ("2026-04-15", 204)):
        assert api.delete("/api/v1/prices", params={"valid_from": date}).status_code == status
    assert costs(api) == {"before": 8, "across": 8}


def test_usage_and_waste_agree_on_every_name_that_they_share(api):
    set_prices(api)
    api.post_tasks(
        *(job(status=status) for status in ("succeeded", "failed", "timed_out", "cancelled")),
        job(stub=True),
        job(cpu_cores=None, peak_memory_bytes=None),
        job(finished_at="2026-04-01T01:00:00Z", gpuMetrics={"pct": 50}),
    )
    (usage,), (waste,) = (
        api.rows(f"/api/v1/{name}", group_by="none", month="2026-03") for name in ("usage", "waste")
    )
    shared = usage.keys() & waste.keys()
    assert {name: waste[name] for name in shared} == {name: usage[name] for name in shared}
    assert (waste["unused_cost"], waste["measured_gib_hours"]) == (4 * 6 + 3 + 5, 4 * 16 + 8)


def test_a_runners_own_cost_is_kept_apart(api):
    set_prices(api)
    api.post_tasks(job(cost=1.5), job(cost=2))
    (row,) = api.rows("/api/v1/usage")
    assert (row["cost"], row["unused_cost"], row["runner_cost"]) == (16, 12, 3.5)


def test_a_monthly_report_as_csv_and_as_a_table(api):
    set_prices(api)
    api.post_tasks(job("=lab"), job("=lab", finished_at="2026-04-01T00:20:00Z"), job())
    text = api.cli("usage", "--group-by", "month,account", "--format", "csv").stdout
    columns = ("month", "account", "cost", "currency", "period_start", "period_end")
    march, april, may = (f"2026-0{month}-01T00:00:00Z" for month in (3, 4, 5))
    assert [tuple(map(row.get, columns)) for row in csv.DictReader(text.splitlines())] == [
        ("2026-03", "'=lab", "14.67", "EUR", march, april),
        ("2026-03", "soil", "8.0", "EUR", march, april),
        ("2026-04", "'=lab", "1.33", "EUR", april, may),
    ]
    table = api.cli("usage", "--month", "2026-03").stdout.splitlines()
    assert table[3].split()[:3] == ["(total)", "2", "22.67"]
    assert "Money is in EUR." in table


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"core_hour": -1}, "core_hour must be greater"),
        ({"core_hour": "cheap"}, "core_hour must be a valid number"),
        ({"cpu_hour": 1}, "cpu_hour is not known"),
        ({"valid_from": "soon"}, "valid_from must be an ISO"),
        ({"valid_from": "30"}, "valid_from must lie in the years"),
        ({"currency": ""}, "currency must have"),
        (dict.fromkeys(("core_hour", "gib_hour", "gpu_hour")), "at least one of"),
    ],
)
def test_wrong_prices_are_refused_and_change_nothing(api, wrong, cause):
    set_prices(api)
    reply = api.put("/api/v1/prices", json=PRICES | wrong)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text
    assert PRICES.items() <= api.json("/api/v1/prices").items()


def test_the_command_changes_one_price_and_keeps_the_others(api):
    assert "general prices" in api.cli("prices", "set", "--queue", "q", "--core-hour", 1).stderr
    assert "currency is required" in api.cli("prices", "set", "--core-hour", 1).stderr
    always = ("--valid-from", "2000-01-01")
    for options in (
        "--currency SU --core-hour 1",
        "--gib-hour 2",
        "--queue big --gib-hour 9",
        "--queue BIG --gib-hour 3",
        "--qos free --core-hour 0",
        "--gpu-model A100 --gpu-hour 4",
    ):
        assert api.cli("prices", "set", *options.split(), *always).returncode == 0
    listed = json.loads(api.cli("prices", "list", "--format", "json").stdout)["rows"]
    assert [list(row.values())[:5] for row in listed] == [
        [None, None, 1, 2, None],
        ["big", None, None, 3, None],
        [None, None, 0, None, None],
        [None, "A100", None, None, 4],
    ]
    assert api.cli("prices", "delete", "--queue", "Big").stdout.count("big") == 1
    assert [api.json("/api/v1/prices", at=at)["queues"] == {} for at in ("1d", "now")] == [0, 1]
    assert "big" not in api.cli("prices", "delete", *always).stdout
    assert api.cli("prices", "delete").stdout == "No prices are set.\n"


def test_gauges_give_cost_and_one_recipes_gpu_names_blank_no_other(api):
    set_prices(api)
    recent = {"finished_at": None}
    names = [{"name": f"GPU {n}", "pct": 50, "peak_mem_used": 10} for n in range(700)]
    api.post_tasks(job(**recent), *(job("ml", recipe="G", gpuMetrics=n, **recent) for n in names))
    wait_until(lambda: "taskgauge_reserved_cost{" in api.get("/metrics").text, 120)
    lines = api.get("/metrics").text.replace(f',workspace="{api.workspace}"', "").splitlines()
    assert {
        'taskgauge_reserved_cost{recipe="A"} 8.0',
        'taskgauge_account_unused_cost{account="soil"} 6.0',
        'taskgauge_reserved_seconds{recipe="A",resource="gib"} 57600.0',
        f'taskgauge_omitted_gpu_models{{workspace="{api.workspace}"}} 680.0',
        f'taskgauge_omitted_recipes{{workspace="{api.workspace}"}} 0.0',
    } <= set(lines)


def test_a_stated_run_time_beats_end_less_start_from_another_format(api):
    report = job_files.lsf_report().replace("600 sec.", "180 sec.")
    for file in (job_files.bacct(year=" 2026"), report):
        api.post("/api/v1/imports", content=file).raise_for_status()
    [row] = api.rows("/api/v1/usage")
    assert (row["tasks"], row["reserved_core_hours"]) == (1, pytest.approx(0.1))


def test_the_backtest_prices_a_task_by_its_date_and_qos_as_usage_does(api):
    days = (f"2026-03-{day:02}T12:00:00Z" for day in range(1, 29))
    api.post_tasks(*(job(finished_at=day, qos="Long") for day in days))
    set_prices(api, core_hour=0, qos={"long": {"gib_hour": 2}})
    set_prices(api, core_hour=0, gib_hour=100, valid_from="2026-04-01")
    total = api.json("/api/v1/backtest")["total"]
    assert total["saved_cost"] == pytest.approx(2 * total["saved_gib_hours"]) != 0
