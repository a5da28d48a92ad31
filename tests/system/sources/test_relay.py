"""The relay, between a client and a stand-in for Seqera Platform."""

import gzip
import json
from contextlib import ExitStack

import httpx
import pytest

from app.postgres.local import LocalPostgres
from app.services.relay import MAX_ANSWER_BYTES
from tests.harness import Server, new_database, wait_until
from tests.support.agent import StandIn

CREDENTIALS = "Bearer platform.credentials.secret"
CREATE = {"sessionId": "e0ee7056", "runName": "happy_turing"}
TASK = {"taskId": 1, "status": "COMPLETED", "hash": "67/d7503b", "name": "CALL (s1)"}
TASK |= {"process": "CALL", "script": "script-secret", "gpuMetrics": {"peak_mem_used": 11388}}
CREATED = b'{"workflowId":  "4Bi5xBK6E2Nbhj", "message": null}'


@pytest.fixture(scope="module")
def upstream():
    server = StandIn()
    yield server
    server.close()


@pytest.fixture
def platform(upstream):
    upstream.requests.clear()
    upstream.answer = lambda request: (200, [("Content-Type", "application/json")], CREATED)
    return upstream


@pytest.fixture(scope="module")
def relaying(postgres, upstream, tmp_path_factory):
    settings = {"relay_upstream_url": f"{upstream.url}/api", "log_level": "debug"}
    folder = tmp_path_factory.mktemp("relay") / "data"
    with Server(folder, new_database(postgres.url), **settings) as running:
        yield running


@pytest.fixture
def reader(relaying):
    with relaying.client() as client:
        yield client


@pytest.fixture
def nextflow(relaying, reader):
    with relay_client(relaying, "write", reader.workspace) as client:
        yield client


def relay_client(server, scope, workspace=None):
    with server.client(scope, workspace) as holder:
        url = f"{server.url}/relay/{holder.token}"
    return httpx.Client(base_url=url, headers={"Authorization": CREDENTIALS}, timeout=60)


def test_a_run_reaches_platform_as_sent_and_is_recorded(platform, relaying, nextflow, reader):
    assert nextflow.post("/trace/create?workspaceId=7", json=CREATE).content == CREATED
    bodies = {
        "begin": {"workflow": {"manifest": {"name": "example/demo"}}},
        "progress": {"tasks": [TASK]},
        "heartbeat": {"progress": {"succeeded": 1}},
        "complete": {"workflow": {"success": True}},
    }
    for call, body in bodies.items():
        reply = nextflow.put(f"/trace/4Bi5xBK6E2Nbhj/{call}", content=json.dumps(body, indent=1))
        seen = platform.requests[-1]
        assert (seen.command, seen.path) == ("PUT", f"/api/trace/4Bi5xBK6E2Nbhj/{call}")
        assert (seen.body, reply.content) == (reply.request.content, CREATED)
    assert platform.requests[0].path == "/api/trace/create?workspaceId=7"
    assert {seen.headers["Authorization"] for seen in platform.requests} == {CREDENTIALS}

    wait_until(lambda: [run["status"] for run in reader.rows("/api/v1/runs")] == ["succeeded"])
    (task,) = wait_until(reader.tasks)
    assert (task["run"], task["pipeline"]) == ("4Bi5xBK6E2Nbhj", "example/demo")
    assert task["gpuMetrics"] == {"peak_mem_used": 11388}

    token = nextflow.base_url.path.split("/")[2]
    assert not any(token in f"{seen.path}{seen.headers}" for seen in platform.requests)
    files = [relaying.log, *(path for path in relaying.data_dir.rglob("*") if path.is_file())]
    kept = b"".join(path.read_bytes() for path in files).decode(errors="replace")
    kept += reader.get("/metrics").text
    for table in ("task", "run", "problem"):
        kept += str(relaying.sql(f"SELECT t::text FROM {table} t"))
    assert "/relay/***/trace/create" in kept
    assert [word for word in (token, "credentials.secret", "script-secret") if word in kept] == []


@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", "/license/token/"), ("POST", "/oauth/access_token"), ("PATCH", "/workflow/4Bi5")],
)
def test_the_other_calls_of_a_run_pass_with_their_cookies(platform, nextflow, method, path):
    cookies = ["JWT=new; Path=/", "JWT_REFRESH_TOKEN=newer; Path=/"]
    platform.answer = lambda request: (200, [("Set-Cookie", one) for one in cookies], b"signed")
    for _ in range(2):
        reply = nextflow.request(method, path, content=b"a=b", headers={"Cookie": "ours=1"})
        assert (reply.content, reply.headers.get_list("set-cookie")) == (b"signed", cookies)
        seen = platform.requests[-1]
        assert (seen.command, seen.path, seen.body) == (method, f"/api{path}", b"a=b")
        assert "Cookie" not in seen.headers


@pytest.mark.parametrize(
    ("status", "header", "body", "recorded"),
    [
        (204, ("X-Note", "fine"), b"", True),
        (200, ("Content-Encoding", "gzip"), gzip.compress(b"{}"), True),
        (307, ("Location", "/api/elsewhere"), b"", True),
        (401, ("WWW-Authenticate", "Bearer"), b'{"message": "expired"}', False),
        (429, ("Retry-After", "9"), b"slow down", True),
        (500, ("Content-Type", "text/html"), b"<h1>\xff</h1>", True),
    ],
    ids=lambda value: str(value) if type(value) is int else "",
)
def test_answers_come_back_unchanged(platform, nextflow, reader, status, header, body, recorded):
    platform.answer = lambda request: (status, [header], body)
    with nextflow.stream("PUT", "/trace/w/progress", json={"tasks": [TASK]}) as reply:
        assert (reply.status_code, b"".join(reply.iter_raw())) == (status, body)
    assert (reply.headers[header[0]], len(platform.requests)) == (header[1], 1)
    assert len(wait_until(reader.tasks) if recorded else reader.tasks()) == recorded


@pytest.mark.parametrize(
    "answer", [None, (200, [], bytes(MAX_ANSWER_BYTES + 1))], ids=["cut", "huge"]
)
def test_without_an_answer_nextflow_is_told_to_retry(platform, nextflow, reader, answer):
    platform.answer = lambda request: answer
    reply = nextflow.put("/trace/w/progress", json={"tasks": [TASK]})
    assert (reply.status_code, reply.headers["retry-after"]) == (502, "5")
    assert "Platform" in reply.json()["message"]
    assert len(wait_until(reader.tasks)) == 1


def test_a_body_that_we_cannot_read_still_passes(platform, nextflow, reader):
    assert nextflow.put("/trace/w/progress", content=b"{not json").content == CREATED
    assert platform.requests[0].body == b"{not json"
    assert "JSON" in wait_until(lambda: reader.rows("/api/v1/problems"))[0]["cause"]


@pytest.mark.parametrize(
    "call",
    [
        "GET /user-info",
        "GET /trace/create",
        "DELETE /workflow/w",
        "PUT /trace/w/launch",
        "PUT /trace/%2e%2e/progress",
        "PUT /trace/a%2Fb/progress",
        "PUT /trace/w%0A/progress",
        "PATCH /workflow/w%3Fforce=1",
    ],
)
def test_nothing_else_is_relayed(platform, nextflow, call):
    assert nextflow.request(*call.split()).status_code in (404, 405, 422)
    assert platform.requests == []


def test_the_caller_needs_a_write_token_that_stays_here(platform, relaying, nextflow):
    assert httpx.post(f"{relaying.url}/relay/wrong/trace/create").status_code == 401
    with relay_client(relaying, "read") as client:
        assert client.post("/trace/create").status_code == 403
    reply = nextflow.post("/trace/create", auth=("@token", nextflow.base_url.path.split("/")[2]))
    assert "must be your Seqera Platform token" in reply.json()["message"]
    assert platform.requests == []


def test_the_relay_is_off_until_an_admin_names_the_upstream(api):
    reply = api.post(f"/relay/{api.token}/trace/create")
    assert reply.status_code == 404
    assert "TASKGAUGE_RELAY_UPSTREAM_URL" in reply.json()["message"]


@pytest.mark.slow
def test_with_postgres_down_and_the_spool_full_the_answer_is_the_same(platform, tmp_path_factory):
    settings = {"relay_upstream_url": platform.url, "spool_max_bytes": 2**16, "spool_after": "1s"}
    with ExitStack() as stack, ExitStack() as database:
        url = database.enter_context(LocalPostgres(tmp_path_factory.mktemp("postgres"))).url
        server = stack.enter_context(Server(tmp_path_factory.mktemp("s") / "data", url, **settings))
        nextflow = stack.enter_context(relay_client(server, "write"))
        database.close()
        tasks = [TASK | {"name": f"CALL ({n})"} for n in range(2000)]
        for _ in range(5):
            reply = nextflow.put("/trace/w/progress", json={"tasks": tasks})
            assert (reply.status_code, reply.content) == (200, CREATED)
        wait_until(lambda: "not recorded: SpoolFull" in server.log.read_text())
