"""A network that goes silent on one connection, and a small disk that can be filled."""

import select
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.harness import TASKGAUGE, Server


class SilentProxy:
    """Passes TCP on, until a connection is to go silent: it then neither forwards nor closes."""

    def __init__(self, address):
        host, port = address.split(":")
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets, self._trap = [self._listener], None
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.silenced = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def silence(self, after, at):
        """Trap the next connection that sends `after`, at the first later packet `at` picks."""
        self._trap = after, at

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                threading.Thread(target=self._pass_on, args=(client, server), daemon=True).start()

    def _pass_on(self, client, server):
        marked = False
        with suppress(OSError, ValueError):
            while data := (source := select.select([client, server], [], [])[0][0]).recv(2**16):
                if source is client and (trap := self._trap):
                    if marked and trap[1](data):
                        self._trap = None
                        self.silenced.set()
                        return
                    marked = marked or trap[0] in data
                (server if source is client else client).sendall(data)
        client.close()
        server.close()


class SmallDisk:
    def __init__(self, path, holder):
        self.path = path  # as the service sees it
        self.outside = Path(f"/proc/{holder.pid}/root{path}")

    def fill(self):
        """Take every free byte, as another program on the machine would."""
        with suppress(OSError), open(self.outside / "filler", "ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))


@contextmanager
def small_disk(path, monkeypatch, size="16m"):
    """A tmpfs in a mount namespace of its own, in which servers then start."""
    path.mkdir()
    script = f'mount -t tmpfs -o size={size} tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("this machine does not allow a tmpfs in a user namespace")
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        monkeypatch.setattr(Server, "program", [*enter, "--wd", *TASKGAUGE])
        yield SmallDisk(path, holder)
