"""The spool's disk fills up, or one of its files is damaged, under a real service."""

import signal

import pytest

from tests.harness import Server, wait_until
from tests.support.access import findings
from tests.support.faults import small_disk
from tests.support.parts import task


def write_protect(server, cluster, value):
    name = server.database_url.rpartition("/")[2]
    cluster.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")
    cluster.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1", name)


@pytest.fixture
def database_url(cluster):
    """Over TCP, since a user namespace cannot enter the directory of a local Postgres's socket."""
    return cluster.url(cluster.new_database())


def spool_tasks(server, cluster, api, batches, size):
    write_protect(server, cluster, "on")
    wait_until(lambda: api.json("/readyz")["database"] == "down")
    for first in range(0, batches * size, size):
        assert api.post_tasks(*(task(f"t{first + n}") for n in range(size)))["spooled"]


def drained(api):
    return api.get("/readyz").json().get("spooled_tasks") == 0


@pytest.mark.parametrize("stop", [None, signal.SIGTERM, signal.SIGKILL])
def test_it_drains_with_no_free_space(cluster, database_url, tmp_path, monkeypatch, stop):
    with small_disk(tmp_path / "disk", monkeypatch) as disk:
        server = Server(disk.path / "data", database_url)
        server.log = tmp_path / "log"
        with server:
            api = server.client()
            spool_tasks(server, cluster, api, 10, 500)
            disk.fill()
            refused = [task(f"refused{n}") for n in range(500)]
            assert api.post("/api/v1/tasks", json=refused).status_code == 503
            assert api.get("/readyz").status_code == 503
            if stop:
                server.stop(stop)
                disk.fill()
                server.start()
            write_protect(server, cluster, "off")
            wait_until(lambda: disk.fill() or drained(api), 60)
            assert server.sql("SELECT count(*) FROM task")[0][0] == 5000
            assert api.post_tasks(task("after"))["new"] == 1

            (disk.outside / "filler").unlink()
            spool_tasks(server, cluster, api, 1, 1)
            assert api.json("/readyz")["spooled_tasks"] == 1
    assert "Traceback" not in server.log.read_text()


def test_it_starts_on_a_damaged_file_and_says_what_was_lost(cluster, database_url, tmp_path):
    with Server(tmp_path / "data", database_url) as server:
        api = server.client()
        spool_tasks(server, cluster, api, 20, 100)
        server.stop()
        files = (server.data_dir / "spool").glob("*.json")
        [file] = (file for file in files if b'"t1050"' in file.read_bytes())
        content = bytes(4096) + file.read_bytes()[4096:]
        file.write_bytes(content)
        write_protect(server, cluster, "off")

        server.start()
        wait_until(lambda: drained(api))
        assert server.sql("SELECT count(*) FROM task")[0][0] == 1900
        assert f"100 task reports are set aside in {file}" in server.log.read_text()
        report = findings(api.cli("doctor"))["damage"]
        assert "1 batches with 100 task reports" in report and "damaged" in report
        assert file.read_bytes() == content
        file.unlink()
        assert api.json("/api/v1/status")["spool_losses"] == []
