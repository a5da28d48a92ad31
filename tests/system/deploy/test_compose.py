"""compose.yaml. With no container engine, its own scripts run against a local service."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.harness import ADMIN_TOKEN, ROOT, Client
from tests.support.launching import Launched, path_with_taskgauge
from tests.support.parts import PASSWORD

SECRETS = {
    "POSTGRES_PASSWORD": PASSWORD,
    "TASKGAUGE_ADMIN_TOKEN": ADMIN_TOKEN,
    "GRAFANA_PASSWORD": "g",
}


def config(tool, env):
    command = [tool("docker-compose"), "--env-file", os.devnull, "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(tool):
    result = config(tool, SECRETS)
    assert result.returncode == 0 and not result.stderr, result.stderr
    return json.loads(result.stdout)["services"]


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(tool, name):
    result = config(tool, SECRETS | {name: ""})
    assert result.returncode and name in result.stderr


def test_mounts_exist_and_ports_stay_on_this_machine(services):
    mounts = [mount for service in services.values() for mount in service["volumes"]]
    sources = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    assert sources and all(path.exists() for path in sources)
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_prometheus_accepts_its_configuration(services, tool, tmp_path):
    (tmp_path / "read-token").write_text("tg_0\n")
    text = (ROOT / "deploy/prometheus.yaml").read_text()
    for mount in services["prometheus"]["volumes"]:
        if mount["source"] != "prometheus":
            text = text.replace(
                mount["target"], mount["source"] if mount["type"] == "bind" else str(tmp_path)
            )
    assert yaml.safe_load(text)["rule_files"] == [str(ROOT / "helm/files/alerts.yaml")]
    (tmp_path / "config").write_text(text)
    subprocess.run([tool("promtool"), "check", "config", tmp_path / "config"], check=True)


def test_grafana_gets_a_working_read_token(services, cluster, tmp_path):
    def script(name, env):
        command = services[name]["entrypoint"] + services[name]["command"]
        local = {"/var/lib/taskgauge": tmp_path, "/run/taskgauge": tmp_path, "$$": "$"}
        for old, new in (local | {"/run.sh": "printenv TASKGAUGE_READ_TOKEN"}).items():
            command[-1] = command[-1].replace(old, str(new))
        env = services[name]["environment"] | env | {"PATH": path_with_taskgauge()}
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout

    def token():
        script("read-token", {"TASKGAUGE_URL": server.url})
        return script("grafana", {}).strip()

    env = services["taskgauge"]["environment"]
    url = f"postgresql://app@{cluster.address}/{cluster.new_database()}"
    with Launched(tmp_path / "data", env=env | {"TASKGAUGE_DATABASE_URL": url}) as server:
        first = token()
        assert token() == first
        (tmp_path / "read-token").write_text("tg_of_a_database_that_is_gone")
        with Client(server.url, token()) as api:
            assert api.json("/api/v1/status")["scope"] == "read"
            assert api.get("/metrics").is_success
