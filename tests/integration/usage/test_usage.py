"""Prices and the usage report. All tasks here are synthetic."""

import csv
import json

import pytest

from tests.harness import wait_until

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


def test_a_runners_own_cost_is_kept_apart(api):
    set_prices(api)
    api.post_tasks(job(cost=1.5), job(cost=2))
    (row,) = api.rows("/api/v1/usage")
    assert (row["cost"], row["unused_cost"], row["runner_cost"]) == (16, 12, 3.5)


def test_a_monthly_report_as_csv_and_as_a_table(api):
    set_prices(api)
    api.post_tasks(job("=lab"), job("=lab", finished_at="2026-04-01T00:00:00Z"), job())
    text = api.cli("usage", "--group-by", "month,account", "--format", "csv").stdout
    rows = [(r["month"], r["account"], r["cost"]) for r in csv.DictReader(text.splitlines())]
    assert rows == [
        ("2026-03", "'=lab", "8.0"),
        ("2026-03", "soil", "8.0"),
        ("2026-04", "'=lab", "8.0"),
    ]
    table = api.cli("usage", "--month", "2026-03").stdout.splitlines()
    assert table[3].split()[:3] == ["(total)", "2", "16.00"]
    assert "Money is in EUR." in table


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"core_hour": -1}, "core_hour must be greater"),
        ({"core_hour": "cheap"}, "core_hour must be a valid number"),
        ({"cpu_hour": 1}, "cpu_hour is not known"),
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
    for options in (
        "--currency SU --core-hour 1",
        "--gib-hour 2",
        "--queue big --gib-hour 3",
        "--gpu-model A100 --gpu-hour 4",
    ):
        assert api.cli("prices", "set", *options.split()).returncode == 0
    listed = json.loads(api.cli("prices", "list", "--format", "json").stdout)["rows"]
    assert [list(row.values())[:5] for row in listed] == [
        [None, None, 1, 2, None],
        ["big", None, None, 3, None],
        [None, "A100", None, None, 4],
    ]
    assert "big" not in api.cli("prices", "delete", "--queue", "big").stdout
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
