"""Real servers and databases for tests and benchmarks."""

import asyncio
import functools
import io
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import asyncpg
import httpx
import psutil

from app.cli.main import main
from tests.support.forking import Forked

ROOT = Path(__file__).parents[1]
ADMIN_TOKEN = "admin-token-for-tests"
TASKGAUGE = [sys.executable, "-m", "app.cli"]
# Tests fork the commands whose imports take seconds. Benchmarks measure processes that start anew.
_FORKING = "pytest" in sys.modules
_IMPORT_THE_SERVICE = {"serve", "migrate", "summarise", "backup", "restore", "spool", "token"}
# Loading the certificates takes longer than most requests, and each test makes a few clients.
_TLS = httpx.create_ssl_context()


def wait_until(condition, seconds=30, what="the condition"):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def _ports():
    """Below those that the kernel gives to clients, and apart for each worker of xdist."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 16
    ports = list(range(12_000 + worker, 32_000, 16))
    random.SystemRandom().shuffle(ports)
    return itertools.cycle(ports)


_PORTS = _ports()


def free_port():
    while True:
        with socket.socket() as listener, suppress(OSError):
            listener.bind(("127.0.0.1", port := next(_PORTS)))
            return port


# How to make a program print its version or its help and do nothing else, if not by `--version`.
_PROBES = {
    "helm": ["version"],
    "kubectl": ["version", "--client"],
    "nextflow": ["-version"],
    "oidc-provider-mock": ["--help"],
    "openssl": ["version"],
    "velveth": [],
    **dict.fromkeys(("slurmctld", "slurmd", "slurmdbd", "srun"), ("-V",)),
}
# These end with status 1 when they are probed, for lack of a config or of that flag.
_PROBES_THAT_FAIL = ("condor_history", "condor_submit", "slurmdbd", "srun")


def find_tool(name):
    """The first such program that works, in the environments under .tools or on PATH, or None.

    Being there is not enough: pyenv has a shim for every version, and most of them cannot run.
    """
    places = [*sorted(ROOT.glob(".tools/*/bin")), *os.get_exec_path(), "/usr/sbin"]
    found = (shutil.which(name, path=place) for place in places)
    return next((path for path in found if path and _works(path)), None)


def conda_environment(program):
    """What activating its environment would set. Groovy from conda-forge needs it."""
    prefix = Path(program).resolve().parents[1]
    activated = {"CONDA_PREFIX": str(prefix), "JAVA_HOME": str(prefix / "lib/jvm")}
    return activated if (prefix / "conda-meta").exists() else {}


@functools.cache
def _works(path):
    name = Path(path).name
    flags = _PROBES.get(name, ["-version" if name.startswith("condor_") else "--version"])
    # So that none looks for a controller or an update.
    offline = {"SLURM_CONF": os.devnull, "CONDOR_CONFIG": "ONLY_ENV", "NXF_OFFLINE": "true"}
    try:
        # Tests run programs in other directories, where a shim finds no `.python-version`.
        with tempfile.TemporaryDirectory() as elsewhere:
            done = subprocess.run(
                [path, *flags],
                cwd=elsewhere,
                env=os.environ | offline | conda_environment(path),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=120,
            )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode in ((0, 1) if name in _PROBES_THAT_FAIL else (0,))


def clean_environment(**settings):
    """The environment with no settings of the developer's own, plus these (`url="..."`)."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("TASKGAUGE_")}
    chosen = {f"TASKGAUGE_{k.upper()}": str(v) for k, v in settings.items() if v is not None}
    return kept | chosen


def taskgauge(*arguments, input=None, **settings):
    """Run the command to its end."""
    if _FORKING and arguments[0] in _IMPORT_THE_SERVICE and input is None:
        with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as errors:
            code = Forked(arguments, clean_environment(**settings), out.name, errors.name).wait()
            return subprocess.CompletedProcess(arguments, code, out.read(), errors.read())
    return subprocess.run(
        [*TASKGAUGE, *map(str, arguments)],
        env=clean_environment(**settings),
        input=input,
        capture_output=True,
        text=not isinstance(input, bytes),
    )


def taskgauge_in_process(*arguments, input="", **settings):
    """Like `taskgauge`, without the cost of starting Python. Not for use from several threads."""
    binary = isinstance(input, bytes)
    with tempfile.TemporaryFile("w+") as stdin:
        stdin.buffer.write(input if binary else input.encode())
        stdin.seek(0)
        stdout, stderr = (io.TextIOWrapper(io.BytesIO(), write_through=True) for _ in range(2))
        with (
            mock.patch.dict(os.environ, clean_environment(**settings), clear=True),
            mock.patch.multiple(sys, stdin=stdin, stdout=stdout, stderr=stderr),
        ):
            try:
                code = main([*map(str, arguments)])
            except SystemExit as exit:
                code = exit.code
    outputs = [stream.buffer.getvalue() for stream in (stdout, stderr)]
    if not binary:
        outputs = [output.decode().replace("\r\n", "\n") for output in outputs]
    return subprocess.CompletedProcess(arguments, code, *outputs)


def sql(url, statement, *arguments, script=False):
    async def run():
        connection = await asyncpg.connect(url)
        try:
            return await (connection.execute if script else connection.fetch)(statement, *arguments)
        finally:
            await connection.close()

    # In a thread of its own, since Playwright keeps an event loop running in this one.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, run()).result()


def skip_fsync(url):
    """For a Postgres of the tests' own. Its commits still outlast any kill of its processes."""
    sql(url, "ALTER SYSTEM SET fsync = off")
    sql(url, "SELECT pg_reload_conf()")


def new_database(url):
    """An empty database beside the one at a local Postgres's URL."""
    name = f"test_{uuid.uuid4().hex}"
    sql(url, f"CREATE DATABASE {name}")
    return url.replace("/postgres?", f"/{name}?")


class Client(httpx.Client):
    """Holds one token. It is an ordinary httpx client, with a few short cuts."""

    def __init__(self, url, token, workspace=None):
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(base_url=url, headers=headers, timeout=120, verify=_TLS)
        self.url, self.token, self.workspace = url, token, workspace

    def json(self, path, **params):
        reply = self.get(path, params=params)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def post_tasks(self, *tasks):
        reply = self.post("/api/v1/tasks", json=list(tasks))
        assert reply.status_code == 200, reply.text
        return reply.json()

    def rows(self, path, **params):
        """Every row of a list, over all its pages."""
        page = self.json(path, **params)
        rows = page["rows"]
        while page.get("next"):
            page = self.json(path, **params, cursor=page["next"])
            rows += page["rows"]
        return rows

    def tasks(self, **params):
        return self.rows("/api/v1/tasks", **{"limit": 1000} | params)

    def stats(self, metric="peak-memory", **params):
        return self.rows(f"/api/v1/stats/{metric}", **params)

    def cli(self, *arguments, **options):
        # `run` takes over the signals and children of its process.
        run = taskgauge if arguments[0] == "run" else taskgauge_in_process
        return run(*arguments, url=self.url, token=self.token, **options)


class Server:
    """`taskgauge serve` as a process. Keyword arguments are settings; None unsets one."""

    program = None if _FORKING else TASKGAUGE  # what starts it, unless it is forked

    def __init__(self, data_dir, database_url=None, **settings):
        self.data_dir = Path(data_dir)
        self.database_url = database_url
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.data_dir.with_name(self.data_dir.name + ".log")
        # Tests read what they have just written, so a busy machine must not send it to the spool.
        self.settings = {"admin_token": ADMIN_TOKEN, "spool_after": "60s"} | settings

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self, wait=True):
        words = ["serve", "--port", str(self.port), "--data-dir", self.data_dir]
        env = clean_environment(database_url=self.database_url, **self.settings)
        with open(self.log, "ab") as log:
            if self.program:
                self.process = subprocess.Popen(
                    [*self.program, *words], env=env, stdout=log, stderr=log
                )
            else:
                self.process = Forked(words, env, self.log, self.log)
        return self.wait() if wait else self

    def wait(self):
        def answers():
            assert self.process.poll() is None, self.log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_until(answers, 120, "the server")
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(90)
        finally:
            self.process.kill()

    def postmaster(self):
        pid_file = self.data_dir / "postgres" / "postmaster.pid"
        return psutil.Process(int(pid_file.read_text().split()[0]))

    def client(self, scope="admin", workspace=None):
        """A client with a new token, by default in a new, empty workspace."""
        workspace = workspace or f"w{uuid.uuid4().hex[:12]}"
        with Client(self.url, ADMIN_TOKEN) as root:
            reply = root.post("/api/v1/tokens", json={"scope": scope, "workspace": workspace})
        assert reply.status_code == 201, reply.text
        return Client(self.url, reply.json()["token"], workspace)

    def sql(self, statement, *arguments):
        return sql(self.database_url, statement, *arguments)
