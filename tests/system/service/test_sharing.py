"""One token cannot hold up others, and work stops when its caller has gone."""

import gzip
import json
import socket
from contextlib import ExitStack, contextmanager

import pytest

from tests.harness import Server, new_database, wait_until
from tests.support.imports import MIB, upload

QUESTIONS = json.dumps([{"recipe": f"r{number}"} for number in range(1000)]).encode()


@pytest.fixture(scope="module")
def limited(tmp_path_factory, postgres):
    limits = {"job_requests_per_hour": 20, "job_bytes_per_day": "200kB"}
    data_dir = tmp_path_factory.mktemp("limited") / "data"
    with Server(data_dir, new_database(postgres.url), **limits) as server:
        yield server


@contextmanager
def sending(server, api, path, body, length=None):
    """A POST whose answer nobody reads. Leaving the block hangs up."""
    head = (
        f"POST {path} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {api.token}\r\n"
        f"Content-Length: {length or len(body)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head.encode() + body)
        yield connection


def answered(api, route, code):
    name = f'taskgauge_http_requests_total{{code="{code}",method="POST",route="{route}"}} '
    lines = api.get("/metrics").text.splitlines()
    return sum(float(line.removeprefix(name)) for line in lines if line.startswith(name))


def test_batches_wait_behind_their_own_token_and_end_with_their_callers(server):
    admin, route = server.client(), "/api/v1/recommendations"
    greedy, other = (server.client("job", admin.workspace) for _ in range(2))
    done, given_up = answered(admin, route, 200), answered(admin, route, 400)
    with ExitStack() as stack:
        # The first never completes its body, so the rest can only wait.
        stack.enter_context(sending(server, greedy, route, b"[", length=2))
        admin.get("/healthz")
        for _ in range(10):
            stack.enter_context(sending(server, greedy, route, QUESTIONS))
        assert len(other.post(route, json=[{"recipe": "a"}]).json()["rows"]) == 1
    wait_until(lambda: answered(admin, route, 400) == given_up + 11)
    with sending(server, greedy, route, QUESTIONS):
        other.json("/api/v1/recommendation", recipe="a")  # by now the batch has begun
    wait_until(lambda: answered(admin, route, 400) == given_up + 12)
    assert answered(admin, route, 200) == done + 1


def test_an_import_ends_with_its_caller(server):
    api, route = server.client(), "/api/v1/imports"
    table = b"recipe,input_bytes\n" + b"".join(b"a,%d\n" % number for number in range(400_000))
    with sending(server, api, route, table):
        wait_until(lambda: any(row["new"] for row in api.rows(route)))
    wait_until(lambda: api.rows(route)[0]["state"] == "failed")
    assert api.rows(route)[0]["new"] < 400_000


def test_a_slow_upload_holds_up_no_other_token_of_its_workspace(server):
    cron = server.client("write")
    slow = server.client("job", cron.workspace)
    table = "recipe,input_bytes,name\n" + "".join(f"a,{n},{'x' * 500}\n" for n in range(3000))
    with sending(server, slow, "/api/v1/imports", table.encode() * 8, 20 * MIB) as stalled:
        assert upload(cron, table)["new"] == 3000
        with pytest.raises(BlockingIOError):  # it has not been timed out to make way
            stalled.recv(1, socket.MSG_DONTWAIT)


def test_a_job_token_past_its_rate_is_told_when_to_go_on(limited):
    job = limited.client("job")
    replies = [job.post("/api/v1/recommendations", json=[]) for _ in range(21)]
    assert [reply.status_code for reply in replies] == [200] * 20 + [429]
    assert replies[-1].json()["code"] == "rate_limited"
    assert 100 < int(replies[-1].headers["Retry-After"]) <= 180
    assert job.post("/trace/create", json={}).status_code == 200
    limited.client("job", job.workspace).post_tasks({"id": "a", "recipe": "a"})
    writer = limited.client("write", job.workspace)
    for _ in range(21):
        writer.post_tasks({"id": "a", "recipe": "a"})


@pytest.mark.parametrize("route", ["/api/v1/tasks", "/api/v1/imports"])
def test_volume_counts_what_is_stored_and_not_what_is_sent(limited, route):
    def post(api, prefix):
        tasks = [{"id": f"{prefix}{n}", "recipe": "a", "name": "x" * 500} for n in range(200)]
        body = gzip.compress(json.dumps(tasks).encode())
        assert len(body) < 3000
        return api.post(route, content=body)

    admin = limited.client()
    job = limited.client("job", admin.workspace)
    assert post(job, "a").status_code == 200
    refused = post(job, "b")
    assert (refused.status_code, refused.json()["code"]) == (429, "rate_limited")
    assert 0 < int(refused.headers["Retry-After"]) < 86400
    assert len(admin.tasks()) == 200
    assert [post(admin, prefix).status_code for prefix in "bc"] == [200, 200]


def test_past_the_volume_a_running_pipeline_is_stored_and_no_new_one_starts(limited):
    admin = limited.client()
    job = limited.client("job", admin.workspace)
    run = job.post("/trace/create", json={}).json()["workflowId"]

    def report(first):  # of about three quarters of the volume
        tasks = [{"taskId": first + n, "process": "A", "name": "x" * 500} for n in range(230)]
        return job.put(f"/trace/{run}/progress", json={"tasks": tasks}).status_code

    assert [report(1), report(1001)] == [200, 200]
    assert job.post("/trace/create", json={}).status_code == 429
    assert job.post("/api/v1/tasks", json={"recipe": "a"}).status_code == 429
    assert report(2001) == 429
    assert job.put(f"/trace/{run}/complete", json={}).status_code == 200
    assert len(admin.tasks()) == 460
    (problem,) = admin.rows("/api/v1/problems")
    assert "past its limit" in problem["cause"]


def test_a_workspace_has_no_snapshot_until_it_is_scraped(server):
    api = server.client()
    api.post_tasks({"id": "a", "recipe": "a", "status": "running"})
    ((before,),) = server.sql("SELECT extract(epoch FROM clock_timestamp())")
    lines = api.get("/metrics").text.splitlines()
    assert f'taskgauge_running_tasks{{workspace="{api.workspace}"}} 1.0' in lines
    (taken,) = (line.split()[1] for line in lines if line.startswith("taskgauge_snapshot_time"))
    assert float(taken) > before
