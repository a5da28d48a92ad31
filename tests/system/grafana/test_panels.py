"""Every panel's query, against the API and a real Prometheus that scrapes two replicas."""

import math
import re
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import yaml

from tests.harness import ROOT, Client, Server, free_port, new_database, wait_until
from tests.support.panels import DASHBOARDS, PANELS, Grafana

pytestmark = pytest.mark.slow

GIB = 2**30
ODD = "trim (a,b) & c+d?"  # special to a URL, to a list of values and to a regular expression
YESTERDAY = datetime.now(UTC) - timedelta(days=1)


def task(recipe, peak_gib, **fields):
    """Synthetic: an hour's work on 3 GiB of input, in 8 GiB of memory and two cores."""
    usual = {"recipe": recipe, "input_bytes": 3 * GIB, "requested_memory_bytes": 8 * GIB}
    usual |= {"runtime_seconds": 3600, "requested_cpus": 2, "cpu_cores": 1.5, "account": "soil"}
    usual |= {"peak_memory_bytes": peak_gib and peak_gib * GIB, "finished_at": str(YESTERDAY)}
    return usual | fields


def gpu_task(recipe, percent):
    block = {"name": "Tesla T4", "mem": 15360, "peak_mem_used": 2048, "pct": percent}
    return task(recipe, 4, pipeline="ml", requested_gpus=1, gpuMetrics=block, account="vision")


def idle_task(id, minutes):
    since = str(datetime.now(UTC) - timedelta(minutes=minutes))
    job = {"id": id, "recipe": "ALIGN", "status": "running", "user": "ada", "native_id": id}
    return job | {"idle_gpus": 2, "idle_since": since}


TASKS = [
    *(task("ALIGN", peak, pipeline="rna") for peak in (2, 4, 6)),
    *[task("ALIGN", None, pipeline="rna", status="out_of_memory")] * 2,
    task("ALIGN", None, pipeline="rna", status="out_of_memory", input_bytes=5 * GIB),
    task(ODD, 1),  # of no pipeline, which All must still include
    task("sort_0412", 1, source="slurm", runtime_seconds=None, account=None),
    task("OLD", 7, finished_at=str(YESTERDAY - timedelta(days=59))),
    *[gpu_task("TRAIN", 80)] * 3,
    gpu_task("WAIT", 2),
    task("BLIND", 4, pipeline="ml", requested_gpus=1),
    *[{"recipe": "ALIGN", "status": "running"}] * 3,
    {"recipe": "ALIGN", "status": "pending"},
]


def start_prometheus(program, folder, replicas, token):
    job = {
        "job_name": "taskgauge",
        "authorization": {"credentials": token},
        "static_configs": [{"targets": [f"127.0.0.1:{one.port}" for one in replicas]}],
    }
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ROOT / "helm/files/alerts.yaml")],
        "scrape_configs": [job],
    }
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=prometheus.yaml", "--storage.tsdb.path=series"]
    with open(folder / "prometheus.log", "wb") as log:
        command = [program, *options, f"--web.listen-address={address}"]
        return subprocess.Popen(command, cwd=folder, stderr=log), f"http://{address}"


@pytest.fixture(scope="module")
def grafana(site):
    return site[0]


@pytest.fixture(scope="module")
def site(tool, postgres, tmp_path_factory):
    program, folder = tool("prometheus"), tmp_path_factory.mktemp("grafana")
    tool("jq")
    database = new_database(postgres.url)
    settings = {"gauge_interval": "1s", "silent_run_timeout": "2s"}
    with ExitStack() as stack:
        replicas = [stack.enter_context(Server(folder / n, database, **settings)) for n in "ab"]
        reader = stack.enter_context(replicas[0].client("read"))
        first = stack.enter_context(replicas[0].client("write", reader.workspace))
        second = stack.enter_context(Client(replicas[1].url, first.token))
        process, url = start_prometheus(program, folder, replicas, reader.token)
        stack.callback(process.wait)
        stack.callback(process.kill)
        grafana = Grafana(stack.enter_context(httpx.Client(base_url=url, timeout=60)), reader)

        with replicas[0].client("admin", reader.workspace) as admin:
            prices = {"currency": "EUR", "core_hour": 1, "gpu_hour": 10}
            admin.put("/api/v1/prices", json=prices).raise_for_status()
        first.post_tasks(*TASKS[::2], idle_task("41", 1))
        second.post_tasks(*TASKS[1::2])
        first.post("/trace/create", json={"sessionId": "s", "runName": "silent"}).raise_for_status()
        first.put("/trace/gone/begin", json={"workflow": _GONE}).raise_for_status()

        def settled():
            """Rates need traffic between two scrapes, so each look makes some."""
            for writer in (first, second):
                report = {"tasks": [{"taskId": 1, "status": "ABORTED", "peakRss": "lots"}]}
                writer.put("/trace/busy/progress", json=report).raise_for_status()
            with suppress(httpx.TransportError):
                return grafana.prometheus.get("/-/ready").is_success and _settled(grafana)

        wait_until(settled, 120, "both replicas' gauges")
        # Long enough to reach back to that traffic, however slowly the tests run.
        yield replace(grafana, rate_interval="1h"), first


_GONE = {"runName": "gone", "userName": "ada", "manifest": {"name": "rna"}, "start": str(YESTERDAY)}


def _settled(grafana):
    rising = grafana.query('rate(taskgauge_problems_total{action="dropped"}[1m]) > 0')
    current = grafana.query('taskgauge_last_ingest_timestamp_seconds{source="nextflow"}')
    lost = grafana.api.json("/api/v1/runs", status="lost")["rows"]
    return len(rising) == len(current) == 2 and len(lost) >= 2


def column(rows, key, value):
    return {row[key]: row[value] for row in rows}


@pytest.mark.parametrize("title", PANELS)
def test_no_panel_is_empty(grafana, title):
    found = grafana.panel(title)
    assert found
    if isinstance(found, dict):
        assert not any(map(math.isnan, found.values()))
    else:
        assert all(any(row[name] is not None for row in found) for name in found[0])


def test_the_second_replica_doubles_no_gauge(grafana):
    (doubled,) = grafana.query("sum(taskgauge_out_of_memory_tasks)")
    assert doubled["value"][1] == "6"
    kills = dict.fromkeys([ODD, "sort_#", "TRAIN", "WAIT", "BLIND"], 0) | {"ALIGN": 3}
    assert grafana.panel("Kills for memory") == kills
    assert grafana.panel("Open tasks") == {"running": 4, "pending": 1}
    assert grafana.panel("Peak memory, p95")["ALIGN, 2-4 GiB declared"] == 6 * GIB
    assert set(grafana.panel("GPU memory, p95").values()) == {2 * GIB}
    assert grafana.panel("GPU utilisation, median") == {
        "TRAIN, Tesla T4": 0.8,
        "WAIT, Tesla T4": 0.02,
    }
    assert grafana.panel("Postgres") == {"Postgres": 1}


def test_counters_are_summed_over_replicas(grafana):
    assert grafana.panel("Replicas") == {"Replicas": 2}
    assert list(grafana.panel("Spool depth").values()) == [0, 0]
    for title, legend, counter in (
        ("Ingest rate by source", "nextflow", 'ingested_tasks_total{source="nextflow"}'),
        ("Refusals and repairs", "nextflow, dropped", 'problems_total{action="dropped"}'),
    ):

        def is_the_sum(title=title, legend=legend, counter=counter):
            """Tried again when a scrape falls between the two queries."""
            each = [float(s["value"][1]) for s in grafana.query(f"rate(taskgauge_{counter}[1h])")]
            return max(each) < grafana.panel(title)[legend] == pytest.approx(sum(each), rel=0.01)

        wait_until(is_the_sum, what=title)


def test_sizing_has_the_right_figures(grafana):
    align = grafana.panel("Peak memory by recipe and input size")[0]
    assert align == {
        "Recipe": "ALIGN",
        "Input size": "2-4 GiB",
        "Basis": "declared",
        "Tasks": 3,
        "Median": pytest.approx(4 * GIB, rel=0.01),
        "p95": pytest.approx(6 * GIB, rel=0.01),
        "p99": pytest.approx(6 * GIB, rel=0.01),
        "Highest": 6 * GIB,
        "Killed for memory": 2,
    }
    unused = {"ALIGN": 12, "TRAIN": 12, ODD: 7, "BLIND": 4, "WAIT": 4}
    assert unused.items() <= column(grafana.panel("Top waste"), "Recipe", "Unused memory").items()
    assert column(grafana.panel("Requested against used"), "Recipe", "Requested")["ALIGN"] == 24
    totals = {"Memory requested": 72, "Memory unused": 39, "Kills": 3, "Lost to kills": 24}
    assert {title: grafana.panel(title)[0][title] for title in totals} == totals
    (day,) = grafana.panel("Kills for memory by day")
    assert (day["Day"].date(), day["Kills"]) == (YESTERDAY.date(), 3)


def test_an_idle_gpu_is_told_from_one_that_was_not_measured(grafana):
    totals = {"GPUs held": 5, "GPUs unused": 1.58, "GPUs idle": 1, "GPUs not measured": 1}
    assert {title: grafana.panel(title)[0][title] for title in totals} == pytest.approx(totals)
    assert column(grafana.panel("Idle right now"), "Job", "Idle GPUs") == {"41": 2}
    assert column(grafana.panel("Idle GPUs"), "Recipe", "Idle") == {"WAIT": 1}
    utilisation = grafana.panel("GPU utilisation by recipe and model")
    assert column(utilisation, "Recipe", "Median") == pytest.approx(
        {"TRAIN": 80, "WAIT": 2}, rel=0.01
    )
    assert column(grafana.panel("Would fit a smaller card"), "Recipe", "Would fit") == {
        "TRAIN": 8 * GIB
    }


def test_usage_is_priced_alike_by_the_api_and_the_gauges(grafana):
    costs = {"soil": 8 * 2 + 10, "vision": 4 * (2 + 10)}
    rows = [row for row in grafana.panel("Usage by account") if row["Account"]]
    assert column(rows, "Account", "Cost") == grafana.panel("Cost by account") == costs
    assert grafana.panel("Cost")[0]["Cost"] == sum(grafana.panel("Cost by recipe").values()) == 74
    assert grafana.panel("Unused memory by recipe")["TRAIN"] == 12


def test_a_drop_down_with_no_values_is_no_error(grafana, api):
    empty = replace(grafana, api=api)
    for name in ("pipeline", "recipe", "account"):
        assert empty.options("usage", name) == ["*"]
    assert empty.options("sizing", "pipeline") == empty.options("gpu", "pipeline") == ["*"]


def test_a_silent_run_is_listed(grafana):
    assert column(grafana.panel("Runs that went silent"), "Run", "User")["gone"] == "ada"


@pytest.mark.parametrize("recipes", [[ODD], ["ALIGN", ODD]])
def test_chosen_recipes_narrow_both_data_sources(grafana, recipes):
    chosen = replace(grafana, chosen={"recipe": recipes, "job": ["taskgauge"]})
    assert chosen.panel("Kills for memory").keys() == set(recipes)
    assert {row["Recipe"] for row in chosen.panel("Top waste")} == set(recipes)


def test_a_numbered_job_shows_the_gauges_of_its_name_pattern(grafana):
    assert replace(grafana, chosen={"recipe": ["sort_0412"]}).panel("Kills for memory") == {
        "sort_#": 0
    }


@pytest.mark.parametrize("title", [name for name in PANELS if PANELS[name][0] != "health"])
def test_every_panel_follows_the_drop_downs_and_the_time_range(grafana, title):
    name = "account" if title.endswith("by account") else "recipe"
    assert not replace(grafana, chosen={name: ["none", "such"]}).panel(title)
    if PANELS[title][1]["datasource"]["type"] != "prometheus":
        assert not replace(grafana, chosen={"pipeline": ["none", "such"]}).panel(title)
        assert not replace(grafana, since=20 * 86400, until=10 * 86400).panel(title)


def test_history_shows_on_its_own_dates(grafana):
    earlier = replace(grafana, since=90 * 86400, until=30 * 86400)
    assert column(earlier.panel("Peak memory by day"), "Recipe", "p95") == {"OLD": 7 * GIB}


def test_the_drop_downs_are_filled(grafana):
    for dashboard in DASHBOARDS:
        assert grafana.options(dashboard, "job") == ["taskgauge"]
        assert grafana.options(dashboard, "workspace") == [grafana.api.workspace]
    assert grafana.options("usage", "account") == ["soil", "vision"]
    for dashboard in ("sizing", "gpu", "usage"):
        assert grafana.options(dashboard, "pipeline") == ["ml", "rna"]
        assert ODD in grafana.options(dashboard, "recipe")
        narrowed = replace(grafana, chosen={"pipeline": ["ml"]})
        assert narrowed.options(dashboard, "recipe") == ["BLIND", "TRAIN", "WAIT"]


def test_the_alerts_read_metrics_that_exist_and_are_quiet_on_a_healthy_service(grafana):
    for name in set(re.findall(r"taskgauge_\w+", (ROOT / "helm/files/alerts.yaml").read_text())):
        assert grafana.query(name), name

    def all_quiet():
        groups = grafana.prometheus.get("/api/v1/rules").json()["data"]["groups"]
        states = {(rule["health"], rule["state"]) for group in groups for rule in group["rules"]}
        return states == {("ok", "inactive")}

    wait_until(all_quiet, what="every rule to be evaluated and inactive")


def test_prometheus_fires_the_alert_for_idle_gpus_until_their_job_ends(site):
    grafana, writer = site
    firing = 'ALERTS{alertname="TaskgaugeGpusIdle", alertstate="firing"}'
    writer.post_tasks(idle_task("42", 120))
    (alert,) = wait_until(lambda: grafana.query(firing), 60, "the alert")
    assert (alert["metric"]["user"], alert["metric"]["job_id"]) == ("ada", "42")
    writer.post_tasks({"id": "42", "recipe": "ALIGN", "status": "cancelled"})
    wait_until(lambda: not grafana.query(firing), 60, "the alert to end")
