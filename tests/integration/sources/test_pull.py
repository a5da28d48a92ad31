"""`taskgauge pull seqera`, between the shared server and a stand-in for Seqera Platform."""

import json
from datetime import timedelta
from itertools import pairwise
from types import SimpleNamespace

import pytest

from app.sources.nextflow import platform as client
from tests.support.agent import StandIn
from tests.support.imports import stored, upload
from tests.support.platform import (
    GPU_METRICS,
    TOKEN,
    WORKSPACE,
    StandInPlatform,
    platform_task,
    stamp,
)


@pytest.fixture
def platform(monkeypatch):
    monkeypatch.setenv("TOWER_ACCESS_TOKEN", TOKEN)
    with StandInPlatform() as running:
        yield running


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The client's clock, which moves only when the client sleeps."""
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(client, "time", clock)
    return clock


@pytest.fixture
def pull(server, api, platform):
    """Runs the command with a write token of `api`'s workspace."""

    def run(*options, code=0, workspace=WORKSPACE, url=platform.url):
        chosen = ["--workspace-id", workspace] if workspace else []
        result = writer.cli("pull", "seqera", "--api-url", url, *chosen, *options)
        assert result.returncode == code, result.stderr
        assert "SECRET" not in result.stdout + result.stderr
        return result

    with server.client("write", api.workspace) as writer:
        yield run


def test_tasks_come_with_gpu_metrics_cost_and_labels_and_without_secrets(
    server, api, platform, pull
):
    platform.add_run("a", tasks=2, complete=stamp(9))
    platform.labels["a"] = [{"name": "team", "value": "genomics"}, {"name": "urgent"}]
    assert "1 runs with 2 tasks, of which 2 are new and 2 have gpuMetrics" in pull().stdout
    task = api.tasks()[0]
    assert (task["gpuMetrics"], task["cost"]) == (GPU_METRICS, 0.25)
    assert task["labels"] == {"team": "genomics", "urgent": "true"}
    assert (task["pipeline"], task["pipeline_version"], task["user"]) == (
        "example/demo",
        "1.2",
        "ada",
    )
    [run] = api.rows("/api/v1/runs")
    assert (run["name"], run["status"], run["id"]) == ("run_a", "succeeded", task["run"])
    tables = ("task", "run", "problem", "pull_checkpoint")
    kept = [
        server.sql(f"SELECT t::text FROM {t} t WHERE workspace = $1", api.workspace) for t in tables
    ]
    assert "SECRET" not in str([[row[0] for row in rows] for rows in kept]) + server.log.read_text()


def test_secrets_do_not_even_reach_the_service(api, platform):
    platform.add_run("a")
    service = StandIn()
    api.cli("pull", "seqera", "--api-url", platform.url, "--url", service.url)
    service.close()
    sent = "".join(f"{request.headers}{request.body}" for request in service.requests)
    assert "peakRss" in sent and "SECRET" not in sent


def test_real_runs_equal_their_exports(shared, server, api, platform, pull):
    with server.client() as other:
        for number, path in enumerate(sorted(shared.glob("data/nextflow/platform-tasks/*.json"))):
            export = json.loads(path.read_text())
            platform.runs[f"w{number}"] = export["workflow"] | {
                "id": f"w{number}",
                "submit": stamp(9),
            }
            platform.tasks[f"w{number}"] = export["tasks"]
            upload(other, path)
        assert "6 runs with 792 tasks" in pull().stdout
        own = {"run": None, "sent_by": None}
        pulled, imported = ({id: t | own for id, t in stored(c).items()} for c in (api, other))
    assert pulled == imported
    assert sum(task["cost"] is not None for task in pulled.values()) > 700


@pytest.mark.parametrize("newest_first", [True, False])
def test_it_pages_to_the_end_and_then_copies_only_what_is_new(
    api, platform, pull, newest_first, monkeypatch
):
    monkeypatch.setattr("app.cli.pull.WATCHED", 1)
    platform.page_limit, platform.newest_first = 2, newest_first
    for number in range(7):
        platform.add_run(f"old{number}", days_ago=60 - 2 * number, tasks=5 if number == 3 else 1)
    pull()
    before = api.tasks()
    assert (len(before), len(platform.asked_runs())) == (11, 7)
    assert "0 runs" in pull().stdout
    assert len(platform.calls) == (1 if newest_first else 4)
    assert "0 are new" in pull("--again").stdout
    assert api.tasks() == before
    platform.asked_runs()
    platform.add_run("new", days_ago=0)
    pull()
    assert (platform.asked_runs(), len(api.tasks())) == (["new"], 12)


def test_a_recent_run_is_copied_again_when_its_labels_change(api, platform, pull):
    platform.add_run("a")
    pull()
    platform.labels["a"] = [{"name": "paper"}]
    platform.add_run("backdated", days_ago=400)
    pull()
    assert {str(task["labels"]) for task in api.tasks()} == {"{'paper': 'true'}", "None"}


def test_a_silent_run_that_is_heard_again_is_copied_behind_any_number_of_newer_ones(
    api, platform, pull, monkeypatch
):
    monkeypatch.setattr("app.cli.pull.WATCHED", 1)
    platform.add_run("silent", days_ago=20, status="UNKNOWN")
    for number in range(3):
        platform.add_run(f"newer{number}", days_ago=number)
    pull()
    platform.add_run("silent", days_ago=20, tasks=3)
    pull()
    assert len(api.tasks()) == 6


@pytest.mark.parametrize("watched", [1, 90])
def test_an_unfinished_run_is_followed_to_its_end(api, platform, pull, watched, monkeypatch):
    monkeypatch.setattr("app.cli.pull.WATCHED", watched)
    monkeypatch.setattr("app.cli.pull.WATCHED_AGE", timedelta(days=4.5))
    running = [platform_task("long", 1, status="RUNNING", exit=None, gpuMetrics=None, cost=None)]
    platform.add_run("long", days_ago=5, tasks=running, status="RUNNING")
    platform.add_run("queued", days_ago=4, tasks=0, status="SUBMITTED")
    platform.add_run("short", days_ago=1)
    pull()
    assert platform.asked_runs() == ["long", "short"]
    assert len(api.tasks(status="running")) == 1
    platform.add_run("long", days_ago=5, tasks=2)
    platform.add_run("queued", days_ago=4)
    pull("--since", "2d")
    assert platform.asked_runs() == ["long", "queued"]
    assert [task["gpuMetrics"] for task in api.tasks(status="succeeded")] == [GPU_METRICS] * 4
    pull("--since", "2d")
    assert platform.asked_runs() == []


def test_an_earlier_since_goes_further_back(platform, pull):
    platform.add_run("old", days_ago=50)
    platform.add_run("recent", days_ago=5)
    pull("--since", "30d")
    assert platform.asked_runs() == ["recent"]
    pull()
    assert platform.asked_runs() == ["old"]


def test_it_keeps_to_the_rate_limit_and_waits_as_it_is_told(api, platform, pull, clock):
    platform.add_run("a", tasks=6)
    platform.page_limit = 1
    faults = [(429, [("Retry-After", "40")], b""), (503, [], b""), "hang up", (500, [], b"")]
    times = []

    def interfere(path, query):
        times.append(clock.now)
        return faults.pop(0) if faults and query.get("offset") == "2" else None

    platform.interfere = interfere
    pull()
    gaps = [round(later - earlier, 3) for earlier, later in pairwise(times)]
    assert gaps == [0.1, 0.1, 0.1, 40, 1, 2, 4, 0.1, 0.1, 0.1]
    assert len(api.tasks()) == 6


def test_it_finds_the_largest_page_that_is_allowed(api, platform, pull):
    platform.add_run("a", tasks=30)
    refusal = (400, [], b'{"message": "In any wording"}')
    platform.interfere = lambda path, query: refusal if int(query["max"]) > 25 else None
    pull()
    assert len(api.tasks()) == 30


@pytest.mark.parametrize("status", [500, 401])
def test_it_goes_on_where_it_was_stopped(api, platform, pull, status, monkeypatch):
    monkeypatch.setattr("app.cli.pull.WATCHED", 1)
    platform.page_limit = 1
    for number, id in enumerate("abc"):
        platform.add_run(id, days_ago=70 - 10 * number, tasks=2)
    stop = ("/api/workflow/b/tasks", "1")
    platform.interfere = lambda path, q: (status, [], b"") if (path, q["offset"]) == stop else None
    assert str(status) in pull(code=1).stderr
    platform.interfere = lambda path, query: None
    platform.asked_runs()
    pull()
    assert platform.asked_runs() == (["b"] if status == 500 else ["b", "c"])
    assert len(api.tasks()) == 6


def test_runs_that_vanish_meanwhile_cost_only_themselves(api, platform, pull):
    platform.page_limit = 10
    for number in range(12):
        platform.add_run(f"r{number}", days_ago=number)

    def delete_a_listed_run(path, query):
        if query["offset"] != "0":
            platform.runs.pop("r4", None)

    platform.interfere = delete_a_listed_run
    assert "Run r4 has vanished" in pull().stderr
    assert len(api.tasks()) == 11
    assert pull().stderr == ""


def test_a_run_whose_tasks_are_not_all_listed_is_tried_again(api, platform, pull):
    platform.add_run("a", tasks=2)
    short = json.dumps({"tasks": [{"task": platform.tasks["a"][0]}], "total": 2}).encode()
    platform.interfere = lambda path, query: (200, [], short) if "tasks" in path else None
    assert "lacks 1 tasks" in pull().stderr
    platform.interfere = lambda path, query: None
    pull()
    assert len(api.tasks()) == 2


@pytest.mark.parametrize("relayed", [False, True])
def test_a_run_that_also_came_live_counts_once(api, platform, pull, relayed):
    platform.add_run("a")
    workflow = {"runName": "run_a", "sessionId": "session-a"}
    id = "a" if relayed else api.post("/trace/create", json=workflow).json()["workflowId"]
    api.put(f"/trace/{id}/begin", json={"workflow": workflow})
    api.put(f"/trace/{id}/progress", json={"tasks": [platform_task("a", 1, gpuMetrics=None)]})
    pull()
    [task], [run] = api.tasks(), api.rows("/api/v1/runs")
    assert (task["gpuMetrics"], task["run"], run["id"], run["status"]) == (
        GPU_METRICS,
        id,
        id,
        "succeeded",
    )


def test_each_personal_workspace_has_its_own_checkpoint(api, platform, pull):
    platform.add_run("mine", days_ago=1)
    pull(workspace=None)
    platform.runs.clear()
    platform.add_run("yours", days_ago=9, ownerId=10, commandLine="nextflow run demo -stub")
    assert "1 runs" in pull(workspace=None).stdout
    assert sorted(bool(run["stub"]) for run in api.rows("/api/v1/runs")) == [False, True]


def test_a_job_token_cannot_move_the_workspaces_checkpoint(server, api):
    path = "/api/v1/pulls/seqera/checkpoints/abc"
    with server.client("job", api.workspace) as job:
        job.put(path, json={"runs": {"a": "ff"}})
        assert (job.json(path)["runs"], api.json(path)["runs"]) == ({"a": "ff"}, {})


def test_the_token_does_not_follow_a_redirect(platform, pull):
    elsewhere = StandIn()
    platform.interfere = lambda path, query: (302, [("Location", elsewhere.url)], b"")
    assert "redirects are not followed" in pull(code=1).stderr
    elsewhere.close()
    assert elsewhere.requests == []


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"[]", b'{"workflows": 3}', b'{"a": 1}'])
def test_an_answer_that_is_not_the_apis_names_the_option(platform, pull, body):
    platform.interfere = lambda path, query: (200, [], body)
    assert "--api-url" in pull(code=1).stderr


def test_wrong_options_and_tokens_are_named(platform, pull, monkeypatch):
    assert "--workspace-id" in pull(code=1, workspace=5).stderr
    assert "no user" in pull(code=2, url=platform.url.replace("//", "//me:pw@")).stderr
    assert "--since" in pull("--since", "lately", code=2).stderr
    for token in ("wrong", ""):
        monkeypatch.setenv("TOWER_ACCESS_TOKEN", token)
        assert "TOWER_ACCESS_TOKEN" in pull(code=1).stderr


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"tasks": []}, 400),
        ({"workflow": {"runName": "r"}, "tasks": 3}, 400),
        ({"workflow": {"runName": "r"}, "tasks": [{}] * 1001}, 413),
        ({"workflow": {"runName": "r", "id": "\x00"}, "labels": [3], "tasks": [None]}, 200),
    ],
)
def test_a_bad_page_is_refused_or_noted(api, body, status):
    assert api.post("/api/v1/pulls/seqera/tasks", json=body).status_code == status
    assert len(api.rows("/api/v1/problems")) == 1
