"""Real processes are killed, frozen and starved under load. No acknowledged task may be lost.

With TASKGAUGE_TEST_OUTAGE_SECONDS=60 every outage lasts that long. `-s` shows the slowest answers.
"""

import itertools
import os
import signal
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest

from app.postgres.local import LocalPostgres
from tests.harness import Client, Server, new_database, skip_fsync, sql, taskgauge, wait_until
from tests.replay import Launch, replay, tower_task

pytestmark = pytest.mark.slow

OUTAGE = float(os.environ.get("TASKGAUGE_TEST_OUTAGE_SECONDS", 2))
ORDER = ("pending", "running", "succeeded")


class Faults:
    """Things that happen to a Postgres, each for the length of a `with` block."""

    def __init__(self, directory, url):
        self.data, self.url = directory / "postgres", url

    def processes(self):
        postmaster = psutil.Process(int((self.data / "postmaster.pid").read_text().split()[0]))
        return [postmaster, *postmaster.children()]

    def signal(self, number):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def answers(self):
        with suppress(Exception):
            return sql(self.url, "SELECT 1")

    @contextmanager
    def killed(self):
        # The launcher would start it again at once; without its config that fails.
        config = self.data / "postgresql.conf"
        hidden = config.rename(self.data / "hidden.conf")
        self.signal(signal.SIGKILL)
        try:
            yield
        finally:
            hidden.rename(config)
            wait_until(self.answers, 120)

    @contextmanager
    def frozen(self):
        self.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal(signal.SIGCONT)

    @contextmanager
    def read_only(self):
        self.configure("SET default_transaction_read_only = on")
        try:
            yield
        finally:
            self.configure("RESET default_transaction_read_only")

    def configure(self, change):
        sql(self.url, f"ALTER SYSTEM {change}")
        sql(self.url, "SELECT pg_reload_conf()")


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    directory = tmp_path_factory.mktemp("faults")
    with LocalPostgres(directory) as postgres:
        skip_fsync(postgres.url)
        yield Faults(directory, postgres.url)


@pytest.fixture
def replica(faults, tmp_path):
    with Server(tmp_path / "data", new_database(faults.url), spool_after=None) as server:
        yield server


class Load:
    """Runners that walk tasks through their states and remember what was acknowledged."""

    def __init__(self, *clients, overlap=False):
        self.acknowledged, self.failures, self.slowest = {}, [], 0
        self.stopping, self.lock = threading.Event(), threading.Lock()
        self.threads = [
            threading.Thread(target=self.work, args=(client, n, 0 if overlap else n))
            for n, client in enumerate(clients * 2)
        ]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        self.wait_for_more()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        for thread in self.threads:
            thread.join()
        print(f"{len(self.acknowledged)} tasks; the slowest answer took {self.slowest:.2f} s")

    def wait_for_more(self, tasks=60):
        enough = len(self.acknowledged) + tasks
        wait_until(lambda: len(self.acknowledged) >= enough, 60, "more tasks to be acknowledged")

    def work(self, client, worker, lane):
        with Client(client.url, client.token) as api:
            for turn in itertools.count():
                numbers = [lane * 10**6 + turn * 20 + n for n in range(20)][:: 1 - worker % 2 * 2]
                for step, status in enumerate(ORDER):
                    if self.stopping.wait(0.01):
                        return
                    try:
                        (self.as_nextflow if turn % 2 else self.as_posts)(api, numbers, status)
                    except httpx.HTTPError as error:
                        self.failures.append(error)
                        continue
                    with self.lock:
                        for n in numbers:
                            self.acknowledged[n] = max(step, self.acknowledged.get(n, 0))

    def call(self, api, method, path, body):
        began = time.monotonic()
        reply = api.request(method, path, json=body, timeout=10).raise_for_status()
        self.slowest = max(self.slowest, time.monotonic() - began)
        return reply.json()

    def as_nextflow(self, api, numbers, status):
        created = self.call(api, "POST", "/trace/create", {"sessionId": str(min(numbers))})
        word = {"pending": "SUBMITTED", "running": "RUNNING", "succeeded": "COMPLETED"}[status]
        tasks = [tower_task(n, name=str(n), status=word, peakRss=peak(n, status)) for n in numbers]
        self.call(api, "PUT", f"/trace/{created['workflowId']}/progress", {"tasks": tasks})

    def as_posts(self, api, numbers, status):
        fields = {"recipe": "x", "status": status}
        tasks = [
            fields | {"id": n, "name": str(n), "peak_memory_bytes": peak(n, status)}
            for n in numbers
        ]
        self.call(api, "POST", "/api/v1/tasks", tasks)

    def check(self, *servers):
        for server in servers:
            wait_until(lambda s=server: state(s) == ("up", 0), 120, "the spool to drain")
        rows = servers[0].sql("SELECT name::int, status, peak_memory_bytes FROM task")
        stored = {row[0]: row for row in rows}
        assert len(stored) == len(rows)
        for number, step in self.acknowledged.items():
            _, status, stored_peak = stored[number]
            assert ORDER.index(status) >= step
            assert stored_peak == peak(number, status)


def peak(number, status):
    return number + 1 if status == "succeeded" else None


def state(server):
    ready = httpx.get(f"{server.url}/readyz").json()
    return ready.get("database"), ready.get("spooled_tasks")


@pytest.mark.parametrize("fault", ["killed", "frozen", "read_only"])
def test_runners_never_notice_an_outage(faults, replica, fault):
    api = replica.client()
    with Load(api) as load:
        with getattr(faults, fault)():
            time.sleep(OUTAGE)
            wait_until(lambda: state(replica)[0] == "down")
            load.wait_for_more()
            metrics = api.get("/metrics").text
            assert "taskgauge_database_up 0.0" in metrics
            assert "taskgauge_spool_tasks 0.0" not in metrics
            read = api.get("/api/v1/stats/peak-memory")
            assert read.status_code == (200 if fault == "read_only" else 503)
        load.wait_for_more()
    assert load.failures == []
    load.check(replica)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_the_service_can_be_killed(replica, how):
    with Load(replica.client()) as load:
        assert replica.stop(how) == (0 if how == signal.SIGTERM else -how)
        replica.start()
        load.wait_for_more()
    assert all(isinstance(failure, httpx.TransportError) for failure in load.failures)
    load.check(replica)


def test_a_token_expires_during_an_outage_and_a_restart(faults, replica):
    admin = replica.client()
    soon = datetime.now(UTC) + timedelta(seconds=5)
    brief, lasting = (
        Client(replica.url, admin.post("/api/v1/tokens", json=wanted).json()["token"])
        for wanted in (
            {"scope": "job", "expires_at": soon.isoformat()},
            {"scope": "job", "user": "ada", "account": "soil"},
        )
    )
    with faults.killed():
        replica.stop(signal.SIGKILL)
        replica.start()
        wait_until(lambda: brief.post("/api/v1/tasks", json=[]).status_code == 401)
        assert "expired" in brief.post("/api/v1/tasks", json=[]).json()["message"]
        assert lasting.post_tasks({"recipe": "x"})["spooled"]
    wait_until(lambda: state(replica) == ("up", 0), 120)
    assert [(task["user"], task["account"]) for task in admin.tasks()] == [("ada", "soil")]


def test_a_replica_restarts_and_accepts_tasks_during_an_outage(faults, replica):
    api = replica.client()
    with Load(api) as load, faults.killed():
        load.wait_for_more()
        replica.stop(signal.SIGKILL)
        replica.start()
        load.wait_for_more()
        stranger = Client(replica.url, "tg_unknown").post("/api/v1/tasks", json={"recipe": "x"})
        assert (stranger.status_code, stranger.headers["retry-after"]) == (503, "5")
    assert all(isinstance(failure, httpx.TransportError) for failure in load.failures)
    load.check(replica)


def test_a_full_spool_refuses_clearly_and_recovers(faults, tmp_path):
    url = new_database(faults.url)
    with Server(tmp_path / "data", url, spool_after=None, spool_max_bytes="64KiB") as server:
        with Load(server.client()) as load:
            with faults.read_only():
                refusal = wait_until(lambda: load.failures)[0].response
                assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "5")
                wait_until(lambda: httpx.get(f"{server.url}/readyz").status_code == 503)
                assert httpx.get(f"{server.url}/healthz").status_code == 200
            load.wait_for_more(200)
        load.check(server)


def test_two_replicas_take_overlapping_batches(replica, tmp_path):
    api = replica.client()
    with Server(tmp_path / "second", replica.database_url, spool_after=None) as second:
        with Load(api, Client(second.url, api.token), overlap=True) as load:
            load.wait_for_more(600)
        assert load.failures == []
        load.check(replica, second)
    assert replica.sql("SELECT sum(deadlocks) FROM pg_stat_database")[0][0] == 0


def test_an_orphaned_spool_holds_no_secret_and_can_be_drained(faults, replica):
    api = replica.client()
    with faults.read_only():
        replay(api, "run-retry-ignore")
        Launch(api).progress(tower_task(1))
        replica.stop(signal.SIGKILL)
    kept = b"".join(path.read_bytes() for path in (replica.data_dir / "spool").iterdir())
    assert b"PREP:ALIGN" in kept
    assert b"FAKE-" not in kept
    assert api.token.encode() not in kept
    drained = taskgauge("spool", "drain", replica.data_dir, database_url=replica.database_url)
    assert "The spool is empty" in drained.stdout
    rows = replica.sql("SELECT pipeline, count(*) FROM task GROUP BY 1 ORDER BY 1")
    assert list(map(tuple, rows)) == [("example/demo", 8), (None, 1)]


def test_blocked_queries_do_not_keep_ingest_from_postgres(replica):
    api = replica.client()
    replica.sql("ALTER TABLE run RENAME TO hidden")
    replica.sql(
        "CREATE VIEW run AS SELECT hidden.* FROM hidden WHERE (SELECT pg_sleep(25) IS NULL)"
    )
    readers = [threading.Thread(target=read_runs, args=(api,)) for _ in range(12)]
    for reader in readers:
        reader.start()
    sleeping = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    wait_until(lambda: len(replica.sql(sleeping)) >= 4)
    wait_until(lambda: not api.post_tasks({"recipe": "x"})["spooled"], 10)
    assert len(replica.sql(sleeping)) >= 4
    replica.stop(signal.SIGKILL)


def read_runs(api):
    with suppress(httpx.HTTPError), Client(api.url, api.token) as own:
        own.get("/api/v1/runs")
