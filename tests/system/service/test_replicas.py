"""Several replicas of the service, PgBouncer and TLS."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from app.store.db.migrate import MIGRATION_LOCK, known_revisions
from tests.harness import Client, Server, free_port, sql, taskgauge, wait_until
from tests.support.parts import LOGIN, PASSWORD, certificate, pgbouncer, running, task

pytestmark = pytest.mark.slow


def assert_quiet(*servers):
    for server in servers:
        log = server.log.read_text()
        assert " ERROR " not in log and " WARNING " not in log, log


@pytest.fixture(scope="module")
def bouncer(cluster, tool):
    with pgbouncer(tool("pgbouncer"), cluster) as address:
        yield address


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pgbouncer"])
def test_two_replicas_migrate_an_empty_database_at_once(cluster, tmp_path, request, pooled):
    name = cluster.new_database()
    address = request.getfixturevalue("bouncer") if pooled else cluster.address
    url = f"postgresql://{LOGIN}@{address}/{name}"
    replicas = [Server(tmp_path / each, url, pgbouncer=pooled) for each in "ab"]

    def locks(granted):
        query = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted = $1"
        return len(cluster.sql(query, granted))

    # Holding the lock until both wait for it makes sure that both found the database empty.
    hold = [cluster.binaries / "psql", cluster.admin_url(name)]
    hold += ["-c", f"SELECT pg_advisory_lock({MIGRATION_LOCK})", "-c", "SELECT pg_sleep(300)"]
    with ExitStack() as stack:
        stack.enter_context(running(hold, tmp_path / "psql.log"))
        wait_until(lambda: locks(True))
        for replica in replicas:
            stack.callback(replica.start(wait=False).stop)
        wait_until(lambda: locks(False) == 2, 90, "both replicas to migrate")
        cluster.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted"
        )

        first = stack.enter_context(replicas[0].wait().client())
        second = stack.enter_context(Client(replicas[1].wait().url, first.token))
        wait_until(lambda: second.json("/readyz")["database"] == "up")
        first.post_tasks(task("both", status="running", peak_memory_bytes=None), task("one"))
        second.post_tasks(task("both", status="succeeded"))
        for api in (first, second):
            assert api.json("/api/v1/status")["schema_revision"] == known_revisions()[0]
            assert [(row["count"], row["max"]) for row in api.stats()] == [(2, 2**30)]
    assert_quiet(*replicas)


def test_two_replicas_share_the_upkeep(cluster, tmp_path):
    url = cluster.url(cluster.new_database())
    settings = {"retention": "30d", "silent_run_timeout": "1s"}
    first, second = (Server(tmp_path / each, url, **settings) for each in "ab")
    with first, second, first.client() as api:
        old = [task(f"t{i}", finished_at="2020-01-01T00:00:00Z") for i in range(5000)]
        api.post_tasks(*old, task("recent"))
        for number in range(20):
            api.post("/trace/create", json={"sessionId": "s", "runName": f"r{number}"})

        def column(query):
            return [row[0] for row in sql(url, query)]

        wait_until(lambda: column("SELECT id FROM task") == ["recent"], what="retention")
        wait_until(lambda: column("SELECT status FROM run") == ["lost"] * 20, what="expiry")
    assert_quiet(first, second)


def test_the_service_works_through_pgbouncer(cluster, bouncer, tmp_path):
    url = f"postgresql://{LOGIN}@{bouncer}/{cluster.new_database()}"
    with Server(tmp_path / "data", url, pgbouncer=True) as server, server.client() as api:

        def send_and_read(number):
            api.post_tasks(*(task(f"{number}-{i}", labels={"lab": "soil"}) for i in range(10)))
            assert api.stats(label="lab:soil")[0]["count"] >= 10

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(send_and_read, range(40)))
        assert len(api.tasks(limit=150)) == 400
        advice = api.json("/api/v1/recommendation", recipe="align", input_bytes=5000)
        assert advice["memory_bytes"] >= 2**30

        history = "id,recipe,peak_memory_bytes\n" + "".join(f"h{i},old,4096\n" for i in range(3000))
        assert api.post("/api/v1/imports", content=history).is_success
        assert api.stats(recipe="old")[0]["count"] == 3000
        assert api.cli("export").stdout.count("\n") == 3400
        [made] = api.rows("/api/v1/imports")
        assert api.delete(f"/api/v1/imports/{made['id']}").is_success
        assert api.stats(recipe="old") == []

        wait_until(lambda: 'recipe="align"' in api.get("/metrics").text, 90, "the gauges")
        assert api.delete("/api/v1/tasks", params={"recipe": "align"}).json()["tasks"] == 400
    assert_quiet(server)


def tls_url(cluster, authority, host="localhost"):
    address = f"{host}:{cluster.port}/{cluster.new_database()}"
    return f"postgresql://{LOGIN}@{address}?sslmode=verify-full&sslrootcert={authority}"


def test_verify_full_with_a_private_authority(cluster, tmp_path):
    url = tls_url(cluster, cluster.authority)
    with Server(tmp_path / "data", url) as server, server.client() as api:
        api.post_tasks(task("a"))
        assert api.stats()[0]["count"] == 1
        encrypted = sql(
            url,
            "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) "
            "WHERE application_name = 'taskgauge' AND datname = current_database()",
        )
    assert [row[0] for row in encrypted] == [True]
    assert_quiet(server)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("authority", "certificate verify failed"), ("host", "mismatch"), ("file", "sslrootcert")],
)
def test_a_server_that_cannot_be_verified_is_refused(cluster, tmp_path, fault, cause):
    url = {
        "authority": lambda: tls_url(cluster, certificate(tmp_path, "stranger")),
        "host": lambda: tls_url(cluster, cluster.authority, "127.0.0.1"),
        "file": lambda: tls_url(cluster, tmp_path / "absent.crt"),
    }[fault]()
    result = taskgauge("serve", "--port", free_port(), database_url=url, data_dir=tmp_path)
    assert result.returncode == 1
    assert cause in result.stderr
    assert "Traceback" not in result.stderr and PASSWORD not in result.stderr
