"""Postgres as sites run it, on loopback: TCP, passwords, TLS, standbys and PgBouncer."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import asyncpg
import psutil

from tests.harness import free_port, sql, wait_until

PASSWORD = "s3cr3t p@ss/w:rd#"
LOGIN = f"app:{quote(PASSWORD, safe='')}"
NOBODY = pwd.getpwnam("nobody")
# Postgres and PgBouncer refuse to run as root.
UNPRIVILEGED = {"cwd": "/"} | (
    {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
)


def task(id, **fields):
    return {"id": id, "recipe": "align", "input_bytes": 5000, "peak_memory_bytes": 2**30} | fields


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def lend(path):
    if os.geteuid() == 0:
        for each in (path, *path.rglob("*")):
            os.chown(each, NOBODY.pw_uid, NOBODY.pw_gid, follow_symlinks=False)
    return path


@contextmanager
def open_directory():
    """pytest's own directories are closed to other users."""
    with tempfile.TemporaryDirectory(prefix="taskgauge-test-", dir="/tmp") as directory:
        yield lend(Path(directory))


@contextmanager
def running(command, log, **options):
    with open(log, "ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def certificate(directory, name, authority=None):
    """A certificate authority, or with one given, its certificate for `localhost`."""
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN={name}"]
    if authority:
        command += ["-CA", authority, "-CAkey", authority.with_suffix(".key")]
        extensions = ["subjectAltName=DNS:localhost", "basicConstraints=CA:FALSE"]
    else:
        extensions = ["keyUsage=keyCertSign"]
    command += [word for extension in extensions for word in ("-addext", extension)]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return directory / f"{name}.crt"


class Cluster:
    """A Postgres server, or a streaming standby of one. The role `app` is no superuser."""

    def __init__(self, binaries, primary=None):
        self.binaries, self.primary = binaries, primary
        self.directory = lend(Path(tempfile.mkdtemp(prefix="taskgauge-test-", dir="/tmp")))
        self.data = self.directory / "data"
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        if self.primary:
            source = ["-d", self.primary.admin_url(), "--checkpoint=fast"]
            self._run("pg_basebackup", *source, "-D", self.data, "-R", "--no-sync")
            return self.start()
        logins = ["-U", "postgres", "--auth-local=trust", "--auth-host=scram-sha-256"]
        self._run("initdb", "-D", self.data, *logins, "-E", "UTF8", "--locale=C", "--no-sync")
        self.authority = certificate(self.directory, "authority")
        certificate(self.data, "server", self.authority)
        lend(self.data)
        self.start()
        self.sql(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'")
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory)

    def start(self):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", self.directory, "-l", "-F"]
        with open(self.directory / "log", "ab") as log:
            self.process = subprocess.Popen(
                [self.binaries / "postgres", "-D", self.data, *options], stderr=log, **UNPRIVILEGED
            )
        wait_until(self._answers, what="Postgres")
        return self

    def kill(self):
        if self.process.poll() is None:
            self._signal_all(signal.SIGCONT)
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def freeze(self):
        """Like a machine that has lost power: connections are neither answered nor refused."""
        self._signal_all(signal.SIGSTOP)

    def promote(self):
        assert self.sql("SELECT pg_promote()")[0][0]

    def catch_up(self):
        position = self.primary.sql("SELECT pg_current_wal_lsn()")[0][0]
        replayed = "SELECT pg_last_wal_replay_lsn() >= $1"
        wait_until(lambda: self.sql(replayed, position)[0][0], what="the standby")

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name} OWNER app")
        return name

    def url(self, database):
        return f"postgresql://{LOGIN}@{self.address}/{database}"

    def admin_url(self, database="postgres"):
        return f"postgresql://postgres@/{database}?host={self.directory}&port={self.port}"

    def sql(self, statement, *arguments):
        return sql(self.admin_url(), statement, *arguments)

    def _answers(self):
        assert self.process.poll() is None, (self.directory / "log").read_text()
        with suppress(OSError, asyncpg.CannotConnectNowError):
            return self.sql("SELECT 1")

    def _signal_all(self, number):
        self.process.send_signal(number)
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                child.send_signal(number)

    def _run(self, program, *arguments):
        result = subprocess.run(
            [self.binaries / program, *arguments], capture_output=True, text=True, **UNPRIVILEGED
        )
        assert result.returncode == 0, result.stderr


@contextmanager
def pgbouncer(program, cluster):
    """Transaction mode, with few server connections used in turn. Gives its address."""
    port = free_port()
    with open_directory() as directory:
        (directory / "users").write_text(f'"app" "{PASSWORD}"\n')
        (directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {directory}/users\n"
            "pool_mode = transaction\ndefault_pool_size = 5\nserver_round_robin = 1\n"
        )
        with running(
            [program, lend(directory) / "pgbouncer.ini"], directory / "log", **UNPRIVILEGED
        ):
            wait_until(lambda: listening(port), what="PgBouncer")
            yield f"127.0.0.1:{port}"
