"""What only a cluster can show. With the same setting, the integration tests run on it too."""

import asyncio
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.settings import Settings
from app.store.db.connecting import connect_options
from app.store.db.database import Database
from app.store.db.migrate import create_engine, run_migrations
from tests.harness import Server, sql, taskgauge, wait_until
from tests.support.citus import CITUS_URL, citus_database, distributed_database

needs_cluster = pytest.mark.skipif(not CITUS_URL, reason="TASKGAUGE_TEST_CITUS_URL is not set")
KILL, START = (os.environ.get(f"TASKGAUGE_TEST_CITUS_{verb}_WORKER") for verb in ("KILL", "START"))
OLD = {"recipe": "r", "peak_memory_bytes": 9, "finished_at": "2024-05-01T00:00:00Z"}
_PORT = """
    SELECT nodeport FROM pg_dist_shard_placement
    WHERE shardid = get_shard_id_for_distribution_column('task', $1::text)
"""


def on_every_worker(server):
    """A client of a new workspace on each of the two workers."""
    clients = {}
    while len(clients) < 2:
        api = server.client()
        clients[server.sql(_PORT, api.workspace)[0][0]] = api
    return list(clients.values())


def test_distributing_plain_postgres_says_what_is_missing(database_url):
    result = taskgauge("distribute", database_url=database_url)
    assert (result.returncode, "CREATE EXTENSION citus" in result.stderr) == (1, True)


@needs_cluster
def test_a_database_with_tasks_is_distributed_whole(tmp_path):
    with citus_database() as url:
        server = Server(tmp_path / "data", url)
        with server:
            clients = [server.client() for _ in range(4)]
            for api in clients:
                api.post_tasks(*(OLD | {"id": str(n), "run": "a"} for n in range(5)))
            assert taskgauge("summarise", database_url=url).returncode == 0
            before = [(api.tasks(), api.rows("/api/v1/waste")) for api in clients]
        assert "summary, summary_period" in taskgauge("distribute", database_url=url).stdout
        assert taskgauge("distribute", database_url=url).stdout == "Already distributed.\n"

        sql(url, "DROP INDEX task_gpu")  # as if this release had added it
        assert taskgauge("migrate", database_url=url).returncode == 0
        assert sql(url, "SELECT FROM pg_indexes WHERE indexname = 'task_gpu'")
        with server:
            assert [(api.tasks(), api.rows("/api/v1/waste")) for api in clients] == before
            assert clients[0].post_tasks(OLD)["new"] == 1


@needs_cluster
def test_an_upgrade_shards_its_new_tables():
    async def migrate_to_release():
        async with create_engine(connect_options(url)).begin() as connection:
            await connection.run_sync(run_migrations, "0003")

    with citus_database() as url:
        asyncio.run(migrate_to_release())
        sql(url, "SELECT create_distributed_table('task', 'workspace')")
        result = taskgauge("migrate", database_url=url)
        assert result.returncode == 0, result.stderr
        sharded = sql(url, "SELECT table_name::text, colocation_id FROM citus_tables")
        assert {"task", "run", "summary"} <= {row[0] for row in sharded}
        assert len({row[1] for row in sharded}) == 1


@needs_cluster
def test_a_reader_keeps_one_snapshot_on_the_workers():
    """Without it, a summary could be dropped between being chosen and being read."""
    count = "SELECT count(*) FROM last_ingest WHERE workspace = 'w'"

    async def count_twice():
        async with Database(url, Settings()) as database:
            database.mark_up()
            async with database.reading() as reader:
                before = await reader.fetchval(count)
                async with database.control() as writer:
                    await writer.execute("INSERT INTO last_ingest VALUES ('w', 'a', now(), 'a')")
                return before, await reader.fetchval(count)

    with distributed_database() as url:
        assert asyncio.run(count_twice()) == (0, 0)
        assert sql(url, count)[0][0] == 1


@needs_cluster
def test_upkeep_reaches_every_worker(tmp_path):
    quick = {"silent_run_timeout": "1s", "silent_task_timeout": "1s", "retention": "365d"}
    with distributed_database() as url, Server(tmp_path / "data", url, **quick) as server:
        for api in on_every_worker(server):
            api.post_tasks(OLD, {"recipe": "silent", "status": "running"})
            wait_until(lambda api=api: [task["status"] for task in api.tasks()] == ["lost"], 120)
        assert "Traceback" not in server.log.read_text()


@needs_cluster
@pytest.mark.skipif(not (KILL and START), reason="no commands to kill and start a worker are set")
def test_no_acknowledged_task_is_lost_when_a_worker_is_killed_under_load(tmp_path):
    stop = threading.Event()

    def send(api, acknowledged):
        while not stop.is_set():
            names = [f"t{len(acknowledged) + n}" for n in range(10)]
            api.post_tasks(*(OLD | {"id": name, "name": name} for name in names))
            acknowledged += names

    def wait_for_more():
        goals = [len(names) + 100 for names in sent.values()]
        wait_until(lambda: all(map(int.__ge__, map(len, sent.values()), goals)), 120, "more tasks")

    with distributed_database() as url, Server(tmp_path / "data", url, spool_after="1s") as server:
        sent = {api: [] for api in on_every_worker(server)}
        with ThreadPoolExecutor() as pool:
            senders = [pool.submit(send, *pair) for pair in sent.items()]
            try:
                wait_for_more()
                subprocess.run(KILL, shell=True, check=True)
                try:
                    wait_for_more()
                finally:
                    subprocess.run(START, shell=True, check=True)
                wait_for_more()
            finally:
                stop.set()
                for sender in senders:
                    sender.result()
        total = sum(map(len, sent.values()))
        wait_until(lambda: server.sql("SELECT count(*) FROM task")[0][0] == total, 180)
        for api, names in sent.items():
            wait_until(lambda api=api: api.get("/api/v1/tasks").is_success)
            assert sorted(task["name"] for task in api.tasks()) == sorted(names)
            assert api.rows("/api/v1/waste")[0]["tasks"] == len(names)
