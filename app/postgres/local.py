"""A private Postgres in the data directory, which lives and dies with this process."""

from __future__ import annotations

import ctypes
import fcntl
import logging
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from urllib.parse import quote

from app.postgres.binaries import copy_binaries, find_binaries
from app.settings import Settings
from app.support.errors import UserError
from app.support.paths import POSTGRES_DIR

USER = "taskgauge"
PORT = 5432  # only names the socket, which has a directory to itself
SOCKET = f".s.PGSQL.{PORT}"
_PID_FILE = "postmaster.pid"


class Postmaster(NamedTuple):
    pid: int
    sockets: Path
    ready: bool

    @property
    def url(self) -> str:
        return socket_url(self.sockets)

    def listens(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            return probe.connect_ex(str(self.sockets / SOCKET)) == 0


def socket_url(sockets: Path) -> str:
    return f"postgresql://{USER}@/postgres?host={quote(str(sockets))}&port={PORT}&sslmode=disable"


def read_postmaster(data: Path) -> Postmaster | None:
    with suppress(OSError, IndexError, ValueError):
        lines = (data / _PID_FILE).read_text().splitlines()
        return Postmaster(int(lines[0]), Path(lines[4]), lines[7].strip() == "ready")
    return None


def stop_orphan(data: Path, sockets: Path) -> None:
    """Wait out the Postgres of a killed service. Only on Linux is it already shutting down."""
    old = read_postmaster(data)
    if old and old.sockets == sockets and old.listens():
        with suppress(ProcessLookupError):
            os.kill(old.pid, signal.SIGINT)
        deadline = time.monotonic() + 120
        while old.listens() and time.monotonic() < deadline:
            time.sleep(0.05)


def forget_stale_pid(data: Path) -> None:
    """After a reboot another program may have the pid, and Postgres would take it for a server."""
    old = read_postmaster(data)
    with suppress(OSError):
        if old and not old.listens():
            program = Path(f"/proc/{old.pid}/cmdline").read_bytes().partition(b"\0")[0]
            if Path(os.fsdecode(program)).name not in ("postgres", "postmaster"):
                (data / _PID_FILE).unlink()


log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG = 1
_SPARE_IDS = range(60_900, 61_184)  # neither useradd nor systemd hands these out
_SCRATCH_PREFIX = "taskgauge-postgres-"
# It may fail once or twice while the children of a killed Postgres are still ending.
_TRIES_AT_START = 5
_SERVICE_WAITS_SECONDS = 5
# In Postgres's log. The exceptions are what it tells clients while it starts or stops.
_FATAL = re.compile(r"(?:FATAL|PANIC): +(?!the database system |terminating |connection to )(\S.*)")
_CONFIG = """
listen_addresses = ''
shared_buffers = 256MB
max_wal_size = 2GB
random_page_cost = 1.1
log_checkpoints = off
"""


@contextmanager
def database_url(settings: Settings, *, create: bool = False) -> Iterator[str]:
    """The configured database, or else the local one, started here if it is not running.

    Without `create`, a data directory that holds none is an error, since it may be mistyped.
    """
    if settings.database_url:
        yield settings.database_url.get_secret_value()
    elif not create and not os.path.exists(settings.data_dir / POSTGRES_DIR):
        raise UserError(
            f"There is no database in {settings.data_dir} that this user can see. "
            "Set TASKGAUGE_DATABASE_URL, or give the service's --data-dir."
        )
    elif url := _shared_url(settings.data_dir):
        yield url
    else:
        with LocalPostgres(settings.data_dir, settings.postgres_bin) as postgres:
            yield postgres.url


@contextmanager
def served_database(settings: Settings) -> Iterator[tuple[str, Callable[[], str | None]]]:
    """The service's URL, and what says why a local Postgres is down. The service runs anyway."""
    if settings.database_url:
        yield settings.database_url.get_secret_value(), lambda: None
    else:
        with LocalPostgres(settings.data_dir, settings.postgres_bin, needed=False) as postgres:
            yield postgres.url, lambda: postgres.problem


class LocalPostgres:
    """Listens only on a socket in a private directory, and is restarted until it runs.

    Unless it is `needed`, entering succeeds even if an existing database does not start.
    """

    url: str

    def __init__(
        self, data_dir: Path, binaries: Path | None = None, *, needed: bool = True
    ) -> None:
        self.problem: str | None = None  # why it does not run
        self._needed = needed
        self._output: deque[str] = deque(maxlen=100)  # of the current process
        self._data_dir = data_dir.absolute()
        self._data = self._data_dir / POSTGRES_DIR
        self._log = self._data_dir / "postgres.log"
        self._chosen = binaries
        self._stopping = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None
        self._failures = 0
        self._last_words = ""
        self._cleanup = ExitStack()
        libraries = {
            name: path for name, path in os.environ.items() if name.endswith("LIBRARY_PATH")
        }
        self._options: dict[str, Any] = {"cwd": "/", "stdin": subprocess.DEVNULL}
        self._options["env"] = {"PATH": os.defpath, "LC_ALL": "C"} | libraries

    def __enter__(self) -> LocalPostgres:
        with ExitStack() as stack:
            try:
                self._prepare(stack)
            except OSError as error:
                raise UserError(
                    f"Cannot use the data directory {self._data_dir}: {error}"
                ) from None
            supervisor = threading.Thread(target=self._supervise, name="postgres", daemon=True)
            supervisor.start()
            stack.callback(self._stop, supervisor)
            self._wait_until_ready()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _prepare(self, stack: ExitStack) -> None:
        lock = stack.enter_context(_locked(self._data_dir))
        major = _major_version(self._data)
        self._installed = find_binaries(self._chosen, major)
        self._sockets = stack.enter_context(_scratch(lock, self._data)) / "socket"
        self.url = socket_url(self._sockets)
        if os.geteuid() == 0:
            user, group = _account(self._data, self._data_dir)
            self._options |= {"user": user, "group": group, "extra_groups": []}
        self._fill_scratch()
        if major is None:
            self._needed = True
            self._create(stack)
        self._path = self._hand_over(self._data, stack)
        # Through a pipe, since Postgres could not write to its log that the disk is full.
        reading, self._pipe = os.pipe()
        stack.callback(os.close, self._pipe)
        threading.Thread(target=self._copy_output, args=[reading], daemon=True).start()

    def _fill_scratch(self) -> None:
        scratch, self._binaries = self._sockets.parent, self._installed
        (scratch / "data").symlink_to(self._data_dir)
        self._sockets.mkdir(mode=0o700)
        if os.geteuid() == 0:
            os.chown(self._sockets, self._options["user"], self._options["group"])
            scratch.chmod(0o711)
            if not _open_to_all(self._installed):
                self._binaries = copy_binaries(self._installed, scratch / "programs")

    def _create(self, stack: ExitStack) -> None:
        """Build it under another name, so that an interrupted start leaves no half database."""
        draft = self._data.with_name(f"{POSTGRES_DIR}.new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        path = self._hand_over(draft, stack)
        options = ["--username", USER, "--auth", "trust", "--encoding", "UTF8", "--locale", "C"]
        how = self._options.copy()
        if borrowed := "user" in how and not _has_account(how["user"]):
            # Unlike the server, initdb insists on a user with a name.
            how["user"] = pwd.getpwnam("nobody").pw_uid
            _give(draft, how["user"], how["group"])
        result = subprocess.run(
            [self._binaries / "initdb", "-D", path, *options], capture_output=True, text=True, **how
        )
        if result.returncode:
            raise UserError(f"Cannot create the local Postgres:\n{result.stderr.strip()}")
        if borrowed:
            _give(draft, self._options["user"], self._options["group"])
        with open(draft / "postgresql.conf", "a") as config:
            config.write(_CONFIG)
        draft.rename(self._data)

    def _hand_over(self, directory: Path, stack: ExitStack) -> str:
        """Postgres refuses to run as root, so root lends it to another user. Returns its path."""
        directory.chmod(0o700)  # a copy often has a mode that Postgres refuses
        if os.geteuid() != 0:
            return str(directory)
        if directory.stat().st_uid == 0:
            _give(directory, self._options["user"], self._options["group"])
        if _open_to_all(directory.parent) or sys.platform != "linux":
            return str(directory)
        # An open descriptor leads past closed parents, such as /root, without changing them.
        descriptor = os.open(directory, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        self._options["pass_fds"] = (descriptor,)
        return f"/proc/self/fd/{descriptor}/."

    def _copy_output(self, pipe: int) -> None:
        with open(pipe, "rb") as lines:
            for line in lines:
                self._output.append(line[:1000].decode(errors="replace").rstrip())
                with suppress(OSError), open(self._log, "ab") as file:
                    file.write(line)

    def _supervise(self) -> None:
        """The death signal is tied to the thread that forks, so that must be this lasting one."""
        while not self._stopping.is_set():
            try:
                status = self._run()
                problem = f"It ended with status {status}."
            except OSError as error:
                status, problem = 1, f"It cannot be run: {error}."
            if self._stopping.wait(1):
                return
            causes = [found[1] for line in list(self._output) if (found := _FATAL.search(line))]
            cause = f"It says: {causes[-1]}." if causes and status > 0 else problem
            self._last_words = "\n".join([cause, *list(self._output)[-5:]])
            self._report(cause)
            self._failures += 1

    def _run(self) -> int:
        """Run Postgres until it ends. If its socket is removed, end it, and make a new place."""
        self._output.clear()
        if not self._is_in_scratch(self._sockets):
            shutil.rmtree(self._sockets.parent, ignore_errors=True)
            self._sockets.parent.mkdir(mode=0o700, parents=True)  # never one of another user's
            self._fill_scratch()
        prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else lambda *_: None
        place = ["-D", self._path, "-k", str(self._sockets), "-p", str(PORT)]
        self._process = process = subprocess.Popen(
            [str(self._binaries / "postgres"), *place],
            stdout=self._pipe,
            stderr=self._pipe,
            # Its own session, so that Ctrl-C reaches us first and accepted tasks finish.
            start_new_session=True,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGINT)),
            **self._options,
        )
        while process.poll() is None and not self._stopping.wait(0.25):
            if not self._is_ready():
                continue
            if not self._is_in_scratch(self._sockets / SOCKET):
                self._report(f"Its socket in {self._sockets} was removed, so it is restarted.")
                process.send_signal(signal.SIGINT)
                process.wait()
                return self._run()
            self.problem = None
        return process.wait()

    def _is_in_scratch(self, path: Path) -> bool:
        """Once the directory has been removed, anybody could have made one of that name."""
        with suppress(OSError):
            return path.exists() and self._sockets.parent.lstat().st_uid == os.geteuid()
        return False

    def _report(self, cause: str) -> None:
        problem = f"The local Postgres is down. {cause}"
        # Once for each cause. Numbers, such as pids, differ at every try.
        if re.sub(r"\d+", "", problem) != re.sub(r"\d+", "", self.problem or ""):
            log.error("%s See %s", problem, self._log)
        self.problem = problem

    def _is_ready(self) -> bool:
        running = read_postmaster(self._data)
        pid = self._process and self._process.pid
        return bool(
            running and running.ready and running.pid == pid and running.sockets == self._sockets
        )

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _SERVICE_WAITS_SECONDS
        while not self._is_ready():
            if not self._needed and (self._failures or time.monotonic() > deadline):
                return
            if self._failures >= _TRIES_AT_START:
                raise UserError(f"The local Postgres does not start. {self._last_words}")
            time.sleep(0.02)

    def _stop(self, supervisor: threading.Thread) -> None:
        self._stopping.set()
        # A fast shutdown first. The immediate one loses nothing either, but needs recovery.
        for sent, seconds in ((signal.SIGINT, 1), (signal.SIGINT, 30), (signal.SIGQUIT, 10)):
            if self._process:
                self._process.send_signal(sent)
            supervisor.join(seconds)


@contextmanager
def _locked(data_dir: Path) -> Iterator[TextIO]:
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Root may be working in another user's directory, and must not write through a link there.
    flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
    with open(os.open(data_dir / "lock", flags, 0o600), "a+", errors="replace") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"Another taskgauge is using {data_dir}. Stop it, or give another --data-dir."
            ) from None
        yield lock


def _shared_url(data_dir: Path) -> str | None:
    """The Postgres that another process runs here. One that is starting is waited for."""
    deadline = time.monotonic() + 30
    while _is_locked(data_dir) and time.monotonic() < deadline:
        running = read_postmaster(data_dir / POSTGRES_DIR)
        if running and running.ready and running.listens():
            return running.url
        time.sleep(0.1)
    return None


def _is_locked(data_dir: Path) -> bool:
    try:
        with open(data_dir / "lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def _scratch(lock: TextIO, data: Path) -> Iterator[Path]:
    """A directory for the socket. The lock file names it, so that a killed service's is found."""
    lock.seek(0)
    old = Path(lock.read())
    # In a copy of a running service's data directory, it names one that is still in use.
    with suppress(OSError):
        if old.name.startswith(_SCRATCH_PREFIX) and (old / "data").samefile(data.parent):
            stop_orphan(data, old / "socket")
            shutil.rmtree(old)
    forget_stale_pid(data)
    # A socket's path may be about 100 bytes long, and commas separate several. systemd's
    # directory comes first, since other processes cannot see the /tmp that it gives a service.
    places = (os.environ.get("RUNTIME_DIRECTORY", ""), tempfile.gettempdir())
    usable = (
        place
        for place in places
        if re.fullmatch(r"/[\w./-]{1,50}", place, re.ASCII)
        and os.access(place, os.W_OK)
        and (os.geteuid() != 0 or _open_to_all(Path(place)))
    )
    with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=next(usable, "/tmp")) as scratch:
        with suppress(OSError):  # a full disk must not keep the service from starting
            os.ftruncate(lock.fileno(), 0)
            os.write(lock.fileno(), os.fsencode(scratch))
        yield Path(scratch)


def _major_version(data: Path) -> int | None:
    try:
        return int((data / "PG_VERSION").read_text())
    except (FileNotFoundError, ValueError):
        if data.exists() and any(data.iterdir()):
            raise UserError(
                f"{data} has no readable PG_VERSION. Move it away, and restore a backup."
            ) from None
        return None


def _account(*directories: Path) -> tuple[int, int]:
    """The user and group that root lends Postgres to: the data's owner, unless that is root.

    Otherwise they are of no account, since any program of that account could open the database.
    """
    for directory in directories:
        if directory.exists() and (owner := directory.stat()).st_uid != 0:
            return owner.st_uid, owner.st_gid
    spare = next(number for number in _SPARE_IDS if not _has_account(number))
    return spare, spare


def _has_account(user: int) -> bool:
    with suppress(KeyError):
        return bool(pwd.getpwuid(user))
    return False


def _give(directory: Path, user: int, group: int) -> None:
    for path in (*directory.rglob("*"), directory):
        os.chown(path, user, group, follow_symlinks=False)


def _open_to_all(directory: Path) -> bool:
    real = directory.resolve()
    return all(path.stat().st_mode & 0o001 for path in (real, *real.parents))
