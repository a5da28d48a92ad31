"""What must hold of the files themselves for Grafana and Prometheus to load them."""

import itertools
import json
import re
import subprocess

import pytest
import yaml

from tests.harness import ROOT
from tests.support.panels import DASHBOARDS, PANELS

RULES = ROOT / "helm/files/alerts.yaml"
RULE_TESTS = ROOT / "tests/unit/grafana/alerts_test.yaml"
PROVISIONING = ROOT / "deploy/grafana/provisioning"
ALERTS = [
    rule["alert"]
    for group in yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]
]


@pytest.mark.parametrize("arguments", [("check", "rules", RULES), ("test", "rules", RULE_TESTS)])
def test_promtool_accepts_the_alerts(tool, arguments):
    done = subprocess.run([tool("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("alert", ALERTS)
def test_each_alert_is_documented_and_tested_both_firing_and_silent(alert):
    cases = [
        case
        for test in yaml.safe_load(RULE_TESTS.read_text())["tests"]
        for case in test["alert_rule_test"]
        if case["alertname"] == alert
    ]
    assert {"exp_alerts" in case for case in cases} == {True, False}
    assert f"`{alert}`" in (ROOT / "docs/operations/grafana.md").read_text()


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_needs_nothing_but_the_provisioned_data_sources(name):
    dashboard = DASHBOARDS[name]
    assert dashboard["uid"] == f"taskgauge-{name}"
    assert not {"id", "__inputs"} & dashboard.keys()
    provisioned = yaml.safe_load((PROVISIONING / "datasources/taskgauge.yaml").read_text())
    uids = {source["type"]: source["uid"] for source in provisioned["datasources"]}
    pickers = [one for one in dashboard["templating"]["list"] if one["type"] == "datasource"]
    assert {one["query"]: one["current"]["value"] for one in pickers} == uids
    used = re.findall(r'"datasource": \{"type": "(.*?)", "uid": "(.*?)"', json.dumps(dashboard))
    assert set(used) == {(one["query"], f"${{{one['name']}}}") for one in pickers}


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_have_their_own_id_title_and_place(name):
    panels = DASHBOARDS[name]["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    assert all(PANELS[one["title"]][1] is one for one in panels if one["type"] != "row")
    cells = [
        cell
        for x, y, w, h in (map(panel["gridPos"].get, "xywh") for panel in panels)
        for cell in itertools.product(range(x, x + w), range(y, y + h))
    ]
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) < 24


@pytest.mark.parametrize("title", PANELS)
def test_a_panel_shows_each_figure_in_its_own_unit(title):
    panel = PANELS[title][1]
    units = {
        override["matcher"]["options"]: setting["value"]
        for override in panel["fieldConfig"]["overrides"]
        for setting in override["properties"]
        if setting["id"] == "unit"
    }
    default = panel["fieldConfig"]["defaults"]["unit"]
    for target in panel["targets"]:
        if "expr" in target:
            assert default in _units_of_expression(target["expr"])
        for column in target.get("columns", []):
            if column["type"] == "number":
                wanted = _unit_of_column(target["url"], column["selector"])
                assert units.get(column["text"], default) == wanted, column


def _units_of_expression(expression):
    for sign, units in {
        'resource="gib"})) / 3600': {"suffix: GiB-h"},
        "_seconds": {"s"},
        " / ": {"percentunit"},
        "_ratio": {"percentunit"},
        "_bytes": {"bytes"},
        "rate(": {"reqps", "suffix: reports/s", "suffix: values/s"},
    }.items():
        if sign in expression:
            return units
    return {"locale", "none"}


def _unit_of_column(url, key):
    if key in ("min", "p50", "p95", "p99", "max"):
        return "percent" if "gpu-utilization" in url else "bytes"
    for ending, unit in {"gib_hours": "GiB", "core_hours": "core", "gpu_hours": "GPU"}.items():
        if key.endswith(ending):
            return f"suffix: {unit}-h"
    return "bytes" if key.endswith("_bytes") else "locale"
