"""One service at its most talkative, taken through good requests, bad ones and an outage."""

import base64
import json
from datetime import datetime
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from tests.harness import ADMIN_TOKEN, Server, wait_until
from tests.support.parts import PASSWORD, Cluster, task

PRIVATE = "private-4f1c"


@pytest.fixture(scope="module")
def story(installed_postgres, tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("logs") / "data"
    with Cluster(installed_postgres) as cluster:
        url = cluster.url(cluster.new_database())
        server = Server(data_dir, url, log_format="json", log_level="debug")
        with server, server.client() as api:
            replies = {
                "given": api.post(
                    "/api/v1/tasks", json=task("a"), headers={"X-Request-ID": "up-7"}
                ),
                "made": api.get("/api/v1/tasks", params={"user": PRIVATE}),
                "unusable": api.get("/x%0Ay", headers={"X-Request-ID": 'a" level="error'}),
            }
            api.get("/login", params={"token": api.token})
            api.get(f"/{api.token}/trace")
            api.get("/api/v1/runs", headers={"Authorization": f"Bearer tg_{PRIVATE}"})
            api.post("/api/v1/tasks", content=f'{{"recipe": "{PRIVATE}')
            started = {"sessionId": "s", "runName": "r"}
            run = api.post("/trace/create", json=started, auth=("@token", api.token)).json()
            report = {"taskId": 1, "process": "A", "script": PRIVATE, "env": PRIVATE}
            progress = f"/trace/{run['workflowId']}/progress"
            assert api.put(progress, json={"tasks": [report]}).is_success

            server.sql("ALTER TABLE problem RENAME TO mislaid")
            replies["failed"] = api.get("/api/v1/problems")
            server.sql("ALTER TABLE mislaid RENAME TO problem")

            cluster.kill()
            wait_until(lambda: api.json("/readyz")["database"] == "down")
            assert api.put(progress, json={"tasks": [report | {"taskId": 2}]}).is_success
    text = server.log.read_text()
    events = [json.loads(line) for line in text.splitlines()]
    return SimpleNamespace(
        text=text, events=events, replies=replies, token=api.token, data=data_dir
    )


def events_of(story, name):
    id = story.replies[name].headers["x-request-id"]
    return [event for event in story.events if event.get("request_id") == id]


def test_every_line_is_a_json_event(story):
    for event in story.events:
        assert {"level", "logger", "message"} <= event.keys()
        assert datetime.fromisoformat(event["time"]).tzinfo
    assert any("Postgres is away" in event["message"] for event in story.events)


def test_a_request_is_found_by_the_id_in_its_answer(story):
    [given] = events_of(story, "given")
    assert (given["request_id"], given["method"], given["status"]) == ("up-7", "POST", 200)
    assert [event["path"] for event in events_of(story, "made")] == ["/api/v1/tasks"]
    [unusable] = events_of(story, "unusable")
    assert unusable["request_id"].isalnum() and unusable["path"] == "/x%0Ay"


def test_a_failure_points_to_its_traceback(story):
    reply = story.replies["failed"]
    assert reply.status_code == 500 and reply.headers["x-request-id"] in reply.json()["detail"]
    assert "UndefinedTableError" in events_of(story, "failed")[0]["exception"]


def test_no_secret_reaches_the_log_or_the_spool(story):
    kept = b"".join(path.read_bytes() for path in story.data.rglob("*") if path.is_file())
    basic = base64.b64encode(f"@token:{story.token}".encode()).decode()
    for secret in (PASSWORD, quote(PASSWORD, safe=""), ADMIN_TOKEN, story.token, basic, PRIVATE):
        assert secret not in story.text
        assert secret.encode() not in kept
