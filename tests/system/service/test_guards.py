import gzip
import re
import resource
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.harness import TASKGAUGE, Server, new_database, wait_until
from tests.replay import Launch, tower_task
from tests.support.access import fillings, operations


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


def test_large_bodies_share_a_room_that_small_ones_do_not_need(server, api):
    large = b'{"recipe": "x"}'.ljust(24 * 2**20)
    head = f"POST /api/v1/tasks HTTP/1.1\r\nAuthorization: Bearer {api.token}\r\n"
    with ExitStack() as stack:
        address = "127.0.0.1", server.port
        senders = [stack.enter_context(socket.create_connection(address)) for _ in range(3)]
        for sender in senders:  # none of them ends, and together they need more than 64 MiB
            sender.sendall(f"{head}Content-Length: {len(large) + 1}\r\n\r\n".encode() + large)
        refused, _, _ = select.select(senders, [], [], 25)
        assert b" 503 " in refused[0].recv(4096)
        api.post_tasks({"recipe": "x"})
    wait_until(lambda: api.post("/api/v1/tasks", content=large).is_success)


def test_every_route_checks_the_token_before_it_reads_a_body(strict):
    """No body is ever sent, so a route that waited for it would answer 408."""
    tokens = {scope: strict.client(scope).token for scope in ("write", "read", "job")}
    for method, template, needed, operation in operations(strict):
        head = f"{method.upper()} {fillings(template, operation, '1')[0]} HTTP/1.1\r\n"
        wrong = next(token for scope, token in tokens.items() if scope not in needed)
        for token, status in (("", 401), ("tg_unknown", 401), (wrong, 403)):
            request = f"{head}Authorization: Bearer {token}\r\nContent-Length: 99\r\n\r\n"
            assert f" {status} ".encode() in exchange(strict, request.encode())[:20], head


def test_no_body_on_any_route_takes_the_service_past_512_mib(database_url, tmp_path, monkeypatch):
    monkeypatch.setattr(Server, "program", TASKGAUGE)
    cap = 512 * 2**20

    def brackets(size):
        return b"[" + b"[]," * (size // 3 - 2) + b"[]]"

    # Far past the limits of most routes, and just under each of them.
    huge, *fitting = brackets(31 * 2**20), brackets(2**21), brackets(2**18)
    fitting.append(b"{" + b",".join(b'"%d":0' % n for n in range(25_000)) + b"}")
    with Server(tmp_path / "data", database_url) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        admin, stranger = server.client(), httpx.Client(base_url=server.url, timeout=120)
        for method, template, _, operation in operations(server):
            path = fillings(template, operation, "1")[0]
            assert stranger.request(method, path, content=huge).status_code == 401, path
            if method in ("post", "put", "patch"):
                for body in (huge, *fitting):
                    assert admin.request(method, path, content=body).status_code < 500, path
        for path in ("/login", "/logout", "/nowhere"):
            assert stranger.post(path, content=huge).status_code < 500, path

        def at_once(_):
            return admin.post("/api/v1/recommendations", content=fitting[0]).status_code

        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(at_once, range(8))) <= {413, 422}
        assert admin.post("/api/v1/tokens", content=huge).status_code == 413
        assert admin.post_tasks({"recipe": "x"})["new"] == 1
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024
        print(f"The peak was {peak / 2**20:.0f} MiB")
        assert peak < cap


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
