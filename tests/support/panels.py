"""Runs a dashboard's queries as Grafana would send them.

The rules for variables follow @grafana/scenes and the Prometheus and Infinity data sources.
"""

import json
import re
import subprocess
import time
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import quote

import httpx

from tests.harness import ROOT, Client

DASHBOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((ROOT / "helm/files/dashboards").glob("*.json"))
}
PANELS = {
    panel["title"]: (name, panel)
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    if panel["type"] != "row"
}
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::(\w+))?\}")
_TYPES = {"string": str, "number": int | float, "timestamp": str}


@dataclass
class Grafana:
    prometheus: httpx.Client
    api: Client
    chosen: dict[str, list[str]] = field(default_factory=dict)  # the others are set to All
    since: float = 30 * 86400  # seconds before now
    until: float = 0
    rate_interval: str = "1m"

    def panel(self, title):
        """Rows from the API, or each series' value by its legend."""
        dashboard, panel = PANELS[title]
        if panel["datasource"]["type"] != "prometheus":
            (target,) = panel["targets"]
            return self._rows(dashboard, target)
        values = {}
        for target in panel["targets"]:
            for series in self.query(self._fill(dashboard, target["expr"])):
                legend = _legend(target["legendFormat"], series["metric"])
                assert legend not in values, f"{title} has two series called {legend}"
                values[legend] = float(series["value"][1])
        return values

    def query(self, expression):
        reply = self.prometheus.get("/api/v1/query", params={"query": expression})
        assert reply.status_code == 200, reply.text
        return reply.json()["data"]["result"]

    def options(self, dashboard, name):
        query = _variable(dashboard, name)["query"]
        if isinstance(query, dict):
            rows = self._rows(dashboard, query["infinityQuery"])
            assert rows, "Infinity refuses a variable whose query gives no rows"
            return [row[name] for row in rows]
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        return sorted({one["metric"][label] for one in self.query(self._fill(dashboard, selector))})

    def _rows(self, dashboard, target):
        reply = self.api.get(self._fill(dashboard, target["url"]))
        assert reply.status_code == 200, reply.text
        root = target["root_selector"]
        if target["parser"] == "jq-backend":
            rows = json.loads(subprocess.check_output(["jq", root], input=reply.content))
        else:
            rows = reply.json()[root] if root else [reply.json()]
        return [
            {column["text"]: _cell(row, column) for column in target["columns"]} for row in rows
        ]

    def _fill(self, dashboard, text):
        now = time.time()
        built_in = {
            "__from": str(round((now - self.since) * 1000)),
            "__to": str(round((now - self.until) * 1000)),
            "__rate_interval": self.rate_interval,
        }

        def value(match):
            name = match[1] or match[2]
            if name in built_in:
                return built_in[name]
            variable = _variable(dashboard, name)
            if not variable.get("multi"):
                return self.options(dashboard, name)[0]
            if name not in self.chosen and "allValue" in variable:
                return variable["allValue"]  # as it is, whatever format was asked for
            values = self.chosen.get(name) or self.options(dashboard, name)
            if match[3] == "customqueryparam":
                return "&".join(f"{name}={quote(one, safe='')}" for one in values)
            assert match[3] is None
            escaped = (re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", one) for one in values)
            return f"({'|'.join(escaped)})"

        return _VARIABLE.sub(value, text)


def _variable(dashboard, name):
    (found,) = (one for one in DASHBOARDS[dashboard]["templating"]["list"] if one["name"] == name)
    return found


def _legend(pattern, labels):
    return re.sub(r"\{\{(\w+)\}\}", lambda match: labels.get(match[1], ""), pattern)


def _cell(row, column):
    value = row[column["selector"]]
    assert value is None or isinstance(value, _TYPES[column["type"]]), (column, value)
    return datetime.fromisoformat(value) if value and column["type"] == "timestamp" else value
