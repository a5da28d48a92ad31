"""Stand-ins for what the agent talks to, and a way to run the single file."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MIB = 2**20


def python(code):
    return [sys.executable, "-S", "-c", code]


def write_tool(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


class Node:
    """A compute node: a home, a working directory and the single file, with nothing installed."""

    def __init__(self, folder: Path, agent_file: Path):
        self.folder = folder
        self.agent = [sys.executable, "-S", str(agent_file)]
        self.tools = folder / "tools"
        self.outbox = folder / "state" / "outbox"
        self.env = {
            "PATH": f"{self.tools}:/usr/bin:/bin",
            "HOME": str(folder / "home"),
            "TASKGAUGE_STATE_DIR": str(folder / "state"),
        }

    def start(self, *arguments, **options):
        options = {"cwd": self.folder, "env": self.env, "text": True} | options
        return subprocess.Popen([*self.agent, "run", *map(str, arguments)], **options)

    def run(self, *arguments, **options):
        options = {"cwd": self.folder, "env": self.env, "text": True} | options
        command = [*self.agent, "run", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, timeout=120, **options)

    def measure(self, *arguments):
        self.run("--output", "records", *arguments)
        return self.records()[-1]

    def records(self):
        return [json.loads(line) for line in (self.folder / "records").read_text().splitlines()]

    def kept(self):
        return [json.loads(path.read_text()) for path in self.outbox.glob("*.json")]


def card(percent=0, bandwidth=0, *, name="T4", mib=15360, parent=-1):
    return f"device {name} {mib} {percent} {bandwidth} {parent}"


def process(pid, mib=2048, percent=0, *, device=0, kind="c"):
    return f"process {device} {pid} {mib} {percent} {kind}"


class Gpus:
    """Fits a node with the stand-in for NVML, whose state is described in nvml.c."""

    def __init__(self, node: Node, library: Path):
        self._state, self._calls = node.folder / "nvml-state", node.folder / "nvml-calls"
        self._calls.touch()
        node.env |= {"NVML_STATE": str(self._state), "NVML_CALLS": str(self._calls)}
        node.env["LD_LIBRARY_PATH"] = str(library.parent)

    def show(self, *lines):
        draft = self._state.with_suffix(".new")
        draft.write_text("".join(f"{line}\n" for line in lines))
        draft.replace(self._state)

    def samples(self):
        return self._calls.stat().st_size

    def wait(self, samples):
        """A shell script that lasts for so many readings of a device."""
        count = f"$(wc -c < {self._calls})"
        return f": > {self._calls}; until [ {count} -ge {samples} ]; do sleep 0.1; done"

    def job(self, samples):
        """Likewise, but it is a process on the first card."""
        return f"echo {process('${BASHPID:-$$}')} >> {self._state}; {self.wait(samples)}"


class StandIn(ThreadingHTTPServer):
    """A server on the loopback address that notes requests and answers as it is told."""

    # The default of 5 makes the kernel reset connections when many agents call at once.
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = lambda request: (200, [], b"{}")
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def tasks(self):
        return [json.loads(line) for seen in self.requests for line in seen.body.splitlines()]


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        if (answer := self.server.answer(self)) is None:
            return
        status, headers, body = answer
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def log_message(self, *arguments):
        pass
