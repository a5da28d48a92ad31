"""Workspaces, first starts and sessions, where a test needs more than the shared server."""

import stat

import httpx

from app.web.session import COOKIE
from tests.harness import ADMIN_TOKEN, Client, Server, taskgauge, wait_until
from tests.replay import Launch, tower_task
from tests.support.access import fillings, operations

MARK = "private-to-one-workspace"


def test_another_workspace_sees_and_changes_nothing(server, api):
    run = Launch(api, MARK, userName=MARK).begin()
    run.progress(*(tower_task(n, process=MARK, memory=2**30, realtime=5000) for n in range(30)))
    run.progress(tower_task(30, peakRss="bad"))
    token = api.post("/api/v1/tokens", json={"scope": "read", "name": MARK}).json()
    imported = api.post("/api/v1/imports", content=f"recipe,peak_memory_bytes\n{MARK},5\n").json()

    def everything():
        tokens = [row | {"last_used_at": None} for row in api.rows("/api/v1/tokens")]
        return api.tasks(), api.rows("/api/v1/runs"), tokens

    before = everything()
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
    assert everything() == before
    reply = other.post("/api/v1/tokens", json={"scope": "read", "workspace": api.workspace})
    assert reply.status_code == 403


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
        wait_until(lambda: "taskgauge setup nextflow" in server.log.read_text())
        assert secret not in server.log.read_text()
        assert "first admin" in taskgauge("token", "list", "--data-dir", server.data_dir).stdout
        assert Client(server.url, ADMIN_TOKEN).get("/api/v1/tokens").status_code == 401
    with server:
        assert len(Client(server.url, secret).rows("/api/v1/tokens")) == 1


def test_sessions_end_with_their_row_or_the_configured_token(server, api, tmp_path):
    def sign_in(token):
        return httpx.post(f"{server.url}/login", data={"token": token}).cookies[COOKIE]

    def opens(cookie, *servers):
        headers = {"Cookie": f"{COOKIE}={cookie}"}
        return [httpx.get(f"{one.url}/runs", headers=headers).is_success for one in servers]

    stored, configured = sign_in(api.token), sign_in(ADMIN_TOKEN)
    with Server(tmp_path / "data", server.database_url, admin_token="another") as changed:
        assert opens(stored, server, changed) == [True, True]
        assert opens(configured, server, changed) == [True, False]
        server.sql("DELETE FROM session")
        assert opens(stored, server, changed) == [False, False]


def test_anonymous_reading_is_opt_in_and_only_reading(database_url, tmp_path):
    with Server(tmp_path / "data", database_url, anonymous_workspace="open") as server:
        server.client(workspace="open").post_tasks({"recipe": "shown"})
        server.client().post_tasks({"recipe": "hidden"})
        with httpx.Client(base_url=server.url) as anyone:
            assert [t["recipe"] for t in anyone.get("/api/v1/tasks").json()["rows"]] == ["shown"]
            assert anyone.post("/api/v1/tasks", json={"recipe": "x"}).status_code == 401
            assert anyone.get("/api/v1/problems").status_code == 401


def test_behind_a_proxy_that_strips_the_prefix(stranger, api, server, tmp_path):
    settings = {"public_url": "https://example.org/gauge", "anonymous_workspace": "open"}
    with Server(tmp_path / "data", server.database_url, **settings) as replica:
        anonymous = httpx.get(f"{replica.url}/runs").text
        assert ">open</span>" in anonymous and 'href="/gauge/login"' in anonymous
        reply = httpx.post(f"{replica.url}/login", data={"token": api.token, "next": "/runs"})
        assert reply.headers["location"] == "/gauge/runs"
        assert "Secure" in reply.headers["set-cookie"]
        # A session begun on one replica holds on another.
        stranger.post("/login", data={"token": api.token})
        cookie = {"Cookie": f"{COOKIE}={stranger.cookies[COOKIE]}"}
        page = httpx.get(f"{replica.url}/", headers=cookie).text
        assert f">{api.workspace}</span>" in page
        assert "TASKGAUGE_URL=https://example.org/gauge\n" in page
    assert api.token not in replica.log.read_text()
