"""What `postmaster.pid` says about a local Postgres, and clearing up after a killed one."""

from __future__ import annotations

import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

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
