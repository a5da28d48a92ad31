import json
import re
import stat

import httpx
import pytest

from tests.harness import ADMIN_TOKEN, Client, Server, taskgauge, wait_until
from tests.replay import Launch, tower_task

# They hold no data. The relay takes its token from its path, and its own tests cover that.
OPEN = re.compile(r"/healthz|/readyz|/taskgauge_agent.py|/relay/.*")
MARK = "private-to-one-workspace"


def operations(server):
    document = httpx.get(f"{server.url}/openapi.json").json()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            if not OPEN.fullmatch(path):
                [needs] = operation["security"]
                yield method, path, needs["token"][0], operation


def fillings(path, operation, value):
    """The path with each choice of an enumerated parameter, or else the value, filled in."""
    paths = [path]
    for parameter in operation.get("parameters", []):
        if parameter["in"] == "path":
            choices = parameter["schema"].get("enum", [value])
            paths = [p.replace(f"{{{parameter['name']}}}", c) for p in paths for c in choices]
    return paths


def test_every_route_refuses_no_token_a_wrong_scope_and_a_revoked_token(server, api):
    clients = {scope: server.client(scope, api.workspace) for scope in ("read", "write")}
    revoked = api.post("/api/v1/tokens", json={"scope": "admin"}).json()
    assert Client(server.url, revoked["token"]).get("/api/v1/tasks").status_code == 200
    assert api.delete(f"/api/v1/tokens/{revoked['id']}").status_code == 200
    refused = [
        (httpx.Client(base_url=server.url), 401),
        (Client(server.url, revoked["token"]), 401),
    ]
    walked = set()
    for method, path, needed, operation in operations(server):
        wrong = [(client, 403) for scope, client in clients.items() if scope != needed]
        for client, status in refused + wrong:
            reply = client.request(method, fillings(path, operation, "1")[0], json={})
            assert (method, path, reply.status_code) == (method, path, status)
        walked.add(path)
    assert {"/metrics", "/trace/create", "/api/v1/recommendation", "/api/v1/imports"} <= walked


def test_another_workspace_sees_and_changes_nothing(server, api):
    run = Launch(api, MARK, userName=MARK).begin()
    run.progress(*(tower_task(n, process=MARK, memory=2**30, realtime=5000) for n in range(30)))
    run.progress(tower_task(30, peakRss="bad"))
    token = api.post("/api/v1/tokens", json={"scope": "read", "name": MARK}).json()
    imported = api.post("/api/v1/imports", content=f"recipe,peak_memory_bytes\n{MARK},5\n").json()
    before = api.tasks(), api.rows("/api/v1/runs"), api.rows("/api/v1/tokens")
    wait_until(lambda: MARK in api.get("/metrics").text, 120)

    other = server.client()
    for method, template, _, operation in operations(server):
        for value in (run.id, token["id"], str(imported["id"])):
            for path in fillings(template, operation, value):
                for query in ({}, {"run": run.id}, {"user": MARK}):
                    if method != "get" or not query:
                        reply = other.request(method, path, params=query, json={})
                        assert reply.status_code < 500, path
                        assert MARK not in reply.text, path
                        assert api.workspace not in reply.text, path
    assert other.json("/api/v1/recommendation", recipe=MARK)["memory_bytes"] is None
    assert api.json("/api/v1/recommendation", recipe=MARK)["memory_bytes"] is not None
    assert (api.tasks(), api.rows("/api/v1/runs"), api.rows("/api/v1/tokens")) == before
    reply = other.post("/api/v1/tokens", json={"scope": "read", "workspace": api.workspace})
    assert reply.status_code == 403


def test_tokens_are_made_listed_and_revoked_from_the_command_line(server, api):
    secret = api.cli("token", "create", "--scope", "read", "--name", "grafana").stdout.strip()
    reader = Client(server.url, secret)
    assert reader.json("/api/v1/status")["workspace"] == api.workspace
    listing = api.cli("token", "list").stdout
    assert secret not in listing + json.dumps(server.sql("SELECT token::text FROM token")[-1][0])
    [id] = [line.split()[0] for line in listing.splitlines() if "grafana" in line]
    assert api.cli("token", "revoke", id).returncode == 0
    assert reader.get("/api/v1/status").status_code == 401
    assert "no token with that id" in api.cli("token", "revoke", "nope").stderr


def test_a_token_made_or_revoked_in_the_database_reaches_a_running_replica(server):
    def direct(*arguments):
        return taskgauge("token", *arguments, database_url=server.database_url)

    made = direct("create", "--scope", "read", "--workspace", "direct")
    reader = Client(server.url, made.stdout.strip())
    assert reader.json("/api/v1/status")["workspace"] == "direct"
    assert direct("revoke", made.stderr.split()[4]).returncode == 0
    wait_until(lambda: reader.get("/api/v1/status").status_code == 401)


def test_the_first_start_makes_an_admin_token_and_says_what_to_paste(database_url, tmp_path):
    with Server(tmp_path / "data", database_url, admin_token=None) as server:
        file = server.data_dir / "admin-token"
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        secret = file.read_text().strip()
        wait_until(lambda: "-with-tower" in server.log.read_text())
        assert secret not in server.log.read_text()
        assert "first admin" in taskgauge("token", "list", "--data-dir", server.data_dir).stdout
        assert Client(server.url, ADMIN_TOKEN).get("/api/v1/tokens").status_code == 401
    with server:
        assert len(Client(server.url, secret).rows("/api/v1/tokens")) == 1


def test_anonymous_reading_is_opt_in_and_only_reading(database_url, tmp_path):
    with Server(tmp_path / "data", database_url, anonymous_workspace="open") as server:
        server.client(workspace="open").post_tasks({"recipe": "shown"})
        server.client().post_tasks({"recipe": "hidden"})
        with httpx.Client(base_url=server.url) as anyone:
            assert [t["recipe"] for t in anyone.get("/api/v1/tasks").json()["rows"]] == ["shown"]
            assert anyone.post("/api/v1/tasks", json={"recipe": "x"}).status_code == 401
            assert anyone.get("/api/v1/problems").status_code == 401


@pytest.mark.parametrize("header", ["Basic !!!", "Basic /w==", "Bearer", "Digest x", "Bearer é"])
def test_a_malformed_header_is_a_401(server, header):
    reply = httpx.get(f"{server.url}/api/v1/tasks", headers={"Authorization": header.encode()})
    assert reply.status_code == 401
