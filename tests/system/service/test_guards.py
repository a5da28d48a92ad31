import gzip
import socket

import pytest

from tests.harness import Server, new_database, wait_until
from tests.replay import Launch, tower_task


@pytest.fixture(scope="module")
def strict(postgres, tmp_path_factory):
    settings = {"max_body_bytes": "4MiB", "sender_timeout": "1s", "retention": "30d"}
    directory, url = tmp_path_factory.mktemp("strict") / "data", new_database(postgres.url)
    with Server(directory, url, silent_run_timeout="2s", **settings) as server:
        yield server


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: b" " * (2**22 + 1), "larger than the limit of 4194304"),
        (lambda: (b" " * 2**20 for _ in range(5)), "larger than the limit of 4194304"),
        (lambda: gzip.compress(b" " * 2**26, 1), "expands to more than"),
        (lambda: b"[" * 100_000, "nested too deeply"),
        (lambda: b"[" + b"[]," * 600_000 + b"[]]", "commas and brackets"),
    ],
)
@pytest.mark.parametrize("route", ["POST /api/v1/tasks", "PUT /trace/x/progress"])
def test_a_body_past_a_limit_is_refused_and_noted(strict, route, body, cause):
    api = strict.client()
    reply = api.request(*route.split(), content=body())
    assert (reply.status_code, cause in reply.json()["message"]) == (413, True)
    assert [problem["action"] for problem in api.rows("/api/v1/problems")] == ["refused"]


def test_too_many_tasks_or_labels_are_refused(api):
    assert api.post("/api/v1/tasks", content='{"recipe": "x"}\n' * 10_001).status_code == 413
    assert api.post("/api/v1/tasks", json=[{"recipe": "x"}] * 10_001).status_code == 413
    labels = {str(n): "v" for n in range(65)}
    reply = api.post("/api/v1/tasks", json={"recipe": "x", "labels": labels})
    assert "at most 64 keys" in reply.json()["message"]
    assert api.get("/api/v1/tasks?recipe=a%00").status_code == 422


def exchange(server, data):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(data)
        return connection.recv(4096)


def test_slow_and_endless_senders_are_cut_off(strict):
    head = f"POST /api/v1/tasks HTTP/1.1\r\nAuthorization: Bearer {strict.client().token}\r\n"
    assert exchange(strict, b"") == b""
    assert exchange(strict, head.encode()) == b""
    assert b" 408 " in exchange(strict, f"{head}Content-Length: 99\r\n\r\n{{".encode())
    assert b" 413 " in exchange(strict, f"{head}Content-Length: 99999999999\r\n\r\n".encode())
    assert b" 400 " in exchange(strict, f"{head}X-Long: {'x' * 70_000}".encode())


def test_an_admin_deletes_a_run_a_recipe_or_a_user(api):
    first = Launch(api, "first", userName="a").begin().progress(*map(tower_task, range(2500)))
    Launch(api, "second", userName="b").begin().progress(tower_task(9000))
    api.post_tasks({"recipe": "-a velvet"}, {"recipe": "kept"})
    for query in ("", "run=a&user=b", "run=a&run=b", "recipie=x"):
        assert api.delete(f"/api/v1/tasks?{query}").status_code == 422
    assert api.delete("/api/v1/tasks?recipe=*").json() == {"tasks": 0, "runs": 0}
    assert api.delete("/api/v1/tasks", params={"run": first.id}).json() == {
        "tasks": 2500,
        "runs": 1,
    }
    assert api.cli("prune", "--user", "b").stdout == "Deleted 1 tasks and 1 runs.\n"
    assert api.cli("prune", "--recipe=-p velvet").stdout == "Deleted 1 tasks and 0 runs.\n"
    assert [task["recipe"] for task in api.tasks()] == ["kept"]


AGES = [
    {"id": "old", "recipe": "x", "finished_at": "2020-01-01T00:00:00Z"},
    {"id": "wrong-clock", "recipe": "x", "finished_at": "1970-01-02T00:00:00Z"},
    {"id": "new", "recipe": "x"},
]


def test_prune_deletes_only_what_is_old_in_its_own_workspace(api, server):
    other = server.client()
    for client in (api, other):
        client.post_tasks(*AGES)
    assert api.cli("prune", "--before", "30d").stdout == "Deleted 1 tasks and 0 runs.\n"
    assert [task["id"] for task in api.tasks()] == ["new", "wrong-clock"]
    assert len(other.tasks()) == 3


def test_retention_prunes_by_itself(strict):
    api = strict.client()
    api.post_tasks(*AGES)
    wait_until(lambda: [task["id"] for task in api.tasks()] == ["new", "wrong-clock"])
