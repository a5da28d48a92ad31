"""The service with no database URL, as its users meet it."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from app.postgres.binaries import embedded_binaries
from app.postgres.local import LocalPostgres, read_postmaster
from app.support.errors import UserError
from tests.harness import Client, Server, free_port, sql, taskgauge, wait_until
from tests.support.launching import Launched, as_ordinary_user, ended
from tests.support.parts import lend, open_directory, running, task

pytestmark = pytest.mark.slow


def stored_ids(api):
    wait_until(lambda: api.get("/api/v1/tasks").is_success, 60, "Postgres")
    return sorted(row["id"] for row in api.tasks())


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    path = tmp_path_factory.mktemp("pristine")
    with LocalPostgres(path) as postgres:
        sql(postgres.url, "CREATE TABLE kept AS SELECT 7 AS number")
    return path


@pytest.fixture
def data_dir(pristine, tmp_path):
    """A stopped local Postgres, copied as a user would, who does not keep the files' owner."""
    return shutil.copytree(pristine, tmp_path / "data")


@pytest.mark.parametrize("who", ["root", "ordinary user", "ordinary user, embedded"])
def test_the_life_of_a_local_postgres(who):
    if who == "root" and os.geteuid() != 0:
        pytest.skip("not run as root")
    how = {} if who == "root" else as_ordinary_user()
    if "embedded" in who:
        how["env"]["TASKGAUGE_POSTGRES_BIN"] = str(embedded_binaries() or pytest.skip("no extra"))
    with open_directory() as directory:
        directory.chmod(0o755)
        home = directory / "a closed home"
        home.mkdir(mode=0o700)
        if who != "root":
            lend(home)
        path = home / "my data, née 'old'"
        server = Server(path) if who == "root" else Launched(path, **how)
        with server, server.client() as api:
            api.post_tasks(task("a"))
            postgres = server.postmaster()
            assert postgres.uids().real != 0
            if who == "root":
                assert postgres.uids().real not in {user.pw_uid for user in pwd.getpwall()}
            assert not postgres.net_connections("tcp")
            sockets = read_postmaster(server.data_dir / "postgres").sockets
            assert sockets.stat().st_mode & 0o077 == 0

            postgres.kill()
            wait_until(lambda: not psutil.pid_exists(postgres.pid), what="Postgres to crash")
            wait_until(
                lambda: (
                    getattr(read_postmaster(server.data_dir / "postgres"), "pid", 0)
                    not in (0, postgres.pid)
                ),
                what="Postgres to come back",
            )
            api.post_tasks(task("b"))
            wait_until(lambda: stored_ids(api) == ["a", "b"], 60, "both tasks")

            postgres = server.postmaster()
            server.stop(signal.SIGKILL)
            wait_until(lambda: ended(postgres), what="Postgres to end with the service")
            server.start()
            assert stored_ids(api) == ["a", "b"]
            assert not sockets.parent.exists()

            postgres = server.postmaster()
            sockets = read_postmaster(server.data_dir / "postgres").sockets
            assert server.stop() == 0
            assert ended(postgres)
            assert not sockets.parent.exists()
        assert home.stat().st_mode & 0o777 == 0o700
        assert "Traceback" not in server.log.read_text()


def test_ctrl_c_stops_the_service_before_its_postgres(data_dir):
    with Launched(data_dir, start_new_session=True) as server:
        postgres = server.postmaster()
        os.killpg(server.process.pid, signal.SIGINT)
        assert server.process.wait(60) == 0
    assert ended(postgres)
    assert "ERROR" not in server.log.read_text()


def test_the_service_takes_reports_while_its_postgres_cannot_start(data_dir):
    with Server(data_dir) as server, server.client() as api:
        server.stop()
        # Postgres cannot start, and its log is on a full disk.
        (data_dir / "postgres.log").unlink()
        (data_dir / "postgres.log").symlink_to("/dev/full")
        hidden = (data_dir / "postgres" / "pg_wal").rename(data_dir / "pg_wal")
        server.start()
        assert api.post_tasks(task("a"))["spooled"]
        wait_until(lambda: "pg_wal" in api.json("/api/v1/status")["storing_problem"])
        assert "pg_wal" in server.log.read_text()
        hidden.rename(data_dir / "postgres" / "pg_wal")
        wait_until(lambda: stored_ids(api) == ["a"], 60, "the task")
        wait_until(lambda: api.json("/api/v1/status")["storing"])
    assert "Traceback" not in server.log.read_text()


def test_a_socket_that_is_removed_comes_back(data_dir):
    with Server(data_dir) as server, server.client() as api:
        scratch = Path((data_dir / "lock").read_text())
        shutil.rmtree(scratch)
        api.post_tasks(task("a"))
        wait_until((scratch / "socket" / ".s.PGSQL.5432").exists)
        api.post_tasks(task("b"))
        wait_until(lambda: stored_ids(api) == ["a", "b"], 60, "both tasks")
        assert "was removed" in server.log.read_text()
        assert (scratch / "socket").stat().st_mode & 0o077 == 0
    assert not scratch.exists()


def test_commands_share_a_running_postgres_and_a_second_service_is_refused(data_dir):
    with Server(data_dir, admin_token=None) as server:
        assert taskgauge("migrate", "--data-dir", data_dir).returncode == 0
        second = taskgauge("serve", "--port", free_port(), "--data-dir", data_dir)
        assert second.returncode == 1 and "Another taskgauge is using" in second.stderr
        with Client(server.url, (data_dir / "admin-token").read_text().strip()) as api:
            assert api.json("/api/v1/status")["database"] == "up"


def test_a_postgres_that_outlived_its_service_is_replaced(data_dir):
    """As on macOS, which has no signal for the death of a parent."""
    script = """if True:
        import os, pathlib, sys
        from app.postgres import local
        local._PR_SET_PDEATHSIG = -1
        with local.LocalPostgres(pathlib.Path(sys.argv[1])):
            os._exit(0)
    """
    subprocess.run([sys.executable, "-c", script, data_dir], check=True)
    orphan = read_postmaster(data_dir / "postgres")
    process = psutil.Process(orphan.pid)
    try:
        assert sql(orphan.url, "SELECT number FROM kept")[0][0] == 7
        with LocalPostgres(data_dir) as postgres:
            assert sql(postgres.url, "SELECT number FROM kept")[0][0] == 7
        assert ended(process)
    finally:
        if not ended(process):
            process.send_signal(signal.SIGQUIT)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_pid_that_another_program_has_after_a_reboot_is_ignored(data_dir, tmp_path):
    with LocalPostgres(data_dir):
        pid_file = data_dir / "postgres" / "postmaster.pid"
        lines = pid_file.read_text().splitlines()
    owner = {"user": pid_file.parent.stat().st_uid} if os.geteuid() == 0 else {}
    with running(["sleep", "300"], tmp_path / "log", cwd="/", **owner) as other:
        pid_file.write_text("\n".join([str(other.pid), *lines[1:]]) + "\n")
        os.chown(pid_file, pid_file.parent.stat().st_uid, -1)
        with LocalPostgres(data_dir) as postgres:
            assert sql(postgres.url, "SELECT number FROM kept")[0][0] == 7
        assert other.poll() is None


def test_a_copy_of_a_running_data_directory_leaves_the_original_alone(data_dir, tmp_path):
    with LocalPostgres(data_dir) as original:
        pid = read_postmaster(data_dir / "postgres").pid
        copy = shutil.copytree(data_dir, tmp_path / "copy", ignore=lambda *_: ["postmaster.pid"])
        with LocalPostgres(copy) as second:
            assert second.url != original.url
        assert sql(original.url, "SELECT number FROM kept")[0][0] == 7
        assert read_postmaster(data_dir / "postgres").pid == pid


@pytest.mark.parametrize("name", ["with, comma", "x" * 120])
def test_a_temporary_directory_that_cannot_hold_a_socket_is_passed_over(
    data_dir, monkeypatch, name
):
    with open_directory() as directory:
        directory.chmod(0o755)
        (directory / name).mkdir()
        monkeypatch.setattr("tempfile.tempdir", str(directory / name))
        (data_dir / "postgres").chmod(0o755)
        with LocalPostgres(data_dir) as postgres:
            assert sql(postgres.url, "SELECT number FROM kept")[0][0] == 7


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("PG_VERSION", "13\n", r"Cannot find Postgres 13, which made this data directory \(found"),
        ("PG_VERSION", "", "has no readable PG_VERSION"),
        ("postgresql.auto.conf", "work_mem = lots\n", r"(?s)does not start.*work_mem"),
    ],
)
def test_data_that_cannot_be_opened_is_explained_and_kept(data_dir, file, content, message):
    (data_dir / "postgres" / file).write_text(content)
    with pytest.raises(UserError, match=message), LocalPostgres(data_dir):
        pass
    assert (data_dir / "postgres" / file).read_text() == content


def test_an_unusable_directory_or_installation_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Cannot use the data"), LocalPostgres(tmp_path / "file"):
        pass
    with pytest.raises(UserError, match="in /nowhere"), LocalPostgres(tmp_path, Path("/nowhere")):
        pass
