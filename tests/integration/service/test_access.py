import json

import httpx
import pytest

from tests.harness import Client
from tests.support.access import fillings, operations


def test_every_route_refuses_no_token_a_wrong_scope_and_a_revoked_token(server, api):
    clients = {scope: server.client(scope, api.workspace) for scope in ("read", "write", "job")}
    own = api.post("/api/v1/tokens", json={"scope": "user", "user": "ada"}).json()
    clients["user"] = Client(server.url, own["token"])
    revoked = api.post("/api/v1/tokens", json={"scope": "admin"}).json()
    assert Client(server.url, revoked["token"]).get("/api/v1/tasks").status_code == 200
    assert api.delete(f"/api/v1/tokens/{revoked['id']}").status_code == 200
    refused = [
        (httpx.Client(base_url=server.url), 401),
        (Client(server.url, revoked["token"]), 401),
    ]
    walked = set()
    for method, path, needed, operation in operations(server):
        wrong = [(client, 403) for scope, client in clients.items() if scope not in needed]
        for client, status in refused + wrong:
            reply = client.request(method, fillings(path, operation, "1")[0], json={})
            assert (method, path, reply.status_code) == (method, path, status)
        walked.add(path)
    assert {"/metrics", "/trace/create", "/api/v1/recommendation", "/api/v1/imports"} <= walked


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


@pytest.mark.parametrize("header", ["Basic !!!", "Basic /w==", "Bearer", "Digest x", "Bearer é"])
def test_a_malformed_header_is_a_401(server, header):
    reply = httpx.get(f"{server.url}/api/v1/tasks", headers={"Authorization": header.encode()})
    assert reply.status_code == 401
