"""The chart: judged by a real API server, and run as it is rendered."""

import base64
import json
import signal
import subprocess
import tomllib

import httpx
import pytest
import yaml

from app.store.db.migrate import known_revisions
from tests.harness import ADMIN_TOKEN, ROOT, sql, wait_until
from tests.support.kubernetes import Pod, api_server
from tests.support.mail import MailServer
from tests.support.parts import Cluster, task
from tests.support.platform import TOKEN, WORKSPACE, StandInPlatform

pytestmark = pytest.mark.slow

CHART = ROOT / "helm"
LEAST = {"database": {"url": "postgresql://db/taskgauge"}, "auth": {"adminToken": ADMIN_TOKEN}}
PULL = {"enabled": True, "apiUrl": "https://seqera.example.org/api", "existingSecret": "seqera"}
OIDC = {"issuer": "https://id.example.org", "clientId": "123", "clientSecret": "not-real"}
OIDC["userClaim"] = "uid"
VALUES = {
    "least": LEAST,
    "everything": {
        "image": {"repository": "example.org/team/taskgauge", "tag": "1.0"},
        "imagePullSecrets": [{"name": "registry"}],
        "database": {
            "existingSecret": "db",
            "urlKey": "uri",
            "replicaUrlKey": "standby",
            "pgbouncer": True,
            "tlsSecret": "ca",
        },
        "auth": {"existingSecret": "tokens", "adminTokenKey": "admin"},
        "oidc": OIDC,
        "settings": {"retention": "365d", "spool_max_bytes": 2**31},
        "persistence": {"storageClass": "fast", "drainOrdinals": [2, 3]},
        "ingress": {
            "enabled": True,
            "host": "tg.example.org",
            "tlsSecret": "tls",
            "className": "a",
            "annotations": {"a/b": "0"},
        },
        "service": {"type": "LoadBalancer", "port": 80, "annotations": {"a/b": "true"}},
        "autoscaling": {"enabled": True},
        "podDisruptionBudget": {"maxUnavailable": "25%"},
        "serviceMonitor": {"enabled": True, "existingSecret": "tokens", "labels": {"release": "p"}},
        "prometheusRule": {"enabled": True, "labels": {"release": "p"}},
        "dashboards": {"enabled": True, "annotations": {"grafana_folder": "HPC"}},
        "seqeraPull": PULL | {"workspaceIds": ["138659136604200", "7"], "since": "90d"},
        "serviceAccountName": "default",
        "priorityClassName": "system-cluster-critical",
        "podLabels": {"team": "hpc"},
        "podAnnotations": {"a/b": "c: d"},
        "extraEnv": [{"name": "TZ", "value": "UTC"}],
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"operator": "Exists"}],
        "topologySpreadConstraints": [
            {
                "maxSkew": 1,
                "topologyKey": "zone",
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {},
            }
        ],
    },
    "cloudnative-pg": {
        "auth": LEAST["auth"],
        "cloudNativePG": {"enabled": True, "readFromStandbys": True, "spec": {"instances": 3}},
    },
    "bare": LEAST
    | {
        "replicaCount": 1,
        "persistence": {"enabled": False},
        "podDisruptionBudget": {"enabled": False},
        "migrationJob": {"enabled": False},
        "podSecurityContext": {"runAsUser": None, "runAsGroup": None, "fsGroup": None},
    },
}


@pytest.fixture
def helm(tool):
    def run(*arguments, values):
        command = [tool("helm"), *arguments, CHART, "--values=-"]
        return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)

    return run


@pytest.fixture
def render(helm):
    def objects(values, release="taskgauge"):
        result = helm("template", release, values=values)
        assert result.returncode == 0, result.stderr
        return list(filter(None, yaml.safe_load_all(result.stdout)))

    return objects


@pytest.fixture(scope="module")
def kubernetes(tool, tmp_path_factory):
    with api_server(tool, tmp_path_factory.mktemp("kubernetes")) as run:
        yield run


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def one(objects, kind):
    [found] = of_kind(objects, kind)
    return found


APPLY = ("kubectl", "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f-")


@pytest.mark.parametrize("name", VALUES)
def test_the_api_server_accepts_it_under_the_restricted_profile(helm, render, kubernetes, name):
    linted = helm("lint", "--strict", values=VALUES[name])
    assert linted.returncode == 0, linted.stdout
    objects = render(VALUES[name], release="r" * 53)  # the longest name that Helm allows
    applied = kubernetes(*APPLY, objects=objects)
    assert applied.stdout.count("created (server dry run)") == len(objects)


def test_the_api_server_would_notice_a_broken_chart(render, kubernetes):
    for fault, change in {
        "restricted": lambda pod: pod["spec"]["containers"][0].pop("securityContext"),
        "does not match": lambda pod: pod["metadata"].update(labels={"a": "b"}),
        "unknown field": lambda pod: pod["spec"].update(volumez=[]),
    }.items():
        workload = one(render(LEAST), "StatefulSet")
        change(workload["spec"]["template"])
        result = kubernetes(*APPLY, objects=[workload], check=False)
        assert result.returncode and fault in result.stderr


def test_an_upgrade_changes_nothing_immutable_and_uninstalling_keeps_the_data(kubernetes, tmp_path):
    for name in ("cloudnative-pg", "everything"):
        # A volume's class and size are fixed once installed.
        values = VALUES[name] | {"persistence": {"drainOrdinals": [5]}}
        (tmp_path / "values").write_text(json.dumps(values))
        # With no kubelet, the migration's Job would never end.
        options = ["--install", "--no-hooks", "--values", tmp_path / "values"]
        assert "token create" in kubernetes("helm", "upgrade", "tg", CHART, *options).stdout
    kubernetes("helm", "uninstall", "tg")
    left = kubernetes("kubectl", "get", "statefulsets,jobs,clusters", "--output=name").stdout
    assert left.split() == ["cluster.postgresql.cnpg.io/tg-taskgauge-db"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"database": {}}, "exactly one of database.url"),
        ({"cloudNativePG": {"enabled": True}}, "exactly one of database.url"),
        ({"auth": {}}, "openssl rand"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
        ({"serviceMonitor": {"enabled": True}}, "needs a read token"),
        ({"persistence": {"drainOrdinals": [1]}}, "replica 1 is running"),
        ({"autoscaling": {"enabled": True}, "resources": {"requests": None}}, "requests.cpu"),
        ({"seqeraPull": {"enabled": True}}, "seqeraPull.apiUrl"),
        ({"oidc": {"issuer": OIDC["issuer"]}}, "oidc.clientId"),
        ({"oidc": OIDC | {"userClaim": ""}}, "oidc.userClaim"),
        ({"oidc": OIDC}, "settings.public_url"),
        ({"replicas": 3}, "replicas"),
        ({"settings": {"admin_token": "in the clear"}}, "admin_token"),
    ],
)
def test_wrong_values_are_named(helm, change, message):
    result = helm("template", values=LEAST | change)
    assert result.returncode and message in result.stderr


def test_only_the_replicas_get_the_secret_for_sign_in(render):
    objects = render(VALUES["everything"])
    assert base64.b64decode(one(objects, "Secret")["data"]["oidc-client-secret"]) == b"not-real"
    replica = json.dumps(one(objects, "StatefulSet"))
    assert "TASKGAUGE_OIDC_CLIENT_SECRET_FILE" in replica and "not-real" not in replica
    assert '"path": "oidc-client-secret"' in replica
    assert "oidc" not in json.dumps(of_kind(objects, "Job", "CronJob")).lower()


def test_selectors_find_the_replicas_and_nothing_else(render):
    objects = render(VALUES["everything"])

    def chosen(selector, candidates):
        return [name for name, labels in candidates if selector.items() <= labels.items()]

    workloads = of_kind(objects, "StatefulSet", "Job")
    workloads += [
        job["spec"]["jobTemplate"] | {"kind": "Job"} for job in of_kind(objects, "CronJob")
    ]
    pods = [(each["kind"], each["spec"]["template"]["metadata"]["labels"]) for each in workloads]
    assert len(pods) == 6
    services = of_kind(objects, "Service")
    budget = one(objects, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"]
    for selector in (budget, *(service["spec"]["selector"] for service in services)):
        assert chosen(selector, pods) == ["StatefulSet"]
    monitor = one(objects, "ServiceMonitor")["spec"]["selector"]["matchLabels"]
    named = [(each["metadata"]["name"], each["metadata"]["labels"]) for each in services]
    assert chosen(monitor, named) == ["taskgauge"]


def test_dashboards_rules_and_version_have_one_source(render):
    objects = render(VALUES["everything"])
    rules = yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert one(objects, "PrometheusRule")["spec"] == rules
    shipped = [text for each in of_kind(objects, "ConfigMap") for text in each["data"].values()]
    files = [path.read_text() for path in CHART.glob("files/dashboards/*.json")]
    assert files and sorted(shipped) == sorted(files)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_a_new_secret_restarts_the_pods_and_nothing_is_random(render):
    assert render(LEAST) == render(LEAST)
    renewed = render(LEAST | {"auth": {"adminToken": "another"}})
    assert one(renewed, "StatefulSet") != one(render(LEAST), "StatefulSet")
    assert ADMIN_TOKEN not in json.dumps(render(LEAST))


def test_the_service_and_the_migration_run_on_existing_secrets(render, cluster, tmp_path):
    url = cluster.url(cluster.new_database())
    secrets = {"db": {"uri": url, "standby": url}, "tokens": {"admin": ADMIN_TOKEN}}
    secrets["oidc"] = {"oidc-client-secret": OIDC["clientSecret"]}
    oidc = OIDC | {"clientSecret": "", "existingSecret": "oidc"}
    objects = render(VALUES["everything"] | {"persistence": {}, "oidc": oidc})
    assert not of_kind(objects, "Secret")
    for name, data in secrets.items():
        encoded = {key: base64.b64encode(text.encode()) for key, text in data.items()}
        objects.append({"kind": "Secret", "metadata": {"name": name}, "data": encoded})

    assert known_revisions()[0] in Pod(one(objects, "Job"), objects, tmp_path / "job").run().stdout
    pod = Pod(one(objects, "StatefulSet"), objects, tmp_path / "pod")
    with pod.server() as server, server.client() as api:
        api.post_tasks(task("a"))
        wait_until(api.stats)
        run = api.post("/trace/create", json={"sessionId": "s", "runName": "r"}).json()
        assert run["watchUrl"].startswith("https://tg.example.org/runs/")
        assert "taskgauge_spool_limit_bytes 2.147483648e+09" in api.get("/metrics").text
        assert pod.run("taskgauge", "doctor").returncode == 0
        made = pod.run("taskgauge", "token", "create", "--scope", "write")
        assert made.stdout.startswith("tg_")
    assert "is not a setting" not in server.log.read_text()


def test_the_scheduled_pull_runs_on_its_two_tokens_alone(render, server, tmp_path):
    with StandInPlatform() as platform, server.client("write") as api:
        platform.add_run("a", tasks=3)
        pull = PULL | {"apiUrl": platform.url, "workspaceIds": [str(WORKSPACE)]}
        objects = render(LEAST | {"seqeraPull": pull})
        data = {"write-token": api.token, "tower-access-token": TOKEN}
        encoded = {key: base64.b64encode(text.encode()) for key, text in data.items()}
        secret = {"kind": "Secret", "metadata": {"name": "seqera"}, "data": encoded}
        pod = Pod(one(objects, "CronJob")["spec"]["jobTemplate"], [secret], tmp_path)
        assert pod.env["TASKGAUGE_URL"] == "http://taskgauge:8000"
        pod.env["TASKGAUGE_URL"] = server.url
        assert "1 runs with 3 tasks" in pod.run().stdout
    assert not of_kind(render(LEAST | {"seqeraPull": None}), "CronJob")


def test_the_scheduled_digest_mails_with_its_secret_alone(render, api, tmp_path):
    idle = {"requested_gpus": 1, "gpuMetrics": {"pct": 0}, "runtime_seconds": 72000}
    api.post_tasks({"recipe": "train", "user": "ada", "status": "succeeded", **idle})
    values = {"enabled": True, "sender": "hpc@example.org", "domain": "example.org"}
    objects = render(LEAST | {"digest": values | {"existingSecret": "mail"}})
    with MailServer() as smtp:
        data = {"admin-token": api.token, "smtp-url": smtp.url}
        encoded = {key: base64.b64encode(text.encode()) for key, text in data.items()}
        secret = {"kind": "Secret", "metadata": {"name": "mail"}, "data": encoded}
        pod = Pod(one(objects, "CronJob")["spec"]["jobTemplate"], [secret], tmp_path)
        pod.env["TASKGAUGE_URL"] = api.url
        pod.run()
        assert smtp.take().keys() == {"ada", "hpc"}


def test_a_pod_serves_through_an_outage_and_its_spool_is_recovered(
    render, installed_postgres, tmp_path
):
    with Cluster(installed_postgres) as postgres:
        url = postgres.url(postgres.new_database())
        values = LEAST | {"database": {"url": url}, "persistence": {"drainOrdinals": [2]}}
        objects = render(values | {"migrationJob": {"enabled": False}})
        pod = Pod(one(objects, "StatefulSet"), objects, tmp_path)
        pre_stop = pod.container["lifecycle"]["preStop"]["exec"]["command"]
        with pod.server() as server, server.client("write") as api:
            hook = pod.run(*pre_stop)
            assert hook.returncode == 0 and "The spool is empty" in hook.stdout

            postgres.kill()
            api.post_tasks(task("before the restart"))
            server.stop(signal.SIGKILL)
            server.start()
            api.post_tasks(task("after the restart"))
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                assert api.get(pod.container[probe]["httpGet"]["path"]).status_code == 200

        # A replica that is added during the outage knows no tokens, so it must get no runners.
        with Pod(one(objects, "StatefulSet"), objects, tmp_path / "new").server() as newcomer:
            for probe, status in (("livenessProbe", 200), ("readinessProbe", 503)):
                path = pod.container[probe]["httpGet"]["path"]
                assert httpx.get(newcomer.url + path).status_code == status

        # The first replica was removed during the outage. The Job mounts the claim that it left.
        postgres.start()
        job = one(objects, "Job")
        claim = job["spec"]["template"]["spec"]["volumes"][0]["persistentVolumeClaim"]
        assert claim == {"claimName": "data-taskgauge-2"}
        assert "Moved 2 task reports" in Pod(job, objects, tmp_path).run().stdout
        assert len(sql(url, "SELECT FROM task")) == 2
